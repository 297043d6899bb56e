"""Looking at data without training on it."""
