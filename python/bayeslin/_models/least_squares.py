"""Ordinary least squares."""

from typing import Any, NamedTuple, TypeVar, cast

from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, flag
from bayeslin._columns.keys import Keys
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema
from bayeslin._estimators.absorbing import fit_absorbed
from bayeslin._estimators.drafts import Draft
from bayeslin._estimators.from_moments import in_place_of
from bayeslin._estimators.posterior import Fit, _PosteriorEstimator
from bayeslin._estimators.protocol import Fitted
from bayeslin._estimators.sandwich import RobustErrors, check_covariance
from bayeslin._persist.state import added, require_intact
from bayeslin._results.absorbed import AbsorbedFactors, _WithinPosterior, factor_name
from bayeslin._results.forecast import Forecast
from bayeslin._results.moments import NamedMoments
from bayeslin._results.posterior import Posterior, warn_if_inaccurate
from bayeslin._results.summary import Summary
from bayeslin._scan.passes import BatchPasses, Passes

Self = TypeVar("Self", bound="LeastSquares")


class Design(NamedTuple):
    """What a fit did about groups and uneven noise."""

    absorbed: AbsorbedFactors | None = None
    errors: str | None = None  # in words, unless they are classical


_PLAIN = Design()


class LeastSquares(_PosteriorEstimator):
    """Least squares, to the last digit that the data holds.

    Well-conditioned data takes one pass. Harder data goes by itself to a QR factor, refined in
    double-double. Among equal fits it gives the coefficients of least norm. A categorical column
    loses its first level, except the first categorical of a model without an intercept.

    Parameters
    ----------
    fit_intercept : bool
        Whether the model has an intercept.
    covariance : "classical", "HC0", "HC1", "HC2", "HC3" or "HAC"
        The HC errors allow the noise to differ between rows. "HAC" is Newey and West's, and also
        allows neighbouring rows to be correlated. ``stderr_``, ``summary()``, contrasts and the
        uncertainty of predictions all follow the choice.
    lags : int, optional
        For "HAC". By default it is 4 (n / 100)^(2/9), rounded down.
    unseen, missing, levels, max_levels
        As in `BayesianRegression`.

    Attributes
    ----------
    coef_, intercept_, rank_, stderr_, noise_variance_, log_likelihood_
    r_squared_, adjusted_r_squared_, aic_, bic_, f_statistic_, f_p_value_
    absorbed_keys_, absorbed_effects_

    Examples
    --------
    >>> x = np.arange(1, 21)
    >>> X = np.column_stack([x**power for power in range(1, 6)])
    >>> model = bl.LeastSquares().fit(X, 1 + X.sum(axis=1))
    >>> model.coef_, model.intercept_
    (array([1., 1., 1., 1., 1.]), 1.0)
    """

    _has_p_values = True
    _asides = ("noise_scale", "absorb", "cluster")
    _migrations = {2: added("fitted", "result", absorbed=None, errors=None)}  # noqa: RUF012
    covariance, lags = "classical", cast("int | None", None)  # for a subclass that lacks them

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        covariance: str = "classical",
        lags: int | None = None,
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.covariance = covariance
        self.lags = lags
        self._set_rules(unseen, missing, levels, max_levels)

    def _check_params(self, schema: Schema) -> bool:
        check_covariance(self.covariance, self.lags)
        return flag(self.fit_intercept, "fit_intercept")

    def fit(
        self: Self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        noise_scale: ArrayLike | None = None,
        absorb: Any = None,
        cluster: Any = None,
    ) -> Self:
        """Fit on these rows alone, and return this estimator.

        Parameters
        ----------
        X, y, sample_weight, noise_scale
            As in `BayesianRegression.fit`.
        absorb : array of shape (n,), str, list of str, or dict of arrays, optional
            Factors whose levels each get an effect of their own, with no indicators formed. A
            string names a column of X, which is then no feature.
        cluster : optional
            One factor or two, given likewise. The errors then allow for any correlation between
            the rows of a cluster.

        Examples
        --------
        >>> rows = {"price": [1, 2, 3, 4, 5, 6], "shop": ["a", "a", "a", "b", "b", "b"]}
        >>> model = bl.LeastSquares().fit(rows, [3, 2, 1, 9, 8, 7], absorb="shop")
        >>> model.coef_.round(6), model.absorbed_effects_["shop"].round(6)
        (array([-1.]), array([-4.5,  4.5]))
        """
        if absorb is None and cluster is None:
            return super().fit(X, y, sample_weight, noise_scale=noise_scale)
        given = {"noise_scale": noise_scale, "absorb": absorb, "cluster": cluster}
        with self._changing():
            rows = BatchPasses.read(X, y, sample_weight, self._rules, False, **given)
            self._fitted = self._fit_rows(rows)._replace(n_dropped=rows.n_dropped)
        return self

    def _fit_rows(self, rows: Passes) -> Fitted:
        if self.covariance == "classical" and not rows.asides.keys() & {"absorb", "cluster"}:
            return super()._fit_rows(rows)
        has_intercept, absorbed = self._check_params(Schema(FeatureSet(1))), None
        errors = RobustErrors(self.covariance, self.lags, rows)
        rows.require_repeat("absorbing and robust errors need several passes")
        if "absorb" in rows.asides:
            also = errors.note_clusters
            schema, posterior, absorbed = fit_absorbed(rows, also, has_intercept=has_intercept)
            fitted = Fitted(schema, None, None)
        else:
            fitted = super()._fit_rows(rows)
            posterior = fitted.result[0]
            if errors.factors:
                rows.blocks(errors.note_clusters)
        design = Design(absorbed, errors.applied(posterior, absorbed) if errors else None)
        return fitted._replace(result=(posterior, design))

    def _require_one_pass(self, call: str) -> None:
        if self.covariance != "classical":
            check_covariance(self.covariance, self.lags)
            raise ValueError(
                f'{call} cannot give covariance="{self.covariance}": it needs the residuals, '
                f"which moments do not hold. {in_place_of(call)}"
            )
        result = self._fitted.result if self._fitted else None
        if call == "partial_fit" and result and result[1] != _PLAIN:
            raise ValueError(
                "partial_fit cannot continue a fit with absorbed factors or robust errors, which "
                "needs all its rows again. Use fit, or fit_source"
            )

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
            return posterior, _PLAIN

        return Draft(fit.wants_precise, finish)

    def _group_model(self, schema: Schema) -> tuple[_core.GroupModel, FeatureSet]:
        self._require_one_pass("PerGroup")
        has_intercept = self._check_params(schema)
        features = schema.features.without_first_levels(has_intercept=has_intercept)
        return _core.GroupModel.least_squares(has_intercept), features

    def _result_state(self, result: Fit) -> object:
        posterior, (absorbed, errors) = result
        design = {"absorbed": absorbed and absorbed.state(), "errors": errors}
        return {"posterior": posterior, "stated_prior": None} | design

    def _restore_result(self, state: Any, schema: Schema) -> Fit:
        posterior, saved = super()._restore_result(state, schema)[0], state["absorbed"]
        absorbed = None if saved is None else AbsorbedFactors.from_state(saved, posterior._schema)
        require_intact(isinstance(state["errors"], str | None), "the kind of errors")
        return posterior, Design(absorbed, state["errors"])

    def _beside(self, absorb: object) -> Posterior:
        """The posterior, for one call on rows with these levels of the absorbed factors."""
        posterior, design = self._result
        posterior = posterior._under(self._forecast_rules)
        if design.absorbed:
            return _WithinPosterior.beside(posterior, design.absorbed, absorb)
        if absorb is not None:
            raise ValueError("this model was fitted without absorb, so its predictions take none")
        return posterior

    @property
    def _posterior(self) -> Posterior:
        return self._beside(None)

    @property
    def _absorbed_keys(self) -> dict[str, Keys]:
        absorbed = self._result[1].absorbed
        return absorbed.keys if absorbed else {}

    @property
    def _forecast_keys(self) -> list[Keys]:
        return list(self._absorbed_keys.values())

    @property
    def absorbed_keys_(self) -> dict[str, NDArray[Any]]:
        """The sorted keys of each absorbed factor. A lone array is the factor ``"group"``."""
        return {factor_name(name): keys.array() for name, keys in self._absorbed_keys.items()}

    @property
    def absorbed_effects_(self) -> dict[str, Floats]:
        """Each level's effect, by factor. Over the rows, a factor's effects have a mean of zero.

        Without an intercept, those of the largest factor hold it.
        """
        posterior = self._posterior
        return posterior.effects() if isinstance(posterior, _WithinPosterior) else {}

    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        include_noise: bool = True,
        *,
        noise_scale: ArrayLike | None = None,
        absorb: Any = None,
    ) -> Any:
        """Return the mean of each row, or (mean, std).

        Parameters
        ----------
        X, return_std, include_noise, noise_scale
            As in `Posterior.predict`.
        absorb : optional
            Each row's levels of the absorbed factors, as `fit` takes them. By default, the columns
            of X that the fit named.
        """
        owner = type(self).__name__
        return self._beside(absorb)._predict(X, return_std, include_noise, owner, noise_scale)

    def predict_interval(
        self,
        X: ArrayLike,
        level: float = 0.9,
        include_noise: bool = True,
        *,
        noise_scale: ArrayLike | None = None,
        absorb: Any = None,
    ) -> tuple[Floats, Floats]:
        """Return (lower, upper) for each row.

        Parameters
        ----------
        X, level, include_noise, noise_scale
            As in `Posterior.predict_interval`.
        absorb
            As in `LeastSquares.predict`.
        """
        posterior = self._beside(absorb)
        return posterior.predict_interval(X, level, include_noise, noise_scale=noise_scale)

    def forecast(
        self,
        X: ArrayLike,
        level: float = 0.9,
        include_noise: bool = True,
        *,
        noise_scale: ArrayLike | None = None,
        absorb: Any = None,
    ) -> Forecast:
        """Return each row's mean, std and interval.

        Parameters
        ----------
        X, level, include_noise, noise_scale
            As in `Posterior.predict_interval`.
        absorb
            As in `LeastSquares.predict`.
        """
        owner = type(self).__name__
        return self._beside(absorb)._forecast(X, level, include_noise, owner, noise_scale)

    def predict_noise(
        self, X: ArrayLike, *, noise_scale: ArrayLike | None = None, absorb: Any = None
    ) -> Floats:
        """Return the noise's standard deviation at each row.

        Parameters
        ----------
        X, noise_scale
            As in `Posterior.predict_noise`.
        absorb : optional
            As in ``predict``.
        """
        return self._beside(absorb).predict_noise(X, noise_scale=noise_scale)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        absorb: Any = None,
    ) -> float:
        """Return R² on these rows, averaged over the targets. One row has none: that is NaN.

        Parameters
        ----------
        X
            As in `Posterior.predict`.
        y : array or frame of shape (n,) or (n, k)
            The true values.
        sample_weight
            As in `BayesianRegression.fit`.
        absorb
            As in `LeastSquares.predict`.
        """
        return self._score(X, y, sample_weight, **{} if absorb is None else {"absorb": absorb})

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
        absorbed = self._result[1].absorbed
        judge = absorbed.core.goodness if absorbed else _core.goodness_of_fit
        return [
            {
                "R²": own.r_squared,
                "adjusted R²": own.adjusted_r_squared,
                **({"within R²": own.within_r_squared} if absorbed else {}),
                "AIC": own.aic,
                "BIC": own.bic,
                "F": own.f_statistic,
                "F p-value": float(fdtrc(own.f_dof, part.dof, own.f_statistic)),
            }
            for part, own in zip(
                posterior._parts, judge(posterior._past, posterior._parts), strict=True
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
        """F, for the hypothesis that no feature has any effect. With robust errors, Wald's."""
        return self._statistic("F")

    @property
    def f_p_value_(self) -> Any:
        """The p-value of ``f_statistic_``."""
        return self._statistic("F p-value")

    def leverage(self, X: ArrayLike, *, absorb: Any = None) -> Floats:
        """Return xᵀ(XᵀX)⁻¹x for each row: on the training rows, the hat matrix's diagonal.

        With weights, it is the leverage of one unit of a row's weight.

        Parameters
        ----------
        X
            As in `Posterior.predict`.
        absorb
            As in `LeastSquares.predict`.
        """
        posterior = self._beside(absorb)
        features = posterior._read(X, type(self).__name__)
        leverages = posterior._core_leverages(features.rows)[:, 0]
        return features.with_gaps(features.unbounded(leverages))

    def _evidence(self) -> str:
        return (
            "least squares has a flat prior, which is improper, and leaves an arbitrary constant "
            "in the evidence. Use BayesianRegression, or compare aic_ or bic_"
        )

    def summary(self, level: float = 0.9) -> Summary:
        """Return a table of the coefficients, with t intervals at this level and p-values.

        Parameters
        ----------
        level : float
            The probability of each interval.
        """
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
        absorbed, errors = self._result[1]
        notes = [*(absorbed.notes() if absorbed else ()), *[f"Errors: {errors}"] * bool(errors)]
        return posterior._summary("Least squares", level, facts, with_p_values=True, notes=notes)
