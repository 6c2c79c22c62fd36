"""The posterior over a linear model's parameters."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import Floats, choice, flag, integer, read_only
from bayeslin._base.errors import ConditioningWarning, warn
from bayeslin._base.labelled import LabelledArray
from bayeslin._base.messages import Message, Option
from bayeslin._columns.frame_rows import Features
from bayeslin._columns.inputs import Batch, read_batch, read_features
from bayeslin._columns.labels import in_order
from bayeslin._columns.rules import STRICT, Rules, Typical, table_rules
from bayeslin._columns.scales import NEEDS_SCALES
from bayeslin._columns.schema import Schema, added_weightless
from bayeslin._persist.state import State, Stored, added, in_turn, require_intact
from bayeslin._results.contrasts import Contrast, Weights, combination, rebased
from bayeslin._results.forecast import Forecast
from bayeslin._results.intervals import interval
from bayeslin._results.moments import NamedMoments, with_batch
from bayeslin._results.summary import Summary, Uncertainty
from bayeslin._results.weights import warn_of_weights, weights_problem

NOISE_KINDS = ("constant", "varying", "student")
_DRAW_COPIES = 3  # of one target's draws, in making them
_USE_PRECISE = Message(
    "Use ", Option("precise", "Moments(precise=True)"), ", or fit on the rows themselves"
)
_trusts_coef = attrgetter("trusts_coef")


def warn_if_inaccurate(accuracies: Sequence[_core.Accuracy], *, precise: bool) -> None:
    if all(map(_trusts_coef, accuracies)):
        return
    advice = (
        "Remove the nearly redundant columns, or penalise them more" if precise else _USE_PRECISE
    )
    warn(
        Message(
            "the features are so nearly dependent that the coefficients may have fewer than five "
            "correct digits. ",
            advice,
        ),
        ConditioningWarning,
    )


def warn_of_small_residuals() -> None:
    warn(
        Message(
            "the residuals are too small for plain moments to measure, so the noise variance is "
            "only an upper bound. ",
            _USE_PRECISE,
        ),
        ConditioningWarning,
    )


class Posterior(Stored):
    """What is known about the parameters after the data. Immutable.

    It comes from a model's ``posterior_``. The parameters are ``[b, w...]``, or ``[w...]`` without
    an intercept. With k targets, predictions have shape (n, k), and everything else gains a leading
    axis of length k.

    Attributes
    ----------
    mean : ndarray of shape (p,)
        Of all p parameters.
    covariance, precision : ndarray of shape (p, p)
        Given the noise variance. An improper posterior has no covariance, and says why.
    coef : ndarray of shape (d,)
        The mean of w.
    intercept : float
        The mean of b, or zero without an intercept.
    noise_variance : float
        Infinite while there are too few rows to learn it.
    dof : float
        The degrees of freedom of intervals, draws and densities. Infinite for known noise.

    Examples
    --------
    >>> model = bl.BayesianRegression(1.0, 1.0, fit_intercept=False).fit([[1.0]], [2.0])
    >>> posterior = model.posterior_
    >>> posterior.mean.round(6), posterior.covariance.round(6)
    (array([1.]), array([[0.5]]))
    >>> posterior.update([[1.0]], [4.0]).mean.round(6)
    array([2.])
    """

    _parts: list[_core.Posterior]  # one for each target
    _schema: Schema
    # What it goes on learning from: the moments behind it, or the prior of the stream it came from.
    _past: _core.Moments | _core.StreamPrior
    _weights_problem: str | None = None  # to warn of whenever the noise is used
    _rules: Rules = STRICT  # of the model that it came from, for new levels and gaps
    _noise_kind: str = "constant"
    _noises: Sequence[_core.Noise] = ()  # one for each target, unless the noise is constant
    _migrations = {  # noqa: RUF012
        2: in_turn(
            added(unseen="raise", missing="raise", noise="constant", noises=[]),
            added_weightless("schema", "features"),
        )
    }

    def __init__(self) -> None:
        raise TypeError("a Posterior comes from a model's posterior_, and is not made directly")

    @classmethod
    def _of(
        cls,
        parts: list[_core.Posterior],
        schema: Schema,
        past: _core.Moments | _core.StreamPrior,
    ) -> "Posterior":
        posterior = cls.__new__(cls)
        posterior._parts, posterior._schema, posterior._past = parts, schema, past
        return posterior

    def _under(self, rules: Rules) -> "Posterior":
        if rules == self._rules:
            return self
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self), _rules=rules)
        return twin

    def _typical(self) -> Typical:
        past, parts = self._past, self._parts
        shares = past.mean() if isinstance(past, _core.Moments) else parts[0].centre()
        precisions = np.nan_to_num([part.prior_precision() for part in parts])
        return Typical(shares, np.array([part.prior_mean() for part in parts]), precisions)

    def _read(self, X: object, owner: str, noise_scale: object = None) -> Features:
        known = self._schema.features
        return read_features(
            X,
            known,
            sparse="csr",
            owner=owner,
            rules=self._rules,
            typical=self._typical,
            noise_scale=noise_scale,
        )

    def _read_batch(
        self, X: object, y: object, sample_weight: object, owner: str, noise_scale: object = None
    ) -> Batch:
        return read_batch(
            X,
            y,
            sample_weight,
            self._schema,
            forecasts=True,
            sparse="csr",
            owner=owner,
            rules=self._rules,
            typical=self._typical,
            noise_scale=noise_scale,
        )

    def _each(self, read: Callable[[_core.Posterior], Any]) -> Any:
        if self._schema.is_vector:
            value = read(self._parts[0])
            return read_only(value) if isinstance(value, np.ndarray) else value
        return read_only(np.array([read(part) for part in self._parts]))

    def _each_given_noise(self, read: Callable[[_core.Posterior], Any]) -> Any:
        self._check_noise()
        return self._each(read)

    def _doubt_weights(self, weights: _core.Rows | None) -> None:
        """For a fit whose coefficients are right whatever the scale of the weights."""
        if isinstance(past := self._past, _core.Moments):
            self._weights_problem = weights_problem(past.count, past.rows, past.features, weights)

    def _check_noise(self) -> None:
        warn_of_weights(self._weights_problem)
        if not all(part.accuracy.trusts_noise for part in self._parts):
            warn_of_small_residuals()

    def _check_constants(self, rows: _core.Rows) -> None:
        if moved := self._parts[0].moved_constants(rows):
            names = self._schema.features.coef_names
            others = f" (and {len(moved) - 1} more)" if len(moved) > 1 else ""
            warn(
                f"feature {names[moved[0]]!r}{others} was constant in fitting, and has another "
                "value here. Nothing is known of its effect, so this result depends on its units. "
                "Fit on rows in which it varies, drop it, or state prior_precision",
                ConditioningWarning,
            )

    @property
    def _is_scaled(self) -> bool:
        """Whether the user gave noise scales. A noise model's own are in the parts alone."""
        return (self._past if isinstance(self._past, _core.Moments) else self._parts[0]).is_scaled

    def _require_scales(self, features: Features) -> None:
        if self._is_scaled and not features.scales:
            raise ValueError(NEEDS_SCALES)

    def _require_constant_noise(self, user: str) -> None:
        if self._noises:
            raise ValueError(
                f'{user} cannot carry on from noise="{self._noise_kind}": that fit weighs each row '
                "by what all the rows say. Fit again on all of them, or use constant noise"
            )

    def _shaped(self, columns: Floats) -> Floats:
        return columns[:, 0] if self._schema.is_vector else columns

    def _only_part(self, user: str) -> _core.Posterior:
        if len(self._parts) > 1:
            raise ValueError(f"{user} takes one target, but this posterior has {len(self._parts)}")
        return self._parts[0]

    @property
    def mean(self) -> Floats:
        return self._each(_core.Posterior.mean)

    @property
    def covariance(self) -> Floats:
        return self._each_given_noise(_core.Posterior.covariance)

    @property
    def precision(self) -> Floats:
        return self._each_given_noise(_core.Posterior.precision)

    @property
    def coef(self) -> Floats:
        return self._each(lambda part: part.coef)

    @property
    def intercept(self) -> Any:
        return self._each(lambda part: part.intercept)

    @property
    def noise_variance(self) -> Any:
        return self._each_given_noise(lambda part: part.noise_variance)

    @property
    def dof(self) -> Any:
        return self._each(lambda part: part.dof)

    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        include_noise: bool = True,
        *,
        noise_scale: ArrayLike | None = None,
    ) -> Any:
        """Predict each row.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n, d), dict, or list of dicts
            A dict is one row, or if it holds vectors, a column for each.
        return_std : bool
            Also return the predictive standard deviation (the Student-t scale, for learned noise).
            It is infinite where neither the rows nor the prior bound the prediction.
        include_noise : bool
            True for a new observation, and False for the regression function.
        noise_scale : array of shape (n,), float or column name, optional
            Each row's noise is this many times σ. A model that was fitted with scales needs them
            for the std of a new observation.

        Returns
        -------
        mean, or (mean, std)
        """
        return self._predict(X, return_std, include_noise, "the posterior", noise_scale)

    def _predict(
        self,
        X: ArrayLike,
        return_std: bool,
        include_noise: bool,
        owner: str,
        noise_scale: object = None,
    ) -> Any:
        features = self._read(X, owner, noise_scale)
        include_noise = flag(include_noise, "include_noise")
        if not flag(return_std, "return_std"):
            return self._shaped(features.means(self._core_means(features.rows)))
        mean, std = self._means_and_stds(features, include_noise)
        return self._shaped(mean), self._shaped(std)

    def _core_means(self, rows: _core.Rows) -> Floats:
        return _core.predict_means(self._parts, rows)

    def _core_stds(self, rows: _core.Rows, include_noise: bool) -> tuple[Floats, Floats]:
        return _core.predict_means_and_stds(self._parts, rows, include_noise)

    def _core_leverages(self, rows: _core.Rows) -> Floats:
        return self._parts[0].leverage(rows)

    def _means_and_stds(self, features: Features, include_noise: bool) -> tuple[Floats, Floats]:
        if include_noise:
            self._require_scales(features)
        is_even = not (features.scales or self._noises)
        mean, std = self._core_stds(features.rows, include_noise and is_even)
        if include_noise and not is_even:
            np.hypot(std, self._noise_at(features), out=std)
        self._check_noise()
        self._check_constants(features.rows)
        return features.means(mean), features.stds(std)

    def _noise_at(self, features: Features) -> Floats:
        levels = np.sqrt([part.noise_variance for part in self._parts])
        stds = np.tile(levels, (features.rows.rows, 1))
        for t, noise in enumerate(self._noises):
            stds[:, t] = noise.shape(features.rows) * (
                noise.scale if levels[t] < np.inf else np.inf
            )
        return stds * features.scales.to_array() if features.scales else stds

    def _forecast_dof(self, include_noise: bool = True) -> Any:
        if not (include_noise and self._noises):
            return self.dof
        noises = iter(self._noises)
        return self._each(lambda part: min(part.dof, next(noises).dof))

    def predict_noise(self, X: ArrayLike, *, noise_scale: ArrayLike | None = None) -> Floats:
        """Return the standard deviation of the noise at each row.

        Under ``noise="student"`` it is the t's scale.

        Parameters
        ----------
        X, noise_scale
            As in `Posterior.predict`.
        """
        self._require_scales(features := self._read(X, "the model", noise_scale))
        features.rows.check()
        self._check_noise()
        return self._shaped(features.with_gaps(self._noise_at(features)))

    def predict_interval(
        self,
        X: ArrayLike,
        level: float = 0.9,
        include_noise: bool = True,
        *,
        noise_scale: ArrayLike | None = None,
    ) -> tuple[Floats, Floats]:
        """Return (lower, upper): each row's central interval of probability ``level``.

        Parameters
        ----------
        X, include_noise, noise_scale
            As in `Posterior.predict`.
        level : float
            The probability of each interval.
        """
        forecast = self.forecast(X, level, include_noise, noise_scale=noise_scale)
        return forecast.lower, forecast.upper

    def forecast(
        self,
        X: ArrayLike,
        level: float = 0.9,
        include_noise: bool = True,
        *,
        noise_scale: ArrayLike | None = None,
    ) -> Forecast:
        """Return each row's mean, std and central interval, from one reading of ``X``.

        Parameters
        ----------
        X, level, include_noise, noise_scale
            As in `Posterior.predict_interval`.
        """
        return self._forecast(X, level, include_noise, "the posterior", noise_scale)

    def _forecast(
        self,
        X: ArrayLike,
        level: float,
        include_noise: bool,
        owner: str,
        noise_scale: object = None,
    ) -> Forecast:
        mean, std = self._predict(X, True, include_noise, owner, noise_scale)
        return Forecast(
            mean, std, *interval(mean, std, self._forecast_dof(include_noise), level), level
        )

    def contrast(self, weights: Weights, level: float = 0.9) -> Contrast:
        """Return a weighted sum of the parameters, with its std and interval.

        Parameters
        ----------
        weights : dict, or array of shape (d,) or (p,)
            A dict's keys are names of coefficients, such as ``"town=York"``, or ``"intercept"``.
        level : float
            The probability of each interval.
        """
        has_intercept = self._parts[0].has_intercept
        row = combination(weights, self._schema.features, has_intercept=has_intercept)
        estimate, std = self._each_given_noise(lambda part: part.contrasts(row[np.newaxis])[0]).T
        ends = interval(estimate, std, self.dof, level)
        estimate, std, lower, upper = (
            float(own) if self._schema.is_vector else own for own in (estimate, std, *ends)
        )
        return Contrast(estimate, std, lower, upper, level)

    def log_density(
        self, X: ArrayLike, y: ArrayLike, *, noise_scale: ArrayLike | None = None
    ) -> Floats:
        """Return ln p(y | x) for each row on its own.

        Parameters
        ----------
        X, noise_scale
            As in `Posterior.predict`.
        y : array or frame of shape (n,) or (n, k)
            The true values.
        """
        batch = self._read_batch(X, y, None, "the posterior", noise_scale)
        batch.y.check()
        mean, std = self._means_and_stds(batch.features._replace(kept=None), True)
        dofs = np.atleast_1d(self._forecast_dof())
        columns = zip(batch.y.to_array().T, mean.T, std.T, dofs, strict=True)
        densities = np.column_stack([_core.log_densities(*own) for own in columns])
        return self._shaped(batch.features.with_gaps(densities))

    def update(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        noise_scale: ArrayLike | None = None,
    ) -> "Posterior":
        """Return a new posterior: this one, as the prior of more rows.

        A learned prior stays as it is, and learned noise goes on learning.

        Parameters
        ----------
        X, y, sample_weight, noise_scale
            As in `BayesianRegression.fit`.
        """
        self._require_constant_noise("update")
        batch = read_batch(
            X,
            y,
            sample_weight,
            self._schema,
            forecasts=True,
            sparse="csr",
            owner="the posterior",
            rules=self._rules,
            noise_scale=noise_scale,
        ).fitted_rows()
        if isinstance(self._past, _core.StreamPrior):
            stream = self._stream()
            stream.run(batch.data, False)
            part, prior = stream.posterior()
            return Posterior._of([part], self._schema, prior)._under(self._rules)
        updated = self._updated(NamedMoments(self._past, self._schema), batch.summable())
        self._check_constants(batch.features.rows)
        return updated._under(self._rules)

    def _updated(self, past: NamedMoments, batch: Batch) -> "Posterior":
        moments = (with_batch(past, batch, precise=past.core.precise) or past).core
        assumptions = [_core.Assumptions.behind(part) for part in self._parts]
        parts = _core.fit_bayesian(moments, self._parts[0].has_intercept, assumptions, [])
        warn_if_inaccurate([part.accuracy for part in parts], precise=moments.precise)
        return Posterior._of(parts, self._schema, moments)

    def _stream(self, options: _core.StreamOptions | None = None, drift: Any = ()) -> _core.Stream:
        part = self._only_part("a stream")
        self._require_constant_noise("a stream")
        noise = None if part.learns_noise else part.noise_variance
        options = options or _core.StreamOptions(part.has_intercept, False, noise, None, None)
        prior = self._past if isinstance(self._past, _core.StreamPrior) else None
        return _core.Stream.from_posterior(part, prior, options, np.asarray(drift, float))

    def sample(self, n: int, rng: "np.random.Generator | int | None" = None) -> Floats:
        """Draw n parameter vectors, as an array of shape (n, p).

        Parameters
        ----------
        n : int
            How many to draw.
        rng : Generator or seed, optional
            The source of random numbers. Give one for the same result each time.
        """
        count, generator = integer(n, "n", least=0), np.random.default_rng(rng)
        size = self._schema.features.width + self._parts[0].has_intercept
        _core.require_memory(count, size, _DRAW_COPIES + len(self._parts))
        self._check_noise()

        def draw(part: _core.Posterior) -> Floats:
            part.require_proper("draws")
            normals = generator.standard_normal((count, size))
            chi_squares = generator.chisquare(part.dof, count) if part.learns_noise else np.empty(0)
            return part.sample(normals.T, chi_squares).T

        draws = [draw(part) for part in self._parts]
        return draws[0] if self._schema.is_vector else np.array(draws)

    def entropy(self) -> Any:
        """Return the entropy in nats, given the noise variance. Infinite if improper."""
        return self._each_given_noise(_core.Posterior.entropy)

    def kl_divergence(self, other: "Posterior") -> Any:
        """Return KL(self ‖ other) in nats, between the Gaussians given their noise variances.

        Parameters
        ----------
        other : Posterior
            One over the same parameters.
        """
        theirs = as_posterior(other, "other")._schema
        if theirs.n_targets != self._schema.n_targets:
            raise ValueError("other has a different number of targets")
        if self._schema.features.sources_in(theirs.features) is not None:
            raise ValueError("other has different columns, or has them in another order")
        other._check_noise()
        places = np.arange(theirs.n_targets)
        if theirs.n_targets > 1 and theirs.target_names:
            labelled = LabelledArray(places, [theirs.target_names])
            places = in_order(labelled, self._schema.target_names, "the target of other")
        others = (other._parts[j] for j in places)
        return self._each_given_noise(lambda part: part.kl_divergence(next(others)))

    def _summary(
        self,
        title: str,
        level: float,
        facts: Sequence[dict[str, float]],
        *,
        with_p_values: bool = False,
        notes: Sequence[str] = (),
    ) -> Summary:
        first, features = self._parts[0], self._schema.features.coef_names
        stderr = self._each_given_noise(lambda part: part.deviations())
        return Summary(
            title,
            self._schema,
            ["intercept"] * first.has_intercept + features,
            self.mean,
            facts,
            uncertainty=Uncertainty(stderr, self.dof, level, with_p_values),
            shown=rebased(self._parts, self._schema.features, stderr),
            redundant=[features[j] for j in first.dropped],
            notes=notes,
        )

    def __repr__(self) -> str:
        targets = "" if self._schema.is_vector else f", n_targets={self._schema.n_targets}"
        return (
            f"<Posterior n_features={self._schema.features.width}{targets}, "
            f"n_samples={self._parts[0].weight:g}>"
        )

    def _state(self) -> State:
        kind = "moments" if isinstance(self._past, _core.Moments) else "stream_prior"
        parts = [part.state() for part in self._parts]
        rules = {"unseen": self._rules.unseen, "missing": self._rules.missing}
        noise = {"noise": self._noise_kind, "noises": [own.state() for own in self._noises]}
        return {
            "parts": parts,
            "schema": self._schema.state(),
            kind: self._past.state(),
            **rules,
            **noise,
        }

    def _restore(self, state: State) -> None:
        self._parts = [_core.Posterior.from_state(part) for part in state["parts"]]
        self._schema = Schema.from_state(state["schema"])
        self._rules = table_rules(state["unseen"], state["missing"])
        if "moments" in state:
            self._past = NamedMoments.from_state(
                {"core": state["moments"], "schema": state["schema"]}
            ).core
        else:
            self._past = _core.StreamPrior.from_state(state["stream_prior"])
        shapes = {(len(part.coef), part.has_intercept) for part in self._parts}
        is_intact = len(shapes) == 1 and shapes.pop()[0] == self._schema.features.width
        require_intact(is_intact and len(self._parts) == self._schema.n_targets, "the posterior")
        self._noise_kind = choice(state["noise"], "noise", NOISE_KINDS)
        self._noises = noises = [_core.Noise.from_state(own) for own in state["noises"]]
        require_intact(
            len(noises) == len(self._parts) * (self._noise_kind != "constant")
            and {own.features for own in noises} <= {None, self._schema.features.width},
            "the noise",
        )


def as_posterior(value: object, name: str) -> Posterior:
    if not isinstance(value, Posterior):
        hint = ". Pass its posterior_" if hasattr(type(value), "posterior_") else ""
        raise TypeError(f"{name} must be a Posterior, not {type(value).__name__}{hint}")
    return value
