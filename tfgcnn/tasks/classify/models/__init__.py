"""The classifier, and a file for each network that it can have."""
