"""Writing a trained model as a file to serve, and loading that file."""
