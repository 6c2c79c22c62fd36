"""Half-lives and windows in clock time."""

import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close, linear_data, parameters, snapshot

import bayeslin as bl
from bayeslin import reference as ref

HOUR = datetime.timedelta(hours=1)
START, SECOND = np.datetime64("2031-03-01T00:00:00"), np.timedelta64(1, "s")
both = pytest.mark.parametrize("option", ["half_life", "window"])


@both
@pytest.mark.parametrize("d", [1, 5, 12, 35])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_each_row_equals_the_weighted_batch_fit(rng, uneven_times, option, d, fit_intercept):
    (X, y), times, weights = linear_data(rng, 1500, d), uneven_times(1500), rng.uniform(1, 3, 1500)
    online = bl.OnlineRegression(fit_intercept=fit_intercept, **{option: 4 * HOUR})
    trace = online.run(X, y, weights, time=times, coefs=True)
    for i in range(200, 1500, 43):
        ages = (times[i] - times[: i + 1]) / np.timedelta64(1, "h")
        left = ref.online.weights_by_clock(weights[: i + 1], ages, **{option: 4})
        coef, intercept = ref.least_squares.least_squares(
            X[: i + 1], y[: i + 1], left, fit_intercept
        )
        close(np.r_[trace.intercept[i], trace.coef[i]], np.r_[intercept, coef], 1e-8)
        before = bl.LeastSquares(fit_intercept=fit_intercept, weight_kind="counts")
        before.fit(X[:i], y[:i], left[:i])
        mean, std = before.predict(X[[i]], True)
        assert trace.mean[i] == pytest.approx(mean[0], abs=1e-8 * y.std())
        if option == "window":
            close(trace.std[i], std[0], 1e-8)


def test_even_times_are_rows(rng):
    X, y = linear_data(rng, 300, 3)
    times = START + 3600 * SECOND * np.arange(300)
    by_rows, by_clock = bl.OnlineRegression(half_life=20), bl.OnlineRegression(half_life=20 * HOUR)
    close(by_clock.run(X, y, time=times).mean[9:], by_rows.run(X, y).mean[9:], 1e-9)
    close(by_clock.noise_variance_, by_rows.noise_variance_, 1e-9)


def test_a_window_leaves_out_its_far_edge_to_the_nanosecond():
    times = np.datetime64("2200-01-01", "ns") + np.array([0, 1, 10**9, 10**9 + 1], "m8[ns]")
    online = bl.OnlineRegression(window=pd.Timedelta(seconds=1), alpha=1.0)
    counts = []
    for time in times:
        online.update([1.0], 1.0, time=time)
        counts.append(online.n_samples_)
    assert counts == [1, 2, 2, 2]


@both
def test_every_librarys_times_and_durations_agree(rng, option):
    X, y = linear_data(rng, 60, 2)
    # Clocks in Zürich go back an hour in the middle of these.
    utc = pd.date_range("2031-10-25 20:00", periods=60, freq="10min", tz="UTC")
    local, frame = utc.tz_convert("Europe/Zurich"), pd.DataFrame(X, columns=["a", "b"])
    expected = bl.OnlineRegression(**{option: 2 * HOUR}).run(X, y, time=utc).mean
    for duration in (np.timedelta64(120, "m"), pd.Timedelta("2h")):
        assert np.array_equal(
            bl.OnlineRegression(**{option: duration}).run(X, y, time=utc).mean, expected
        )
    zoned = [time.astimezone(ZoneInfo("Europe/Zurich")) for time in utc.to_pydatetime()]
    naive = utc.tz_localize(None).to_numpy()
    table = frame.assign(at=local)
    given = [
        (X, own)
        for own in (
            local,
            pd.Series(local),
            zoned,
            naive.astype("M8[m]"),
            pa.array(local),
            pl.Series(local),
        )
    ]
    given += [
        (own, "at")
        for own in (table, pl.from_pandas(table), pa.table(table), table.to_dict("records"))
    ]
    for rows, times in given:
        assert np.array_equal(
            bl.OnlineRegression(**{option: 2 * HOUR}).run(rows, y, time=times).mean, expected
        )
    for times in (local, zoned, naive):
        online = bl.OnlineRegression(**{option: 2 * HOUR})
        assert [
            online.update(x, own, time=t)[0] for x, own, t in zip(X, y, times, strict=True)
        ] == expected.tolist()


