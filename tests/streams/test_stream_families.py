"""Streams of clicks, counts and amounts."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from family_cases import draw, table
from helpers import close, parameters, snapshot

import bayeslin as bl
from bayeslin._cli import main
from bayeslin.reference import families as reference

each_family = pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
DAY = np.timedelta64(1, "D")
WAYS = {
    "plain": {},
    "half-life": {"half_life": 500},
    "clock": {"half_life": 20 * DAY},
    "auto": {"half_life": "auto"},
    "window": {"window": 1000},
    "drift": {"drift": 1e-4, "prior_precision": 1.0},
    "covariance": {"half_life": 500, "method": "sherman-morrison"},
}


def rows_of(rng, family, n, d=8, level=0.0):
    X = (rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n, 1))) * rng.lognormal(0, 3, d)
    eta = level + X @ (rng.normal(size=d) / X.std(axis=0)) * 0.8 / d**0.5
    return X + 10 * X.std(axis=0), draw(rng, family, eta)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_it_matches_moments_as_the_reference_does(rng, link):
    X = rng.normal(size=(600, 3))
    y = draw(rng, "binomial", X @ [0.8, -0.5, 0], link)
    stream = bl.OnlineRegression(
        family="binomial", link=link, prior_precision=1.0, intercept_prior=(0, 1)
    )
    stream.run(X, y)
    mean, covariance = reference.matched_stream(X, y, "binomial", link, 1.0)
    assert np.abs((parameters(stream) - mean) / np.diag(covariance) ** 0.5).max() < 0.05
    close(stream.posterior_.covariance, covariance, 0.02)


@pytest.mark.parametrize(
    ("family", "level"),
    [
        ("binomial", 0),
        ("binomial", -4),
        ("poisson", -2),
        ("poisson", 12),
        ("gamma", -20),
        ("gamma", 9),
    ],
)
def test_it_ends_near_the_batch_fit_in_any_units(rng, family, level):
    X, y = rows_of(rng, family, 50_000, level=level)
    stream, batch = (
        bl.OnlineRegression(family=family),
        bl.BayesianRegression(family=family).fit(X, y),
    )
    stream.run(X, y)
    ours, theirs = stream.summary(), batch.summary()
    assert np.abs((ours.coef - theirs.coef) / theirs.stderr).max() < 0.5
    assert np.abs(ours.stderr / theirs.stderr - 1).max() < 0.05


@pytest.mark.parametrize("level", [1, 12])
def test_counts_that_vary_more_than_poissons_get_wider_errors_and_intervals(rng, level):
    X = rng.normal(size=(20_000, 3))
    y = draw(rng, "negative-binomial", level + 0.1 * X[:, 0])
    stream = bl.OnlineRegression(family="poisson")
    lower, upper = stream.run(X, y).interval(0.9)
    batch = bl.BayesianRegression(family="poisson").fit(X, y)
    coverage, (least, most) = np.mean((lower <= y) & (y <= upper)), batch.predict_interval(X)
    assert coverage > 0.88
    assert abs(coverage - np.mean((least <= y) & (y <= most))) < 0.01  # whole ends hold more
    close(stream.summary().stderr, batch.summary().stderr, 0.1)
    assert np.abs((stream.coef_ - batch.coef_) / batch.stderr_).max() < 1


@each_family
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("delay", [0, 5])
def test_every_way_to_forget_runs_updates_saves_and_follows_a_change(rng, family, way, delay):
    X = rng.normal(size=(6000, 2))
    y = draw(rng, family, np.where(np.arange(6000) < 2000, 1, -1) * X[:, 0])
    times = np.datetime64("2030-01-01T00") + np.arange(6000) if way == "clock" else [None] * 6000
    whole, single = (bl.OnlineRegression(family=family, **WAYS[way]) for _ in range(2))
    trace = whole.run(X, y, delay=delay, time=times if way == "clock" else None)
    found = []
    for i in range(300):
        single = pickle.loads(pickle.dumps(single)) if i in (7, 150) else single
        found.append(single.update(X[i], y[i], delay=delay, time=times[i]))
    np.testing.assert_allclose(found, np.c_[trace.mean, trace.std][:300], rtol=1e-12)
    assert way == "plain" or abs(whole.coef_[0] + 1) < 0.35
    close(whole.predict(X[:5]), whole.posterior_.predict(X[:5]), 1e-9)


@each_family
def test_a_stream_carries_on_from_a_fit_and_a_bank_from_a_mixed_model(rng, family):
    rows = table(rng, family, 6000)
    past, later = rows[:3000], rows[3000:]
    history = bl.fit("y ~ x + z + c", past, family=family)
    stream = bl.OnlineRegression.from_posterior(history.posterior_)
    close(stream.predict_interval(later), history.predict_interval(later), 0.02)
    stream.run(later)
    ours, theirs = stream.summary(), bl.fit("y ~ x + z + c", rows, family=family).summary()
    assert np.abs((ours.coef - theirs.coef) / theirs.stderr).max() < 0.3

    rows = table(rng, family, 6000, spread=0.5)
    past, later = rows[:3000], rows[3000:]
    mixed = bl.fit("y ~ x + z + (1 | g)", past, family=family)
    bank = bl.OnlinePerGroup.from_hierarchical(mixed, half_life=500)
    close(bank.predict(later, groups="g"), mixed.predict(later), 1e-6)
    trace = bank.run(later, groups="g")
    assert np.corrcoef(trace.mean, mixed.predict(later))[0, 1] > 0.95


@each_family
def test_a_bank_that_grows_equals_separate_streams(rng, family):
    rows = table(rng, family, 900).sort_values("c", kind="stable")
    template = bl.OnlineRegression(family=family, grow=True)
    bank = bl.OnlinePerGroup(template)
    trace = bank.run(rows[["x", "c"]], rows.y, groups=rows.h)
    alone = template.run(rows[rows.h == 3][["x", "c"]], rows.y[rows.h == 3])
    close(trace.mean[rows.h == 3], alone.mean, 1e-8)
    close(pickle.loads(pickle.dumps(bank))[3].coef_, template.coef_, 1e-8)
    assert (bank.sample({"x": 0.0, "c": "a"}, rng) > 0).all()


@pytest.mark.parametrize("d", [2, 8, 20])
@pytest.mark.parametrize(("family", "size"), [("gamma", 0.5), ("gamma", 100), ("poisson", 0.1)])
def test_no_start_throws_a_stream_far_from_the_batch_fit(family, size, d):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(4000, d))
        means = np.exp(0.3 * X[:, 1])
        y = rng.gamma(size, means / size) if family == "gamma" else rng.poisson(size * means)
        stream, batch = bl.OnlineRegression(family=family), bl.BayesianRegression(family=family)
        stream.run(X, y)
        assert np.abs((stream.coef_ - batch.fit(X, y).coef_) / batch.stderr_).max() < 2


@pytest.mark.parametrize("spread", [1e-6, 2])
def test_the_unit_of_an_exposure_changes_no_error(rng, spread):
    X, years = rng.normal(size=(20_000, 1)), rng.uniform(0.1, 1, 20_000)
    counts = rng.poisson(rng.gamma(1 / spread, spread * 5 * years))
    batch = bl.BayesianRegression(family="poisson").fit(X, counts, offset=np.log(years))
    for exposures in (years / 10, years * 365):
        stream = bl.OnlineRegression(family="poisson")
        stream.run(X, counts / exposures, exposures)
        close(stream.summary().stderr[1:], batch.stderr_, 0.15)


def test_a_bank_keeps_the_dispersion_of_its_mixed_model(rng):
    groups, X = rng.integers(40, size=4000), rng.normal(size=(4000, 1))
    y = draw(rng, "negative-binomial", 2 + rng.normal(size=40)[groups])
    mixed = bl.HierarchicalRegression(family="poisson").fit(X, y, groups=groups)
    found = bl.OnlinePerGroup.from_hierarchical(mixed).forecast(X, groups=groups)
    assert np.mean((found.lower <= y) & (y <= found.upper)) > 0.88


def test_a_long_drought_under_forgetting_stays_finite_and_recovers(rng):
    X = rng.normal(size=(41_000, 2))
    y = np.r_[np.zeros(40_000), draw(rng, "binomial", X[40_000:, 0])]
    stream = bl.OnlineRegression(family="binomial", half_life=100)
    trace = stream.run(X, y)
    assert trace.mean[39_999] < 0.01
    assert np.corrcoef(trace.mean[-500:], X[-500:, 0])[0, 1] > 0.9


def test_what_a_stream_of_a_family_refuses(rng):
    X, y = rows_of(rng, "binomial", 50, 2)
    stream = bl.OnlineRegression(family="binomial")
    stream.run(X, y)
    before = snapshot(stream)
    for call, words in [
        (lambda: stream.run(X, np.where(np.arange(50) == 31, 2, y)), "row 31.*from 0 to 1"),
        (lambda: stream.update(X[0], -1), "from 0 to 1"),
        (lambda: stream.run(X, y, noise_scale=np.ones(50)), "no noise_scale"),
        (lambda: stream.run(X, y, smooth=True), "Gaussian"),
        (lambda: bl.OnlineConformal(stream), "Gaussian"),
        (lambda: bl.OnlineRegression(family="tweedie"), 'family="poisson"'),
        (lambda: bl.OnlineRegression(family="gamma", link="inverse"), "inverse link"),
        (lambda: bl.OnlineRegression(family="gamma", noise_variance=1.0), "no noise_variance"),
        (lambda: bl.OnlineRegression(family="poisson", drift="auto"), 'cannot be "auto"'),
        (lambda: bl.OnlineRegression(family="poisson", drift=1e-4), "needs prior_precision"),
        (lambda: bl.OnlineRegression(formula="y ~ x + offset(o)"), "no offset"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    assert snapshot(stream) == before


def test_the_command_line_resumes_a_stream_of_clicks(rng, tmp_path, capfd):
    rows, log = table(rng, "binomial", 400)[["x", "z", "y"]], tmp_path / "log.csv"
    command = ["stream", str(log), "--checkpoint", str(tmp_path / "state")]
    rows[:200].to_csv(log, index=False)
    assert main([*command, "--target", "y", "--family", "binomial"]) == 0
    capfd.readouterr()
    rows.to_csv(log, index=False)
    assert main(command) == 0
    written = pd.read_csv(io.StringIO(capfd.readouterr().out))
    trace = bl.OnlineRegression(family="binomial").run(rows[["x", "z"]], rows.y)
    close(written["mean"], trace.mean[200:], 1e-9)
    close(written["upper"], trace.interval()[1][200:], 1e-9)


def test_the_classifier_passes_rivers_checks():
    checks = pytest.importorskip("river.checks")
    checks.check_estimator(bl.river.Classifier())


def test_a_river_pipeline_gives_the_chances_of_many_rows(rng):
    preprocessing = pytest.importorskip("river.preprocessing")
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"], index=np.arange(200) + 7)
    model = preprocessing.StandardScaler() | bl.river.Classifier()
    model.learn_many(X, X.a + rng.normal(size=200) > 0)
    found = model.predict_proba_many(X)
    assert found.loc[9].to_dict() == pytest.approx(model.predict_proba_one(X.loc[9].to_dict()))
