import io
import pickle

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import close, coverage, linear_data, run_python
from matplotlib.backends.backend_agg import FigureCanvasAgg
from scipy import stats

import bayeslin as bl

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def figures_render_and_close():
    yield
    try:
        for number in plt.get_fignums():
            plt.figure(number).savefig(io.BytesIO(), format="raw", dpi=40)
    finally:
        plt.close("all")


def drawn(ax, label):
    (artist,) = (each for each in [*ax.lines, *ax.collections] if each.get_label() == label)
    return artist


def edges(band):
    """The x, lower and upper of a shaded band."""
    points = pd.DataFrame(np.vstack([path.vertices for path in band.get_paths()])).groupby(0)[1]
    return points.min().index.to_numpy(), points.min().to_numpy(), points.max().to_numpy()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def ticks(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def powers(x):
    return np.column_stack([x, x**2])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(30,), (30, 1)])
def test_predictive_draws_the_posterior(rng, fit_intercept, shape):
    x, grid = rng.normal(size=30), np.linspace(-2, 2, 40)
    y = (1 + x**2 + rng.normal(size=30)).reshape(shape)
    model = bl.BayesianRegression(fit_intercept=fit_intercept).fit(powers(x), y)
    given = plt.subplots()[1]
    options = {"basis": powers, "level": 0.8, "include_noise": False, "n_draws": 3, "rng": 5}
    ax = bl.plot.predictive(model, grid[::-1], observed=(x, y), ax=given, **options)
    assert ax is given
    close(drawn(ax, "mean").get_ydata(), model.predict(powers(grid)).ravel())
    bounds = model.predict_interval(powers(grid), 0.8, include_noise=False)
    close(edges(drawn(ax, "80% interval")), [grid, *map(np.ravel, bounds)])
    close(drawn(ax, "observed").get_offsets().data, np.column_stack([x, y]))
    design = np.column_stack([np.ones(40)] * fit_intercept + [powers(grid)])
    draws = model.posterior_.sample(3, 5).reshape(3, -1)
    close([line.get_ydata() for line in ax.lines[1:]], draws @ design.T)


def test_predictive_takes_dates_and_thins_a_crowd(rng):
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=20_000, freq="h")})
    sales = pd.Series(np.arange(20_000) / 1000 + rng.normal(size=20_000), name="sales")
    model = bl.LeastSquares().fit(days, sales)
    ax = bl.plot.predictive(model, days[::500], observed=(days, sales))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("day", "sales")
    close(drawn(ax, "mean").get_ydata(), model.predict(days[::500]))
    close(drawn(ax, "observed (1 in 4)").get_offsets().data[:, 1], sales[::4])


def test_a_band_with_no_bound_fills_the_height():
    ax = bl.plot.predictive(bl.ActiveLearner([[0.0], [1.0]]), [0.0, 1.0], n_draws=0)
    close(edges(drawn(ax, "no bound")), [[0, 1], [0, 0], [1, 1]])


def test_coefficients_are_those_of_the_summary(rng):
    X, y = linear_data(rng, d=2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "town": rng.choice(["x", "y", "z"], 200)})
    model = bl.LeastSquares().fit(frame, y)
    ax, summary = bl.plot.coefficients(model, level=0.5), model.summary(0.5)
    assert ticks(ax) == ["a", "b", "town=y", "town=z"]
    close(drawn(ax, "estimate").get_xdata(), model.coef_)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    close(ends.T, [summary.lower[1:], summary.upper[1:]])


def test_coefficients_choose_among_many_and_mark_the_undetermined(rng):
    X = rng.normal(size=(300, 40))
    y = 5 * X[:, 7] - 3 * X[:, 31] + rng.normal(size=300)
    ax = bl.plot.coefficients(bl.Lasso(0.1).fit(X, y), max_coefs=2)
    assert (ticks(ax), len(ax.collections)) == (["x7", "x31"], 0)
    X[:, 2] *= 1e-9  # a vast coefficient that means nothing
    ax = bl.plot.coefficients(bl.LeastSquares().fit(X, y), max_coefs=2)
    assert (ticks(ax), ax.get_ylabel()) == (["x7", "x31"], "the 2 strongest of 40 features")
    ax = bl.plot.coefficients(bl.LeastSquares().fit(X[:, [7, 31, 7]], y))
    assert [line.get_ydata()[0] for line in ax.lines if line.get_linestyle() == ":"] == [0, 2]


