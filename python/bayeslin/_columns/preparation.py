"""What is done to a table's columns before they become features. A model remembers it."""

import math
from typing import Any, NamedTuple

from bayeslin._columns.text.notation import PLAIN, Notation
from bayeslin._persist.state import State, require_intact

MISSING_LEVEL = "(missing)"  # the level that `missing="impute"` gives to a categorical's gaps


def flag_name(column: str) -> str:
    """Return the name of the indicator of a column's gaps."""
    return f"missing({column})"


class Preparation(NamedTuple):
    notation: Notation = PLAIN
    left_out: tuple[tuple[str, str], ...] = ()  # default features that are not used, and why
    fills: tuple[tuple[str, float], ...] | None = None  # each number's mean, if gaps are imputed
    flagged: tuple[str, ...] = ()  # the columns whose gaps have an indicator
    # A target's labels for 0 and then for 1. They are text, or a classifier's two numbers.
    labels: tuple[Any, ...] = ()

    @property
    def changes_numbers(self) -> bool:
        return self.fills is not None or bool(self.notation.missing_values)

    def joined(self, other: "Preparation") -> "Preparation":
        if other is self or other == self:
            return self
        if (self.fills, self.flagged) != (other.fills, other.flagged):
            raise ValueError(
                "the two sides did not fill their gaps with the same means. Scan all the rows at "
                "once, or pass the first scan's .formula to the second"
            )
        left_out = tuple((dict(self.left_out) | dict(other.left_out)).items())
        return self._replace(notation=self.notation.joined(other.notation), left_out=left_out)

    def state(self) -> State:
        return {
            "notation": self.notation.state(),
            "left_out": [list(pair) for pair in self.left_out],
            "fills": None if self.fills is None else [list(pair) for pair in self.fills],
            "flagged": list(self.flagged),
            "labels": list(self.labels),
        }

    @classmethod
    def from_state(cls, state: State) -> "Preparation":
        left_out, flagged = dict(state["left_out"]), tuple(state["flagged"])
        fills, labels = dict(state["fills"] or ()), tuple(state["labels"])
        require_intact(
            all(type(text) is str for text in (*left_out, *left_out.values(), *fills))
            and {*map(type, labels)} in (set(), {str}, {int}, {float}, {bool})
            and len(set(labels)) == len(labels) <= 2
            and all(type(mean) is float and math.isfinite(mean) for mean in fills.values())
            and fills.keys() >= set(flagged),
            "the preparation of the columns",
        )
        filled = None if state["fills"] is None else tuple(fills.items())
        return cls(
            Notation.from_state(state["notation"]), tuple(left_out.items()), filled, flagged, labels
        )


AS_GIVEN = Preparation()
