"""Labelling tools' exports. Each `read` knows one by its columns, or else returns None."""
