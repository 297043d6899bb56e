"""Speed and accuracy beside the peers. Run them from the repository root with `python -m`."""
