"""Outcomes that are not Gaussian: Newton's method, with a Gaussian solver for each step."""
