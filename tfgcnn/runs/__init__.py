"""The run folder: its record, checkpoints, vocabulary files and report."""
