"""Least squares is maximum likelihood, so its divergence from the truth falls as rows come.

Maximising the mean log-likelihood minimises an estimate of KL(truth ‖ model). With k fitted
parameters, the divergence that remains tends to k / 2n.
"""

import numpy as np

import bayeslin as bl

INTERCEPT, COEF, NOISE_VARIANCE = 1.0, np.array([2.0, -1.0, 0.5]), 0.25
N_DATASETS = 200


def divergence(n_rows: int, rng: np.random.Generator) -> float:
    """KL(truth ‖ fit) of y given x, in nats, averaged over standard normal x."""
    X = rng.normal(size=(n_rows, len(COEF)))
    y = INTERCEPT + X @ COEF + np.sqrt(NOISE_VARIANCE) * rng.normal(size=n_rows)
    model = bl.LeastSquares().fit(X, y)
    variance = np.mean((y - model.predict(X)) ** 2)  # RSS / n maximises the likelihood
    assert np.isclose(model.log_likelihood_, -n_rows / 2 * np.log(2 * np.pi * np.e * variance))
    miss = (model.intercept_ - INTERCEPT) ** 2 + np.sum((model.coef_ - COEF) ** 2)
    return (np.log(variance / NOISE_VARIANCE) + (NOISE_VARIANCE + miss) / variance - 1) / 2


def main() -> None:
    rng = np.random.default_rng(0)
    n_parameters = len(COEF) + 2  # with the intercept and the noise variance
    print(f"The mean of {N_DATASETS} data sets ± its standard error")
    print(f"{'n':>7}{'KL(truth ‖ fit)':>22}{'k / 2n':>11}")
    for n_rows in (20, 100, 500, 2500, 12_500):
        values = np.array([divergence(n_rows, rng) for _ in range(N_DATASETS)])
        mean, stderr = values.mean(), values.std(ddof=1) / np.sqrt(N_DATASETS)
        print(f"{n_rows:7}{mean:11.6f} ± {stderr:.6f}{n_parameters / (2 * n_rows):11.6f}")


if __name__ == "__main__":
    main()
