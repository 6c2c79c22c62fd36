"""What an estimator does for its outcome, around any way to fit: offsets, labels and guesses."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayeslin._columns.chunks import Chunk
from bayeslin._columns.roles import columns_in, layout_in
from bayeslin._estimators.fitted import Fitted
from bayeslin._results.family import FittedFamily, Likelihood
from bayeslin._scan.held import HeldRows
from bayeslin._scan.source import Source

_FIRST_LOOK = 16  # rows, which are enough to rule most targets out


def fit_outcome(
    fit_rows: Callable[[Any], Fitted],
    likelihood: Likelihood,
    roles: Mapping[str, Any],
    source: Source,
) -> Fitted:
    """Fit, and note where the offset and the trials came from. `roles` are the user's own."""
    if likelihood.is_gaussian:
        if "trials" in roles:
            raise ValueError('trials needs family="binomial"')
        if "offset" not in roles and not (source.plan and source.plan.parsed.offsets):
            return fit_rows(source)
    source.subtract_offset(likelihood.is_gaussian)
    schema, _, fit, *_ = fit_rows(source)
    assert fit
    columns = {
        role: _column_of(role, roles[role]) for role in ("offset", "trials") if role in roles
    }
    family = (fit.family or FittedFamily(likelihood))._replace(columns=columns)
    return Fitted(schema, None, fit._replace(family=family))


def _column_of(role: str, given: object) -> str:
    layout = None if isinstance(given, np.ndarray) else layout_in(given)
    return columns_in(layout)[0] if layout else role


class _OtherOutcomeError(Exception):
    """A chunk's target is not of the kind that the fit took it for."""


def is_yes_or_no(chunk: Chunk) -> bool:
    if chunk.schema.n_targets != 1:
        return False
    y = chunk.y_parts[0][0]
    return all(((part == 0) | (part == 1)).all() for part in (y[:_FIRST_LOOK], y))


def _expect_numbers(chunk: Chunk) -> None:
    if is_yes_or_no(chunk):
        raise _OtherOutcomeError


def _expect_yes_or_no(chunk: Chunk) -> None:
    if not is_yes_or_no(chunk):
        raise _OtherOutcomeError


def fit_guessing(
    fit_as: Callable[[bool, Source], Fitted], source: Source, weight_kind: str
) -> Fitted:
    """Fit as a binomial if every y is a yes or a no. Other targets cost no pass more."""
    if source.chunk:
        return fit_as(is_yes_or_no(source.chunk), source)
    if not source.can_repeat:
        return _guess_in_one_pass(fit_as, source, weight_kind)
    for is_binomial, watcher in ((False, _expect_numbers), (True, _expect_yes_or_no)):
        source.watch(watcher)
        try:
            return fit_as(is_binomial, source)
        except _OtherOutcomeError:
            continue
    source.watch(None)
    return fit_as(False, source)


def _guess_in_one_pass(
    fit_as: Callable[[bool, Source], Fitted], source: Source, weight_kind: str
) -> Fitted:
    """Hold the rows for as long as they are yes or no, beside the pass of a Gaussian fit."""
    held: HeldRows | None = HeldRows()

    def watch(chunk: Chunk) -> None:
        nonlocal held
        if held and is_yes_or_no(chunk):
            held.add(chunk)
        else:
            held = None

    source.watch(watch)
    try:
        fitted = fit_as(False, source)
    except ValueError:
        if not (held and source.n_passes and source.n_seen > source.n_dropped):
            raise
    return fit_as(True, held.as_source(source, weight_kind)) if held else fitted
