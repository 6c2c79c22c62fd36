"""The passes that fit a model of the noise. Each ends in a weighted fit of the usual kind.

The rounds run on a sample of the rows, which is all of them unless they are very many. Passes over
all the rows then finish the fit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from bayeslin import _core
from bayeslin._base.errors import BayeslinWarning, ConvergenceWarning, warn

_VARYING_ROUNDS = 5  # where the mean is not a line, more make the intervals worse
_LEAST_MOVE = 0.1  # of the mean, in deviations of the noise: a smaller one leaves the residuals be
_MOST_STUDENT_ROUNDS = 300
_MOST_STUDENT_PASSES = 40
# In standard errors: the last step on the whole of a sample, on a part, and over all the rows.
_SETTLED, _NEAR, _SETTLED_IN_PASSES = 1e-4, 0.1, 0.2
_FEWEST_DOF = 5  # to judge the noise's shape from

Result = tuple[_core.Posterior, _core.Noise]


class Target(NamedTuple):
    """What the fit of one target's noise needs."""

    gaussian: _core.Posterior  # under constant noise
    precise: bool  # whether that needed precise moments
    sample: _core.Data
    is_whole: bool
    total: Callable[[Callable[[_core.Data], Any]], Any]  # one pass, for a sum over all the rows
    solve: Callable[[_core.Moments, float | None], _core.Posterior]  # at a noise variance, if given


class _Total(NamedTuple):
    moments: _core.Moments

    def __add__(self, other: Any) -> Any:
        return _Total(self.moments.merged(other.moments))


def fit_varying(target: Target) -> Result:
    posterior, noise, sample = target.gaussian, _core.Noise(), target.sample
    if posterior.dof < _FEWEST_DOF:
        return posterior, noise.measured(sample, posterior)

    def fit(total: Callable[..., _Total], precise: bool = target.precise) -> _core.Posterior:
        sums = total(lambda data: _Total(_core.accumulate(noise.scaled(data), precise)))
        fitted = target.solve(sums.moments, None)
        return fit(total, True) if fitted.accuracy.wants_more_digits and not precise else fitted

    for _ in range(_VARYING_ROUNDS):
        noise = noise.refitted(sample, posterior)
        before, posterior = posterior, fit(lambda of: of(sample))
        if noise.move(sample, before, posterior) < _LEAST_MOVE:
            break
    posterior = posterior if target.is_whole else fit(target.total)
    return posterior, noise.measured(sample, posterior)


def fit_student(target: Target) -> Result:
    fit, precise = _core.StudentFit(target.gaussian), target.precise
    if target.gaussian.dof < _FEWEST_DOF:
        return fit.result()

    def sums_of(data: _core.Data) -> _core.StudentSums:
        return fit.sums(data, precise)

    def settle(total: Callable[..., _core.StudentSums], shortest: float, most: int) -> bool:
        nonlocal precise
        for _ in range(most):
            sums = total(sums_of)
            posterior = target.solve(sums.moments, fit.variance)
            if posterior.accuracy.wants_more_digits and not precise:
                precise = True
            elif fit.step(sums, posterior) < shortest:
                return True
        return False

    shortest = _SETTLED if target.is_whole else _NEAR
    is_settled = settle(lambda of: of(target.sample), shortest, _MOST_STUDENT_ROUNDS)
    if not target.is_whole:
        is_settled = settle(target.total, _SETTLED_IN_PASSES, _MOST_STUDENT_PASSES)
    posterior, noise = fit.result()
    if fit.has_collapsed and noise.scale > 1e3 * fit.variance**0.5:
        warn(
            'most rows lie exactly on the fit, so noise="student" finds no scale, and takes the '
            "mean size of the residuals instead. For intervals, wrap the model in Conformal",
            BayeslinWarning,
        )
    elif not is_settled:
        warn(
            'the fit under noise="student" had not settled when it stopped. The rows may follow '
            "more than one line: look at them with diagnose and plot.residuals",
            ConvergenceWarning,
        )
    return posterior, noise
