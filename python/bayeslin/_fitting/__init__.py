"""From a model and a source of rows to a `Fit`: the terms, their solvers, and the one loop."""
