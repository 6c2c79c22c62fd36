"""Whether forecasts come true as often as they say."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin._base.arguments import number
from bayeslin._models.diagnosis.families import Reliability
from bayeslin._models.diagnosis.residuals import residuals_of
from bayeslin._results.intervals import quantile
from bayeslin._results.questions import fit_of
from bayeslin.plot._drawing import axes, percent, target_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_RANGES = 20


def reliability(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    level: float = 0.9,
    groups: Any = None,
    offset: Any = None,
    trials: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the mean of y against the mean forecast, in ranges that hold equal numbers of rows.

    For a yes/no outcome, that is how often it happened against the chance that it was given. The
    points of a well calibrated model lie on the dashed line, within their bars.

    Parameters
    ----------
    model, X, y, groups, offset, trials
        As in `diagnose`.
    level : float
        The probability of each bar.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 1))
    >>> y = X[:, 0] + rng.logistic(size=2000) > 0
    >>> model = bl.BayesianClassifier().fit(X[:1000], y[:1000])
    >>> bl.plot.reliability(model, X[1000:], y[1000:]).figure.savefig("reliability.png")
    """
    level = number(level, "level", above=0, below=1)
    given = {"groups": groups, "offset": offset, "trials": trials}
    found = residuals_of(fit_of(model), X, y, given, level)
    if not len(found.values):
        raise ValueError("there is nothing to draw: there are no rows")
    predicted, observed, stderr, _ = Reliability.of(found, _MOST_RANGES)
    target = target_name(found.chunk.schema)
    ax = axes(ax, f"predicted {target}", f"observed {target}")
    label = f"{len(found.values):,} rows, with {percent(level)} bars"
    ax.errorbar(predicted, observed, quantile(np.inf, level) * stderr, fmt="o", ms=4, label=label)
    ends = [predicted.min(), predicted.max()]
    ax.plot(ends, ends, "--", color="0.6", linewidth=1, zorder=0)
    ax.legend(loc="upper left")
    return ax
