"""A transformer that labels texts for a classifier to learn from. Only this part uses PyTorch."""
