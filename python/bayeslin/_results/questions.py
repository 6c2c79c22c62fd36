"""The public questions to a fit. Every estimator, and `Posterior`, inherits them from here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin._base.arguments import Floats, choice, flag
from bayeslin._results.contrasts import Contrast, Weights
from bayeslin._results.draws import named_draws
from bayeslin._results.effects import Effects, Question, answer
from bayeslin._results.fit import Fit, RoleArguments
from bayeslin._results.forecast import Forecast, labelled_like, with_shape
from bayeslin._results.tests import Tests, tests_of


def _roles(
    noise_scale: object, groups: object, absorb: object, offset: object, trials: object
) -> RoleArguments:
    return {
        "noise_scale": noise_scale,
        "groups": groups,
        "absorb": absorb,
        "offset": offset,
        "trials": trials,
    }


class Averages:
    """Anything that can give a fit: a batch model, or a stream as it is now."""

    @property
    def _fit(self) -> Fit:
        raise NotImplementedError

    def effects(
        self,
        variable: str,
        data: object,
        by: str | Sequence[str] | None = None,
        relative: bool = False,
        level: float = 0.9,
        *,
        anytime: bool = False,
        at: ArrayLike | None = None,
        baseline: object = None,
        weight: str | None = None,
    ) -> Effects:
        """Return the average effect of a column on y, over the rows of ``data``.

        For a categorical, that is each level's mean forecast less the baseline's, with every row
        set to that level. For a number it is the mean slope, and for a column of 0 and 1, the
        change from 0 to 1. It takes in every term that uses the column.

        Parameters
        ----------
        variable : str
            A column that the model uses.
        data : frame, dict, array, or any source that `scan` reads
            The rows to average over, such as those of the fit. They are read once.
        by : str or list of str, optional
            Columns of ``data``. Each of their segments gets its own average.
        relative : bool
            Give the lift: the effect over the size of the baseline's mean. For a slope, that is
            over the mean forecast.
        level : float
            The probability of each interval.
        anytime : bool
            Widen the intervals and p-values, so that they hold however often you look as rows come.
        at : list, optional
            The values to compare, in place of the levels or the slope.
        baseline : optional
            The level or value that the others are compared with. By default it is the first.
        weight : str, optional
            A column of ``data`` that weighs its rows.
        """
        question = Question(False, variable, by, level, anytime, at, weight, relative, baseline)
        return answer(self._fit, question, data)

    def means(
        self,
        variable: str,
        data: object,
        by: str | Sequence[str] | None = None,
        level: float = 0.9,
        *,
        anytime: bool = False,
        at: ArrayLike | None = None,
        weight: str | None = None,
    ) -> Effects:
        """Return the marginal means: the mean forecast, with every row set to each level in turn.

        Parameters
        ----------
        variable, data, by, level, anytime, weight
            As in `Posterior.effects`.
        at : list, optional
            The values to set it to. A number needs them, unless it is only ever 0 or 1.
        """
        return answer(self._fit, Question(True, variable, by, level, anytime, at, weight), data)


class Parameters(Averages):
    """Anything whose parameters have one distribution."""

    def contrast(self, weights: Weights, level: float = 0.9, anytime: bool = False) -> Contrast:
        """Return a weighted sum of the parameters, with its std and interval.

        In a hierarchical model they are the population's, and the interval has Satterthwaite's
        degrees of freedom.

        Parameters
        ----------
        weights : dict, or array of shape (d,) or (p,)
            A dict's keys are names of coefficients, such as ``"town=York"``, or ``"intercept"``.
            Each means what it does in ``summary``, so a level is its difference from the baseline.
            An array weighs ``coef_`` as it stands, perhaps after the intercept.
        level, anytime
            As in `Posterior.effects`.
        """
        return self._fit.contrast(weights, level, anytime)

    def test(self, terms: str | Sequence[str] | None = None) -> Tests:
        """Test whether terms matter, by Wald's F under the fit's own covariance.

        The tests are of type III under sum coding, so no baseline matters. A hierarchical model's
        have Satterthwaite's degrees of freedom, and a curve's is approximate.

        Parameters
        ----------
        terms : str or list of str, optional
            Terms or coefficients, to be tested together. By default, each term is tested alone.
        """
        return tests_of(self._fit, terms)

    def draws(
        self, n: int = 1000, rng: "np.random.Generator | int | None" = None
    ) -> dict[str, Floats]:
        """Return random draws of the coefficients, by the names that ``summary`` gives them.

        Parameters
        ----------
        n : int
            How many to draw.
        rng : Generator or seed, optional
            The source of random numbers. Give one for the same result each time.
        """
        return named_draws(self._fit, n, rng)


class Predicts(Averages):
    """Anything that has a fit."""

    @property
    def _name(self) -> str:
        """What error messages call this object."""
        return type(self).__name__

    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        include_noise: bool = True,
        *,
        scale: str = "response",
        noise_scale: ArrayLike | None = None,
        groups: Any = None,
        absorb: Any = None,
        offset: Any = None,
        trials: Any = None,
    ) -> Any:
        """Predict the mean of each row, which for a yes/no outcome is the chance of a yes.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n, d), dict, or list of dicts
            A dict is one row, or if it holds vectors, a column for each.
        return_std : bool
            Also return the predictive standard deviation (the Student-t scale, for learned noise).
            It is infinite where neither the rows nor the prior bound the prediction. It holds the
            uncertainty of any group's effects, or for a new group, the spread between groups.
            Point estimates, such as the lasso's, have none.
        include_noise : bool
            True for a new observation, and False for its mean. For a single yes or no, both are
            for the chance of a yes.
        scale : "response" or "link"
            "link" gives a family's linear predictor, such as the log odds, and its std.
        noise_scale : array of shape (n,), float or column name, optional
            Each row's noise is this many times σ. A model that was fitted with scales needs them
            for the std of a new observation.
        groups, absorb : optional
            For a model that was fitted with this argument, each row's levels, as ``fit`` takes
            them. By default, they are in the columns of X that the fit named.
        offset : array of shape (n,), float or column name, optional
            For a model that was fitted with this argument. By default, it is in the column of X
            that the fit named. A formula works out its own ``offset(...)``.
        trials : array of shape (n,), float or column name, optional
            For the binomial family: predict the successes in so many trials, and not in one.

        Returns
        -------
        mean, or (mean, std)
        """
        fit = self._fit
        roles = _roles(noise_scale, groups, absorb, offset, trials)
        query, include_noise = fit.read(X, roles, self._name), flag(include_noise, "include_noise")
        is_link = scale != "response" and choice(scale, "scale", ("response", "link")) == "link"
        if not flag(return_std, "return_std"):
            return fit.by_row(fit.linear(query) if is_link else fit.means(query))
        if is_link and not fit.is_gaussian:
            mean, std, _ = fit.linear_predictive(query)
        else:
            mean, std, _ = fit.predictive(query, include_noise)
        return fit.by_row(mean), fit.by_row(std)


class Forecasts(Predicts):
    """Anything whose fit may have intervals."""

    def predict_interval(
        self,
        X: ArrayLike,
        level: float = 0.9,
        include_noise: bool = True,
        *,
        noise_scale: ArrayLike | None = None,
        groups: Any = None,
        absorb: Any = None,
        offset: Any = None,
        trials: Any = None,
    ) -> tuple[Floats, Floats]:
        """Return (lower, upper): each row's central interval of probability ``level``.

        Parameters
        ----------
        X, include_noise, noise_scale, groups, absorb, offset, trials
            As in `Posterior.predict`.
        level : float
            The probability of each interval.
        """
        roles = _roles(noise_scale, groups, absorb, offset, trials)
        forecast = self._fit.forecast(X, level, include_noise, roles, self._name)
        return forecast.lower, forecast.upper

    def forecast(
        self,
        X: ArrayLike,
        level: float = 0.9,
        include_noise: bool = True,
        *,
        noise_scale: ArrayLike | None = None,
        groups: Any = None,
        absorb: Any = None,
        offset: Any = None,
        trials: Any = None,
    ) -> Forecast:
        """Return each row's mean, std and central interval, from one reading of ``X``.

        Parameters
        ----------
        X, level, include_noise, noise_scale, groups, absorb, offset, trials
            As in `Posterior.predict_interval`.
        """
        roles = _roles(noise_scale, groups, absorb, offset, trials)
        return labelled_like(X, forecast_of(self._fit, X, level, include_noise, roles, self._name))


class Infers(Forecasts, Parameters):
    """Anything whose fit has one distribution of the parameters, and a model of the noise."""

    def predict_noise(
        self,
        X: ArrayLike,
        *,
        noise_scale: ArrayLike | None = None,
        groups: Any = None,
        absorb: Any = None,
        offset: Any = None,
        trials: Any = None,
    ) -> Floats:
        """Return the standard deviation of the noise at each row.

        Under ``noise="student"`` it is the t's scale.

        Parameters
        ----------
        X, noise_scale, groups, absorb, offset, trials
            As in `Posterior.predict`.
        """
        fit = self._fit
        roles = _roles(noise_scale, groups, absorb, offset, trials)
        query = fit.read(X, roles, self._name)
        chunk = query.chunk
        fit.require_scales(chunk)
        chunk.x.check()
        fit.require_measured_noise()
        return fit.by_row(chunk.with_gaps(fit.noise_stds(query)))


def _is_gaussian(fit: Fit) -> bool:
    return not (fit.intervals or fit.noise.is_shaped or fit.noise.kind == "student")


def forecast_of(
    fit: Fit, X: object, level: float, include_noise: bool, roles: RoleArguments, owner: str
) -> Forecast:
    """Return a forecast that knows the shape of its noise, for its median and for other scales."""
    if fit.is_gaussian and (_is_gaussian(fit) or not include_noise):
        return fit.forecast(X, level, include_noise, roles, owner)
    return with_shape(lambda level: fit.forecast(X, level, include_noise, roles, owner), level)


def fit_of(model: object) -> Fit:
    """Return the fit behind an estimator or a `Posterior`, or a stream's or a learner's by now."""
    if not isinstance(model, Predicts) and hasattr(type(model), "posterior_"):
        model = model.posterior_  # type: ignore[attr-defined]
    if not isinstance(model, Predicts):
        raise TypeError(
            "model must be a fitted estimator, a stream or a Posterior from bayeslin, not "
            + type(model).__name__
        )
    return model._fit
