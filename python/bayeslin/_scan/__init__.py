"""Passes over a source of rows."""
