"""Bayesian linear regression."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import (
    choice,
    flag,
    intercept_prior,
    prior,
    require_positive,
)
from bayeslin._base.errors import BayeslinWarning, warn
from bayeslin._base.messages import Message, Option
from bayeslin._columns.formula.grammar import Parsed
from bayeslin._columns.labels import in_order
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema
from bayeslin._estimators.attributes import _BayesianAttributes
from bayeslin._estimators.drafts import Draft
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.from_moments import _MomentsEstimator, in_place_of
from bayeslin._estimators.noise import Target, fit_student, fit_varying
from bayeslin._estimators.parameters import for_both, for_targets
from bayeslin._results.accuracy import warn_if_inaccurate
from bayeslin._results.curves import penalised
from bayeslin._results.estimates import DenseEstimate
from bayeslin._results.fit import BAYES, Fit
from bayeslin._results.moments import NamedMoments
from bayeslin._results.noise import NOISE_KINDS, NoiseModel
from bayeslin._results.weights import warn_of_weights, weights_problem
from bayeslin._scan.passes import Passes
from bayeslin._scan.thinning import thinned

_SAMPLE_CELLS = 2**22  # of the rows that the rounds of a noise model run on: 32 MB


@lru_cache(maxsize=4)
def _flat_prior(size: int) -> _core.Prior:
    return _core.Prior.from_diagonal(np.zeros(size), np.zeros(size))


def _warn_of_fitted_noise(parts: list[_core.Posterior]) -> None:
    for part in parts:
        kept = sum(mask := part.relevant)
        if part.learns_noise and len(mask) + 1 >= part.weight and kept > part.weight / 2:
            warn(
                Message(
                    f"ARD has kept {kept} features for {part.weight:g} rows. With so many to "
                    "choose from it fits the noise, and its intervals are too narrow. State ",
                    Option("noise_variance"),
                    ", or use ModelAverage or LassoCV",
                ),
                BayeslinWarning,
            )
            return


class BayesianRegression(_MomentsEstimator, _BayesianAttributes):
    """Exact Bayesian linear regression: y = b + Xw + ε, ε ~ N(0, σ²), w ~ N(m₀, Λ₀⁻¹).

    Parameters
    ----------
    prior_precision : float, array of shape (d,) or (d, d), None, or "ard"
        Λ₀, in the data's own units; 0 is a flat prior. None learns an isotropic prior on the
        standardised features by maximising the evidence, so that no unit matters.
        "ard" learns one for each feature, and so finds some irrelevant.
    noise_variance : float, array of shape (k,), or None
        σ². None learns it, and intervals, draws and densities are then Student-t. With a flat
        prior those are the classical intervals; otherwise they are empirical Bayes.
    prior_mean : float, or array of shape (d,) or (k, d), optional
        m₀; zero by default.
    fit_intercept : bool
        Whether the model has an intercept. Its uncertainty is part of every variance.
    intercept_prior : (mean, variance), optional
        A Gaussian prior for the intercept, which is otherwise flat.
    noise : "constant", "varying" or "student"
        "varying" learns how the noise changes with x. "student" has heavy tails, so that outliers
        in y lose their pull; σ is then the t's scale. Both read the rows several times.
    unseen : "raise" or "average"
        What to predict for a level that the fit has not seen. "average" takes it for a typical
        one: a fresh draw from a proper prior, and otherwise the known levels' mean over the rows.
    missing : "raise" or "drop"
        "drop" leaves a row with a gap out of a fit, counts it in ``n_dropped_``, and predicts NaN
        for it.
    levels : dict, optional
        Maps a column to all of its levels, in order. The first is the baseline.
    max_levels : int
        A categorical with more levels is refused, as a likely identifier.

    Attributes
    ----------
    coef_, intercept_, noise_variance_, noise_dof_, prior_precision_, log_evidence_, posterior_
    stderr_, edf_, formula_, relevant_

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 2))
    >>> y = 3 + X @ [1.0, -2.0] + 0.1 * rng.normal(size=1000)
    >>> model = bl.BayesianRegression().fit(X, y)
    >>> model.coef_.round(1)
    array([ 1., -2.])
    >>> np.round(model.predict_interval([[0.0, 0.0]]), 1).ravel()
    array([2.8, 3.2])
    """

    _learns_smoothness = True
    _roles = ("noise_scale",)
    intercept_prior: tuple[float, float] | None = None
    noise: str = "constant"

    def __init__(
        self,
        prior_precision: ArrayLike | None = None,
        noise_variance: ArrayLike | None = None,
        *,
        prior_mean: ArrayLike | None = None,
        fit_intercept: bool = True,
        intercept_prior: tuple[float, float] | None = None,
        noise: str = "constant",
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.prior_precision = prior_precision
        self.noise_variance = noise_variance
        self.prior_mean = prior_mean
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.noise = noise
        self._set_rules(unseen, missing, levels, max_levels)

    def _check_params(self, schema: Schema) -> list[_core.Assumptions]:
        flag(self.fit_intercept, "fit_intercept")
        if (
            choice(self.noise, "noise", NOISE_KINDS) == "varying"
            and self.noise_variance is not None
        ):
            raise ValueError(
                'noise="varying" learns the noise, so it takes no noise_variance. For known error '
                "bars, fit with noise_scale"
            )
        size, targets = schema.features.width, schema.n_targets
        noises: list[Any] = [None] * targets
        if self.noise_variance is not None:
            given = for_targets(self.noise_variance, "noise_variance", schema)
            noises = require_positive(given, "noise_variance").tolist()
        means = [] if self.prior_mean is None else for_both(self.prior_mean, "prior_mean", schema)
        if not self._learns_prior():
            precision = self._stated_precision(schema)
            priors = [prior(precision, mean) for mean in means or [np.zeros(size)]]
        elif means:
            priors = [_core.Prior.from_diagonal(np.zeros(size), mean) for mean in means]
        else:
            priors = [_flat_prior(size)]
        assumptions = [
            _core.Assumptions(priors[t % len(priors)], self._learns_prior(), noise)
            for t, noise in enumerate(noises)
        ]
        for own in assumptions if self.intercept_prior is not None else ():
            own.intercept_prior = intercept_prior(self.intercept_prior, self.fit_intercept)
        for own in assumptions if schema.features.design else ():
            own.curves = penalised(schema.features)
        for own in assumptions if isinstance(self.prior_precision, str) else ():
            own.by_feature = True
        return assumptions

    def _check_formula(self, formula: Parsed, *, has_intercept: bool) -> None:
        super()._check_formula(formula, has_intercept=has_intercept)
        is_ard = self._learns_prior() and self.prior_precision is not None
        if is_ard and any(node.kind == "s" for node in formula.atoms):
            raise ValueError(
                'prior_precision="ard" takes no splines, which learn a prior of their own. Leave '
                "it out, or use a fixed curve such as poly(x, 3)"
            )

    def _learns_prior(self) -> bool:
        if isinstance(given := self.prior_precision, str) and given != "ard":
            problem = f" must be 'ard', a number or an array, not {given!r}"
            raise ValueError(Message(Option("prior_precision"), problem))
        return given is None or isinstance(given, str)

    def _stated_precision(self, schema: Schema) -> Any:
        return in_order(self.prior_precision, schema.features.labels, "prior_precision")

    def _draft(self, moments: NamedMoments) -> Draft[Fit]:
        core, schema = moments
        assumptions, indicators = self._check_params(schema), schema.features.indicators
        parts = _core.fit_bayesian(core, self.fit_intercept, assumptions, indicators)
        accuracies = [part.accuracy for part in parts]

        def finish(rows: "Passes | None") -> Fit:
            warn_if_inaccurate(accuracies, precise=core.precise)
            stated = None if self._learns_prior() else self._stated_precision(schema)
            learns = stated is None or self.noise_variance is None
            if learns and (not rows or rows.may_have_weights):
                weights = rows.weights if rows else None
                warn_of_weights(weights_problem(core.count, core.rows, core.features, weights))
            _warn_of_fitted_noise(parts)
            stated = None if stated is None else np.array(stated, float)
            return Fit(schema, DenseEstimate(parts), BAYES, core, stated_prior=stated)

        return Draft(any(accuracy.wants_more_digits for accuracy in accuracies), finish)

    def _group_model(self, schema: Schema) -> tuple[_core.GroupModel, FeatureSet]:
        self._require_one_pass("PerGroup")
        assumptions, features = self._check_params(schema), schema.features
        model = _core.GroupModel.bayesian(self.fit_intercept, assumptions, features.indicators)
        return model, features

    def _require_one_pass(self, call: str) -> None:
        if choice(self.noise, "noise", NOISE_KINDS) != "constant":
            raise ValueError(
                f'{call} cannot fit noise="{self.noise}": a row\'s weight depends on its residual, '
                f"which moments do not hold. {in_place_of(call)}"
            )

    def _fit_rows(self, rows: Passes) -> Fitted:
        if choice(self.noise, "noise", NOISE_KINDS) == "constant":
            return super()._fit_rows(rows)
        rows.require_repeat(f'noise="{self.noise}" needs several passes, to weigh each row')
        fitted = super()._fit_rows(rows)
        gaussian, schema = fitted.result, fitted.schema
        assert gaussian
        assert gaussian.moments
        gaussians, precise = gaussian.estimate.posteriors, gaussian.moments.precise
        features, assumptions = schema.features, self._check_params(schema)
        sample, is_whole = thinned(rows, features, _SAMPLE_CELLS)

        def fit_target(t: int) -> tuple[_core.Posterior, _core.Noise]:
            def total(of: Callable[[_core.Data], Any]) -> Any:
                return rows.total(features, lambda data: of(data.of_target(t)))

            def solve(moments: _core.Moments, noise: float | None) -> _core.Posterior:
                assumptions[t].noise = noise
                own = assumptions[t : t + 1]
                return _core.fit_bayesian(moments, self.fit_intercept, own, features.indicators)[0]

            target = Target(gaussians[t], precise, sample.of_target(t), is_whole, total, solve)
            return (fit_varying if self.noise == "varying" else fit_student)(target)

        parts, noises = zip(*map(fit_target, range(schema.n_targets)), strict=True)
        if all(part.accuracy.trusts_coef for part in gaussians):  # or it has been said
            warn_if_inaccurate([part.accuracy for part in parts], precise=True)
        fit = gaussian._replace(estimate=DenseEstimate(parts), noise=NoiseModel(self.noise, noises))
        return fitted._replace(result=fit)