@pytest.mark.parametrize(
    "fit",
    [
        bl.Lasso(0.01, standardize=True).fit,
        bl.LassoCV(standardize=True).fit,
        bl.Ridge(1e-9).fit,
        bl.BayesianRegression().fit,
        lambda X, y: (stream := bl.OnlineRegression(), stream.run(X, y))[0],
    ],
)
def test_coefficients_are_chosen_and_drawn_free_of_units(rng, fit):
    X = rng.normal(size=(300, 6))
    y = X @ [3.0, 1, 1, 1, 1, -2] + rng.normal(size=300)
    X = X * [1e4, 1, 1, 1, 1, 1] + 50
    model = fit(X, y)
    assert ticks(bl.plot.coefficients(model, max_coefs=2)) == ["x0", "x5"]
    ax = bl.plot.coefficients(model, standardize=True)
    close(drawn(ax, "estimate").get_xdata(), model.coef_ * X.std(axis=0), 1e-4)


def test_levels_are_drawn_as_the_table_shows_them(rng):
    X = pd.DataFrame({"g": rng.choice(["a", "b", "c"], 500), "x": rng.normal(size=500)})
    model = bl.BayesianRegression().fit(X, (X["g"] == "b") + rng.normal(size=500))
    ax, table = bl.plot.coefficients(model), model.summary().to_frame()[1:]
    assert ticks(ax) == ["g=b", "g=c", "x"]
    close(np.array(ax.collections[0].get_segments())[:, :, 0], table[["lower", "upper"]])


def test_a_path_can_be_standardised(rng):
    X, y = linear_data(rng, d=2)
    path = bl.lasso_path(X, y)
    line = drawn(bl.plot.path(path, standardize=True), "x1")
    close(line.get_ydata(), path.coef[:, 1] * X[:, 1].std())


@pytest.mark.parametrize("noise_variance", [None, 0.05])
def test_calibration_counts_what_the_intervals_cover(rng, noise_variance):
    X, y = linear_data(rng, n=500)
    model = bl.BayesianRegression(1.0, noise_variance).fit(X[:12], y[:12])
    levels, covered = bl.plot.calibration(model, X[12:], y[12:]).lines[0].get_data()
    expected = [coverage(model.predict_interval(X[12:], level), y[12:]) for level in levels[1:-1]]
    close(covered[1:-1], expected)

    trace = bl.OnlineRegression(noise_variance=noise_variance).run(X, y)
    lower, upper = trace.interval(0.9)
    kept = np.isfinite(trace.std)
    line = drawn(bl.plot.calibration(trace, y=y), f"{kept.sum()} rows")
    close(line.get_ydata()[90], coverage((lower[kept], upper[kept]), y[kept]))


def test_a_short_trace_is_drawn_whole(rng):
    X, y = linear_data(rng, d=12)
    trace = bl.OnlineRegression().run(X, y, coefs=True)
    ax = bl.plot.trace(trace)
    assert legend(ax) == [
        f"x{j}" for j in sorted(np.argsort(np.abs(trace.coef[-1] * X.std(axis=0)))[2:])
    ]
    close(drawn(bl.plot.trace(trace, coef_names=["x3"]), "x3").get_ydata(), trace.coef[:, 3])
    ax = bl.plot.trace(trace, pd.Series(y, name="delay"), level=0.5)
    assert ax.get_ylabel() == "delay"
    close(drawn(ax, "forecast").get_ydata(), trace.mean)
    close(drawn(ax, "observed").get_offsets().data[:, 1], y)
    rows, *bounds = edges(drawn(ax, "50% interval"))
    np.testing.assert_array_equal(rows, np.flatnonzero(np.isfinite(trace.std)))
    close(bounds, np.array(trace.interval(0.5))[:, rows.astype(int)])


