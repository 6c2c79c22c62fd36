"""A table of a fit's coefficients."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayeslin._base.arguments import Floats, read_only
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._results.contrasts import Rebased
from bayeslin._results.curves import curves_of
from bayeslin._results.inference import Inference
from bayeslin._results.intervals import interval, two_sided_p
from bayeslin._results.layout import Block
from bayeslin._results.table import _Table, headed

_MOST_LISTED = 20


class Uncertainty(NamedTuple):
    """What a summary needs for intervals, from a model that has them."""

    stderr: Floats
    dof: ArrayLike  # for each target, or if it has the shape of `stderr`, for each coefficient
    level: float
    with_p_values: bool = False


class Summary(_Table):
    """A fit's coefficients and their uncertainty. It prints as a table, and renders in notebooks.

    The intercept comes first. With k targets, each array has a leading axis of length k.

    These arrays hold the rows of the table. It shows each level of a categorical as its difference
    from the first, as least squares does, though a Bayesian fit's ``coef_`` has every level. It
    leaves out a spline's coefficients, and gives its effective degrees of freedom above.

    Attributes
    ----------
    names : ndarray of str
    coef, stderr, lower, upper : ndarray
        Each estimate, its standard error or posterior standard deviation, and its interval.
    p_value : ndarray or None
        Two-sided, against zero. For least squares only.
    level : float
    redundant : list of str
        Columns that are constant, or combinations of the others, where nothing else pins them down.

    Examples
    --------
    >>> summary = bl.LeastSquares().fit([[0], [1], [2], [3]], [1.1, 2.9, 5.2, 6.8]).summary()
    >>> summary.names.tolist(), summary.coef.round(2)
    (['intercept', 'x0'], array([1.09, 1.94]))
    """

    def __init__(
        self,
        title: str,
        schema: Schema,
        names: Sequence[str],
        coef: Floats,
        facts: Sequence[dict[str, float]],
        *,
        uncertainty: Uncertainty | None = None,
        shown: Rebased | None = None,
        redundant: Sequence[str] = (),
        notes: Sequence[str] = (),
        more: Mapping[str, Floats] | None = None,
        exact: Inference | None = None,  # of the rows that are shown, if those are not Student-t
    ) -> None:
        # Models make summaries, and users only read them. `facts` has an entry for each target.
        self.redundant = list(redundant)
        columns = _columns(coef, uncertainty) | dict(more or {})
        features = shown.features if shown else schema.features
        self._baselines = features.baselines
        if shown and uncertainty:
            names = [names[j] for j in shown.places]
            dof = columns["dof"][..., shown.places] if "dof" in columns else uncertainty.dof
            values, stderr = shown.coef, shown.stderr
            if schema.is_vector:
                values, stderr = values[0], stderr[0]
            dof = dof if shown.dof is None else shown.dof
            columns = _columns(values, uncertainty._replace(stderr=stderr, dof=dof))
        if exact:
            shape = columns["coef"].shape
            for key in columns.keys() & {"lower", "upper", "p_value"}:
                columns[key] = getattr(exact, key).reshape(shape)
        if curves := curves_of(features):
            all_names = features.coef_names
            hidden = {all_names[j] for curve in curves for j in curve.block}
            kept = [j for j, name in enumerate(names) if name not in hidden]
            names = [names[j] for j in kept]
            columns = {key: column[..., kept] for key, column in columns.items()}
        self.names = np.array(names, dtype=object)
        self.coef = read_only(columns["coef"])
        self.stderr: Any = columns.get("stderr")
        self.lower: Any = columns.get("lower")
        self.upper: Any = columns.get("upper")
        self.p_value: Floats | None = columns.get("p_value")
        self.level: Any = uncertainty.level if uncertainty else None
        baseline = _baseline_column(features, names)
        self._notes = list(notes)
        if left_out := [f"{name} ({reason})" for name, reason in features.left_out.items()]:
            self._notes.append(f"Left out: {', '.join(left_out)}")
        self._targets: Sequence[str] = schema.target_names or [
            f"target {t}" for t in range(len(facts))
        ]
        self._is_vector = schema.is_vector
        is_named = schema.target_names or not schema.is_vector
        self._blocks = [
            Block(
                f"{title} of {target}" if is_named else title,
                about,
                names,
                {key: np.atleast_2d(column)[t] for key, column in columns.items()} | baseline,
            )
            for t, (target, about) in enumerate(zip(self._targets, facts, strict=True))
        ]

    @property
    def facts(self) -> dict[str, Any]:
        """The figures above the table, such as ``"n"`` and ``"R²"``, by name."""
        return {
            name: value
            if self._is_vector
            else np.array([block.facts[name] for block in self._blocks])
            for name, value in self._blocks[0].facts.items()
        }

    @property
    def notes(self) -> list[str]:
        """The lines below the table that describe the fit."""
        return list(self._notes)

    @property
    def baselines(self) -> dict[str, str]:
        """The level that the table compares the others with, for each categorical that has one."""
        return dict(self._baselines)

    def _page(self, *, is_whole: bool) -> tuple[list[Block], list[str]]:
        most_listed = None if is_whole else _MOST_LISTED
        blocks = [headed(block, self.level, is_whole=is_whole) for block in self._blocks]
        notes, see_all = [], ". to_string() shows them all"
        if hidden := len(self._blocks[0].names) - len(blocks[0].names):
            notes.append(f"... and {hidden} more coefficients{see_all}")
        baselines = [f"{name}={level}" for name, level in self.baselines.items()]
        for label, names in (("Baseline levels", baselines), ("Redundant columns", self.redundant)):
            if listed := names[:most_listed]:
                n_more = len(names) - len(listed)
                more = f" and {n_more} more{see_all}" if n_more else ""
                notes.append(f"{label}: {', '.join(listed)}{more}")
        return blocks, notes + self._notes


def _baseline_column(features: FeatureSet, names: Sequence[str]) -> dict[str, list[str]]:
    """Return the column that says which level each row is compared with, if any is."""
    baselines = {
        f"{name}={level}": column.levels[0]
        for column in features.columns
        if column.drops_first
        for name, level in column.keys
    }
    return {"baseline": [baselines.get(name, "") for name in names]} if baselines else {}


def _columns(coef: Floats, uncertainty: Uncertainty | None) -> dict[str, Floats]:
    if not uncertainty:
        return {"coef": coef}
    stderr, dof = uncertainty.stderr, np.asarray(uncertainty.dof)
    is_by_coefficient = dof.shape == np.shape(stderr)
    dof = dof if is_by_coefficient else dof[..., np.newaxis]
    lower, upper = interval(coef, stderr, dof, uncertainty.level)
    columns = {"coef": coef, "stderr": stderr, "lower": lower, "upper": upper}
    if uncertainty.with_p_values:
        columns["p_value"] = two_sided_p(coef, stderr, dof)
    return columns | ({"dof": dof} if is_by_coefficient else {})
