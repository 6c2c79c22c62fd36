"""Pictures of what a model knows. Each function takes ``ax=None``, and returns the Axes.

They need matplotlib, from the ``plot`` extra, and show one target. `curves` and `surfaces` return a
list, with one Axes for each term.
"""

from bayeslin.plot._checks import calibration, residuals
from bayeslin.plot._coefficients import coefficients
from bayeslin.plot._curves import curves, surfaces
from bayeslin.plot._effects import effects
from bayeslin.plot._groups import group_effects
from bayeslin.plot._penalties import bias_variance, path
from bayeslin.plot._posterior import predictive
from bayeslin.plot._reliability import reliability
from bayeslin.plot._trace import trace

__all__ = [
    "bias_variance",
    "calibration",
    "coefficients",
    "curves",
    "effects",
    "group_effects",
    "path",
    "predictive",
    "reliability",
    "residuals",
    "surfaces",
    "trace",
]
