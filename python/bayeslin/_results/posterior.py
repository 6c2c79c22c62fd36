"""`Posterior`: the public face of a Bayesian fit."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import Floats, integer
from bayeslin._base.labelled import LabelledArray
from bayeslin._columns.labels import in_order
from bayeslin._columns.rules import STRICT, Rules
from bayeslin._columns.schema import Schema
from bayeslin._persist.state import State, Stored, require_intact
from bayeslin._results.draws import draws_of
from bayeslin._results.estimates import DenseEstimate, Query
from bayeslin._results.family import FittedFamily
from bayeslin._results.fit import BAYES, Fit
from bayeslin._results.fit_state import fit_state, restored_fit
from bayeslin._results.questions import Infers, fit_of
from bayeslin._results.updating import updated

_DRAW_COPIES = 3  # of one target's draws, in making them


class Posterior(Stored, Infers):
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

    _fit: Fit = None  # type: ignore[assignment]
    _name = "the posterior"

    def __init__(self) -> None:
        raise TypeError("a Posterior comes from a model's posterior_, and is not made directly")

    @property
    def mean(self) -> Floats:
        return self._fit.each(_core.Posterior.mean)

    @property
    def covariance(self) -> Floats:
        return self._fit.each_given_noise(_core.Posterior.covariance)

    @property
    def precision(self) -> Floats:
        return self._fit.each_given_noise(_core.Posterior.precision)

    @property
    def coef(self) -> Floats:
        return self._fit.by_target(self._fit.estimate.coef())

    @property
    def intercept(self) -> Any:
        return self._fit.by_target(self._fit.estimate.intercept())

    @property
    def noise_variance(self) -> Any:
        return self._fit.each_given_noise(lambda part: part.noise_variance)

    @property
    def dof(self) -> Any:
        return self._fit.each(lambda part: part.dof)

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
        fit = self._fit
        fit.require_no_family("log_density", "use score, which goes by the deviance")
        if fit.estimate.role:
            raise ValueError(f"log_density needs a fit without {fit.estimate.role}. Use forecast")
        chunk = fit.read_with_targets(X, y, None, noise_scale, self._name)
        chunk.y.check()
        query = Query(chunk.without_gaps(), (), fit.rules)
        mean, std, dof = fit.predictive(query, include_noise=True)
        columns = zip(chunk.y.to_array().T, mean.T, std.T, np.atleast_1d(dof), strict=True)
        densities = np.column_stack([_core.log_densities(*column) for column in columns])
        return fit.by_row(chunk.with_gaps(densities))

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
        return posterior_of(updated(self._fit, X, y, sample_weight, noise_scale))

    def sample(self, n: int, rng: "np.random.Generator | int | None" = None) -> Floats:
        """Draw n parameter vectors, as an array of shape (n, p).

        Parameters
        ----------
        n : int
            How many to draw.
        rng : Generator or seed, optional
            The source of random numbers. Give one for the same result each time.
        """
        fit, count, generator = self._fit, integer(n, "n", least=0), np.random.default_rng(rng)
        parts, size = fit.dense.posteriors, fit.schema.features.width + fit.estimate.has_intercept
        _core.require_memory(count, size, _DRAW_COPIES + len(parts))
        fit.require_measured_noise()

        def draw(part: _core.Posterior) -> Floats:
            part.require_proper("draws")
            if fit.region:
                return draws_of(fit, np.eye(size), 0, count, generator).T
            normals = generator.standard_normal((count, size))
            chi_squares = generator.chisquare(part.dof, count) if part.learns_noise else np.empty(0)
            return part.sample(normals.T, chi_squares).T

        draws = [draw(part) for part in parts]
        return draws[0] if fit.schema.is_vector else np.array(draws)

    def entropy(self) -> Any:
        """Return the entropy in nats, given the noise variance. Infinite if improper."""
        return self._fit.each_given_noise(_core.Posterior.entropy)

    def kl_divergence(self, other: "Posterior") -> Any:
        """Return KL(self ‖ other) in nats, between the Gaussians given their noise variances.

        Parameters
        ----------
        other : Posterior
            One over the same parameters.
        """
        fit, theirs = self._fit, fit_of(as_posterior(other, "other"))
        if theirs.schema.n_targets != fit.schema.n_targets:
            raise ValueError("other has a different number of targets")
        if fit.schema.features.sources_in(theirs.schema.features) is not None:
            raise ValueError("other has different columns, or has them in another order")
        theirs.require_measured_noise()
        places = np.arange(fit.schema.n_targets)
        if len(places) > 1 and theirs.schema.target_names:
            labelled = LabelledArray(places, [theirs.schema.target_names])
            places = in_order(labelled, fit.schema.target_names, "the target of other")
        others = (theirs.dense.posteriors[j] for j in places.tolist())
        return fit.each_given_noise(lambda part: part.kl_divergence(next(others)))

    def __repr__(self) -> str:
        schema, weight = self._fit.schema, self._fit.dense.posteriors[0].weight
        targets = "" if schema.is_vector else f", n_targets={schema.n_targets}"
        return f"<Posterior n_features={schema.features.width}{targets}, n_samples={weight:g}>"

    def _holds_rows(self) -> bool:
        return self._fit.holds_rows()

    def _state(self) -> State:
        return fit_state(self._fit)

    def _restore(self, state: State) -> None:
        require_intact(state["method"] == BAYES, "the posterior")
        self._fit = restored_fit(state)


def posterior_of(fit: Fit) -> Posterior:
    posterior = Posterior.__new__(Posterior)
    posterior._fit = fit
    return posterior


def line_posterior(
    line: tuple[_core.Posterior, _core.StreamPrior],
    schema: Schema,
    rules: Rules = STRICT,
    family: FittedFamily | None = None,
) -> Posterior:
    """Wrap what the core gives for a stream, a learner or one group's line."""
    estimate = DenseEstimate(line[:1])
    return posterior_of(Fit(schema, estimate, stream_prior=line[1], rules=rules, family=family))


def as_posterior(value: object, name: str) -> Posterior:
    if not isinstance(value, Posterior):
        hint = ". Pass its posterior_" if hasattr(type(value), "posterior_") else ""
        raise TypeError(f"{name} must be a Posterior, not {type(value).__name__}{hint}")
    return value
