"""Every flag, the presets, and the catalog of tasks, targets and models."""
