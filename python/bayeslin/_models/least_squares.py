"""Ordinary least squares."""

from typing import Any

from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import Floats, flag
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema
from bayeslin._estimators.drafts import Draft
from bayeslin._estimators.posterior import Fit, _PosteriorEstimator
from bayeslin._results.moments import NamedMoments
from bayeslin._results.posterior import Posterior, warn_if_inaccurate
from bayeslin._results.summary import Summary
from bayeslin._scan.passes import Passes


class LeastSquares(_PosteriorEstimator):
    """Least squares, to the last digit that the data holds.

    Well-conditioned data takes one pass. Harder data goes by itself to a QR factor, refined in
    double-double. Among equal fits it gives the coefficients of least norm. A categorical column
    loses its first level, except the first categorical of a model without an intercept.

    Parameters
    ----------
    fit_intercept : bool
    unseen, missing, levels, max_levels
        As in `BayesianRegression`.

    Attributes
    ----------
    coef_, intercept_, rank_, stderr_, noise_variance_, log_likelihood_
    r_squared_, adjusted_r_squared_, aic_, bic_, f_statistic_, f_p_value_

    Examples
    --------
    >>> x = np.arange(1.0, 21.0)
    >>> X = np.column_stack([x**power for power in range(1, 6)])
    >>> model = bl.LeastSquares().fit(X, 1 + X.sum(axis=1))
    >>> model.coef_, model.intercept_
    (array([1., 1., 1., 1., 1.]), 1.0)
    """

    _has_p_values = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.fit_intercept = fit_intercept
        self._set_rules(unseen, missing, levels, max_levels)

    def _check_params(self, schema: Schema) -> bool:
        return flag(self.fit_intercept, "fit_intercept")

    def _draft(self, moments: NamedMoments) -> Draft[Fit]:
        has_intercept = self._check_params(moments.schema)
        features = moments.schema.features.without_first_levels(has_intercept=has_intercept)
        core, schema = moments.with_features(features)
        fit = _core.LeastSquaresFit(core, has_intercept)

        def finish(rows: "Passes | None") -> Fit:
            while rows and fit.wants_pass:
                fit.correct(rows.total(features, fit.sums))
            refined = fit.posteriors()
            warn_if_inaccurate([part.accuracy for part in refined], precise=core.precise)
            posterior = Posterior._of(refined, schema, core)
            if not rows or rows.may_have_weights:
                posterior._doubt_weights(rows.weights if rows else None)
            return posterior, None

        return Draft(fit.wants_precise, finish)

    def _group_model(self, schema: Schema) -> tuple[_core.GroupModel, FeatureSet]:
        has_intercept = self._check_params(schema)
        features = schema.features.without_first_levels(has_intercept=has_intercept)
        return _core.GroupModel.least_squares(has_intercept), features

    @property
    def _coef_features(self) -> FeatureSet:
        return self._posterior._schema.features

    @property
    def rank_(self) -> int:
        """The rank of X, centred if there is an intercept, judged on scaled columns."""
        part = self._posterior._parts[0]
        return len(part.coef) - len(part.dropped)

    @property
    def stderr_(self) -> Floats:
        """Shaped like ``coef_``. Infinite for a coefficient that the data does not determine."""
        return self._posterior._each_given_noise(lambda p: p.deviations()[p.has_intercept :])

    @property
    def log_likelihood_(self) -> Any:
        """The Gaussian log-likelihood at its maximum, where the noise variance is RSS / n."""
        return self._posterior._each_given_noise(_core.log_likelihood)

    def _goodness(self) -> list[dict[str, float]]:
        from scipy.special import fdtrc

        posterior = self._posterior
        assert isinstance(posterior._past, _core.Moments)
        return [
            {
                "R²": own.r_squared,
                "adjusted R²": own.adjusted_r_squared,
                "AIC": own.aic,
                "BIC": own.bic,
                "F": own.f_statistic,
                "F p-value": float(fdtrc(own.f_dof, part.dof, own.f_statistic)),
            }
            for part, own in zip(
                posterior._parts,
                _core.goodness_of_fit(posterior._past, posterior._parts),
                strict=True,
            )
        ]

    def _statistic(self, name: str) -> Any:
        of_targets = iter(self._goodness())
        return self._posterior._each_given_noise(lambda _: next(of_targets)[name])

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
        """F, for the hypothesis that no feature has any effect."""
        return self._statistic("F")

    @property
    def f_p_value_(self) -> Any:
        """The p-value of ``f_statistic_``."""
        return self._statistic("F p-value")

    def leverage(self, X: ArrayLike) -> Floats:
        """Return xᵀ(XᵀX)⁻¹x for each row: on the training rows, the hat matrix's diagonal.

        With weights, it is the leverage of one unit of a row's weight.
        """
        posterior = self._posterior
        features = posterior._read(X, type(self).__name__)
        leverages = posterior._parts[0].leverage(features.rows)[:, 0]
        return features.with_gaps(features.unbounded(leverages))

    def summary(self, level: float = 0.9) -> Summary:
        """Return a table of the coefficients, with t intervals at this level and p-values."""
        posterior = self._posterior
        facts = [
            {
                "n": part.weight,
                "rank": self.rank_,
                "noise std": part.noise_variance**0.5,
                "dof": part.dof,
                "log-likelihood": _core.log_likelihood(part),
            }
            | goodness
            for part, goodness in zip(posterior._parts, self._goodness(), strict=True)
        ]
        return posterior._summary("Least squares", level, facts, with_p_values=True)
