"""Cutting rows into a validation split or folds."""
