"""A family's fit equals the numpy reference's, however its rows are given."""

import pickle

import dask.dataframe as dd
import numpy as np
import pytest
from family_cases import FAMILIES, PAIRS, TEXTBOOK, draw, shape_of, table
from helpers import close, parameters
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import bayeslin as bl
from bayeslin.reference import families as reference

each_family = pytest.mark.parametrize("family", FAMILIES)
TERMS = {
    "plain": ("y ~ x + z + c + offset(o)", {}),
    "spline": ("y ~ x + s(z)", {}),
    "group": ("y ~ x + z + (1 | g)", {}),
    "slopes": ("y ~ x + z + (1 + x | g)", {}),
    "nested": ("y ~ x + z + (1 | h/c)", {}),
    "crossed": ("y ~ x + s(z) + (1 | g) + (1 | h)", {"offset": "o"}),
    "absorbed": ("y ~ x + z", {"absorb": ["g", "h"], "cluster": "g"}),
    "robust": ("y ~ x + z + c", {"covariance": "HC1", "weight": "w", "weight_kind": "counts"}),
    "lasso": ("y ~ x + z + c", {"model": bl.Lasso(0.01), "offset": "o"}),
    "by group": ("y ~ x + z", {"model": bl.PerGroup(bl.BayesianRegression()), "groups": "c"}),
}


@pytest.mark.parametrize(("family", "link"), PAIRS)
@given(seed=st.integers(0, 999), precision=st.sampled_from([0, 3.0]), d=st.integers(1, 9))
def test_the_reference_has_the_same_fit(family, link, seed, precision, d):
    rng = np.random.default_rng(seed)
    X, offset, counts = rng.normal(size=(400, d)), rng.uniform(0, 0.3, 400), rng.integers(0, 3, 400)
    y = draw(rng, family, X @ rng.uniform(-0.6, 0.6, d) / d**0.5 + offset, link)
    model = bl.BayesianRegression(precision, family=family, link=link, noise="constant")
    model.fit(X, y, counts, offset=offset)
    shape, dispersion = shape_of(model), model.dispersion_
    expected, covariance = reference.fit(
        X, y, family, link, offset=offset, weights=counts, precision=precision * dispersion,
        shape=shape,
    )  # fmt: skip
    close(parameters(model), expected, 1e-6)
    close(model.posterior_.covariance, dispersion * covariance, 1e-5)
    means = reference.LINKS[link].mean(expected[0] + X @ expected[1:] + offset)
    close(model.predict(X, offset=offset), means, 1e-6)
    close(model.deviance_, counts @ reference.deviances(family, y, means, shape), 1e-7)


def test_the_reference_gives_the_odds_ratio_of_a_table():
    X, y = np.array([[0.0], [0], [1], [1]]), np.array([0.0, 1, 0, 1])
    counts = np.array([30, 10, 15, 25])
    found, covariance = reference.fit(X, y, "binomial", "logit", weights=counts)
    close(found, np.log([10 / 30, 25 * 30 / (15 * 10)]))
    close(covariance[1, 1], (1 / counts).sum())


@each_family
@pytest.mark.parametrize("terms", TERMS)
def test_every_term_takes_every_family_from_every_source(rng, family, terms, tmp_path):
    formula, options = TERMS[terms]
    rows = table(rng, family, 900, bend=0.4, spread=0.5).sort_values("y", ignore_index=True)
    options = options | {"family": family}
    model = bl.fit(formula, rows, **options)
    expected = model.predict(rows)
    assert model.score(rows) > 0.02
    assert family in str(model.summary())

    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=250)
    pieces = [rows[first : first + 300] for first in (0, 300, 600)]
    sources = [tmp_path / "rows.parquet"]
    if family in ("binomial", "negative-binomial"):  # Dask takes a while over each pass
        sources.append(dd.from_pandas(rows, npartitions=3))
    if "s(z)" not in formula:  # its knots need a pass of their own
        sources.append(iter(pieces))
    for source in sources:
        close(bl.fit(formula, source, **options).predict(rows), expected, 2e-4)

    bl.save(model, tmp_path / "model")
    for copy in (bl.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(rows), expected)
        assert str(copy.summary()) == str(model.summary())
    if terms != "lasso":
        lower, upper = model.predict_interval(rows, include_noise=False)
        assert ((lower < expected) & (expected < upper)).all()
    if terms != "lasso" and family != "binomial":
        lower, upper = model.predict_interval(rows)
        assert 0.87 < np.mean((lower <= rows.y) & (rows.y <= upper)) < 0.995


@each_family
def test_sparse_rows_give_the_dense_fit(rng, family):
    X = sparse.random(800, 12, 0.3, "csr", random_state=1)
    y = draw(rng, family, X @ rng.normal(size=12))
    fits = [bl.BayesianRegression(family=family).fit(rows, y) for rows in (X, X.toarray())]
    close(fits[0].predict(X), fits[1].predict(X), 1e-5)
    close(fits[0].stderr_, fits[1].stderr_, 1e-4)


@each_family
def test_absorbing_a_factor_is_fitting_its_indicators(rng, family):
    rows = table(rng, family, spread=0.4)
    for errors in ({}, {"cluster": "h"}):
        options = {"family": family, **TEXTBOOK, **errors}
        absorbed = bl.fit("y ~ x + z", rows, absorb="g", **options)
        spelt = bl.fit("y ~ x + z + C(g)", rows, **options)
        close(absorbed.coef_, spelt.coef_[:2], 1e-5)
        close(absorbed.stderr_, spelt.stderr_[:2], 1e-4)
        close(absorbed.deviance_, spelt.deviance_, 1e-5)


