"""What the public functions do: check the arguments, and run the pipeline."""
