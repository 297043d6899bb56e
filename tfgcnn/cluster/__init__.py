"""Training on several workers: starting them, joining them and watching them."""
