"""Files to rows, and rows to splits. Only a tfds: data set needs TensorFlow."""
