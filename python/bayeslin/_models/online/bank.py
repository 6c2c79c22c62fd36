"""Many streams of one kind, one for each key."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, flag, integer
from bayeslin._base.errors import not_fitted
from bayeslin._base.messages import Message, Option
from bayeslin._columns.asides import with_default
from bayeslin._columns.frames import Frame
from bayeslin._columns.key_book import Arrivals, KeyBook, keys_of
from bayeslin._columns.keys import Codes, read_keys
from bayeslin._columns.schema import NUMBER, FeatureSet, Schema
from bayeslin._columns.tables import row_by_labels
from bayeslin._columns.times import read_time
from bayeslin._models.online.reading import (
    Fed,
    label,
    read_delay,
    read_feed,
    scalar,
)
from bayeslin._models.online.regression import OnlineRegression
from bayeslin._models.online.rows import LoneRow
from bayeslin._models.online.settings import Duration, Settings
from bayeslin._persist.state import State, Stored, require_intact
from bayeslin._results.by_key import names_by_key, rebased_by_key
from bayeslin._results.forecast import Forecast
from bayeslin._results.formula import Formula
from bayeslin._results.grouped import require_groups
from bayeslin._results.intervals import interval
from bayeslin._results.summary import Summary, Uncertainty
from bayeslin._results.trace import Trace

Result = TypeVar("Result")
MAX_KEYS = 10_000_000  # about 10 GB at five features


class OnlinePerGroup(Stored):
    """A bank of streams: each key has its own, which learns from that key's rows alone.

    It equals separate streams that share one list of features. So times must be in order only
    within a key, and a half-life, a window or a delay in rows counts that key's rows.

    Parameters
    ----------
    template : OnlineRegression, optional
        What each new key starts as: its options, and any rows that it has learned. It is copied.
    keys : list, optional
        Keys that exist before they have any rows, such as the arms of a bandit.
    max_keys : int
        A call that would bring more keys is refused.

    Attributes
    ----------
    keys_, coef_, intercept_, noise_variance_, n_samples_
        Each has an entry for every key, in sorted order.

    Examples
    --------
    >>> bank = bl.OnlinePerGroup(bl.OnlineRegression())
    >>> trace = bank.run([[0], [0], [1], [1]], [1, 5, 3, 4], groups=np.array(["a", "b", "a", "b"]))
    >>> bank.keys_.tolist(), bank.coef_.round(6).tolist()
    (['a', 'b'], [[2.0], [-1.0]])
    >>> round(bank.update([2.0], 5.0, group="a")[0], 6)
    5.0
    """

    _template: OnlineRegression  # it has the bank's features, once there are any
    _bank: _core.Bank | None  # made once the number of features is known
    _book: KeyBook
    _max_keys: int
    _progress: State | None = None  # as in OnlineRegression

    def __init__(
        self,
        template: OnlineRegression | None = None,
        *,
        keys: Iterable[Any] | None = None,
        max_keys: int = MAX_KEYS,
    ) -> None:
        template = OnlineRegression() if template is None else template
        if not isinstance(template, OnlineRegression):
            raise TypeError(f"template must be an OnlineRegression, not {type(template).__name__}")
        with template._lock:
            stream, features = template._stream, template._known_features()
            self._template = OnlineRegression._of(
                template._settings, stream and stream.copy(), features
            )
        self._max_keys = integer(max_keys, "max_keys", least=1)
        self._bank, self._book = None, KeyBook()
        self._declare(keys)
        if features:
            self._bank = self._ready_for(features)[1]

    @classmethod
    def from_hierarchical(
        cls,
        model: Any,
        half_life: float | Duration | str | None = None,
        *,
        keys: Iterable[Any] | None = None,
        missing: str = "raise",
        max_keys: int = MAX_KEYS,
    ) -> "OnlinePerGroup":
        """Go live from a fitted `HierarchicalRegression` of one factor.

        Each of its groups starts from its own posterior, and a new key from the population's: what
        the others taught. The noise variance stays as it was fitted, and from here on the keys
        learn apart.

        Parameters
        ----------
        model : HierarchicalRegression
            A fitted one.
        half_life : float or timedelta, optional
            How fast every key fades back towards the population. By default, nothing fades.
        keys, max_keys
            As in `OnlinePerGroup`.
        missing
            As in `OnlineRegression`.
        """
        if not hasattr(model, "_population_prior"):
            raise TypeError(f"model must be a HierarchicalRegression, not {type(model).__name__}")
        with model._lock:
            population, factors = model._population_prior(), model._result.factors
            if len(factors) > 1:
                raise ValueError(
                    f"a bank has one kind of key, but the model has the factors {list(factors)}"
                )
            part, (fitted,) = population._parts[0], factors.values()
            options = {
                "half_life": half_life,
                "missing": missing,
                "unseen": population._rules.unseen,
            }
            settings = OnlineRegression(
                noise_variance=part.noise_variance, fit_intercept=part.has_intercept, **options
            )._settings
            if not population._schema.features.width:
                raise ValueError("a bank needs one feature or more, but the model has none")
            prior = _core.StreamPrior.of_posterior(part)

            def stream(line: _core.Posterior) -> _core.Stream:
                return _core.Stream.from_posterior(line, prior, settings.options(), np.empty(0))

            template = OnlineRegression._of(settings, stream(part), population._schema.features)
            bank = cls(template, max_keys=max_keys)
            arrivals = bank._within_limit(bank._book.find(fitted))
            assert bank._bank is not None
            for code in range(len(fitted)):
                bank._bank.add_stream(stream(model._result.core.line([code])[0]))
        bank._book.add(arrivals)
        bank._declare(keys)
        return bank

    def _declare(self, keys: Iterable[Any] | None) -> None:
        if isinstance(keys, str):
            raise TypeError("keys must be a list of keys, not one string")
        if listed := [] if keys is None else list(keys):
            arrivals = self._within_limit(self._book.find(keys_of(listed)))
            if self._bank is not None:
                self._bank.add(len(arrivals.new))
            self._book.add(arrivals)

    def _within_limit(self, arrivals: Arrivals) -> Arrivals:
        if (count := len(self._book) + len(arrivals.new)) > self._max_keys:
            raise ValueError(
                Message(
                    f"the bank would grow to {count:,} keys, past its limit of {self._max_keys:,}. "
                    "Check that the key is not an identifier of the row, or raise ",
                    Option("max_keys"),
                )
            )
        return arrivals

    def _ready_for(
        self, features: FeatureSet, firsts: list[int] | None = None
    ) -> tuple[Settings, _core.Bank, _core.Growth | None]:
        settings, fresh, growth = self._template._ready_for(features, firsts, keeps_rows=True)
        if self._bank is not None:
            return settings, self._bank, growth
        bank = _core.Bank(fresh)
        bank.add(len(self._book))
        return settings, bank, growth

    def _feed(
        self,
        features: FeatureSet,
        firsts: list[int] | None,
        arrivals: Arrivals,
        feed: Callable[[_core.Bank, _core.Growth | None], Result],
    ) -> Result:
        """Feed rows. The first that are accepted fix the columns."""
        n_keys = len(self._book) + len(self._within_limit(arrivals).new)
        settings, bank, growth = self._ready_for(features, firsts)
        n_calls = bank.calls()
        # An interrupt, or a warning turned into an error, may come after the rows are in.
        try:
            return feed(bank, growth)
        finally:
            if bank.calls() > n_calls and (bank.size(), bank.features()) == (
                n_keys,
                features.width,
            ):
                if features is not self._template._feature_set:
                    self._template._become(settings, bank.stream(-1), features)
                self._bank = bank
                self._book.add(arrivals)

    def update(
        self,
        x: ArrayLike | Mapping[str, Any],
        y: float | None,
        weight: float = 1.0,
        *,
        group: Any,
        time: Any = None,
        noise_scale: float | None = None,
        delay: int | Duration = 0,
    ) -> tuple[float, float]:
        """Learn from one row of the key ``group``.

        Parameters
        ----------
        x, y, weight, time, noise_scale, delay
            As in `OnlineRegression.update`.
        group : int, str, date or tuple
            The row's key. A new one starts from the template.
        """
        template, bank = self._template, self._bank
        numbers = label(y, template._settings), scalar(weight, "weight")
        scale = None if noise_scale is None else scalar(noise_scale, "noise_scale")
        extras: Any = scale, None if time is None else read_time(time), read_delay(delay)
        slot = self._book.slots.get(group)
        if (
            bank is not None
            and slot is not None
            and not template._has_formula
            and (found := bank.update(slot, x, *numbers, template._encoder, *extras))
        ):
            return found
        with self._changing():
            arrivals = self._book.find_one(group)
            if arrivals.new:
                _require_key(group, x, template._feature_set)
            row = LoneRow(x, template._feature_set, template._settings, *numbers)
            if row.values is None:
                fed = row.feed(*numbers, time, noise_scale, delay)
                trace = self._run(fed, None, np.zeros(1, np.int32), arrivals, with_coefs=False)
                return float(trace.mean[0]), float(trace.std[0])
            slot = int(arrivals.slots[0])
            found = self._feed(
                row.features,
                None,
                arrivals,
                lambda own, _: own.update(slot, row.values, *numbers, None, *extras),
            )
        assert found
        return found

    def run(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
        coefs: bool = False,
        time: Any = None,
        noise_scale: ArrayLike | str | None = None,
        delay: int | Duration = 0,
    ) -> Trace:
        """Do what `update` does for each row in turn. Threads share the keys.

        Parameters
        ----------
        X, y, sample_weight, coefs, time, noise_scale, delay
            As in `OnlineRegression.run`.
        groups : array of shape (n,), str, or list of str
            Each row's key, or the name of a column of X. A list of names makes tuple keys.
            By default, the columns that the bank's first keys came from.
        """
        with_coefs = flag(coefs, "coefs")
        with self._changing():
            known, settings = self._template._feature_set, self._template._settings
            fed = read_feed(
                X,
                y,
                sample_weight,
                known,
                settings,
                time=time,
                noise_scale=noise_scale,
                groups=self._groups_in(X, groups),
                delay=delay,
            )
            return self._run(fed, y, *self._routes(fed), with_coefs=with_coefs)

    def _groups_in(self, X: Any, groups: object) -> object:
        if not self._book.names:
            return require_groups(groups)
        return with_default(groups, "groups", X, self._book.names)

    def _routes(self, fed: Fed) -> tuple[Codes, Arrivals]:
        assert fed.groups is not None
        keys, codes = read_keys(fed.groups, fed.x.rows.rows)
        return codes, self._book.find(keys)

    def _run(
        self, fed: Fed, y: object, codes: Codes, arrivals: Arrivals, *, with_coefs: bool
    ) -> Trace:
        if fed.x.is_undecided or not len(codes):
            return fed.trace(None, y, with_coefs=with_coefs)
        given = fed.feed, codes, arrivals.slots, with_coefs
        arrays = self._feed(
            fed.x.features, fed.x.firsts, arrivals, lambda bank, growth: bank.run(*given, growth)
        )
        return fed.trace(arrays, y, with_coefs=with_coefs)

    def _forecast(
        self, X: Any, with_noise: bool, groups: Any, time: Any, noise_scale: Any
    ) -> tuple[Floats, Floats, Floats]:
        with self._lock:
            known, settings = self._template._feature_set, self._template._settings
            fed = read_feed(
                X,
                None,
                None,
                known,
                settings,
                learns=False,
                time=time,
                noise_scale=noise_scale,
                groups=self._groups_in(X, groups),
            )
            codes, arrivals = self._routes(fed)
            if fed.x.is_undecided:
                return fed.forecasts(np.full((3, len(codes)), np.nan))
            _, bank, growth = self._ready_for(fed.x.features, fed.x.firsts)
            return fed.forecasts(
                bank.predict(fed.feed, codes, arrivals.slots, with_noise, growth)[0]
            )

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        include_noise: bool = True,
        *,
        groups: Any = None,
        time: Any = None,
        noise_scale: ArrayLike | str | None = None,
    ) -> Any:
        """Return each row's mean, or (mean, std), without learning. A new key is the template.

        Parameters
        ----------
        X, return_std, include_noise, time, noise_scale
            As in `OnlineRegression.predict`.
        groups
            As in `OnlinePerGroup.run`.
        """
        with_noise = flag(include_noise, "include_noise") & flag(return_std, "return_std")
        mean, std, _ = self._forecast(X, with_noise, groups, time, noise_scale)
        return (mean, std) if return_std else mean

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
        X, level, include_noise, time, noise_scale
            As in `OnlineRegression.forecast`.
        groups
            As in `OnlinePerGroup.run`.
        """
        with_noise = flag(include_noise, "include_noise")
        return interval(*self._forecast(X, with_noise, groups, time, noise_scale), level)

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
        X, level, include_noise, time, noise_scale
            As in `OnlineRegression.forecast`.
        groups
            As in `OnlinePerGroup.run`.
        """
        with_noise = flag(include_noise, "include_noise")
        mean, std, dof = self._forecast(X, with_noise, groups, time, noise_scale)
        return Forecast(mean, std, *interval(mean, std, dof, level), level)

    def sample(
        self,
        x: ArrayLike | Mapping[str, Any],
        rng: "np.random.Generator | int | None" = None,
        *,
        time: Any = None,
    ) -> Floats:
        """Draw the mean at the row x once for each of ``keys_``: Thompson sampling.

        A key whose rows and prior cannot yet bound that mean draws infinity, so that the largest
        draw tries it first.

        Parameters
        ----------
        x
            As in `OnlineRegression.update`.
        rng : Generator or seed, optional
            The source of random numbers. Give one for the same result each time.
        time : datetime, optional
            When the row is to be forecast.

        Examples
        --------
        >>> arm = bl.OnlineRegression(alpha=1.0, noise_variance=1.0, intercept_prior=(0.0, 1.0))
        >>> bank = bl.OnlinePerGroup(arm, keys=["a", "b", "c"])
        >>> best = bank.keys_[bank.sample([0.5], rng=0).argmax()]
        >>> mean, std = bank.update([0.5], 1.0, group=best)
        """
        generator = np.random.default_rng(rng)
        with self._lock:
            row = LoneRow(x, self._template._feature_set, self._template._settings, np.nan, 1.0)
            fed = row.feed(0.0, 0.0, time, None, 0)
            _, bank, growth = self._ready_for(row.features, fed.x.firsts)
            slots = self._book.sorted()[1]
            mean, std, dof = bank.forecast_each(fed.feed, len(slots), growth)[0][:, slots]
        if fed.x.blank is not None:
            return np.full(len(slots), np.nan)
        is_bounded = (std != np.inf) & (fed.x.unfitted is None)
        draws = generator.standard_normal(len(slots))
        if (is_learned := is_bounded & (dof < np.inf)).any():
            draws[is_learned] = generator.standard_t(dof[is_learned])
        return np.where(is_bounded, mean + np.where(is_bounded, std, 0) * draws, np.inf)

    def __len__(self) -> int:
        return len(self._book)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys_.tolist())

    def __contains__(self, key: object) -> bool:
        try:
            return not self._book.find_one(key).new
        except (TypeError, ValueError):
            return False

    def __getitem__(self, key: Any) -> OnlineRegression:
        """A copy of that key's stream. Rows that it learns do not reach the bank."""
        with self._lock:
            if key not in self:
                raise KeyError(key)
            template, slot = self._template, int(self._book.find_one(key).slots[0])
            fresh = template._stream and template._stream.copy()
            stream = fresh if self._bank is None else self._bank.stream(slot)
            return OnlineRegression._of(template._settings, stream, template._feature_set)

    def _estimates(self) -> Floats:
        """For each key: its weight, its noise variance, b and w."""
        with self._lock:
            if self._template._stream is None:
                raise not_fitted("this bank has had no rows, and its template no n_features")
            features = self._template._columns
            slots = self._book.sorted()[1]
            return self._ready_for(features)[1].estimates(len(slots), features.width)[slots]

    @property
    def keys_(self) -> NDArray[Any]:
        """The keys, in sorted order."""
        with self._lock:
            return self._book.sorted()[0].array()

    @property
    def n_samples_(self) -> Floats:
        """The weight of each key's rows in effect, after any forgetting."""
        return self._estimates()[:, 0]

    @property
    def noise_variance_(self) -> Floats:
        """Each key's σ²."""
        return self._estimates()[:, 1]

    @property
    def intercept_(self) -> Floats:
        """Each key's intercept."""
        return self._estimates()[:, 2]

    @property
    def coef_(self) -> Floats:
        """Of shape (keys, d)."""
        return self._estimates()[:, 3:]

    @property
    def formula_(self) -> Formula:
        """The template's formula, if it has one, from the first rows on."""
        return self._template.formula_

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X, without the keys and before any encoding."""
        return self._template.n_features_in_

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """Those columns, if the rows had names."""
        return self._template.feature_names_in_

    @property
    def coef_names_(self) -> NDArray[np.object_]:
        """The name of each coefficient: a column's, or ``column=level`` for an indicator."""
        return self._template.coef_names_

    def summary(self, level: float = 0.9) -> Summary:
        """Return a table of every key's coefficients, in rows named ``key: coefficient``.

        Parameters
        ----------
        level : float
            The probability of each interval.
        """
        with self._lock:
            weights, (keys, slots) = self.n_samples_, self._book.sorted()
            if not weights.any():
                raise not_fitted("no key of this bank has any rows")
            schema, settings = Schema(self._template._columns), self._template._settings
            bank, has_intercept = self._ready_for(schema.features)[1], settings.has_intercept
            table = np.empty((3, len(slots), has_intercept + schema.features.width))
            for code, slot in enumerate(slots.tolist()):
                table[:2, code], table[2, code] = _parameters(bank.stream(slot))
            shown = rebased_by_key(
                lambda code: self[keys[code]].posterior_,
                len(slots),
                schema,
                has_intercept=has_intercept,
            )
        coef, std, dof = table.reshape(3, -1)
        return Summary(
            "Online regression for each key",
            schema,
            names_by_key(keys.labels(), schema.features, has_intercept=has_intercept),
            coef,
            [{"n": weights.sum(), "keys": len(slots), "keys with rows": (weights > 0).sum()}],
            uncertainty=Uncertainty(std, dof, level),
            shown=shown,
        )

    def __repr__(self) -> str:
        shown = [*self._template._settings.shown(), f"n_keys={len(self)}"]
        return f"<OnlinePerGroup {', '.join(shown)}>"

    def _holds_rows(self) -> bool:
        return self._bank is not None and self._bank.holds_rows()

    def _state(self) -> State:
        return {
            "template": self._template,
            "max_keys": self._max_keys,
            **self._book.state(),
            "streams": self._bank and self._bank.columns(),
            "progress": self._progress,
        }

    def _restore(self, state: State) -> None:
        template, streams = state["template"], state["streams"]
        require_intact(isinstance(template, OnlineRegression), "the bank's template")
        self._template = OnlineRegression._of(
            template._settings, template._stream, template._known_features()
        )
        self._max_keys = integer(state["max_keys"], "max_keys", least=1)
        self._bank, self._book = None, KeyBook.from_state(state)
        self._progress = state["progress"]
        if streams is None:
            require_intact(not self._template._feature_set, "the bank's streams")
            return
        require_intact(template._stream, "the bank's template")
        self._template._become(template._settings, template._stream, template._columns)
        self._bank = _core.Bank(template._stream)
        self._bank.load(streams, len(self._book))


def _parameters(stream: _core.Stream) -> tuple[Any, float]:
    """The means and the deviations, and their degrees of freedom, as its own summary has them."""
    if not stream.features():
        return stream.estimates().T, stream.dof()
    part = stream.posterior()[0]
    return (part.mean(), part.deviations()), part.dof


def _require_key(group: object, x: Any, known: FeatureSet | None) -> None:
    """`run` takes the name of a column of keys. Here that name would become a key of its own."""
    if not isinstance(group, str) or (known and group in known.names):
        return
    row = row_by_labels(x, None, "x")
    if isinstance(row, Frame) and group in row.names:
        values = row.column(row.names.index(group))
        if values.kind != NUMBER or not (values.array % 1).any():
            raise ValueError(
                f"group is the row's key itself, but {group!r} names a column of x. Take that "
                "column out of x, and pass its value. If it is a key, list it in keys"
            )
