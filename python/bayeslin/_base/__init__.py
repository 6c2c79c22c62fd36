"""Arguments, errors and settings."""
