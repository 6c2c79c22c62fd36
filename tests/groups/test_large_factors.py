"""Crossed and absorbed factors that are too large for a dense matrix, against exact answers."""

import numpy as np
import pandas as pd
import pytest
from helpers import close
from scipy import sparse
from scipy.sparse.linalg import splu

import bayeslin as bl
from bayeslin._fitting import level_sums

FORMULA = "y ~ x + (1 | a) + (1 | b)"
ROWS, FIRST, SECOND = 24_000, 2600, 2200


def links(rng, graph, first):
    """Return each row's level of the second factor."""
    n, near = len(first), first * SECOND // FIRST
    if graph == "random":
        return rng.integers(SECOND, size=n)
    if graph == "ring":
        return (near + rng.integers(6, size=n)) % SECOND
    if graph == "towns":
        at_home = near // 50 * 50 + rng.integers(50, size=n)
        return np.where(rng.random(n) < 0.005, rng.integers(SECOND, size=n), at_home)
    return np.where(rng.random(n) < 0.4, rng.integers(5, size=n), rng.integers(SECOND, size=n))


def ratings(rng, graph="random", stds=(1.0, 0.6)):
    a = rng.integers(FIRST, size=ROWS)
    b, x = links(rng, graph, a), rng.normal(size=ROWS)
    effects = stds[0] * rng.normal(size=FIRST)[a] + stds[1] * rng.normal(size=SECOND)[b]
    return pd.DataFrame({"y": 2 + x + effects + rng.normal(size=ROWS), "x": x, "a": a, "b": b})


def by_cells(monkeypatch, *arguments, **options):
    """The fit through one dense matrix, which is exact."""
    with monkeypatch.context() as patch:
        patch.setattr(level_sums, "_suits_levels", lambda *_: False)
        return bl.fit(*arguments, **options)


def variances(model):
    return np.array([model.noise_variance_, *(v[0, 0] for v in model.group_covariance_.values())])


@pytest.mark.parametrize("graph", ["random", "ring", "towns", "hubs"])
def test_probes_agree_with_the_exact_fit(rng, monkeypatch, graph):
    rows = ratings(rng, graph)
    found = bl.fit(FORMULA, rows, noise="constant")
    exact = by_cells(monkeypatch, FORMULA, rows, noise="constant")
    assert "estimated from random probes" in str(found.summary())
    assert "probes" not in str(exact.summary())
    np.testing.assert_allclose(variances(found), variances(exact), rtol=0.005)
    np.testing.assert_allclose(found.summary().stderr, exact.summary().stderr, rtol=0.005)
    assert abs(found.coef_ - exact.coef_) < 0.01 * exact.stderr_
    assert abs(found.log_likelihood_ - exact.log_likelihood_) < 5

    new = pd.concat([rows[:300], rows[300:600].assign(b=rows.b.to_numpy()[:300])])
    new.iloc[:20, new.columns.get_loc("a")] = -1
    ours, theirs = (model.forecast(new, include_noise=False) for model in (found, exact))
    assert np.max(abs(ours.mean - theirs.mean) / theirs.std) < 0.02
    assert np.quantile(abs(ours.std / theirs.std - 1), 0.98) < 0.02
    np.testing.assert_allclose(found.forecast(new).std, exact.forecast(new).std, rtol=0.01)


def test_a_small_third_factor_and_a_variance_of_zero(rng, monkeypatch):
    rows = ratings(rng).assign(c=rng.integers(8, size=ROWS), d=rng.integers(40, size=ROWS))
    rows["y"] += np.cos(rows.c)
    fixed = bl.fit("y ~ x", rows, bl.LeastSquares(), absorb=list("abcd")).absorbed_effects_["d"]
    rows["y"] -= fixed[rows.d]
    formula = FORMULA + " + (1 | c) + (1 | d)"
    found, exact = bl.fit(formula, rows), by_cells(monkeypatch, formula, rows)
    np.testing.assert_allclose(variances(found), variances(exact), rtol=0.005, atol=1e-7)
    assert variances(found)[-1] < 1e-7


