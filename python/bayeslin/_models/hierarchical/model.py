"""HierarchicalRegression: a line for each group, with a prior that is learned from the others."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from bayeslin._base.arguments import choice, flag, integer
from bayeslin._base.errors import TooLargeError
from bayeslin._columns.roles import layout_in
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS, Schema
from bayeslin._estimators.attributes import _GroupAttributes
from bayeslin._estimators.fitted import Fitted
from bayeslin._models.hierarchical.cells import read_cells, require_one_target
from bayeslin._models.hierarchical.factors import LONE, Layout, Varying
from bayeslin._models.hierarchical.fit import GroupFit, Settings
from bayeslin._results.grouped import GroupedMoments, named_groups_of, require_groups
from bayeslin._scan.source import MemorySource, Source

Columns = Sequence[str | int]


class HierarchicalRegression(_GroupAttributes):
    """A line for each group, drawn towards the population's as far as the group's rows are few.

    The model is y = b + Xw + Σ Zu + ε, where each group's effects u are drawn from N(0, Ψ), and Ψ
    is learned from all the groups. It is also known as a linear mixed model. The rows are read
    once, and the search works on a small summary of each group. So ``fit_source`` takes memory that
    grows with the combinations of groups that occur, and not with the rows.

    Parameters
    ----------
    varying : list of str or int, or dict from factor to such a list, optional
        The columns whose slopes vary by group. The intercept always does. Positions count the
        columns of X that are not groups.
    method : {"reml", "ml"}
        Restricted or plain maximum likelihood. Compare different features only under ``"ml"``.
    covariance : {"full", "diagonal"}
        Whether a group's effects may be correlated. A diagonal Ψ depends on where each varying
        column has its zero.
    fit_intercept : bool
        Whether there is a b. The groups have intercepts either way.
    max_iter : int
        The most steps of the search for Ψ, from each of its starts.
    unseen, missing, levels, max_levels
        For the features, as in `BayesianRegression`. A new group is always welcome.

    Attributes
    ----------
    coef_, intercept_, stderr_, noise_variance_, log_likelihood_, n_iter_
    group_keys_, group_effect_names_, group_covariance_, group_effects_, group_effects_std_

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
    _roles = ("groups",)
    _needs_features = False

    def __init__(
        self,
        varying: Columns | Mapping[str, Columns] | None = None,
        *,
        method: str = "reml",
        covariance: str = "full",
        fit_intercept: bool = True,
        max_iter: int = 200,
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.varying, self.method, self.covariance = varying, method, covariance
        self.fit_intercept, self.max_iter = fit_intercept, max_iter
        self._set_rules(unseen, missing, levels, max_levels)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _settings(self, layout: Layout) -> Settings:
        return Settings(
            choice(self.method, "method", ("reml", "ml")) == "reml",
            choice(self.covariance, "covariance", ("full", "diagonal")) == "diagonal",
            flag(self.fit_intercept, "fit_intercept"),
            integer(self.max_iter, "max_iter", least=1),
            Varying(self.varying, list(layout)),
            layout,
        )

    def _read_arrays(
        self, X: object, y: object, sample_weight: object, roles: dict[str, Any]
    ) -> MemorySource:
        groups = require_groups(roles.get("groups"))
        if layout_in(groups) is None and not isinstance(groups, Mapping):
            roles = roles | {"groups": {LONE: groups}}
        return super()._read_arrays(X, y, sample_weight, roles)

    def _fit_rows(self, source: Source) -> Fitted:
        require_groups(source.roles.get("groups"))
        return _fit_rows(source, self._settings(source.roles["groups"]))

    def fit_moments(self, moments: GroupedMoments) -> "HierarchicalRegression":
        """Fit one factor on the rows behind these moments alone, and return this estimator.

        Parameters
        ----------
        moments : GroupedMoments
            From ``scan(..., by=...)``, or from `GroupedMoments.update`.
        """
        named = named_groups_of(moments)
        with self._changing():
            require_one_target(named.schema)
            named = named.with_features(self._rules.declare(named.schema.features))
            if named.keys.names == ("groups",):  # as GroupedMoments calls a lone array
                named = named._replace(keys=named.keys.renamed([LONE]))
            self._check_features(named.schema.features)
            settings = self._settings({":".join(named.keys.names): named.keys.names})
            fit = GroupFit.of_moments(named, settings)
            fit.warn_of_doubts(precise=moments.precise)
            schema = named.schema._replace(is_vector=True)
            self._fitted = Fitted(schema, None, fit.result(schema), n_dropped=moments.n_dropped)
        return self

    def _population_prior(self) -> Any:
        return self.posterior_for({})


def _fit_rows(rows: Source, settings: Settings) -> Fitted:
    """From the plain summary, or from precise moments if those are wanted and can be had."""

    def from_precise() -> tuple[Schema, GroupFit]:
        named = rows.grouped("groups", precise=True)
        require_one_target(named.schema)
        return named.schema, GroupFit.of_moments(named, settings)

    if precise := rows.precise:
        schema, fit = from_precise()
    else:
        cells = read_cells(rows, settings.varying)
        schema, features = cells.schema, settings.coef_features(cells.schema.features)
        summary, keys = cells.to_fit(features)
        del cells
        fit = GroupFit.of(summary, features, keys, settings)
        if fit.wants_precise and rows.can_repeat:
            del summary
            with suppress(TooLargeError):  # the plain fit then says how far to trust it
                (schema, fit), precise = from_precise(), True
    fit.warn_of_doubts(precise=precise)
    schema = schema._replace(is_vector=True)
    return Fitted(schema, None, fit.result(schema))
