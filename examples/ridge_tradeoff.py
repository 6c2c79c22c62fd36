"""A ridge penalty trades variance for bias, and the least error lies between the extremes."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import bayeslin as bl
from bayeslin import plot

N_ROWS, N_FEATURES, NOISE_VARIANCE = 40, 20, 1.0


def main() -> None:
    rng = np.random.default_rng(0)
    coef = 0.35 * rng.normal(size=N_FEATURES)
    X_test = rng.normal(size=(500, N_FEATURES))

    def draw_dataset(rng: np.random.Generator) -> tuple[Any, Any]:
        X = rng.normal(size=(N_ROWS, N_FEATURES))
        return X, X @ coef + np.sqrt(NOISE_VARIANCE) * rng.normal(size=N_ROWS)

    # One seed gives every penalty the same data sets, so the curves are smooth.
    alphas = np.geomspace(0.1, 1000, 13)
    results = [
        bl.bias_variance(
            bl.Ridge(alpha),
            draw_dataset,
            X_test,
            X_test @ coef,
            noise_variance=NOISE_VARIANCE,
            n_datasets=200,
            rng=1,
        )
        for alpha in alphas
    ]
    print(f"{'alpha':>8}{'bias²':>10}{'variance':>10}{'loss':>10}")
    for alpha, parts in zip(alphas, results, strict=True):
        print(f"{alpha:8.2f}{parts.bias2:10.3f}{parts.variance:10.3f}{parts.expected_loss:10.3f}")
    best = alphas[np.argmin([parts.expected_loss for parts in results])]
    matching = NOISE_VARIANCE / np.mean(coef**2)
    print(
        f"The best is {best:.3g}. A prior with the true coefficients' spread gives {matching:.3g}."
    )

    figure, ax = plt.subplots(layout="constrained")
    plot.bias_variance(alphas, results, ax=ax)
    figure.savefig("ridge-tradeoff.png")
    plt.close(figure)
    print("Wrote ridge-tradeoff.png")


if __name__ == "__main__":
    main()
