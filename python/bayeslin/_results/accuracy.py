"""Refusing a fit that has lost its digits."""

from collections.abc import Sequence
from operator import attrgetter

from bayeslin import _core
from bayeslin._base.errors import ConditioningWarning, warn
from bayeslin._base.messages import Message, Option

_USE_PRECISE = Message(
    "Use ", Option("precise", "precise=True"), " for the moments, or fit on the rows themselves"
)
SMALL_RESIDUALS = Message(
    "the residuals are too small for plain moments to measure, so the noise is unknown. ",
    _USE_PRECISE,
)
_trusts_coef = attrgetter("trusts_coef")


def check_digits(
    accuracies: Sequence[_core.Accuracy], *, precise: bool, has_errors: bool = True
) -> None:
    """Refuse coefficients that may have fewer than five correct digits.

    Precise moments lose no more than the rounding of the rows themselves, which the standard errors
    cover. So a fit that has those is kept.
    """
    if all(map(_trusts_coef, accuracies)):
        return
    problem = (
        "the features are so nearly dependent that the coefficients may have fewer than five "
        "correct digits. "
    )
    if not precise:
        raise ValueError(Message(problem, _USE_PRECISE))
    problem += "Remove the nearly redundant columns, or penalise them more"
    if not has_errors:
        raise ValueError(problem)
    warn(problem, ConditioningWarning)
