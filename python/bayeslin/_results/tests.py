"""F tests of terms, and of several coefficients together."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.schema import listed, missing_column
from bayeslin._columns.text.notation import name_list
from bayeslin._results.constrained import Constraints
from bayeslin._results.curves import Curve, curves_of
from bayeslin._results.fit import Fit
from bayeslin._results.hypotheses import numbers_at_zero, term_hypotheses, term_names
from bayeslin._results.table import _Answers

_SLIGHT_BEND = 0.05  # of a degree of freedom, which does not count as one more
_WIGGLE = 1.25  # a curve's test takes in about so many directions for each effective bend


class Tests(_Answers):
    """F tests, with a row for each. It prints as a table, and renders in notebooks.

    With k targets, each array has a leading axis of length k.

    Attributes
    ----------
    names : ndarray of str
    statistic, df, dof, p_value : ndarray
        F, the degrees of freedom of the hypothesis and of the noise, and the p-value.

    Examples
    --------
    >>> towns = {"town": ["Bath", "Bath", "Hull", "Hull", "York", "York"]}
    >>> tests = bl.LeastSquares().fit(towns, [1.0, 2.0, 2.0, 3.0, 5.0, 6.0]).test()
    >>> tests.names.tolist(), tests.statistic.round(2), tests.p_value.round(3)
    (['town'], array([17.33]), array([0.022]))
    """

    __test__ = False  # so that pytest does not collect it from a user's module

    def __init__(self, fit: Fit, names: Sequence[str], found: Sequence[Sequence["_Test"]]) -> None:
        keys = _Test._fields[:-1]
        columns = [
            {key: np.array([getattr(test, key) for test in each], float) for key in keys}
            for each in found
        ]
        notes = [f"Errors: {fit.errors}"] if fit.errors else []
        problems: dict[str, list[str]] = {}
        for name, test in zip(names, found[0], strict=True):
            problems.setdefault(test.problem, []).append(name)
        notes += [f"{listed(among)}: {problem}" for problem, among in problems.items() if problem]
        at_zero = numbers_at_zero(fit.schema.features)
        notes += [
            f"{name!r} is tested where {listed(at_zero[name])} is 0."
            for name in names
            if name in at_zero
        ]
        super().__init__("Tests of the terms of", fit.schema, names, columns, None, notes)
        self.statistic, self.df, self.dof, self.p_value = map(self._column, keys)


class _Test(NamedTuple):
    statistic: float = math.nan
    df: float = math.nan
    dof: float = math.nan
    p_value: float = math.nan
    problem: str = ""


def tests_of(fit: Fit, terms: object) -> Tests:
    fit.require_measured_noise()
    features, targets = fit.schema.features, range(fit.schema.n_targets)
    if terms is not None:
        names = list(dict.fromkeys(name_list(terms, "terms")))
        if not names:
            raise ValueError("terms names nothing. Leave it out to test each term")
        found = [[_test(fit, np.vstack(_named_sums(fit, names, t)), t)] for t in targets]
        return Tests(fit, [", ".join(names)], found)
    found = []
    for t in targets:
        tests = {name: _test(fit, rows, t) for name, rows in _term_sums(fit, None, t).items()}
        tests |= dict.fromkeys(features.apart, _Test(problem="it has too many levels to test"))
        found.append(list(tests.values()))
    return Tests(fit, list(tests), found)


def _term_sums(fit: Fit, wanted: Sequence[str] | None, target: int) -> dict[str, Floats]:
    features, dense = fit.schema.features, fit.dense
    found = term_hypotheses(features, dense.has_intercept or dense.n_absorbed > 0, wanted)
    found = {
        name: np.pad(rows, ((0, 0), (int(dense.has_intercept), 0))) for name, rows in found.items()
    }
    for curve in curves_of(features):
        if wanted is None or curve.name in wanted:
            found[curve.name] = _curve_sums(fit, curve, target)
    return found


def _curve_sums(fit: Fit, curve: Curve, target: int) -> Floats:
    """Return the directions in which a curve was free to move.

    In the others its prior has held it at zero, so they would only dilute the test (Wood, "On
    p-values for smooth components of an extended generalized additive model", 2013).
    """
    dense, values = fit.dense, curve.at_knots()
    rows = np.zeros((len(values), fit.schema.features.width + dense.has_intercept))
    rows[:, np.add(curve.features, dense.has_intercept)] = values - values.mean(axis=0)
    n_lines = len(curve.features) - len(curve.bends)
    bends = _WIGGLE * max(fit.edf()[target][curve.name] - n_lines, 0)
    count = min(max(n_lines + math.ceil(bends - _SLIGHT_BEND), 1), len(curve.features))
    return _core.principal_directions(dense.posteriors[target].contrast_root(rows), count) @ rows


def _named_sums(fit: Fit, names: Sequence[str], target: int) -> list[Floats]:
    features = fit.schema.features
    terms = {name: [name] for name in term_names(features)}
    for curve in curves_of(features):
        terms.setdefault(curve.term.name, []).append(curve.name)
        terms.setdefault(curve.name, [curve.name])
    coefficients = dict(zip(*fit.shown_sums(), strict=True))
    if features.apart:  # the intercept is then not the summary's
        coefficients.pop("intercept", None)
    known = [*terms, *coefficients]
    spellings = {_spelling(name): name for name in known}
    found: list[Floats] = []
    for given in names:
        if given.partition("=")[0] in features.apart:
            raise ValueError(f"{given!r} is of a column with too many levels to test. Use contrast")
        name = given if given in terms or given in coefficients else spellings.get(_spelling(given))
        if name is None:
            raise missing_column(given, known, "the model", kind="term or coefficient")
        if name in terms:
            found += _term_sums(fit, terms[name], target).values()
        else:
            found.append(coefficients[name])
    return found


def _spelling(name: str) -> frozenset[str]:
    """Return what a:b has in common with b:a, and year with C(year)."""
    parts = (part.partition("=") for part in name.split(":"))
    return frozenset(
        (term[2:-1] if term.startswith("C(") else term) + sign + level
        for term, sign, level in parts
    )


def _test(fit: Fit, rows: Floats, target: int) -> _Test:
    from scipy.special import chdtrc, fdtrc

    dense, part = fit.dense, fit.dense.posteriors[target]
    if isinstance(fit.region, Constraints):
        if rows[:, np.add(fit.region.core.features, dense.has_intercept)].any():
            return _Test(problem="its sign or shape rules zero out. Test it in a fit without that")
    elif fit.region and len(rows) > 1:
        return _Test(problem="under weak instruments, only one coefficient can be tested at a time")
    estimates, errors = part.contrasts(rows).T
    is_known = np.isfinite(errors)
    if not is_known.any():
        return _Test(problem="the rows do not determine it")
    problem = "" if is_known.all() else "only the contrasts that the rows determine are tested"
    root, df = part.contrast_root(rows := rows[is_known]), len(rows)
    if math.isnan(statistic := _core.wald_chi_square(estimates[is_known], root) / df):
        return _Test(
            problem="its covariance is singular: it repeats itself, or clusters are too few"
        )
    dof = part.dof
    if dense.dofs_of:
        dof = _joint_dof(dense.dofs_of(_core.principal_directions(root, df) @ rows))
    p_value = chdtrc(df, df * statistic) if math.isinf(dof) else fdtrc(df, dof, statistic)
    if fit.region and df == 1:
        p_value = fit.infer_sums(rows, target, 0.9).p_value[0]
    return _Test(statistic, df, dof, float(p_value), problem)


def _joint_dof(dofs: Floats) -> float:
    """Match the mean of F, given the dof in each direction (Fai and Cornelius, 1996)."""
    if len(dofs) == 1 or not 2 < dofs.min() < math.inf:
        return float(dofs.min())
    excess = float((2 / (dofs - 2)).mean())  # of F's mean, over 1
    return 2 + 2 / excess
