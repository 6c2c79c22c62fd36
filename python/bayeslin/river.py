"""A stream as an estimator of river, the library for online learning."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from bayeslin._base.errors import import_extra
from bayeslin._models.online.regression import OnlineRegression

if TYPE_CHECKING:
    _Regressor = object
    _Classifier = object
    _Gaussian = object
else:
    _Regressor = import_extra("river.base", "river").Regressor
    _Classifier = import_extra("river.base", "river").Classifier
    _Gaussian = import_extra("river.proba", "river").Gaussian

__all__ = ["Classifier", "Regressor"]

_VAST_VARIANCE = 1e300


class _Learner:
    """What the two estimators share."""

    _defaults: ClassVar[dict[str, Any]] = {}

    def __init__(self, **options: Any) -> None:
        self.options = options  # where river looks for them
        grows = options.get("unseen", "raise") == "raise" and options.get("formula") is None
        self.stream = OnlineRegression(**{"grow": grows, **self._defaults, **options})

    def learn_one(
        self, x: Mapping[Any, Any], y: float, w: float = 1.0, *, time: Any = None
    ) -> None:
        """Learn from one row, of weight ``w``.

        Parameters
        ----------
        x : dict
            Maps each feature's name to its value. A name that is left out is zero, so ``{}`` is a
            row of zeros.
        y, time
            As in `OnlineRegression.update`.
        w : float
            The row's weight, as a frequency.
        """
        current = self.stream._current
        if time is not None or not (
            current.direct and current.direct.update(x, y, w, current.encoder)
        ):
            self.stream.update(_in_order(x), y, w, time=time)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn from each row of a frame in turn.

        Parameters
        ----------
        X : frame
            The rows, in the order in which they came.
        y : series
            The target.
        w : series, optional
            Each row's weight, as a frequency.
        """
        self.stream.run(_by_name(X), y, w)

    def _forecast(self, x: Mapping[Any, Any], with_std: bool, time: Any) -> tuple[float, float]:
        current = self.stream._current
        if (
            time is None
            and current.direct
            and (found := current.direct.forecast(x, current.encoder))
        ):
            return found
        times = None if time is None else [time]
        means, stds = self.stream.predict([_in_order(x)], True, with_std, time=times)
        return float(means[0]), float(stds[0])


class Regressor(_Learner, _Regressor):
    """`OnlineRegression` for river's pipelines and evaluation.

    Parameters
    ----------
    **options
        Those of `OnlineRegression`. ``grow`` is True unless you say otherwise, since in river
        features come and go.

    Attributes
    ----------
    stream : OnlineRegression
        For its ``coef_``, ``summary()`` and the rest.

    Examples
    --------
    >>> model = bl.river.Regressor(half_life=1000)
    >>> for x in range(5):
    ...     model.learn_one({"x": x}, 1 + 2 * x)
    >>> round(model.predict_one({"x": 10}), 6)
    21.0
    """

    def predict_one(
        self, x: Mapping[Any, Any], with_dist: bool = False, *, time: Any = None
    ) -> Any:
        """Return the mean, or with ``with_dist`` what `Regressor.predict_dist_one` returns.

        Parameters
        ----------
        x
            As in `river.Regressor.learn_one`.
        with_dist : bool
            Return a distribution in place of the mean.
        time : datetime, optional
            When the row is to be forecast. By default, at the time of the last row learned.
        """
        found = self._forecast(x, with_dist, time)
        return _gaussian(*found) if with_dist else found[0]

    def predict_dist_one(self, x: Mapping[Any, Any], *, time: Any = None) -> Any:
        """Return river's Gaussian with the forecast's mean and std.

        The std is infinite where the rows so far cannot bound the forecast. With learned noise it
        is the scale of a Student-t, which is wider than the Gaussian while the rows are few.

        Parameters
        ----------
        x, time
            As in `river.Regressor.predict_one`.
        """
        return self.predict_one(x, True, time=time)

    def predict_many(self, X: Any) -> Any:
        """Return the means, as a series of the frame's library.

        Parameters
        ----------
        X : frame
            The rows to predict.
        """
        return _series_like(X, self.stream.predict(_by_name(X)))


class Classifier(_Learner, _Classifier):
    """A logistic `OnlineRegression` for river's pipelines and evaluation, of True and False.

    Parameters
    ----------
    **options
        As in `river.Regressor`. ``family`` is "binomial".

    Attributes
    ----------
    stream : OnlineRegression

    Examples
    --------
    >>> model = bl.river.Classifier()
    >>> for x in [-2, 2, -1, 1] * 5:
    ...     model.learn_one({"x": x}, x > 0)
    >>> model.predict_one({"x": 3})
    True
    """

    _defaults: ClassVar[dict[str, Any]] = {"family": "binomial"}

    def __init__(self, **options: Any) -> None:
        if options.get("family", "binomial") != "binomial":
            raise ValueError('a Classifier has family="binomial". For any other, use a Regressor')
        super().__init__(**options)

    def predict_proba_one(self, x: Mapping[Any, Any], *, time: Any = None) -> dict[bool, float]:
        """Return the chances of False and of True.

        Parameters
        ----------
        x, time
            As in `river.Regressor.predict_one`.
        """
        chance = self._forecast(x, False, time)[0]
        return {False: 1 - chance, True: chance}

    def predict_proba_many(self, X: Any) -> Any:
        """Return a frame of the chances of False and of True. Outside pandas, its names are text.

        Parameters
        ----------
        X : frame
            The rows to predict.
        """
        import narwhals

        chances = self.stream.predict(_by_name(X))
        columns = {"False": 1 - chances, "True": chances}
        frame = narwhals.from_dict(columns, backend=_library_of(X)).to_native()
        if hasattr(X, "index"):
            return frame.set_axis(X.index).set_axis([False, True], axis=1)
        return frame

    def predict_many(self, X: Any) -> Any:
        """Return the likelier label of each row, as a series of the frame's library.

        Parameters
        ----------
        X : frame
            The rows to predict.
        """
        return _series_like(X, self.stream.predict(_by_name(X)) > 0.5)


def _library_of(X: Any) -> Any:
    import narwhals

    return narwhals.get_native_namespace(narwhals.from_native(X, eager_only=True))


def _series_like(X: Any, values: Any) -> Any:
    import narwhals

    series = narwhals.new_series("", values, backend=_library_of(X)).to_native()
    return series.set_axis(X.index).rename(None) if hasattr(X, "index") else series


def _in_order(x: Mapping[Any, Any]) -> dict[Any, Any]:
    """Sort a row by name, so that the places of new features do not depend on its order."""
    return {name: x[name] for name in sorted(x, key=str)}


def _by_name(X: Any) -> Any:
    """Sort a frame's columns by name. pandas' numbered columns are names here, not positions."""
    if hasattr(X, "index"):
        X = X.set_axis(list(map(str, X.columns)), axis=1)
        return X[sorted(X.columns)]
    return X.select(sorted(getattr(X, "column_names", X.columns)))


class _Unbounded(_Gaussian):
    """A forecast of infinite std. river's Gaussian refuses that, and so holds a vast one."""

    sigma = math.inf


def _gaussian(mean: float, std: float) -> Any:
    kind: Any = _Gaussian if std * std < _VAST_VARIANCE else _Unbounded
    return kind._from_state(n=1, m=mean, var=min(_VAST_VARIANCE, std * std), ddof=0)
