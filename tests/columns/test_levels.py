"""Which levels are made, and the warning for those that look like one."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close, snapshot

import bayeslin as bl


def table_of(levels, **others):
    return pd.DataFrame({"c": levels, "y": np.arange(float(len(levels))), **others})


def lazy(table):
    return dd.from_pandas(table, len(table))


def names(moments):
    return bl.Ridge().fit_moments(moments).coef_names_.tolist()


def saved(table, path):
    getattr(table, f"to_{path.name}")(path, index=False)
    return path


ROUTES = {
    "fit": lambda t, _: bl.LeastSquares().fit(t[["c"]], t["y"]),
    "cross-validated": lambda t, _: bl.LassoCV(cv=2, alphas=[0.1]).fit(t[["c"]], t["y"]),
    "categorical": lambda t, _: bl.Moments().update(t[["c"]].astype("category"), t["y"]),
    "polars": lambda t, _: bl.Ridge().partial_fit(pl.from_pandas(t[["c"]]), t["y"]),
    "stream": lambda t, _: bl.OnlineRegression().run(pa.table(t[["c"]]), t["y"]),
    "pool": lambda t, _: bl.ActiveLearner(t),
    "blocks": lambda t, _: bl.scan((t[i : i + 1] for i in range(len(t))), "y"),
    "fit_source": lambda t, _: bl.LeastSquares().fit_source(t, "y"),
    "folds": lambda t, _: bl.scan_folds(t, "y", 3),
    "csv": lambda t, folder: bl.scan(saved(t, folder / "csv"), "y"),
    "parquet": lambda t, folder: bl.scan(saved(t, folder / "parquet"), "y"),
    "dask.scan": lambda t, _: bl.dask.scan(lazy(t), "y"),
    "dask.moments": lambda t, _: bl.dask.moments(lazy(t)[["c"]], lazy(t)["y"]),
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_spellings_of_one_level_are_named_once(route, tmp_path):
    with pytest.warns(bl.BayeslinWarning) as caught:
        route(table_of(["Bath", "York", "BATH", "Bath."] * 3), tmp_path)
    assert [warning.filename for warning in caught] == [__file__]
    assert ": 'BATH', 'Bath', 'Bath.' in column 'c'. " in str(caught[0].message)


def test_only_a_new_spelling_warns():
    first, second = table_of(["Bath", "York"]), table_of(["BATH", "Ely"])
    model = bl.Ridge().fit(first[["c"]], first["y"])
    before = snapshot(model)
    with pytest.raises(bl.BayeslinWarning, match="'BATH', 'Bath'"):
        model.partial_fit(second[["c"]], second["y"])
    assert snapshot(model) == before
    with pytest.warns(bl.BayeslinWarning, match="'BATH', 'Bath'"):
        both = bl.scan(first, "y") + bl.scan(second, "y")
    both += bl.scan(table_of(["Leeds"]), "y")
    model.fit_moments(both).partial_fit(pd.DataFrame({"c": ["BATH", "Hull"]}), [1, 2])
    assert model.predict(second).shape == (2,)


@pytest.mark.parametrize(
    "levels",
    [
        ("St. Albans", "St Albans"),
        ("New York", "new-york"),
        ("U.S.A.", "USA"),
        ("Bath", "'Bath'"),
        ("Zürich", "Zurich"),
        ("Straße", "STRASSE"),
        ("Москва", "МОСКВА"),
        ("King's Lynn", "King’s Lynn"),
        ("Zone  1", "zone 1"),
        ("m", "M"),
    ],
)
def test_other_spellings(levels):
    with pytest.warns(bl.BayeslinWarning, match="give them one spelling"):
        assert bl.scan(table_of(levels), "y").n_features == 2


@pytest.mark.parametrize(
    "levels",
    [
        ("A+", "A-", "A"),
        ("C", "C++", "C#"),
        ("1.5", "15", "-15", "1-5"),
        ("v1.5", "v15", "v1.15", "v11.5"),
        ("<50K", ">50K", "50K"),
        (".", "!", "-"),
        (".5 mg", "5 mg"),
        ("si", "sí"),
        ("かき", "かぎ"),
    ],
)
def test_levels_that_mean_different_things_pass_quietly(levels):
    table = table_of(levels).astype({"c": "category"})
    assert bl.scan(table, "y").n_features == len(levels)


@pytest.fixture
def weighted():
    return table_of(list("abbcc"), w=[0.0, 1, 1, 1, 1])


def test_a_row_of_weight_zero_makes_no_level(weighted, tmp_path):
    rows = weighted[["c"]], weighted["y"], weighted["w"]
    stepped, moments = bl.LeastSquares(), bl.Moments()
    for i in range(5):
        stepped.partial_fit(*(part[i : i + 1] for part in rows))
        moments.update(*(part[i : i + 1] for part in rows))
    frame = lazy(weighted)
    sources = weighted, [weighted[:1], weighted[1:]], saved(weighted, tmp_path / "csv")
    summaries = [
        moments,
        *(bl.scan(source, "y", weight="w") for source in sources),
        sum(bl.scan_folds(weighted, "y", 2, weight="w")),
        bl.dask.scan(frame, "y", weight="w"),
        bl.dask.moments(frame[["c"]], frame["y"], frame["w"]),
    ]
    models = [bl.LeastSquares().fit(*rows), stepped]
    models += [bl.LeastSquares().fit_source(source, "y", weight="w") for source in sources]
    for model in models + [bl.LeastSquares().fit_moments(summary) for summary in summaries]:
        assert model.coef_names_.tolist() == ["c=c"]
        close([model.coef_[0], model.stderr_[0]], [2, 0.5**0.5])


@pytest.mark.parametrize("kind", [bl.LeastSquares, bl.BayesianRegression, bl.Lasso, bl.LMS])
def test_a_score_passes_over_the_level_of_a_row_of_weight_zero(weighted, kind):
    X, y, w = weighted[["c"]], weighted["y"], weighted["w"]
    model = kind().fit(X, y, w)
    assert model.score(X, y, w) == pytest.approx(model.score(X[1:], y[1:]), abs=1e-12)
    other = X.replace("a", "z")
    assert model.score(other, y, w) == model.score(X, y, w)
    with pytest.raises(ValueError, match="level 'z' at row 0"):
        model.score(other, y, 1 - w)


def test_streams_pass_over_the_level_of_a_row_of_weight_zero(weighted):
    online, expected = bl.OnlineRegression(alpha=1.0), bl.OnlineRegression(alpha=1.0)
    expected.run(weighted[["c"]][1:], weighted["y"][1:])
    online.run(weighted[["c"]][1:], weighted["y"][1:])
    close(online.run(weighted[:1], [9.0], [0]).mean, [expected.intercept_])
    close(online.update({"c": "z"}, 9.0, weight=0)[0], expected.intercept_)
    assert online.coef_names_.tolist() == ["c=b", "c=c"]
    close(online.coef_, expected.coef_)
    with pytest.raises(ValueError, match="level 'z' at row 1"):
        online.run(table_of(["z", "z"]), [9.0, 9.0], [0, 1])


def test_a_row_of_weight_zero_counts_for_no_check_of_levels():
    table = table_of(["Bath", "York", "BATH", "Ely"], w=[1, 1, 0, 0])
    assert names(bl.scan(table, "y", weight="w", max_levels=2)) == ["c=Bath", "c=York"]


@pytest.mark.parametrize("precise", [False, True])
def test_moments_of_no_weight_can_be_saved_and_continued(weighted, tmp_path, precise):
    for moments in (
        bl.Moments(precise).update(weighted[["c"]], weighted["y"], 0),
        bl.scan(weighted.assign(w=0), "y", weight="w", precise=precise),
    ):
        assert moments.n_rows == 5
        bl.save(moments, tmp_path / "none.npz")
        loaded = bl.load(tmp_path / "none.npz")
        with pytest.raises(ValueError, match="weight"):
            bl.LeastSquares().fit_moments(loaded)
        assert names(loaded.update(weighted[["c"]][1:], weighted["y"][1:])) == ["c=b", "c=c"]
