"""The Keras layers that more than one task uses."""