@both
@pytest.mark.parametrize("half_lives", [30, 100, 129, 1100, 10**6])
@pytest.mark.parametrize(
    "prior", [{}, {"alpha": 2.0, "noise_variance": 0.5, "intercept_prior": (1, 4)}]
)
def test_a_gap_of_any_length_leaves_a_fresh_stream(rng, option, half_lives, prior):
    X, y = linear_data(rng, 200, 3)
    times = START + np.r_[np.arange(100), 3600 * half_lives + np.arange(100)] * SECOND
    trace = bl.OnlineRegression(**{option: HOUR}, **prior).run(X, y, time=times, coefs=True)
    fresh = bl.OnlineRegression(**{option: HOUR}, **prior).run(X[100:], y[100:], time=times[100:])
    assert np.isfinite(trace.mean).all()
    assert not np.isnan(np.c_[trace.std, trace.dof, trace.coef, trace.coef_std]).any()
    if half_lives > 128:
        close(trace.std[100:], fresh.std)
        close(trace.mean[100:], fresh.mean)
    close(trace.mean[110:], fresh.mean[10:], 0.02 if prior else 1e-5)


@both
def test_a_forecast_ahead_is_the_one_that_update_will_make(rng, uneven_times, option):
    (X, y), times = linear_data(rng, 200, 3), uneven_times(200)
    online = bl.OnlineRegression(**{option: HOUR})
    online.run(X, y, time=times)
    before, later = snapshot(online), times[-1] + 1500 * SECOND
    mean, std = online.predict(X[:1], True, time=[later])
    assert snapshot(online) == before
    assert std > online.predict(X[:1], True)[1]
    close((mean[0], std[0]), online.update(X[0], 0.0, time=later))


def test_a_history_fades_by_the_clock(rng):
    X, y = linear_data(rng, 300, 3)
    history = bl.LeastSquares().fit(X[:200], y[:200])
    live = bl.OnlineRegression.from_posterior(
        bl.BayesianRegression(0.0).fit(X[:200], y[:200]).posterior_, HOUR
    )
    live.run(X[200:], y[200:], time=START + np.r_[0, np.full(99, 7200)] * SECOND)
    close(
        parameters(live),
        parameters(history.fit(X, y, np.r_[np.full(201, 0.25), np.ones(99)])),
        1e-9,
    )


@pytest.mark.parametrize(
    "options", [{"half_life": HOUR}, {"window": HOUR}, {"drift": "auto"}, {}], ids=str
)
def test_bad_times_are_refused_by_row_and_change_nothing(rng, options):
    (X, y), times = linear_data(rng, 3000, 3), START + np.arange(3000) * SECOND
    online = bl.OnlineRegression(**options)
    online.run(X[:50], y[:50], time=times[:50])
    before, later = snapshot(online), times + 100 * SECOND
    backwards, gappy = later.copy(), later.copy()
    backwards[2999], gappy[2998] = later[0], np.datetime64("NaT", "s")
    for given, words in [
        (backwards, "backwards at row 2999"),
        (times, "backwards at row 0"),
        (gappy, "missing at row 2998"),
        (gappy.tolist(), "missing at row 2998"),
        (later[1:], "time has 2999 rows, but X has 3000"),
        (np.arange(3000), "dates or times, not numbers"),
    ]:
        with pytest.raises(ValueError, match=words):
            online.run(X, y, time=given)
    for time, words in [(times[0], "backwards"), (pd.NaT, "missing"), (5.0, "not numbers")]:
        with pytest.raises(ValueError, match=words):
            online.update(X[0], 1.0, time=time)
    if options:
        with pytest.raises(ValueError, match="time"):
            online.update(X[0], 1.0)
    assert snapshot(online) == before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"half_life": -HOUR}, "longer than 0"),
        ({"window": np.timedelta64(1, "M")}, "fixed length"),
        ({"window": np.timedelta64("NaT", "s")}, "longer than 0"),
        ({"half_life": HOUR, "window": 5}, "two ways to forget"),
        ({"half_life": "auto", "drift": "auto"}, "two ways to forget"),
        ({"window": HOUR, "drift": "auto"}, "two ways to forget"),
        ({"half_life": HOUR, "method": "sherman-morrison"}, 'needs method="cholesky"'),
        ({"drift": "auto", "method": "sherman-morrison"}, 'needs method="cholesky"'),
        ({"drift": 1.0}, "needs noise_variance"),
        ({"drift": -1.0, "noise_variance": 1.0}, "at least 0"),
        ({"drift": [1.0, 1.0], "noise_variance": 1.0, "n_features": 2}, r"3 parameters \[b, w\]"),
        ({"drift": "auto", "n_features": 100}, "at most 100"),
        ({"intercept_prior": (0, 1)}, "needs noise_variance"),
        ({"grow": True, "alpha": [1.0, 2.0]}, "one number for them all"),
        ({"grow": True, "unseen": "average"}, "does not apply"),
        ({"grow": True, "n_features": 2}, "does not apply"),
        ({"missing": "impute"}, "'skip' or 'drop'"),
    ],
)
def test_options_that_cannot_be_are_refused_at_once(options, words):
    with pytest.raises(ValueError, match=words):
        bl.OnlineRegression(**options)
