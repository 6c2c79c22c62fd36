import numpy as np
import polars as pl
import pytest
from contestants import Local, Peer, RPeer
from helpers import added_megabytes
from workloads import panel

import bayeslin as bl
from bayeslin import reference as ref

# Groups that are drawn at random include a few with too few rows.
pytestmark = pytest.mark.filterwarnings("ignore:.* groups are not ok")


def grouped_data(n, *counts):
    """Unsorted and uneven groups, whose effects are correlated with the features."""
    rng = np.random.default_rng(0)
    X, groups = rng.standard_normal((n, 5)), [rng.integers(0, count, n) for count in counts]
    pairs = zip(counts, groups, strict=True)
    effects = sum(rng.standard_normal(count)[keys] for count, keys in pairs)
    X[:, 0] += effects
    return X, X @ rng.standard_normal(5) + effects + rng.standard_normal(n), groups


def each_group(X, y, groups):
    def fit():
        return bl.PerGroup(bl.LeastSquares()).fit(X, y, groups=groups)

    return Local(fit, answer=lambda each: np.c_[each.coef_, each.intercept_])


def error_in_some_groups(X, y, groups):
    keys = np.unique(groups)
    places = np.linspace(0, len(keys) - 1, 200).astype(int)
    rows = np.isin(groups, keys[places])
    fit = ref.least_squares.least_squares
    expected = np.column_stack(ref.groups.per_group(fit, X[rows], y[rows], groups[rows])[1:])
    return lambda answer: np.abs(answer[np.unique(places)] - expected).max()


@pytest.mark.target
def test_least_squares_in_large_groups(race, quick):
    n, count = (50_000, 25) if quick else (2_000_000, 1000)
    X, y, (groups,) = grouped_data(n, count)
    peers = {
        f"{package}, {solver}": Peer(package, job, X=X, y=y, groups=groups, solver=solver)
        for package, job, solvers in [
            ("polars-ds", "polars_ds", ["qr", "cholesky"]),
            ("polars-ols", "polars_ols", ["qr", "chol"]),
        ]
        for solver in solvers
    }
    race(
        f"Least squares in each group, {n:,} x 5, {count:,} groups",
        {"bayeslin": each_group(X, y, groups)} | peers,
        error=error_in_some_groups(X, y, groups),
        targets={tuple(peers): 5},
    )


@pytest.mark.target
def test_least_squares_in_small_groups(race, quick):
    n, count = (50_000, 2500) if quick else (2_000_000, 100_000)
    X, y, (groups,) = grouped_data(n, count)
    frame = pl.DataFrame(np.asfortranarray(X), orient="row").with_columns(y=y, g=groups).rechunk()
    totals = np.bincount(groups, y)[np.unique(groups)]
    sums = Local(
        lambda: frame.group_by("g").sum(),
        answer=lambda out: out.sort("g")["y"].to_numpy(),
        error=lambda answer: np.abs(answer - totals).max(),
    )
    race(
        f"Least squares in each group, {n:,} x 5, {count:,} groups",
        {"bayeslin": each_group(X, y, groups), "polars, only summing": sums},
        error=error_in_some_groups(X, y, groups),
        targets={"polars, only summing": 0.5},
    )


@pytest.mark.target
@pytest.mark.parametrize("factors", [1, 2], ids="f{}_".format)
def test_absorbed_and_clustered(race, quick, factors):
    n, counts = (50_000, (2500, 25)) if quick else (2_000_000, (100_000, 1000))
    X, y, groups = grouped_data(n, *counts[:factors])
    within = np.column_stack([X, y])
    for column in within.T:  # alternating projections suit levels that are so well linked
        for keys in groups * (1 if factors == 1 else 12):
            column -= (np.bincount(keys, column) / np.maximum(np.bincount(keys), 1))[keys]
    coef = np.linalg.lstsq(within[:, :5], within[:, 5], rcond=None)[0]
    k = 5 + (1 if factors == 1 else counts[1])
    covariance = ref.groups.clustered(within[:, :5], within @ np.r_[-coef, 1], groups[:1], k)
    expected = np.r_[coef, np.sqrt(np.diag(covariance))]

    def fit():
        absorb = dict(zip("ab", groups, strict=False))
        return bl.LeastSquares().fit(X, y, absorb=absorb, cluster=groups[0])

    data = {"X": X, "y": y, "groups": np.column_stack(groups)}
    peers = {"fixest": RPeer("fixest", "feols", **data, clusters=1)} | {
        f"pyfixest, {demeaner}": Peer("pyfixest", "pyfixest", **data, demeaner=demeaner)
        for demeaner in ("MapDemeaner", "LsmrDemeaner")
    }
    levels = " and ".join(f"{count:,}" for count in counts[:factors])
    race(
        f"Absorbing {levels} levels, with clustered errors, {n:,} x 5",
        {"bayeslin": Local(fit, answer=lambda model: np.r_[model.coef_, model.stderr_])} | peers,
        error=lambda answer: np.abs(answer / expected - 1).max(),
        peer_tol=1e-4,
        targets={tuple(peers): 2},
    )


@pytest.mark.target
@pytest.mark.parametrize("graph", ["easy", "a chain", "few movers"])
def test_a_panel_of_workers_and_firms(race, quick, graph):
    n, rng = 100_000 if quick else 2_000_000, np.random.default_rng(0)
    groups, X = panel(rng, n, graph), rng.standard_normal((n, 5))
    y = X.sum(axis=1) + sum(rng.standard_normal(n)[keys] for keys in groups.values())
    y += rng.standard_normal(n)

    def fit():
        model = bl.LeastSquares().fit(X, y, absorb=groups, cluster=groups["worker"])
        return np.r_[model.coef_, model.stderr_]

    # Each of the two checks the other here. The tests hold ours to dense least squares.
    ours, keys = fit(), np.column_stack(list(groups.values()))
    race(
        f"Absorbing workers, firms and years, {graph}, clustered, {n:,} x 5",
        {"bayeslin": fit, "fereg": Peer("fereg", "fereg_panel", X=X, y=y, groups=keys)},
        error=lambda answer: np.abs(answer / ours - 1).max(),
        peer_tol=1e-4,
        targets={"fereg": 2},
    )


@pytest.mark.long
@pytest.mark.parametrize("count", [10_000, 100_000, 1_000_000], ids="g{}_".format)
def test_time_and_memory_grow_with_the_groups(race, quick, count):
    count = count // 100 if quick else count
    X, y, (groups,) = grouped_data(10 * count, count)
    race(
        f"Least squares in each of {count:,} groups of 10 rows",
        {"bayeslin": each_group(X, y, groups)},
        error=error_in_some_groups(X, y, groups),
    )
    set_up = f"""
        rng = np.random.default_rng(0)
        X, y = rng.standard_normal(({len(y)}, 5)), rng.standard_normal({len(y)})
        groups = rng.integers(0, {count}, len(y))
    """
    added = added_megabytes(set_up, "bl.PerGroup(bl.LeastSquares()).fit(X, y, groups=groups)")
    race.note(**{"added MB": added})
    assert added < 1e9 / 2**20
