"""From recordings and streams to trials, probabilities and commands."""
