"""The posterior under signs and shapes. The core's questions/constraints.hpp explains it."""

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._persist.state import State, require_intact
from bayeslin._results.inference import Inference, critical_t
from bayeslin._results.intervals import quantile, two_sided_p


class Constraints:
    cause = "a sign or a shape"

    def __init__(self, core: _core.Constrained) -> None:
        self.core = core

    def adjusted(
        self, part: _core.Posterior, rows: Floats, found: Inference, level: float
    ) -> Inference:
        """The p-values are the free fit's, since a constraint is no evidence against zero."""
        loadings = rows @ self.core.link
        lower, upper, p_positive, t = self._intervals(loadings, *found[:2], found.dof, level)
        p_value = two_sided_p(t, np.ones_like(t), found.dof)
        # The true curve may be flat, though hardly any draw is. So an interval along a curve
        # reaches zero wherever the free fit's would.
        curves = np.array(self.core.features[self.core.signs :], np.intp)
        is_shaped = rows[:, curves + part.has_intercept].any(axis=1)
        bar = critical_t(found.dof, level)
        lower = np.where(is_shaped & (t < bar), np.minimum(lower, 0), lower)
        upper = np.where(is_shaped & (t > -bar), np.maximum(upper, 0), upper)
        moved = found._replace(lower=lower, upper=upper, p_value=p_value, p_positive=p_positive)
        return Inference(*np.where(loadings.any(axis=1), moved, found))

    def _intervals(
        self, loadings: Floats, means: Floats, stds: Floats, dof: Floats, level: float
    ) -> Floats:
        widths = np.broadcast_to(critical_t(dof, level) / quantile(np.inf, level), means.shape)
        return self.core.intervals(loadings, means, stds, widths, (1 - level) / 2).T

    def loadings_of(self, x: _core.Rows) -> Floats:
        """Return how each row's mean moves with the constrained coefficients."""
        link = self.core.link
        heights = link[0] if len(link) > x.columns else np.zeros(link.shape[1])
        return _core.predict_linear(x, link[len(link) - x.columns :], heights)

    def bands(self, x: _core.Rows, means: Floats, stds: Floats, dof: float, level: float) -> Floats:
        """Return the lower and the upper ends for the means of these rows."""
        return self._intervals(self.loadings_of(x), means, stds, np.array(dof), level)[:2]

    def redrawn(
        self, rows: Floats, gaussian: Floats, own: Floats, scales: Floats, rng: np.random.Generator
    ) -> Floats:
        """Turn Gaussian deviations of some sums of the parameters into constrained ones.

        `own` has those of the constrained coefficients, which are swapped for true draws. The rest
        is multiplied by `scales`.
        """
        draws, count = self.core.draws, gaussian.shape[1]
        chosen = np.resize(rng.permutation(draws.shape[1]), count)
        loadings = rows @ self.core.link
        return scales * (gaussian - loadings @ own) + loadings @ draws[:, chosen]

    def state(self) -> State:
        return {"constraints": self.core.state()}

    @classmethod
    def from_state(cls, state: State, width: int, has_intercept: bool) -> "Constraints":
        core = _core.Constrained.from_state(state)
        is_intact = len(core.link) == width + has_intercept and set(core.features) <= {
            *range(width)
        }
        require_intact(is_intact, "the constraints")
        return cls(core)
