"""Random draws of weighted sums of the parameters."""

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats, integer
from bayeslin._results.constrained import Constraints
from bayeslin._results.fit import Fit

_COPIES = 4  # of one target's draws, in making them


def named_draws(fit: Fit, n: object, rng: "np.random.Generator | int | None") -> dict[str, Floats]:
    count, generator = integer(n, "n", least=1), np.random.default_rng(rng)
    fit.require_measured_noise()
    names, rows = fit.shown_sums()
    if fit.schema.features.apart and fit.dense.has_intercept:  # it is not the summary's
        names, rows = names[1:], rows[1:]
    schema, found = fit.schema, dict[str, Floats]()
    for t, part in enumerate(fit.dense.posteriors):
        if (is_unknown := np.isinf(part.contrasts(rows)[:, 1])).any():
            raise ValueError(
                f"there are no draws, because the error of {names[is_unknown.argmax()]!r} is "
                "infinite. Leave it out, or state a prior"
            )
        target = schema.target_names[t] if schema.target_names else f"target {t}"
        labels = names if schema.is_vector else [f"{target} ~ {name}" for name in names]
        found |= dict(zip(labels, draws_of(fit, rows, t, count, generator), strict=True))
    return found


def draws_of(fit: Fit, rows: Floats, target: int, count: int, rng: np.random.Generator) -> Floats:
    """Return a row of draws for each sum. Each is Student-t, with the dof of its interval."""
    from scipy.special import chdtri

    dense, part, region = fit.dense, fit.dense.posteriors[target], fit.region
    if region and not isinstance(region, Constraints):
        raise ValueError(f"a fit with {region.cause} has no distribution to draw from")
    _core.require_memory(count, max(rows.shape), _COPIES)
    root = part.contrast_root(rows)
    normals, chances = rng.standard_normal((root.shape[1], count)), rng.random(count)
    deviations = root @ normals
    dofs, places = np.unique(dense.contrast_dofs(rows, target), return_inverse=True)
    scales = np.ones((len(dofs), count))
    for k, dof in enumerate(dofs[dofs < np.inf]):
        scales[k] = np.sqrt(dof / chdtri(dof, chances))
    if isinstance(region, Constraints):
        own = np.eye(rows.shape[1])[np.add(region.core.features, dense.has_intercept)]
        deviations = region.redrawn(
            rows, deviations, part.contrast_root(own) @ normals, scales[places], rng
        )
    else:
        deviations *= scales[places]
    return part.contrasts(rows)[:, :1] + deviations
