"""Tokens to a classifier's features: subwords, n-grams and pretrained word pieces."""