def test_a_million_rows_are_thinned_and_keep_their_peaks(rng):
    X, y = linear_data(rng, n=1_000_003, d=2)
    y[654_321] += 1000
    trace = bl.OnlineRegression(half_life=50).run(X, y, coefs=True)
    ax = bl.plot.trace(trace)
    for j, line in enumerate(ax.lines):
        rows, values = line.get_data()
        assert len(rows) <= 2002
        assert (rows[0], rows[-1]) == (0, 1_000_002)
        close(values, trace.coef[rows, j])
        assert (values.min(), values.max()) == (trace.coef[:, j].min(), trace.coef[:, j].max())
    assert (
        ax.get_ylim()[0] < trace.coef[30_000:].min() < trace.coef[30_000:].max() < ax.get_ylim()[1]
    )
    ax, spans = bl.plot.trace(trace, y), np.arange(len(y)) // 8334
    assert ax.get_xlabel() == "row (each step spans 8,334 rows)"
    close(drawn(ax, "forecast: mean").get_ydata()[:-1], pd.Series(trace.mean).groupby(spans).mean())
    close(ax.lines[1].get_ydata()[:-1], pd.Series(y).groupby(spans).min())
    close(ax.lines[2].get_ydata()[:-1], pd.Series(y).groupby(spans).max())


