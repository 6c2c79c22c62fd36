"""A separate fit for each group."""
