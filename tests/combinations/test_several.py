"""Three features or more, where they have code of their own, and the notes under the tables."""

import batch_jobs
import numpy as np
import pandas as pd
import pytest
import stream_jobs
from batch_jobs import Job, drawn, panel
from helpers import close, snapshot
from hypothesis import given
from hypothesis import strategies as st

import bayeslin as bl

HOUR = np.timedelta64(1, "h")


@pytest.mark.parametrize(
    ("estimator", "features"),
    [
        ("LeastSquares", ["formula", "absorb", "cluster", "diagnose", "plots", "saving"]),
        ("LeastSquares", ["formula", "absorb", "noise_scale", "missing", "unseen", "files"]),
        ("LeastSquares", ["formula", "PerGroup", "Conformal", "weights", "diagnose"]),
        ("BayesianRegression", ["formula", "ARD", "Conformal", "diagnose", "plots"]),
        ("BayesianRegression", ["formula", "ARD", "PerGroup", "diagnose", "saving"]),
        ("BayesianRegression", ["spline", "Conformal", "student noise", "plots"]),
        ("ModelAverage", ["formula", "Conformal", "files", "diagnose", "plots"]),
        ("HierarchicalRegression", ["spline", "Conformal", "missing", "diagnose", "plots"]),
    ],
    ids=lambda own: own if isinstance(own, str) else "+".join(own),
)
def test_a_batch_fit(estimator, features, tmp_path):
    batch_jobs.run(estimator, features, tmp_path)


@pytest.mark.parametrize(
    "features",
    [
        ["formula", "bank", "OnlineConformal", "delay by clock", "saving"],
        ["bank", "OnlineConformal", "delay by clock", "update", "saving"],
        ["OnlineConformal", "delay in rows", "skip", "update", "saving"],
        ["bank", "window by clock", "grow", "skip", "noise_scale"],
    ],
    ids="+".join,
)
def test_a_stream(features, tmp_path):
    stream_jobs.run(features, tmp_path)


def test_absorbed_levels_that_were_an_array_are_given_as_groups():
    rows = Job("LeastSquares", ["absorb"]).rows
    X, y, shops = rows[["x", "z"]].to_numpy(), rows.y.to_numpy(), rows.shop.to_numpy()
    model = bl.LeastSquares().fit(X, y, absorb=shops)
    named = bl.LeastSquares().fit(rows[["x", "z", "shop"]], y, absorb="shop")
    assert bl.diagnose(model, X, y, shops).coverage == bl.diagnose(named, rows, y).coverage
    for plot in bl.plot.calibration, bl.plot.residuals:
        close(drawn(plot, model, X, y, groups=shops)[1], drawn(plot, named, rows, y)[1])
        close(drawn(plot, model, X, y, groups=shops)[0], drawn(plot, named, rows, y)[0])
    for call in bl.diagnose, bl.plot.calibration, bl.plot.residuals:
        with pytest.raises(ValueError, match=r"groups must give their levels$"):
            call(model, X, y)
        with pytest.raises(ValueError, match=r"or X must have the columns \['shop'\]"):
            call(named, rows[["x", "z"]], y)


@pytest.mark.parametrize("estimator", ["BayesianRegression", "HierarchicalRegression"])
def test_calibration_leaves_out_the_gaps_that_the_model_does(estimator):
    job = Job(estimator, ["missing"])
    model, rows = job.fitted(job.rows), job.rows
    lines = [drawn(bl.plot.calibration, model, own, own.y)[0] for own in (rows, rows.dropna())]
    close(*lines)


def test_a_predictive_band_takes_a_formula_and_refuses_what_it_cannot_draw():
    rows, x = Job("LeastSquares", ["absorb"]).rows, np.linspace(0, 2, 9)
    model = bl.fit("y ~ s(x)", rows)
    close(drawn(bl.plot.predictive, model, x)[0][:, 1], model.predict({"x": x}))
    with pytest.raises(ValueError, match="include_noise=False"):
        bl.plot.predictive(bl.fit("y ~ x", rows, noise_scale="bar"), x)

    def basis(x):
        return pd.DataFrame({"x": x, "shop": 2})

    model = bl.fit("y ~ x", rows, bl.LeastSquares(), absorb="shop")
    line = drawn(bl.plot.predictive, model, x, basis=basis, n_draws=0)[0]
    close(line[:, 1], model.predict(basis(x)))
    with pytest.raises(ValueError, match="needs n_draws=0"):
        bl.plot.predictive(model, x, basis=basis)


