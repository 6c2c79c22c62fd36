"""`diagnose`, and what it returns."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin._base.arguments import Floats, number
from bayeslin._models.diagnosis.families import (
    calibration,
    dispersion,
    excess_zeros,
    is_yes_or_no,
    wrong_family,
)
from bayeslin._models.diagnosis.findings import Examination, Finding
from bayeslin._models.diagnosis.residuals import Residuals, residuals_of
from bayeslin._results.coverage import by_tenth
from bayeslin._results.fit import Fit, RoleArguments
from bayeslin._results.questions import fit_of

_FEWEST_ROWS = 20
_ROUNDING = 1e-13  # of y: residuals this small are those of an exact fit
_WIDTH = 96


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """What `diagnose` found. It prints as a short report.

    Attributes
    ----------
    findings : list of Finding
        Empty when all is well.
    n_rows : int
    level : float
    coverage : float or None
        The share of the rows inside the model's intervals, if it has any. Those of a single yes or
        no are for its chance, and so have no coverage.
    coverage_by_tenth : ndarray of shape (10,), or None
        The same in each tenth of the predictions, from the lowest to the highest.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> X, y = X[:, :2], X.sum(axis=1)
    >>> report = bl.diagnose(bl.BayesianRegression().fit(X, y), X, y)
    >>> report.findings, round(report.coverage, 1)
    ([], 0.9)
    """

    findings: list[Finding]
    n_rows: int
    level: float
    coverage: float | None
    coverage_by_tenth: Floats | None

    def __repr__(self) -> str:
        count = len(self.findings)
        lines = [
            f"{count or 'No'} {'finding' if count == 1 else 'findings'} on {self.n_rows:,} rows."
        ]
        if self.coverage_by_tenth is not None:
            tenths = " ".join(f"{share:.0%}" for share in self.coverage_by_tenth)
            lines.append(
                f"{100 * self.level:g}% intervals cover {self.coverage:.1%}. By tenth of the "
                f"predictions: {tenths}"
            )
        for finding in self.findings:
            lines += ["", finding.kind]
            for text in (finding.description, f"Remedy: {finding.remedy}"):
                lines += textwrap.wrap(text, _WIDTH, initial_indent="  ", subsequent_indent="  ")
        return "\n".join(lines)


def diagnose(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    groups: Any = None,
    *,
    noise_scale: ArrayLike | None = None,
    offset: Any = None,
    trials: Any = None,
    level: float = 0.9,
) -> Diagnosis:
    """Test what a model's intervals assume, and say what to do where the rows disagree.

    It reports what is large enough to matter, and not what a million rows make significant. What a
    model allows for is not reported: heavy tails under ``noise="student"``, or any shape of the
    errors under `Conformal`. A family's fit is also tested for calibration, dispersion and excess
    zeros, and a Gaussian one is told if its target needs a family.

    Parameters
    ----------
    model : fitted estimator, stream or Posterior
        The model to test. It must have one target.
    X, y
        At least 20 rows, in their own order: those of the fit, or others. A model with a formula
        needs no ``y``.
    groups : array of shape (n,), str, list of str, or dict of arrays, optional
        Factors within which the residuals may be alike. A model of groups, or of absorbed factors,
        also predicts with them, unless X has the columns that it was fitted with.
    noise_scale : array of shape (n,), float or column name, optional
        For a model that was fitted with them.
    offset, trials : array of shape (n,), float or column name, optional
        Likewise. By default, they are in the columns of X that the fit named.
    level : float
        The probability of the intervals whose coverage is reported.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(1, 10, size=(1000, 1))
    >>> y = x[:, 0] * (1 + 0.1 * rng.normal(size=1000))
    >>> report = bl.diagnose(bl.LeastSquares().fit(x, y), x, y)
    >>> [finding.kind for finding in report.findings]
    ['unequal-noise']
    """
    level = number(level, "level", above=0, below=1)
    given = {"groups": groups, "noise_scale": noise_scale, "offset": offset, "trials": trials}
    return diagnosis_of(fit_of(model), X, y, given, level)


def diagnosis_of(fit: Fit, X: object, y: object, given: RoleArguments, level: float) -> Diagnosis:
    residuals = residuals_of(fit, X, y, given, level)
    if (n_rows := len(residuals.values)) < _FEWEST_ROWS:
        raise ValueError(f"diagnose needs at least {_FEWEST_ROWS} rows, and has {n_rows}")
    is_inside = residuals.is_inside
    coverage = None if is_inside is None else float(is_inside.mean())
    tenths = None if is_inside is None else by_tenth(residuals.means, is_inside)
    return Diagnosis(_findings(residuals), n_rows, level, coverage, tenths)


def _findings(residuals: Residuals) -> list[Finding]:
    """The tests run in this order, since later ones allow for what earlier ones found."""
    if np.ptp(residuals.values) <= _ROUNDING * np.abs(residuals.means).max():
        return []
    fit, tests = residuals.fit, Examination(residuals)
    if not fit.is_gaussian:
        shape = [*tests.nonlinearity(), *calibration(residuals)]
        spread = [*excess_zeros(residuals), *dispersion(residuals)]
        return [*shape, *spread, *tests.group_correlation(), *tests.autocorrelation()]
    if is_yes_or_no(residuals):  # nothing else about its noise can be right
        return [*wrong_family(residuals), *tests.group_correlation(), *tests.autocorrelation()]
    is_conformal, is_robust = fit.intervals is not None, fit.noise.kind == "student"
    is_shaped = is_conformal or fit.noise.is_shaped
    return [
        *wrong_family(residuals),
        *(() if is_conformal else tests.nonlinearity()),
        *tests.unequal_noise(only_in_time=is_shaped),
        *(() if is_shaped or is_robust else tests.heavy_tails()),
        *tests.group_correlation(),
        *tests.autocorrelation(),
        *(() if is_robust else tests.influential_rows()),
    ]
