"""Classifiers: a text or a pair of texts in, and labels or a number out."""
