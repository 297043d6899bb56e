"""Faster ways to compute the networks. Tests hold each to the model as published."""