@pytest.mark.parametrize("terms", ["x + c", "x + (1 | g)", "x + (1 | g) + (1 | h)"])
def test_trials_and_counts_are_repeated_rows(rng, terms):
    rows = table(rng, "binomial", 2000, spread=0.6).assign(x=lambda t: t.x.round())
    keys = ["x", "c", "g", "h"]
    whole = bl.fit(f"y ~ {terms}", rows, **TEXTBOOK)
    cells = rows.groupby(keys, as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    counted = rows.groupby([*keys, "y"], as_index=False).size()
    for model in (
        bl.fit(f"y ~ {terms}", cells, family="binomial", trials="n", **TEXTBOOK),
        bl.fit(f"y ~ {terms}", counted, weight="size", **TEXTBOOK),
    ):
        close(model.predict(rows), whole.predict(rows), 1e-5)
        close(model.stderr_, whole.stderr_, 1e-3)


def test_a_gaussian_offset_is_taken_from_the_target(rng):
    rows = table(rng, "gamma")
    for model, options in [
        (bl.LeastSquares(), {}),
        (bl.Lasso(0.01), {}),
        (bl.LassoCV(), {}),
        (bl.PerGroup(bl.BayesianRegression()), {"groups": "c"}),
    ]:
        with_offset = bl.fit("y ~ x + offset(o)", rows, model, **options)
        moved = bl.fit("I(y - o) ~ x", rows, model, **options)
        close(pickle.loads(pickle.dumps(with_offset)).predict(rows), moved.predict(rows) + rows.o)


def test_the_log_likelihoods_are_scipys(rng):
    X = rng.normal(size=(500, 2))
    for family in ("binomial", "poisson", "negative-binomial"):
        y = draw(rng, family, X[:, 0])
        model = bl.BayesianRegression(0, family=family).fit(X, y)
        means, theta = model.predict(X), shape_of(model)
        laws = {
            "binomial": stats.bernoulli(means),
            "poisson": stats.poisson(means),
            "negative-binomial": stats.nbinom(theta, theta / (theta + means)),
        }
        close(model.log_likelihood_, laws[family].logpmf(y).sum(), 1e-9)


def test_small_binary_groups_are_integrated_exactly(rng):
    groups, X = np.repeat(np.arange(300), 3), rng.normal(size=(900, 1))
    y = draw(rng, "binomial", X[:, 0] + 1.5 * rng.normal(size=300)[groups])
    model = bl.HierarchicalRegression(family="binomial", method="ml").fit(X, y, groups=groups)
    expected, deviation, log_likelihood = reference.integrated_logistic(X, y, groups)
    close(parameters(model), expected, 1e-4)
    close(model.group_covariance_["group"].item() ** 0.5, deviation, 1e-4)
    close(model.log_likelihood_, log_likelihood, 1e-6)


def test_a_new_group_gets_the_mean_over_the_groups(rng):
    rows = table(rng, "poisson", spread=0.6)
    model = bl.fit("y ~ x + (1 | g)", rows, family="poisson")
    variance = model.group_covariance_["g"].item()
    close(model.predict({"x": [0.0], "g": [-1]}), [np.exp(model.intercept_ + variance / 2)], 1e-6)
    line = model.posterior_for(3)
    close(line.predict({"x": [1.0]}), model.predict({"x": [1.0], "g": [3]}))


@each_family
def test_each_group_has_the_fit_of_its_own_rows(rng, family):
    rows, columns = table(rng, family), ["x", "z", "o"]
    template = bl.BayesianRegression(family=family)
    each = bl.PerGroup(template).fit(rows[[*columns, "c"]], rows.y, groups="c", offset="o")
    forecast = each.forecast(rows)
    for place, (key, own) in enumerate(rows.groupby("c")):
        alone = template.fit(own[columns], own.y, offset="o")
        close(each.coef_[place], alone.coef_)
        close(each.stderr_[place], alone.stderr_)
        close(each[key].predict(own), alone.predict(own))
        close(forecast.upper[own.index], alone.forecast(own).upper)


def test_a_group_with_one_outcome_does_not_stop_the_others(rng):
    rows = table(rng, "binomial")
    rows.loc[rows.c == "a", "y"] = 0
    each = bl.PerGroup(bl.BayesianRegression(family="binomial"))
    with pytest.warns(bl.BayeslinWarning, match="only one class"):
        each.fit(rows[["x", "c"]], rows.y, groups="c")
    assert each.status_.tolist() == ["refused", "ok", "ok"]
    assert np.isnan(each.predict(rows)).tolist() == (rows.c == "a").tolist()


def test_the_number_of_threads_changes_no_bit(rng, threads):
    rows = table(rng, "binomial", 60_000, spread=0.5, n_groups=3000)
    for formula in ("y ~ x + s(z) + c", "y ~ x + (1 | g)"):
        found = []
        for count in (1, 3):
            threads(count)
            found.append(bl.fit(formula, rows).predict(rows[:100]))
        np.testing.assert_array_equal(*found)


def test_a_large_file_takes_at_most_four_passes(rng, tmp_path):
    rows = table(rng, "binomial", 400_000)
    rows.to_parquet(tmp_path / "rows.parquet")
    model = bl.fit("y ~ x + z + c", tmp_path / "rows.parquet")
    assert model.n_passes_ <= 4
    close(model.predict(rows), bl.fit("y ~ x + z + c", rows).predict(rows), 1e-5)


def test_a_prior_for_each_feature_removes_idle_ones(rng):
    X = rng.normal(size=(3000, 12))
    y = draw(rng, "binomial", X[:, 0] - X[:, 1])
    model = bl.BayesianRegression("ard", family="binomial").fit(X, y)
    close(model.coef_[:2], [1, -1], 0.1)
    assert np.count_nonzero(model.coef_[2:]) < 7
