"""Formulas: their grammar, their terms, what they learn from the rows, and their columns."""
