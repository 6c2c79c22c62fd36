"""Ordinary least squares."""

from collections.abc import Mapping, Sequence
from typing import Any

from bayeslin import _core
from bayeslin._base.arguments import flag
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema
from bayeslin._columns.text.notation import name_list
from bayeslin._estimators.attributes import _LeastSquaresAttributes
from bayeslin._estimators.preset import _Preset
from bayeslin._fitting.instruments import instruments_of
from bayeslin._fitting.model import Model
from bayeslin._fitting.robust import check_covariance
from bayeslin._scan.plans import Plan


class LeastSquares(_Preset, _LeastSquaresAttributes):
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
    instruments : dict, optional
        Maps a column or a term to its instruments, for two-stage least squares. Those are other
        columns of the same rows, and are no features. If they are weak, the intervals are Anderson
        and Rubin's.
    weight_kind, unseen, missing, levels, max_levels
        As in `BayesianRegression`.

    Attributes
    ----------
    coef_, intercept_, rank_, stderr_, noise_variance_, log_likelihood_
    r_squared_, adjusted_r_squared_, aic_, bic_, f_statistic_, f_p_value_
    absorbed_keys_, absorbed_effects_, first_stage_f_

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

    _roles = ("noise_scale", "offset", "absorb", "cluster", "time", "panel")

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        covariance: str = "classical",
        lags: int | None = None,
        instruments: Mapping[str, Sequence[str] | str] | None = None,
        weight_kind: str = "auto",
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.covariance = covariance
        self.lags = lags
        self.instruments = instruments
        self.weight_kind = weight_kind
        self._set_rules(unseen, missing, levels, max_levels)

    def _model(self) -> Model:
        check_covariance(self.covariance, self.lags)
        has_intercept = flag(self.fit_intercept, "fit_intercept")
        if (instruments := instruments_of(self.instruments)) and self.missing == "impute":
            raise ValueError('missing="impute" would bias a fit with instruments. Use "drop"')
        return Model(
            has_intercept, None, covariance=self.covariance, lags=self.lags, instruments=instruments
        )

    def _columns_to_read(self, options: dict[str, Any]) -> dict[str, Any]:
        """The instruments are read as features, and taken out of them afterwards."""
        if not (instruments := instruments_of(self.instruments)):
            return options
        if (features := options.get("features")) is not None:
            names = [*name_list(features, "features"), *instruments.names]
            return options | {"features": list(dict.fromkeys(names))}
        if options.get("formula") is None:
            return options
        plan, added = Plan.of(options["formula"]), Plan.of(f"`y y` ~ 0{instruments.added}")
        terms = [{plan.parsed.atoms[atom] for atom in term} for term in plan.terms]
        for nodes in ([added.parsed.atoms[atom] for atom in term] for term in added.terms):
            if set(nodes) in terms:
                raise ValueError(
                    f"{':'.join(node.name for node in nodes)} is a term of the formula, and so is "
                    "its own instrument already. List only the instruments that are left out of it"
                )
        return options | {"formula": Plan.of(plan.parsed.text + instruments.added)}

    def _group_model(self, schema: Schema) -> tuple[_core.GroupModel, FeatureSet]:
        (model := self._model()).require_one_pass("PerGroup")
        features = model.coef_features(schema.features, has_constant=model.has_intercept)
        return _core.GroupModel.least_squares(model.has_intercept), features
