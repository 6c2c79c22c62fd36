"""What holds for every mix of options: no peeking, and the same bits however the rows are cut."""

import pickle
import warnings

import numpy as np
from helpers import snapshot
from hypothesis import given
from hypothesis import strategies as st

import bayeslin as bl

MINUTE = np.timedelta64(1, "m")
FORGETTING = [
    {},
    {"half_life": 9},
    {"half_life": 9, "method": "sherman-morrison", "alpha": 1.0},
    {"half_life": 15 * MINUTE},
    {"half_life": "auto"},
    {"window": 12},
    {"window": 20 * MINUTE},
    {"drift": 0.1, "noise_variance": 1.0},
    {"drift": "auto"},
]
PRIORS = [
    {},
    {"alpha": 0.5},
    {"fit_intercept": False},
    {"noise_variance": 2.0, "intercept_prior": (1, 3)},
]
LEVELS = [{"grow": True}, {"levels": {"town": ["a", "b"]}, "unseen": "average"}]
N = 60


@st.composite
def jobs(draw):
    options = {"missing": "skip"}
    for choices in (FORGETTING, PRIORS, LEVELS):
        options |= draw(st.sampled_from(choices))
    delay = draw(st.sampled_from([0, 3, 5 * MINUTE]))
    return (
        options,
        delay,
        draw(st.booleans()),
        draw(st.integers(0, 2**32)),
        draw(st.integers(1, N - 1)),
    )


def made_rows(rng):
    towns = rng.choice(["a", "b", "c", f"d{rng.integers(9)}"], N, p=[0.5, 0.4, 0.06, 0.04])
    rows = [{"x": x, "town": str(town)} for x, town in zip(rng.normal(size=N), towns, strict=True)]
    for i in rng.integers(1, N, 3):
        rows[i]["x"] = None
    y = np.where(rng.random(N) < 0.05, np.nan, rng.normal(size=N))
    return rows, y, rng.uniform(0.5, 2, N)


def made_times(rng):
    return np.datetime64("2031-01-01T00:00") + np.cumsum(rng.integers(0, 4, N)).astype("m8[m]")


def run(model, rows, y, scales, times, keys, delay, part=slice(None)):
    groups = {"groups": keys[part]} if isinstance(model, bl.OnlinePerGroup) else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bl.ConditioningWarning)
        trace = model.run(
            rows[part], y[part], time=times[part], noise_scale=scales[part], delay=delay, **groups
        )
    return np.array([trace.mean, trace.std])


def made_model(options, is_bank):
    online = bl.OnlineRegression(**options)
    return bl.OnlinePerGroup(online) if is_bank else online


@given(jobs())
def test_no_forecast_depends_on_a_later_row_or_an_unknown_label(job):
    options, delay, is_bank, seed, last = job
    rng = np.random.default_rng(seed)
    (rows, y, scales), other = made_rows(rng), made_rows(rng)
    times, keys = made_times(rng), rng.integers(0, 2, N) * is_bank
    expected = run(made_model(options, is_bank), rows, y, scales, times, keys, delay)
    is_later, is_own = np.arange(N) > last, keys == keys[last]
    waits = (
        np.cumsum(is_own)[last] - np.cumsum(is_own) <= delay
        if type(delay) is int
        else times[last] - times < delay
    )
    # Another key's label is never known. A missing one stays missing.
    labels = np.where((is_later | waits | ~is_own) & ~np.isnan(y), 9 * rng.normal(size=N), y)
    rows = rows[: last + 1] + other[0][last + 1 :]
    scales, times = np.where(is_later, other[2], scales), times + (7 * is_later).astype("m8[m]")
    found = run(made_model(options, is_bank), rows, labels, scales, times, keys, delay)
    np.testing.assert_array_equal(found[:, last], expected[:, last])


@given(jobs())
def test_a_saved_stream_resumes_bit_for_bit(tmp_path_factory, job):
    options, delay, is_bank, seed, cut = job
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "stream.npz"
    data = *made_rows(rng), made_times(rng), rng.integers(0, 3, N), delay
    whole, parted = made_model(options, is_bank), made_model(options, is_bank)
    expected = run(whole, *data)
    first = run(parted, *data, slice(cut))
    bl.save(parted, path)
    for resumed in (bl.load(path), pickle.loads(snapshot(parted)), parted):
        np.testing.assert_array_equal(np.c_[first, run(resumed, *data, slice(cut, None))], expected)


@given(jobs())
def test_run_does_what_update_does(job):
    options, delay, is_bank, seed, _ = job
    rng = np.random.default_rng(seed)
    (rows, y, scales), times, keys = made_rows(rng), made_times(rng), rng.integers(0, 3, N)
    expected, model = (
        run(made_model(options, is_bank), rows, y, scales, times, keys, delay),
        made_model(options, is_bank),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bl.ConditioningWarning)
        found = [
            model.update(
                rows[i],
                y[i],
                time=times[i],
                noise_scale=scales[i],
                delay=delay,
                **({"group": keys[i]} if is_bank else {}),
            )
            for i in range(N)
        ]
    np.testing.assert_array_equal(np.transpose(found), expected)
