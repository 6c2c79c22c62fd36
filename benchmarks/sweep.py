"""Looks for cliffs: prints times for many widths, layouts and lasso designs."""

import numpy as np
from sklearn.linear_model import lars_path
from turns import take_turn

import bayeslin as bl


def best(work):
    return min(t for _ in range(2) for t in take_turn(work, 0.05)[0])


def fit_row(rng, d):
    n = min(16_000_000 // d, 4_000_000)
    X, weights = rng.standard_normal((n, d)), rng.random(n)
    y = X @ rng.standard_normal(d) + rng.standard_normal(n)
    fortran, single, fit = np.asfortranarray(X), X.astype(np.float32), bl.BayesianRegression().fit
    model, streamed = bl.BayesianRegression().fit(X, y), min(n, 100_000_000 // (d * d + 200) + 100)
    times = [
        best(lambda: X.T @ X),
        *(best(lambda rows=rows: fit(rows, y)) for rows in (X, fortran, single)),
        best(lambda: fit(X, y, weights)),
        *(best(lambda rows=rows: model.predict(rows, return_std=True)) for rows in (X, fortran)),
    ]
    row = best(
        lambda: bl.OnlineRegression(alpha=1, noise_variance=1).run(X[:streamed], y[:streamed])
    )
    print(
        f"| {n:,} x {d:,} | "
        + " | ".join(f"{1e3 * t:.0f}" for t in times)
        + f" | {1e9 * row / streamed:,.0f} |"
    )


def lasso_row(rng, n, d, design):
    X = rng.standard_normal((n, d))
    if design == "chain, 0.95":
        for j in range(1, d):
            X[:, j] = 0.95 * X[:, j - 1] + 0.31 * X[:, j]
    elif design == "blocks, 0.9":
        X = 0.32 * X + 0.95 * rng.standard_normal((n, d // 20)).repeat(20, axis=1)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    signal = X[:, rng.choice(d, 50, replace=False)] @ rng.standard_normal(50)
    y = signal + signal.std() / 3 * rng.standard_normal(n)
    y -= y.mean()
    path = bl.lasso_path(X, y, eps=1e-2)
    gap = path.dual_gap.max()
    ours = best(lambda: bl.lasso_path(X, y, eps=1e-2))
    lars = best(
        lambda: lars_path(
            X, y, Gram="auto", method="lasso", alpha_min=path.alphas[-1], max_iter=10**6
        )
    )
    print(f"| {n:,} x {d:,} | {design} | {1e3 * ours:.0f} | {1e3 * lars:.0f} | {gap:.0e} |")


def main():
    rng = np.random.default_rng(0)
    print(
        "| Shape | X.T @ X | Fit | Fortran | float32 | Weights | Predict | Fortran | Stream, ns |"
    )
    print("|---" * 9 + "|")
    for d in (1, 2, 3, 7, 17, 64, 65, 250, 700, 750, 2000):
        fit_row(rng, d)
    print("\n| Shape | Features | Path | lars_path | Gap |\n" + "|---" * 5 + "|")
    for n, d in ((500, 10_000), (2000, 2000), (20_000, 500)):
        for design in ("independent", "chain, 0.95", "blocks, 0.9"):
            lasso_row(rng, n, d, design)


if __name__ == "__main__":
    main()
