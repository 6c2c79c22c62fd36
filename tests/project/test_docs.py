"""Every example in the README, the docs, the docstrings and examples/ runs."""

import doctest
import re
import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from public_api import public_objects

import bayeslin as bl

PROJECT = Path(__file__).resolve().parents[2]
DOCS = PROJECT / "docs"
PAGES = [*sorted(PROJECT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
# Spark's page and docstrings need Java, so tests/spark runs them.
RUNNABLE = [page for page in PAGES if page.name != "spark.md"]
OBJECTS = {name: item for name, item in public_objects() if not name.startswith("spark.")}
matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pytest.importorskip("matplotlib.pyplot").close("all")


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.mark.parametrize(
    "page", [page for page in RUNNABLE if python_blocks(page)], ids=lambda page: page.name
)
def test_the_code_on_a_page_runs(page):
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(compile(block, page.name, "exec"), namespace)
    assert namespace["bl"] is bl


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_nav_lists_every_page():
    listed = re.findall(r"[\w/-]+\.md$", (PROJECT / "mkdocs.yml").read_text("utf-8"), re.M)
    assert sorted(DOCS / name for name in listed) == sorted(DOCS.rglob("*.md"))


def test_the_manual_shows_every_example():
    shown = re.findall(r'--8<-- "(.*)"', (DOCS / "examples.md").read_text("utf-8"))
    assert sorted(PROJECT / name for name in shown) == sorted(PROJECT.glob("examples/*.py"))


@pytest.mark.parametrize("name", [name for name, item in OBJECTS.items() if ">>>" in item.__doc__])
def test_a_docstrings_example_gives_what_it_shows(name):
    test = doctest.DocTestParser().get_doctest(
        OBJECTS[name].__doc__, {"np": np, "bl": bl}, name, None, 0
    )
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed == 0


def test_the_api_pages_show_every_public_name():
    text = "".join(page.read_text("utf-8") for page in DOCS.glob("api/*.md"))
    shown = {"river.Regressor", *(name for name, _ in public_objects())}
    assert sorted(re.findall(r"^::: bayeslin\.(.*)", text, re.M)) == sorted(shown)


@pytest.mark.parametrize(
    "script", sorted((PROJECT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_an_example_runs(script, capsys, tmp_path):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out or list(tmp_path.glob("*.png"))
