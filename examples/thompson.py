"""Thompson sampling: act on one draw from the posterior, and learn from the reward."""

from collections.abc import Callable
from typing import Any

import numpy as np

import bayeslin as bl

N_ACTIONS, N_FEATURES, N_ROUNDS, N_RUNS = 40, 8, 1000, 30

# A policy gives the coefficients to act on.
Policy = Callable[[bl.OnlineRegression, np.random.Generator], Any]
POLICIES: dict[str, Policy] = {
    "Thompson": lambda stream, rng: stream.posterior_.sample(1, rng)[0],
    "greedy": lambda stream, rng: stream.coef_,
    "uninformed": lambda stream, rng: rng.normal(size=N_FEATURES),
}


def regret(policy: Policy, seed: int) -> float:
    """The expected reward lost, against always taking the best action."""
    rng = np.random.default_rng(seed)
    actions = rng.normal(size=(N_ACTIONS, N_FEATURES)) / np.sqrt(N_FEATURES)
    rewards = actions @ rng.normal(size=N_FEATURES)
    stream = bl.OnlineRegression(
        N_FEATURES, prior_precision=1.0, noise_variance=1.0, fit_intercept=False
    )
    lost = 0.0
    for _ in range(N_ROUNDS):
        action = np.argmax(actions @ policy(stream, rng))
        stream.update(actions[action], rewards[action] + rng.normal())
        lost += rewards.max() - rewards[action]
    return lost


def main() -> None:
    print(f"Regret after {N_ROUNDS} rounds: the mean of {N_RUNS} problems ± its standard error")
    for name, policy in POLICIES.items():
        regrets = np.array([regret(policy, seed) for seed in range(N_RUNS)])
        print(f"{name:<12}{regrets.mean():6.0f} ± {regrets.std(ddof=1) / np.sqrt(N_RUNS):.0f}")


if __name__ == "__main__":
    main()
