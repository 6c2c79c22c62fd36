"""What a stream and a bank of streams have in common."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin._base.arguments import Floats, choice, flag
from bayeslin._columns.schema import unnamed
from bayeslin._models.online.rows import StreamRows, read_labelled_rows, read_rows
from bayeslin._models.online.state import StreamState
from bayeslin._persist.state import State, Stored
from bayeslin._results.forecast import Forecast, labelled_like, with_shape
from bayeslin._results.formula import Formula, formula_of
from bayeslin._results.intervals import interval
from bayeslin._results.moments import column_names
from bayeslin._results.responses import stream_interval
from bayeslin._results.trace import Trace


class _OnlineModel(Stored):
    """A subclass says how its core learns and forecasts rows that have been read."""

    _current: StreamState
    _progress: State | None = None  # how far `bayeslin stream` has read, if this is its checkpoint

    def _groups_in(self, X: Any, groups: object) -> object:
        """Return the role `groups` for these rows, given the user's argument."""
        raise NotImplementedError

    def _learn(self, rows: StreamRows, *, coefs: bool = False, smooth: bool = False) -> Trace:
        raise NotImplementedError

    def _forecast_rows(self, rows: StreamRows, with_std: bool, with_noise: bool) -> Any:
        """Return the core's means, stds and degrees of freedom, for rows that have features."""
        raise NotImplementedError

    def _run(
        self,
        X: Any,
        y: Any,
        roles: Mapping[str, Any],
        check: Callable[[StreamRows], None] | None = None,
        *,
        delay: object = 0,
        coefs: bool = False,
        smooth: bool = False,
    ) -> Trace:
        """Read rows and learn them. In between, `check` sees them, and may refuse them."""
        if smooth and self._current.settings.family:
            raise ValueError("smooth is for Gaussian streams. Fit the rows with a spline of time")
        if flag(smooth, "smooth") and not self._current.settings.drifts:
            raise ValueError(
                "smooth needs drift: other streams have no model of how the coefficients move"
            )
        coefs = flag(coefs, "coefs") or smooth
        with self._changing():
            roles = {**roles, "groups": self._groups_in(X, roles.get("groups"))}
            rows = read_labelled_rows(X, y, self._current, roles, delay)
            if check:
                check(rows)
            return self._learn(rows, coefs=coefs, smooth=smooth)

    def _forecast(
        self, X: Any, with_std: bool, include_noise: bool, groups: Any, time: Any, noise_scale: Any
    ) -> tuple[Floats, Floats, Any]:
        with_noise = flag(include_noise, "include_noise") and with_std
        with self._lock:
            roles = {"groups": self._groups_in(X, groups), "time": time, "noise_scale": noise_scale}
            rows = read_rows(X, self._current, roles)
            return rows.forecasts(
                rows.x.features and self._forecast_rows(rows, with_std, with_noise)
            )

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        include_noise: bool = True,
        *,
        scale: str = "response",
        groups: Any = None,
        time: Any = None,
        noise_scale: ArrayLike | str | None = None,
    ) -> Any:
        """Return each row's mean, or (mean, std), as if it came next. Nothing is learned.

        Parameters
        ----------
        X, return_std, include_noise, scale, noise_scale
            As in `Posterior.predict`.
        groups : array of shape (n,), str, or list of str
            Only for a bank, which forecasts a new key by its template: each row's key, or the name
            of a column of X. By default, the columns that the bank's first keys came from.
        time : array of n datetimes, or the name of a column of X, optional
            When each row is to be forecast. By default, at the time of the last row learned.
        """
        with_std = flag(return_std, "return_std")
        is_link = scale != "response" and choice(scale, "scale", ("response", "link")) == "link"
        found = self._forecast(X, with_std, include_noise, groups, time, noise_scale)
        mean, std, settings = found[0], found[1], self._current.settings
        if settings.family and not is_link:
            mean, std = settings.responses(found, include_noise=bool(include_noise))
        return (mean, std) if with_std else mean

    def predict_interval(
        self,
        X: Any,
        level: float = 0.9,
        include_noise: bool = True,
        *,
        groups: Any = None,
        time: Any = None,
        noise_scale: ArrayLike | str | None = None,
    ) -> tuple[Floats, Floats]:
        """Return (lower, upper) for each row, without learning.

        Parameters
        ----------
        X, level, include_noise, groups, time, noise_scale
            As in `OnlineRegression.forecast`.
        """
        roles = {"groups": groups, "time": time, "noise_scale": noise_scale}
        found = self.forecast(X, level, include_noise, **roles)
        return found.lower, found.upper

    def forecast(
        self,
        X: Any,
        level: float = 0.9,
        include_noise: bool = True,
        *,
        groups: Any = None,
        time: Any = None,
        noise_scale: ArrayLike | str | None = None,
    ) -> Forecast:
        """Return each row's mean, std and interval, without learning.

        Parameters
        ----------
        X, level, include_noise, noise_scale
            As in `Posterior.predict_interval`.
        groups, time
            As in `OnlineRegression.predict`.
        """
        found = self._forecast(X, True, include_noise, groups, time, noise_scale)
        if not (family := self._current.settings.family):
            return labelled_like(X, Forecast(found[0], found[1], *interval(*found, level), level))
        with_noise = bool(include_noise)
        mean, std = self._current.settings.responses(found, include_noise=with_noise)

        def at_level(level: float) -> Forecast:
            lower, upper = stream_interval(family, found, level, include_noise=with_noise)
            return labelled_like(X, Forecast(mean, std, lower, upper, level))

        return with_shape(at_level, level)

    @property
    def formula_(self) -> Formula:
        """The formula, if there is one, from the first rows on."""
        return formula_of(self._current.features or unnamed(0))

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X that are features, before any encoding."""
        return self._current.columns.n_columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """Those columns, if they had names."""
        return column_names(self._current.columns)

    @property
    def coef_names_(self) -> NDArray[np.object_]:
        """The name of each coefficient: a column's, or ``column=level`` for an indicator."""
        return np.array(self._current.columns.coef_names, dtype=object)
