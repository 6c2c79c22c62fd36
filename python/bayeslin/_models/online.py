"""Bayesian linear regression, row by row."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import (
    Floats,
    choice,
    flag,
    integer,
    number,
    one_each,
    prior,
)
from bayeslin._base.arrays import real_array
from bayeslin._base.errors import not_fitted
from bayeslin._base.labelled import LabelledArray, axis_labels
from bayeslin._columns.inputs import read_batch, read_features, read_row, without_unfitted
from bayeslin._columns.labels import in_order
from bayeslin._columns.schema import FeatureSet, Schema, added_weightless
from bayeslin._estimators.parameters import checked_copy
from bayeslin._persist.state import State, Stored, require_intact
from bayeslin._results.intervals import interval
from bayeslin._results.moments import column_names
from bayeslin._results.posterior import Posterior, as_posterior
from bayeslin._results.trace import Trace
from bayeslin._results.weights import warn_of_weights, weights_problem

Result = TypeVar("Result")
_METHODS = ("cholesky", "sherman-morrison")
_SHORTEST_HALF_LIFE = 0.1  # each row then outweighs the one before it a thousandfold
_STATE_COPIES = 4  # of the d x d matrix
_WINDOW_COPIES = 2  # of the rows: a call that may be refused works on a copy


def _half_life(value: float | None) -> float:
    return 0.0 if value is None else number(value, "half_life", least=_SHORTEST_HALF_LIFE)


class OnlineRegression(Stored):
    """Exact Bayesian linear regression on a stream, at O(d²) a row, for one target.

    With no arguments it learns the noise, under a prior too weak to matter in any units.

    Parameters
    ----------
    n_features : int, optional
        By default, taken from the first row.
    prior_precision : float, or array of shape (d,) or (d, d), optional
        Λ₀. It needs ``noise_variance``.
    noise_variance : float, optional
        σ². By default it is learned, and intervals are Student-t.
    prior_mean : float, or array of shape (d,), optional
    alpha : float, or array of shape (d,), optional
        The prior as a ridge penalty, Λ₀σ², in place of ``prior_precision``.
    fit_intercept : bool
    half_life : float, optional
        Discount each row by 0.5 ** (age / half_life). The prior does not fade.
    window : int, optional
        Keep exactly the last ``window`` rows. Ages and windows count rows, whatever their weights.
    method : "cholesky" or "sherman-morrison"
        The first stays exact on hard data. The second is faster, has no windows, and warns when it
        has lost accuracy.

    Attributes
    ----------
    coef_, intercept_, noise_variance_, posterior_, n_samples_

    Examples
    --------
    >>> online = bl.OnlineRegression()
    >>> for x in range(5):
    ...     mean, std = online.update([x], 1 + 2 * x)
    >>> round(mean, 6), online.coef_.round(6)
    (9.0, array([2.]))
    """

    _options: dict[str, Any]  # the arguments, checked
    _stream: _core.Stream | None  # made once the number of features is known
    _feature_set: FeatureSet | None  # None until the first rows say what their columns are
    _migrations = {2: added_weightless("encoding")}  # noqa: RUF012

    def __init__(
        self,
        n_features: int | None = None,
        *,
        prior_precision: ArrayLike | None = None,
        noise_variance: float | None = None,
        prior_mean: ArrayLike | None = None,
        alpha: ArrayLike | None = None,
        fit_intercept: bool = True,
        half_life: float | None = None,
        window: int | None = None,
        method: str = "cholesky",
    ) -> None:
        choice(method, "method", _METHODS)
        if prior_precision is not None and alpha is not None:
            raise ValueError("prior_precision and alpha both state the prior: give one of them")
        if prior_precision is not None and noise_variance is None:
            raise ValueError("prior_precision needs noise_variance. With learned noise, give alpha")
        if window is not None and half_life is not None:
            raise ValueError("half_life and window are two ways to forget: give one of them")
        if window is not None and method != "cholesky":
            raise ValueError(f'window needs method="cholesky", not {method!r}')
        arrays = {"prior_precision": prior_precision, "prior_mean": prior_mean, "alpha": alpha}
        stated = {
            name: checked_copy(value, name) for name, value in arrays.items() if value is not None
        }
        self._options = {
            **stated,
            "noise_variance": 0.0
            if noise_variance is None
            else number(noise_variance, "noise_variance", above=0),
            "fit_intercept": flag(fit_intercept, "fit_intercept"),
            "half_life": _half_life(half_life),
            "window": 0 if window is None else integer(window, "window", least=1),
            "method": method,
        }
        if n_features is None:
            n_features = next((len(value) for value in stated.values() if value.ndim), None)
        size = 1 if n_features is None else integer(n_features, "n_features", least=1)
        _require_memory(size, self._options["window"])
        stream = _new_stream(self._options, size, keeps_rows=n_features is not None)  # checks it
        self._stream = None if n_features is None else stream
        self._feature_set = None

    @classmethod
    def from_posterior(
        cls, p: Posterior, half_life: float | None = None, method: str = "cholesky"
    ) -> "OnlineRegression":
        """Carry on from a posterior: fit the history in one pass, then go live.

        The rows behind it fade like any others. Its prior stays, as a ridge penalty, and learned
        noise goes on learning.
        """
        part = as_posterior(p, "p")._only_part("OnlineRegression")
        online = cls(fit_intercept=part.has_intercept, half_life=half_life, method=method)
        online._stream = p._stream(
            sherman_morrison=method != "cholesky", half_life=_half_life(half_life) or None
        )
        online._feature_set = p._schema.features
        return online

    def _ready_for(
        self, features: FeatureSet, *, keeps_rows: bool
    ) -> tuple[dict[str, Any], _core.Stream]:
        """The options and the stream. A prior with labels takes the order of the first columns."""
        options = self._options
        labelled = [name for name, value in options.items() if isinstance(value, LabelledArray)]
        if self._stream and (not labelled or self._known_features()):
            return options, self._stream
        options = options | {
            name: np.asarray(in_order(options[name], features.labels, name)) for name in labelled
        }
        return options, _new_stream(options, features.width, keeps_rows=keeps_rows)

    def _feed(self, feature_set: FeatureSet, feed: Callable[[_core.Stream], Result]) -> Result:
        """Feed rows. The first that are accepted fix the columns."""
        before = self._options, self._stream, self._feature_set
        options, stream = self._ready_for(feature_set, keeps_rows=True)
        # An interrupt, or a warning turned into an error, may come after the rows are in.
        try:
            self._options, self._stream, self._feature_set = options, stream, feature_set
            return feed(stream)
        except BaseException:
            if stream.rows() == 0:
                self._options, self._stream, self._feature_set = before
            raise

    def _known_features(self) -> FeatureSet | None:
        # Rows that came as plain arrays leave no feature set behind.
        if self._feature_set is None and self._stream is not None and self._stream.rows() > 0:
            return FeatureSet(self._stream.features())
        return self._feature_set

    def update(
        self, x: ArrayLike | Mapping[str, Any], y: float, weight: float = 1.0
    ) -> tuple[float, float]:
        """Learn from one row, and return the (mean, std) that was forecast before seeing y.

        Parameters
        ----------
        x : array of shape (d,), or a mapping from column names to values
            A float64 array is the fastest.
        y, weight : float

        Notes
        -----
        Where the rows so far cannot bound the forecast, its std is infinite and its mean finite.
        """
        stream = self._stream
        if stream is not None and (forecast := stream.update(x, y, weight)) is not None:
            return forecast
        numbers = [_scalar(y, "y"), _scalar(weight, "weight")]
        with self._changing():
            row, feature_set, unfitted = read_row(x, self._known_features(), numbers[1])
            if unfitted is not None:
                numbers[1] = without_unfitted(np.array(numbers[1:]), unfitted).item()
            forecast = self._feed(feature_set, lambda stream: stream.update(row, *numbers))
        assert forecast is not None
        return forecast if unfitted is None else (forecast[0], np.inf)

    def run(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        coefs: bool = False,
    ) -> Trace:
        """Do what `update` does for each row in turn, in one compiled loop.

        Parameters
        ----------
        X : array or frame of shape (n, d)
        y, sample_weight : array of shape (n,)
        coefs : bool
            Also record the estimates after each row.
        """
        with_coefs = flag(coefs, "coefs")
        with self._changing():
            known = self._known_features()
            schema = Schema(known) if known else None
            batch = read_batch(X, y, sample_weight, schema, forecasts=True, owner="the stream")
            feature_set = batch.schema.features
            if batch.n_rows == 0 and not known:
                nothing = np.empty(0)
                arrays = nothing, nothing, nothing, np.empty((0, feature_set.width)), nothing
            else:
                data = batch.fitted_rows().data
                arrays = self._feed(feature_set, lambda stream: stream.run(data, with_coefs))
                batch.features.unbounded(arrays[1])
                if batch.weight and not known and not self._options["noise_variance"]:
                    total = float(batch.weight.to_array().sum())
                    warn_of_weights(
                        weights_problem(total, batch.n_rows, feature_set.width, batch.weight)
                    )
        coef, intercept = arrays[3:] if with_coefs else (None, None)
        return Trace(*arrays[:3], coef, intercept, feature_set, axis_labels(y, 0))

    def _forecast(
        self, X: ArrayLike, with_std: bool, include_noise: bool
    ) -> tuple[Floats, Floats, float]:
        with self._lock:
            features = read_features(X, self._known_features(), owner="the stream")
            _, stream = self._ready_for(features.feature_set, keeps_rows=False)
            with_noise = flag(include_noise, "include_noise")
            mean, std, dof = stream.predict(features.rows, with_std, with_noise)
        return mean, features.unbounded(std) if with_std else std, dof

    def predict(self, X: ArrayLike, return_std: bool = False, include_noise: bool = True) -> Any:
        """Return each row's mean, or (mean, std), without learning. See `Posterior.predict`."""
        mean, std, _ = self._forecast(X, flag(return_std, "return_std"), include_noise)
        return (mean, std) if return_std else mean

    def predict_interval(
        self, X: ArrayLike, level: float = 0.9, include_noise: bool = True
    ) -> tuple[Floats, Floats]:
        """Return (lower, upper) for each row, without learning."""
        return interval(*self._forecast(X, True, include_noise), level)

    @property
    def _started(self) -> _core.Stream:
        if self._stream is None:
            raise not_fitted("this stream has had no rows, and was not given n_features")
        return self._stream

    @property
    def _columns(self) -> FeatureSet:
        return self._feature_set or FeatureSet(self._started.features())

    @property
    def coef_(self) -> Floats:
        return self._started.coef()

    @property
    def intercept_(self) -> float:
        return self._started.intercept()

    @property
    def noise_variance_(self) -> float:
        """σ². Infinite while there are too few rows to learn it."""
        return self._started.noise_variance()

    @property
    def n_samples_(self) -> float:
        """The weight of the rows in effect, after any forgetting."""
        return self._stream.weight() if self._stream else 0.0

    @property
    def posterior_(self) -> Posterior:
        """A snapshot, which later rows do not change."""
        with self._lock:
            part, stream_prior = self._started.posterior()
            return Posterior._of([part], Schema(self._columns), stream_prior)

    @property
    def n_features_in_(self) -> int:
        return self._columns.n_columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        return column_names(self._columns)

    @property
    def coef_names_(self) -> NDArray[np.object_]:
        return np.array(self._columns.coef_names, dtype=object)

    def __repr__(self) -> str:
        shown = [
            f"{name}={self._options[name]:g}"
            for name in ("half_life", "window")
            if self._options[name]
        ]
        shown += [f"method={self._options['method']!r}", f"n_samples={self.n_samples_:g}"]
        return f"<OnlineRegression {', '.join(shown)}>"

    def _state(self) -> State:
        return {
            "options": self._options,
            "stream": self._stream and self._stream.state(),
            "encoding": self._feature_set and self._feature_set.state(),
        }

    def _restore(self, state: State) -> None:
        options = dict(state["options"])
        stream = None if state["stream"] is None else _core.Stream.from_state(state["stream"])
        # The constructor checks the options by making a stream, which must be no larger than the
        # saved one: so the prior's size is checked first, and a window of 1 stands in.
        sizes = {size for value in options.values() for size in np.shape(value)}
        is_sized = sizes <= {stream and stream.features()} and "n_features" not in options
        require_intact(is_sized, "the stream's prior")
        window = integer(options["window"], "window", least=0)
        options["window"] = min(window, 1)
        for name in ("noise_variance", "half_life", "window"):
            options[name] = options[name] or None  # zero stands for None
        OnlineRegression.__init__(self, **options)
        self._options["window"], self._stream = window, stream
        if state["encoding"] is not None:
            self._feature_set = FeatureSet.from_state(state["encoding"])
            require_intact(
                self._stream and self._stream.features() == self._feature_set.width, "the stream"
            )


