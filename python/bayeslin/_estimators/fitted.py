"""All that an estimator has learned."""

from collections.abc import Callable
from typing import Any, NamedTuple

from bayeslin._columns.schema import Schema
from bayeslin._persist.state import State, require_intact
from bayeslin._results.fit import Fit
from bayeslin._results.moments import NamedMoments


class Fitted(NamedTuple):
    """It is replaced whole, so a failed call changes nothing."""

    schema: Schema  # of the rows as they were read, with every level of a categorical
    moments: NamedMoments | None  # what partial_fit continues from
    result: Fit | None  # None after partial_fit, until it is first read
    unsolved_params: dict[str, Any] | None = None  # the parameters as partial_fit found them
    n_dropped: int = 0
    n_passes: int = 0

    def holds_rows(self) -> bool:
        return any(part.holds_rows() for part in (self.moments, self.result) if part)

    def state(self, result_state: Callable[[Fit], object]) -> State:
        return {
            "schema": self.schema.state(),
            "totals": self.moments and self.moments.state(),
            "result": self.result and result_state(self.result),
            "unsolved_params": self.unsolved_params,
            "n_dropped": self.n_dropped,
            "n_passes": self.n_passes,
        }

    @classmethod
    def from_state(
        cls, state: State, restore_result: Callable[[Any, Schema], Fit], defaults: dict[str, Any]
    ) -> "Fitted":
        """`defaults` are the estimator's, and stand in for parameters that are newer."""
        schema, n_dropped = Schema.from_state(state["schema"]), state["n_dropped"]
        params = None if state["unsolved_params"] is None else defaults | state["unsolved_params"]
        moments = None if state["totals"] is None else NamedMoments.from_state(state["totals"])
        result = None if state["result"] is None else restore_result(state["result"], schema)
        can_solve = moments and params and params.keys() == defaults.keys()
        require_intact(result or can_solve, "the fit")
        require_intact(not moments or moments.schema == schema, "the list of columns")
        require_intact(type(n_dropped) is int and n_dropped >= 0, "the count of dropped rows")
        require_intact(type(state["n_passes"]) is int, "the count of passes")
        return cls(schema, moments, result, params, n_dropped, state["n_passes"])
