"""Data and error measures that the benchmarks share."""

from functools import lru_cache

import numpy as np


@lru_cache(maxsize=1)
def normal_data(n, d):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    return X, X @ rng.standard_normal(d) + rng.standard_normal(n)


def relative_error(actual, expected):
    return np.max(np.abs(np.asarray(actual) - expected)) / np.max(np.abs(expected))


def distance_from(expected):
    return lambda answer: relative_error(answer, expected)


def shape_id(shape):
    """Such as n500000_d100_, which ends so that `-k d10_` cannot match it."""
    return "n{}_d{}_".format(*shape)


def panel(rng, n, graph):
    """The keys of n / 10 workers over 10 years, and of their firms, which the graph links."""
    (worker, year), n_firms = np.divmod(np.arange(n), 10), n // 230
    home, moves = rng.integers(n_firms, size=n // 10)[worker], rng.random(n) < 0.02
    firm = {
        "easy": rng.integers(n_firms, size=n),
        "a chain": np.arange(n) % n_firms,
        "few movers": (home + moves * rng.integers(1, 4, n)) % n_firms,
    }[graph]
    return {"worker": worker, "firm": firm, "year": year}
