"""The saved model format: its archive, its key table and its migrations."""
