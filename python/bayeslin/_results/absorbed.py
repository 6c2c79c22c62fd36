"""An estimate beside absorbed factors, which have a fixed effect for each level."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.messages import Message, Option
from bayeslin._columns.keys import UNSEEN, Keys
from bayeslin._columns.rules import Rules
from bayeslin._columns.schema import Schema
from bayeslin._persist.state import State, require_intact
from bayeslin._results.estimates import DenseEstimate, Prediction, Query
from bayeslin._results.factors import factor_name

_TO_AVERAGE = Message("To take it for a typical level, set ", Option("unseen"), ' to "average"')


class AbsorbedFactors(NamedTuple):
    """The core's fits on the levels, with the keys of each factor in the core's order.

    A factor's name is the names of its columns, joined by colons.
    """

    core: _core.Absorbed
    keys: dict[str, Keys]
    has_intercept: bool  # otherwise the first factor's effects hold it
    spreads_new_levels: bool = True  # a new level's forecast allows for how the levels differ

    def state(self) -> State:
        keys = [factor.state() for factor in self.keys.values()]
        flags = {"has_intercept": self.has_intercept, "spreads_new_levels": self.spreads_new_levels}
        return {"core": self.core.state(), "keys": keys} | flags

    @classmethod
    def from_state(cls, state: State, schema: Schema) -> "AbsorbedFactors":
        core = _core.Absorbed.from_state(state["core"])
        keys = {":".join(factor.names): factor for factor in map(Keys.from_state, state["keys"])}
        shape = schema.features.width, schema.n_targets, [*map(len, keys.values())]
        require_intact((core.features, core.targets, core.sizes) == shape, "the list of factors")
        flags = state["has_intercept"], state["spreads_new_levels"]
        require_intact(all(type(flag) is bool for flag in flags), "the absorbed factors")
        return cls(core, keys, *flags)


class AbsorbedEstimate(DenseEstimate):
    """The posteriors are those of the slopes alone, fitted on the moments within the levels."""

    role = "absorb"
    sparse_form = None

    def __init__(self, posteriors: Sequence[_core.Posterior], absorbed: AbsorbedFactors) -> None:
        super().__init__(posteriors)
        self.absorbed, self.factors = absorbed, absorbed.keys
        self.n_absorbed = absorbed.core.rank

    def _constants(self) -> list[float]:
        return [self.absorbed.core.intercept(part, t) for t, part in enumerate(self.posteriors)]

    def intercept(self) -> list[float]:
        return self._constants() if self.absorbed.has_intercept else [0.0] * len(self.posteriors)

    def effects(self) -> dict[str, Floats]:
        """Return each factor's effects, with a row for each target."""
        core, keys, has_intercept, _ = self.absorbed
        by_target = [core.effects(part, t) for t, part in enumerate(self.posteriors)]
        by_factor = [np.array(effects) for effects in zip(*by_target, strict=True)]
        if not has_intercept:
            by_factor[0] += np.array(self._constants())[:, np.newaxis]
        return dict(zip(map(factor_name, keys), by_factor, strict=True))

    def _forecast(
        self, query: Query, *, stds: bool, noise: bool = False, leverages: bool = False
    ) -> tuple[Floats, Floats]:
        rows = query.chunk.x
        return self.absorbed.core.forecast(
            self.posteriors, rows, query.codes, stds, noise, leverages
        )

    def means(self, query: Query) -> Floats:
        return self._forecast(query, stds=False)[0]

    def predict(self, query: Query, include_noise: bool) -> Prediction:
        means, stds = self._forecast(query, stds=True, noise=include_noise)
        for place, codes in enumerate(query.codes if self.absorbed.spreads_new_levels else ()):
            if codes.min(initial=0) == UNSEEN:
                is_new = codes == UNSEEN
                stds[is_new] = np.hypot(stds[is_new], self._spreads[place])
        return Prediction(means, stds, self.dof())

    @cached_property
    def _spreads(self) -> list[Floats]:
        """The deviation between each factor's levels, for each target. One level shows none."""
        return [
            effects.std(axis=1, ddof=1) if effects.shape[1] > 1 else np.full(len(effects), np.inf)
            for effects in self.effects().values()
        ]

    def shifts_of_new_levels(self, query: Query) -> Floats | float:
        """Return what takes a new level from the effects' weighted mean to their plain one."""
        if all(codes.min(initial=0) != UNSEEN for codes in query.codes):
            return 0.0
        means = [effects.mean() for effects in self.absorbed.core.effects(self.posteriors[0], 0)]
        shifts = (np.column_stack(query.codes) == UNSEEN) @ np.array(means)
        return query.chunk.with_gaps(shifts)[:, np.newaxis]

    def undetermined(self, query: Query) -> None:
        """The core has made such means NaN already."""

    def leverages(self, query: Query) -> Floats:
        return self._forecast(query, stds=True, leverages=True)[1]

    def profile(self, moments: _core.Moments | None) -> _core.Profile:
        """The moments hold only what the levels leave of each feature."""
        return self.absorbed.core.profile()

    def new_level_advice(self, rules: Rules) -> str | None:
        return None if rules.unseen == "average" else _TO_AVERAGE

    def notes(self, names: Sequence[str]) -> list[str]:
        sizes = [
            f"{factor_name(name)} ({len(keys):,} levels)" for name, keys in self.factors.items()
        ]
        notes = [f"Absorbed: {', '.join(sizes)}"]
        if self.absorbed.core.estimates_covariance:
            notes.append("The factors are large, so leverages and stds of rows are estimated.")
        if not self.absorbed.core.is_rank_exact:
            notes.append(
                "The factors depend on each other, so the errors may be a little too large"
            )
        return notes

    def holds_rows(self) -> bool:
        """The state has the means of the first factor's levels, and a level may have one row."""
        return bool((self.absorbed.core.state()["first_weights"] <= 1).any())

    def state(self) -> State:
        return super().state() | {"absorbed": self.absorbed.state()}
