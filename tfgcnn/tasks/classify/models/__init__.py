"""What the trainer puts round a network from `tfgcnn.models` to make a classifier of it."""
