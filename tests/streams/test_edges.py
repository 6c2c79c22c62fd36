"""The smallest inputs, threads, and streams inside other models."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, linear_data, snapshot

import bayeslin as bl

MINUTE, START = np.timedelta64(1, "m"), np.datetime64("2031-01-01T00:00")
DRIFT = {"drift": 0.1, "noise_variance": 1.0}
KINDS = [{"half_life": "auto"}, {"window": MINUTE}, {"half_life": MINUTE}, DRIFT, {"drift": "auto"}]
kinds = pytest.mark.parametrize("options", KINDS, ids=str)


@kinds
def test_no_rows_and_one_row(options):
    online, bank = bl.OnlineRegression(**options), bl.OnlinePerGroup(bl.OnlineRegression(**options))
    for n in (0, 1, 0):
        X, y, times = np.ones((n, 2)), np.ones(n), np.full(n, START)
        given = {"coefs": True, "time": times}
        smooth = "drift" in options
        for trace in (
            online.run(X, y, smooth=smooth, **given),
            bank.run(X, y, groups=np.ones(n), **given),
        ):
            assert trace.coef_std.shape == (n, 2)
            assert np.isinf(trace.std).all()
        assert online.predict(X, True)[1].shape == bank.predict(X, groups=np.ones(n)).shape == (n,)
    close([online.predict([[1.0, 1.0]]), bank.predict([[1.0, 1.0]], groups=[1])], [[1], [1]])
    assert "x1" in repr(online.summary())
    assert "n_keys=1" in repr(bank)


def test_a_level_alone_drifts_for_each_key(rng, tmp_path):
    frame, y = pd.DataFrame({"shop": rng.integers(0, 2, 50)}), rng.normal(size=50)
    bank, online = bl.OnlinePerGroup(bl.OnlineRegression(**DRIFT)), bl.OnlineRegression(**DRIFT)
    bank.run(frame, y, groups="shop")
    online.run(None, y[frame["shop"] == 1])
    bl.save([bank, online], tmp_path / "both")
    bank, online = bl.load(tmp_path / "both")
    close(bank.predict({"shop": 1}, True, groups="shop"), online.predict(np.empty((1, 0)), True))
    assert bank.update(None, 1.0, group=1) == online.update(None, 1.0)
    assert np.isfinite(bank.sample([])).all()
    with pytest.raises(ValueError, match="one feature or more"):
        online.contrast({"intercept": 1})


def test_threads_change_no_bits(rng, threads):
    X, y = linear_data(rng, 9000, 6)
    found = []
    for count in (1, 3):
        threads(count)
        chosen = bl.OnlineRegression(half_life="auto").run(X, y, coefs=True)
        smoothed = bl.OnlineRegression(drift="auto").run(X, y, smooth=True)
        found.append(np.c_[chosen.std, chosen.coef, smoothed.std, smoothed.coef_std])
    assert np.array_equal(*found)


@kinds
@pytest.mark.parametrize("size", [1e-130, 1e140])
def test_a_row_of_another_size_is_refused_whole_or_leaves_finite_answers(rng, options, size):
    (X, y), online = linear_data(rng, 60, 3), bl.OnlineRegression(alpha=1.0, **options)
    online.run(X[:30] * min(size, 1), y[:30], time=np.full(30, START))
    X[40] *= max(size, 1 / size)
    before = snapshot(online)
    try:
        trace = online.run(X[30:], y[30:], time=np.full(30, START))
    except ValueError:
        assert snapshot(online) == before
    else:
        assert np.isfinite(trace.mean).all()
        assert not np.isnan(trace.std).any()


def test_labelled_drift_follows_the_columns(rng):
    X, y = linear_data(rng, 30, 2)
    online = bl.OnlineRegression(drift={"b": 3.0, "intercept": 1.0, "a": 2.0}, noise_variance=1.0)
    online.run(pd.DataFrame(X, columns=["a", "b"]), y)
    assert online.drift_.tolist() == [1, 2, 3]


def test_conformal_ends_wait_for_late_labels_too(rng):
    (X, y), times = linear_data(rng, 300, 2), START + np.arange(300) * MINUTE
    changed = np.r_[y[:290], np.full(10, 1e3)]
    ends = [
        bl.OnlineConformal(bl.OnlineRegression()).run(X, own, time=times, delay=10 * MINUTE).upper
        for own in (y, changed)
    ]
    assert np.array_equal(*ends)
