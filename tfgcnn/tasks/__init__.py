"""A folder for each task, with its models, batches, loss, metrics and serving code."""
