"""The formula that a fit or a scan carries."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin._base.arguments import Floats, flag
from bayeslin._base.arrays import real_array
from bayeslin._base.labelled import axis_labels
from bayeslin._columns.formula.design import Design, Learned
from bayeslin._columns.formula.evaluation import Evaluation
from bayeslin._columns.formula.nodes import COLUMN, NEGATIVE, Node
from bayeslin._columns.frames import Where, frame_of
from bayeslin._columns.inputs import read_features
from bayeslin._columns.schema import FeatureSet
from bayeslin._columns.targets import targets_in
from bayeslin._persist.state import State, Stored, require_intact
from bayeslin._results.forecast import Forecast, transformed

_INVERSES: Mapping[str, Callable[[Floats], Floats]] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda z: 10.0**z,
    "log1p": np.expm1,
    "exp": lambda z: np.log(np.maximum(z, 0)),
    "sqrt": lambda z: np.maximum(z, 0) ** 2,
    "I": lambda z: z,
    NEGATIVE: np.negative,
}


class Formula(Stored):
    """A formula, with the knots, centres and levels that it has learned. Immutable.

    It comes from a model's ``formula_``, or from the ``formula`` of moments, and ``str`` gives its
    text. Given in place of text to `fit` or `scan`, it learns nothing anew, so the moments add.

    Examples
    --------
    >>> import pandas as pd
    >>> rents = pd.DataFrame({"area": [20, 40, 60, 80], "rent": [410, 790, 1220, 1580]})
    >>> model = bl.fit("log(rent) ~ log(area)", rents, bl.LeastSquares())
    >>> model.formula_.original_scale(model.predict({"area": 50})).round(-1)
    array([1000.])
    """

    _features: FeatureSet
    _design: Design

    def __init__(self) -> None:
        raise TypeError("a Formula comes from a model's formula_. To fit one, pass its text to fit")

    def __str__(self) -> str:
        return self._design.parsed.text

    def __repr__(self) -> str:
        return f"<Formula {str(self)!r}>"

    def design_matrix(self, X: object, *, as_frame: bool = False) -> Any:
        """Return the features of these rows: a column for each coefficient but the intercept.

        Parameters
        ----------
        X : frame, dict, or list of dicts
            Rows with the columns that the right side names.
        as_frame : bool
            Return a pandas frame, labelled by X's rows and the coefficients, and not an array.
        """
        matrix = read_features(X, self._features).x.to_array()
        if not flag(as_frame, "as_frame"):
            return matrix
        import pandas

        index = axis_labels(X, 0) if getattr(X, "ndim", 0) == 2 else None
        return pandas.DataFrame(matrix, index, self._features.coef_names)

    def target(self, X: object) -> Floats:
        """Return the left side for these rows, which is the y that a model's methods take.

        Parameters
        ----------
        X : frame, dict, or list of dicts
            Rows with the columns that the left side names.
        """
        return targets_in(X, self._features)

    def original_scale(self, values: ArrayLike | tuple[ArrayLike, ArrayLike] | Forecast) -> Any:
        """Undo the left side's transform, as for forecasts of ``log(y)``.

        Parameters
        ----------
        values : array, (lower, upper) or Forecast
            A forecast gets the mean of y, which is what to add up, and its median. Its std becomes
            NaN. An interval keeps its probability. An array is undone value by value, so the
            result of ``predict`` becomes a median.
        """
        if isinstance(values, Forecast):
            return transformed(values, self.original_scale)
        if isinstance(values, tuple) and len(values) == 2:
            lower, upper = (self.original_scale(np.asarray(end)) for end in values)
            return np.minimum(lower, upper), np.maximum(lower, upper)
        array, targets = (
            real_array(values, "values").astype(np.float64),
            self._design.parsed.targets,
        )
        if len(targets) > 1 and array.shape[-1:] != (len(targets),):
            raise ValueError(f"values must have a column for each of the {len(targets)} targets")
        columns = np.moveaxis(array, -1, 0) if len(targets) > 1 else [array]
        with np.errstate(all="ignore"):
            undone = [
                _undone(node, column, self._design.learned)
                for node, column in zip(targets, columns, strict=True)
            ]
        return np.stack(undone, axis=-1) if len(targets) > 1 else undone[0]

    def _state(self) -> State:
        return {"features": self._features.state()}

    def _restore(self, state: State) -> None:
        self._features = FeatureSet.from_state(state["features"])
        require_intact(design := self._features.design, "the formula")
        assert design
        self._design = design


def formula_of(features: FeatureSet) -> Formula:
    if not features.design:
        raise AttributeError("there is no formula: these rows were not read with one")
    formula = Formula.__new__(Formula)
    formula._features, formula._design = features, features.design
    return formula


def _undone(node: Node, z: Floats, learned: Learned) -> Floats:
    """Return the column's values at which `node` has the values z."""
    kind, inner = node.kind, [arg for arg in node.args if arg.columns]
    if kind == COLUMN:
        return z
    if kind in _INVERSES:
        return _undone(inner[0], _INVERSES[kind](z), learned)
    if kind in ("center", "scale"):
        mean, deviation = learned[node]
        return _undone(inner[0], mean + z * (deviation if kind == "scale" else 1), learned)
    if len(inner) == 1 and kind in ("+", "-", "*", "/"):
        is_first = inner[0] is node.args[0]
        c = Evaluation(frame_of({}, 0), Where(), {}, {}, {}).numbers(node.args[is_first])
        if kind in "+-":
            return _undone(
                inner[0], z - c if kind == "+" else z + c if is_first else c - z, learned
            )
        if c and (kind == "*" or is_first):
            return _undone(inner[0], z / c if kind == "*" else z * c, learned)
    raise ValueError(
        f"{node.name} cannot be undone. That takes logarithms, exp, sqrt, center, scale, shifts "
        "and multiples, of one column"
    )
