"""Follow a relation that drifts and then jumps: two ways to forget, against none."""

import matplotlib.pyplot as plt
import numpy as np

import bayeslin as bl
from bayeslin import plot

N_ROWS = 20_000
NOISE_STD = 0.5


def main() -> None:
    rng = np.random.default_rng(0)
    time = np.arange(N_ROWS) / N_ROWS
    coef = np.column_stack([2 * np.sin(2 * np.pi * time), np.where(time < 0.6, 1.0, -1.0)])
    X = rng.normal(size=(N_ROWS, 2))
    y = 3 + (X * coef).sum(axis=1) + NOISE_STD * rng.normal(size=N_ROWS)
    streams = {
        "no forgetting": bl.OnlineRegression(),
        "half_life=100": bl.OnlineRegression(half_life=100),
        "window=300": bl.OnlineRegression(window=300),
    }

    print(f"Each row is forecast before it is seen. The noise alone gives an error of {NOISE_STD}.")
    figure, panels = plt.subplots(3, figsize=(8, 7), sharex=True, layout="constrained")
    for ax, (name, stream) in zip(panels, streams.items(), strict=True):
        trace = stream.run(X, y, coefs=True)
        lower, upper = trace.interval(0.9)
        error = np.sqrt(np.mean((trace.mean - y)[100:] ** 2))
        covered = np.mean(((lower <= y) & (y <= upper))[100:])
        print(f"{name:<15}error {error:.3f}, and 90% intervals cover {covered:.1%}")

        plot.trace(trace, ax=ax)
        ax.plot(coef, "--", color="0.3", linewidth=0.8)
        ax.set(title=f"{name} (the truth is dashed)", ylim=(-2.5, 2.5))
        ax.label_outer()
    figure.savefig("drift.png")
    plt.close(figure)
    print("Wrote drift.png")


if __name__ == "__main__":
    main()
