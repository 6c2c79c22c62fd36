"""Warnings that a fit has lost digits."""

from collections.abc import Sequence
from operator import attrgetter

from bayeslin import _core
from bayeslin._base.errors import ConditioningWarning, warn
from bayeslin._base.messages import Message, Option

_USE_PRECISE = Message(
    "Use ", Option("precise", "Moments(precise=True)"), ", or fit on the rows themselves"
)
_trusts_coef = attrgetter("trusts_coef")


def warn_if_inaccurate(accuracies: Sequence[_core.Accuracy], *, precise: bool) -> None:
    if all(map(_trusts_coef, accuracies)):
        return
    advice = (
        "Remove the nearly redundant columns, or penalise them more" if precise else _USE_PRECISE
    )
    warn(
        Message(
            "the features are so nearly dependent that the coefficients may have fewer than five "
            "correct digits. ",
            advice,
        ),
        ConditioningWarning,
    )


def warn_of_small_residuals() -> None:
    warn(
        Message(
            "the residuals are too small for plain moments to measure, so the noise variance is "
            "only an upper bound. ",
            _USE_PRECISE,
        ),
        ConditioningWarning,
    )
