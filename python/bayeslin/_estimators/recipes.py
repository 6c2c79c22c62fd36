"""How a model was fitted with a formula, so that scikit-learn's copies can be fitted alike."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bayeslin._base.libraries import frame_kind
from bayeslin._columns.formula.nodes import COLUMN
from bayeslin._columns.frames import as_frame
from bayeslin._columns.labels import paired
from bayeslin._columns.rules import table_rules
from bayeslin._persist.state import State, require_intact
from bayeslin._scan.plans import Plan


def _plain(value: Any) -> Any:
    """Return an option as it can be saved. The names of a joint factor stay a tuple."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return value.item() if isinstance(value, np.generic) else value
    return [tuple(each) if isinstance(each, list | tuple) else _plain(each) for each in value]


class Recipe(NamedTuple):
    formula: str
    options: dict[str, Any]  # of fit_source
    is_followed: bool = False  # by `fit`, as it is in a copy

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Recipe | None":
        """Return the recipe of a fit that has succeeded with these options, if it had a formula."""
        if options.get("formula") is None:
            return None
        given = {name: value for name, value in options.items() if value is not None}
        others = {
            name: _plain(given[name]) for name in sorted(given.keys() - {"formula", "levels"})
        }
        if declared := table_rules(levels=given.get("levels")).declared:
            others["levels"] = {column.name: list(column.levels) for column in declared}
        return cls(Plan.of(options["formula"]).parsed.text, others)

    def table(self, X: Any, y: object) -> Any:
        """Return the rows with the columns of the left side, which `y` may supply."""
        if not (frame := as_frame(X, "X")):
            raise TypeError(
                f"this model has a formula, so X must be a frame, not {type(X).__name__}"
            )
        parsed = Plan.of(self.formula).parsed
        if not (absent := [name for name in parsed.target_columns if name not in frame.names]):
            return X
        is_one_column = len(parsed.targets) == 1 and parsed.targets[0].kind == COLUMN
        if y is None or not is_one_column or frame_kind(X) != "pandas":
            raise ValueError(
                f"X must have the column {absent[0]!r}, which the formula's left side uses"
            )
        y = paired(X, y, "y")
        return X.assign(**{absent[0]: getattr(y, "array", y)})

    def state(self) -> State:
        return self._asdict()

    @classmethod
    def from_state(cls, state: State) -> "Recipe":
        recipe = cls(**state)
        require_intact([*map(type, recipe)] == [str, dict, bool], "the formula")
        return recipe
