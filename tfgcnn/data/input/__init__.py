"""From a path or a pipe to text: finding, opening, unpacking and decoding files."""
