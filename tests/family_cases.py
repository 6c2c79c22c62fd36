"""Generated rows of every family, which the tests and the benchmarks share."""

import numpy as np
import pandas as pd

from bayeslin.reference.families import LINKS

FAMILIES = {
    "binomial": "logit",
    "poisson": "log",
    "negative-binomial": "log",
    "gamma": "log",
    "tweedie": "log",
}
PAIRS = [*FAMILIES.items(), ("binomial", "probit"), ("binomial", "cloglog"), ("gamma", "inverse")]
TEXTBOOK = {"prior_precision": 0, "noise": "constant"}
THETA, GAMMA_SHAPE, POWER = 2.0, 3.0, 1.5


def draw(rng, family, eta, link=None):
    link = link or FAMILIES[family]
    mean = LINKS[link].mean(4 + eta if link == "inverse" else eta)
    if family == "binomial":
        return (rng.random(len(mean)) < mean).astype(float)
    if family == "poisson":
        return rng.poisson(mean).astype(float)
    if family == "negative-binomial":
        return rng.poisson(mean * rng.gamma(THETA, 1 / THETA, len(mean))).astype(float)
    if family == "gamma":
        return mean * rng.gamma(GAMMA_SHAPE, 1 / GAMMA_SHAPE, len(mean))
    claims = rng.poisson(mean ** (2 - POWER) / (2 - POWER))  # at a dispersion of 1
    return rng.gamma(claims * (2 - POWER) / (POWER - 1), (POWER - 1) * mean ** (POWER - 1))


def table(rng, family, n=1500, link=None, bend=0.0, spread=0.0, n_groups=30):
    """The slopes of x and z are 0.5 and -0.3. `spread` is that of g's effects, and twice h's."""
    rows = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n)})
    rows["c"] = rng.choice(list("abc"), n)
    rows["g"], rows["h"] = rng.integers(0, n_groups, n), rng.integers(0, 12, n)
    rows["o"], rows["w"] = rng.uniform(-0.3, 0.3, n), rng.integers(1, 4, n)
    eta = 0.2 + 0.5 * rows.x - 0.3 * rows.z + 0.3 * (rows.c == "b") + bend * np.sin(2 * rows.z)
    eta += spread * (rng.normal(size=n_groups)[rows.g] + rng.normal(size=12)[rows.h] / 2)
    rows["y"] = draw(rng, family, eta.to_numpy(), link)
    return rows


def shape_of(model):
    return getattr(model, "theta_", getattr(model, "power_", 0))