def test_a_conformal_trace_is_drawn_with_its_own_ends(rng):
    X, y = rng.normal(size=(300, 1)), rng.exponential(size=300)
    trace = bl.OnlineConformal(bl.OnlineRegression(), 0.8).run(X, y)
    drawn(bl.plot.trace, trace, y, between=(100, None))
    (band,) = [own for own in panel().collections if own.get_label() == "80% interval"]
    assert {*band.get_paths()[0].vertices[:, 1]} == {*trace.lower[100:], *trace.upper[100:]}


def test_a_refusal_gives_advice_that_can_be_followed():
    rows = Job("LeastSquares", []).rows
    for model in bl.BayesianRegression(noise="student"), bl.LeastSquares(covariance="HC3"):
        with pytest.raises(ValueError, match="Fit the groups one at a time"):
            bl.fit("y ~ x", rows, bl.PerGroup(model), groups="shop")
    with pytest.raises(TypeError, match=r"Pass model\[key\]"):
        bl.plot.coefficients(bl.fit("y ~ x", rows, bl.PerGroup(bl.Ridge()), groups="shop"))
    with pytest.raises(TypeError, match="Conformal takes no cluster"):
        bl.fit("y ~ x", rows, bl.Conformal(bl.LeastSquares()), cluster="week")
    with pytest.raises(ValueError, match="takes no splines"):
        bl.fit("y ~ s(x)", "never read.csv", prior_precision="ard")


def conformal_ends(rows, y, delay, is_bank, cuts, path):
    """By `run` and `update` in turn, with a save at each cut."""
    stream = bl.OnlineRegression(alpha=1.0, noise_variance=1.0, missing="skip")
    live, ends = bl.OnlineConformal(bl.OnlinePerGroup(stream) if is_bank else stream, 0.5), []
    for turn, part in enumerate(np.split(np.arange(len(y)), cuts)):
        for i in part if turn % 2 else ():
            own = {"group": rows["key"][i]} if is_bank else {}
            ends += [live.update([rows["x"][i]], y[i], time=rows["time"][i], delay=delay, **own)]
        if turn % 2 == 0:
            X = pd.DataFrame({"x": rows["x"][part], "time": rows["time"][part]})
            own = {"groups": rows["key"][part]} if is_bank else {}
            trace = live.run(X, y[part], time="time", delay=delay, **own)
            ends += zip(trace.mean, trace.lower, trace.upper, strict=True)
        if len(cuts):
            bl.save(live, path)
            live = bl.load(path)
    return np.array(ends)


@given(
    st.integers(0, 2**32),
    st.sampled_from([("h", 0, False), ("h", 5, False), ("h", 5, True), ("ns", 1500, True)]),
    st.sets(st.integers(1, 39), min_size=1, max_size=2).map(sorted),
    st.integers(5, 39),
)
def test_conformal_ends_use_no_label_before_it_is_known(tmp_path_factory, seed, kind, cuts, last):
    (unit, lag, is_bank), rng, numbers = kind, np.random.default_rng(seed), np.arange(40)
    ticks = np.cumsum(rng.integers(0, max(lag // 2, 2), 40))
    rows = {"x": rng.normal(size=40), "key": rng.integers(0, 3, 40)}
    rows["time"] = np.datetime64("2030-01-01", "ns") + ticks.astype(f"m8[{unit}]")
    y, path = rng.normal(size=40), tmp_path_factory.getbasetemp() / "live.npz"
    y[rng.integers(0, 40, 3)] = rows["x"][rng.integers(1, 40, 2)] = np.nan
    delay = np.timedelta64(lag, unit) if lag else 3
    is_unknown = (ticks[last] - ticks < lag) if lag else (last - numbers <= 3)
    whole = conformal_ends(rows, y, delay, is_bank, [], path)
    changed = conformal_ends(rows, y + 99 * is_unknown, delay, is_bank, cuts, path)
    np.testing.assert_array_equal(changed[: last + 1], whole[: last + 1])


def test_keys_that_share_conformal_ends_must_share_a_clock(rng):
    X, y, keys = rng.normal(size=(40, 1)), rng.normal(size=40), np.repeat(["a", "b"], 20)
    times = np.tile(np.arange(20).astype("M8[h]"), 2)
    live = bl.OnlineConformal(bl.OnlinePerGroup())
    with pytest.raises(ValueError, match="time runs backwards at row 20"):
        live.run(X, y, groups=keys, time=times, delay=HOUR)
    live.run(X[:20], y[:20], groups=keys[:20], time=times[:20], delay=HOUR)
    before = snapshot(live)
    with pytest.raises(ValueError, match="time runs backwards at row 0"):
        live.run(X[20:], y[20:], groups=keys[20:], time=times[20:], delay=HOUR)
    with pytest.raises(ValueError, match="all the keys in order of time"):
        live.update(X[20], y[20], group="b", time=times[20], delay=HOUR)
    assert snapshot(live) == before
