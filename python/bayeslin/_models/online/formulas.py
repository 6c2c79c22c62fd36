"""A stream's formula. A stream has no pass to learn in, so its terms must need none."""

from typing import Any

import numpy as np

from bayeslin._columns.frames import Frame, Where, frame_of
from bayeslin._columns.gaps import missing_rows
from bayeslin._columns.inputs import read_chunk
from bayeslin._columns.meanings import as_first_read, refuse_identifiers
from bayeslin._columns.schema import CATEGORY, FeatureSet, Schema
from bayeslin._columns.tables import needs_names
from bayeslin._models.online.settings import Settings
from bayeslin._scan.plans import Plan

_ONE_PASS = "a stream sees each row only once"


def stream_plan(formula: object) -> Plan:
    """Return the plan of a formula, or raise if a stream cannot fit it."""
    plan = Plan.of(formula)
    if len(plan.parsed.targets) > 1:
        raise ValueError("a stream takes one target, but the formula has more")
    if plan.parsed.bars:
        raise ValueError(
            "a stream cannot learn the variances of a group term. Use OnlinePerGroup, perhaps "
            "with from_hierarchical"
        )
    if plan.parsed.offsets:
        raise ValueError(
            "a stream takes no offset. For an exposure, give each row's rate as y, and the "
            "exposure as its weight"
        )
    if splines := plan.parsed.smooth_names:
        raise ValueError(
            f"a stream cannot learn the smoothness of {splines[0]}. Fit the history with "
            "bayeslin.fit, and carry on from it with OnlineRegression.from_posterior"
        )
    plan.require_taught(_ONE_PASS)
    return plan


def first_features(table: Any, settings: Settings, name: str) -> FeatureSet | None:
    """Return the features that the first rows give the formula, or None if each row has a gap."""
    if not isinstance(table, Frame):
        raise needs_names(name)
    plan, rules = Plan.of(settings.formula), settings.rules
    targets = plan.parsed.target_columns
    names = (
        [each for each in table.data_names if each not in targets]
        if plan.takes_rest
        else plan.inputs
    )
    if plan.takes_rest:
        refuse_identifiers(table, {*targets, *plan.named}, rules, name)
    columns, preparation = as_first_read(table.read(names, name), rules, Where(name))
    if (missing_rows(columns, table.n_rows) & settings.skips).all():
        return None
    plan = plan.resolved(columns, {*table.names} - {*names} | {*targets}, rules, name)
    plan.require_taught(_ONE_PASS)
    schema = Schema(plan.features(rules).prepared(preparation))
    if not any(column.kind == CATEGORY for column in schema.features.columns):
        return schema.features
    rows, y = frame_of(columns, table.n_rows), np.zeros(table.n_rows)
    return read_chunk(
        rows, y, None, schema, may_grow=True, rules=settings.table_rules
    ).schema.features
