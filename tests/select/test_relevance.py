"""prior_precision="ard"."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, correlated_data, coverage, same_posterior, snapshot
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_diabetes
from sklearn.linear_model import ARDRegression

import bayeslin as bl
from bayeslin import reference as ref


def ard(**options):
    return bl.BayesianRegression("ard", **{"noise": "constant"} | options)


def few_matter(rng, n=80, d=8, noise=0.5):
    X = rng.normal(size=(n, d))
    return X, 1 + X[:, :3] @ [2.0, -1.0, 0.5] + noise * rng.normal(size=n)


def test_the_reference_on_orthogonal_features_has_a_closed_form(rng):
    X = np.linalg.qr(np.c_[np.ones(50), rng.normal(size=(50, 4))])[0][:, 1:]
    y = X @ [9, 5, 0, 0] + rng.normal(size=50)
    variances, noise = ref.relevance.learn_relevance(X, y)
    close(variances, np.maximum((X.T @ y) ** 2 - noise, 0), 1e-8)


def test_it_equals_the_reference(rng):
    X, y = few_matter(rng)
    model, (variances, noise) = ard().fit(X, y), ref.relevance.learn_relevance(X, y)
    kept = variances > 0
    assert np.array_equal(model.relevant_, kept)
    assert kept[:3].all()
    assert not kept.all()
    assert not model.coef_[~kept].any()
    close(1 / model.prior_precision_, variances, 1e-6)
    close(model.noise_variance_, noise, 1e-7)
    own = X[:, kept], y, 1 / variances[kept], noise
    close(model.log_evidence_, ref.bayesian.log_evidence(*own), 1e-11)
    close(model.coef_[kept], ref.bayesian.posterior(*own).mean[1:], 1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"noise_variance": 0.3},
        {"fit_intercept": False},
        {"prior_mean": 0.5},
        {"intercept_prior": (0, 0.1)},
    ],
    ids=str,
)
def test_no_change_of_one_precision_raises_the_evidence(rng, options):
    X, y = few_matter(rng, 200)  # enough rows to need no allowance for the search
    model = ard(**options).fit(X, y)
    options = options | {"noise_variance": model.noise_variance_}

    def evidence(precisions):
        return bl.BayesianRegression(precisions, **options).fit(X, y).log_evidence_

    close(evidence(model.prior_precision_), model.log_evidence_, 1e-9)
    for j, precision in enumerate(model.prior_precision_):
        for other in (precision * 1.05, precision / 1.05) if model.relevant_[j] else (1e2, 1e4):
            assert (
                evidence(np.where(np.arange(8) == j, other, model.prior_precision_))
                < model.log_evidence_
            )


def problems():
    yield load_diabetes(return_X_y=True)
    for seed, (n, d, correlation) in enumerate(
        [(200, 20, 0), (100, 30, 0.5), (60, 25, 0.9), (500, 40, 0.99)] * 5
    ):
        yield correlated_data(np.random.default_rng(seed), n, d, 5, correlation)


def test_the_evidence_is_at_least_that_of_scikit_learns_solution():
    for X, y in problems():
        theirs = ARDRegression().fit(X, y)
        kept = theirs.lambda_ < theirs.threshold_lambda
        evidence = ref.bayesian.log_evidence(X[:, kept], y, theirs.lambda_[kept], 1 / theirs.alpha_)
        assert ard().fit(X, y).log_evidence_ >= evidence - 1e-9


@settings(max_examples=25)
@given(seed=st.integers(0, 2**16), d=st.integers(2, 25), decades=st.sampled_from([3, 40]))
def test_it_depends_on_no_units(seed, d, decades):
    rng = np.random.default_rng(seed)
    X, y = correlated_data(rng, 60, d, 2, 0.7)
    units, y_unit = (
        10.0 ** rng.uniform(-decades, decades, d),
        10.0 ** rng.uniform(-decades, decades),
    )
    moved = (X + 100 * rng.normal(size=d)) * units
    model, other = ard().fit(X, y), ard().fit(moved, (y + 5) * y_unit)
    assert np.array_equal(other.relevant_, model.relevant_)
    close(np.divide(other.predict_interval(moved), y_unit) - 5, model.predict_interval(X), 1e-6)


def test_every_route_gives_one_fit(rng, tmp_path):
    X, y = few_matter(rng)
    frame = pd.DataFrame(X).add_prefix("x").assign(town=rng.choice(list("abc"), 80))
    y, counts = y + 2 * (frame.town == "b"), rng.integers(1, 4, 80)
    model = ard().fit(frame, y, counts)
    assert "town=b" in model.coef_names_[model.relevant_]
    frame.assign(y=y, count=counts).to_parquet(tmp_path / "rows.parquet")
    bl.save(model, tmp_path / "model.npz")
    for other in [
        ard().fit(frame.loc[frame.index.repeat(counts)], y.repeat(counts)),
        ard().fit_moments(bl.Moments(precise=True).update(frame, y, counts)),
        ard().fit_source(tmp_path / "rows.parquet", "y", weight="count"),
        ard()
        .partial_fit(frame[:30], y[:30], counts[:30])
        .partial_fit(frame[30:], y[30:], counts[30:]),
        bl.load(tmp_path / "model.npz"),
    ]:
        assert np.array_equal(other.relevant_, model.relevant_)
        same_posterior(other.posterior_, model.posterior_, 1e-6)
    assert "Irrelevant" in str(model.summary())


def test_each_target_has_its_own_features(rng):
    X, y = few_matter(rng)
    Y = np.c_[y, X[:, 7] + 0.1 * rng.normal(size=80)]
    assert np.array_equal(ard().fit(X, Y).relevant_, [ard().fit(X, own).relevant_ for own in Y.T])


def test_the_posterior_goes_on_learning(rng):
    X, y = few_matter(rng, 200)
    model = ard(noise_variance=0.25).fit(X[:100], y[:100])
    expected = bl.BayesianRegression(model.prior_precision_, 0.25).fit(X, y).posterior_
    same_posterior(model.posterior_.update(X[100:], y[100:]), expected)
    stream = bl.OnlineRegression.from_posterior(model.posterior_)
    stream.run(X[100:], y[100:])
    same_posterior(stream.posterior_, expected)


@pytest.mark.parametrize("noise", [1e-5, 1e-11, 0])
def test_tiny_noise(rng, noise):
    X, y = few_matter(rng, 200, noise=noise)
    model = ard().fit(X, y)
    close(model.coef_, [2, -1, 0.5, 0, 0, 0, 0, 0], noise + 1e-14)
    assert 0.8 * noise <= model.noise_variance_**0.5 < 1.2 * noise + 1e-13


def test_copies_constants_and_no_signal(rng):
    X, y = few_matter(rng)
    padded = np.c_[X, 3 * X[:, 0], np.full(80, 7.0)]
    model, plain = ard().fit(padded, y), ard().fit(X, y)
    assert model.relevant_.tolist() == [*plain.relevant_, False, False]
    close(model.log_evidence_, plain.log_evidence_)
    close(model.predict_interval(padded), plain.predict_interval(X), 1e-7)
    assert not ard().fit(X, np.ones(80)).relevant_.any()
    assert np.isinf(ard().fit(X[:1], y[:1]).predict(X, True)[1]).all()


def test_wide_rows(rng):
    X, y = few_matter(rng, 60, 400, noise=0.1)
    model = ard(noise_variance=0.04).fit(X, y)
    close(model.coef_[:3], [2, -1, 0.5], 0.05)
    with pytest.raises(ValueError, match=r"fits the noise.*State noise_variance"):
        ard().fit(X, y)


@pytest.mark.parametrize(("n", "d"), [(30, 10), (30, 20), (60, 30), (100, 60)])
def test_intervals_cover_with_few_rows_for_each_feature(rng, n, d):
    shares = []
    for _ in range(30):
        X, y = few_matter(rng, n + 200, d, noise=1)
        shares.append(coverage(ard().fit(X[:n], y[:n]).predict_interval(X[n:]), y[n:]))
    assert 0.85 < np.mean(shares) < 0.93


@pytest.mark.parametrize(("n", "d"), [(30, 100), (30, 30), (100, 150)])
def test_a_fit_of_the_noise_is_refused(rng, n, d):
    with pytest.raises(ValueError, match=f"of {d} features for {n} rows"):
        ard().fit(*few_matter(rng, n, d, noise=1))


def test_the_allowance_for_selection_equals_the_reference(rng):
    X, y = few_matter(rng, 80, 25)
    model, (variances, noise) = ard().fit(X, y), ref.relevance.learn_relevance(X, y)
    factor = ref.relevance.selection_factor(X, variances, noise)
    assert factor > 1.05
    close(model.noise_variance_, factor * noise, 1e-6)
    close(1 / model.prior_precision_, factor * variances, 1e-5)


def test_intervals_cover(rng):
    X, y = few_matter(rng, 6000, 30)
    assert (
        0.87 < coverage(ard().fit(X[:1000], y[:1000]).predict_interval(X[1000:]), y[1000:]) < 0.92
    )


def test_the_bits_do_not_depend_on_the_threads(rng, threads):
    X, y = correlated_data(rng, 300, 80, 10)
    found = set()
    for count in (1, 3):
        threads(count)
        found.add(snapshot(ard().fit(X, y)))
    assert len(found) == 1


def test_bad_input(rng):
    X, y = few_matter(rng)
    with pytest.raises(ValueError, match="prior_precision must be 'ard', "):
        bl.BayesianRegression("ARD").fit(X, y)
    with pytest.raises(AttributeError, match='prior_precision="ard"'):
        _ = bl.BayesianRegression().fit(X, y).relevant_
    with pytest.raises(ValueError, match="Rescale"):
        ard().fit(X * 1e148, y)
