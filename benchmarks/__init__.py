"""Accuracy and speed against the peers. Run the modules from the checkout."""