def _require_memory(size: int, window: int) -> None:
    _core.require_memory(size, size, _STATE_COPIES)
    _core.require_memory(window, size + 2, _WINDOW_COPIES, "Use a shorter window, or half_life")


def _new_stream(options: dict[str, Any], size: int, *, keeps_rows: bool) -> _core.Stream:
    """A stream that will be given no rows need not hold a window of them."""
    window = options["window"] if keeps_rows else 0
    _require_memory(size, window)
    mean = one_each(options.get("prior_mean", 0.0), "prior_mean", size, "features")
    if "prior_precision" in options:
        penalty = prior(options["prior_precision"], mean).at_noise(options["noise_variance"])
    else:
        alpha = options.get("alpha", np.float64(0))
        if alpha.ndim < 2 and np.any(alpha < 0):
            raise ValueError(f"alpha must be at least 0, not {alpha.min()}")
        penalty = prior(alpha, mean, "alpha")
    return _core.Stream(
        penalty,
        _core.StreamOptions(
            options["fit_intercept"],
            options["method"] != "cholesky",
            options["noise_variance"] or None,  # saved options spell None as zero
            options["half_life"] or None,
            window or None,
        ),
    )


def _scalar(value: object, name: str) -> float:
    array = real_array(value, name)
    if array.size != 1:
        raise ValueError(
            f"{name} must be one number, but has shape {array.shape}. For many rows, use run"
        )
    return float(array.item())
