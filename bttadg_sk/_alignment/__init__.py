"""The ``ea`` step: Euclidean alignment, online and for whole recordings."""
