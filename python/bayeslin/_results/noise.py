"""How a fit's noise differs from one Gaussian for all the rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats, choice
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.schema import Schema
from bayeslin._persist.state import State, require_intact

NOISE_KINDS = ("constant", "varying", "student")


class NoiseModel(NamedTuple):
    kind: str = "constant"
    parts: Sequence[_core.Noise] = ()  # one for each target, unless the noise is constant

    def stds(self, variances: Floats, chunk: Chunk) -> Floats:
        """Return the noise's std for each row and target, given the estimate's noise variances."""
        stds = np.sqrt(np.broadcast_to(variances, (chunk.n_rows, variances.shape[-1])))
        for t, noise in enumerate(self.parts):
            scale = noise.scale if variances[t] < np.inf else np.inf
            stds[:, t] = noise.shape(chunk.x) * scale
        return stds * scales.to_array() if (scales := chunk.scales) else stds

    def dofs(self, n_targets: int) -> list[float]:
        return [noise.dof for noise in self.parts] or [np.inf] * n_targets

    def state(self) -> State:
        return {"noise": self.kind, "noises": [noise.state() for noise in self.parts]}

    @classmethod
    def from_state(cls, state: State, schema: Schema) -> "NoiseModel":
        kind = choice(state["noise"], "noise", NOISE_KINDS)
        parts = [_core.Noise.from_state(noise) for noise in state["noises"]]
        require_intact(
            len(parts) == (0 if kind == "constant" else schema.n_targets)
            and {noise.features for noise in parts} <= {None, schema.features.width},
            "the noise",
        )
        return cls(kind, parts)
