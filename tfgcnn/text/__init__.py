"""Strings to tokens and features, as TensorFlow ops, and the stores of tokenized data."""
