"""The numpy reference, against closed forms and other libraries."""

import ast
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import close, linear_data
from scipy import integrate, optimize, stats
from sklearn import linear_model

from bayeslin import reference as ref


def test_it_imports_nothing_else_from_the_package():
    files = list(Path(ref.__file__).parent.glob("*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text("utf-8")))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    ours = {module for module in modules if module.startswith("bayeslin")}
    assert ours
    assert all(module.startswith("bayeslin.reference") for module in ours)


def test_moments_are_numpys_and_merge(rng):
    X, y = linear_data(rng)
    weights = rng.integers(0, 4, len(y))
    whole = ref.moments.moments(X, y, weights)
    close(whole.scatter / (whole.n - 1), np.cov(np.c_[X, y].T, fweights=weights))
    halves = [ref.moments.moments(X[s], y[s], weights[s]) for s in (slice(70), slice(70, None))]
    for merged, expected in zip(ref.moments.merge(*halves), whole, strict=True):
        close(merged, expected)


def test_one_feature_has_the_closed_form():
    x, y = np.array([1.0, 2.0]), np.array([3.0, 5.0])
    p = ref.bayesian.posterior(x[:, None], y, 4.0, 0.5, prior_mean=1.0, fit_intercept=False)
    close(p.covariance, [[1 / 14]])
    close(p.mean, [30 / 14])


def test_evidence_is_scipys_density(rng):
    X, y = linear_data(rng, 6, 2)
    density = stats.multivariate_normal(X @ [0.3, 0.3], 0.5 * np.eye(6) + X @ X.T / 2)
    options = {"prior_precision": 2.0, "noise_variance": 0.5, "prior_mean": 0.3}
    close(ref.bayesian.log_evidence(X, y, **options, fit_intercept=False), density.logpdf(y))
    area = integrate.quad(lambda b: density.pdf(y - b), -30, 30, epsabs=0, points=[0, 2])[0]
    close(ref.bayesian.log_evidence(X, y, **options), np.log(area), 1e-8)


def test_learned_hyperparameters_maximise_the_evidence(rng):
    X, y = linear_data(rng, 30, 4, noise=1)
    precision, noise, _ = ref.bayesian.learn_prior(ref.moments.moments(X, y))

    def loss(logs):
        return -ref.bayesian.log_evidence(X, y, np.exp(logs[0]) * X.var(axis=0), np.exp(logs[1]))

    best = np.exp(optimize.minimize(loss, [0, 0], method="Nelder-Mead", tol=1e-10).x)
    close(precision, best[0] * X.var(axis=0), 1e-5)
    close(noise, best[1], 1e-5)
    close(ref.bayesian.learn_noise(X, y, precision)[0], noise)
    close(
        ref.bayesian.fit(X, y).covariance, ref.bayesian.posterior(X, y, precision, noise).covariance
    )


def test_flat_prior_is_statsmodels(rng):
    X, y = linear_data(rng, 25, 3)
    ols = sm.OLS(y, sm.add_constant(X)).fit()
    noise, dof = ref.bayesian.learn_noise(X, y, 0.0)
    p = ref.bayesian.posterior(X, y, 0.0, noise)._replace(dof=dof)
    expected = ols.get_prediction(sm.add_constant(X)).conf_int(obs=True, alpha=0.1)
    close(ref.posterior.predict_interval(p, X), expected.T)
    close(ref.least_squares.least_squares(X, y)[0], ols.params[1:])
    close(ref.least_squares.standard_errors(X, y), ols.bse)
    close(ref.least_squares.leverage(X), ols.get_influence().hat_matrix_diag)
    close(ref.online.refit(X, y, np.ones(25))[2:], [ols.scale, ols.df_resid])


def test_entropy_and_divergence(rng):
    X, y = linear_data(rng, 9, 1)
    p, q = (ref.bayesian.posterior(X[:n], y[:n], 1.0, 0.5, fit_intercept=False) for n in (9, 4))
    first, second = (stats.norm(r.mean[0], np.sqrt(r.covariance[0, 0])) for r in (p, q))
    close(ref.posterior.entropy(p), first.entropy())
    close(
        ref.posterior.kl_divergence(p, q),
        first.expect(lambda w: first.logpdf(w) - second.logpdf(w)),
        1e-7,
    )


def test_sherman_morrison_reaches_the_batch_posterior(rng):
    X, y = linear_data(rng, 40)
    mean, std, p = ref.online.sherman_morrison(X, y, 2.0, 0.3)
    close(p.covariance, ref.bayesian.posterior(X, y, 2.0, 0.3, fit_intercept=False).covariance)
    close(
        stats.norm.logpdf(y, mean, std).sum(),
        ref.bayesian.log_evidence(X, y, 2.0, 0.3, fit_intercept=False),
    )


def test_weights_in_effect():
    close(ref.online.weights_in_effect(np.full(3, 4.0), half_life=1), [1, 2, 4])
    close(ref.online.weights_in_effect(np.full(3, 4.0), window=2), [0, 4, 4])


def test_ridge_is_scikit_learns(rng):
    X, y = linear_data(rng, 30)
    close(ref.ridge.ridge(X, y, 3.0)[0], linear_model.Ridge(3.0).fit(X, y).coef_)
    close(ref.ridge.leave_one_out(X, y, 3.0), -linear_model.RidgeCV([3.0]).fit(X, y).best_score_)


@pytest.mark.parametrize("positive", [False, True])
def test_elastic_net_is_scikit_learns(rng, positive):
    X, y = linear_data(rng, 50, 8)
    theirs = linear_model.ElasticNet(0.3, l1_ratio=0.7, positive=positive, tol=1e-14).fit(X, y)
    assert 0 < np.count_nonzero(theirs.coef_) < 8
    close(ref.lasso.elastic_net(X, y, 0.3, 0.7, positive=positive)[0], theirs.coef_)


def test_duality_gap_bounds_the_excess_and_vanishes_at_the_minimum(rng):
    X, y, _, _ = ref.moments.centred(*linear_data(rng, 50, 8))
    best = ref.lasso.elastic_net(X, y, 0.3)[0]

    def objective(w):
        return (np.sum((y - X @ w) ** 2) + 30 * np.abs(w).sum()) / (y @ y)

    assert abs(ref.lasso.duality_gap(X, y, best, 15.0)) < 1e-11
    assert (
        ref.lasso.duality_gap(X, y, 0.9 * best, 15.0) >= objective(0.9 * best) - objective(best) > 0
    )


def test_lms_is_scikit_learns_plain_sgd(rng):
    X, y = linear_data(rng, 50)
    sgd = linear_model.SGDRegressor(
        penalty=None, learning_rate="constant", eta0=0.01, shuffle=False
    )
    sgd.partial_fit(X, y)
    close(ref.lms.lms(X, y, 0.01), np.r_[sgd.intercept_, sgd.coef_])


@pytest.mark.parametrize("criterion", ["variance", "average-variance"])
def test_a_pick_is_the_best_by_brute_force(rng, criterion):
    pool, taken = rng.normal(size=(15, 3)), [3, 8]

    def after(i):
        p = ref.bayesian.posterior(pool[[*taken, i]], np.zeros(3), 1.0, 1.0)
        mean_variance = np.mean(ref.posterior.predict(p, pool)[1] ** 2)
        return ref.posterior.entropy(p) if criterion == "variance" else mean_variance

    best = min(set(range(15)) - set(taken), key=after)
    assert ref.active.next_pick(pool, taken, np.ones(3), criterion=criterion) == best


def test_rank_one_picks_are_the_refitted_ones(rng):
    pool = rng.normal(size=(50, 3))
    picks = ref.active.rank_one_picks(pool, 8, np.ones(3))
    assert picks == [
        ref.active.next_pick(pool, picks[:k], np.ones(3), fit_intercept=False) for k in range(8)
    ]
