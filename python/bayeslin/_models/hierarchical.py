"""HierarchicalRegression: a line for each group, with a prior that is learned from the others."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from bayeslin._base.arguments import choice, flag, integer
from bayeslin._columns.roles import Layout, layout_in
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS
from bayeslin._estimators.attributes import _GroupAttributes
from bayeslin._estimators.fitted import Fitted
from bayeslin._fitting.constraints import with_term_priors
from bayeslin._fitting.group_terms import GroupTerms
from bayeslin._fitting.loop import check_noise, fit_model
from bayeslin._fitting.mixed import solve_grouped
from bayeslin._fitting.model import Model
from bayeslin._fitting.priors import Priors
from bayeslin._results.fit import Fit
from bayeslin._results.grouped import GroupedMoments, named_groups_of, require_groups
from bayeslin._results.weights import refuse_invented_variance, with_design_effect
from bayeslin._scan.source import MemorySource, Source

Columns = Sequence[str | int]
_LONE = "group"  # the factor of an array that has no name


class HierarchicalRegression(_GroupAttributes):
    """A line for each group, drawn towards the population's as far as the group's rows are few.

    The model is y = b + Xw + Σ Zu + ε, where each group's effects u are drawn from N(0, Ψ), and Ψ
    is learned from all the groups. It is also known as a linear mixed model. The rows are read
    once, and the search works on a small summary of each group. So ``fit_source`` takes memory that
    grows with the combinations of groups that occur, and not with the rows.

    Parameters
    ----------
    varying : list of str or int, or dict from factor to such a list, optional
        The columns whose slopes vary by group. The intercept does too. Positions count the
        columns of X that are not groups.
    family, link, power
        As in `BayesianRegression`. That makes it a generalised linear mixed model, by Laplace's
        method. One varying intercept over small yes/no groups is integrated by quadrature.
    method : {"reml", "ml"}
        Restricted or plain maximum likelihood. Compare different features only under ``"ml"``.
    covariance : {"full", "diagonal"}, or dict from factor to one of those or to a list
        Whether a group's effects may be correlated. A diagonal Ψ depends on where each varying
        column has its zero. A list names the sets of correlated effects, such as
        ``[["intercept", "x"], ["z"]]``. If it leaves ``"intercept"`` out, that does not vary.
    prior_precision, noise_variance, priors, prior_mean, intercept_prior
        For b, w and σ², as in `BayesianRegression`. Here the default, "auto", is a flat prior. It
        gives way to a weak one only if features separate a family's outcomes.
    noise : "auto", "constant" or "student"
        As in `BayesianRegression`.
    fit_intercept : bool
        Whether there is a b. The groups have intercepts either way.
    max_iter : int
        The most steps of the search for Ψ, from each of its starts.
    weight_kind
        As in `BayesianRegression`.
    unseen, missing, levels, max_levels
        For the features, as in `BayesianRegression`. A new group is always welcome.

    Attributes
    ----------
    coef_, intercept_, stderr_, noise_variance_, log_likelihood_, n_iter_
    group_keys_, group_effect_names_, group_covariance_, group_effects_, group_effects_std_
    variance_shares_, deviance_, dispersion_, theta_, power_

    Examples
    --------
    >>> shops = np.repeat(["a", "b", "c"], 3)
    >>> table = {"price": [1, 2, 3] * 3, "shop": shops}
    >>> sales = [9.1, 7.8, 7.2, 12.0, 11.3, 9.9, 6.2, 4.9, 4.1]
    >>> model = bl.HierarchicalRegression().fit(table, sales, groups="shop")
    >>> model.coef_.round(2), model.group_effects_["shop"].round(2).ravel()
    (array([-1.02]), array([-0.02,  3.01, -2.98]))
    >>> model.forecast({"price": [2, 2], "shop": ["b", "new"]}).std.round(1)
    array([0.2, 3.5])
    """

    _learns_smoothness = True
    _roles = ("groups", "noise_scale", "offset", "trials")
    _needs_features = False

    def __init__(
        self,
        varying: Columns | Mapping[str, Columns] | None = None,
        *,
        family: str = "gaussian",
        link: str | None = None,
        power: float | None = None,
        method: str = "reml",
        covariance: str | Mapping[str, Any] = "full",
        prior_precision: ArrayLike | str | None = "auto",
        noise_variance: float | None = None,
        priors: Mapping[str, Any] | str | None = None,
        prior_mean: ArrayLike | None = None,
        intercept_prior: tuple[float, float] | None = None,
        noise: str = "auto",
        fit_intercept: bool = True,
        max_iter: int = 200,
        weight_kind: str = "auto",
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.varying, self.method, self.covariance = varying, method, covariance
        self.prior_precision, self.prior_mean = prior_precision, prior_mean
        self.noise_variance, self.intercept_prior = noise_variance, intercept_prior
        self.priors, self.noise = priors, noise
        self._set_family(family, link, power)
        self.fit_intercept, self.max_iter = fit_intercept, max_iter
        self.weight_kind = weight_kind
        self._set_rules(unseen, missing, levels, max_levels)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _model(self, layout: Layout) -> Model:
        is_restricted = choice(self.method, "method", ("reml", "ml")) == "reml"
        max_iter = integer(self.max_iter, "max_iter", least=1)
        is_auto = isinstance(self.prior_precision, str) and self.prior_precision == "auto"
        precision = 0 if is_auto else self.prior_precision
        return Model(
            flag(self.fit_intercept, "fit_intercept"),
            Priors(
                precision, self.noise_variance, self.prior_mean, self.intercept_prior
            ).with_terms(self.priors),
            check_noise(self.noise, self.noise_variance, likelihood := self._likelihood),
            GroupTerms.of(layout, self.varying, self.covariance, is_restricted, max_iter),
            likelihood=likelihood,
            bounds_separation=is_auto and not isinstance(self.priors, str),
        )

    def _read_arrays(
        self, X: object, y: object, sample_weight: object, roles: dict[str, Any]
    ) -> MemorySource:
        groups = require_groups(roles.get("groups"))
        if layout_in(groups) is None and not isinstance(groups, Mapping):
            roles = roles | {"groups": {_LONE: groups}}
        return super()._read_arrays(X, y, sample_weight, roles)

    def _fit_rows(self, source: Source) -> Fitted:
        require_groups(source.roles.get("groups"))
        solved = fit_model(self._model(source.roles["groups"]), source)
        return Fitted(solved.schema, None, solved.fit)

    def fit_moments(self, moments: GroupedMoments) -> "HierarchicalRegression":
        """Fit one factor on the rows behind these moments alone, and return this estimator.

        Parameters
        ----------
        moments : GroupedMoments
            From ``scan(..., by=...)``, or from `GroupedMoments.update`.
        """
        named = named_groups_of(moments)
        with self._changing():
            named = named.with_features(self._rules.declare(named.schema.features))
            if named.keys.names == ("groups",):  # as GroupedMoments calls a lone array
                named = named._replace(keys=named.keys.renamed([_LONE]))
            self._check_features(named.schema.features)
            model = self._model({":".join(named.keys.names): named.keys.names})
            model.require_one_pass("fit_moments")
            rows = named.as_kind(self._weight_kind)

            def fit_of(model: Model) -> Fit:
                (solved := solve_grouped(model, rows)).warn()
                if weights := rows.weights and rows.weights.pooled():
                    refuse_invented_variance(solved.fit, weights)
                return with_design_effect(solved.fit, weights)

            fit = with_term_priors(model, fit_of(model), fit_of)
            self._keep(Fitted(rows.schema._replace(is_vector=True), None, fit), moments.n_dropped)
        return self
