"""Any text is a formula of the listed grammar, or is refused with a reason. None is ever Python.

The texts are drawn from the grammar and then damaged. BAYESLIN_EXAMPLES sets how many.
"""

import builtins
import json
import os
import random
import re
import warnings
from contextlib import contextmanager

import formulaic
import numpy as np
import pandas as pd
import pytest
from saved_objects import put_together, taken_apart

import bayeslin as bl
from bayeslin._columns.formula.grammar import parse

ROUNDS = int(os.environ.get("BAYESLIN_EXAMPLES", 60))
# All that the manual lists. Every column's name has "qq", and so does every piece of Python.
FUNCTIONS = ["log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "tanh", "floor"]
FUNCTIONS += ["center", "scale", "I"]
OPERATORS = ["+", "-", "*", "/", "%", "**", "<", "<=", ">", ">=", "==", "!="]
KINDS = {*FUNCTIONS, *OPERATORS, "minimum", "maximum", "C", "poly", "s"}
KINDS |= {"column", "constant", "negative"}
NUMBERS, LEVELS = ["qqx", "qqz", "qq.day", "`qq(1)`"], ["qqa", "qqb", "C(qqm)"]
NOISE = [*"~+-*/:^|(){}[],.=01<%`'\"\\#;@$!& \n\t\0é²\u202e\ud800", "**", "||", "%in%", "1e999"]
NOISE += ["qq()", "qq.qq(", "np.qq(", "__import__('qq')", "lambda: qq", "[qq for qq in qq]"]
NOISE += ["f'{qq}'", "qqx.__class__", "(qq := 1)", "Q('qq')"]
NOISE += ["v0", "group", "np.pi", "s(", "poly(", "qqy", "k=", "by="]


def expression(rng, depth):
    def inner():
        return expression(rng, depth - 1)

    forms = [
        lambda: rng.choice(NUMBERS),
        lambda: rng.choice([*NUMBERS, "2", "0", ".5", "1e3", "np.pi"]),
        lambda: f"{rng.choice(FUNCTIONS)}({inner()})",
        lambda: f"{inner()} {rng.choice(OPERATORS)} {inner()}",
        lambda: f"({inner()} {rng.choice(OPERATORS)} {inner()})",
        lambda: f"-{inner()}",
        lambda: f"np.maximum({inner()}, {inner()})",
    ]
    return rng.choice(forms if depth > 0 else forms[:2])()


def terms(rng, depth):
    def inner():
        return terms(rng, depth - 1)

    x, level = expression(rng, rng.randrange(3)), rng.choice(LEVELS)
    option = rng.choice(["k=4", "period=3, k=4", f"k=3, by={level}", "knots=[-1, 2, 3]"])
    bar = f"{rng.choice(['1', 'qqx', '0 + qqz'])} {rng.choice(['|', '||'])} {level}"
    leaves = [*NUMBERS, *LEVELS, *"01.", f"I({x})", f"{{{x}}}", f"C({x} > 2)", f"poly({x}, 2)"]
    leaves += [f"s({x}, {option})", f"({bar}{rng.choice(['', ':qqb', '/qqb'])})"]
    forms = [
        lambda: rng.choice(leaves),
        lambda: f"{inner()} + {inner()}",
        lambda: f"{inner()} + {inner()}",
        lambda: f"{inner()} {rng.choice(['-', '*', ':', '/', '%in%'])} {inner()}",
        lambda: f"({inner()}){rng.choice(['', '', ' ** 2', ' ^ 2'])}",
    ]
    return rng.choice(forms if depth > 0 else forms[:1])()


def texts(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        left = rng.choice(["qqy", "qqy", "log(qqy)", "scale(qqy)", "qqy + qqz", "{qqy / qqx}"])
        pieces = re.findall(r"\w+|.", f"{left} ~ {terms(rng, rng.randrange(4))}")
        for _ in range(rng.choice([0, 0, 1, 1, 3])):
            start = rng.randrange(len(pieces))
            pieces[start : start + rng.randrange(2)] = [rng.choice([*NOISE, *pieces, ""])]
        print(ascii(text := "".join(pieces)))  # shown on a failure
        yield text


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 60
    numbers = {name: rng.uniform(1, 4, n) for name in ("qqy", "qqx", "qqz", "qq(1)")}
    levels = {"qqa": rng.choice(["qq()", "{qq}", "`"], n), "qqb": rng.choice(["u", "v"], n)}
    days = pd.to_datetime(rng.integers(1, 30, n), unit="D")
    return pd.DataFrame(numbers | levels | {"qqm": rng.integers(0, 3, n), "qq.day": days})


@pytest.fixture
def python(monkeypatch):
    """The text that reaches Python's compiler, or formulaic, which would pass it on."""
    seen = []

    def watch(module, name):
        def watched(text, *arguments, **options):
            seen.extend([(name, text)] if isinstance(text, str) else [])
            return original(text, *arguments, **options)

        original = getattr(module, name)
        monkeypatch.setattr(module, name, watched)

    import scipy.special  # noqa: F401 (an import may run eval in its own scope)

    for name in ("compile", "eval", "exec"):
        watch(builtins, name)
    for name in ("Formula", "model_matrix"):
        watch(formulaic, name)
    return seen


def require_no_code(seen):
    assert [text for _, text in seen if "qq" in text] == []
    skeletons = [text for name, text in seen if name in ("Formula", "model_matrix")]
    assert all(
        re.fullmatch(r"(v\d+|group|dot|one|%in%|[][\d\s()+*/:-])*", text) for text in skeletons
    )


@contextmanager
def refused_or_done(outcomes):
    """A refusal is one of the library's own, and not what some other call happened to raise."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", bl.BayeslinWarning)
            yield
    except ValueError as error:
        where = pytest.ExceptionInfo.from_exception(error).traceback[-1]
        assert "bayeslin" in where.path.parts[-5:]
        assert re.search(r"\braise\b|_core\.|\.check\(", str(where.statement))
        assert 0 < len(str(error)) < 600  # noqa: PT017
        outcomes.append(False)
    else:
        outcomes.append(True)


def test_the_watch_would_see_code(python, table):
    formulaic.model_matrix("I(qqx + 1)", table)
    assert {name for name, text in python if "qq" in text} >= {"model_matrix", "compile"}


def test_any_text_is_refused_or_is_within_the_grammar(python):
    read = 0
    for text in texts("parse", 30 * ROUNDS):
        try:
            parsed = parse(text)
        except ValueError as error:
            assert str(error).startswith("the formula cannot be read at ")  # noqa: PT017
            continue
        read += 1
        require_no_code([("Formula", parsed.skeleton)])
        for node in (*parsed.targets, *parsed.atoms):
            assert {own.kind for own in node.walk()} <= KINDS
            assert parse(f"y ~ {node.text()}").atoms[-1] == node
    assert 5 * ROUNDS < read < 25 * ROUNDS
    require_no_code(python)


def run_stream(text, table):
    online = bl.OnlineRegression(formula=text, alpha=1.0)
    online.run(table)
    return online


@pytest.mark.parametrize("fit", [bl.fit, run_stream])
def test_any_text_is_fitted_and_saved_or_is_refused(python, table, tmp_path, fit):
    outcomes = []
    for text in texts("fit", ROUNDS):
        with refused_or_done(outcomes):
            model = fit(text, table)
        if outcomes[-1]:
            bl.save(model, tmp_path / "model.npz")
            expected = model.predict(table)
            assert np.isfinite(expected).all()
            np.testing.assert_array_equal(bl.load(tmp_path / "model.npz").predict(table), expected)
    assert 0.1 < np.mean(outcomes) < 0.85
    require_no_code(python)


def test_any_text_in_a_saved_file_is_refused_or_safe_to_use(python, table, tmp_path):
    path, outcomes, saved = tmp_path / "formula.npz", [], "qqy ~ qqx"
    bl.save(bl.fit(saved, table).formula_, path)
    manifest, arrays = taken_apart(path)
    for text in texts("load", 2 * ROUNDS):
        # The saved columns still suit a text that starts as the saved one did.
        text = text.replace("~", "~ qqx +", 1)
        put_together(path, json.dumps(manifest).replace(f'"{saved}"', json.dumps(text)), arrays)
        with refused_or_done(outcomes):
            formula = bl.load(path)
            assert str(formula) == text == parse(text).text
            formula.design_matrix(table), formula.target(table)
    assert 0.05 < np.mean(outcomes) < 0.85
    require_no_code(python)
