import numpy as np
import pytest
from helpers import close, linear_data, same_posterior
from scipy import stats

import bayeslin as bl
from bayeslin import reference as ref


def as_reference(p):
    return ref.posterior.Posterior(
        p.mean, p.covariance, p.noise_variance, p.dof, len(p.mean) > len(p.coef)
    )


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("noise", [0.3, None])
@pytest.mark.parametrize("n", [12, 60, 2000])
def test_density_entropy_and_divergence(rng, fit_intercept, noise, n):
    X, y = linear_data(rng, n, 15)
    model = bl.BayesianRegression(2.0, noise, fit_intercept=fit_intercept, noise="constant")
    p, q = model.fit(X, y).posterior_, model.fit(X[:9] + 1, y[:9]).posterior_
    close(p.log_density(X + 1, y), ref.posterior.log_density(as_reference(p), X + 1, y))
    close(p.entropy(), ref.posterior.entropy(as_reference(p)))
    close(p.kl_divergence(q), ref.posterior.kl_divergence(as_reference(p), as_reference(q)))
    close(q.kl_divergence(p), ref.posterior.kl_divergence(as_reference(q), as_reference(p)))
    assert p.kl_divergence(p) < 1e-11


def test_a_label_lowers_the_entropy_by_half_the_log_of_its_variance_ratio(rng):
    X, y = linear_data(rng, 21)
    p = bl.BayesianRegression(1.0, 0.4).fit(X[:20], y[:20]).posterior_
    std = p.predict(X[20:], return_std=True)[1][0]
    close(p.entropy() - p.update(X[20:], y[20:]).entropy(), 0.5 * np.log(std**2 / 0.4))


@pytest.mark.parametrize(("n", "noise"), [(3, 0.5), (30, 0.5), (9, None)])
def test_draws_follow_the_posterior(rng, n, noise):
    X, y = linear_data(rng, n, 4)
    p = bl.BayesianRegression(0.5, noise).fit(X, y).posterior_
    draws = p.sample(40_000, rng)
    for direction in rng.normal(size=(4, 5)):
        z = (draws - p.mean) @ direction / np.sqrt(direction @ p.covariance @ direction)
        assert stats.kstest(z, stats.t(p.dof).cdf).statistic < 0.01
    assert np.array_equal(p.sample(3, 1), p.sample(3, 1))
    assert p.sample(0).shape == (0, 5)


def test_update_keeps_a_learned_prior_and_goes_on_learning_the_noise(rng):
    X, y = linear_data(rng)
    model = bl.BayesianRegression().fit(X[:30], y[:30])
    before = model.posterior_.mean.copy()
    expected = bl.BayesianRegression(model.prior_precision_).fit(X, y).posterior_
    same_posterior(model.posterior_.update(X[30:], y[30:]), expected)
    assert np.array_equal(model.posterior_.mean, before)


def test_it_cannot_be_changed(rng):
    p = bl.BayesianRegression().fit(*linear_data(rng)).posterior_
    with pytest.raises(ValueError, match="read-only"):
        p.coef[0] = 1
    with pytest.raises(AttributeError):
        p.mean = 0


def test_an_improper_posterior_says_why(rng):
    X, y = linear_data(rng, 30, 2)
    X = np.c_[X, X[:, 0] + X[:, 1]]
    p = bl.BayesianRegression(0.0).fit(X, y).posterior_
    assert p.entropy() == np.inf
    for read in (lambda: p.covariance, lambda: p.sample(1), lambda: p.kl_divergence(p)):
        with pytest.raises(ValueError, match=r"improper.*feature 2"):
            read()
    std = p.predict([[1, 2, 3], [1, 2, 3.01]], return_std=True)[1]
    close(std[0], bl.LeastSquares().fit(X[:, :2], y).predict([[1, 2]], True)[1][0])
    assert std[1] == np.inf
    assert p.log_density([[1, 2, 4]], [0])[0] == -np.inf


@pytest.mark.parametrize("level", [0, 1, 90, np.nan])
def test_a_bad_level_is_refused(rng, level):
    X, y = linear_data(rng)
    with pytest.raises(ValueError, match="level must be"):
        bl.BayesianRegression().fit(X, y).predict_interval(X, level)