@pytest.mark.parametrize("options", [{}, {"method": "ml"}, {"weight": "w"}, {"noise_scale": "s"}])
def test_sums_by_level_are_exact_for_few_levels(rng, monkeypatch, options):
    rows = ratings(rng)[:3000].assign(w=rng.integers(3, size=3000), s=rng.uniform(1, 2, 3000))
    rows = rows.assign(a=rows.a // 20, b=rows.b // 40, c=rows.b % 7, f=(rows.a % 50).astype(str))
    formula = "y ~ x + C(f) + (1 | b) + (1 | a) + (1 | c)"
    exact = by_cells(monkeypatch, formula, rows, **options)
    monkeypatch.setattr(level_sums, "_MOST_CELL_NUMBERS", 20_000)
    blocks = [rows[first : first + 200] for first in range(0, 3000, 200)]
    for source in rows, blocks:
        found = bl.fit(formula, source, **options)
        assert found._mixed.core.state()["ridges"].size
        close(variances(found), variances(exact), 1e-4)
        close(found.log_likelihood_, exact.log_likelihood_, 1e-8)
        close(found.summary().lower, exact.summary().lower, 1e-3)
        close(found.group_effects_std_["a"], exact.group_effects_std_["a"], 1e-3)
        close(
            found.forecast(rows, include_noise=False).std,
            exact.forecast(rows, 0.9, False).std,
            1e-3,
        )


@pytest.mark.parametrize("spread", [0, 8])
def test_the_means_of_few_levels_in_many_rows(rng, spread):
    n = 70_000
    codes, weights = rng.integers(30, size=n), np.exp(spread * rng.normal(size=n))
    X = np.column_stack([rng.normal(size=n) + 1e9 * codes, 1e3 * np.cos(codes)])
    y = 2 * (X[:, 0] - 1e9 * codes) + codes + rng.normal(size=n)
    with pytest.warns(bl.ConditioningWarning, match="leave nothing of 'x1'"):
        found = bl.LeastSquares().fit(X, y, absorb=codes, noise_scale=weights**-0.5).coef_
    design = np.column_stack([X[:, 0] - 1e9 * codes, np.eye(30)[codes]]) * weights[:, None] ** 0.5
    close(found[0], np.linalg.lstsq(design, y * weights**0.5, rcond=None)[0][0], 1e-8)


def test_a_curve_beside_large_factors(rng, monkeypatch):
    rows = ratings(rng)
    rows["y"] += np.sin(2 * rows.x)
    formula = "y ~ s(x, k=12) + (1 | a) + (1 | b)"
    found, exact = bl.fit(formula, rows), by_cells(monkeypatch, formula, rows)
    close(list(found.edf_.values()), list(exact.edf_.values()), 1e-3)


def test_the_bits_depend_on_neither_threads_nor_saving(rng, threads, tmp_path):
    rows, found = pd.concat([ratings(rng) for _ in range(4)]), []
    for count in (1, 3):
        threads(count)
        found.append(model := bl.fit(FORMULA, rows))
    bl.save(model, tmp_path / "model.npz")
    first, *others = (m.forecast(rows[:50]).std for m in [*found, bl.load(tmp_path / "model.npz")])
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("share_of_movers", [1.0, 0.2])
def test_leverages_and_hc3_beyond_a_dense_matrix(rng, share_of_movers):
    n, firms = 90_000, 10_200
    worker = np.arange(n) // 6
    moves = np.where(rng.random(n) < share_of_movers, rng.integers(1, 9, size=n), 0)
    firm, x = (worker * firms // (n // 6) + moves) % firms, rng.normal(size=(n, 1))
    y = x[:, 0] + rng.normal(size=n) * (1 + abs(x[:, 0]))
    absorb = {"worker": worker, "firm": firm}
    model = bl.LeastSquares(covariance="HC3").fit(x, y, absorb=absorb)
    assert "estimated" in str(model.summary())

    levels = [sparse.csr_array((np.ones(n), (np.arange(n), codes))) for codes in absorb.values()]
    design = sparse.hstack([*levels, x]).tocsr()
    factor = splu((design.T @ design + 1e-8 * sparse.eye(design.shape[1])).tocsc())
    picked = rng.choice(n, 200, replace=False)
    chosen = design[picked].T.toarray()
    exact = (chosen * factor.solve(chosen)).sum(axis=0)
    found = model.leverage(x[picked], absorb={name: each[picked] for name, each in absorb.items()})
    assert np.quantile(abs(np.sqrt(found / exact) - 1), 0.97) < 0.02
    plain = bl.LeastSquares(covariance="HC0").fit(x, y, absorb=absorb).stderr_
    expected = np.sqrt(np.mean(exact < 0.999) / np.mean((1 - exact) ** 2))
    close(model.stderr_ / plain, [expected], 0.1)
