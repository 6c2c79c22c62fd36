"""Bayesian regression for numbers, yes/no outcomes and counts, over any amount of data."""

from typing import TYPE_CHECKING

from bayeslin._base.config import VERSION as __version__
from bayeslin._base.config import set_num_threads, show_config
from bayeslin._base.errors import BayeslinWarning, ConditioningWarning, ConvergenceWarning
from bayeslin._fit import fit
from bayeslin._models.active import ActiveLearner
from bayeslin._models.average import ModelAverage
from bayeslin._models.bayesian import BayesianRegression
from bayeslin._models.bias_variance import BiasVariance, bias_variance
from bayeslin._models.classifier import BayesianClassifier
from bayeslin._models.compare import Comparison, compare
from bayeslin._models.conformal.estimator import Conformal
from bayeslin._models.diagnosis.findings import Finding
from bayeslin._models.diagnosis.report import Diagnosis, diagnose
from bayeslin._models.hierarchical import HierarchicalRegression
from bayeslin._models.lasso.cross_validated import ElasticNetCV, LassoCV
from bayeslin._models.lasso.fixed import ElasticNet, Lasso
from bayeslin._models.lasso.path import LassoPath, lasso_path
from bayeslin._models.least_squares import LeastSquares
from bayeslin._models.lms import LMS
from bayeslin._models.online.bank import OnlinePerGroup
from bayeslin._models.online.conformal import ConformalTrace, OnlineConformal
from bayeslin._models.online.drift import DriftFit, fit_drift
from bayeslin._models.online.regression import OnlineRegression
from bayeslin._models.per_group.estimator import PerGroup
from bayeslin._models.ridge import Ridge, RidgeCV
from bayeslin._persist.pickles import keep_pickles_loading
from bayeslin._persist.storage import load, save
from bayeslin._results.contrasts import Contrast
from bayeslin._results.effects import Effects
from bayeslin._results.forecast import Forecast
from bayeslin._results.formula import Formula
from bayeslin._results.grouped import GroupedMoments
from bayeslin._results.left_out import LeftOut
from bayeslin._results.moments import Moments
from bayeslin._results.posterior import Posterior
from bayeslin._results.side_by_side import ModelTable, table
from bayeslin._results.summary import Summary
from bayeslin._results.tests import Tests
from bayeslin._results.trace import Trace
from bayeslin._scan.scan import scan, scan_folds

__all__ = [
    "LMS",
    "ActiveLearner",
    "BayesianClassifier",
    "BayesianRegression",
    "BayeslinWarning",
    "BiasVariance",
    "Comparison",
    "ConditioningWarning",
    "Conformal",
    "ConformalTrace",
    "Contrast",
    "ConvergenceWarning",
    "Diagnosis",
    "DriftFit",
    "Effects",
    "ElasticNet",
    "ElasticNetCV",
    "Finding",
    "Forecast",
    "Formula",
    "GroupedMoments",
    "HierarchicalRegression",
    "Lasso",
    "LassoCV",
    "LassoPath",
    "LeastSquares",
    "LeftOut",
    "ModelAverage",
    "ModelTable",
    "Moments",
    "OnlineConformal",
    "OnlinePerGroup",
    "OnlineRegression",
    "PerGroup",
    "Posterior",
    "Ridge",
    "RidgeCV",
    "Summary",
    "Tests",
    "Trace",
    "__version__",
    "bias_variance",
    "compare",
    "diagnose",
    "fit",
    "fit_drift",
    "lasso_path",
    "load",
    "save",
    "scan",
    "scan_folds",
    "set_num_threads",
    "show_config",
    "table",
]

keep_pickles_loading()

if TYPE_CHECKING:
    from bayeslin import dask as dask
    from bayeslin import plot as plot
    from bayeslin import reference as reference
    from bayeslin import river as river
    from bayeslin import spark as spark
else:

    def __getattr__(name: str) -> object:
        """Import the modules that need extras only when they are asked for."""
        if name in ("dask", "plot", "reference", "river", "spark"):
            from importlib import import_module

            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


del TYPE_CHECKING, keep_pickles_loading
