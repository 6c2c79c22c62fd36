"""Choosing which rows to label."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, choice, flag, integer, number, prior
from bayeslin._base.arrays import real_array
from bayeslin._base.errors import BayeslinWarning, WrongTypeError, warn
from bayeslin._base.labelled import axis_labels
from bayeslin._columns.chunks import Chunk, array_rows
from bayeslin._columns.inputs import read_features
from bayeslin._columns.labels import in_order, paired
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._persist.state import State, Stored
from bayeslin._results.posterior import Posterior, as_posterior, line_posterior
from bayeslin._results.questions import fit_of
from bayeslin._results.updating import only_posterior


def _averages(criterion: str) -> bool:
    return choice(criterion, "criterion", ("variance", "average-variance")) != "variance"


def _indices(indices: ArrayLike) -> list[int]:
    array = np.atleast_1d(np.asarray(indices))
    if array.size and array.dtype.kind not in "iu":
        raise WrongTypeError(f"indices must be integers, not {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"indices must have one dimension, but has shape {array.shape}")
    if array.size and array.max() >= 2**63:
        raise ValueError(f"index {array.max()} is out of range for the pool")
    return array.tolist()


class ActiveLearner(Stored):
    """Says which rows of a pool to label next: greedily, and exactly.

    It has one target, and the noise variance stays fixed.

    Parameters
    ----------
    pool : array or frame of shape (n, d)
        An array is borrowed, not copied, and must not change. Saving a learner saves its pool.
    prior_precision : float, or array of shape (d,) or (d, d), optional
        By default each coefficient of the pool's standardised features has the variance of the
        noise, so that the picks depend on no units.
    noise_variance : float
        σ², which is stated and not learned. Under the default prior it changes no pick.
    fit_intercept : bool
        Whether the model has an intercept. It is never penalised.
    criterion : "variance" or "average-variance"
        The row of largest predictive variance, which also lowers the entropy most; or the row that
        most lowers the mean predictive variance over the pool, which chases outliers less.

    Attributes
    ----------
    posterior_, variances_, information_gain_, pending_

    Examples
    --------
    >>> pool = np.linspace(-1, 2, 7)[:, None]
    >>> learner = bl.ActiveLearner(pool)
    >>> picks = learner.ask(2)
    >>> picks
    array([0, 6])
    >>> learner.tell(picks, [-1.0, 2.0])
    >>> learner.information_gain_.round(2)
    array([inf, 1.2])
    """

    _learner: _core.Learner
    _pool: _core.Rows
    _feature_set: FeatureSet
    _row_labels: Any = None  # the index of a pandas pool. It is not saved

    def __init__(
        self,
        pool: ArrayLike,
        *,
        prior_precision: ArrayLike | None = None,
        noise_variance: float = 1.0,
        fit_intercept: bool = True,
        criterion: str = "variance",
    ) -> None:
        chunk = read_features(pool, name="pool")
        self._pool, self._feature_set = chunk.x, chunk.schema.features
        self._row_labels = axis_labels(pool, 0)
        zeros = np.zeros(self._feature_set.width)
        prior_precision = in_order(prior_precision, self._feature_set.labels, "prior_precision")
        self._learner = _core.Learner.from_prior(
            self._pool,
            None if prior_precision is None else prior(prior_precision, zeros),
            self._feature_set.indicators,
            number(noise_variance, "noise_variance", above=0),
            flag(fit_intercept, "fit_intercept"),
            _averages(criterion),
        )

    @classmethod
    def from_posterior(
        cls, p: Posterior, pool: ArrayLike, criterion: str = "variance"
    ) -> "ActiveLearner":
        """Start from what is already known. The noise variance is fixed at the posterior's.

        Parameters
        ----------
        p : Posterior
            A fitted model's ``posterior_``.
        pool, criterion
            As in `ActiveLearner`.
        """
        fit = fit_of(as_posterior(p, "p"))
        part = only_posterior(fit, "ActiveLearner")
        learner = cls.__new__(cls)
        chunk = read_features(pool, fit.schema.features, name="pool", owner="the posterior")
        learner._pool, learner._feature_set = chunk.x, chunk.schema.features
        if chunk.unfitted is not None:
            warn(
                f"row {chunk.unfitted.argmax()} of pool has a level that had only rows of weight "
                "0 in fitting. Picks and labels take its effect for zero. Leave such rows out",
                BayeslinWarning,
            )
            learner._pool = array_rows(learner._pool.to_array(), "pool")  # its codes need a level
        learner._learner = _core.Learner.from_posterior(learner._pool, part, _averages(criterion))
        fit.dense.refuse_moved_constants(Chunk(learner._pool, chunk.schema))
        learner._row_labels = axis_labels(pool, 0)
        return learner

    def ask(self, k: int = 1) -> NDArray[np.intp]:
        """Return the next k rows to label.

        Each pick allows for those before it, and for pending ones. Ties go to the lowest index.

        Parameters
        ----------
        k : int
            How many rows to pick.
        """
        return np.array(self._learner.ask(integer(k, "k", least=0)), dtype=np.intp)

    def tell(self, indices: ArrayLike, y: ArrayLike) -> None:
        """Give the labels of these rows: late, in any order, and whether asked for or not.

        Parameters
        ----------
        indices : array of int
            Positions in the pool.
        y : array
            The label of each of those rows.
        """
        y = paired(indices, y, "y", "indices")
        labels = np.atleast_1d(real_array(y, "y")).astype(np.float64)
        if labels.ndim != 1:
            raise ValueError(f"y must have one dimension, but has shape {labels.shape}")
        rows = _indices(indices)
        if (index := axis_labels(y, 0)) is not None and all(0 <= r < self._pool.rows for r in rows):
            given = index.tolist()
            expected = rows if self._row_labels is None else self._row_labels[rows].tolist()
            if given != expected and len(given) == len({*given} & {*expected}) == len(expected):
                places = {label: place for place, label in enumerate(given)}
                labels = labels[[places[label] for label in expected]]
        self._learner.tell(rows, labels)

    def release(self, indices: ArrayLike) -> None:
        """Say that the labels of these pending rows will not come. They may be picked again.

        Parameters
        ----------
        indices : array of int
            Positions in the pool, as `ask` returned them.
        """
        self._learner.release(_indices(indices))

    @property
    def posterior_(self) -> Posterior:
        """Given the labels told."""
        return line_posterior(self._learner.posterior(), Schema(self._feature_set))

    @property
    def variances_(self) -> Floats:
        """σ² + xᵀΣx for each row of the pool, given the labels told."""
        variances, features = self._learner.variances(), self._feature_set
        if not any(column.weightless for column in features.columns):
            return variances
        n_levels = self._pool.to_array()[:, features.indicators].sum(axis=1)
        is_fitted = n_levels == sum(bool(column.levels) for column in features.columns)
        return np.where(is_fitted, variances, np.inf)

    @property
    def information_gain_(self) -> Floats:
        """Nats gained by each label, in the order told. A flat intercept makes the first inf."""
        return self._learner.gains()

    @property
    def pending_(self) -> NDArray[np.intp]:
        """The rows that were asked for, and are neither told nor released."""
        return np.array(self._learner.pending(), dtype=np.intp)

    def __repr__(self) -> str:
        return (
            f"<ActiveLearner n_rows={self._pool.rows}, told={len(self.information_gain_)}, "
            f"pending={len(self.pending_)}>"
        )

    def _holds_rows(self) -> bool:
        return True

    def _state(self) -> State:
        pool: Any = self._pool.to_array()
        return {
            "learner": self._learner.state(),
            "pool": pool,
            "encoding": self._feature_set.state(),
        }

    def _restore(self, state: State) -> None:
        known = FeatureSet.from_state(state["encoding"])
        self._pool, self._feature_set = read_features(state["pool"], known, name="pool").x, known
        self._learner = _core.Learner.from_state(self._pool, state["learner"])
