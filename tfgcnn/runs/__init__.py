"""The run folder: creating, finding and reading it, and its export and report."""
