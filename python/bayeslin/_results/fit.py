"""`Fit`: what every batch model returns, and all that anything after a fit sees."""

import math
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats, flag, read_only
from bayeslin._base.messages import Message
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.inputs import read_chunk, read_features
from bayeslin._columns.keys import UNSEEN
from bayeslin._columns.roles import NEEDS_SCALES, with_default
from bayeslin._columns.rules import STRICT, Rules, Typical
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._columns.weights import WeightTally
from bayeslin._results.absorbed import AbsorbedEstimate
from bayeslin._results.constrained import Constraints
from bayeslin._results.contrasts import Contrast, Weights, combination, shown_sums
from bayeslin._results.curves import curves_of, effective_dofs
from bayeslin._results.estimates import DenseEstimate, Estimate, Prediction, Query
from bayeslin._results.factors import factor_codes, key_columns, key_of_row
from bayeslin._results.family import BINOMIAL, FittedFamily, Likelihood
from bayeslin._results.forecast import Forecast
from bayeslin._results.inference import Inference, Region, infer
from bayeslin._results.intervals import interval, quantile, row_intervals
from bayeslin._results.moments import shows_rows
from bayeslin._results.noise import NoiseModel
from bayeslin._results.responses import Responses
from bayeslin._results.spelt_out import SpeltOutEstimate
from bayeslin._results.weak_instruments import WeakInstruments

# How the coefficients were found. This decides what a summary shows, and what `compare` takes.
BAYES, LEAST_SQUARES, REML, ML = "bayes", "least-squares", "reml", "ml"
AVERAGE, POINT, PER_GROUP = "average", "point", "per-group"

# Keys of `Fit.details`.
FIRST_STAGE, PRIOR_NOTE, FORGETS = "first_stage", "prior_note", "forgets"

# The arguments of a call that give one value for each row, by name.
RoleArguments = Mapping[str, Any]

_GAUSSIAN = Likelihood()
_ORDINARY_LEVERAGE = 4  # times the mean


class Intervals(Protocol):
    """A source of forecast intervals other than the covariance."""

    def forecast(
        self, fit: "Fit", X: object, level: float, roles: RoleArguments, owner: str
    ) -> Forecast:
        """Forecast these rows. The arguments are those of `Fit.forecast`."""

    @property
    def is_scaled(self) -> bool:
        """Whether a forecast needs noise scales."""

    def note(self) -> str:
        """Return the line that a summary gives to the intervals."""


