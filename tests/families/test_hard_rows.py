"""Rows that defeat Newton's method. Each gets a right answer, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from family_cases import FAMILIES, TEXTBOOK, draw, table
from helpers import close, parameters

import bayeslin as bl
from bayeslin.reference import families as reference


@pytest.mark.parametrize("n", [20, 400, 30_000])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separated_classes_are_finite_by_default_and_refused_under_a_flat_prior(rng, n, link):
    rows = pd.DataFrame({"dose": rng.normal(size=n), "age": rng.normal(size=n)})
    rows["y"] = rows.dose > 0.1
    model = bl.fit("y ~ dose + age", rows, family="binomial", link=link)
    assert np.isfinite([*parameters(model), *model.stderr_]).all()
    assert np.mean((model.predict(rows) > 0.5) == rows.y) > 0.89
    with pytest.raises(ValueError, match=r"separated.*dose"):
        bl.fit("y ~ dose + age", rows, family="binomial", link=link, prior_precision=0)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative-binomial", "tweedie"])
@pytest.mark.parametrize("groups", ["", " + (1 | g)", " + (1 | g) + (1 | h)"])
def test_a_level_with_no_events(rng, family, groups):
    rows = table(rng, family, 600, spread=0.4)
    rows.loc[rows.c == "c", "y"] = 0
    model = bl.fit(f"y ~ x + c{groups}", rows, family=family)
    assert 0 < model.predict(rows[rows.c == "c"]).mean() < 0.02
    assert model.contrast({"c=c": 1}).upper < 0
    with pytest.raises(ValueError, match=r"separated.*c=c"):
        bl.fit(f"y ~ x + c{groups}", rows, family=family, prior_precision=0)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_absorbed_levels_that_say_nothing_are_left_out_and_counted(rng, family):
    rows = table(rng, family)
    rows.loc[rows.g < 3, "y"] = 0
    model = bl.fit("y ~ x", rows, family=family, absorb="g", **TEXTBOOK)
    expected = bl.fit("y ~ x", rows[rows.g >= 3], family=family, absorb="g", **TEXTBOOK)
    close(model.coef_, expected.coef_, 1e-7)
    close(model.stderr_, expected.stderr_, 1e-6)
    assert f"Left out: {(rows.g < 3).sum()} rows" in str(model.summary())
    assert np.isnan(model.predict(rows)).tolist() == (rows.g < 3).tolist()
    close(model.score(rows), expected.score(rows[rows.g >= 3]), 1e-7)
    assert bl.diagnose(model, rows).n_rows == (rows.g >= 3).sum()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shift", [-300, 40, 1e6])
@pytest.mark.parametrize("groups", ["", " + (1 | g)"])
def test_a_huge_offset_moves_only_the_intercept(rng, family, shift, groups):
    rows = table(rng, family, 600, spread=0.4)
    plain = bl.fit(f"y ~ x + offset(o){groups}", rows, family=family)
    moved = bl.fit(f"y ~ x + offset(o){groups}", rows.assign(o=rows.o + shift), family=family)
    close([moved.intercept_ + shift, *moved.coef_], parameters(plain), 1e-4)


def test_exposures_that_span_twelve_powers_of_ten(rng):
    X, offset = rng.normal(size=(2000, 2)), rng.uniform(-12, 16, 2000)
    y = draw(rng, "poisson", X @ [0.5, -0.3] + offset)
    model = bl.BayesianRegression(family="poisson", **TEXTBOOK).fit(X, y, offset=offset)
    scores = reference.scores("poisson", "log", y, model.predict(X, scale="link", offset=offset))
    assert np.abs(X.T @ scores * model.stderr_).max() < 1e-4


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_one_event_in_a_hundred_thousand(rng, family):
    X = rng.normal(size=(1_500_000, 2))
    y = draw(rng, family, X[:, 0] - 12)
    order = np.argsort(y)
    model = bl.BayesianRegression(0, family=family).fit(X[order], y[order])
    scores = reference.scores(family, FAMILIES[family], y, model.predict(X, scale="link"))
    assert np.abs(np.c_[X, np.ones(len(y))].T @ scores).max() < 1e-3
    assert abs(model.coef_[0] - 1) < 3 * model.stderr_[0]


@pytest.mark.parametrize("family", ["poisson", "negative-binomial"])
@pytest.mark.parametrize("groups", ["", " + (1 | g)"])
def test_counts_of_a_billion(rng, family, groups):
    rows = table(rng, family)
    effects = 0.3 * rng.normal(size=30)[rows.g] * bool(groups)
    rows["y"] = draw(rng, family, (np.log(1e9) + 0.5 * rows.x + effects).to_numpy())
    model = bl.fit(f"y ~ x{groups}", rows, family=family)
    assert abs(model.coef_[0] - 0.5) < 4 * model.stderr_[0]
    assert model.stderr_[0] < (1e-6 if family == "poisson" else 0.03)


def test_a_negative_binomial_of_poisson_rows_is_poisson(rng):
    X = rng.normal(size=(500, 1))
    y = rng.binomial(6, 0.3 + 0.1 * np.tanh(X[:, 0]))
    fits = [
        bl.BayesianRegression(family=family, **TEXTBOOK).fit(X, y)
        for family in ("negative-binomial", "poisson")
    ]
    assert fits[0].theta_ > 1e5
    close(fits[0].coef_, fits[1].coef_, 1e-5)


@pytest.mark.parametrize(
    ("family", "value"), [("binomial", 2), ("poisson", -1), ("gamma", 0), ("tweedie", -0.5)]
)
def test_a_target_out_of_range_is_refused_by_its_row(rng, family, value, tmp_path):
    rows = table(rng, family, 300)
    rows.loc[217, "y"] = value
    for model in (bl.BayesianRegression(family=family), bl.Lasso(0.1, family=family)):
        with pytest.raises(ValueError, match=f"row 217.*{family} target must be"):
            model.fit(rows[["x"]], rows.y)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(ValueError, match=r"(line 219|row 217).*must be"):
        bl.fit("y ~ x", tmp_path / "rows.csv", family=family)


def test_calls_that_keep_only_moments_say_what_to_use(rng):
    X, y = rng.normal(size=(50, 2)), rng.poisson(2, 50)
    for model in (bl.BayesianRegression(family="poisson"), bl.Lasso(family="poisson")):
        with pytest.raises(ValueError, match="Use fit, or fit_source"):
            model.partial_fit(X, y)
        with pytest.raises(ValueError, match="Use fit, or fit_source"):
            model.fit_moments(bl.Moments().update(X, y))
    with pytest.raises(ValueError, match='family="binomial"'):
        bl.BayesianRegression().fit(X, np.where(y > 1, "yes", "no"))


@pytest.mark.parametrize("labels", [(False, True), (0, 1), ("no", "yes"), ("early", "late")])
def test_a_yes_or_no_is_recognised_in_every_source(rng, labels, tmp_path):
    rows = table(rng, "binomial", 600).sort_values("y", ascending=False)
    expected = bl.fit("y ~ x + c", rows, family="binomial").predict(rows)
    rows["y"] = np.array(labels)[rows.y.astype(int)]
    rows.to_csv(tmp_path / "rows.csv", index=False)
    pieces = [rows[first : first + 100] for first in range(0, 600, 100)]
    for source in (rows, tmp_path / "rows.csv", pieces, iter(pieces)):
        model = bl.fit("y ~ x + c", source)
        assert model.family == "binomial"
        close(model.predict(rows), expected, 1e-5)
        assert model.score(rows) > 0.02


def test_nothing_else_is_guessed(rng):
    rows = table(rng, "poisson", 600).sort_values("y")
    pieces = [rows[first : first + 100] for first in range(0, 600, 100)]
    expected = bl.fit("y ~ x", rows, family="gaussian").coef_
    for source in (rows, pieces, iter(pieces)):
        close(bl.fit("y ~ x", source).coef_, expected)
    assert bl.fit("y ~ x", rows[rows.y < 2], bl.BayesianRegression()).family == "gaussian"
