"""The groups' effects in a hierarchical model, and how far each was shrunk."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin._base.arguments import Floats, choice, integer
from bayeslin._results.intervals import interval
from bayeslin._results.mixed import MixedEstimate
from bayeslin.plot._drawing import axes, literal, percent
from bayeslin.plot._posterior import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 4000
_LEAST_SHARE = 1e-4  # a group that keeps less of its own estimate has none to speak of
_UNSHRUNK = {"color": "0.55", "label": "from the group's own rows"}
_SHRUNK = {"color": "C0", "label": "shrunk towards the population"}


def group_effects(
    model: Any,
    effect: str = "intercept",
    *,
    factor: str | None = None,
    level: float = 0.9,
    max_groups: int = 40,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each group's effect beside its own estimate, which shows how far it was shrunk.

    A group's own estimate is what the model would give it if this effect had a flat prior there.

    Parameters
    ----------
    model : HierarchicalRegression
        A fitted one, which may be within `Conformal`.
    effect : str
        ``"intercept"``, or the name of a slope that varies.
    factor : str, optional
        By default, the first that has this effect.
    level : float
        The probability of each group's interval, or with many groups, of the population's band.
    max_groups : int
        Up to this many get a named row each. More are drawn against the standard errors of their
        own estimates, and at most 4,000 of them, evenly spaced in the order of their keys.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, shop = rng.normal(size=(60, 1)), rng.integers(0, 12, 60)
    >>> y = X[:, 0] + rng.normal(size=12)[shop] + rng.normal(size=60)
    >>> model = bl.HierarchicalRegression().fit(X, y, groups=shop)
    >>> bl.plot.group_effects(model).figure.savefig("shops.png")
    """
    if not isinstance(mixed := (fit := one_line(model)).estimate, MixedEstimate):
        raise TypeError(f"model must be a HierarchicalRegression, not {type(model).__name__}")
    most = integer(max_groups, "max_groups", least=0)
    names = mixed.effect_names(fit.schema.features.coef_names)
    if factor is None:
        factor = next((name for name in names if effect in names[name]), next(iter(names)))
    effects = names[choice(factor, "factor", list(names))]
    k = effects.index(choice(effect, "effect", effects))
    mean, std = mixed.effects()[factor][:, k], mixed.effect_stds()[factor][:, k]
    spread = mixed.covariances()[factor][k, k] ** 0.5
    quantile = interval(np.zeros(1), np.ones(1), np.inf, level)[1].item()

    # The posterior is the prior N(0, spread²) times what the rows say: divide the prior out.
    with np.errstate(invalid="ignore", divide="ignore"):
        share = 1 - (std / spread) ** 2
    share[~(share > _LEAST_SHARE)] = np.nan
    label = f"{literal(effect)}{'' if effect == 'intercept' else ' slope'}, less the population's"
    if len(mean) <= most:
        ax = axes(ax, f"{label}, with its {percent(level)} interval", literal(factor))
        keys = mixed.factors[factor].labels()
        _named_rows(ax, keys, mean / share, mean, quantile * std)
    elif spread > 0:
        shown = slice(None, None, -(-len(mean) // _MOST_POINTS))
        count = (
            f"{len(mean):,}" if shown.step == 1 else f"{len(mean[shown]):,} of the {len(mean):,}"
        )
        xlabel = f"standard error of own estimate, for {count} groups of {literal(factor)}"
        ax = axes(ax, xlabel, label)
        _funnel(ax, (std / np.sqrt(share))[shown], (mean / share)[shown], mean[shown], spread)
        ends = -quantile * spread, quantile * spread
        ax.axhspan(*ends, color="C0", alpha=0.12, linewidth=0, label=f"{percent(level)} of groups")
    else:
        raise ValueError(
            f"there is nothing to draw: the variance of {effect!r} over {factor!r} is zero, so "
            "every group is shrunk all the way"
        )
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def _named_rows(ax: Any, keys: list[str], unshrunk: Floats, mean: Floats, reach: Floats) -> None:
    order = np.argsort(mean, kind="stable")
    unshrunk, mean, reach, places = (
        unshrunk[order],
        mean[order],
        reach[order],
        np.arange(len(order)),
    )
    ax.hlines(places, mean - reach, mean + reach, "C0", alpha=0.3, linewidth=4)
    is_known = ~np.isnan(unshrunk)
    ax.hlines(places[is_known], unshrunk[is_known], mean[is_known], "0.4", linewidth=0.8)
    ax.plot(unshrunk, places, "o", markersize=5, markerfacecolor="white", **_UNSHRUNK)
    ax.plot(mean, places, "o", markersize=4, **_SHRUNK)
    ax.axvline(0, color="0.7", linewidth=0.8, zorder=0)
    ax.set_yticks(places, [literal(keys[j]) for j in order], fontsize="small")
    ax.set_ylim(-0.7, len(order) - 0.3)


def _funnel(ax: Any, errors: Floats, unshrunk: Floats, mean: Floats, spread: float) -> None:
    for values, style in (unshrunk, _UNSHRUNK), (mean, _SHRUNK):
        ax.plot(errors, values, ".", markersize=3, alpha=0.6, **style)
    ax.axhline(0, color="0.7", linewidth=0.8, zorder=0)
    ax.set_xscale("log")
    # The wildest own estimates would flatten all the rest.
    wild = (
        np.quantile(np.abs(unshrunk[~np.isnan(unshrunk)]), 0.99)
        if not np.isnan(unshrunk).all()
        else 0
    )
    top = 1.1 * max(np.abs(mean).max(), 2 * spread, min(wild, 10 * spread))
    ax.set_ylim(-top, top)
