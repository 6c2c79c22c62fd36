"""The same maths in plain numpy, written to be read.

The tests hold the compiled core to these functions, and the benchmarks time it beside them. They
take one target and well-conditioned float64 arrays, check nothing, and never call the core. They
are outside the public API, and may change in any release.
"""

from bayeslin.reference import (
    active,
    average,
    bayesian,
    bias_variance,
    conformal,
    diagnosis,
    evidence,
    families,
    groups,
    hierarchical,
    lasso,
    least_squares,
    lms,
    moments,
    noise,
    online,
    posterior,
    questions,
    relevance,
    residuals,
    ridge,
    splines,
    surface,
)

__all__ = [
    "active",
    "average",
    "bayesian",
    "bias_variance",
    "conformal",
    "diagnosis",
    "evidence",
    "families",
    "groups",
    "hierarchical",
    "lasso",
    "least_squares",
    "lms",
    "moments",
    "noise",
    "online",
    "posterior",
    "questions",
    "relevance",
    "residuals",
    "ridge",
    "splines",
    "surface",
]
