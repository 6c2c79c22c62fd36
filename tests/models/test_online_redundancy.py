"""Streams whose features are redundant, nearly so, or idle."""

import numpy as np
import pytest
from helpers import close

import bayeslin as bl

SETTINGS = [
    {},
    {"half_life": 100},
    {"window": 300},
    {"noise_variance": 1.0},
    {"fit_intercept": False},
    {"fit_intercept": False, "half_life": 100},
]
SHERMAN_MORRISON = {"method": "sherman-morrison"}
A, Z = np.arange(4.0), np.array([0.0, 1, 1, 0])


def feed(online, X, y, by_row):
    if by_row:
        for x, target in zip(X, y, strict=True):
            online.update(x, target)
    else:
        online.run(X, y)
    return online


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize("gap", [1e-6, 1e-9])
@pytest.mark.parametrize("options", SETTINGS)
def test_the_default_prior_leaves_near_copies_alone(options, gap, by_row):
    online = feed(bl.OnlineRegression(**options), np.c_[A, A + gap * Z], Z, by_row)
    close(online.coef_ * gap, [-1, 1], 1e-3 if gap < 1e-6 else 1e-8)


@pytest.mark.parametrize("degree", [2, 3, 4])
@pytest.mark.parametrize("options", SETTINGS[:4])
def test_it_leaves_powers_of_the_year_alone(options, degree):
    year = np.arange(2005.0, 2022)
    X, y = year[:, None] ** np.arange(1, degree + 1), (year - 2015) ** degree
    online = feed(bl.OnlineRegression(**options), X[:-1], y[:-1], by_row=False)
    close(online.predict(X[-1:]) / y[-1], [1], 1e-3 if degree == 4 else 1e-6)


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize(("options", "gap"), [({}, 1e-11), (SHERMAN_MORRISON, 1e-6)])
def test_four_rows_that_the_default_prior_biases_are_warned_of(options, gap, by_row):
    with pytest.warns(bl.ConditioningWarning, match="default prior biases"):
        assert feed(bl.OnlineRegression(**options), np.c_[A, A + gap * Z], Z, by_row).coef_.any()


def test_smooth_features_whose_first_rows_are_alike_are_not(rng):
    t = np.arange(400.0)
    X = np.c_[t, np.sin(t / 58), np.cos(t / 58), np.sin(t / 29), np.cos(t / 29)]
    y = np.sin(t / 30) + 0.1 * rng.normal(size=400)
    close(feed(bl.OnlineRegression(), X, y, by_row=True).coef_, bl.LeastSquares().fit(X, y).coef_)


@pytest.mark.parametrize("options", SETTINGS)
def test_nor_are_columns_that_the_prior_leaves_alone(options):
    online = feed(bl.OnlineRegression(**options), np.c_[A, A + 1e-3 * Z], Z, by_row=True)
    close(online.coef_, [-1e3, 1e3], 1e-5)


def test_the_advice_of_that_warning_gives_the_answer():
    online = feed(bl.OnlineRegression(alpha=1e-22), np.c_[A, A + 1e-6 * Z], Z, by_row=False)
    close(online.coef_, [-1e6, 1e6], 1e-8)


@pytest.mark.parametrize("options", SETTINGS)
def test_a_long_stream_of_near_copies_tells_them_apart(rng, options):
    a, z = rng.normal(size=(2, 20_000))
    online = feed(bl.OnlineRegression(**options), np.c_[a, a + 1e-8 * z], z, by_row=False)
    close(online.coef_ * 1e-8, [-1, 1], 1e-4)


@pytest.mark.parametrize("scale", [1, 1e3])
@pytest.mark.parametrize("options", [*SETTINGS, {"alpha": 1e-9}, {"half_life": 5000}])
def test_copies_share_their_coefficient_for_good(rng, options, scale):
    a, noise = rng.normal(size=(2, 1_000_001))
    x = scale * a
    online, alone = bl.OnlineRegression(**options), bl.OnlineRegression(**options)
    online.run(np.c_[x, x], 2 * a + noise)
    alone.run(x[:, None], 2 * a + noise)
    for coef in (online.coef_, online.posterior_.coef):
        close(coef, np.repeat(alone.coef_ / 2, 2), 1e-6)
    close(online.predict([[scale, 0]], True)[0], online.predict([[scale, 0]]))


@pytest.mark.parametrize("n", [10, 100, 3000, 50_000])
@pytest.mark.parametrize("options", [{}, {"half_life": 20_000}, {"window": 20_000}])
def test_a_trend_in_two_units_is_redundant_at_any_length(rng, n, options):
    t = 1000 + np.arange(float(n))
    y = t + rng.normal(size=n)
    both = feed(bl.OnlineRegression(**options), np.c_[t, t / 7], y, by_row=False)
    alone = feed(bl.OnlineRegression(**options), t[:, None], y, by_row=False)
    close(both.coef_ * [1, 1 / 7], np.repeat(alone.coef_ / 2, 2), 1e-3)


