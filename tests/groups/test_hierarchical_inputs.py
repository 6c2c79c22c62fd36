"""HierarchicalRegression on frames, moments and files, and what it refuses or warns of."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import added_megabytes, close, snapshot
from mixed_designs import generate
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

import bayeslin as bl
from bayeslin._cli import main

FEATURES = ["price", "size", "kind"]


@pytest.fixture
def table(rng):
    """Sorted by kind from its last level down, so that a pass meets the first level last."""
    groups = {"shop": rng.integers(0, 25, 600), "week": rng.integers(0, 9, 600)}
    case = generate(rng, groups, {"shop": [0], "week": []}, d=2)
    kind = np.sort(rng.choice(["a", "b", "c"], 600))[::-1]
    return pd.DataFrame(
        {
            "price": case.X[:, 0],
            "size": case.X[:, 1] + 1e6,
            "kind": kind,
            "shop": [f"shop {code:02}" for code in groups["shop"]],
            "week": pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * groups["week"], unit="D"),
            "count": rng.integers(0, 3, 600) * (groups["shop"] != 3),
            "y": case.y + (kind == "b") * rng.normal(size=25)[groups["shop"]],
        }
    )


def fitted(table, groups="shop", varying=("price",), weights=None, **options):
    names = [groups] if isinstance(groups, str) else groups
    model = bl.HierarchicalRegression(varying, **options)
    return model.fit(table[FEATURES + names], table["y"], weights, groups=groups)


def same_fit(actual, expected, table, tol=1e-7):
    close(actual.log_likelihood_, expected.log_likelihood_)
    close(actual.coef_, expected.coef_, tol)
    close(actual.predict(table, True), expected.predict(table, True), tol)
    for name, keys in expected.group_keys_.items():
        assert actual.group_keys_[name].tolist() == keys.tolist()


def test_a_frame_gives_what_its_numbers_give(table):
    model = fitted(table, ["shop", "week"], {"shop": ["kind", "price"]})
    X = pd.get_dummies(table[FEATURES], drop_first=True, dtype=float).to_numpy()
    groups = {name: table[name].to_numpy() for name in ("week", "shop")}
    plain = bl.HierarchicalRegression({"shop": [2, 3, 0]}).fit(X, table["y"], groups=groups)
    close(model.predict(table, True), plain.predict(X, True, groups=groups), 1e-7)
    close(model.group_effects_["shop"], plain.group_effects_["shop"], 1e-6)
    assert model.group_effect_names_["shop"].tolist() == ["intercept", "kind=b", "kind=c", "price"]
    assert model.coef_names_.tolist() == ["price", "size", "kind=b", "kind=c"]
    assert model.feature_names_in_.tolist() == FEATURES
    assert model.group_keys_["week"][1] == np.datetime64("2024-01-08")
    close(model.predict(pl.from_pandas(table[:5])), model.predict(table)[:5], 1e-14)
    close(model.predict(table.iloc[4].to_dict()), model.predict(table)[4:5], 1e-14)
    assert model.forecast(table[:0]).lower.shape == (0,)


@pytest.mark.parametrize("precise", [False, True])
def test_merged_moments_give_the_fit_of_the_rows(table, precise):
    parts = [
        bl.GroupedMoments(precise).update(own[[*FEATURES, "shop"]], own["y"], "shop", own["count"])
        for own in (table[:200], table[200:])
    ]
    model = bl.HierarchicalRegression(["kind", "price"]).fit_moments(sum(parts))
    same_fit(model, fitted(table, "shop", ["kind", "price"], table["count"]), table)


def test_moments_name_their_factor_as_a_fit_does(table):
    X, y, model = table[["price"]], table["y"], bl.HierarchicalRegression()
    model.fit_moments(bl.GroupedMoments().update(X, y, table["shop"]))
    assert list(model.group_keys_) == ["group"]
    close(
        model.score(X, y, groups=table["shop"]),
        clone(model).fit(X, y, groups=table["shop"]).score(X, y, groups=table["shop"]),
    )
    model.fit_moments(
        bl.GroupedMoments().update(table[["price", "shop", "kind"]], y, ["shop", "kind"])
    )
    assert model.group_keys_["shop:kind"][1] == ("shop 00", "b")
    close(
        model.posterior_for(("shop 00", "b")).predict(X[:1]),
        model.predict(X[:1].assign(shop="shop 00", kind="b")),
    )


@pytest.mark.parametrize("groups", ["shop", ["shop", "week"]])
@pytest.mark.parametrize("precise", [False, True])
def test_a_source_is_read_once_while_its_levels_and_keys_grow(table, groups, precise):
    blocks = (table[first : first + 70] for first in range(0, 600, 70))
    varying = {"shop": ["kind", "price"]}
    model = bl.HierarchicalRegression(varying).fit_source(
        blocks, "y", features=FEATURES, groups=groups, weight="count", precise=precise
    )
    same_fit(model, fitted(table, groups, varying, table["count"]), table)


def test_a_file_with_gaps(table, tmp_path):
    table.loc[3, "shop"], table.loc[8, "price"] = None, np.nan
    table.to_csv(tmp_path / "sales.csv", index=False)
    model = bl.HierarchicalRegression(["price"], missing="drop")
    model.fit_source(tmp_path / "sales.csv", "y", features=FEATURES, groups="shop")
    in_memory, whole = fitted(table, missing="drop"), table.dropna()
    for own in model, in_memory:
        same_fit(own, fitted(whole), whole)
        assert own.n_dropped_ == 2
        assert np.flatnonzero(np.isnan(own.forecast(table).upper)).tolist() == [3, 8]


def test_inner_keys_that_repeat_are_joined_with_the_outer(table):
    X, y, groups = table[["price", "shop", "kind"]], table["y"], ["shop", ("shop", "kind")]
    model = bl.HierarchicalRegression().fit(X, y, groups=groups)
    spelt = {"shop": table["shop"], "inner": table["shop"] + table["kind"]}
    plain = bl.HierarchicalRegression().fit(X[["price"]], y, groups=spelt)
    assert list(model.group_keys_) == ["shop", "shop:kind"]
    close(model.predict(X, True), plain.predict(X, True, groups=spelt), 1e-9)
    same_fit(clone(model).fit_source(X.assign(y=y), "y", groups=groups), model, table)


def test_a_new_level_of_a_feature_may_be_typical(table):
    model, row = fitted(table), {"price": 1.0, "size": 1e6, "shop": "shop 01"}
    with pytest.raises(ValueError, match="'z'"):
        model.predict(row | {"kind": "z"})
    each = model.predict([row | {"kind": kind} for kind in table["kind"]])
    close(model.set_params(unseen="average").predict(row | {"kind": "z"}), [each.mean()])


def test_it_cross_validates_and_saves(table, tmp_path):
    folds, X = KFold(3, shuffle=True, random_state=0), table[[*FEATURES, "shop"]]
    pooled = cross_val_score(bl.LeastSquares(), X[FEATURES], table["y"], cv=folds)
    model = bl.HierarchicalRegression(["price"])
    scores = cross_val_score(model, X, table["y"], cv=folds, params={"groups": "shop"})
    assert (scores > pooled + 0.1).all()
    model = fitted(table, ["week", "shop"], {"shop": ["price"]})
    bl.save([model, model.posterior_for({"shop": "shop 01"})], tmp_path / "model.npz")
    loaded, line = bl.load(tmp_path / "model.npz")
    same_fit(loaded, model, table, 0)
    assert repr(loaded.summary()) == repr(model.summary())
    close(line.covariance, model.posterior_for({"shop": "shop 01"}).covariance, 0)


def test_a_feature_of_the_groups_rests_on_their_number(table):
    table["size"] = table["shop"].str[-2:].astype(float) ** 2
    dofs = fitted(table, ["shop", "week"], ()).summary().to_frame()["dof"]
    assert 22 < dofs["size"] < 23  # 25 shops, less the intercept and this feature
    assert dofs[["price", "kind=b", "kind=c"]].between(560, 595).all()


@pytest.mark.parametrize(
    ("flags", "options", "groups"),
    [
        ("--features price,size --groups shop --varying price", {"varying": ["price"]}, "shop"),
        ("--features price --groups shop,shop:kind", {}, ["shop", ("shop", "kind")]),
        (
            "--features price --groups week,shop --varying shop=price --method ml --diagonal",
            {"varying": {"shop": ["price"]}, "method": "ml", "covariance": "diagonal"},
            ["week", "shop"],
        ),
        ("--groups shop", {}, "shop"),
    ],
)
def test_the_command_line(table, tmp_path, monkeypatch, capsys, flags, options, groups):
    monkeypatch.chdir(tmp_path)
    table["shop"] = table["shop"].str[-2:].replace("00", "HQ")  # text that looks like numbers
    features = flags.split()[1].split(",") if "--features" in flags else []
    (table if features else table[["shop", "y"]]).to_csv("sales.csv", index=False)
    assert main(f"fit sales.csv --target y --categorical shop -o model.npz {flags}".split()) == 0
    model = bl.HierarchicalRegression(**options)
    model.fit_source(table, "y", features=features, groups=groups)
    assert capsys.readouterr().out.strip() == model.summary().to_string()

    new = table[:6].assign(shop=["01", "1", "02", "99", "03", "04"])
    new.to_csv("new.csv", index=False)
    assert main(["predict", "model.npz", "new.csv", "-o", "out.csv"]) == 0
    expected = np.c_[model.predict(new), np.transpose(model.predict_interval(new))]
    close(pd.read_csv("out.csv").to_numpy(), expected, 1e-7)
    assert main(["score", "model.npz", "sales.csv"]) == 0
    assert f"{model.score(table, table['y']):.6g}" in capsys.readouterr().out
    assert main(["fit", "sales.csv", "--target", "y", "--model", "ridge", "--groups", "shop"]) == 1
    assert "--groups does not apply" in capsys.readouterr().err


def test_the_command_line_predicts_for_a_model_of_arrays(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, groups = table[["price"]].to_numpy(), table["shop"].to_numpy()
    bl.save(model := bl.HierarchicalRegression([0]).fit(X, table["y"], groups=groups), "model.npz")
    pd.DataFrame({"group": groups, "x": X[:, 0]}).to_csv("new.csv", index=False)
    assert main(["predict", "model.npz", "new.csv", "-o", "out.csv"]) == 0
    close(pd.read_csv("out.csv")["mean"], model.predict(X, groups=groups))


N = 24
CODES = np.arange(N) % 4
GAP = np.where(np.arange(N) == 5, np.nan, 1.0)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"groups": None}, "groups must be given"),
        ({}, {"groups": {}}, "groups has no factor"),
        ({}, {"groups": CODES[1:]}, "X has 24 rows, but group has 23"),
        ({}, {"groups": CODES * GAP}, "group has a missing key at row 5"),
        ({}, {"groups": "shop"}, "X has no column names"),
        ({}, {"groups": CODES * 0}, "one group only"),
        ({}, {"sample_weight": CODES == 1}, "one group only"),
        ({}, {"groups": np.arange(N)}, "24 groups for 24 rows"),
        ({"weight_kind": "counts"}, {"sample_weight": np.full(N, 1 / N)}, "Counts are rows"),
        (
            {},
            {"groups": {"a": CODES, "b": 9 - CODES}},
            "'a' and 'b' group the rows in the same way",
        ),
        ({}, {"sample_weight": np.zeros(N)}, "every weight is zero"),
        ({}, {"sample_weight": CODES - 1}, "sample_weight .*negative.* row 0"),
        ({}, {"y": GAP}, "y .*NaN.* row 5"),
        ({}, {"y": np.ones((N, 2))}, "y has 2 targets"),
        ({}, {"X": np.c_[GAP, CODES]}, "X .*NaN.* row 5, column 0"),
        ({}, {"X": np.c_[CODES * 1e200]}, "row 1, column 0"),
        ({}, {"X": np.c_[np.arange(N) * 1e-170]}, "'x0' varies by too little"),
        ({}, {"X": np.eye(N)}, "24 rows for 24 fixed effects"),
        ({"varying": [1]}, {"X": np.c_[np.arange(N), np.ones(N)]}, "slope of 'x1' cannot vary"),
        ({"varying": [2]}, {}, "position 2, but X has 2"),
        ({"varying": [0, 0]}, {}, "a column twice"),
        ({"varying": ["price"]}, {}, "no column names"),
        ({"varying": [True, False]}, {}, "names or the positions"),
        ({"varying": {"shop": [0]}}, {}, r"the factors are \['group'\]"),
        ({"method": "map"}, {}, "method must be"),
        ({"covariance": "banded"}, {}, "covariance must be"),
        ({"max_iter": 0}, {}, "max_iter"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(rng, options, arguments, message):
    rows = {"X": rng.normal(size=(N, 2)), "y": rng.normal(size=N), "groups": CODES}
    model = bl.HierarchicalRegression().fit(**rows).set_params(**options)
    before = snapshot(model)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(**rows | arguments)
    assert snapshot(model) == before


def test_bad_questions(table):
    model = fitted(table, ["shop", "week"], ())
    for question, error, message in [
        (lambda: model.predict(table[FEATURES]), ValueError, "groups must be given"),
        (lambda: model.predict(table, groups="shop"), ValueError, "fitted with"),
        (lambda: model.predict(table.assign(price=np.inf)), ValueError, "row 0, column 'price'"),
        (lambda: model.predict(table.assign(shop=None)), ValueError, "missing key"),
        (lambda: model.forecast(table, 1.5), ValueError, "level"),
        (lambda: model.posterior_for("shop 01"), TypeError, "dict from factor to key"),
        (lambda: model.posterior_for({"day": 1}), ValueError, "no factor 'day'"),
        (lambda: model.posterior_for({"shop": "new"}), KeyError, "new"),
        (lambda: model.fit_moments(bl.Moments()), TypeError, "Pass by="),
        (lambda: model.fit_source(table, "y"), ValueError, "groups must be given"),
        (lambda: model.fit_source(table, "y", groups=CODES), TypeError, "must name columns"),
        (lambda: bl.HierarchicalRegression().predict(table), ValueError, "not fitted"),
    ]:
        with pytest.raises(error, match=message):
            question()


def test_a_search_that_is_cut_short_says_so(table):
    with pytest.raises(ValueError, match=r"has not converged.*max_iter"):
        fitted(table, varying=["price", "kind"], max_iter=1)


def test_variances_that_the_rows_cannot_tell_apart(rng):
    pairs, after = np.arange(80) // 2, np.arange(80) % 2
    y = rng.normal(size=40)[pairs] + rng.normal(size=80) * (1 + after)
    with pytest.raises(ValueError, match=r"cannot tell.*'group'"):
        bl.HierarchicalRegression([0]).fit(np.c_[after], y, groups=pairs)
    with pytest.raises(ValueError, match=r"cannot tell.*'group'"):
        bl.HierarchicalRegression().fit(np.eye(4)[pairs % 4, 1:], y, groups=pairs % 4)


@pytest.mark.parametrize("slope", [0, 2])
@pytest.mark.parametrize("spread", [0, 1])
def test_rows_with_no_noise(rng, slope, spread):
    X = rng.normal(size=(N, 1))
    y = 3 + slope * X[:, 0] + spread * CODES**2
    with pytest.warns(bl.ConditioningWarning, match="fitted exactly"):
        model = bl.HierarchicalRegression().fit(X, y, groups=CODES)
    close(model.predict(X, groups=CODES), y, 1e-9)


def test_crossed_groups_that_dwarf_the_noise(rng):
    groups = {"a": rng.integers(0, 9, 200), "b": rng.integers(0, 7, 200)}
    roots = {name: np.array([[1e8]]) for name in groups}
    with pytest.raises(ValueError, match="rounding hides"):
        generate(rng, groups, {"a": [], "b": []}, roots=roots).fit()


def test_a_line_with_no_slopes(table, tmp_path):
    model = bl.HierarchicalRegression(noise="constant").fit(
        table[["shop"]], table["y"], groups="shop"
    )
    bl.save(model.posterior_for("shop 01"), tmp_path / "line.npz")
    line, none = bl.load(tmp_path / "line.npz"), np.empty((1, 0))
    close(line.predict(none, True), model.predict({"shop": "shop 01"}, True))
    with pytest.raises(ValueError, match="no features"):
        line.update(none, [1.0])


def test_plain_moments_say_when_they_lost_the_noise(rng):
    X = rng.normal(size=(N, 1))
    y = 1e8 * X[:, 0] + CODES + rng.normal(size=N)
    plain = bl.GroupedMoments().update(X / 1e8, X[:, 0] + rng.normal(size=N), CODES)
    with pytest.raises(ValueError, match="precise=True"):
        bl.HierarchicalRegression().fit_moments(plain.update(X, y, CODES))


def test_what_cannot_fit_in_memory_is_refused_with_its_size(rng):
    n = 600_000
    groups = {name: rng.permutation(n) // 2 for name in "ab"}
    with pytest.raises(MemoryError, match=r"TB of memory.*Crossed factors"):
        bl.HierarchicalRegression([0]).fit(rng.random((n, 1)), rng.random(n), groups=groups)
    X = np.broadcast_to(0.0, (n, 2000))
    with pytest.raises(MemoryError, match=r"TB of memory.*fewer slopes"):
        bl.HierarchicalRegression(range(500)).fit(X, X[:, 0], groups=groups["a"])


def test_a_million_groups_take_under_a_gigabyte():
    set_up = """
        rng = np.random.default_rng(0)
        X, groups = rng.random((3_000_000, 5)), np.arange(3_000_000) // 3
        y = rng.random(len(X)) + rng.random(1_000_000)[groups] * (1 + 9 * X[:, 0])
        y += 3 * rng.random(1_000_000)[groups]
    """
    assert added_megabytes(set_up, "bl.HierarchicalRegression([0]).fit(X, y, groups=groups)") < 950
