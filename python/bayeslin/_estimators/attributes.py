"""What users read from one kind of fit only: a Bayesian, a least-squares or a mixed one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, read_only
from bayeslin._columns.schema import DENSE_LEVELS
from bayeslin._estimators.families import _FamilyAttributes
from bayeslin._estimators.posterior import _PosteriorEstimator
from bayeslin._results.curves import penalised
from bayeslin._results.fit import BAYES, FIRST_STAGE, LEAST_SQUARES, ML, REML, Fit
from bayeslin._results.mixed import MixedEstimate
from bayeslin._results.posterior import Posterior, line_posterior, posterior_of
from bayeslin._results.report import goodness


def _refuse_levels_apart(fit: Fit, attribute: str) -> None:
    if apart := fit.schema.features.apart:
        raise AttributeError(
            f"this model has no {attribute}, because {apart[0]!r} has over {DENSE_LEVELS:,} levels "
            "and was fitted without a matrix for them. Use summary, contrast or forecast"
        )


class _BayesianAttributes(_PosteriorEstimator, _FamilyAttributes):
    _title, _methods = "Bayesian regression", (BAYES,)

    @property
    def posterior_(self) -> Posterior:
        """What is known about the parameters: to sample, to update, or to start a stream."""
        _refuse_levels_apart(self._result, "posterior_")
        return posterior_of(self._fit)

    @property
    def prior_precision_(self) -> Any:
        """Λ₀ in the data's own units: as it was stated, or if learned, its diagonal."""
        _refuse_levels_apart(fit := self._result, "prior_precision_")
        if (stated := fit.stated_prior) is None or penalised(fit.schema.features):
            return fit.each_given_noise(_core.Posterior.prior_precision)
        return fit.each(lambda _: stated if stated.ndim else float(stated))

    @property
    def log_evidence_(self) -> Any:
        """ln p(y | X) at these hyperparameters. Minus infinity for a singular Λ₀."""
        return self._result.each_given_noise(lambda part: part.log_evidence)

    @property
    def log_likelihood_(self) -> float:
        """That of a family other than the Gaussian, at the fitted coefficients."""
        return self._fitted_family("log_likelihood_").log_likelihood

    @property
    def relevant_(self) -> NDArray[np.bool_]:
        """Shaped like ``coef_``: the features that ``prior_precision="ard"`` has kept."""
        fit = self._result
        if not fit.estimate.posteriors[0].relevant:
            raise AttributeError('only a fit with prior_precision="ard" has relevant_')
        return fit.each(lambda part: np.array(part.relevant, dtype=bool))


class _LeastSquaresAttributes(_PosteriorEstimator):
    _title, _methods = "Least squares", (LEAST_SQUARES,)

    @property
    def rank_(self) -> int:
        """The rank of X, centred if there is an intercept, judged on scaled columns."""
        part = self._result.spelt_out().estimate.posteriors[0]
        return len(part.coef) - len(part.dropped)

    @property
    def log_likelihood_(self) -> Any:
        """The Gaussian log-likelihood at its maximum, where the noise variance is RSS / n."""
        return self._result.each_given_noise(_core.log_likelihood)

    def _statistic(self, name: str) -> Any:
        fit = self._result
        fit.require_measured_noise()
        return fit.by_target([facts[name] for facts in goodness(fit)])

    @property
    def r_squared_(self) -> Any:
        """R² of the fit: about the mean of y, or about zero if the model has no constant."""
        return self._statistic("R²")

    @property
    def adjusted_r_squared_(self) -> Any:
        """R² with each sum of squares over its degrees of freedom."""
        return self._statistic("adjusted R²")

    @property
    def aic_(self) -> Any:
        """2k - 2 ``log_likelihood_``. As in statsmodels, k counts the coefficients, and not σ²."""
        return self._statistic("AIC")

    @property
    def bic_(self) -> Any:
        """k ln n - 2 ``log_likelihood_``."""
        return self._statistic("BIC")

    @property
    def f_statistic_(self) -> Any:
        """F, for the hypothesis that no feature has any effect. With robust errors, Wald's."""
        return self._statistic("F")

    @property
    def f_p_value_(self) -> Any:
        """The p-value of ``f_statistic_``."""
        return self._statistic("F p-value")

    @property
    def first_stage_f_(self) -> dict[str, float]:
        """For each feature that has instruments, their F statistic, under the fit's own errors."""
        if FIRST_STAGE not in (details := self._result.details):
            raise AttributeError("only a fit with instruments has first_stage_f_")
        return dict(details[FIRST_STAGE])

    def leverage(self, X: ArrayLike, *, absorb: Any = None) -> Floats:
        """Return xᵀ(XᵀX)⁻¹x for each row: on the training rows, the hat matrix's diagonal.

        With weights, it is the leverage of one unit of a row's weight.

        Parameters
        ----------
        X, absorb
            As in `Posterior.predict`.
        """
        fit = self._fit
        query = fit.read(X, {"absorb": absorb}, self._name)
        return query.chunk.with_gaps(query.chunk.unbounded(fit.dense.leverages(query)[:, 0]))


