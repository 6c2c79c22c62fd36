"""Bayesian linear regression."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import flag
from bayeslin._columns.formula.grammar import Parsed
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema
from bayeslin._columns.weights import AUTO, COUNTS
from bayeslin._estimators.attributes import _BayesianAttributes
from bayeslin._estimators.preset import _Preset
from bayeslin._fitting.constraints import has_constraints
from bayeslin._fitting.loop import check_noise
from bayeslin._fitting.model import Model
from bayeslin._fitting.priors import Priors
from bayeslin._fitting.robust import check_covariance


class BayesianRegression(_Preset, _BayesianAttributes):
    """Bayesian regression: y = b + Xw + ε, ε ~ N(0, σ²), w ~ N(m₀, Λ₀⁻¹).

    That posterior is exact. With a ``family``, b + Xw is the link of the mean of y, as in logistic
    or Poisson regression, and the posterior is Laplace's approximation.

    Parameters
    ----------
    prior_precision : float, array of shape (d,) or (d, d), None, "evidence" or "ard"
        Λ₀, in the data's own units; 0 is a flat prior. None learns an isotropic prior on the
        standardised features from the evidence, so that no unit matters. With 20 rows or more for
        each coefficient it hardly shrinks. A categorical of 20 levels or more has its own.
        "evidence" is the one prior of largest evidence, which may shrink weak effects to nothing.
        "ard" learns one for each feature, and so finds some irrelevant.
    noise_variance : float, array of shape (k,), or None
        σ². None learns it, and intervals, draws and densities are then Student-t. With a flat
        prior those are the classical intervals; otherwise they are empirical Bayes.
    family : "gaussian", "binomial", "poisson", "negative-binomial", "gamma" or "tweedie"
        The kind of outcome: any number, yes or no, a count, a count that varies more, a positive
        amount, or an amount that may be zero.
    link : str, optional
        By default it is the logit for a binomial, and the logarithm for counts and amounts. A
        binomial also takes "probit" and "cloglog", and a gamma "inverse".
    power : float, optional
        A Tweedie's, between 1 and 2. By default it is learned.
    priors : dict or "flat", optional
        Maps a term or a coefficient's name to ``(mean, std)`` in the data's units, ``"flat"``,
        ``"positive"`` or ``"negative"``. A level's prior is on its difference from the baseline.
        The others keep ``prior_precision``. ``"flat"`` alone is ``prior_precision=0``.
    prior_mean : float, or array of shape (d,) or (k, d), optional
        m₀; zero by default.
    fit_intercept : bool
        Whether the model has an intercept. Its uncertainty is part of every variance.
    intercept_prior : (mean, variance), optional
        A Gaussian prior for the intercept, which is otherwise flat.
    noise : "auto", "constant", "varying" or "student"
        "constant" gives the textbook errors and intervals. "auto" fits in the same way, and checks
        the residuals. If they are not one Gaussian, the errors become robust, and forecast
        intervals take the residuals' size and shape. With a stated noise, or from moments alone,
        it is "constant".
        "varying" learns how the noise changes with x. "student" has heavy tails, so that outliers
        in y lose their pull; σ is then the t's scale. Both read the rows several times.
    covariance, lags
        Robust errors, as in `LeastSquares`. The prior keeps its share of the uncertainty.
    weight_kind : "auto", "counts" or "sampling"
        A count of 3 is the row three times. Sampling weights say how much of a population each row
        stands for, and their scale changes nothing. "auto" takes whole weights for counts, and
        others for sampling weights. If both the prior and the noise are stated, it takes all
        weights as they are given.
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
    stderr_, edf_, formula_, relevant_, n_passes_
    deviance_, log_likelihood_, dispersion_, theta_, power_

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

    def __init__(
        self,
        prior_precision: ArrayLike | None = None,
        noise_variance: ArrayLike | None = None,
        *,
        family: str = "gaussian",
        link: str | None = None,
        power: float | None = None,
        priors: Mapping[str, Any] | str | None = None,
        prior_mean: ArrayLike | None = None,
        fit_intercept: bool = True,
        intercept_prior: tuple[float, float] | None = None,
        noise: str = "auto",
        covariance: str = "classical",
        lags: int | None = None,
        weight_kind: str = "auto",
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.prior_precision = prior_precision
        self.noise_variance = noise_variance
        self._set_family(family, link, power)
        self.priors = priors
        self.prior_mean = prior_mean
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.noise = noise
        self.covariance = covariance
        self.lags = lags
        self.weight_kind = weight_kind
        self._set_rules(unseen, missing, levels, max_levels)

    def _priors(self) -> Priors:
        return Priors(
            self.prior_precision, self.noise_variance, self.prior_mean, self.intercept_prior
        ).with_terms(self.priors)

    @property
    def _weight_kind(self) -> str:
        kind = super()._weight_kind
        if kind != AUTO or self.noise_variance is None or self.covariance != "classical":
            return kind
        return AUTO if self._priors().is_learned else COUNTS

    def _model(self) -> Model:
        check_covariance(self.covariance, self.lags)
        return Model(
            flag(self.fit_intercept, "fit_intercept"),
            self._priors(),
            check_noise(self.noise, self.noise_variance, likelihood := self._likelihood),
            covariance=self.covariance,
            lags=self.lags,
            likelihood=likelihood,
        )

    def _check_formula(self, formula: Parsed, *, has_intercept: bool) -> None:
        super()._check_formula(formula, has_intercept=has_intercept)
        if formula.smooth_names:
            self._priors().refuse_splines()

    def _group_model(self, schema: Schema) -> tuple[_core.GroupModel, FeatureSet]:
        (model := self._model()).require_one_pass("PerGroup")
        if has_constraints(model, schema.features):
            raise ValueError("PerGroup takes no sign and no shape. Fit the groups one at a time")
        priors = model.core_priors(schema)
        return _core.GroupModel.bayesian(model.has_intercept, priors), schema.features
