"""The forecast of each row of a fit from all the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._base.errors import BayeslinWarning, warn
from bayeslin._columns.weights import COUNTS
from bayeslin._results.estimates import Query
from bayeslin._results.fit import AVERAGE, Fit
from bayeslin._results.forecast import Forecast
from bayeslin._results.intervals import interval


@dataclass(frozen=True, eq=False)
class LeftOut(Forecast):
    """What ``leave_one_out`` returns: a `Forecast` of each row from the others, and its scores.

    Attributes
    ----------
    mse : float
        The mean squared error. With k targets, each score has shape (k,).
    coverage : float
        The share of the rows that are inside their intervals.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0.0, 1.0, 2.0, 4.0]
    >>> round(bl.LeastSquares().fit(X, y).leave_one_out(X, y).mse, 3)
    0.448
    """

    mse: Any
    coverage: Any


def _require_closed_form(fit: Fit) -> None:
    fit.require_no_family("leave_one_out", "it has no closed form there, so cross-validate")
    fit.require_plain_posterior("leave_one_out")
    if role := fit.estimate.role:
        raise ValueError(
            f"leave_one_out needs a fit without {role}, since a row moves its levels' effects too. "
            "Pass the factors as categorical features instead, or wrap the model in Conformal"
        )
    if fit.noise.kind == "student":
        raise ValueError(
            'leave_one_out has no closed form under noise="student": a row\'s weight moves with '
            "the others. Cross-validate it, or wrap it in Conformal"
        )
    if fit.method == AVERAGE:
        raise ValueError(
            "leave_one_out has no closed form for a ModelAverage: a row moves the weight of every "
            "subset. Cross-validate it, or wrap it in Conformal"
        )


def left_out(
    fit: Fit,
    X: object,
    y: object,
    sample_weight: object,
    noise_scale: object,
    level: float,
    owner: str,
) -> LeftOut:
    _require_closed_form(fit)
    chunk, parts = (
        fit.read_with_targets(X, y, sample_weight, noise_scale, owner),
        fit.dense.posteriors,
    )
    fit.require_scales(chunk)
    chunk = chunk.as_kind(fit.weights.weighting.kind if fit.weights else COUNTS)
    data = chunk.counted_once()

    def of_target(t: int) -> Floats:
        if not fit.noise.parts:
            return parts[t].left_out(data, t).T
        noise = fit.noise.parts[t]
        forecasts = parts[t].left_out(noise.scaled(data), t)
        return (forecasts * [1, noise.scale / parts[t].noise_variance ** 0.5 or 1, 1]).T

    mean, std, dof = np.stack([of_target(t) for t in range(len(parts))], axis=-1)
    fit.require_measured_noise()
    weights = chunk.weight.to_array() if chunk.weight else np.ones((chunk.n_rows, 1))
    if (is_alone := np.isnan(mean)).any():
        first = chunk.with_gaps(is_alone.any(axis=1)) == 1
        warn(
            f"{first.sum():,} of the rows, from row {first.argmax()}, alone determine a "
            "coefficient, such as that of a level with one row. The others cannot forecast them, "
            "so their means are NaN, and the scores leave them out",
            BayeslinWarning,
        )
    targets, weights = chunk.y.to_array(), weights * ~is_alone
    dof = dof[0] if (dof == dof[0]).all() else dof  # one quantile then serves every row
    mean, std = chunk.means(mean), chunk.stds(std)
    lower, upper = interval(mean, std, chunk.with_gaps(dof) if dof.ndim > 1 else dof, level)
    if fit.noise.is_shaped:
        fit.reshape(Query(chunk, (), fit.rules), (mean, std, lower, upper), float(level))
    kept = slice(None) if chunk.kept is None else chunk.kept
    errors = np.where(is_alone, 0, targets - mean[kept])
    is_inside = (lower[kept] <= targets) & (targets <= upper[kept])
    with np.errstate(invalid="ignore"):
        scores = [(weights * loss).sum(0) / weights.sum(0) for loss in (errors**2, is_inside)]
    mse, coverage = map(fit.by_target, scores)
    mean, std, lower, upper = map(fit.by_row, (mean, std, lower, upper))
    return LeftOut(mean, std, lower, upper, level, mse, coverage)
