"""A formula's left side: worked out, never mistaken for its column, and undone."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl
from bayeslin._cli import main

FORMULA = "log(price) ~ area"
BARE = r"y holds the column 'price', but the model is of log\(price\)"


@pytest.fixture
def sales(rng):
    area = rng.uniform(1, 3, 200)
    price = np.exp(area + 0.1 * rng.normal(size=200))
    return pd.DataFrame({"area": area, "shop": np.arange(200) % 4, "price": price})


def test_the_bare_column_is_refused_as_y(sales):
    model, stream = bl.fit(FORMULA, sales), bl.OnlineRegression(formula=FORMULA)
    bank, row = bl.OnlinePerGroup(stream), sales.iloc[0].to_dict()
    for call in [
        lambda: model.score(sales, sales.price),
        lambda: model.leave_one_out(sales, sales.price.tolist()),
        lambda: model.partial_fit(sales, sales[["price"]]),
        lambda: model.posterior_.update(sales, sales.price),
        lambda: bl.diagnose(model, sales, sales.price),
        lambda: bl.plot.calibration(model, sales, sales.price),
        lambda: stream.run(sales, sales.price),
        lambda: stream.update(row, row["price"]),
        lambda: bank.update(row, row["price"], group=1),
    ]:
        with pytest.raises(ValueError, match=BARE):
            call()
    assert (stream.n_samples_, len(bank)) == (0, 0)
    assert model.score(sales, np.log(sales.price)) == model.score(sales) > 0.9
    assert model.leave_one_out(sales).mse == model.leave_one_out(sales, np.log(sales.price)).mse


def test_a_column_that_the_left_side_leaves_as_it_is_may_be_y(sales):
    sales["dear"] = (sales.price > 7) * 1
    for left in ("dear", "sqrt(dear)"):
        model = bl.fit(f"{left} ~ area", sales)
        assert model.score(sales, sales.dear) == model.score(sales)


def test_the_predict_command_says_what_it_predicts(sales, tmp_path, capfd):
    sales.to_csv(path := tmp_path / "sales.csv", index=False)
    bl.save(model := bl.fit(FORMULA, sales), tmp_path / "model.npz")

    def table(*options):
        assert main(["predict", str(tmp_path / "model.npz"), str(path), *options]) == 0
        return pd.read_csv(io.StringIO(capfd.readouterr().out))

    assert list(table()) == ["log(price)_mean", "log(price)_lower", "log(price)_upper"]
    found, expected = (
        table("--original-scale"),
        model.formula_.original_scale(model.forecast(sales)),
    )
    assert list(found) == ["median", "lower", "upper", "mean"]
    for name in found:
        assert_allclose(found[name], getattr(expected, name))


def test_a_forecast_can_be_undone_whole(sales):
    model = bl.fit("I(-log(price)) ~ area", sales)
    own = model.forecast(sales, 0.8)
    undone = model.formula_.original_scale(own)
    assert_allclose(
        [undone.median, undone.lower, undone.upper], np.exp([-own.mean, -own.upper, -own.lower])
    )
    assert undone.level == 0.8
    assert np.isnan(undone.std).all()


@pytest.mark.parametrize("by", [[], ["--by", "shop"]])
def test_the_stream_command_undoes_it(sales, by, tmp_path, capfd):
    sales.to_csv(path := tmp_path / "sales.csv", index=False)

    def table(*options):
        assert main(["stream", str(path), "--formula", FORMULA, *by, *options]) == 0
        return pd.read_csv(io.StringIO(capfd.readouterr().out), index_col="row")

    plain, undone = table(), table("--original-scale")
    assert list(undone) == ["median", "lower", "upper"]
    assert_allclose(undone, np.exp(plain.fillna({plain.columns[1]: -np.inf})))
    assert list(plain) == ["log(price)_mean", "log(price)_lower", "log(price)_upper"]
    assert main(["stream", str(path), "--target", "price", "--original-scale"]) == 1
    assert "is for a stream that has a formula" in capfd.readouterr().err


def test_a_finding_names_the_spline_and_no_second_logarithm(sales):
    sales["price"] *= np.exp(0.5 * np.sin(4.7 * (sales.area - 2)))
    report = str(bl.diagnose(bl.fit("log(price) ~ s(area, k=3)", sales), sales))
    assert "nonlinearity" in report
    assert "[" not in report
    assert "logarithm" not in report


def test_an_option_of_another_model_names_that_model(sales):
    with pytest.raises(TypeError, match=r"takes no absorb. Use BayesianRegression or LeastSquares"):
        bl.fit(FORMULA, sales, bl.Ridge(), absorb="shop")
    with pytest.raises(TypeError, match=r"takes no groups. Add a group term"):
        bl.fit(FORMULA, sales, groups="shop")
    with pytest.raises(TypeError, match="Give the formula to its OnlineRegression"):
        bl.fit(FORMULA, sales, bl.OnlinePerGroup())


def test_a_stream_that_skips_gaps_has_a_posterior_that_does(sales):
    sales.loc[3, "area"] = np.nan
    stream = bl.OnlineRegression(formula=FORMULA, missing="skip")
    stream.run(sales)
    assert_array_equal(np.isnan(stream.posterior_.predict(sales)), sales.area.isna())
    assert bl.diagnose(stream, sales).n_rows == 199


def test_residuals_can_be_drawn_along_a_splines_column(sales):
    from matplotlib.figure import Figure

    sales.loc[3, "area"] = np.nan
    model = bl.fit("log(price) ~ s(area)", sales, missing="drop")
    ax = bl.plot.residuals(model, sales, along="area", ax=Figure().subplots())
    assert_array_equal(ax.collections[0].get_offsets()[:, 0], sales.area.dropna())


def test_no_copy_is_fitted_without_its_formula(sales):
    from sklearn.base import clone
    from sklearn.model_selection import cross_val_score

    model, X = bl.fit("price ~ s(area)", sales), sales[["area"]]
    first, rest = np.arange(len(X) // 2), np.arange(len(X) // 2, len(X))
    by_hand = bl.fit("price ~ s(area)", sales.iloc[first]).score(
        X.iloc[rest], sales.price.iloc[rest]
    )
    assert_allclose(cross_val_score(model, X, sales.price, cv=[(first, rest)]), [by_hand])
    for call in [
        lambda: bl.Conformal(model).fit(X, sales.price),
        lambda: bl.PerGroup(model).fit(X, sales.price, groups=sales.shop),
    ]:
        with pytest.raises(TypeError, match=r"fitted with a formula, which .* would not see"):
            call()
    safe = bl.fit("price ~ s(area)", sales, bl.Conformal(model))
    assert_allclose(safe.predict(X), model.predict(X))
    assert clone(model.fit(X, sales.price)).get_params() == model.get_params()
