"""Formulas in streams, which take only the terms that learn nothing from the rows."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin._cli import main

FORMULA, LEVELS = "log(y) ~ sqrt(x) + b + c * z", {"c": ["no", "yes"]}


def new_stream(**options):
    return bl.OnlineRegression(formula=FORMULA, levels=LEVELS, alpha=0.1, **options)


def test_a_stream_with_a_formula_is_one_on_its_design(shops, tmp_path):
    stream = new_stream(half_life=200)
    means = stream.run(shops[:590]).mean
    bl.save(stream, tmp_path / "s.npz")
    stream, rows = bl.load(tmp_path / "s.npz"), shops[590:].to_dict("records")
    last = [stream.update(row, np.log(row["y"]))[0] for row in rows]
    plain = bl.OnlineRegression(alpha=0.1, half_life=200)
    expected = plain.run(stream.formula_.design_matrix(shops), np.log(shops.y)).mean
    assert_allclose(np.r_[means, last], expected, atol=1e-10)
    with pytest.raises(TypeError, match="must have named columns"):
        stream.update(np.ones(len(stream.coef_)), 1.0)


def test_fit_runs_a_stream_with_the_levels_of_all_the_rows(shops):
    parts, model = [shops[:100], shops[100:]], bl.OnlineRegression()
    stream = bl.fit("log(y) ~ a + x:z - 1", parts, model, weight="m")
    batch = bl.fit("log(y) ~ a + x:z - 1", shops, bl.LeastSquares(), weight="m")
    assert_allclose(stream.coef_, batch.coef_, 1e-6)
    assert model.n_samples_ == 0


@pytest.mark.parametrize("term", ["center(x)", "scale(x)", "poly(x, 2)", "s(x)"])
def test_a_term_that_learns_is_refused_by_name(term, shops):
    for call in (
        lambda: bl.OnlineRegression(formula=f"y ~ z + {term}"),
        lambda: bl.fit(f"y ~ z + {term}", shops, bl.OnlineRegression()),
    ):
        with pytest.raises(ValueError, match="a stream") as caught:
            call()
        assert term in str(caught.value)


def test_what_a_stream_cannot_do_says_why(shops):
    with pytest.raises(ValueError, match="c needs its levels"):
        bl.OnlineRegression(formula=FORMULA).run(shops)
    with pytest.raises(ValueError, match="grow does not apply"):
        new_stream(grow=True)
    with pytest.raises(ValueError, match="variances of a group term"):
        bl.OnlineRegression(formula="y ~ x + (1 | a)")


def test_gaps_are_skipped_and_new_levels_are_typical(shops):
    odd = shops.copy()
    odd.loc[[0, 50], "x"], odd.loc[60, "c"], odd.loc[70, "y"] = np.nan, None, np.nan
    odd.loc[400, "b"] = "new"
    stream, clean = new_stream(missing="skip", unseen="average"), new_stream()
    means = np.concatenate([stream.run(part).mean for part in (odd[:1], odd[1:300], odd[300:])])
    assert np.flatnonzero(np.isnan(means)).tolist() == [0, 50, 60]
    clean.run(shops.drop([0, 50, 60, 70, 400]))
    assert_allclose(stream.coef_, clean.coef_)


def test_a_fit_goes_live_with_its_splines(shops):
    model = bl.fit("log(y) ~ s(x) + b * scale(z)", shops[::2], noise_variance=0.02)
    live = bl.OnlineRegression.from_posterior(model.posterior_)
    live.run(shops[1::2])
    assert_allclose(live.predict(shops), model.posterior_.update(shops[1::2], None).predict(shops))


def test_banks_and_conformal_take_a_stream_with_a_formula(shops):
    bank, alone = bl.OnlinePerGroup(new_stream()), new_stream()
    bank.run(shops, None, groups="a")
    alone.run(shops[shops.a == "r"])
    assert_allclose(bank["r"].coef_, alone.coef_)
    with pytest.raises(TypeError, match="must have named columns"):
        bank.update(np.ones(len(alone.coef_)), 1.0, group="r")
    live = bl.OnlineConformal(new_stream())
    live.run(shops, None)
    assert 0.85 < live.coverage_ < 0.95


def test_the_command_carries_a_formula_in_its_checkpoint(shops, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    shops[:300].to_csv("a.csv", index=False)
    shops[300:].to_csv("b.csv", index=False)
    options = ["--formula", FORMULA, "--levels", "c=no,yes", "--alpha", "0.1"]
    assert main(["stream", "a.csv", "--checkpoint", "s.npz", *options]) == 0
    capfd.readouterr()
    assert main(["stream", "b.csv", "--checkpoint", "s.npz"]) == 0
    means = pd.read_csv(io.StringIO(capfd.readouterr().out)).iloc[:, 1]
    assert_allclose(means, new_stream().run(shops).mean[300:], atol=1e-9)


def test_a_formula_with_no_features_needs_drift(shops):
    for text in ("y ~ 1", "y ~ 0", "y ~ x - x"):
        with pytest.raises(ValueError, match="a stream needs at least one"):
            bl.OnlineRegression(formula=text)
    online = bl.OnlineRegression(formula="y ~ . - x")
    with pytest.raises(ValueError, match="a stream needs at least one"):
        online.run(shops[["x", "y"]])
    with pytest.raises(ValueError, match="a stream needs at least one"):
        bl.OnlinePerGroup(online).predict(shops[["x", "y"]], groups=shops.m)
    level = bl.OnlineRegression(formula="y ~ 1", drift="auto").run(shops).mean
    assert (level == bl.OnlineRegression(drift="auto").run(None, shops.y).mean).all()


def test_a_name_beside_a_dot_must_be_a_column(shops):
    rows = shops[["x", "z", "a", "y"]]
    for text in ("y ~ . - zz", "y ~ . + log(zz)"):
        with pytest.raises(ValueError, match="no column 'zz'"):
            bl.OnlineRegression(formula=text).run(rows)
    bank = bl.OnlinePerGroup(bl.OnlineRegression(formula="y ~ . - a - z"))
    bank.run(rows, groups="a")
    assert list(bank.coef_names_) == ["x"]
