"""A file for each kind of target: its loss, metrics and results."""
