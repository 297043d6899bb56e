"""The run folder: creating, finding, reading and exporting from it."""
