"""The one place that decides whether a fit goes back to the rows for precise moments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from bayeslin._results.moments import NamedMoments
from bayeslin._scan.source import Source

Result = TypeVar("Result")


@dataclass(slots=True)
class Draft(Generic[Result]):
    """A fit from moments, as far as knowing whether they held enough digits.

    A draft may be thrown away, so warnings and further passes belong in `finish`. That is given the
    rows if they can be read again, and otherwise None.
    """

    wants_precise: bool
    finish: Callable[[Source | None], Result]


def solve(
    rows: Source, draft_of: Callable[[NamedMoments], Draft[Result]]
) -> tuple[NamedMoments, Result]:
    """Fit from plain moments, or from precise ones if those are wanted and can be had."""
    moments = rows.moments(precise=rows.starts_precise)
    draft = draft_of(moments)
    if draft.wants_precise and not moments.core.precise and rows.can_repeat:
        del draft  # with its d x d matrices
        moments = rows.moments(precise=True)
        draft = draft_of(moments)
    return moments, draft.finish(rows if rows.can_repeat else None)
