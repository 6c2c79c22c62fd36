"""The factors that a least-squares fit absorbed, and the forecasts that use their effects."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats, read_only
from bayeslin._base.errors import ConditioningWarning, warn
from bayeslin._base.messages import Message, Option
from bayeslin._columns.asides import set_aside, take_rows, with_default
from bayeslin._columns.frame_rows import Features
from bayeslin._columns.inputs import Batch, read_features
from bayeslin._columns.keys import UNSEEN, Codes, Keys, read_factors, recoded
from bayeslin._columns.schema import Schema
from bayeslin._persist.state import State, require_intact
from bayeslin._results.posterior import Posterior

Factors = Mapping[str, tuple[Keys, Codes]]


def factor_name(name: str) -> str:
    return "group" if name in ("absorb", "cluster") else name  # a lone array has its argument's


def codes_among(known: Keys, keys: Keys, codes: Codes) -> Codes:
    return codes if keys is known else recoded(codes, known.find(keys))


def level_codes(known: Mapping[str, Keys], factors: Factors) -> list[Codes]:
    """In the order of `known`. A level that it lacks is UNSEEN."""
    return [codes_among(keys, *factors[name]) for name, keys in known.items()]


class AbsorbedFactors(NamedTuple):
    """The core's fits on the levels, with the keys of each factor in the core's order."""

    core: _core.Absorbed
    keys: dict[str, Keys]
    has_intercept: bool  # otherwise the first factor's effects hold it

    def notes(self) -> list[str]:
        each = [f"{factor_name(name)} ({len(keys):,} levels)" for name, keys in self.keys.items()]
        doubt = "The factors depend on each other, so the errors may be a little too large"
        return [f"Absorbed: {', '.join(each)}", *[doubt] * (not self.core.is_rank_exact)]

    def state(self) -> State:
        keys = [own.state() for own in self.keys.values()]
        return {"core": self.core.state(), "keys": keys, "has_intercept": self.has_intercept}

    @classmethod
    def from_state(cls, state: State, schema: Schema) -> "AbsorbedFactors":
        core, listed = _core.Absorbed.from_state(state["core"]), map(Keys.from_state, state["keys"])
        keys = {own.names[0]: own for own in listed}
        shape = schema.features.width, schema.n_targets, [*map(len, keys.values())]
        require_intact((core.features, core.targets, core.sizes) == shape, "the list of factors")
        require_intact(type(state["has_intercept"]) is bool, "has_intercept")
        return cls(core, keys, state["has_intercept"])


class _WithinPosterior(Posterior):
    """The posterior of the coefficients beside absorbed effects. One is made for each call."""

    _factors: AbsorbedFactors
    _absorb: object  # as the call gave it
    _codes: list[Codes]  # of the rows that it read

    @classmethod
    def beside(
        cls, posterior: Posterior, factors: AbsorbedFactors, absorb: object
    ) -> "_WithinPosterior":
        twin = cls.__new__(cls)
        vars(twin).update(vars(posterior), _factors=factors, _absorb=absorb)
        return twin

    def _intercepts(self) -> Floats:
        return np.array([self._factors.core.intercept(p, t) for t, p in enumerate(self._parts)])

    @property
    def intercept(self) -> Any:
        own = iter(self._intercepts() if self._factors.has_intercept else [0.0] * len(self._parts))
        return self._each(lambda _: float(next(own)))

    def effects(self) -> dict[str, Floats]:
        core, keys, has_intercept = self._factors
        of_targets = [core.effects(part, t) for t, part in enumerate(self._parts)]
        first, *others = (np.array(own) for own in zip(*of_targets, strict=True))
        first = first if has_intercept else first + self._intercepts()[:, np.newaxis]
        return {
            factor_name(name): read_only(own[0] if self._schema.is_vector else own)
            for name, own in zip(keys, [first, *others], strict=True)
        }

    def _read(self, X: object, owner: str, noise_scale: object = None) -> Features:
        known = self._factors.keys
        X, asides = set_aside(X, absorb=with_default(self._absorb, "absorb", X, list(known)))
        if len(asides["absorb"]) == len(known) == 1:
            asides["absorb"] = dict(zip(known, asides["absorb"].values(), strict=True))
        if asides["absorb"].keys() != known.keys():
            raise ValueError(f"absorb must have the factors {sorted(known)}, as it had in fitting")
        features = read_features(
            X,
            self._schema.features,
            owner=owner,
            rules=self._rules,
            typical=self._typical,
            asides=asides["absorb"],
            noise_scale=noise_scale,
        )
        factors = read_factors(take_rows(asides, features.kept)["absorb"], features.rows.rows)
        self._codes = level_codes(known, factors)
        for name, own in zip(known, self._codes, strict=True):
            if self._rules.unseen == "raise" and own.min(initial=0) == UNSEEN:
                keys, codes = factors[name]
                raise ValueError(
                    Message(
                        f"{name} has the key {keys[codes[own.argmin()]]!r}, which was not seen in "
                        "fitting. To take it for a typical level, set ",
                        Option("unseen"),
                        ' to "average"',
                    )
                )
        return features

    def _read_batch(self, *arguments: Any, **options: Any) -> Batch:
        raise ValueError(
            "leave_one_out needs a fit without absorb, since a row moves its levels' effects too. "
            "Pass the factors as categorical features instead"
        )

    def _core_means(self, rows: _core.Rows) -> Floats:
        core = self._factors.core
        means, _, undetermined = core.forecast(self._parts, rows, self._codes, False, False, False)
        if undetermined >= 0:
            warn(
                "a row has levels that no chain of the fit's rows links, so its prediction is "
                "arbitrary. Such rows have an infinite std",
                ConditioningWarning,
            )
        return means

    def _core_stds(self, rows: _core.Rows, include_noise: bool) -> tuple[Floats, Floats]:
        core = self._factors.core
        return core.forecast(self._parts, rows, self._codes, True, include_noise, False)[:2]

    def _core_leverages(self, rows: _core.Rows) -> Floats:
        return self._factors.core.forecast(self._parts, rows, self._codes, True, False, True)[1]
