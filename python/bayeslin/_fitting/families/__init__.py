"""The families whose rows are reweighted until the fit settles. Each is one file."""
