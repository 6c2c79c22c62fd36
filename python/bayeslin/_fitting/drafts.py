"""The one place that decides whether a fit goes back to the rows for precise moments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from bayeslin._results.digits import as_precise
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
    if not rows.can_repeat:
        return moments, solve_moments(moments, draft_of)
    draft = draft_of(moments)
    if draft.wants_precise and not moments.core.precise:
        del draft  # with its d x d matrices
        moments = rows.moments(precise=True)
        draft = draft_of(moments)
    return moments, draft.finish(rows)


def solve_moments(
    moments: NamedMoments, draft_of: Callable[[NamedMoments], Draft[Result]]
) -> Result:
    """Fit from moments alone.

    Plain moments can be sound and their solve not, as with large means and no intercept. They are
    then put in the precise form.
    """
    draft = draft_of(moments)
    lacks_digits = draft.wants_precise and not moments.core.precise
    if lacks_digits and (core := as_precise(moments.core, moments.schema.features)):
        draft = draft_of(moments._replace(core=core))
    return draft.finish(None)
