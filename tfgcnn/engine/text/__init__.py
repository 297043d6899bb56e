"""Strings to tokens, as TensorFlow ops, and the stores of tokenized data."""
