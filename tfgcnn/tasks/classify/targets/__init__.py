"""A file for each kind of target: how a model learns it."""
