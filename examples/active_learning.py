"""Learn a curve from few labels, each asked for where the model is least sure."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import bayeslin as bl
from bayeslin import plot

NOISE_STD = 0.1


def truth(x: Any) -> Any:
    return np.sin(1.3 * x) + 0.15 * x


def bumps(x: Any) -> Any:
    """Gaussian basis functions: the model is linear in these, and curved in x."""
    return np.exp(-0.5 * ((x[:, None] - np.linspace(-1, 11, 13)) / 1.1) ** 2)


def main() -> None:
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, 400)
    y = truth(x) + NOISE_STD * rng.normal(size=len(x))  # seen only when asked for
    learner = bl.ActiveLearner(bumps(x), prior_precision=1.0, noise_variance=NOISE_STD**2)

    figure, panels = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
    told: list[int] = []
    for ax, count in zip(panels, [3, 6, 12], strict=True):
        picks = learner.ask(count - len(told))
        learner.tell(picks, y[picks])
        told += picks.tolist()
        error = np.sqrt(np.mean((learner.posterior_.predict(bumps(x)) - truth(x)) ** 2))
        widest = np.sqrt(learner.variances_.max())
        print(f"{count:>2} labels: error {error:.3f}, largest predictive std {widest:.3f}")

        seen = x[told], y[told]
        plot.predictive(learner, x, basis=bumps, observed=seen, n_draws=5, rng=rng, ax=ax)
        ax.plot(x, truth(x), "--", color="C1", linewidth=1.2, label="truth")
        ax.set(title=f"{count} labels", ylim=(-2.6, 3.6))
        ax.label_outer()
        ax.get_legend().remove()
    panels[-1].legend(loc="lower center", ncols=3, fontsize="x-small", frameon=False)
    figure.savefig("active-learning.png", dpi=90)
    plt.close(figure)
    print("Wrote active-learning.png")


if __name__ == "__main__":
    main()
