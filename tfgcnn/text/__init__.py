"""Strings to token ids, as TensorFlow ops, and the store that holds tokenized files."""
