"""A formula is users' text, and is saved in files: bad ones get a reason, and none is code."""

import json
import re

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl

# Python would leave a file behind for each.
CODE = [
    "y ~ open('ran', 'w')",
    "y ~ I(open('ran', 'w').write('x') + x)",
    "y ~ {__import__('pathlib').Path('ran').touch()}",
    "y ~ np.save(chr(114), x)",
    "y ~ x.tofile(chr(114))",
    "open('ran', 'w') ~ x",
    "y ~ x + (1 | open('ran', 'w'))",
    "y ~ s(x, k=open('ran', 'w'))",
    "y ~ s(x, shape=open('ran', 'w'))",
    "y ~ te(x, z, k=(4, open('ran', 'w')))",
    "y ~ x + offset(open('ran', 'w'))",
    "y ~ I([open(chr(114), chr(119)) for _ in x])",
]


@pytest.mark.parametrize("formula", CODE)
def test_code_is_refused_in_fit_and_in_load(formula, shops, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for call in (lambda: bl.fit(formula, shops), lambda: bl.scan(shops, formula=formula)):
        with pytest.raises(ValueError, match="formula cannot be read"):
            call()
    bl.save(bl.fit("y ~ x", shops), "m.npz")
    with np.load("m.npz") as saved:
        arrays = dict(saved)
    text = arrays["manifest"].tobytes().decode().replace('"y ~ x"', json.dumps(formula))
    np.savez("m.npz", **arrays | {"manifest": np.frombuffer(text.encode(), np.uint8)})
    with pytest.raises(ValueError, match="formula cannot be read"):
        bl.load("m.npz")
    assert [path.name for path in tmp_path.iterdir()] == ["m.npz"]


def test_a_name_or_a_level_is_never_code(shops, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, level, seen = "open('ran', 'w')", "{open('ran', 'w')}`", []
    monkeypatch.setattr(
        formulaic, "Formula", lambda text, f=formulaic.Formula: seen.append(text) or f(text)
    )
    odd = shops.assign(c=shops.c.replace("yes", level)).rename(columns={"x": name, "z": "lambda"})
    bl.save(bl.fit(f"y ~ log(`{name}`) * c + lambda - 1 + 1", odd), "m.npz")
    assert_allclose(
        bl.load("m.npz").predict(odd), bl.fit("y ~ log(x) * c + z", shops).predict(shops)
    )
    assert f"c={level}" in bl.fit("y ~ .", odd).coef_names_
    assert seen
    assert all(re.fullmatch(r"([v\d\s()+*-]|dot)*", text) for text in seen)
    assert [path.name for path in tmp_path.iterdir()] == ["m.npz"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("", "needs a target and a tilde"),
        ("~ x", "needs a target and a tilde"),
        ("y ~", "at its end: expected a column"),
        ("y ~ x ~ z", "expected an operator"),
        ("y ~ unit price", "between `backticks`"),
        ("y / x ~ z", r"goes in I\(\)"),
        ("y ~ 2 * x", "only numbers among terms"),
        ("y ~ x ** 2", r"write I\(x \*\* 2\)"),
        ("y ~ lgo(x)", "Did you mean log"),
        ("y ~ log(x", r"expected '\)'"),
        ("y ~ log(2)", "must use a column"),
        ("y ~ I(1 < x < 2)", "cannot be chained"),
        ("y ~ I(x * 1e999)", "finite number"),
        ("y ~ log(s(x))", r"nothing can be computed from s\(\)"),
        ("y ~ s(x):a", r"s\(x\) cannot be part of an interaction. For a curve"),
        ("y ~ s(x, z)", "takes one column"),
        ("y ~ s(x, k=2)", "from 3 to 200"),
        ("y ~ s(x, period=0)", "above 0"),
        ("y ~ s(x, knots=[1, 3, 2])", "rising"),
        ("y ~ poly(m, 4)", "too few distinct values"),
        ("y ~ scale(m > 0)", "m > 0 is constant"),
        ("y ~ x | a", "goes in brackets"),
        ("y ~ x + (z | a)", "needs the term z too"),
        ("y ~ y + x", "y on both sides"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nested more than"),
        ("y ~ I(x" + " + 1" * 500 + ")", "nested more than"),
        ("y ~ " + " * ".join(f"x{j}" for j in range(40)), "more than 10,000 terms"),
        ("y ~ " + "x + " * 30_000 + "x", "more than 100,000 characters"),
        ("y ~ " + "x:" * 30_000 + "x", "more than 50 parts in one term"),
        ("y ~ (1 | " + "a/" * 30_000 + "b)", "more than 50 parts in one term"),
        ("y ~ " + ":".join(f"poly(x + {j}, 10)" for j in range(9)), "powers would expand"),
        ("y ~ " + "f" * 90_000 + "(x)", r": f{30}\.\.\. is not a listed function"),
        ("y ~ s(unit_price)", "no column 'unit_price'. Did you mean 'unit price'"),
        ("y ~ . + log(unit_price)", "no column 'unit_price'. Did you mean 'unit price'"),
        ("y ~ log(a)", r"has 'q' at row 0, column 'a', but log\(a\) needs numbers"),
        ("y ~ s(a)", r"but s\(a\) needs numbers"),
        ("y ~ log(z + 9) + x + `log(z + 9)`", "no column"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_formula_gets_its_reason(formula, message, shops):
    with pytest.raises(ValueError, match=message):
        bl.fit(formula, shops)


@pytest.mark.parametrize(
    "text", ["-x ** 2", "(-x) ** 2", "2 ** -z", "x - (z - 1)", "x / (2 * z) % 3"]
)
def test_arithmetic_is_pythons(text, shops):
    model = bl.fit(f"y ~ I({text})", shops)
    again = bl.fit(f"y ~ {model.coef_names_[0]}", shops)
    for own in (model, again):
        assert_allclose(own.formula_.design_matrix(shops)[:, 0], shops.eval(text))


def test_a_bad_value_names_its_row_and_term(shops, tmp_path):
    bad = shops.assign(x=shops.x.where(shops.index != 412, -2.5))
    with pytest.raises(ValueError, match=r"log\(x\) is undefined at row 412 .* where x is -2.5"):
        bl.fit("y ~ log(x)", [bad[:300], bad[300:]], missing="drop")
    bad.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match=r"sqrt\(x\), in s\(sqrt\(x\)\), is undefined at .*a\.csv"):
        bl.fit("y ~ s(sqrt(x))", tmp_path / "a.csv")
    model = bl.fit("y ~ log(x) + s(z)", shops)
    with pytest.raises(ValueError, match=r"log\(x\) is infinite at row 1 of X, where x is 0"):
        model.predict({"x": [1, 0], "z": [0, 0]})
    with pytest.raises(ValueError, match="missing value at row 0, column 'z'"):
        model.predict({"x": 1, "z": None})
    with pytest.raises(ValueError, match=r"missing value at row 3, column 'z'.*\"drop\""):
        bl.fit("y ~ s(z)", shops.assign(z=shops.z.where(shops.index != 3)))


def test_an_interaction_too_large_is_refused_before_it_is_made():
    codes = np.arange(1000).astype(str)
    frame = pd.DataFrame({"a": "a" + codes.astype(object), "y": 1.0})
    with pytest.raises(MemoryError, match="the term a:b:c has 997,002,999 features"):
        bl.fit("y ~ a * b * c", frame.assign(b=frame.a, c=frame.a))


def test_new_rows_must_be_like_the_old(shops):
    model = bl.fit("y ~ log(x) + c:z", shops, unseen="average")
    with pytest.raises(TypeError, match="formula, so X must have named columns"):
        model.predict(np.ones((2, len(model.coef_))))
    with pytest.raises(ValueError, match=r"level 'maybe' at row 0.*c:z has no typical level"):
        model.predict({"x": 1, "z": 1, "c": "maybe"})
    with pytest.raises(ValueError, match="holds dates here, but held numbers"):
        model.predict({"x": pd.Timestamp(2020, 1, 1), "z": 1, "c": "no"})
    with pytest.raises(ValueError, match="X has no column 'x'"):
        model.predict({"log(x)": 1, "z": 1, "c": "no"})


def test_what_cannot_work_together_says_why(shops):
    with pytest.raises(
        ValueError, match=r"Ridge has no evidence to learn the smoothness of s\(x\)"
    ):
        bl.fit("y ~ s(x)", shops, bl.Ridge())
    with pytest.raises(ValueError, match="LeastSquares has no evidence"):
        bl.LeastSquares().fit_moments(bl.scan(shops, formula="y ~ s(x)"))
    with pytest.raises(ValueError, match="LassoCV has no evidence"):
        bl.LassoCV().fit_moments(bl.scan_folds(shops, None, 3, formula="y ~ s(x)"))
    with pytest.raises(ValueError, match="needs fit_intercept=False"):
        bl.Ridge().fit_moments(bl.scan(shops, formula="y ~ x - 1"))
    with pytest.raises(TypeError, match="group term needs HierarchicalRegression"):
        bl.fit("y ~ x + (1 | a)", shops, bl.Ridge())
    with pytest.raises(ValueError, match="group term"):
        bl.scan(shops, formula="y ~ x + (1 | a)")
    with pytest.raises(TypeError, match="formula names the target and the features"):
        bl.scan(shops, "y", formula="y ~ x")
    with pytest.raises(TypeError, match="not the class Ridge"):
        bl.fit("y ~ x", shops, bl.Ridge)
    with pytest.raises(ValueError, match="y / x cannot be undone"):
        bl.fit("I(y / x) ~ z", shops).formula_.original_scale([1.0])
    with pytest.raises(ValueError, match="no rows"):
        bl.fit("y ~ s(x)", shops[:0])
    with pytest.raises(ValueError, match="every weight is zero"):
        bl.fit("y ~ s(x)", shops.assign(w=0), weight="w")
