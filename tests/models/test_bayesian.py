import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import (
    added_megabytes,
    close,
    coverage,
    exact_ridge,
    linear_data,
    parameters,
    same_posterior,
    snapshot,
)

import bayeslin as bl
from bayeslin import reference as ref

PRIORS = {
    "scalar": 2.0,
    "diagonal": np.array([0.5, 1, 2, 30, 4]),
    "full": np.eye(5) + 0.5 * np.outer(np.arange(5), np.arange(5)),
}


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("noise", [0.01, 100.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n", [3, 60])
def test_stated_prior_and_noise(rng, prior, noise, fit_intercept, n):
    X, y = linear_data(rng, n)
    options = {"prior_mean": rng.normal(size=5), "fit_intercept": fit_intercept}
    model = bl.BayesianRegression(PRIORS[prior], noise, **options).fit(X, y)
    expected = ref.bayesian.posterior(X, y, PRIORS[prior], noise, **options)
    same_posterior(model.posterior_, expected)
    close(model.posterior_.precision, np.linalg.inv(expected.covariance))
    close(model.log_evidence_, ref.bayesian.log_evidence(X, y, PRIORS[prior], noise, **options))
    close(model.prior_precision_, PRIORS[prior])
    close(model.summary().stderr, np.sqrt(np.diag(expected.covariance)))
    new = rng.normal(size=(7, 5))
    for include_noise in (True, False):
        close(
            model.predict(new, True, include_noise),
            ref.posterior.predict(expected, new, include_noise),
        )
    close(model.predict_interval(new, 0.8), ref.posterior.predict_interval(expected, new, 0.8))


@pytest.mark.parametrize(("n", "d"), [(12, 2), (40, 10), (3000, 40)])
@pytest.mark.parametrize("precise", [False, True])
def test_learned_prior_and_noise(rng, n, d, precise):
    X, y = linear_data(rng, n, d)
    weights = rng.uniform(0.5, 2, n)
    model = bl.BayesianRegression(weight_kind="counts")
    model.fit_moments(bl.Moments(precise).update(X, y, weights))
    same_posterior(model.posterior_, ref.bayesian.fit(X, y, weights))
    close(
        model.prior_precision_,
        ref.bayesian.learn_prior(ref.moments.moments(X, y, weights))[0],
        1e-9,
    )


@pytest.mark.parametrize("prior", [*PRIORS, "singular"])
def test_learned_noise_under_a_stated_prior(rng, prior):
    X, y = linear_data(rng, 20)
    precision = PRIORS.get(prior, np.ones((5, 5)))
    noise, dof = ref.bayesian.learn_noise(X, y, precision)
    model = bl.BayesianRegression(precision).fit(X, y)
    same_posterior(
        model.posterior_, ref.bayesian.posterior(X, y, precision, noise)._replace(dof=dof)
    )


@pytest.mark.parametrize("precision", [1.0, 30.0, 300.0])
def test_learned_noise_takes_the_higher_of_two_peaks(rng, precision):
    X = rng.normal(size=(30, 1))
    y = 5 * X[:, 0] + 0.01 * rng.normal(size=30)
    best = max(ref.bayesian.log_evidence(X, y, precision, s) for s in np.geomspace(1e-5, 1e3, 300))
    assert bl.BayesianRegression(precision).fit(X, y).log_evidence_ >= best - 1e-9


@pytest.mark.parametrize(("n", "d"), [(40, 5), (25, 60)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_learned_prior_under_known_noise_maximises_the_evidence(rng, n, d, fit_intercept):
    X, y = linear_data(rng, n, d)
    model = bl.BayesianRegression(None, 0.3, fit_intercept=fit_intercept).fit(X, y)
    evidence = [
        ref.bayesian.log_evidence(
            X, y, factor * model.prior_precision_, 0.3, fit_intercept=fit_intercept
        )
        for factor in (1, 0.999, 1.001)
    ]
    close(model.log_evidence_, evidence[0])
    assert evidence[0] > max(evidence[1:])
    assert model.posterior_.dof == np.inf


@pytest.mark.parametrize(
    "options", [{}, {"prior_precision": 2.0}, {"prior_precision": 2.0, "noise_variance": 0.3}]
)
def test_every_route_gives_one_posterior(rng, options):
    X, y = linear_data(rng)
    counts = rng.integers(0, 4, len(y))
    whole = bl.BayesianRegression(**options).fit(X.repeat(counts, axis=0), y.repeat(counts))
    head, tail = (X[:80], y[:80], counts[:80]), (X[80:], y[80:], counts[80:])
    models = [
        bl.BayesianRegression(**options).fit(X, y, counts),
        bl.BayesianRegression(**options).fit(*head).partial_fit(*tail),
        bl.BayesianRegression(**options).partial_fit(X, y, 0).partial_fit(*tail).partial_fit(*head),
        bl.BayesianRegression(**options).fit_moments(
            bl.Moments().update(*head) + bl.Moments().update(*tail)
        ),
    ]
    for model in models:
        same_posterior(pickle.loads(pickle.dumps(model)).posterior_, whole.posterior_)
        close(model.log_evidence_, whole.log_evidence_)
    if options:
        same_posterior(
            bl.BayesianRegression(**options).fit(*head).posterior_.update(*tail), whole.posterior_
        )


def test_partial_fit_solves_with_the_parameters_that_it_was_called_with(rng):
    X, y = linear_data(rng)
    model = bl.BayesianRegression(1.0, 1.0).partial_fit(X, y).set_params(prior_precision=1e6)
    close(model.coef_, bl.BayesianRegression(1.0, 1.0).fit(X, y).coef_)


@pytest.mark.parametrize("n", [4, 100])
@pytest.mark.parametrize("options", [{}, {"prior_precision": 2.0}])
def test_several_targets_are_separate_fits(rng, n, options):
    X, y = linear_data(rng, n)
    Y = np.c_[y, 100 * y + 300 * rng.normal(size=n)]
    model = bl.BayesianRegression(**options).fit(X, Y)
    for t in range(2):
        alone = bl.BayesianRegression(**options).fit(X, Y[:, t])
        for name in ("coef_", "intercept_", "noise_variance_", "prior_precision_", "log_evidence_"):
            close(getattr(model, name)[t], getattr(alone, name), 1e-8)
        close(np.array(model.predict_interval(X))[..., t], alone.predict_interval(X), 1e-8)
        close(
            model.posterior_.log_density(X, Y)[:, t], alone.posterior_.log_density(X, Y[:, t]), 1e-8
        )
        close(model.summary().upper[t], alone.summary().upper, 1e-8)
    assert model.posterior_.sample(3, 0).shape == (2, 3, 6)


def test_a_flat_prior_gives_the_classical_intervals(rng):
    X, y = linear_data(rng, 15)
    new = rng.normal(size=(9, 5))
    expected = sm.OLS(y, sm.add_constant(X)).fit().get_prediction(sm.add_constant(new))
    model = bl.BayesianRegression(prior_precision=0).fit(X, y)
    close(model.predict_interval(new), expected.conf_int(obs=True, alpha=0.1).T)
    close(model.predict_interval(new, include_noise=False), expected.conf_int(alpha=0.1).T)
    assert model.log_evidence_ == -np.inf


@pytest.mark.parametrize(
    ("n", "d", "signal"), [(30, 10, 1), (30, 10, 0.1), (500, 5, 1), (30, 60, 0.2)]
)
def test_default_intervals_cover(rng, n, d, signal):
    covered = []
    for _ in range(600):
        X = rng.normal(size=(n + 50, d))
        y = 2 + signal * X @ rng.normal(size=d) + rng.normal(size=n + 50)
        covered.append(
            coverage(bl.BayesianRegression().fit(X[:n], y[:n]).predict_interval(X[n:]), y[n:])
        )
    assert 0.87 <= np.mean(covered) <= 0.93


@pytest.mark.parametrize(("n", "d"), [(100, 5), (20, 45)])
@pytest.mark.parametrize("y_scale", [1e7, 1e-7])
def test_units_do_not_matter(rng, n, d, y_scale):
    X, y = linear_data(rng, n, d)
    new, scales = rng.normal(size=(9, d)), np.geomspace(1e-9, 1e9, d)
    expected = np.array(bl.BayesianRegression().fit(X, y).predict_interval(new))
    scaled = bl.BayesianRegression().fit(X * scales, y * y_scale)
    close(scaled.predict_interval(new * scales), expected * y_scale, 1e-9)


def test_shifts_change_only_the_intercept(rng):
    X, y = linear_data(rng, 500, 3)
    X = np.round(X * [1024, 8, 1024]) / 1024
    shift = np.array([1.7e9, 1e6, 100])
    plain, shifted = (bl.BayesianRegression().fit(rows, y) for rows in (X, X + shift))
    close(shifted.coef_, plain.coef_, 1e-12)
    close(shifted.intercept_, plain.intercept_ - shift @ plain.coef_, 1e-12)
    close(shifted.predict(X + shift, True), plain.predict(X, True), 1e-12)
    at_mean = shifted.predict([X.mean(axis=0) + shift], True, include_noise=False)[1]
    close(at_mean, [np.sqrt(plain.noise_variance_ / 500)], 1e-9)


@pytest.mark.parametrize("prior", [None, 1.0, 0.0])
@pytest.mark.parametrize("chunked", [False, True])
def test_redundant_columns_fit(rng, prior, chunked):
    X, y = linear_data(rng, 3000, 2)
    groups = np.eye(3)[rng.integers(0, 3, 3000)]
    y += groups @ [1, 2, 3]
    redundant = np.c_[X, np.full(3000, 7.0), X[:, 0], groups]
    model = bl.BayesianRegression(prior)
    (model.partial_fit if chunked else model.fit)(redundant, y)
    lean = np.c_[X, groups[:, 1:]]
    close(model.predict(redundant, True), bl.LeastSquares().fit(lean, y).predict(lean, True), 1e-3)
    close(model.coef_[0], model.coef_[3], 1e-8)
    assert model.coef_[2] == 0


def test_no_signal_keeps_a_finite_prior():
    X, y = np.array([[-1.0], [1], [-1], [1]] * 5), np.array([1.0, 1, -1, -1] * 5)
    model = bl.BayesianRegression("evidence").fit(X, y)
    assert 0 < model.prior_precision_[0] < np.inf
    close(model.noise_variance_, y.var(ddof=1))
    assert "1 coefficients count as 0.0" in str(model.summary())


@pytest.mark.parametrize("prior", [None, 1.0])
def test_wide_data_keeps_some_noise(rng, prior):
    X = rng.normal(size=(20, 300))
    model = bl.BayesianRegression(prior).fit(X, X @ rng.normal(size=300))
    assert model.posterior_.dof >= 5 - 1e-9
    assert np.isfinite(model.predict_interval(X)).all()


@pytest.mark.parametrize("prior", [None, 1.0])
@pytest.mark.parametrize("repeats", ["one row", "bootstrap", "weights"])
def test_repeated_rows_of_wide_data_do_not_remove_the_noise(rng, prior, repeats):
    covered = []
    for _ in range(40):
        X = rng.normal(size=(120, 50))
        y = X[:, :5].sum(axis=1) + rng.normal(size=120)
        rows = {"one row": np.r_[:20, 0], "bootstrap": rng.integers(0, 20, 20)}.get(
            repeats, np.r_[:20]
        )
        model = bl.BayesianRegression(prior).fit(X[rows], y[rows], 2 if repeats == "weights" else 1)
        assert model.noise_variance_ > 0.1
        covered.append(coverage(model.predict_interval(X[20:]), y[20:]))
    assert np.mean(covered) > 0.8


@pytest.mark.parametrize("noise", [1e-5, 1e-9, 1e-12])
@pytest.mark.parametrize("prior", [None, 1.0, 0.0])
def test_very_little_noise_is_still_measured(rng, noise, prior):
    X, y = linear_data(rng, 2000, 4, noise)
    assert np.sqrt(bl.BayesianRegression(prior).fit(X, y).noise_variance_) == pytest.approx(
        noise, rel=0.05, abs=0
    )


def test_partial_fit_sees_a_faint_noise(rng):
    X, y = linear_data(rng, 2000, 4, 1e-10)
    model = bl.BayesianRegression().partial_fit(X, y)
    close(model.predict(X), y, 1e-9)
    close(model.predict(X, return_std=True)[1] * 1e10, np.ones(len(y)), 0.05)


def test_fit_goes_to_precise_moments_by_itself(rng):
    X, y = linear_data(rng, 200, 3)
    X[:, 2] = X[:, 1] + 1e-7 * rng.normal(size=200)
    model = bl.BayesianRegression(1e-12, 1.0)
    np.testing.assert_allclose(parameters(model.fit(X, y)), exact_ridge(X, y, 1e-12), rtol=1e-6)
    model.fit_moments(bl.Moments().update(X, y))
    np.testing.assert_allclose(parameters(model), exact_ridge(X, y, 1e-12), rtol=1e-6)


@pytest.mark.parametrize("value", [0.0, 5.0])
@pytest.mark.parametrize("prior", [None, 1.0, 0.0])
def test_a_constant_target(rng, value, prior):
    X = rng.normal(size=(30, 3))
    mean, std = bl.BayesianRegression(prior).fit(X, np.full(30, value)).predict(X, True)
    assert (mean == value).all()
    assert (std < 1e-14).all()


@pytest.mark.parametrize("prior", [None, 1.0, 0.0])
def test_one_row_says_nothing_of_the_noise(prior):
    model = bl.BayesianRegression(prior).fit([[1.0, 2.0]], [3.0])
    close(model.predict([[0, 0]]), [3])
    close(model.predict_interval([[0, 0]]), [[-np.inf], [np.inf]])
    assert model.noise_variance_ == np.inf


def test_very_wide_data_needs_no_square_matrix():
    set_up = (
        "rng = np.random.default_rng(0); X = rng.normal(size=(200, 50_000)); y = X[:, :9].sum(1)"
    )
    work = """
        mean, std = bl.BayesianRegression().fit(X, y).predict(X, return_std=True)
        assert np.isfinite(std).all() and np.corrcoef(mean, y)[0, 1] > 0.9
        assert bl.Ridge().fit(X, y).score(X, y) > 0.99
    """
    assert added_megabytes(set_up, work) < 800


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior_precision": -1}, "prior_precision is not positive semi-definite"),
        ({"prior_precision": [[1, 2], [2, 1]]}, "prior_precision is not positive semi-definite"),
        ({"prior_precision": [[1, 0.5], [0, 1]]}, "prior_precision is not symmetric"),
        ({"prior_precision": [1, 2, 3]}, "prior_precision has shape"),
        ({"prior_precision": np.nan}, "prior_precision contains NaN"),
        ({"noise_variance": 0}, "noise_variance must be greater than 0"),
        ({"prior_mean": [1, 2, 3]}, "prior_mean has shape"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_bad_parameters_change_nothing(rng, options, message, method):
    X, y = linear_data(rng, 20, 2)
    model = bl.BayesianRegression().fit(X, y).set_params(**options)
    before = snapshot(model)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(X[:9], y[:9])
    assert snapshot(model) == before


@pytest.mark.parametrize("return_std", [False, True])
def test_predict_names_a_bad_value_even_where_its_coefficient_is_zero(rng, return_std):
    X, y = linear_data(rng, 500, 3)
    X[:, 2] = 1
    model = bl.BayesianRegression().fit(X, y)
    X[499, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 499, column 2"):
        model.predict(X, return_std)


def test_a_feature_too_small_to_square_is_refused(rng):
    X, y = linear_data(rng, 50, 2)
    with pytest.raises(ValueError, match="column 1, varies by too little"):
        bl.BayesianRegression().fit(X * [1, 1e-170], y)


def test_two_rows_leave_the_evidence_level_and_rounding_does_not_choose(rng):
    for X, y in (linear_data(rng, 2, 2) for _ in range(20)):
        first = bl.BayesianRegression().fit(X, y)
        close(bl.BayesianRegression().fit(X[::-1] + 1, y[::-1]).coef_, first.coef_, 1e-8)


@pytest.mark.parametrize("value", [0.0, 3.0])
def test_a_learned_prior_knows_nothing_of_a_constant_column(rng, value):
    x = rng.normal(size=200)
    model = bl.BayesianRegression().fit(np.c_[x, np.full(200, value)], x + rng.normal(size=200))
    assert np.isinf(model.stderr_).tolist() == [False, True]
    assert np.isinf(model.summary().stderr).tolist() == [value != 0, False, True]
    assert model.contrast([0, 0, 1]).std == np.inf
    assert model.contrast([1, 0, value]).std < 0.1
    assert "shrinks" not in str(model.summary())
