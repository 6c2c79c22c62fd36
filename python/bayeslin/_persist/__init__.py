"""Saved state, its migrations, and the files that hold it."""
