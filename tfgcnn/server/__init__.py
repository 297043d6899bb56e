"""`serve`: TensorFlow Serving's REST API over an export."""
