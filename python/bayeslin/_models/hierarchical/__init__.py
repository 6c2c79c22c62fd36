"""Hierarchical regression: the factors, the pass over the rows, the fit, and the estimator."""
