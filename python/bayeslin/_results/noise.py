"""How a fit's noise differs from one Gaussian for all the rows."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats, choice
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.schema import Schema, listed
from bayeslin._persist.state import State, require_intact

NOISE_KINDS = ("constant", "varying", "student")


class NoiseModel(NamedTuple):
    """A family has `parts`. A fit of constant noise whose residuals were checked has `shapes`."""

    kind: str = "constant"
    parts: Sequence[_core.Noise] = ()  # one for each target
    shapes: Sequence[_core.ResidualShape | None] = ()  # the same, and None where they agreed

    @property
    def is_shaped(self) -> bool:
        return any(self.shapes)

    def stds(self, variances: Floats, chunk: Chunk) -> Floats:
        """Return the noise's std for each row and target, before any shape of the residuals."""
        stds = np.sqrt(np.broadcast_to(variances, (chunk.n_rows, variances.shape[-1])))
        for t, noise in enumerate(self.parts):
            scale = noise.scale if variances[t] < np.inf else np.inf
            stds[:, t] = noise.shape(chunk.x) * scale
        return stds * scales.to_array() if (scales := chunk.scales) else stds

    def reshape_stds(self, chunk: Chunk, means: Floats, noise: Floats, stds: Floats) -> None:
        """Give the residuals' size to stds that hold constant noise. No array has gaps."""
        for t, shape in enumerate(self.shapes):
            if shape:
                stds[:, t] = shape.stds(chunk.x, means[:, t], noise[:, t], stds[:, t])

    def reshape_forecast(
        self,
        chunk: Chunk,
        forecast: Sequence[Floats],
        noise: Floats,
        quantiles: Floats,
        level: float,
    ) -> None:
        """Do the same for means, stds, lower and upper ends, which have the chunk's gaps.

        `quantiles` are those that the intervals would have if the means were known.
        """
        kept = slice(None) if chunk.kept is None else chunk.kept
        for t, shape in enumerate(self.shapes):
            if not shape:
                continue
            means, stds, lower, upper = (values[kept, t] for values in forecast)
            found = shape.forecasts(
                chunk.x,
                means,
                noise[:, t],
                stds,
                (upper - lower) / 2,
                quantiles[t],
                _ends(shape, level),
            )
            for values, column in zip(forecast[1:], found.T, strict=True):
                values[kept, t] = column

    def dofs(self, n_targets: int) -> list[float]:
        return [noise.dof for noise in self.parts] or [np.inf] * n_targets

    def note(self, schema: Schema) -> str | None:
        """Return the line that a summary gives to the noise."""
        if self.kind == "varying":
            return "The noise varies: its std is that of a mean row. See predict_noise."
        if not self.is_shaped:
            return "Noise: constant, and the residuals agree." if self.shapes else None
        names = schema.target_names or range(len(self.shapes))
        shaped = [str(name) for name, shape in zip(names, self.shapes, strict=True) if shape]
        of = "" if len(shaped) == len(self.shapes) else f" of {listed(shaped)}"
        return f"Noise{of}: not one Gaussian, so errors are robust and intervals are empirical."

    def state(self) -> State:
        return {
            "noise": self.kind,
            "noises": [noise.state() for noise in self.parts],
            "shapes": [shape and shape.state() for shape in self.shapes],
        }

    @classmethod
    def from_state(cls, state: State, schema: Schema) -> "NoiseModel":
        kind = choice(state["noise"], "noise", NOISE_KINDS)
        parts = [_core.Noise.from_state(noise) for noise in state["noises"]]
        shapes = [
            None if shape is None else _core.ResidualShape.from_state(shape)
            for shape in state["shapes"]
        ]
        widths = {each.features for each in (*parts, *shapes) if each}
        require_intact(
            len(parts) == (0 if kind == "constant" else schema.n_targets)
            and len(shapes) in (0, 0 if parts else schema.n_targets)
            and widths <= {None, schema.features.width},
            "the noise",
        )
        return cls(kind, parts, shapes)


@lru_cache(maxsize=16)  # they cost far more than a row's interval
def _ends(shape: _core.ResidualShape, level: float) -> Floats:
    return shape.ends(level)
