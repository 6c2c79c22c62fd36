"""A model in one line."""

import copy
from collections.abc import Mapping
from typing import Any

from bayeslin._columns.formula.grammar import Bar
from bayeslin._estimators.protocol import _Estimator
from bayeslin._fitting.group_terms import INTERCEPT
from bayeslin._models.bayesian import BayesianRegression
from bayeslin._models.conformal.estimator import Conformal
from bayeslin._models.hierarchical import HierarchicalRegression
from bayeslin._models.least_squares import LeastSquares
from bayeslin._models.online.regression import OnlineRegression
from bayeslin._models.online.sources import fit_stream
from bayeslin._persist.state import Stored
from bayeslin._results.formula import Formula
from bayeslin._scan.plans import Plan

_SETTLE_THE_FAMILY = ("family", "link", "power", "trials", "noise_variance", "noise_scale")
_OF_OTHER_MODELS = {
    **dict.fromkeys(
        ("absorb", "cluster", "covariance", "lags"), "Use BayesianRegression or LeastSquares"
    ),
    "instruments": "Use LeastSquares",
    "priors": "Use BayesianRegression or HierarchicalRegression",
    **dict.fromkeys(
        ("groups", "by"),
        "Add a group term such as (1 | g), or pass a bl.PerGroup as the model, with groups",
    ),
}


def fit(formula: str | Formula, source: object, model: Any = None, **options: Any) -> Any:
    """Fit a formula on a table of any size, and return the model. It needs the ``formula`` extra.

    The formula travels with the model, also when that is saved, so predictions take plain rows.

    Parameters
    ----------
    formula : str or Formula
        Such as ``"log(price) ~ s(carat) + cut * depth + (1 + depth | shop)"``.
    source : path, frame, Arrow stream, or an iterable of paths or frames
        Whatever `scan` reads, which includes Dask and Spark frames.
    model : estimator, optional
        A copy of it is fitted. By default it is `BayesianRegression`, `HierarchicalRegression`
        if the formula has a group term, or `LeastSquares` with ``instruments``.
        A new `OnlineRegression` is run over the rows in order.
        With no model and no ``family``, a target of booleans, of two labels, or of only 0 and 1 is
        binomial. Nothing else is guessed.
    **options
        The model's parameters, such as ``family``, and the options of its ``fit_source``, such as
        ``weight`` and ``missing``.

    Examples
    --------
    >>> import pandas as pd
    >>> x = np.linspace(0, 6, 200)
    >>> rows = pd.DataFrame({"x": x, "y": np.sin(x) + 0.1 * np.cos(100 * x)})
    >>> model = bl.fit("y ~ s(x)", rows)
    >>> model.predict({"x": [1.57, 4.71]}).round(1)
    array([ 1., -1.])
    """
    plan = Plan.of(formula)
    if isinstance(model, OnlineRegression):
        return fit_stream(plan, source, model, options)
    if model is None and options.get("instruments") is not None:
        model = LeastSquares()
    guesses = model is None and may_guess(options)
    if model is None:
        model = HierarchicalRegression() if plan.parsed.bars else BayesianRegression()
    return fit_plan(plan, source, model, options, guesses=guesses)


def fit_plan(
    plan: Plan, source: object, model: Any, options: dict[str, Any], *, guesses: bool
) -> Any:
    """Fit a copy of a batch model. If it `guesses`, a yes/no target makes it binomial."""
    if not isinstance(model, _Estimator):
        kind = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        advice = (". Give the formula to its OnlineRegression, and use run") * (
            isinstance(model, Stored) and hasattr(model, "run")
        )
        raise TypeError(
            f"model must be an estimator of bayeslin, such as bl.Ridge(), not {kind}{advice}"
        )
    model = _blank_copy(model, plan, options)
    inner = model.model if isinstance(model, Conformal) else model
    for name in sorted(options.keys() & _OF_OTHER_MODELS.keys() - {*getattr(inner, "_roles", ())}):
        raise TypeError(f"{type(inner).__name__} takes no {name}. {_OF_OTHER_MODELS[name]}")
    if plan.parsed.bars:
        options["groups"] = _set_groups(inner, plan, options)
    if guesses:
        return model._fit_source(source, None, options | {"formula": plan}, guesses=True)
    return model.fit_source(source, None, formula=plan, **options)


