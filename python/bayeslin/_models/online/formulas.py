"""A stream's rows under a formula. With no pass to learn in, its terms must need none."""

from typing import Any, NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._columns.frame_rows import _TYPICAL, Where, frame_parts
from bayeslin._columns.frames import Frame, frame_of
from bayeslin._columns.gaps import Mask, missing_rows
from bayeslin._columns.inputs import _needs_names, _with_weights
from bayeslin._columns.rules import Rules
from bayeslin._columns.schema import FeatureSet, missing_column
from bayeslin._columns.tables import by_labels
from bayeslin._models.online.settings import Settings
from bayeslin._scan.plans import Plan

ONE_PASS = "a stream sees each row only once"


def stream_plan(formula: object) -> Plan:
    plan = Plan.of(formula)
    if len(plan.parsed.targets) > 1:
        raise ValueError("a stream takes one target, but the formula has more")
    if plan.parsed.bars:
        raise ValueError(
            "a stream cannot learn the variances of a group term. Use OnlinePerGroup, perhaps "
            "with from_hierarchical"
        )
    for name in (node.name for node in plan.parsed.atoms if node.kind == "s"):
        raise ValueError(
            f"a stream cannot learn the smoothness of {name}. Fit the history with bayeslin.fit, "
            "and carry on from it with OnlineRegression.from_posterior"
        )
    plan.require_taught(ONE_PASS)
    return plan


class TermRows(NamedTuple):
    rows: _core.Rows
    features: FeatureSet  # of no width if these are the first rows, and none can be used
    blank: Mask | None  # rows with a gap
    lacking: Mask | None  # rows whose level has no feature


def term_rows(
    X: Any, known: FeatureSet | None, settings: Settings, weights: object, name: str
) -> TermRows:
    """The first rows say what the columns are, and name the levels that were not declared."""
    plan = None if known else Plan.of(settings.formula)
    names = known.names if known else None if not plan or plan.takes_rest else plan.inputs
    if not isinstance(table := by_labels(X, names, name), Frame):
        raise _needs_names(name)
    table = table if weights is None else _with_weights(table, weights, fixes_levels=False)
    if names is None:
        names = [
            own for own in table.data_names if not plan or own not in plan.parsed.target_columns
        ]
    for own in set(names).difference(table.names):
        raise missing_column(own, table.names, name)
    columns = {own: table.column(table.names.index(own)) for own in names}
    n_rows, rules = table.n_rows, settings.rules
    blank = missing_rows(columns, n_rows) & settings.skips
    kept: Any = np.flatnonzero(~blank) if blank.any() else slice(None)
    if blank.all():
        features = known or FeatureSet(0)
        nothing = [(np.broadcast_to(0.0, (n_rows, features.width)), None)]
        return TermRows(_core.Rows(name, n_rows, nothing, [], 0), features, blank, None)
    columns = {own: values.take(kept) for own, values in columns.items()}
    own_weights = None if table.weights is None else table.weights[kept]
    frame = frame_of(columns, n_rows - int(blank.sum()), own_weights)
    where = Where(name, lambda row: f"row {np.flatnonzero(~blank)[row]}")
    averages = rules.unseen == "average"
    parts, features, lacking = frame_parts(
        frame._replace(is_forecast=not plan),
        _first_features(plan, frame, {*table.names} - {*names}, rules, name) if plan else known,
        where,
        may_grow=averages or bool(plan),
        rules=rules,
    )
    is_lacking = np.zeros(n_rows, dtype=bool)
    for j, rows in lacking.items():
        is_lacking[kept] |= rows
        if averages:
            codes, count = parts[j]
            parts[j] = np.where(rows, np.int32(_TYPICAL), codes), np.full(count, -1 / count)
    if blank.any():  # such a row is neither forecast nor learned, so any other can stand in
        places = np.maximum(np.cumsum(~blank) - 1, 0)
        parts = [(array[places], kind) for array, kind in parts]
    return TermRows(
        _core.Rows(name, n_rows, parts, features.coef_names, 0),
        features,
        blank if blank.any() else None,
        is_lacking if lacking else None,
    )


def _first_features(
    plan: Plan, frame: Frame, taken: set[str], rules: Rules, name: str
) -> FeatureSet:
    columns = {own: frame.column(j) for j, own in enumerate(frame.names)}
    plan = plan.resolved(columns, taken | {*plan.parsed.target_columns}, rules, name)
    plan.require_taught(ONE_PASS)
    return plan.features(rules)
