"""A lasso path under a family, by proximal Newton steps. Each step is a Gaussian lasso.

The objective is deviance / 2n + alpha x the penalty. On tall rows, a pass for the curvature costs
far more than one for the gradient, and one pass gives the gradients of many points. So several
penalties are solved side by side, under a curvature that is renewed only when it slows them down.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._models.lasso.family_rows import FamilyRows, Point

_NO_FEATURE = 1e100  # a penalty that keeps every penalised feature out
_TOGETHER, _JOINING = 16, 5  # penalties: in one pass, and new in each
_LEAST_DEVIANCE = 1e-6  # for each row, that a gap is taken relative to
_MOST_STEPS = 500  # for each penalty
_SLOW = 0.05  # a squared step that is over this share of the one before asks for a new curvature
_MOST_SURPRISE = 1.9  # of the squared step. Below 2, the objective has fallen
_ROUNDING, _SHORT_STEP = 1e-13, 1e-3  # of the loss
_NOT_CONVERGED = (
    "the lasso has not converged. Raise alpha, tol or max_iter, or look for an offset or a feature "
    "of a huge size"
)


class Solution(NamedTuple):
    point: Point
    gap: float  # how far the last step lowered the objective, relative to that with no feature
    steps: int


class FamilyPath(NamedTuple):
    """It reads as the core's LassoPath does."""

    solutions: list[Solution]

    @property
    def points(self) -> Floats:
        return np.array([solution.point for solution in self.solutions])

    def unpack(self, coef: Floats) -> tuple[Floats, Floats, list[int]]:
        points, (_, gaps, steps) = self.points, zip(*self.solutions, strict=True)
        coef[:] = points[:, :-1]
        return points[:, -1], np.array(gaps), list(steps)

    def worst_gap(self) -> float:
        return max(solution.gap for solution in self.solutions)


def _minimisers(
    problem: _core.LassoProblem, penalties: list[float], options: _core.LassoOptions, start: Point
) -> tuple[Floats, float]:
    """Return the points that minimise a quadratic, and their worst gap. A penalty is n x alpha."""
    points = np.zeros((len(penalties), len(start)))
    alphas = np.minimum(np.divide(penalties, problem.profile().weight), _NO_FEATURE)
    points[:, -1], gaps, _ = problem.path(0, alphas, options, start[:-1]).unpack(points)
    return points, gaps.max()


class _Curvature:
    """The working moments at one point. A `gradient` is about their centre."""

    def __init__(self, rows: FamilyRows, point: Point, has_intercept: bool) -> None:
        self.point, self._has_intercept = point, has_intercept
        self._moments = rows.moments(point)[0]
        self.centre, self._scatter = self._moments.mean()[:-1], self._moments.scatter()[:-1, :-1]

    def _level(self, point: Point) -> float:
        return float(point[-1] + self.centre @ point[:-1])

    def problem_at(self, point: Point, gradient: Floats) -> _core.LassoProblem:
        moments = _core.moments_at(self._moments, self._level(point), point[:-1], gradient)
        return _core.LassoProblem.from_moments(moments, self._has_intercept)

    def judge(self, step: Point, gradient: Floats) -> tuple[float, float]:
        """Return a step's square in units of the loss, and the loss above which it went too far."""
        slopes, level = step[:-1], self._level(step)
        size = float(slopes @ self._scatter @ slopes) + self._moments.weight * level**2
        gain = 2 * (gradient[1] * level + gradient[2:] @ slopes)
        return size, gradient[0] - gain + _MOST_SURPRISE * size


@dataclass
class _Search:
    """One penalty on its way. `trial` is the point that the next pass looks at."""

    penalty: float
    trial: Point
    last: tuple[Point, float] | None = None  # where the step to `trial` began, and the loss there
    allowed: float = math.inf  # the most loss at `trial`
    size: float = math.inf  # the square of that step
    steps: int = 0
    is_slow: bool = False
    solution: Solution | None = None

    @property
    def best(self) -> Point:
        """A point whose loss is known to be sound, or that only a short step leads to."""
        assert self.last
        return self.trial if self.size < _SHORT_STEP * abs(self.last[1]) else self.last[0]

    def step(
        self,
        curvature: _Curvature,
        gradient: Floats,
        options: _core.LassoOptions,
        scale: float,
        tolerance: float,
    ) -> _core.LassoProblem | None:
        """Go on from `trial` and return the quadratic there, or go half way back."""
        point, self.steps = self.trial, self.steps + 1
        if self.last and not gradient[0] <= self.allowed + _ROUNDING * scale:
            self.trial, self.allowed = (point + self.last[0]) / 2, (self.allowed + self.last[1]) / 2
            self.size, self.is_slow = math.inf, True
            return None
        problem = curvature.problem_at(point, gradient)
        (self.trial,), inner = _minimisers(problem, [self.penalty], options, point)
        size, self.allowed = curvature.judge(self.trial - point, gradient)
        self.is_slow = size > _SLOW * self.size
        # A short step shows that the end is near only if the curvature is about right.
        is_sure = point is curvature.point or (self.size < math.inf and size < self.size / 4)
        if size < scale * (tolerance if is_sure else tolerance / 1000):
            self.solution = Solution(self.trial, max(size / scale, inner), self.steps)
        self.last, self.size = (point, gradient[0]), size
        return problem

    def follower(
        self, penalty: float, trial: Point, curvature: _Curvature, gradient: Floats
    ) -> "_Search":
        """Return the search of a smaller penalty, which steps from this one's last point."""
        assert self.last
        size, allowed = curvature.judge(trial - self.last[0], gradient)
        return _Search(penalty, trial, self.last, allowed, size)


