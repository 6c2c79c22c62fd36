"""Every kernel at sizes that leave ragged edges, on every instruction set that this machine has."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    close,
    correlated_data,
    exact_ridge,
    linear_data,
    parameters,
    run_python,
    same_posterior,
)

import bayeslin as bl
from bayeslin import _core
from bayeslin import reference as ref

WIDTHS = [*range(1, 19), 23, 31, 33, 47, 63, 65, 97, 130]


@pytest.mark.parametrize("d", WIDTHS)
def test_cross_products_reflections_and_projections(rng, d):
    for n in (1, 2, 3, 5, 11, 13, 25, 191, 193, 1601):
        X, y = linear_data(rng, n, d)
        weights = rng.uniform(0.5, 2, n)
        expected = ref.moments.moments(X, y, weights).scatter
        for rows in (X, np.asfortranarray(X)):
            for precise in (False, True):
                scatter = bl.Moments(precise).update(rows, y, weights).scatter
                np.testing.assert_allclose(scatter, expected, atol=1e-12 * n * (1 + y.var()))
    p = bl.BayesianRegression().fit(X, y).posterior_
    same_posterior(p, expected := ref.bayesian.fit(X, y), 1e-9)
    for n in (1, 5, 11, 13, 25, 1601):
        close(p.predict(X[:n], True), ref.posterior.predict(expected, X[:n]))


@pytest.mark.parametrize("d", [24, 25, 26, 27, 48, 49, 50, 73, 120, 121, 122, 217, 313])
@pytest.mark.parametrize("precise", [False, True])
def test_the_reductions_behind_the_evidence_search(rng, d, precise):
    X, y = correlated_data(rng, 2 * d + 9, d, 9)
    targets = np.c_[y, rng.normal(size=len(y)) + X[:, -1]]
    model = bl.BayesianRegression().fit_moments(bl.Moments(precise).update(X, targets))
    for t in range(2):
        close(model.posterior_.mean[t], ref.bayesian.fit(X, targets[:, t]).mean, 1e-9)


@pytest.mark.parametrize("d", [158, 159, 190, 289, 718, 719, 961, 1445])
def test_panels_of_very_many_columns(rng, d):
    X, y = linear_data(rng, 1001, d)
    close(bl.Moments().update(X, y).scatter, ref.moments.moments(X, y).scatter, 1e-13)
    close(bl.Ridge(50.0).fit(X, y).coef_, ref.ridge.ridge(X, y, 50.0)[0])


@pytest.mark.parametrize("d", WIDTHS)
@pytest.mark.parametrize("method", ["cholesky", "sherman-morrison"])
def test_stream_sweeps(rng, d, method):
    X, y = linear_data(rng, 2 * d + 40, d)
    mean, std, expected = ref.online.sherman_morrison(X, y, 2.0, 0.5)
    online = bl.OnlineRegression(alpha=1.0, noise_variance=0.5, fit_intercept=False, method=method)
    trace = online.run(X, y)
    close([trace.mean, trace.std], [mean, std])
    close(online.predict(X[:3], True), ref.posterior.predict(expected, X[:3]))
    online = bl.OnlineRegression(alpha=1.0, method=method)
    online.run(X, y)
    close(
        [online.noise_variance_, online.posterior_.dof],
        ref.online.refit(X, y, np.ones(len(y)), 1.0)[2:],
    )


@pytest.mark.parametrize("n", range(1, 8))
def test_sherman_morrison_counts_the_updates_that_are_waiting(rng, n):
    X, y = linear_data(rng, n + 5, 11)
    mean, _, expected = ref.online.sherman_morrison(X, y, 2.0, 0.5)
    _, _, midway = ref.online.sherman_morrison(X[:n], y[:n], 2.0, 0.5)
    online = bl.OnlineRegression(
        alpha=1.0, noise_variance=0.5, fit_intercept=False, method="sherman-morrison"
    )
    online.run(X[:n], y[:n])
    close(online.posterior_.covariance, midway.covariance)
    close(online.predict(X, True), ref.posterior.predict(midway, X))
    restored = pickle.loads(pickle.dumps(online))
    close(restored.run(X[n:], y[n:]).mean, mean[n:])
    close(restored.posterior_.covariance, expected.covariance)


@pytest.mark.parametrize("n", [17, 193, 3073])
def test_double_double(rng, n):
    X = rng.uniform(5, 6, size=(n, 1)) ** np.arange(1, 6)
    y = rng.normal(size=n)
    np.testing.assert_allclose(
        parameters(bl.LeastSquares().fit(X, y)), exact_ridge(X, y), rtol=1e-14
    )


@pytest.mark.parametrize(("n", "d"), [(7, 9), (17, 35), (33, 1027)])
@pytest.mark.parametrize("order", "CF")
def test_lasso_correlations(rng, n, d, order):
    X, y, _, _ = ref.moments.centred(*linear_data(rng, n, d))
    path = bl.lasso_path(np.asarray(X, order=order), y, alphas=23, eps=0.01)
    for alpha, coef in zip(path.alphas, path.coef, strict=True):
        assert ref.lasso.duality_gap(X, y, coef, n * alpha) < 1e-8


@pytest.mark.parametrize("isa", [isa for isa in _core.usable_isas if isa != _core.isa])
def test_the_other_instruction_sets(isa):
    """Runs the numerical tests again, in a process that has chosen another module."""
    env = os.environ | {"BAYESLIN_ISA": isa}
    assert run_python('print(bl.show_config()["isa"])', env) == isa
    topics = ["kernels", "least_squares", "online", "online_hard", "active", "ridge", "lms"]
    topics += ["grouped_moments", "noise_models", "conformal", "splines", "drift", "auto"]
    files = [next(Path(__file__).parents[1].rglob(f"test_{topic}.py")) for topic in topics]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-x",
        "-p",
        "no:cacheprovider",
        "-k",
        "not other_instruction",
        *files,
    ]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "isa", [isa for isa in ("sse9", "avx2", "avx512") if isa not in _core.usable_isas]
)
def test_an_unusable_instruction_set_is_an_error(isa):
    with pytest.raises(AssertionError, match=f"ImportError: BAYESLIN_ISA={isa} is not"):
        run_python("", os.environ | {"BAYESLIN_ISA": isa})