def test_a_trace_takes_dates_a_range_and_standard_units(rng):
    X, y = linear_data(rng, n=3000, d=2)
    X[5, 0] = y[9] = np.nan
    hours = pd.date_range("2024-01-01", periods=3000, freq="h")
    trace = bl.OnlineRegression(window=200, missing="skip").run(X, y, coefs=True)
    week, rows = ("2024-02-01", pd.Timestamp("2024-02-08")), slice(31 * 24, 38 * 24 + 1)
    for ax in (
        bl.plot.trace(trace, y, time=hours, between=week),
        bl.plot.trace(trace, pd.Series(y, hours), between=week),
    ):
        times, means = drawn(ax, "forecast").get_data()
        assert (times == hours[rows]).all()
        close(means, trace.mean[rows])
    ax = bl.plot.trace(trace, coef_names=["x1"], between=(2500, None), standardize=True)
    scale = np.delete(X[:, 1], 5).std()
    close(drawn(ax, "x1").get_ydata(), trace.coef[2500:, 1] * scale)
    half_width = stats.t.ppf(0.95, 197) * trace.coef_std[2500:, 1]
    close(edges(ax.collections[0])[2], (trace.coef[2500:, 1] + half_width) * scale)
    for options, words in [
        ({"time": hours[::-1]}, "in order"),
        ({"time": hours, "between": (1, 5)}, "must hold dates"),
        ({"between": (4000, None)}, "rows run from 0 to 2999"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            bl.plot.trace(trace, **options)


def test_a_path_names_the_first_to_enter_and_draws_the_rest(rng):
    X = rng.normal(size=(200, 14))
    path = bl.lasso_path(X, 9 * X[:, 8] - 4 * X[:, 2] + rng.normal(size=200), eps=1e-6)
    ax = bl.plot.path(path)
    assert (legend(ax)[:2], ax.get_xscale()) == (["x8", "x2"], "log")
    close(drawn(ax, "x2").get_data(), [path.alphas, path.coef[:, 2]])
    rest = drawn(ax, "4 more").get_ydata().reshape(4, -1)[:, :-1]
    unnamed = [j for j in range(14) if f"x{j}" not in legend(ax)]
    close(rest.sum(axis=0), path.coef[:, unnamed].sum(axis=1))


def test_cross_validation_curves(rng):
    X, y = linear_data(rng, noise=3)
    model = bl.LassoCV().fit(X, y)
    ax = bl.plot.path(model)
    mean, spread = model.mse_path_.mean(axis=1), model.mse_path_.std(axis=1, ddof=1) / 5**0.5
    close(drawn(ax, "mean error").get_ydata()[::-1], mean)
    close(
        np.array(edges(ax.collections[0]))[:, ::-1], [model.alphas_, mean - spread, mean + spread]
    )
    assert ax.lines[-1].get_xdata()[0] == model.alpha_
    model = bl.ElasticNetCV(l1_ratio=[0.5, 1.0]).fit(X, y)
    line = drawn(bl.plot.path(model), "l1_ratio 1")
    close(line.get_ydata()[::-1], model.mse_path_[1].mean(axis=1))
    model = bl.RidgeCV().fit(X, y)
    alphas, errors = drawn(bl.plot.path(model), "mean error").get_data()
    assert alphas[errors.argmin()] == model.alpha_


def test_bias_variance_sorts_its_settings():
    results = [bl.BiasVariance(5.0, 1.0, 2.0, 8.1), bl.BiasVariance(0.5, 3.0, 2.0, 5.4)]
    ax = bl.plot.bias_variance([100, 0.1], results)
    curves = {line.get_label(): list(line.get_ydata()) for line in ax.lines}
    assert curves == {
        "bias²": [0.5, 5],
        "variance": [3, 1],
        "noise": [2, 2],
        "expected loss": [5.4, 8.1],
    }
    assert ax.get_xscale() == "log"
    ax = bl.plot.bias_variance([0, 3], results, xlabel="degree")
    assert (ax.get_xscale(), ax.get_xlabel()) == ("linear", "degree")


def test_names_are_never_read_as_mathtext(rng):
    """Rendering, when the test ends, would fail on this name as mathtext."""
    X, y = linear_data(rng, d=2)
    frame, y = pd.DataFrame(X, columns=[r"$\nope{$", "_hidden"]), pd.Series(y, name=r"$\nope{$")
    shown = [r"\$\nope{\$", " _hidden"]
    trace = bl.OnlineRegression().run(frame, y, coefs=True)
    assert legend(bl.plot.trace(trace)) == shown
    assert bl.plot.trace(trace, y).get_ylabel() == shown[0]
    assert set(legend(bl.plot.path(bl.lasso_path(frame, y)))) == set(shown)
    assert ticks(bl.plot.coefficients(bl.Ridge().fit(frame, y))) == shown
    ax = bl.plot.predictive(bl.LeastSquares().fit(frame.iloc[:, :1], y), [0, 1])
    assert ax.get_xlabel() == ax.get_ylabel() == shown[0]


def test_bad_input_is_named_and_opens_no_figure(rng):
    X, y = linear_data(rng, d=2)
    model, plot = bl.BayesianRegression().fit(X, y), bl.plot
    trace, full = bl.OnlineRegression().run(X, y), bl.OnlineRegression().run(X, y, coefs=True)
    for error, words, call in [
        (ValueError, "give basis", lambda: plot.predictive(model, [0, 1])),
        (ValueError, "one input", lambda: plot.predictive(model, X)),
        (ValueError, "basis gave 200", lambda: plot.predictive(model, [0], basis=lambda x: X)),
        (TypeError, "a pair", lambda: plot.predictive(model, [0], basis=powers, observed=y)),
        (TypeError, "not Ridge", lambda: plot.predictive(bl.Ridge().fit(X, X[:, 0]), [0, 1])),
        (ValueError, "not fitted", lambda: plot.coefficients(bl.LeastSquares())),
        (ValueError, "one target", lambda: plot.coefficients(bl.Ridge().fit(X, X))),
        (ValueError, "level", lambda: plot.coefficients(model, level=90)),
        (TypeError, "one matplotlib Axes", lambda: plot.coefficients(model, ax=[])),
        (TypeError, "y=y", lambda: plot.calibration(trace, y)),
        (TypeError, "both X and y", lambda: plot.calibration(model, X)),
        (ValueError, r"y must have shape \(200,\)", lambda: plot.trace(trace, y[1:])),
        (ValueError, "coefs=True", lambda: plot.trace(trace, show="coefficients")),
        (ValueError, "Did you mean 'x1'", lambda: plot.trace(full, coef_names=["x11"])),
        (TypeError, "LassoPath", lambda: plot.path(model)),
        (ValueError, "one entry for each", lambda: plot.bias_variance([1, 2], [])),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert plt.get_fignums() == []


def test_without_matplotlib_the_error_says_what_to_install():
    code = """
        import sys
        sys.modules["matplotlib"] = None
        import bayeslin.plot
        try:
            bl.plot.coefficients(bl.Ridge().fit([[0], [1]], [0, 1]))
        except ImportError as error:
            print(error)
    """
    assert "bayeslin[plot]" in run_python(code)


def test_rows_in_another_order_are_paired_by_label(rng):
    X, y = linear_data(rng, d=1)
    X, y = pd.DataFrame(X), pd.Series(y)
    model, trace = bl.BayesianRegression().fit(X, y), bl.OnlineRegression().run(X, y)
    for draw in [
        lambda y: bl.plot.predictive(model, [0, 1], observed=(X[0], y), rng=0),
        lambda y: bl.plot.calibration(model, X, y),
        lambda y: bl.plot.calibration(trace, y=y),
        lambda y: bl.plot.trace(trace, y),
    ]:
        pictures = []
        for given in y, y.sort_values():
            (canvas := FigureCanvasAgg(draw(given).figure)).draw()
            pictures.append(np.asarray(canvas.buffer_rgba()))
        assert np.array_equal(*pictures)
    assert b"pandas" not in pickle.dumps(trace)
