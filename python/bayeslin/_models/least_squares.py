"""Ordinary least squares."""

from typing import cast

from bayeslin import _core
from bayeslin._base.arguments import flag
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema
from bayeslin._estimators.absorbing import fit_absorbed
from bayeslin._estimators.attributes import _LeastSquaresAttributes
from bayeslin._estimators.drafts import Draft
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.from_moments import _MomentsEstimator, in_place_of
from bayeslin._estimators.sandwich import RobustErrors, check_covariance
from bayeslin._results.accuracy import warn_if_inaccurate
from bayeslin._results.estimates import DenseEstimate
from bayeslin._results.fit import LEAST_SQUARES, Fit
from bayeslin._results.moments import NamedMoments
from bayeslin._results.weights import weights_problem
from bayeslin._scan.passes import Passes


class LeastSquares(_MomentsEstimator, _LeastSquaresAttributes):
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

    Absorbed factors get a fixed effect for each level:

    >>> rows = {"price": [1, 2, 3, 4, 5, 6], "shop": ["a", "a", "a", "b", "b", "b"]}
    >>> model = bl.LeastSquares().fit(rows, [3, 2, 1, 9, 8, 7], absorb="shop")
    >>> model.coef_.round(6), model.absorbed_effects_["shop"].round(6)
    (array([-1.]), array([-4.5,  4.5]))
    """

    _roles = ("noise_scale", "absorb", "cluster")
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

    def _fit_rows(self, rows: Passes) -> Fitted:
        if self.covariance == "classical" and not rows.asides.keys() & {"absorb", "cluster"}:
            return super()._fit_rows(rows)
        has_intercept = self._check_params(Schema(FeatureSet(1)))
        errors = RobustErrors(self.covariance, self.lags, rows)
        rows.require_repeat("absorbing and robust errors need several passes")
        if "absorb" in rows.asides:
            also = errors.note_clusters
            schema, fit = fit_absorbed(rows, also, has_intercept=has_intercept)
            fitted = Fitted(schema, None, fit)
        else:
            fitted = super()._fit_rows(rows)
            if errors.factors:
                rows.blocks(errors.note_clusters)
        assert fitted.result
        return fitted._replace(result=errors.applied(fitted.result)) if errors else fitted

    def _require_one_pass(self, call: str) -> None:
        if self.covariance != "classical":
            check_covariance(self.covariance, self.lags)
            raise ValueError(
                f'{call} cannot give covariance="{self.covariance}": it needs the residuals, '
                f"which moments do not hold. {in_place_of(call)}"
            )
        result = self._fitted.result if self._fitted else None
        if call == "partial_fit" and result and (result.errors or result.estimate.role):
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
            problem = None
            if not rows or rows.may_have_weights:
                weights = rows.weights if rows else None
                problem = weights_problem(core.count, core.rows, core.features, weights)
            return Fit(schema, DenseEstimate(refined), LEAST_SQUARES, core, weights_problem=problem)

        return Draft(fit.wants_precise, finish)

    def _group_model(self, schema: Schema) -> tuple[_core.GroupModel, FeatureSet]:
        self._require_one_pass("PerGroup")
        has_intercept = self._check_params(schema)
        features = schema.features.without_first_levels(has_intercept=has_intercept)
        return _core.GroupModel.least_squares(has_intercept), features
