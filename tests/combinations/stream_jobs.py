"""A stream with any set of features, checked against plain streams that are fed by hand."""

from collections import defaultdict
from functools import cache

import numpy as np
import pandas as pd
from batch_jobs import drawn, panel
from helpers import close
from scipy import sparse

import bayeslin as bl
from bayeslin import reference as ref

HOUR = np.timedelta64(1, "h")
OF_THE_MODEL = {
    "half-life in rows": {"half_life": 15},
    "half-life by clock": {"half_life": 20 * HOUR},
    "learned half-life": {"half_life": "auto"},
    "window in rows": {"window": 20},
    "window by clock": {"window": 40 * HOUR},
    "drift": {"drift": 0.01, "noise_variance": 0.25},
    "learned drift": {"drift": "auto"},
    "intercept_prior": {"intercept_prior": (0.0, 0.1), "noise_variance": 0.25},
}
PARAMETERS = OF_THE_MODEL | {
    "Sherman-Morrison": {"method": "sherman-morrison"},
    "grow": {"grow": True},
    "skip": {"missing": "skip"},
    "unseen": {"unseen": "average"},
    "formula": {"formula": "log(sales) ~ log(size) + z + town"},
}
DELAYS = {"delay in rows": {"delay": 3}, "delay by clock": {"delay": 4 * HOUR}}
FEATURES = {*PARAMETERS, *DELAYS, "noise_scale", "weights", "sparse", "bank", "OnlineConformal"}
FEATURES |= {"update", "plots", "saving"}
N, CUT, ALPHA = 72, 30, 0.01
NO_X, NO_Y, NEW_LEVEL = 40, 45, 50  # rows


@cache
def made_rows(has):
    rng = np.random.default_rng(0)
    x, z, key = *rng.normal(size=(2, N)), rng.integers(0, 2, N) * ("bank" in has)
    town = np.array(["Bath", "Hull"])[np.arange(N) % 2]
    town[[NEW_LEVEL, NEW_LEVEL + 9]] = "York" if has & {"grow", "unseen"} else "Bath"
    steps = np.where("OnlineConformal" in has, 1, rng.integers(0, 4, N))
    bar = rng.uniform(0.5, 2, N) if "noise_scale" in has else np.ones(N)
    y = 1 + (1 + np.arange(N) / 10) * x - z + key + (town == "Hull") + bar * rng.normal(size=N) / 2
    rows = pd.DataFrame({"x": x, "z": z, "town": town, "y": y, "key": key, "bar": bar})
    if "skip" in has:
        rows.loc[NO_Y, "y"] = np.nan
        rows.loc[NO_X, "z"] = 0 if "sparse" in has else np.nan
    return rows.assign(
        size=np.exp(x),
        sales=np.exp(rows.y),
        count=rng.integers(1, 4, N) if "weights" in has else 1,
        time=np.datetime64("2030-01-01T00") + np.cumsum(steps).astype("m8[h]"),
    )


def parameters(has, table):
    found = {} if table is DELAYS else {"alpha": ALPHA}
    for name in has & table.keys():
        found |= table[name]
    return found


def arguments_of(feature):
    return (PARAMETERS | DELAYS).get(feature, {}).keys()


def is_timed(has):
    return any("clock" in name for name in has)


def given(has, rows):
    """X, y, the weights, and the other arguments of `run`."""
    X = rows if "formula" in has else rows[["x", "z", "town"]]
    X = sparse.csr_array(rows[["x", "z"]].to_numpy()) if "sparse" in has else X
    options = parameters(has, DELAYS)
    for name, is_used, column in [
        ("time", is_timed(has), rows.time),
        ("noise_scale", "noise_scale" in has, rows.bar),
        ("groups", "bank" in has, rows.key),
    ]:
        options |= {name: column.to_numpy()} if is_used else {}
    return X, None if "formula" in has else rows.y, rows["count"], options


def fed(model, has, rows):
    """Each row's mean and std, or under OnlineConformal its mean and ends."""
    X, y, weights, options = given(has, rows)
    if "update" not in has:
        trace = model.run(X, y, weights, **options, coefs="plots" in has)
        if "plots" in has:
            plotted(trace, rows)
        ends = (trace.lower, trace.upper) if "OnlineConformal" in has else (trace.std,)
        return np.array([trace.mean, *ends])
    found = []
    for i, x in enumerate(X.to_dict("records") if "sparse" not in has else X):
        own = {name: each if name == "delay" else each[i] for name, each in options.items()}
        own |= {"group": own.pop("groups")} if "bank" in has else {}
        found.append(model.update(x, rows.y.iloc[i], weights.iloc[i], **own))
    return np.transpose(found)


def plotted(trace, rows):
    y = rows.y
    lines = drawn(bl.plot.trace, trace, y)
    assert any(np.array_equal(line[:, 1], trace.mean, equal_nan=True) for line in lines)
    coef = getattr(trace, "trace", trace).coef
    close(drawn(bl.plot.trace, trace)[0][-1, 1], coef[-1, 0])
    drawn(bl.plot.calibration, trace, y=y)
    assert panel().lines


def design(has, rows):
    """The features as an array, the labels, and the weight that each row is learned with."""
    towns = [] if "sparse" in has else ["Bath", "Hull", *["York"] * ("grow" in has)]
    X = np.column_stack([rows.x, rows.z, *(rows.town == town for town in towns)]).astype(float)
    is_new = (rows.town == "York") & ("unseen" in has) & bool(towns)
    weights = rows["count"] * (rows.z + rows.y).notna() * ~is_new
    return np.nan_to_num(X), np.nan_to_num(rows.y), weights.to_numpy(float)


