"""OnlinePerGroup."""

import copy
import datetime

import numpy as np
import pandas as pd
import pytest
import thompson
from helpers import added_megabytes, close, linear_data, same_posterior, snapshot

import bayeslin as bl

HOUR = datetime.timedelta(hours=1)
KINDS = [
    {},
    {"half_life": 10, "alpha": 1.0},
    {"half_life": HOUR},
    {"half_life": "auto"},
    {"window": 12},
    {"window": 9 * HOUR},
    {"method": "sherman-morrison", "alpha": 1.0},
    {"drift": 0.1, "noise_variance": 1.0},
    {"drift": "auto"},
]
IDLE = range(100, 4300)  # so many keys that any later one is kept packed


@pytest.mark.parametrize("options", KINDS, ids=str)
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_bank_equals_separate_streams(rng, uneven_times, options, is_packed):
    (X, y), times, keys = linear_data(rng, 300, 5), uneven_times(300), rng.integers(0, 4, 300)
    given = {
        "time": times,
        "noise_scale": rng.uniform(1, 2, 300),
        "sample_weight": rng.integers(0, 4, 300) + 0.0,
    }
    bank = bl.OnlinePerGroup(bl.OnlineRegression(**options), keys=IDLE if is_packed else None)
    traces = [
        bank.run(
            X[rows],
            y[rows],
            groups=keys[rows],
            coefs=True,
            delay=1,
            **{name: own[rows] for name, own in given.items()},
        )
        for rows in np.split(np.arange(300), [7, 30, 200])
    ]
    found = {
        name: np.concatenate([getattr(own, name) for own in traces])
        for name in ("mean", "std", "dof", "coef", "coef_std")
    }
    forecast, coef = bank.forecast(X, groups=keys, noise_scale=2.0), bank.coef_
    for key in range(4):
        own, online = keys == key, bl.OnlineRegression(**options)
        trace = online.run(
            X[own], y[own], coefs=True, delay=1, **{name: each[own] for name, each in given.items()}
        )
        for name in ("mean", "std", "dof", "coef"):
            assert np.array_equal(found[name][own], getattr(trace, name))
        np.testing.assert_allclose(found["coef_std"][own], trace.coef_std, rtol=1e-6)
        close(forecast.upper[own], online.forecast(X[own], noise_scale=2.0).upper)
        assert np.array_equal(coef[key], online.coef_)
        row = {"time": times[-1], "noise_scale": 1.0}
        assert (
            bank[key].update(X[0], 1.0, **row)
            == bank.update(X[0], 1.0, group=key, **row)
            == online.update(X[0], 1.0, **row)
        )


def test_many_keys_give_the_same_bits_on_any_threads_and_after_saving(rng, tmp_path, threads):
    (X, y), keys, found = linear_data(rng, 60_000, 2), rng.integers(0, 5000, 60_000), []
    for count in (1, 3):
        threads(count)
        bank = bl.OnlinePerGroup(bl.OnlineRegression(alpha=1.0))
        found.append(bank.run(X, y, groups=keys).mean)
    assert np.array_equal(*found)
    close(bank.coef_[4999], bl.Ridge(1.0).fit(X[keys == 4999], y[keys == 4999]).coef_)
    bl.save(bank, tmp_path / "bank")
    assert np.array_equal(
        *(own.run(X, y, groups=keys + 9).std for own in (bank, bl.load(tmp_path / "bank")))
    )


