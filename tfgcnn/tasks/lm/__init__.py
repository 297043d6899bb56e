"""Language models: predicting each token from those before it."""