def may_guess(options: dict[str, Any]) -> bool:
    """Say whether the options leave open that the target is a yes or a no."""
    is_stated = any(options.get(name) is not None for name in _SETTLE_THE_FAMILY)
    return not is_stated and options.get("noise") in (None, "auto", "constant")


def _blank_copy(model: Any, plan: Plan, options: dict[str, Any]) -> Any:
    """With the formula's intercept, and with the parameters that it takes out of `options`."""
    params = model.get_params(deep=False)
    given = {name: options.pop(name) for name in params if name in options}
    for name, value in (params | given).items():
        if isinstance(value, _Estimator):
            value = _blank_copy(value, plan, options)
        elif not (value is None or type(value) in (str, int, float, bool)):
            value = copy.deepcopy(value)
        params[name] = value
    if not plan.has_intercept and "fit_intercept" in params.keys() - given.keys():
        params["fit_intercept"] = False
    return type(model)(**params)


def _set_groups(model: Any, plan: Plan, options: dict[str, Any]) -> list[Any]:
    """Give the model the slopes that vary, and return its ``groups``."""
    if not isinstance(model, HierarchicalRegression):
        raise TypeError(
            f"a group term needs HierarchicalRegression, not {type(model).__name__}. Or write the "
            "factor as a plain term"
        )
    if "groups" in options or model.varying is not None:
        raise ValueError("the formula's group terms set groups and varying: leave those out")
    if isinstance(model.covariance, Mapping):
        raise ValueError("the formula's group terms set covariance: leave that out")
    factors: dict[tuple[str, ...], list[Bar]] = {}
    for bar in plan.parsed.bars:
        factors.setdefault(bar.keys, []).append(bar)
    fixed = [plan.parsed.atoms[term[0]] for term in plan.terms if len(term) == 1]
    varying, covariance = {}, {}
    for keys, bars in factors.items():
        name, slopes = ":".join(keys), [node for bar in bars for node in dict.fromkeys(bar.slopes)]
        if sum(bar.has_intercept for bar in bars) > 1:
            raise ValueError(
                f"two group terms of {name} have the intercept. Write 0 + in all but one, as in "
                "(1 | g) + (0 + x | g)"
            )
        for node in slopes:
            if slopes.count(node) > 1:
                raise ValueError(f"two group terms of {name} have the slope of {node.name}")
            if node not in fixed and not plan.parsed.has_dot:
                raise ValueError(
                    f"the slope of {node.name} varies by {name} about the population's, so the "
                    f"formula needs the term {node.text()} too"
                )
        varying[name] = [node.name for node in slopes]
        covariance[name] = _covariance_of(bars, model.covariance)
    model.varying = varying
    forms = list(covariance.values())
    is_shared = isinstance(forms[0], str) and forms.count(forms[0]) == len(forms)
    model.covariance = forms[0] if is_shared else covariance
    return [keys if len(keys) > 1 else keys[0] for keys in factors]


def _covariance_of(bars: list[Bar], default: object) -> Any:
    """Return the `covariance` of one factor, given its group terms."""
    if len(bars) == 1 and bars[0].has_intercept:
        return "diagonal" if bars[0].is_diagonal else default
    blocks: list[Any] = []
    for bar in bars:
        effects = [INTERCEPT] if bar.has_intercept else []
        effects += [node.name for node in dict.fromkeys(bar.slopes)]
        blocks += effects if bar.is_diagonal or default == "diagonal" else [effects]
    return blocks
