"""diagnose finds what was planted, and nothing else."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import close, coverage, linear_data
from scipy import signal, stats

import bayeslin as bl
from bayeslin import reference as ref
from bayeslin._models.diagnosis.findings import _kurtosis_chance


def findings(X, y, groups=None, model=None):
    model = (model or bl.BayesianRegression(noise="constant")).fit(X, y)
    return {own.kind: own for own in bl.diagnose(model, X, y, groups).findings}


def planted(rng, fault, n):
    X, noise, groups = rng.normal(size=(n, 4)), rng.normal(size=n), rng.integers(0, 25, n)
    if fault == "influential-rows":
        X[17, 1] = n**0.5
        noise[17] = -3 * n**0.5
    noise = {
        "unequal-noise": noise * np.exp(X[:, 2] / 2),
        "unequal-noise, in a U": noise * (0.3 + np.abs(X[:, 3])),
        "unequal-noise, in time": noise * np.linspace(1, 4, n),
        "heavy-tails": rng.standard_t(3, n),
        "autocorrelation": signal.lfilter([1], [1, -0.5], noise),
        "group-correlation": noise + 0.7 * rng.normal(size=25)[groups],
        "nonlinearity": noise + 0.5 * X[:, 1] ** 2,
        "nonlinearity, in a wave": noise + np.sin(3 * X[:, 0]),
        "nonlinearity, in a product": noise + 0.5 * X[:, 2] * X[:, 3],
    }.get(fault, noise)
    return X, X @ [2, -1, 0.5, 0] + noise, groups


FAULTS = [
    "unequal-noise",
    "unequal-noise, in a U",
    "unequal-noise, in time",
    "heavy-tails",
    "autocorrelation",
    "group-correlation",
    "nonlinearity",
    "nonlinearity, in a wave",
    "nonlinearity, in a product",
    "influential-rows",
]


@pytest.mark.parametrize("n", [500, 100_000])
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_found(rng, fault, n):
    found, kind = findings(*planted(rng, fault, n)), fault.partition(",")[0]
    assert found[kind].size > 0
    assert found[kind].remedy
    # A far row is a heavy tail too, and it bends the fit.
    assert found.keys() == {kind} or kind == "influential-rows" or (n, kind) == (500, "heavy-tails")


@pytest.mark.parametrize(
    ("n", "d", "draws"),
    [(50, 1, 200), (50, 8, 200), (300, 20, 100), (5000, 4, 40), (1_000_000, 3, 1)],
)
def test_clean_data_is_left_alone(rng, n, d, draws):
    alarms = sum(
        bool(findings(*linear_data(rng, n, d), rng.integers(0, 8, n))) for _ in range(draws)
    )
    assert alarms <= 0.05 * draws


def test_faults_too_small_to_matter_are_not_reported(rng):
    X, groups = rng.normal(size=(500_000, 2)), rng.integers(0, 100, 500_000)
    noise = signal.lfilter([1], [1, -0.03], rng.standard_t(30, 500_000)) * np.exp(0.03 * X[:, 0])
    assert not findings(X, X[:, 0] + 0.03 * X[:, 1] ** 2 + noise + 0.05 * np.cos(groups), groups)


def test_sizes_are_the_twins(rng):
    X, noise, groups = rng.uniform(-1, 1, (3000, 1)), rng.uniform(-1, 1, 3000), np.arange(3000) % 31
    twin, x = ref.diagnosis, X[:, 0]
    for kind, y, size in [
        ("unequal-noise", noise * (2 + x), lambda r: twin.noise_ratio(r, x)),
        ("nonlinearity", noise + x**2, lambda r: twin.bend(r, x)),
        ("heavy-tails", rng.laplace(size=3000), twin.excess_kurtosis),
        ("autocorrelation", noise - 0.5 * np.roll(noise, 1), twin.lag_correlation),
        (
            "group-correlation",
            noise + np.cos(groups**2),
            lambda r: twin.group_correlation(r, groups),
        ),
    ]:
        model = bl.LeastSquares()
        close(findings(X, x + y, groups, model)[kind].size, size(x + y - model.predict(X)), 1e-8)


def test_influence_and_kurtosis_agree_with_statsmodels_and_scipy(rng):
    X, y, _ = planted(rng, "influential-rows", 200)
    theirs = np.abs(sm.OLS(y, sm.add_constant(X)).fit().get_influence().dffits[0])
    close(ref.diagnosis.shifts(X, y), theirs)
    X[3] = np.nan
    found = findings(X, y, model=bl.Ridge(missing="drop"))["influential-rows"]
    assert found.rows == (17,)
    close(found.size, ref.diagnosis.shifts(np.delete(X, 3, 0), np.delete(y, 3)).max(), 1e-8)
    z = rng.standard_t(6, 300)
    close(
        _kurtosis_chance(stats.kurtosis(z) + 3, 300),
        stats.kurtosistest(z, alternative="greater").pvalue,
    )


def test_each_remedy_clears_its_finding(rng):
    X, y, groups = planted(rng, "unequal-noise", 5000)
    assert not findings(X, y, model=bl.BayesianRegression(noise="varying"))
    assert not findings(X, y, model=bl.Conformal(bl.Ridge()))
    model = bl.LeastSquares().fit(X, y, noise_scale=np.exp(X[:, 2] / 2))
    assert not bl.diagnose(model, X, y, noise_scale=np.exp(X[:, 2] / 2)).findings
    assert not findings(*planted(rng, "heavy-tails", 5000), bl.BayesianRegression(noise="student"))
    X, y, groups = planted(rng, "group-correlation", 5000)
    for model in (bl.HierarchicalRegression(), bl.PerGroup(bl.Ridge())):
        assert not bl.diagnose(model.fit(X, y, groups=groups), X, y, groups).findings


def test_the_report_names_columns_and_shows_coverage(rng):
    frame = pd.DataFrame(
        {"x": rng.normal(size=900), "shop": list("aab") * 300, "day": np.arange(900) // 30}
    )
    y = (
        frame["x"]
        + np.where(frame["shop"] == "b", 4, 1) * rng.normal(size=900)
        + 2 * np.cos(frame["day"] ** 2)
    )
    stream = bl.OnlineRegression()
    stream.run(frame[["x", "shop"]], y)
    report = bl.diagnose(stream, frame, y, groups="day", level=0.5)
    assert [own.kind for own in report.findings] == ["unequal-noise", "group-correlation"]
    assert "along 'shop=" in str(report)
    assert "share 'day'" in str(report)
    close(report.coverage, coverage(stream.predict_interval(frame, 0.5), y))
    close(report.coverage_by_tenth.mean(), report.coverage)


def test_exact_fits_ties_and_misuse(rng):
    X, y = linear_data(rng)
    assert not findings(X, X @ np.arange(5.0), model=bl.LeastSquares())
    assert not findings(X, np.zeros(200))
    level = np.arange(200)[:, None] % 2.0
    assert (
        1.5
        < findings(level, level[:, 0] * y, model=bl.LeastSquares())["unequal-noise"].size
        < np.inf
    )
    with pytest.raises(ValueError, match="at least 20 rows"):
        findings(X[:19], y[:19])
    with pytest.raises(ValueError, match="one target"):
        findings(X, np.c_[y, y])
    with pytest.raises(ValueError, match="not fitted"):
        bl.diagnose(bl.Ridge(), X, y)
    with pytest.raises(TypeError, match="model must be"):
        bl.diagnose("ridge", X, y)
    with pytest.raises(ValueError, match="y contains NaN at row 0"):
        bl.diagnose(bl.Ridge().fit(X, y), X, y * np.nan)
