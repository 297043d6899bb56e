"""Putting a model to work on a folder of shards: on every core, and so that it can be restarted."""
