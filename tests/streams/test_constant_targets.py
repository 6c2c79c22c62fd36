"""Targets that have not varied say nothing of the noise, to a stream or to a bandit."""

import pickle

import numpy as np
import pytest
from helpers import close

import bayeslin as bl
from bayeslin import reference as ref

SETTINGS = [
    {},
    {"alpha": 1.0},
    {"half_life": 50},
    {"half_life": "auto"},
    {"window": 25},
    {"drift": "auto"},
    {"method": "sherman-morrison"},
    {"fit_intercept": False},
]


@pytest.mark.parametrize("options", SETTINGS, ids=str)
@pytest.mark.parametrize("value", [0.0, 1.0, -0.1])
@pytest.mark.parametrize("n", [10, 100])
def test_the_std_is_infinite_until_the_targets_vary(rng, options, value, n):
    X = np.c_[rng.normal(size=n + 1), np.ones(n + 1)]
    online = bl.OnlineRegression(**options)
    assert np.isinf(online.run(X[:n], np.full(n, value)).std).all()
    online = pickle.loads(pickle.dumps(online))
    assert online.noise_variance_ == online.predict(X[:1], True)[1][0] == np.inf
    assert online.update(X[n], value + 1)[1] == np.inf
    assert 0.01 < online.predict(X[:1], True)[1][0] < 1


def test_the_constant_rows_count_once_the_targets_vary(rng):
    X, y = rng.normal(size=(40, 2)), np.r_[np.full(30, 0.3), rng.normal(size=10)]
    first = bl.OnlineRegression()
    first.run(X[:20], y[:20])
    batch = bl.BayesianRegression(prior_precision=0).fit(X[:20], y[:20])
    resumed = [bl.OnlineRegression.from_posterior(model.posterior_) for model in (first, batch)]
    for online in first, *resumed:
        assert np.isinf(online.run(X[20:], y[20:]).std[:11]).all()
        close(online.noise_variance_, ref.online.refit(X, y, np.ones(40))[2])
    assert ref.online.refit(X[:30], y[:30], np.ones(30))[2:] == (np.inf, 0)


def test_a_window_that_holds_only_equal_targets_knows_no_noise(rng):
    y = np.r_[rng.normal(size=30), np.zeros(30)]
    std = bl.OnlineRegression(window=10).run(rng.normal(size=(60, 1)), y).std
    assert np.isfinite(std[5:40]).all()
    assert np.isinf(std[40:]).all()


def test_a_stated_noise_and_an_exact_line_keep_their_stds(rng):
    X = rng.normal(size=(20, 1))
    close(bl.OnlineRegression(noise_variance=4.0).run(X, np.zeros(20)).std[-1], 2, 0.3)
    assert bl.OnlineRegression().run(X, 2 * X[:, 0]).std[-1] < 1e-9


def late_shares(rates, seed, rounds, contexts=(0.0,), **options):
    """Play Thompson sampling on clicks, and return each arm's share of the second half."""
    rng = np.random.default_rng(seed)
    bank = bl.OnlinePerGroup(bl.OnlineRegression(**options), keys=range(len(rates)))
    arms = []
    for i in range(rounds):
        x = np.array([contexts[i % len(contexts)]])
        arms.append(arm := int(bank.sample(x, rng).argmax()))
        bank.update(x, float(rng.random() < rates[arm]), group=arm)
    return np.bincount(arms[rounds // 2 :], minlength=len(rates)) / (rounds - rounds // 2)


@pytest.mark.parametrize(
    ("rates", "contexts"),
    [([0.05, 0.1, 0.2], (0.0,)), ([0.0, 0.02, 0.1], (0.0,)), ([0.6, 0.8], (0.0, 1.0))],
)
def test_a_bandit_on_clicks_keeps_its_best_arm(rates, contexts):
    shares = np.array([late_shares(rates, seed, 500, contexts)[-1] for seed in range(20)])
    assert (shares < 0.1).sum() <= 1
    assert shares.mean() > 0.7


def test_a_bandit_on_fixed_rewards_settles_on_the_best():
    assert late_shares([0.0, 1.0, 0.0], 0, 200)[1] > 0.9
