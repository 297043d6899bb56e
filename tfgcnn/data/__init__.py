"""Files to rows, and rows to splits. Nothing here needs TensorFlow."""