class Fit(NamedTuple):
    """A design, the coefficients with their covariance, and the noise. Its parts are independent.

    `owner`, where a method takes it, is what error messages call the model.
    """

    schema: Schema  # its features are those of the coefficients
    estimate: Estimate
    method: str = BAYES
    moments: _core.Moments | None = None  # that the estimate was solved from
    noise: NoiseModel = NoiseModel()
    errors: str | None = None  # the robust covariance that the estimate holds, in words
    stated_prior: Floats | None = None  # the prior precision as the user gave it
    stream_prior: _core.StreamPrior | None = None  # in place of moments, for a stream's fit
    details: Mapping[str, Any] = MappingProxyType({})  # whatever else one model keeps
    weights: WeightTally | None = None  # of the rows, if they had any
    intervals: Intervals | None = None
    rules: Rules = STRICT  # for new levels and missing values in rows to be forecast
    learns_prior: bool = False  # and so its prior may be too weak to say how the levels spread
    family: FittedFamily | None = None  # if the outcome is not Gaussian, or has an offset
    region: Region | None = None  # if the parameters' distribution is not a Student-t

    def under(self, rules: Rules) -> "Fit":
        return self if rules == self.rules else self._replace(rules=rules)

    def with_robust_errors(self, estimate: DenseEstimate, errors: str | None) -> "Fit":
        """Swap in a robust covariance. The splines' edf are noted first, as they need the old."""
        details = self.details
        if curves_of(self.schema.features):
            details = {**details, "edf": np.array([list(edf.values()) for edf in self.edf()])}
        return self._replace(estimate=estimate, errors=errors, details=details)

    def unchecked(self) -> "Fit":
        """Return the fit as it was before its residuals were checked."""
        if not self.noise.shapes:
            return self
        estimate = self.dense
        if self.noise.is_shaped and not self.errors:
            estimate = estimate.with_posteriors([*map(_core.without_sandwich, estimate.posteriors)])
        details = self.details if self.errors else {}
        return self._replace(estimate=estimate, noise=NoiseModel(), details=details)

    # What kind of fit this is.

    @property
    def likelihood(self) -> Likelihood:
        return self.family.likelihood if self.family else _GAUSSIAN

    @property
    def is_gaussian(self) -> bool:
        return not self.family or self.family.likelihood.is_gaussian

    def require_plain_posterior(self, call: str) -> None:
        """Refuse a call that would overlook constraints or instruments."""
        if FIRST_STAGE in self.details:
            raise ValueError(f"{call} is not for a fit with instruments. Fit again on the rows")
        if self.region:
            raise ValueError(
                f"{call} is not for a fit with {self.region.cause}. Fit again on the rows"
            )

    def require_no_family(self, call: str, advice: str) -> None:
        """Refuse a call that is for Gaussian fits without an offset."""
        if self.family:
            self.likelihood.require_gaussian(call, advice)
            raise ValueError(f"{call} takes no offset. Subtract it from the target instead")

    @property
    def has_intervals(self) -> bool:
        return self.intervals is not None or self.estimate.has_covariance

    @property
    def has_stds(self) -> bool:
        return self.intervals is None and self.estimate.has_covariance

    @property
    def is_scaled(self) -> bool:
        """Whether the user gave noise scales. A noise model's scales are not in the moments."""
        if self.intervals:
            return self.intervals.is_scaled
        return self.is_gaussian and (self.moments or self.estimate).is_scaled

    @property
    def dense(self) -> DenseEstimate:
        """The estimate, for a question that needs one distribution of the parameters."""
        if not isinstance(self.estimate, DenseEstimate):
            raise TypeError("this model's coefficients have no joint distribution")
        return self.estimate

    def holds_rows(self) -> bool:
        if self.stream_prior:  # as for the stream itself, whose sums give very few rows away
            return 0 < self.estimate.posteriors[0].weight <= 2 * (self.schema.features.width + 1)
        return shows_rows(self.moments) or self.estimate.holds_rows()

    def profile(self) -> _core.Profile | None:
        return self.estimate.profile(self.moments)

    def typical(self) -> Typical:
        typical = self.estimate.typical(self.moments)
        if not self.is_gaussian:  # a family's working weights would favour the levels with events
            typical = typical._replace(shares=_even_shares(self.schema.features, typical.shares))
        if not self.learns_prior:
            return typical
        parts = self.estimate.posteriors
        noises = np.array([[part.noise_variance / part.weight] for part in parts])
        return typical._replace(effects=np.array(self.estimate.coef()), unit_variances=noises)

    # Results in the shape that users get, which has no axis for a one-dimensional y.

    def by_target(self, values: Sequence[Any] | Floats) -> Any:
        """Shape one number or array for each target. Arrays come out read-only."""
        if not self.schema.is_vector:
            return read_only(np.asarray(values))
        if isinstance(value := values[0], np.ndarray):
            return read_only(value)
        return value.item() if isinstance(value, np.generic) else value

    def by_row(self, columns: Floats) -> Floats:
        """Shape a table that has a row for each row, and a column for each target."""
        return columns[:, 0] if self.schema.is_vector else columns

    def each(self, read: Callable[[_core.Posterior], Any]) -> Any:
        return self.by_target([read(part) for part in self.dense.posteriors])

    def each_given_noise(self, read: Callable[[_core.Posterior], Any]) -> Any:
        """Do as `each` does, for a result that depends on the noise variance."""
        self.require_measured_noise()
        return self.each(read)

    def require_measured_noise(self) -> None:
        self.dense.require_measured_noise()

    # Reading rows.

    def read(self, X: object, roles: RoleArguments, owner: str) -> Query:
        estimate, given = self.estimate, {}
        for role, value in roles.items():
            if value is None:
                continue
            given[role] = value
            if not self.takes(role):
                raise ValueError(
                    f"the predictions of {owner} take no noise_scale"
                    if role == "noise_scale"
                    else 'trials needs a fit with family="binomial"'
                    if role == "trials"
                    else f"this model was fitted without {role}, so its predictions take none"
                )
        if (keyed := estimate.role) and (names := self.key_columns):
            given[keyed] = with_default(given.get(keyed), keyed, X, names)
        if self.family and (names := self.offset_columns):
            given["offset"] = with_default(given.get("offset"), "offset", X, names)
        chunk = read_features(
            X,
            self.schema.features,
            sparse=estimate.sparse_form,
            owner=owner,
            rules=self.rules,
            typical=self.typical,
            **given,
        )
        if not keyed:
            return Query(chunk, (), self.rules)
        if apart := self.schema.features.apart:
            chunk = chunk.set_apart(apart, keyed)
        codes = factor_codes(chunk, keyed, estimate.factors)
        silent, unknown = self.family.silent if self.family else {}, None
        if silent:
            unknown = np.any([chunk.codes(keyed, keys) != UNSEEN for keys in silent.values()], 0)
        if advice := estimate.new_level_advice(self.rules):
            for (factor, keys), of_rows in zip(estimate.factors.items(), codes, strict=True):
                is_new = of_rows == UNSEEN if unknown is None else (of_rows == UNSEEN) & ~unknown
                if factor not in apart and is_new.any():
                    name, key = key_of_row(chunk, keyed, keys, int(is_new.argmax()))
                    problem = f"{name} has the key {key!r}, which was not seen in fitting. "
                    raise ValueError(Message(problem, advice))
        return Query(chunk, codes, self.rules, unknown)

    def takes(self, role: str) -> bool:
        if role == "noise_scale":
            return self.has_intervals and self.is_gaussian
        if role == "trials":
            return self.likelihood.name == BINOMIAL
        if role == "offset":
            return bool(self.family and role in self.family.columns)
        return role == self.estimate.role and bool(self.key_columns)

    @property
    def key_columns(self) -> list[str]:
        """The columns, other than features, that give a row's levels."""
        apart = self.schema.features.apart
        return [name for name in key_columns(self.estimate.factors) if name not in apart]

    @property
    def offset_columns(self) -> list[str]:
        """The column that gives a row's offset, if the fit was given one outside its formula."""
        name = self.family and self.family.columns.get("offset")
        return [name] if name else []

    def read_with_targets(
        self, X: object, y: object, sample_weight: object, noise_scale: object, owner: str
    ) -> Chunk:
        """Read rows to be forecast, together with their targets."""
        return read_chunk(
            X,
            y,
            sample_weight,
            self.schema,
            forecasts=True,
            sparse="csr",
            owner=owner,
            rules=self.rules,
            typical=self.typical,
            noise_scale=noise_scale,
        )

    def require_scales(self, chunk: Chunk) -> None:
        if "noise_scale" not in chunk.roles and self.is_scaled:
            raise ValueError(NEEDS_SCALES)

    # Questions about rows.

    def means(self, query: Query) -> Floats:
        """Return the mean of each row and target. A row with a missing value has NaN."""
        eta = self.linear(query)
        return eta if self.is_gaussian else self.responses(query).means(eta[:, 0])[:, np.newaxis]

    def linear(self, query: Query) -> Floats:
        """Return the same on the scale of the link."""
        return self._with_offset(self._determined(self.estimate.means(query), query), query)

    def responses(self, query: Query) -> Responses:
        assert self.family
        return Responses.of_rows(self.family, self.estimate, query)

    def _with_offset(self, values: Floats, query: Query) -> Floats:
        """Add the offset, and any shift of a new level, to the estimate's forecasts, in place."""
        if self.family and (offset := query.chunk.numbers("offset")) is not None:
            values += query.chunk.with_gaps(offset)[:, np.newaxis]
        if not self.is_gaussian and isinstance(self.estimate, AbsorbedEstimate):
            values += self.estimate.shifts_of_new_levels(query)
        if query.unknown is not None:
            values[query.chunk.with_gaps(query.unknown) == 1] = np.nan
        return values

    def _determined(self, means: Floats, query: Query) -> Floats:
        """Make the arbitrary means NaN. An average gives a redundant feature no effect at all."""
        if self.method != AVERAGE and (rows := self.estimate.undetermined(query)) is not None:
            means[rows] = np.nan
        return query.chunk.means(means)

    def predictive(self, query: Query, include_noise: bool) -> Prediction:
        """Return the distribution of each row and target, with this fit's model of the noise."""
        if not self.is_gaussian:
            eta, stds, dof = self.linear_predictive(query)
            responses = self.responses(query)
            stds = responses.stds(eta[:, 0], stds[:, 0], flag(include_noise, "include_noise"))
            return Prediction(responses.means(eta[:, 0])[:, np.newaxis], stds[:, np.newaxis], dof)
        found, chunk = self._unshaped(query, include_noise), query.chunk
        if include_noise and self.noise.is_shaped:
            kept = slice(None) if chunk.kept is None else chunk.kept
            stds = found.std[kept]
            self.noise.reshape_stds(chunk, found.mean[kept], self._shaped_part(query, stds), stds)
            found = found._replace(std=chunk.with_gaps(stds))
        self._with_offset(found.mean, query)
        return found

    def linear_predictive(self, query: Query) -> Prediction:
        """Return the distribution of each row's η."""
        found = self._unshaped(query, include_noise=False)
        self._with_offset(found.mean, query)
        if query.unknown is not None:
            found.std[query.chunk.with_gaps(query.unknown) == 1] = np.inf
        return found

    def _unshaped(self, query: Query, include_noise: bool) -> Prediction:
        """Return the distribution that `predictive` has before any shape of the residuals."""
        estimate, chunk = self.estimate, query.chunk
        if self.intervals or not estimate.has_covariance:
            raise TypeError(
                "this model's predictions have no standard deviation. "
                + ("Use predict_interval" if self.intervals else _FOR_INTERVALS)
            )
        if flag(include_noise, "include_noise"):
            self.require_scales(chunk)
        if include_noise and ("noise_scale" in chunk.roles or self.noise.parts):
            mean, std, dof = estimate.predict(query, False)
            np.hypot(std, self._unshaped_noise(query), out=std)
            if estimate.has_row_dofs:
                dof = estimate.predict(query, True).dof
            if self.noise.parts:
                dof = np.minimum(dof, self.noise.dofs(self.schema.n_targets))
        else:
            mean, std, dof = estimate.predict(query, include_noise)
        if isinstance(estimate, DenseEstimate):
            estimate.require_measured_noise()
        if isinstance(self.region, Constraints) and estimate.has_row_dofs:
            # A mixed model forecasts from its own covariance, in which those were pinned.
            spread = self.region.core.deviations(self.region.loadings_of(chunk.x))
            np.hypot(std, spread[:, np.newaxis], out=std)
        if type(dof) is np.ndarray and dof.ndim == 2:
            dof = chunk.with_gaps(dof)
        return Prediction(self._determined(mean, query), chunk.stds(std), dof)

    def _unshaped_noise(self, query: Query) -> Floats:
        return self.noise.stds(self.estimate.noise_variances(query), query.chunk)

    def noise_stds(self, query: Query) -> Floats:
        if not self.is_gaussian:
            stds = self.responses(query).noise_stds(self.linear(query)[:, 0])[:, np.newaxis]
            return stds if query.chunk.kept is None else stds[query.chunk.kept]
        stds = self._unshaped_noise(query)
        if self.noise.is_shaped:
            self.noise.reshape_stds(query.chunk, self.estimate.means(query), stds, stds)
        return stds

    def _shaped_part(self, query: Query, stds: Floats) -> Floats:
        """Return the part of these stds that follows the residuals.

        That is the noise, and as much of the mean's error as the fit's own rows had, since their
        residuals held it too. Far from those rows, and in a new group, the rest is Gaussian.
        """
        noise = self._unshaped_noise(query)
        if not query.codes:
            spent = np.array([1 - part.dof / part.weight for part in self.estimate.posteriors])
            return np.minimum(stds, noise * np.sqrt(1 + _ORDINARY_LEVERAGE * spent))
        is_known = np.min(query.codes, axis=0)[:, np.newaxis] != UNSEEN
        return np.where(is_known & (stds < np.inf), stds, noise)

    def reshape(self, query: Query, forecast: Sequence[Floats], level: float) -> None:
        """Give the residuals' shape to the means, stds, lower and upper ends of constant noise."""
        quantiles = np.array([quantile(part.dof, level) for part in self.estimate.posteriors])
        kept = slice(None) if query.chunk.kept is None else query.chunk.kept
        noise = self._shaped_part(query, forecast[1][kept])
        self.noise.reshape_forecast(query.chunk, forecast, noise, quantiles, level)

    def forecast(
        self, X: object, level: float, include_noise: bool, roles: RoleArguments, owner: str
    ) -> Forecast:
        if self.intervals:
            if not flag(include_noise, "include_noise"):
                raise ValueError("conformal intervals are for new observations, noise included")
            return self.intervals.forecast(self, X, level, roles, owner)
        query = self.read(X, roles, owner)
        if is_gaussian := self.is_gaussian:
            mean, std, dof = self._unshaped(query, include_noise)
        else:
            mean, std, dof = self.linear_predictive(query)
        if type(dof) is np.ndarray and dof.ndim == 2:
            lower, upper = row_intervals(mean, std, dof, level, rounds=self.estimate.has_row_dofs)
        else:
            lower, upper = interval(mean, std, dof, level)
        is_of_mean = not (is_gaussian and include_noise)
        if isinstance(self.region, Constraints) and is_of_mean and not query.codes:
            kept = slice(None) if query.chunk.kept is None else query.chunk.kept
            bands = self.region.bands(query.chunk.x, mean[kept, 0], std[kept, 0], float(dof), level)
            lower[kept, 0], upper[kept, 0] = bands
        if isinstance(self.region, WeakInstruments):
            lower, upper = self.region.bands(self.dense, query, (mean, std, lower, upper), level)
        if self.noise.shapes and include_noise and self.noise.is_shaped:
            self.reshape(query, (mean, std, lower, upper), float(level))
        if mean.size and math.isnan(mean.min()):  # a mean that is undetermined could be anything
            lower[std == np.inf], upper[std == np.inf] = -np.inf, np.inf
        if not is_gaussian:
            ends, with_noise = (lower[:, 0], upper[:, 0]), flag(include_noise, "include_noise")
            found = self.responses(query).forecast(mean[:, 0], std[:, 0], ends, level, with_noise)
            mean, std, lower, upper = (values[:, np.newaxis] for values in found)
        elif self.family:
            mean, lower, upper = (self._with_offset(each, query) for each in (mean, lower, upper))
        if self.schema.is_vector:
            return Forecast(mean[:, 0], std[:, 0], lower[:, 0], upper[:, 0], level)
        return Forecast(mean, std, lower, upper, level)

    # Questions about the parameters.

    def spelt_out(self) -> "Fit":
        """Return the fit as users see its parameters, with a coefficient for every level."""
        if not (features := self.schema.features).apart:
            return self
        dense = self.dense
        if not dense.shown:
            dense.shown = SpeltOutEstimate(dense, features, is_robust=bool(self.errors))
        return self._replace(
            schema=self.schema.with_features(dense.shown.features), estimate=dense.shown
        )

    def parameter_names(self) -> list[str]:
        names = self.schema.features.coef_names
        return ["intercept", *names] if self.estimate.has_intercept else names

    def looks(self, anytime: object) -> float | None:
        """Return the number of rows if intervals are to hold at any time, and otherwise None."""
        if not flag(anytime, "anytime"):
            return None
        if self.region:
            raise ValueError(f"anytime intervals do not hold under {self.region.cause}")
        if FORGETS in self.details:
            raise ValueError(
                "anytime intervals need evidence that adds up, and this stream forgets or drifts. "
                "Run the experiment in a stream that does neither"
            )
        count = self.dense.posteriors[0].weight
        return max(count, self.family.observed.size(self.likelihood)) if self.family else count

    def infer(
        self, rows: Floats, found: Floats, target: int, level: float, anytime: object = False
    ) -> Inference:
        """`found` has the estimates, and then the errors, of these sums of the parameters."""
        self.require_measured_noise()
        dense = self.dense
        plain = infer(
            found[0], found[1], dense.contrast_dofs(rows, target), level, self.looks(anytime)
        )
        return (
            self.region.adjusted(dense.posteriors[target], rows, plain, level)
            if self.region
            else plain
        )

    def infer_sums(
        self, rows: Floats, target: int, level: float, anytime: object = False
    ) -> Inference:
        found = self.dense.posteriors[target].contrasts(rows).T
        return self.infer(rows, found, target, level, anytime)

    def shown_sums(self) -> tuple[list[str], Floats]:
        return shown_sums(self.schema.features, self.dense.has_intercept, self.dense.n_absorbed > 0)

    def contrast(self, weights: Weights, level: float, anytime: object) -> Contrast:
        if self.schema.features.apart:
            return self.spelt_out().contrast(weights, level, anytime)
        dense = self.dense
        features, has_levels = self.schema.features, dense.n_absorbed > 0
        rows = combination(
            weights, features, has_intercept=dense.has_intercept, has_levels=has_levels
        )[np.newaxis]
        found = np.hstack(
            [self.infer_sums(rows, t, level, anytime) for t in range(self.schema.n_targets)]
        )
        estimate, std, lower, upper, dof, p_value, p_positive = map(self.by_target, found)
        return Contrast(estimate, std, lower, upper, level, dof, p_value, p_positive)

    def edf(self) -> list[dict[str, float]]:
        """Return for each target the effective degrees of freedom of every spline."""
        features, parts = self.schema.features, self.dense.posteriors
        if not (names := [curve.name for curve in curves_of(features)]):
            return [{} for _ in parts]
        if "edf" in self.details:
            return [dict(zip(names, row, strict=True)) for row in self.details["edf"].tolist()]
        return [
            effective_dofs(
                features, part.prior_precision(), part.deviations()[part.has_intercept :]
            )
            for part in parts
        ]


def _even_shares(features: FeatureSet, shares: Floats) -> Floats:
    even = np.array(shares)
    for first, column in zip(features.starts, features.columns, strict=True):
        if column.levels:
            even[first : first + column.width] = 1 / len(column.levels)
    return even


_FOR_INTERVALS = "For intervals, use BayesianRegression or LeastSquares, or wrap it in Conformal"
