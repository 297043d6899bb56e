"""A classifier's metrics, from the totals of an evaluation."""
