"""The TensorFlow code that knows no task."""