def test_one_busy_key_among_long_runs(rng):
    (X, y), keys = linear_data(rng, 100_000, 1), rng.random(100_000) < 0.01
    trace = bl.OnlinePerGroup(keys=IDLE).run(X, y, groups=keys.astype(int))
    close(trace.mean[~keys], bl.OnlineRegression().run(X[~keys], y[~keys]).mean)


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_run_that_fails_on_its_last_row_leaves_every_key_as_it_was(rng, is_packed):
    (X, y), keys = linear_data(rng, 70_000, 2), rng.integers(0, 9, 70_000)
    X, times = (
        pd.DataFrame(X, columns=["a", "b"]),
        np.datetime64("2031-01-01T00:00:00") + np.arange(70_000).astype("m8[s]"),
    )
    template = bl.OnlineRegression(half_life=HOUR, grow=True)
    bank = bl.OnlinePerGroup(template, keys=IDLE if is_packed else None, max_keys=4300)
    bank.run(X[:50], y[:50], groups=keys[:50] % 5, time=times[:50] - np.timedelta64(99, "s"))
    before = snapshot(bank)
    for changes, words in [
        ({"y": np.r_[y[:-1], np.nan]}, "NaN at row 69999"),
        ({"y": np.r_[y[:-1], np.nan], "X": X.assign(c=1.0)}, "NaN at row 69999"),
        ({"time": np.r_[times[:-1], times[0]]}, "backwards at row 69999"),
        ({"groups": np.r_[keys[:-1], np.nan]}, "missing key at row 69999"),
        ({"groups": keys.astype(str).astype(object) + "x"}, "holds text here, but held integers"),
        ({"groups": np.arange(70_000)}, r"70,000 keys, past its limit of 4,300.*max_keys"),
    ]:
        with pytest.raises(ValueError, match=words):
            bank.run(**{"X": X, "y": y, "groups": keys, "time": times} | changes)
    with pytest.raises(ValueError, match="NaN"):
        bank.update([1.0, np.nan], 1.0, group=77, time=times[0])
    assert snapshot(bank) == before


def test_keys_in_any_spelling(rng):
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=6),
            "shop": list("babbab"),
            "day": pd.to_datetime([1, 1, 2] * 2, unit="D"),
        }
    )
    bank = bl.OnlinePerGroup()
    bank.run(frame, np.arange(6.0), groups=["shop", "day"])
    first, second = datetime.date(1970, 1, 2), datetime.date(1970, 1, 3)
    assert list(bank) == [("a", first), ("b", first), ("b", second)]
    bank.update({"x": 1.0}, 1.0, group=("a", np.datetime64("1970-01-02")))
    bank.update({"x": 1.0}, 1.0, group=("A", "1970-01-03"))
    assert bank.n_samples_.tolist() == [1, 3, 2, 2]
    assert np.array_equal(
        bank.predict(frame, groups=["day", "shop"]), bank.predict(frame, groups=["shop", "day"])
    )
    assert ("c", first) not in bank
    with pytest.raises(KeyError):
        bank["a"]
    numbered = bl.OnlinePerGroup(keys=[3, 1])
    for key in (np.int32(3), 3.0, "3", 2):
        numbered.update([1.0], 1.0, group=key)
    assert (numbered.keys_.tolist(), numbered.n_samples_.tolist()) == ([1, 2, 3], [0, 1, 3])
    assert numbered.summary().facts["keys with rows"] == 2


def test_a_new_key_starts_from_the_template_which_is_copied(rng):
    X, y = linear_data(rng, 50, 2)
    template = bl.OnlineRegression()
    template.run(X, y)
    bank, expected = bl.OnlinePerGroup(template), copy.deepcopy(template)
    template.run(X, -y)
    close(bank.predict(X, True, groups=np.arange(50)), expected.predict(X, True))
    assert len(bank) == 0
    assert bank.update(X[0], 3.0, group="new") == expected.update(X[0], 3.0)


def test_draws_follow_each_keys_posterior(rng):
    (X, y), x = linear_data(rng, 8, 2), [0.5, 2.0]
    bank = bl.OnlinePerGroup(keys=range(6001))
    bank.run(np.tile(X, (6000, 1)), np.tile(y, 6000), groups=np.repeat(np.arange(6000), 8))
    draws = bank.sample(x, 0)
    assert draws[-1] == np.inf
    for level in (0.5, 0.95):
        lower, upper = bank[0].predict_interval([x], level, include_noise=False)
        assert np.mean((lower < draws) & (draws < upper)) == pytest.approx(level, abs=0.015)
    assert np.array_equal(draws, bank.sample(x, 0))


