"""Column names and levels, and frames as the core's rows."""
