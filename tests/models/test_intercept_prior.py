"""A Gaussian prior on the intercept."""

import numpy as np
import pytest
from helpers import close, linear_data, same_posterior
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import bayeslin as bl
from bayeslin import reference


def log_evidence(X, y, precision, noise, mean, variance):
    covariance = noise * np.eye(len(y)) + (X / precision) @ X.T + variance
    return stats.multivariate_normal.logpdf(y, np.full(len(y), mean), covariance)


@given(seed=st.integers(0, 10**6), n=st.sampled_from([1, 3, 40]), variance=st.floats(1e-3, 1e3))
def test_it_equals_the_reference(seed, n, variance):
    X, y = linear_data(np.random.default_rng(seed), n=n)
    model = bl.BayesianRegression(0.5, 2.0, intercept_prior=(-1.0, variance)).fit(X, y)
    exact = reference.bayesian.posterior(X, y, 0.5, 2.0, intercept_prior=(-1.0, variance))
    same_posterior(model.posterior_, exact, 1e-8)
    close(model.predict(X, return_std=True), reference.posterior.predict(exact, X), 1e-8)
    close(model.log_evidence_, log_evidence(X, y, 0.5, 2.0, -1.0, variance), 1e-8)
    close(model.summary().facts["n"], n)


def test_the_reference_is_a_column_of_ones(rng):
    X, y = linear_data(rng, d=2)
    found = reference.bayesian.posterior(X, y, 0.5, 2.0, intercept_prior=(-1.0, 4.0))
    ones = np.column_stack([np.ones(200), X])
    options = {"prior_mean": [-1.0, 0, 0], "fit_intercept": False}
    same_posterior(found, reference.bayesian.posterior(ones, y, [0.25, 0.5, 0.5], 2.0, **options))


@pytest.mark.parametrize("precision", [None, 0.5])
def test_what_is_learned_maximises_the_evidence(rng, precision):
    X, y = linear_data(rng, n=30)
    model = bl.BayesianRegression(precision, intercept_prior=(0.0, 0.1)).fit(X, y)

    def loss(logs):
        prior = precision or np.exp(logs[1]) * X.var(axis=0)
        return -log_evidence(X, y, prior, np.exp(logs[0]), 0.0, 0.1)

    best = optimize.minimize(loss, [0.0, 0.0])
    close(model.log_evidence_, -best.fun, 1e-8)
    close(model.noise_variance_, np.exp(best.x[0]), 1e-4)


def test_updates_and_targets_keep_it(rng):
    X, y = linear_data(rng, n=20)
    y = np.column_stack([y, -y])
    make = lambda noise: bl.BayesianRegression(0.5, noise, intercept_prior=(3.0, 0.1))  # noqa: E731
    whole = make([1.0, 4.0]).fit(X, y)
    same_posterior(
        make([1.0, 4.0]).fit(X[:9], y[:9]).posterior_.update(X[9:], y[9:]), whole.posterior_
    )
    close(whole.predict(X)[:, 1], make(4.0).fit(X, y[:, 1]).predict(X))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"intercept_prior": (0, 0)}, "variance greater than 0"),
        ({"intercept_prior": 1.0}, "a mean and a variance"),
        ({"intercept_prior": (np.nan, 1)}, "NaN"),
        ({"intercept_prior": (0, 1), "fit_intercept": False}, "needs a model with an intercept"),
    ],
)
def test_a_bad_one_is_refused(rng, options, words):
    with pytest.raises(ValueError, match=words):
        bl.BayesianRegression(**options).fit(*linear_data(rng))
