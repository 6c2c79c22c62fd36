"""Many streams of one kind, one for each key."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.errors import not_fitted
from bayeslin._columns.frames import Frame
from bayeslin._columns.roles import with_default
from bayeslin._columns.schema import NUMBER, FeatureSet, Schema
from bayeslin._columns.tables import row_by_labels
from bayeslin._models.online.base import _OnlineModel
from bayeslin._models.online.encoding import Encoded, encode_one
from bayeslin._models.online.key_book import KeyBook, Routes
from bayeslin._models.online.regression import OnlineRegression, stream_of
from bayeslin._models.online.rows import StreamRows, first_forecast, read_one
from bayeslin._models.online.settings import Duration, Settings
from bayeslin._models.online.state import StreamState
from bayeslin._persist.state import State, require_intact
from bayeslin._results.by_key import names_by_key, rebased_by_key
from bayeslin._results.grouped import require_groups
from bayeslin._results.questions import fit_of
from bayeslin._results.summary import Summary, Uncertainty
from bayeslin._results.trace import Trace
from bayeslin._results.updating import only_posterior

MAX_KEYS = 10_000_000  # about 10 GB at five features


class OnlinePerGroup(_OnlineModel):
    """A bank of streams: each key has a stream, which learns from that key's rows alone.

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

    _bank: _core.Bank | None  # made once the features are known
    _book: KeyBook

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
            stream = template._current.stream
            self._current = template._current.with_stream(stream and stream.copy())
        self._book = KeyBook(max_keys)
        self._bank = _core.Bank(self._current.started) if self._current.features else None
        self._declare(keys)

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

        Each of its groups starts from that group's posterior, and a new key from the population's.
        The noise variance stays as it was fitted, and from here on the keys learn apart.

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
        if not hasattr(type(model), "posterior_for"):
            raise TypeError(f"model must be a HierarchicalRegression, not {type(model).__name__}")
        with model._lock:
            estimate: Any = fit_of(model).estimate
            population = fit_of(model.posterior_for({}))
        if len(factors := estimate.factors) > 1:
            raise ValueError(
                f"a bank has one kind of key, but the model has the factors {list(factors)}"
            )
        if not (features := population.schema.features).width:
            raise ValueError("a bank needs one feature or more, but the model has none")
        part, (fitted,) = only_posterior(population, "a bank", takes_family=True), factors.values()
        # A mixed fit keeps any overdispersion apart, and a stream holds it in its noise variance.
        excess = population.family.mean_square if population.family else 1.0
        settings = Settings(
            noise_variance=excess * part.noise_variance,
            family=population.likelihood.name,
            link=population.likelihood.link,
            fit_intercept=part.has_intercept,
            half_life=half_life,
            missing=missing,
            unseen=population.rules.unseen,
        )
        prior, options = _core.StreamPrior.of_posterior(part), settings.options()

        def stream(line: _core.Posterior) -> _core.Stream:
            if excess != 1:
                line = _core.finished_fit(line, excess * line.noise_variance, math.inf, math.nan)
            return _core.Stream.from_posterior(line, prior, options, np.empty(0))

        bank = cls(stream_of(StreamState(settings, stream(part), features)), max_keys=max_keys)
        bank._book.add(bank._book.within_limit(bank._book.of_keys(fitted)))
        assert bank._bank is not None
        for code in range(len(fitted)):
            bank._bank.add_stream(stream(estimate.core.line([code])[0]))
        bank._declare(keys)
        return bank

    def _declare(self, keys: Iterable[Any] | None) -> None:
        if isinstance(keys, str):
            raise TypeError("keys must be a list of keys, not one string")
        if listed := [] if keys is None else list(keys):
            routes = self._book.within_limit(self._book.of_list(listed))
            if self._bank is not None:
                self._bank.add(len(routes.new))
            self._book.add(routes)

    def _ready_for(
        self, features: FeatureSet | None, firsts: list[int] | None = None
    ) -> tuple[StreamState, _core.Bank, _core.Growth | None]:
        """Do as `StreamState.ready_for` does, and return the core's bank too."""
        assert features
        after, growth = self._current.ready_for(features, firsts)
        if (bank := self._bank) is None:
            bank = _core.Bank(after.started)
            bank.add(len(self._book))
        return after, bank, growth

    def _feed(
        self, x: Encoded, routes: Routes, feed: Callable[[_core.Bank, _core.Growth | None], Any]
    ) -> Any:
        """Call `feed` with the core's bank for these rows. The first rows fix the columns."""
        n_keys = len(self._book) + len(self._book.within_limit(routes).new)
        after, bank, growth = self._ready_for(x.features, x.firsts)
        n_calls = bank.calls()
        try:
            return feed(bank, growth)
        finally:  # an interrupt, or a warning turned into an error, may come after the rows are in
            if bank.calls() > n_calls and (bank.size(), bank.features()) == (
                n_keys,
                x.rows.columns,
            ):
                if after is not self._current:
                    self._current = after.with_stream(bank.stream(-1))
                self._bank = bank
                self._book.add(routes)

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
        current, bank, slot = self._current, self._bank, self._book.slots.get(group)
        row = read_one(current, y, weight, time, noise_scale, delay)
        if (
            bank is not None
            and slot is not None
            and not hasattr(group, "_fields")
            and current.direct is not None
            and (found := bank.update(slot, x, *row, current.encoder))
        ):
            return found
        with self._changing():
            routes = self._book.of_one(group)
            if routes.new:
                _require_key(group, x, self._current.features)
            encoded = encode_one(x, self._current, row.y, row.weight)
            if not encoded.is_plain:
                return first_forecast(self._learn_routed(row.rows(encoded), routes, coefs=False))
            slot, vector = int(routes.slots[0]), encoded.rows.to_array()[0]
            return self._feed(
                encoded, routes, lambda bank, _: bank.update(slot, vector, *row, None)
            )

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
        roles = {
            "weight": sample_weight,
            "groups": groups,
            "time": time,
            "noise_scale": noise_scale,
        }
        return self._run(X, y, roles, delay=delay, coefs=coefs)

    def _groups_in(self, X: Any, groups: object) -> object:
        if not self._book.names:
            return require_groups(groups)
        return with_default(groups, "groups", X, self._book.names)

    def _learn(self, rows: StreamRows, *, coefs: bool = False, smooth: bool = False) -> Trace:
        if smooth:
            raise TypeError("a bank takes no smooth. Run one key's rows through a stream for that")
        return self._learn_routed(rows, self._book.of_columns(rows.groups), coefs=coefs)

    def _learn_routed(self, rows: StreamRows, routes: Routes, *, coefs: bool) -> Trace:
        if not rows.x.features or not rows.x.rows.rows:
            return rows.trace(None, self._current.settings, with_coefs=coefs)
        given = rows.feed(), routes.codes, routes.slots, coefs
        arrays = self._feed(rows.x, routes, lambda bank, growth: bank.run(*given, growth))
        return rows.trace(arrays, self._current.settings, with_coefs=coefs)

    def _forecast_rows(self, rows: StreamRows, with_std: bool, with_noise: bool) -> Any:
        routes = self._book.of_columns(rows.groups)
        _, bank, growth = self._ready_for(rows.x.features, rows.x.firsts)
        return bank.predict(rows.feed(), routes.codes, routes.slots, with_noise, growth)[0]

    def sample(
        self,
        x: ArrayLike | Mapping[str, Any],
        rng: "np.random.Generator | int | None" = None,
        *,
        time: Any = None,
    ) -> Floats:
        """Draw the mean at the row x once for each of ``keys_``: Thompson sampling.

        A key whose rows and prior cannot yet bound that mean draws infinity, so that the largest
        draw tries it first. A key whose targets have shown no noise, such as an arm that has had
        no click yet, is drawn with the noise of the other keys.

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
            encoded, slots = encode_one(x, self._current), self._book.sorted()[1]
            if encoded.blank is not None or not encoded.features:
                return np.full(len(slots), np.nan)
            feed = read_one(self._current, 0.0, 0.0, time, None, 0).rows(encoded).feed()
            _, bank, growth = self._ready_for(encoded.features, encoded.firsts)
            mean, std, dof = bank.forecast_each(feed, len(slots), growth)[0][:, slots]
        is_bounded = (std != np.inf) & (encoded.unfitted is None)
        draws = generator.standard_normal(len(slots))
        if (settings := self._current.settings).family:
            eta = mean + np.where(is_bounded, std, 0) * draws
            means = settings.responses((eta, np.zeros(len(eta)), dof), include_noise=False)[0]
            return np.where(is_bounded, means, np.inf)
        if (is_learned := is_bounded & (dof < np.inf)).any():
            draws[is_learned] = generator.standard_t(dof[is_learned])
        return np.where(is_bounded, mean + np.where(is_bounded, std, 0) * draws, np.inf)

    def __len__(self) -> int:
        return len(self._book)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys_.tolist())

    def __contains__(self, key: object) -> bool:
        try:
            return not self._book.of_one(key).new
        except (TypeError, ValueError):
            return False

    def __getitem__(self, key: Any) -> OnlineRegression:
        """Return a copy of that key's stream. Rows that it learns do not reach the bank."""
        with self._lock:
            if key not in self:
                raise KeyError(key)
            return self._stream_at(int(self._book.of_one(key).slots[0]))

    def _stream_at(self, slot: int) -> OnlineRegression:
        fresh = self._current.stream
        stream = (fresh and fresh.copy()) if self._bank is None else self._bank.stream(slot)
        return stream_of(self._current.with_stream(stream))

    def _estimates(self) -> Floats:
        """Return a row for each key: its weight, its noise variance, b and w."""
        with self._lock:
            if self._current.stream is None:
                raise not_fitted("this bank has had no rows, and its template no n_features")
            features, slots = self._current.columns, self._book.sorted()[1]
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
        if self._current.settings.family:
            raise AttributeError("a bank with a family has no noise_variance_")
        return self._estimates()[:, 1]

    @property
    def intercept_(self) -> Floats:
        """Each key's intercept."""
        return self._estimates()[:, 2]

    @property
    def coef_(self) -> Floats:
        """Of shape (keys, d)."""
        return self._estimates()[:, 3:]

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
            features, has_intercept = self._current.columns, self._current.settings.has_intercept
            schema, bank = Schema(features), self._ready_for(features)[1]
            table = np.empty((3, len(slots), has_intercept + features.width))
            for code, slot in enumerate(slots.tolist()):
                table[:2, code], table[2, code] = _parameters(bank.stream(slot))
            shown = rebased_by_key(
                lambda code: self._stream_at(slots[code]).posterior_,
                len(slots),
                schema,
                has_intercept=has_intercept,
            )
        coef, std, dof = table.reshape(3, -1)
        return Summary(
            "Online regression for each key",
            schema,
            names_by_key(keys.labels(), features, has_intercept=has_intercept),
            coef,
            [{"n": weights.sum(), "keys": len(slots), "keys with rows": (weights > 0).sum()}],
            uncertainty=Uncertainty(std, dof, level),
            shown=shown,
        )

    def __repr__(self) -> str:
        shown = [*self._current.settings.shown(), f"n_keys={len(self)}"]
        return f"<OnlinePerGroup {', '.join(shown)}>"

    def _holds_rows(self) -> bool:
        return self._bank is not None and self._bank.holds_rows()

    def _state(self) -> State:
        streams = self._bank and self._bank.columns()
        template = stream_of(self._current)
        return {
            "template": template,
            **self._book.state(),
            "streams": streams,
            "progress": self._progress,
        }

    def _restore(self, state: State) -> None:
        template, streams = state["template"], state["streams"]
        require_intact(isinstance(template, OnlineRegression), "the bank's template")
        current = template._current
        self._bank, self._book, self._progress = None, KeyBook.from_state(state), state["progress"]
        require_intact(
            not current.known if streams is None else current.stream, "the bank's streams"
        )
        if streams is not None:
            current = StreamState(current.settings, current.stream, current.columns)
            self._bank = _core.Bank(current.started)
            self._bank.load(streams, len(self._book))
        self._current = current


def _parameters(stream: _core.Stream) -> tuple[Any, float]:
    """Return the means and deviations of a stream's summary, and their degrees of freedom."""
    if not stream.features():
        return stream.estimates().T, stream.dof()
    part = stream.posterior()[0]
    return (part.mean(), part.deviations()), part.dof


def _require_key(group: object, x: Any, known: FeatureSet | None) -> None:
    """Refuse the name of a column of keys, which `run` takes, but which here would be a key."""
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
