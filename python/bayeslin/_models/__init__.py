"""A file or a folder for each model. None imports another."""
