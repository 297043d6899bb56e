"""What the public functions do: they join data, tasks, the trainer and the run folder."""
