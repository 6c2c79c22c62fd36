"""Satterthwaite's degrees of freedom in mixed models."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import close
from saved_objects import SAVED
from scipy import stats

import bayeslin as bl
from bayeslin import reference as ref


def trial(seed, subjects=8, slope_sd=0.5, intercept_sd=1.0):
    """Ten visits of each subject, a fifth of them missed. The arms do not differ."""
    rng = np.random.RandomState(seed)  # its stream is frozen
    ids, time = np.repeat(np.arange(subjects), 10), np.tile(np.arange(10.0), subjects)
    site = rng.randint(5, size=len(ids))
    y = intercept_sd * rng.normal(size=subjects)[ids]
    y += slope_sd * rng.normal(size=subjects)[ids] * time
    y += rng.normal(size=5)[site] * 0.7 + rng.normal(size=len(ids))
    columns = {"y": y, "time": time, "arm": ids % 2, "id": ids, "site": site, "pair": ids // 2}
    return pd.DataFrame(columns)[rng.uniform(size=len(ids)) < 0.8]


def dofs(model):
    return model.summary().to_frame()["dof"]


def has_dof(result, dof, tolerance):
    close((result.upper - result.lower) / 2 / result.std, stats.t.ppf(0.95, dof), tolerance)


# From lmerTest 3.2.1, on each table written as CSV:
#   m <- lmer(formula, table, REML = ...,
#             control = lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10)))
#   c(coef(summary(m))[, "df"], contest1D(m, c(1, 4, 1, 4))$df)
# The second table's correlation is on the boundary, and so are all the third's variances.
LMER_TEST = [
    ((1,), "(time | id)", "reml", [6.1707, 6.13458, 6.02843, 6.05261, 5.9958]),
    ((1,), "(time | id)", "ml", [8.28715, 8.23843, 8.04397, 8.09384, 7.99244]),
    ((1,), "(time || id)", "reml", [6.20076, 6.15012, 6.06102, 6.07049, 10.6777]),
    ((2, 8, 0.5, 0), "(time | id)", "reml", [6.75394, 5.95128, 7.6956, 6.07407, 6.03405]),
    ((3, 8, 0, 0), "(time | id)", "reml", [64] * 5),
    ((3, 8, 0, 0), "(time || id)", "reml", [64] * 5),
    ((1,), "(time | id) + (1 | site)", "reml", [7.09747, 6.1095, 5.95848, 6.04206, 6.23476]),
    ((1,), "(time | id) + (1 | site)", "ml", [9.71827, 8.19347, 7.92449, 8.07465, 8.39089]),
    ((4, 24), "(1 | pair) + (time | id)", "reml", [20.592, 21.8934, 10.5702, 21.7926, 21.7346]),
]


@pytest.mark.parametrize(("design", "groups", "method", "expected"), LMER_TEST)
def test_they_equal_lmertests(design, groups, method, expected):
    estimator = bl.HierarchicalRegression(method=method)
    model = bl.fit(f"y ~ time * arm + {groups}", trial(*design), estimator)
    np.testing.assert_allclose(dofs(model), expected[:4], rtol=3e-4)
    has_dof(model.contrast({"intercept": 1, "time": 4, "arm": 1, "time:arm": 4}), expected[4], 1e-4)


@pytest.mark.parametrize(("factors", "tolerance"), [(["id"], 1e-3), (["id", "site"], 0.02)])
def test_intervals_of_the_mean_follow_the_reference(factors, tolerance):
    table = trial(1)
    groups = "(time | id)" + " + (1 | site)" * ("site" in factors)
    model = bl.fit(f"y ~ time + arm + {groups}", table)
    new = pd.DataFrame(
        {"time": [0, 5, 30, 2.0], "arm": 1, "id": [1, 3, 5, 99], "site": [0, 1, 9, 2]}
    )

    def described(rows):
        terms = [(rows[name].to_numpy(), [0] if name == "id" else []) for name in factors]
        return rows[["time", "arm"]].to_numpy(), terms

    X, terms = described(table)
    psis = [model.group_covariance_[name] for name in factors]
    of_fixed, of_means = ref.hierarchical.dofs(
        X, table.y.to_numpy(), terms, psis, model.noise_variance_, *described(new)
    )
    np.testing.assert_allclose(dofs(model), of_fixed, rtol=1e-3)
    has_dof(model.forecast(new, include_noise=False), of_means, tolerance)


def test_a_stated_prior_counts_as_known():
    table = trial(1)
    X, y, precisions = (
        table[["time", "arm"]].to_numpy(),
        table.y.to_numpy(),
        np.array([0, 0.1, 0.1]),
    )
    model = bl.HierarchicalRegression(prior_precision=0.1).fit(X, y, groups=table.id.to_numpy())
    F, same = np.c_[np.ones(len(y)), X], np.equal.outer(*[table.id.to_numpy()] * 2)

    def solved(stds):
        V = stds[0] ** 2 * same + stds[1] ** 2 * np.eye(len(y))
        return V, F.T @ np.linalg.solve(V, F) + np.diag(precisions)

    def criterion(stds):
        V, precision = solved(stds)
        scores = F.T @ np.linalg.solve(V, y)
        misfit = y @ np.linalg.solve(V, y) - scores @ np.linalg.solve(precision, scores)
        return np.linalg.slogdet(V)[1] + np.linalg.slogdet(precision)[1] + misfit

    best = np.sqrt([model.group_covariance_["group"][0, 0], model.noise_variance_])
    expected = ref.hierarchical.satterthwaite(
        criterion, lambda stds: np.diag(np.linalg.inv(solved(stds)[1])), best
    )
    np.testing.assert_allclose(dofs(model), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(time, k=5) + arm + (1 | id)", {}),
        ("y ~ time + arm + (1 | id)", {"noise": "student"}),
        ("y ~ time + arm + (1 | id)", {"noise_variance": 2.0}),
        ("y ~ time + arm + (1 | id)", {"prior_precision": 1e-6}),
    ],
)
def test_a_difference_between_groups_rests_on_their_number(formula, options):
    table = trial(5, slope_sd=0, intercept_sd=3)
    table = table.assign(y=table.y + 2 * np.sin(table.time), arm=table.arm.map({0: "A", 1: "B"}))
    model = bl.fit(formula, table, bl.HierarchicalRegression(**options))
    assert 5.7 < dofs(model)["arm=B"] < 6.3
    has_dof(model.contrast({"arm=B": 1}), dofs(model)["arm=B"], 1e-9)


def test_many_groups_need_no_differences(rng):
    ids = np.repeat(np.arange(3000), 3)
    table = pd.DataFrame({"id": ids, "arm": ids % 2, "time": np.tile([-1.0, 0, 1], 3000)})
    table["y"] = rng.normal(size=3000)[ids] + rng.normal(size=9000)
    close(dofs(bl.fit("y ~ arm + time + (1 | id)", table)), [2998, 2998, 5999], 2e-3)


def test_a_saved_model_has_the_same(tmp_path):
    table = trial(2, 8, 0.5, 0)
    model = bl.fit("y ~ time * arm + (time | id)", table)
    bl.save(model, tmp_path / "model.npz")
    for other in (bl.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert dofs(other).equals(dofs(model))
        ends = [each.predict_interval(table, include_noise=False) for each in (model, other)]
        assert np.array_equal(*ends)


def test_false_alarms_keep_their_rate():
    alarms = 0
    for seed in range(300):
        found = bl.fit("y ~ time * arm + (time | id)", trial(seed)).contrast({"time:arm": 1})
        alarms += not found.lower < 0 < found.upper
    assert 0.06 < alarms / 300 < 0.135


def test_an_old_file_keeps_those_that_it_had():
    assert dofs(bl.load(SAVED / "format-2" / "hierarchical.npz")).tolist() == [8, 8, 26, 26]
