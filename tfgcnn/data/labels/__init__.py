"""From the label cells of a row to its target."""