def _read_only(arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {name: read_only(array) for name, array in arrays.items()}


class _GroupAttributes(_PosteriorEstimator, _FamilyAttributes):
    _title, _methods = "Hierarchical regression", (REML, ML)

    @property
    def _mixed(self) -> MixedEstimate:
        estimate = self._result.estimate
        assert isinstance(estimate, MixedEstimate)
        return estimate

    @property
    def log_likelihood_(self) -> float:
        """At its maximum, and restricted under REML. -2 times it is lme4's criterion.

        For a family other than the Gaussian it is Laplace's approximation, as glmmTMB's is.
        """
        return -0.5 * self._mixed.core.criterion

    @property
    def n_iter_(self) -> int:
        """How often the search worked out the likelihood, over all its starts."""
        return self._mixed.core.evaluations

    @property
    def group_keys_(self) -> dict[str, NDArray[Any]]:
        """For each factor, the keys of its G groups, in sorted order."""
        return _read_only({name: keys.array() for name, keys in self._mixed.factors.items()})

    @property
    def group_effect_names_(self) -> dict[str, NDArray[np.object_]]:
        """For each factor, the names of its q effects: any ``"intercept"``, and then the slopes."""
        with self._lock:
            found = self._mixed.effect_names(self._coef_features.coef_names)
        return _read_only({name: np.array(names, dtype=object) for name, names in found.items()})

    @property
    def group_covariance_(self) -> dict[str, Floats]:
        """For each factor, Ψ, of shape (q, q). A variance may be zero, and a correlation ±1."""
        return _read_only(self._mixed.covariances())

    @property
    def variance_shares_(self) -> dict[str, float]:
        """The share of the unexplained variance that each factor holds, and then ``"noise"``.

        With one factor, its share is the intraclass correlation. It is taken where the features are
        at their means, and for a family, on the scale of the link.
        """
        fit, variances = self._result, self._mixed.variances()
        noise = self._mixed.core.noise
        if fit.family and not fit.is_gaussian:
            noise = fit.family.link_variance()
        variances["(noise)" if "noise" in variances else "noise"] = noise
        return {name: variance / sum(variances.values()) for name, variance in variances.items()}

    @property
    def group_effects_(self) -> dict[str, Floats]:
        """For each factor, of shape (G, q): how far each group's line is from the population's."""
        return _read_only(self._mixed.effects())

    @property
    def group_effects_std_(self) -> dict[str, Floats]:
        """Their posterior standard deviations, which hold the uncertainty of b and w too."""
        return _read_only(self._mixed.effect_stds())

    def posterior_for(self, key: object) -> Posterior:
        """Return the `Posterior` of one group's own line, given the learned variances.

        Its parameters are b and w plus the group's effects.

        Parameters
        ----------
        key : a key, or dict from factor to key
            With several factors, a dict. A factor that it leaves out stands for a new group. A key
            that the fit has not seen raises KeyError.
        """
        with self._lock:
            fit = self._fit
            return line_posterior(self._mixed.line(key), fit.schema, fit.rules, fit.family)
