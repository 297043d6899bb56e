"""What a job adds to a model: batches, loss and metric totals, serving signatures."""
