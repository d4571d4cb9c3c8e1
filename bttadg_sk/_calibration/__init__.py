"""The ``gmm`` step: the default online Bayes model, and the published memory banks."""
