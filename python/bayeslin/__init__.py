"""Exact Bayesian linear regression, in one pass over any amount of data."""

from typing import TYPE_CHECKING

from bayeslin._active import ActiveLearner
from bayeslin._bayesian import BayesianRegression
from bayeslin._bias_variance import BiasVariance, bias_variance
from bayeslin._config import VERSION as __version__
from bayeslin._config import set_num_threads, show_config
from bayeslin._errors import BayeslinWarning, ConditioningWarning, ConvergenceWarning
from bayeslin._lasso import ElasticNet, Lasso, LassoPath, lasso_path
from bayeslin._lasso_cv import ElasticNetCV, LassoCV
from bayeslin._least_squares import LeastSquares
from bayeslin._lms import LMS
from bayeslin._moments import Moments
from bayeslin._online import OnlineRegression, Trace
from bayeslin._posterior import Posterior
from bayeslin._ridge import Ridge, RidgeCV
from bayeslin._scan import scan, scan_folds
from bayeslin._storage import load, save
from bayeslin._summary import Summary

__all__ = [
    "LMS",
    "ActiveLearner",
    "BayesianRegression",
    "BayeslinWarning",
    "BiasVariance",
    "ConditioningWarning",
    "ConvergenceWarning",
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LassoPath",
    "LeastSquares",
    "Moments",
    "OnlineRegression",
    "Posterior",
    "Ridge",
    "RidgeCV",
    "Summary",
    "Trace",
    "__version__",
    "bias_variance",
    "lasso_path",
    "load",
    "save",
    "scan",
    "scan_folds",
    "set_num_threads",
    "show_config",
]

# Pickles name a class by its module, and this is the only module name that is promised to stay.
for _name in __all__:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__


if TYPE_CHECKING:
    from bayeslin import dask as dask
    from bayeslin import plot as plot
    from bayeslin import reference as reference
else:

    def __getattr__(name: str) -> object:
        """Import the modules that need extras only when they are asked for."""
        if name in ("dask", "plot", "reference"):
            from importlib import import_module

            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


del TYPE_CHECKING
