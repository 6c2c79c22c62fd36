"""All that the state in an old file or pickle needs, to be read by this release.

`MIGRATIONS` maps a class's name to its changes, each under the format that brought it. A state gets
the changes of its class and of the class's bases, format by format, and bases first. Only a state
of an earlier format is migrated, so one that should have a field and lacks it is still refused.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from bayeslin import _core

State = dict[str, Any]
Migration = Callable[[State], State]


def inside(*path: str, then: Migration) -> Migration:
    """Apply a migration to the part of the state that these keys lead to, unless that is None."""

    def migrate(state: State) -> State:
        if not path:
            return then(state)
        part = state.get(path[0])
        return state if part is None else state | {path[0]: inside(*path[1:], then=then)(part)}

    return migrate


def added(*path: str, **defaults: object) -> Migration:
    """Give new fields their defaults, in the part of the state that these keys lead to."""
    return inside(*path, then=lambda part: defaults | part)


def in_turn(*migrations: Migration) -> Migration:
    return lambda state: reduce(lambda state, migrate: migrate(state), migrations, state)


# Format 2 added the levels that have no weight, or were declared, to every set of features.


def _features_2(*path: str) -> Migration:
    return added(*path, weightless=[], fixed=[])


# Format 3 gave every model's result the one layout of a Fit.

_PLAIN_FIT: State = {
    "moments": None,
    "stream_prior": None,
    "noise": "constant",
    "noises": [],
    "shapes": [],
    "errors": None,
    "learns_prior": False,
    "family": None,
    "stated_prior": None,
    "details": {},
    "unseen": "raise",
    "missing": "raise",
}


def _result_3(convert: Callable[[State, State, State], State]) -> Migration:
    """Replace an estimator's result by `convert(result, fitted, params)`."""

    def migrate(state: State) -> State:
        if (fitted := state["fitted"]) is None or fitted["result"] is None:
            return state
        result = convert(fitted["result"], fitted, state["params"])
        return state | {"fitted": fitted | {"result": result}}

    return migrate


def _state_of(posterior: Any) -> State:
    """A nested Posterior has been restored already, so its state has the present layout."""
    state: State = posterior.__getstate__()["state"]
    return state


def _bayesian_3(result: State, fitted: State, params: State) -> State:
    return _state_of(result["posterior"]) | {"stated_prior": result["stated_prior"]}


def _unsolved_3(params: State) -> State:
    """Rows from partial_fit that were not solved yet get the learned prior of their release."""
    return params | {"prior_precision": "evidence"} if params["prior_precision"] is None else params


def _least_squares_3(result: State, fitted: State, params: State) -> State:
    state = _state_of(result["posterior"]) | {"method": "least-squares", "errors": result["errors"]}
    if result["absorbed"] is None:
        return state
    return state | {"absorbed": result["absorbed"] | {"spreads_new_levels": False}}


def _average_3(result: State, fitted: State, params: State) -> State:
    details = {"subsets": result["subsets"]}
    return _state_of(result["posterior"]) | {"method": "average", "details": details}


def _point_3(result: State, fitted: State, params: State) -> State:
    profile = fitted["profile"]
    if fitted["totals"] is not None:
        found = _core.Profile.of_moments(_core.Moments.from_state(fitted["totals"]["core"]))
        profile = [found.weight, found.mean, found.deviation]
    point = {
        "coef": result["coef"],
        "intercept": result["intercept"],
        "has_intercept": bool(params.get("fit_intercept", True) or result["intercept"].any()),
        "profile": profile,
    }
    parts = {"schema": fitted["schema"], "point": point, "details": result["details"]}
    return _PLAIN_FIT | parts | {"method": "point"}


def _mixed_3(result: State, fitted: State, params: State) -> State:
    sizes = [
        len(factor[2]) for factor in _core.HierarchicalFit.from_state(result["core"]).factors()
    ]
    is_diagonal = result.get("diagonal") is True
    groups = {
        "core": result["core"],
        "factors": [factor | {"has_intercept": True} for factor in result["factors"]],
        "n_variances": sum(size if is_diagonal else size * (size + 1) // 2 for size in sizes),
    }
    return _PLAIN_FIT | {
        "schema": fitted["schema"] | {"features": result["features"]},
        "method": {True: "reml", False: "ml"}[result["restricted"]],
        "groups": groups,
    }


_STREAM_OPTIONS_2 = added(
    "options",
    clock_half_life=0.0,
    clock_window=0.0,
    missing="raise",
    grow=False,
    unseen="raise",
    levels=[],
    max_levels=1000,
    max_features=1000,
)

MIGRATIONS: dict[str, dict[int, Migration]] = {
    "Moments": {2: in_turn(added(files=[]), _features_2("totals", "schema", "features"))},
    "Posterior": {
        2: in_turn(
            added(unseen="raise", missing="raise", noise="constant", noises=[]),
            _features_2("schema", "features"),
        ),
        3: added(**_PLAIN_FIT, method="bayes"),
    },
    "ActiveLearner": {2: _features_2("encoding")},
    "OnlineRegression": {
        2: in_turn(_features_2("encoding"), _STREAM_OPTIONS_2, added(progress=None))
    },
    "OnlineConformal": {3: added(ticks_a_second=10**6)},
    "_Estimator": {
        2: in_turn(
            added("fitted", n_dropped=0, profile=None),
            _features_2("fitted", "schema", "features"),
            _features_2("fitted", "totals", "schema", "features"),
        ),
        3: added("fitted", n_passes=0),
    },
    "BayesianRegression": {
        3: in_turn(_result_3(_bayesian_3), inside("fitted", "unsolved_params", then=_unsolved_3))
    },
    "LeastSquares": {
        2: added("fitted", "result", absorbed=None, errors=None),
        3: _result_3(_least_squares_3),
    },
    "ModelAverage": {3: _result_3(_average_3)},
    "HierarchicalRegression": {3: _result_3(_mixed_3)},
    "_PointEstimator": {3: _result_3(_point_3)},
}