def test_copies_stay_even_beside_a_pair_that_is_only_nearly_so(rng):
    a, b, c, noise = rng.normal(size=(4, 1_000_000))
    online = bl.OnlineRegression()
    online.run(np.c_[a, a, b, b + 1e-6 * c], 2 * a + c + noise)
    close(online.coef_[[1, 0, 2, 3]], online.coef_)  # the near copies get a million each


def test_the_trace_of_copies_is_even_too(rng):
    a, b, noise = rng.normal(size=(3, 50_000))
    coef = bl.OnlineRegression(half_life=7).run(np.c_[a, b, a], a + noise, coefs=True).coef
    close(coef[20:, 0], coef[20:, 2], 1e-6)


@pytest.mark.parametrize("options", SETTINGS[:4])
def test_the_levels_of_a_categorical_do_not_wander(rng, options):
    levels = np.eye(5)[rng.integers(5, size=300_000)]
    online = bl.OnlineRegression(**options)
    online.run(levels, levels @ np.arange(5.0) + rng.normal(size=len(levels)))
    assert abs(online.coef_.sum()) < 1e-5


@pytest.mark.parametrize("factor", [1e-9, 1e9])
@pytest.mark.parametrize("method", ["cholesky", "sherman-morrison"])
def test_the_default_prior_follows_a_lasting_change_of_scale(rng, method, factor):
    X = rng.normal(size=(12_000, 2))
    y = X @ [1.0, 2.0] + 0.01 * rng.normal(size=len(X))
    X[:, 0] *= factor ** np.clip(np.arange(len(X)) / 2000 - 1, 0, 1)
    online = bl.OnlineRegression(half_life=50, method=method)
    online.run(X, y)
    close(online.coef_ * [factor, 1], [1, 2], 0.01)


@pytest.mark.parametrize("options", SETTINGS)
def test_a_level_or_a_feature_that_goes_idle_is_no_cause_for_a_warning(rng, options):
    levels = np.eye(4)[np.r_[rng.integers(4, size=500), rng.integers(3, size=7500)]]
    X = np.c_[levels, rng.normal(size=(8000, 2))]
    X[1000:, 4] = 3
    y = X @ np.arange(6.0) + 0.1 * rng.normal(size=8000)
    online = feed(bl.OnlineRegression(**options), X, y, by_row=True)
    close(online.coef_[5], 5, 0.01)


@pytest.mark.parametrize("method", ["cholesky", "sherman-morrison"])
def test_an_idle_feature_leaves_no_subnormal_numbers_to_slow_each_row(rng, method):
    if bl._core.isa == "baseline" and len(bl._core.usable_isas) == 1:
        pytest.skip("they are slow only on x86")
    X = rng.normal(size=(40_000, 4))
    X[100:, 1] = 0
    online = bl.OnlineRegression(half_life=10, method=method)
    online.run(X, X.sum(axis=1) + rng.normal(size=len(X)))
    state = online._current.stream.state()
    numbers = np.abs(np.r_[state["x_offset"], state["state"]["upper"].ravel()])
    assert not ((numbers > 0) & (numbers < np.finfo(float).tiny)).any()
    assert np.float64(1e-300) * 1e-10 > 0  # the processor is left as it was


@pytest.mark.parametrize("alpha", [1e-7, 1e-9, 1e-10, 1e-11, 1e-14])
def test_sherman_morrison_under_a_vague_prior_has_six_digits_or_says_so(alpha, recwarn):
    online = bl.OnlineRegression(alpha=alpha, **SHERMAN_MORRISON)
    online.run([[3], [2], [0.7]], [1, 3, 2])
    assert any("lost accuracy" in str(w.message) for w in recwarn) == (alpha < 1e-9)
    if not recwarn:
        close(online.coef_, [-50 / 133], 1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"noise_variance": 1.0}, {"window": 100}, {"half_life": 100}], ids=str
)
@pytest.mark.parametrize("cause", ["two copies part", "a new level"])
def test_a_row_that_ends_a_redundancy_is_forecast_as_predict_does(rng, options, cause):
    x = rng.normal(size=(301, 2))
    if cause == "a new level":
        X = np.c_[x, np.eye(4)[np.r_[rng.integers(0, 3, 300), 3]]]
    else:
        X = np.c_[x, np.r_[x[:300, 0], 5.0]]
    y = x.sum(axis=1) + rng.normal(size=301)
    earlier = bl.OnlineRegression(**options)
    earlier.run(X[:300], y[:300])
    found = bl.OnlineRegression(**options).run(X, y).mean[300]
    assert found == pytest.approx(earlier.predict(X[300:])[0], abs=1e-6)
    assert earlier.update(X[300], y[300], 0.0)[0] == pytest.approx(found, abs=1e-6)
