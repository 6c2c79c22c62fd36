"""Thompson sampling over 200 related arms: what it is worth to start from what others taught."""

import numpy as np
from numpy.typing import NDArray

import bayeslin as bl

Floats = NDArray[np.float64]
N_ARMS, N_EARLIER_ARMS, N_FEATURES, N_ROUNDS, N_RUNS = 200, 50, 2, 2000, 4
NOISE_STD = 0.3
SPREAD = 0.3  # of the arms' lines about the population's


def rewards(lines: Floats, X: Floats) -> Floats:
    return lines[..., 0] + (lines[..., 1:] * X).sum(axis=-1)


def regret(bank: bl.OnlinePerGroup, lines: Floats, rng: np.random.Generator) -> float:
    """The expected reward lost, against always pulling the best arm."""
    lost = 0.0
    for x in rng.normal(size=(N_ROUNDS, N_FEATURES)):
        arm, expected = int(bank.sample(x, rng)[:N_ARMS].argmax()), rewards(lines, x)
        bank.update(x, expected[arm] + NOISE_STD * rng.normal(), group=arm)
        lost += expected.max() - expected[arm]
    return lost


def regrets(seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    population = rng.normal(size=N_FEATURES + 1)
    lines = population + SPREAD * rng.normal(size=(N_ARMS + N_EARLIER_ARMS, N_FEATURES + 1))

    # The history holds only earlier arms, which can no longer be pulled. They sort last.
    earlier = np.repeat(N_ARMS + np.arange(N_EARLIER_ARMS), 30)
    X = rng.normal(size=(len(earlier), N_FEATURES))
    y = rewards(lines[earlier], X) + NOISE_STD * rng.normal(size=len(earlier))
    model = bl.HierarchicalRegression(list(range(N_FEATURES))).fit(X, y, groups=earlier)

    # The right prior for one arm, if nothing is known of the others.
    variance = 1 + SPREAD**2
    alone = bl.OnlineRegression(
        prior_precision=1 / variance, noise_variance=NOISE_STD**2, intercept_prior=(0.0, variance)
    )
    banks = {
        "separate priors": bl.OnlinePerGroup(alone, keys=range(N_ARMS)),
        "hierarchical start": bl.OnlinePerGroup.from_hierarchical(model, keys=range(N_ARMS)),
    }
    return {name: regret(bank, lines[:N_ARMS], rng) for name, bank in banks.items()}


def main() -> None:
    print(f"Regret after {N_ROUNDS} rounds: the mean of {N_RUNS} problems ± its standard error")
    runs = [regrets(seed) for seed in range(N_RUNS)]
    for name in runs[0]:
        lost = np.array([run[name] for run in runs])
        print(f"{name:<20}{lost.mean():6.0f} ± {lost.std(ddof=1) / np.sqrt(N_RUNS):.0f}")


if __name__ == "__main__":
    main()
