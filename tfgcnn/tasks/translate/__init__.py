"""Translators: writing a target text for each source text."""