def related_arms(rng, n_arms):
    return np.array([1.0, 0.5, -0.5]) + 0.3 * rng.normal(size=(n_arms, 3))


def fitted_history(rng, lines):
    X, keys = rng.normal(size=(20 * len(lines), 2)), np.repeat(np.arange(len(lines)), 20)
    y = lines[keys, 0] + (X * lines[keys, 1:]).sum(axis=1) + rng.normal(size=len(X))
    return bl.HierarchicalRegression([0, 1]).fit(X, y, groups=keys)


def test_keys_start_from_what_the_hierarchy_knows_and_fade_to_the_population(rng):
    model, X = fitted_history(rng, related_arms(rng, 30)), rng.normal(size=(4, 2))
    bank, keys = bl.OnlinePerGroup.from_hierarchical(model), np.array([0, 7, 29, 1000])
    close(bank.predict(X, True, groups=keys), model.predict(X, groups=keys, return_std=True), 1e-9)
    bank.run(X, np.ones(4), groups=np.full(4, 7))
    same_posterior(bank[7].posterior_, model.posterior_for(7).update(X, np.ones(4)))
    fading = bl.OnlinePerGroup.from_hierarchical(model, half_life=HOUR)
    fading.update(X[0], 1.0, group=7, time=datetime.datetime(2031, 1, 1))
    later = np.full(4, np.datetime64("2031-01-04"))
    close(
        fading.predict(X, True, groups=np.full(4, 7), time=later),
        bank.predict(X, True, groups=np.full(4, 1000)),
        1e-9,
    )
    with pytest.raises(TypeError, match="must be a HierarchicalRegression"):
        bl.OnlinePerGroup.from_hierarchical(bl.Ridge())


def test_a_key_takes_under_1500_bytes():
    """With 15 rows, at which it is largest: it keeps its first rows until it has 16."""
    set_up = """
        rng = np.random.default_rng(0)
        X, y, keys = rng.normal(size=(7500, 5)), rng.normal(size=7500), np.arange(7500) % 500
        bank = bl.OnlinePerGroup(keys=range(-5000, 0))
        bank.run(X, y, groups=keys)
    """
    work = "for part in range(1, 61): bank.run(X, y, groups=keys + 500 * part)"
    assert added_megabytes(set_up, work) < 30_000 * 1500 / 2**20


def test_a_hierarchical_start_has_clearly_less_regret():
    lost = thompson.regrets(0)
    assert lost["hierarchical start"] < 0.7 * lost["separate priors"]


@pytest.mark.parametrize("d", [16, 19])
def test_long_rows_give_the_same_bits_gathered_or_sorted(rng, d):
    (X, y), keys = linear_data(rng, 6000, d + 1), np.minimum(rng.integers(0, 30, 6000), 3)
    X = X[:, :d]  # these rows are read in place, and Fortran's are copied
    banks = [bl.OnlinePerGroup(bl.OnlineRegression(half_life=500)) for _ in range(2)]
    forms = X, np.asfortranarray(X)
    first, second = (bank.run(x, y, groups=keys) for bank, x in zip(banks, forms, strict=True))
    assert np.array_equal([first.mean, first.std], [second.mean, second.std])
    assert np.array_equal(banks[0].predict(X, groups=keys), banks[1].predict(forms[1], groups=keys))
    alone = bl.OnlineRegression(half_life=500).run(X[keys == 3], y[keys == 3])
    close(first.mean[keys == 3], alone.mean)
    X[5000, 4] = np.nan
    with pytest.raises(ValueError, match="row 5000, column 4"):
        banks[0].run(X, y, groups=keys)
