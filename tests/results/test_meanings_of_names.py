"""A name means one thing: a level, a summary's arrays, and a mean on the original scale."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import close

import bayeslin as bl
from bayeslin import reference as ref


@pytest.fixture
def table(rng):
    n = 400
    columns = {"arm": rng.choice(list("ABC"), n), "sex": rng.choice(list("fm"), n)}
    table = pd.DataFrame(columns).assign(x=rng.normal(size=n), id=rng.integers(20, size=n))
    return table.assign(y=np.sin(table.x) - 0.3 * (table.arm == "B") + rng.normal(size=n))


@pytest.mark.parametrize(
    ("right", "estimator", "options"),
    [
        ("arm + sex + x", None, {}),
        ("arm * sex + s(x)", None, {}),
        ("0 + arm + sex", None, {}),
        ("arm + sex", None, {"absorb": "id"}),
        ("arm + x", bl.LeastSquares(), {}),
        ("arm + x + (1 | id)", bl.HierarchicalRegression(prior_precision=1.0), {}),
    ],
)
def test_a_summary_its_arrays_and_contrasts_agree(table, right, estimator, options):
    model = bl.fit(f"y ~ {right}", table, estimator, **options)
    summary = model.summary()
    frame = summary.to_frame()
    assert summary.names.tolist() == frame.index.tolist()
    for column in ("coef", "stderr", "lower", "upper"):
        assert np.array_equal(getattr(summary, column), frame[column])
    for name, row in frame.iterrows():
        found = model.contrast({name: 1})
        close([found.estimate, found.std, found.upper], [row.coef, row.stderr, row.upper], 1e-9)
    for name, level in summary.baselines.items():
        assert model.contrast({f"{name}={level}": 1}).std == 0


def costs(rng, noise):
    x = rng.normal(size=len(noise))
    return pd.DataFrame({"x": x, "cost": np.exp(1 + 0.5 * x + noise)})


@pytest.mark.parametrize("sigma", [0.1, 1.5])
def test_the_mean_of_gaussian_logarithms_is_lognormal(rng, sigma):
    rows = costs(rng, sigma * rng.normal(size=30))
    model = bl.fit("log(cost) ~ x", rows)
    logs = model.forecast(rows)
    found = model.formula_.original_scale(logs)
    close(found.mean, np.exp(logs.mean + logs.std**2 / 2), 1e-9)
    close(found.median, np.exp(logs.mean))
    assert np.array_equal(logs.median, logs.mean)


def test_the_mean_of_a_square_root_adds_its_variance(rng):
    rows = pd.DataFrame({"x": (x := rng.normal(size=99)), "y": (20 + x + rng.normal(size=99)) ** 2})
    model = bl.fit("sqrt(y) ~ x", rows)
    roots = model.forecast(rows)
    close(model.formula_.original_scale(roots).mean, roots.mean**2 + roots.std**2, 1e-9)


@pytest.mark.parametrize("estimator", [None, bl.Conformal(bl.BayesianRegression())])
def test_the_mean_follows_skewed_residuals(rng, estimator):
    rows = costs(rng, -2 * rng.exponential(size=20_000))
    model = bl.fit("log(cost) ~ x", rows, estimator)
    logs = model.forecast({"x": [0.0]})
    for forecast in (logs, pickle.loads(pickle.dumps(logs))):
        found = model.formula_.original_scale(forecast)
        close(found.mean[0], np.e / 3, 0.04)  # Gaussian noise would give e
        close(found.median[0], np.e / 4, 0.06)


def test_the_mean_is_finite_under_student_noise(rng):
    rows = costs(rng, 0.3 * rng.standard_t(5, size=5000))
    model = bl.fit("log(cost) ~ x", rows, bl.BayesianRegression(noise="student"))
    new = {"x": rows.x.to_numpy().copy()}
    logs = model.forecast(new)
    close(model.formula_.original_scale(logs).mean.sum(), rows.cost.sum(), 0.02)
    new["x"] += 1
    with pytest.raises(ValueError, match="have changed"):
        model.formula_.original_scale(logs)


@pytest.mark.parametrize(("method", "tolerance"), [("exact", 1e-9), ("sample", 0.02)])
def test_an_average_does_not_depend_on_the_baseline(table, method, tolerance):
    table = table.assign(y=table.y + 0.7 * (table.arm == "C") * table.x)
    renamed = table.assign(arm=table.arm.replace("A", "Z"), sex=table.sex.replace("f", "w"))
    model, other = (
        bl.fit("y ~ arm * x + arm * sex", rows, bl.ModelAverage(prior_inclusion=0.4, method=method))
        for rows in (table, renamed)
    )
    close(other.inclusion_, model.inclusion_, tolerance)
    close(other.predict(renamed), model.predict(table), tolerance)
    for names, _ in model.top_models(20):
        assert all(part in names for name in names for part in name.split(":"))
    X, parents = model.formula_.design_matrix(table), {3: [0, 1], 4: [0, 2]}
    expected = ref.average.subsets(X, table.y.to_numpy(), 400, 0.4, [2, 1, 1, 2, 2], parents)
    close(model.inclusion_, ref.average.inclusion(expected), tolerance)
