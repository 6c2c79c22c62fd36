"""Every batch model answers through one Fit, so each question is tested across all of them."""

import pickle
import stat

import numpy as np
import pandas as pd
import pytest
from helpers import close
from sklearn import clone, config_context
from sklearn.model_selection import GroupKFold, cross_val_score

import bayeslin as bl

MODELS = {
    "bayes": (bl.BayesianRegression(), {}),
    "least squares": (bl.LeastSquares(), {}),
    "absorbed": (bl.LeastSquares(), {"absorb": "shop"}),
    "mixed": (bl.HierarchicalRegression(), {"groups": "shop"}),
    "average": (bl.ModelAverage(), {}),
    "ridge": (bl.Ridge(), {}),
    "lasso": (bl.Lasso(0.01), {}),
    "per group": (bl.PerGroup(bl.LeastSquares()), {"groups": "shop"}),
    "conformal": (bl.Conformal(bl.Ridge()), {}),
    "conformal mixed": (bl.Conformal(bl.HierarchicalRegression()), {"groups": "shop"}),
}


@pytest.fixture
def rows(rng):
    shop = np.arange(240) % 6
    X = pd.DataFrame({"a": rng.normal(size=240), "b": rng.normal(size=240), "shop": shop})
    return X, 2 * X.a - X.b + shop + rng.normal(size=240)


def dropping(model):
    params = model.get_params()
    return clone(model).set_params(**{key: "drop" for key in params if key.endswith("missing")})


@pytest.mark.parametrize("name", MODELS)
def test_a_summary_counts_the_dropped_rows(name, rows, tmp_path):
    (model, roles), (X, y) = MODELS[name], rows
    assert "Dropped" not in str(dropping(model).fit(X, y, **roles).summary())
    fitted = dropping(model).fit(X.assign(a=X.a.mask(X.index < 3)), y, **roles)
    bl.save(fitted, tmp_path / "model.npz")
    for each in (fitted, bl.load(tmp_path / "model.npz")):
        assert "Dropped 3 rows with a missing value" in str(each.summary())


@pytest.mark.parametrize("name", MODELS)
def test_a_forecast_refuses_by_name_the_roles_that_the_fit_lacks(name, rows):
    (model, roles), (X, y) = MODELS[name], rows
    fitted = clone(model).fit(X, y, **roles)
    for role in ("groups", "absorb"):
        if role in roles:
            close(fitted.predict(X[["a", "b"]], **{role: X.shop}), fitted.predict(X))
        else:
            with pytest.raises(ValueError, match=f"fitted without {role}"):
                fitted.predict(X, **{role: X.shop})


@pytest.mark.parametrize("role", ["noise_scale", "groups", "absorb", "cluster"])
def test_a_fit_refuses_by_name_the_roles_that_it_cannot_use(role, rows):
    X, y = rows
    with pytest.raises(TypeError, match=f"LMS takes no {role}. Use "):
        bl.LMS().fit(X, y, **{role: "shop"})
    with pytest.raises(TypeError, match=f"LMS takes no {role}. Use "):
        bl.LMS().fit_source(X.assign(y=y), "y", **{role: "shop"})


@pytest.mark.parametrize("name", ["ridge", "conformal"])
def test_a_std_is_refused_where_there_is_none(name, rows):
    fitted = clone(MODELS[name][0]).fit(*rows)
    with pytest.raises(TypeError, match="no standard deviation"):
        fitted.predict(rows[0], return_std=True)


@pytest.mark.parametrize("name", ["bayes", "least squares", "absorbed", "mixed", "average"])
def test_contrasts_noise_and_forecasts_agree(name, rows):
    (model, roles), (X, y) = MODELS[name], rows
    fitted = clone(model).fit(X, y, **roles)
    contrast = fitted.contrast({"b": 2})
    close([contrast.estimate, contrast.std], [2 * fitted.coef_[1], 2 * fitted.stderr_[1]])
    close(fitted.predict_noise(X) ** 2, np.full(240, fitted.noise_variance_))
    line, scaled = fitted.forecast(X, include_noise=False), fitted.forecast(X, noise_scale=3.0)
    close(scaled.std**2, line.std**2 + 9 * fitted.noise_variance_)


def test_routing_gives_conformal_only_what_its_model_takes(rows):
    X, y = rows
    table, shop, folds = X[["a", "b"]].to_numpy(), X.shop.to_numpy(), GroupKFold(3)
    expected = cross_val_score(bl.Ridge(), table, y, cv=folds, groups=shop)
    with config_context(enable_metadata_routing=True):
        found = cross_val_score(
            bl.Conformal(bl.Ridge()), table, y, cv=folds, params={"groups": shop}
        )
    close(found, expected)
    request = bl.Conformal(bl.HierarchicalRegression()).get_metadata_routing()
    assert request.consumes("fit", ["groups", "absorb"]) == {"groups"}


class Newer(bl.Ridge):
    def __init__(self, alpha=1.0):
        super().__init__(alpha)


def test_a_subclass_that_was_pickled_before_an_argument_existed_takes_its_default(rows):
    model = Newer().fit(*rows)
    expected = model.predict(rows[0])
    del model.unseen, model.missing
    close(pickle.loads(pickle.dumps(model)).predict(rows[0]), expected)


@pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")
def test_a_file_is_private_if_rows_can_be_read_from_it(rows, tmp_path):
    X, y = rows
    lonely = X.assign(shop=np.r_[99, X.shop[1:]])

    def is_private(obj):
        (path := tmp_path / "saved.npz").touch()
        path.chmod(0o644)
        bl.save(obj, path)
        return stat.S_IMODE(path.stat().st_mode) == 0o600

    for few, table in ((False, X), (True, X[:3])):
        assert is_private(bl.Moments().update(table, y[: len(table)])) == few
        assert is_private(bl.Ridge().partial_fit(table, y[: len(table)])) == few
        assert is_private(bl.BayesianRegression().fit(table, y[: len(table)]).posterior_) == few
    for few, table in ((False, X), (True, lonely)):
        assert is_private(bl.GroupedMoments().update(table, y, "shop")) == few
        assert is_private(bl.PerGroup(bl.Ridge()).fit(table, y, groups="shop")) == few
        assert is_private(bl.LeastSquares().fit(table, y, absorb="shop")) == few
    assert is_private(bl.ActiveLearner(X))


def test_the_band_of_a_plot_is_the_models_own_interval(rows):
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    (X, y), grid = rows, np.linspace(-2, 2, 5)
    for model in (bl.Conformal(bl.Ridge()), bl.ModelAverage()):
        model.fit(X[["a"]], y)
        ax = bl.plot.predictive(model, grid, n_draws=0, ax=Figure().subplots())
        heights = ax.collections[0].get_paths()[0].vertices[:, 1]
        close(np.unique(heights), np.unique(model.predict_interval(grid[:, None])))


def test_evidences_are_compared_only_under_the_same_flat_priors(rows):
    frame = rows[0].assign(y=rows[1])
    formulas = {"both": "y ~ a + b + (1 | shop)", "one": "y ~ a + (1 | shop)", "flat": "y ~ a + b"}
    fits = {name: bl.fit(text, frame, prior_precision=1.0) for name, text in formulas.items()}
    assert bl.compare(fits).best == "both"
    within = {text: bl.fit(text, frame, absorb="shop") for text in ("y ~ a", "y ~ a + b")}
    assert bl.compare(within).best == "y ~ a + b"
    with pytest.raises(ValueError, match="must absorb the same factors"):
        bl.compare(within | {"flat": fits["flat"]})
