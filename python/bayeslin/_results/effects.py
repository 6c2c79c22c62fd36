"""Average effects and marginal means, with their errors by the delta method."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats, flag, number
from bayeslin._columns.formula.nodes import COLUMN
from bayeslin._columns.schema import level_text, missing_column
from bayeslin._columns.text.notation import TextOptions, name_list
from bayeslin._results.absorbed import AbsorbedEstimate
from bayeslin._results.constrained import Constraints
from bayeslin._results.fit import PER_GROUP, Fit
from bayeslin._results.frames_of import for_each_frame
from bayeslin._results.inference import Inference, critical_t
from bayeslin._results.segments import SegmentSums
from bayeslin._results.table import _Answers
from bayeslin._results.variable import Variable, labels_of


class Question(NamedTuple):
    """The arguments of `effects` or of `means`."""

    is_of_means: bool
    variable: object
    by: object
    level: float
    anytime: bool
    at: object
    weight: str | None
    relative: bool = False
    baseline: object = None


class Layout(NamedTuple):
    """What the rows of a result stand for. Each segment has a row for each of `levels`."""

    variable: str
    levels: Sequence[str]  # it is empty for a slope
    baseline: str | None
    by: Sequence[str]
    segments: Sequence[tuple[Any, ...]]
    is_relative: bool


class Effects(_Answers):
    """Average effects or marginal means. It prints as a table, and renders in notebooks.

    With k targets, each array has a leading axis of length k.

    Attributes
    ----------
    names : ndarray of str
        A number's name for its slope, and ``column=level`` for a level.
    estimate, stderr, lower, upper, dof : ndarray
    p_value, p_positive : ndarray
        The two-sided p-value against zero, and the chance that the true value is above zero.
    level : float

    Examples
    --------
    >>> rows = {"arm": ["A", "A", "A", "B", "B", "B"]}
    >>> model = bl.LeastSquares().fit(rows, [9.0, 10.0, 11.0, 11.0, 12.0, 13.0])
    >>> lift = model.effects("arm", rows, relative=True)
    >>> lift.names.tolist(), lift.estimate.round(2), lift.p_positive.round(2)
    (['arm=B'], array([0.2]), array([0.96]))
    """

    def __init__(
        self,
        fit: Fit,
        question: Question,
        layout: Layout,
        names: Sequence[str],
        found: Sequence[Inference],
        notes: Sequence[str],
    ) -> None:
        self.layout, self.level, self._count = layout, question.level, len(names)
        self.is_of_means = question.is_of_means
        segments = {
            f"by {name}": [str(each[j]) for each in layout.segments for _ in names]
            for j, name in enumerate(layout.by)
        }
        title = "Relative effects on" if layout.is_relative else "Effects on"
        super().__init__(
            "Means of" if question.is_of_means else title,
            fit.schema,
            list(names) * len(layout.segments),
            [segments | each._asdict() for each in found],
            question.level,
            notes,
        )
        self.target = self._targets[0]
        self.estimate, self.stderr, self.lower, self.upper = map(
            self._column, Inference._fields[:4]
        )
        self.dof, self.p_value, self.p_positive = map(self._column, Inference._fields[4:])

    def to_frame(self) -> Any:
        """Return the table as a pandas frame, indexed by any target, any segment, and the name."""
        import pandas

        frame, by = super().to_frame(), self.layout.by
        if not by:
            return frame
        rows = [each for each in self.layout.segments for _ in range(self._count)] * len(
            self._blocks
        )
        index = frame.index.to_frame(index=False)
        for j, name in enumerate(by):
            index.insert(
                index.shape[1] - 1, name, [each[j] for each in rows], allow_duplicates=True
            )
        return frame[list(Inference._fields)].set_axis(pandas.MultiIndex.from_frame(index))


_FROM_THE_FILE = TextOptions()


def answer(
    fit: Fit, question: Question, data: object, text: TextOptions = _FROM_THE_FILE
) -> Effects:
    _check(fit, question)
    variable = Variable(fit, question.variable)
    by = [] if question.by is None else list(dict.fromkeys(name_list(question.by, "by")))
    values = variable.levels() if question.at is None else variable.values(question.at)
    if values and len(values.array) < 2 and not question.is_of_means:
        raise ValueError(f"an effect needs two values of {variable.name} to compare")
    sums = SegmentSums(fit, variable, values, by, question.weight)
    weights = [question.weight] if question.weight else []
    for_each_frame(fit, data, sums.add, numbers=weights, keys=by, text=text)
    segments, means, places = sums.means()

    levels, baseline = ([] if sums.is_slope else labels_of(sums.values)), None
    if sums.is_slope and (question.is_of_means or question.baseline is not None):
        raise ValueError(f"{variable.name} is a number, so list some of its values in at")
    tops, bottoms = (means, means) if question.is_of_means else (means[:, 1:], means[:, :1])
    if levels and not question.is_of_means:
        baseline = levels[0] if question.baseline is None else level_text(question.baseline)
        if baseline not in levels and not isinstance(question.baseline, str):  # True, or a date
            (baseline,) = labels_of(variable.values([question.baseline]))
        if baseline not in levels:
            raise missing_column(baseline, levels, variable.name, kind="level")
        bottoms = means[:, [place := levels.index(baseline)]]
        tops, levels = (
            np.delete(means, place, axis=1) - bottoms,
            levels[:place] + levels[place + 1 :],
        )
    bottoms = np.broadcast_to(bottoms, tops.shape).reshape(-1, tops.shape[-1])
    of_groups = partial(sums.shares.errors, places.repeat(tops.shape[1])) if sums.shares else None
    found = [
        _Sums(fit, question, t, of_groups).inference(tops.reshape(bottoms.shape), bottoms, variable)
        for t in range(fit.schema.n_targets)
    ]
    names = [f"{variable.name}={level}" for level in levels]
    if not (values or question.is_of_means) and baseline in (None, "0"):
        names = [variable.name]  # as the summary names it
    layout = Layout(variable.name, levels, baseline, by, segments, question.relative)
    return Effects(fit, question, layout, names, found, _notes(fit, question, layout, sums))


def _check(fit: Fit, question: Question) -> None:
    number(question.level, "level", above=0, below=1)
    if not isinstance(question.weight, str | None):
        raise TypeError(
            f"weight must be the name of a column, not {type(question.weight).__name__}"
        )
    if fit.method == PER_GROUP:
        raise TypeError("PerGroup has a fit for each group. Ask one of them, as in model[key]")
    if fit.estimate.has_covariance:
        fit.looks(question.anytime)
    design = fit.schema.features.design
    for node in design.parsed.targets if flag(question.relative, "relative") and design else ():
        if node.kind != COLUMN and node.kind != "I":
            raise ValueError(
                f"a ratio of means of {node.name} is not a relative change of {node.columns[0]}. "
                'Fit the column itself, perhaps with family="gamma" or "poisson"'
            )


def _notes(fit: Fit, question: Question, layout: Layout, sums: SegmentSums) -> list[str]:
    averaged = f"averaged over {sums.n_rows:,} {'row' if sums.n_rows == 1 else 'rows'}"
    if question.is_of_means:
        notes = [f"Forecasts, {averaged}."]
    elif layout.baseline is None:
        notes = [f"The slope, {averaged}."]
    else:
        notes = [f"Against {layout.variable}={layout.baseline}, {averaged}."]
    if sums.n_left_out:
        notes.append(f"Rows with no forecast were left out: {sums.n_left_out:,}.")
    if question.anytime:
        notes.append("The intervals and p-values hold however often you look.")
    return notes + ([f"Errors: {fit.errors}"] if fit.errors else [])


class _Sums:
    """Reads one target's estimates and errors from the vectors that `BlockSums` describes."""

    def __init__(
        self,
        fit: Fit,
        question: Question,
        target: int,
        of_groups: Callable[[Floats, Floats], Floats] | None,
    ) -> None:
        self._fit, self._question, self._target, self._of_groups = fit, question, target, of_groups

    def _estimates(self, sums: Floats) -> Floats:
        return sums[:, self._target] + sums[:, self._fit.schema.n_targets + self._target]

    def _errors(self, sums: Floats) -> tuple[Floats, Floats]:
        """Return the weights of the parameters in each sum, and its standard error."""
        dense, width = self._fit.dense, self._fit.schema.features.width
        part, gradients = dense.posteriors[self._target], sums[:, 2 * self._fit.schema.n_targets :]
        rows, variances = gradients[:, 1 - dense.has_intercept : 1 + width], np.zeros(len(sums))
        if isinstance(dense, AbsorbedEstimate):
            of_levels = np.delete(gradients, np.s_[1 : 1 + width], axis=1)
            if of_levels.any():
                through = dense.absorbed.core.weighted_levels(of_levels.T).T
                rows, variances = rows - through[:, :-1], part.noise_variance * through[:, -1]
        of_rows = part.contrasts(rows)[:, 1] if rows.size else np.zeros(len(rows))
        if self._of_groups:
            return rows, self._of_groups(gradients, of_rows)
        return rows, np.hypot(of_rows, np.sqrt(variances))

    def inference(self, tops: Floats, bottoms: Floats, variable: Variable) -> Inference:
        fit, question = self._fit, self._question
        estimates, sizes = self._estimates(tops), np.abs(self._estimates(bottoms))
        if question.relative and not sizes.all():
            raise ValueError("the baseline's mean is zero, so there is no relative effect")
        if not fit.estimate.has_covariance:
            estimates = estimates / sizes if question.relative else estimates
            return Inference(estimates, *np.full((6, len(estimates)), np.nan))
        rows, errors = self._errors(tops)
        found = fit.infer(
            rows, np.array([estimates, errors]), self._target, question.level, question.anytime
        )
        if question.is_of_means:
            return found if fit.is_gaussian else self._within_range(found)
        if isinstance(fit.region, Constraints) and variable.n_terms == 1 and not fit.is_gaussian:
            found = (
                _on_one_side(found) if {*variable.places} <= {*fit.region.core.features} else found
            )
        return self._relative(found, tops, bottoms) if question.relative else found

    def _within_range(self, found: Inference) -> Inference:
        """Take the interval on the scale of a logit or a logarithm, so that it stays possible."""
        mean, is_chance = found.estimate, self._fit.takes("trials")
        with np.errstate(all="ignore"):
            spread = mean * (1 - mean) if is_chance else mean
            factors = np.exp((np.array([found.lower, found.upper]) - mean) / spread)
            lower, upper = 1 / (1 + (1 - mean) / (mean * factors)) if is_chance else mean * factors
        return found._replace(lower=lower, upper=upper)

    def _relative(self, found: Inference, tops: Floats, bottoms: Floats) -> Inference:
        """The interval is Fieller's, so it holds zero just when the effect's own does."""
        bottoms = bottoms * np.sign(self._estimates(bottoms))[:, np.newaxis]
        sizes, errors = self._estimates(bottoms), self._errors(bottoms)[1]
        ratios = found.estimate / sizes
        misses = tops - ratios[:, np.newaxis] * bottoms
        of_misses, of_both = self._errors(misses)[1], self._errors(misses + bottoms)[1]
        ends = np.array([found.lower, found.upper]) / sizes
        if not self._fit.region:
            bars = critical_t(
                found.dof, self._question.level, self._fit.looks(self._question.anytime)
            )
            for k, deviations in enumerate(np.column_stack([of_misses, of_both, errors])):
                variances = (deviations**2).reshape(3, 1, 1)
                bounds = -np.inf, np.inf
                if np.isfinite(deviations.sum() + bars[k]):
                    bounds = _core.Ratio(np.zeros(1), sizes[[k]], *variances).bounds(bars[k] ** 2)
                ends[:, k] = ratios[k] + np.array(bounds)
        return found._replace(
            estimate=ratios, stderr=of_misses / sizes, lower=ends[0], upper=ends[1]
        )


def _on_one_side(found: Inference) -> Inference:
    """A link makes an effect nonlinear, so the delta method can stray over its bound at zero."""
    is_positive = found.estimate > 0
    return found._replace(
        lower=np.where(is_positive, np.maximum(found.lower, 0), found.lower),
        upper=np.where(is_positive, found.upper, np.minimum(found.upper, 0)),
    )
