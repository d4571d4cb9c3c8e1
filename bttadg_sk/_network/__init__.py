"""The ``net`` step, and the backbones that can replace it."""