class FamilyProblem:
    """It answers what the core's LassoProblem does, for one target."""

    def __init__(self, rows: FamilyRows, has_intercept: bool) -> None:
        self._rows, self._has_intercept = rows, has_intercept
        census, likelihood = rows.census, rows.likelihood
        if has_intercept:
            census.require_events(likelihood)
        self._n, self._profile = census.totals.trials, rows.profile()
        self._unit = census.mean if likelihood.link == "inverse" else 1.0  # of η, as a factor
        self._constant = np.zeros(rows.width + 1)
        self._constant[-1] = census.constant(likelihood) if has_intercept else 0
        null_deviance = rows.mean_deviances(self._constant[np.newaxis])[0] * self._n
        self._scale = max(null_deviance, _LEAST_DEVIANCE * self._n)
        if not math.isfinite(self._scale):
            raise ValueError("the likelihood overflows with no features. Look at the offset")
        self._nulls: dict[_core.LassoOptions, tuple[Point, _core.LassoProblem, float]] = {}

    def profile(self) -> _core.Profile:
        return self._profile

    def _scaled(self, options: _core.LassoOptions) -> _core.LassoOptions:
        return options.with_deviations(self._profile.deviation)

    def _null(self, options: _core.LassoOptions) -> tuple[Point, _core.LassoProblem, float]:
        """Return the fit with no penalised feature, its working problem, and their W / n."""
        if options not in self._nulls:
            exact = self._follow(np.array([_NO_FEATURE]), options, self._constant, _ROUNDING)
            point = exact[0].point
            if self._rows.held:
                data = self._rows.working(point, point)[0]
                problem = _core.LassoProblem.from_rows(data, self._has_intercept)
            else:
                moments = self._rows.moments(point)[0]
                problem = _core.LassoProblem.from_moments(moments, self._has_intercept)
            self._nulls[options] = point, problem, problem.profile().weight / self._n
        return self._nulls[options]

    def largest_alpha(self, target: int, options: _core.LassoOptions) -> float:
        _, problem, share = self._null(options)
        return problem.largest_alpha(0, self._scaled(options)) * share

    def grid(self, target: int, options: _core.LassoOptions, count: int, eps: float) -> Floats:
        _, problem, share = self._null(options)
        return problem.grid(0, self._scaled(options), count, eps) * share

    def path(
        self, target: int, alphas: Floats, options: _core.LassoOptions, start: Floats
    ) -> FamilyPath:
        point = self._nulls[options][0] if options in self._nulls else self._constant
        tolerance = max(options.tolerance, _ROUNDING)
        path = FamilyPath(self._follow(alphas, options, point, tolerance))
        if path.worst_gap() > tolerance:
            raise ValueError(_NOT_CONVERGED)
        return path

    def _follow(
        self, alphas: Floats, options: _core.LassoOptions, start: Point, tolerance: float
    ) -> list[Solution]:
        follow = self._one_by_one if self._rows.held else self._side_by_side
        return follow(alphas.tolist(), self._scaled(options), start, tolerance)

    def _one_by_one(
        self, alphas: list[float], options: _core.LassoOptions, point: Point, tolerance: float
    ) -> list[Solution]:
        solutions, (data, _) = [], self._rows.working(point, point)
        for alpha in alphas:
            for steps in range(1, _MOST_STEPS):
                problem = _core.LassoProblem.from_rows(data, self._has_intercept)
                (trial,), inner = _minimisers(problem, [alpha * self._n], options, point)
                data, sums = self._rows.working(trial, point)
                gap = abs(sums.step) / self._scale
                while sums.overshot(self._unit, is_newton=True):
                    trial = (trial + point) / 2
                    data, sums = self._rows.working(trial, point)
                point = trial
                if gap < tolerance:
                    solutions.append(Solution(point, max(gap, inner), steps))
                    break
            else:
                raise ValueError(_NOT_CONVERGED)
        return solutions

    def _side_by_side(
        self, alphas: list[float], options: _core.LassoOptions, start: Point, tolerance: float
    ) -> list[Solution]:
        searches = [_Search(alphas[0] * self._n, start)]
        curvature = _Curvature(self._rows, start, self._has_intercept)
        while active := [search for search in searches if not search.solution]:
            gradients = self._rows.gradients([search.trial for search in active], curvature.centre)
            for search, gradient in zip(active, gradients, strict=True):
                problem = search.step(curvature, gradient, options, self._scale, tolerance)
            room = _TOGETHER - sum(not search.solution for search in searches)
            waiting = [alpha * self._n for alpha in alphas[len(searches) :][: min(room, _JOINING)]]
            if waiting and problem and (latest := active[-1]) is searches[-1]:
                trials = _minimisers(problem, waiting, options, latest.trial)[0]
                for penalty, trial in zip(waiting, trials, strict=True):
                    searches.append(latest.follower(penalty, trial, curvature, gradients[-1]))
            if active[0].steps > _MOST_STEPS:
                raise ValueError(_NOT_CONVERGED)
            if slow := [search for search in active if search.is_slow and not search.solution]:
                # A penalty that has been waiting long gets Newton's own steps.
                chosen = slow[0 if slow[0].steps > _TOGETHER else len(slow) // 2]
                curvature = _Curvature(self._rows, chosen.best, self._has_intercept)
        return [search.solution for search in searches if search.solution]
