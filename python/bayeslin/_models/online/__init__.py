"""Streams: regression row by row, for one key or many."""
