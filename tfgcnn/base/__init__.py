"""What all the code shares: errors, files, the log and the process's settings."""
