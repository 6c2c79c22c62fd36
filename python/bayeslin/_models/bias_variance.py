"""The bias-variance decomposition, by simulation."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import finite_array, integer, number
from bayeslin._base.labelled import LabelledArray, axis_labels
from bayeslin._columns.labels import in_order, paired


@dataclass(frozen=True)
class BiasVariance:
    """The parts of the expected squared error, each a mean over the test rows and the targets.

    Attributes
    ----------
    bias2, variance, noise : float
    expected_loss : float
        Measured on its own, against noisy targets. It should be close to the sum of the others.
    """

    bias2: float
    variance: float
    noise: float
    expected_loss: float


def bias_variance(
    estimator: Any,
    draw_dataset: "Callable[[np.random.Generator], tuple[ArrayLike, ArrayLike]]",
    X_test: ArrayLike,
    truth: ArrayLike,
    *,
    noise_variance: float,
    n_datasets: int = 100,
    rng: "np.random.Generator | int | None" = None,
) -> BiasVariance:
    """Split an estimator's expected squared error into bias², variance and noise.

    Parameters
    ----------
    estimator : anything with ``fit`` and ``predict``
        A copy is fitted to each data set.
    draw_dataset : callable
        ``draw_dataset(rng)`` returns a new ``(X, y)``.
    X_test : array or frame
        The rows at which each copy is tested.
    truth : array
        E[y | X_test].
    noise_variance : float
        The variance of y about ``truth``.
    n_datasets : int
        How many data sets to draw. With few, some variance is counted as bias²: about ``variance /
        n_datasets``.
    rng : Generator or seed, optional
        The source of random numbers. Give one for the same result each time.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 20)[:, None]
    >>> def draw(rng):
    ...     return X, 2 * X[:, 0] + rng.normal(size=20)
    >>> parts = bl.bias_variance(bl.Ridge(100.0), draw, X, 2 * X[:, 0], noise_variance=1, rng=0)
    >>> parts.bias2 > 10 * parts.variance
    True
    """
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise TypeError(f"estimator must have fit and predict, unlike {type(estimator).__name__}")
    if not callable(draw_dataset):
        raise TypeError("draw_dataset must be a function from a Generator to (X, y)")
    noise = number(noise_variance, "noise_variance", least=0)
    expected = finite_array(paired(X_test, truth, "truth", "X_test"), "truth")
    if expected.ndim not in (1, 2) or expected.size == 0:
        raise ValueError(
            f"truth must have a value for each row of X_test, not shape {expected.shape}"
        )
    generator = np.random.default_rng(rng)
    sums = _core.BiasVariance(expected.ravel(), noise)
    for _ in range(integer(n_datasets, "n_datasets", least=2)):
        model = copy.deepcopy(estimator)
        drawn = tuple(draw_dataset(generator))
        model.fit(*drawn)
        predicted = finite_array(model.predict(X_test), "the estimator's prediction")
        if (predicted.shape[:1], predicted.size) != (expected.shape[:1], expected.size):
            raise ValueError(
                f"truth has shape {expected.shape}, but the predictions have {predicted.shape}"
            )
        predicted = _in_order_of(truth, predicted, drawn[1])
        sums.add(predicted.ravel(), generator.standard_normal(expected.size))
    return BiasVariance(sums.bias2(), sums.variance(), noise, sums.expected_loss())


def _in_order_of(truth: object, predicted: Any, y: object) -> Any:
    """Predictions, whose columns are those of `y`, with the columns of `truth`."""
    wanted, given = axis_labels(truth, 1), axis_labels(y, 1)
    if wanted is None or given is None or len(given) < 2:
        return predicted
    places = LabelledArray(range(len(given)), [list(given)])
    return predicted[:, in_order(places, list(map(str, wanted)), "the y of draw_dataset")]
