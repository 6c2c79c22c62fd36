"""Noticing weights that were normalised, though they are frequencies."""

from bayeslin import _core
from bayeslin._base.errors import BayeslinWarning, warn

_FEW_ROWS = 5  # too few to learn the noise from
_LIGHT = 0.75  # a mean weight below this has cost the fit a good share of its rows
_NORMALISED_SUMS = (1, 2)  # of shares, and of two classes that each sum to 1


def weights_problem(
    total: float, n_rows: int, n_features: int, weights: _core.Rows | None = None
) -> str | None:
    """Return a warning if the weights leave far too few rows to learn the noise or a prior from.

    Weights of 0 and 1 only pick rows. Without `weights` to look at, a whole sum is taken for that.
    """
    is_few = total <= _FEW_ROWS and total < _LIGHT * n_rows
    leaves_no_dof = total <= n_features + 1 < n_rows / 2
    if not total or not (is_few or leaves_no_dof):
        return None
    if weights is None:
        if total % 1 == 0 and total not in _NORMALISED_SUMS:
            return None
    elif not (weights.to_array() % 1).any():
        return None
    return (
        f"the weights of these {n_rows:,} rows sum to {total:.3g}. Weights are frequencies, so the "
        "noise and a learned prior rest on only that many rows. If the weights were normalised, "
        "scale them to a mean of 1"
    )


def warn_of_weights(problem: str | None) -> None:
    if problem:
        warn(problem, BayeslinWarning)