def labels_before(has, rows):
    """For each row: the earlier rows of its key, and those of them whose labels it may use."""
    keys, times = rows.key.to_numpy(), rows.time.to_numpy()
    is_earlier = np.equal.outer(keys, keys) & np.tri(N, k=-1, dtype=bool)
    if "delay in rows" in has:
        between = is_earlier.sum(axis=1, keepdims=True) - is_earlier.cumsum(axis=1)
        return is_earlier, is_earlier & (between >= DELAYS["delay in rows"]["delay"])
    delay = ("delay by clock" in has) * DELAYS["delay by clock"]["delay"]
    return is_earlier, is_earlier & (np.subtract.outer(times, times) >= delay)


@cache
def by_hand(has, without=None):
    """A plain stream for each key is given each label as it becomes known, and asked each row."""
    X, y, weights = design(has, rows := made_rows(has))
    own = parameters(has - {without}, OF_THE_MODEL)
    streams = defaultdict(lambda: bl.OnlineRegression(X.shape[1], **own))
    options, is_told, found = given(has, rows)[3], np.zeros(N, bool), np.empty((2, N))
    is_earlier, is_known = labels_before(has, rows)

    def beside(rows):
        return {name: options[name][rows] for name in options.keys() & {"time", "noise_scale"}}

    for i, key in enumerate(rows.key):
        for j in np.flatnonzero(is_known[i] & ~is_told):
            streams[key].update(X[j], y[j], weights[j], **beside(j))
        is_told |= is_known[i]
        mean, std = streams[key].predict(X[[i]], True, **beside([i]))
        if "drift" in own and not is_timed(has):  # it also steps before each row that waits
            steps = np.sum(is_earlier[i] & ~is_known[i]) * streams[key].drift_
            std = np.sqrt(std**2 + steps @ np.r_[1, X[i] ** 2])
        found[:, i] = *mean, *std
    return found


def in_numpy(has, rows):
    """The last forecast, as a weighted fit."""
    (X, y, weights), used = design(has, rows), labels_before(has, rows)[1][-1]
    options, weights = parameters(has, OF_THE_MODEL), (weights / rows.bar.to_numpy() ** 2)[used]
    lengths = {name: options[name] for name in options.keys() & {"half_life", "window"}}
    if has & {"half-life by clock", "window by clock"}:
        ages = (rows.time[N - 1] - rows.time[used]).to_numpy() / HOUR
        hours = {name: own / HOUR for name, own in lengths.items()}
        weights = ref.online.weights_by_clock(weights, ages, **hours)
    else:
        weights = ref.online.weights_in_effect(weights, **lengths)
    coef, intercept = ref.ridge.ridge(X[used], y[used], ALPHA, weights)
    return intercept + X[-1] @ coef


def forecasts(has, rows, folder):
    needs_levels = "update" in has and not has & {"grow", "sparse"}
    levels = {"town": ["Bath", "Hull"]} if needs_levels else None
    model = bl.OnlineRegression(**parameters(has, PARAMETERS), levels=levels)
    model = bl.OnlinePerGroup(model) if "bank" in has else model
    model = bl.OnlineConformal(model) if "OnlineConformal" in has else model
    first = fed(model, has - {"plots"}, rows[:CUT])
    if "saving" in has:
        bl.save(model, folder / "stream.npz")
        model = bl.load(folder / "stream.npz")
    return np.c_[first, fed(model, has, rows[CUT:])]


def run(features, folder):
    """Raises what the library does if it refuses the job, and AssertionError if it is wrong."""
    has = frozenset(features)
    rows = made_rows(essence := has - {"Sherman-Morrison", "formula", "update", "plots", "saving"})
    found, expected = forecasts(has, rows, folder), by_hand(essence)
    is_blank, is_new = rows.z.isna().to_numpy(), (rows.town == "York").to_numpy()
    assert (np.isnan(found).any(axis=0) == is_blank).all()
    if "OnlineConformal" in has:
        ends, found = found[1:], forecasts(has - {"OnlineConformal"}, rows, folder)
        tracked = ref.conformal.track(*found, rows.y, delay=3 * bool(has & DELAYS.keys()))
        close(ends[:, ~is_blank], tracked[:, ~is_blank])

    compared = ~is_blank & ~(is_new & ("unseen" in has))
    if "grow" in has and has & {"learned half-life", "learned drift"}:
        # What these try depends on the number of features so far, so only the errors compare.
        errors = [np.nanmean((own[0] - rows.y)[NEW_LEVEL + 1 :] ** 2) for own in (found, expected)]
        assert errors[0] < 1.1 * errors[1]
    elif has & {"half-life in rows", "half-life by clock"} and has & {"grow", *DELAYS}:
        # A prior that fades is put back at other rows.
        assert abs(found[0] - expected[0])[compared].max() < ALPHA
    else:
        for own, right in zip(found, expected, strict=True):
            close(own[compared], right[compared], 1e-7)
    if not has & {"learned half-life", "drift", "learned drift", "intercept_prior"}:
        assert abs(found[0, -1] - in_numpy(has, rows)) < ALPHA
    for name in has & OF_THE_MODEL.keys():
        assert abs(by_hand(essence, name)[0] - expected[0]).max() > 1e-3, name
