"""Every example in the README, the docs, the docstrings and examples/ runs."""

import doctest
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from flights import flights_file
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


def blocks(page):
    """The language and code of each block that runs, and any output that is shown right below.

    Of a shell block that calls bayeslin, only the lines that build or install are left out.
    """
    pattern = r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    for language, code, shown in re.findall(pattern, page.read_text("utf-8"), re.S | re.M):
        if language == "python":
            yield language, code, shown
        elif re.search(r"(^|\| )bayeslin ", code, re.M):
            yield language, re.sub(r"^(make|pip) .*", "", code, flags=re.M), shown


def run_shell(code):
    if sys.platform == "win32":
        pytest.skip("the manual's commands are for a POSIX shell")
    command = f'bayeslin() {{ {shlex.quote(sys.executable)} -m bayeslin "$@"; }}\n{code}'
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", command], capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    print(done.stdout)


def name_of(page):
    return page.relative_to(PROJECT).as_posix()


@pytest.mark.parametrize("page", [page for page in RUNNABLE if any(blocks(page))], ids=name_of)
def test_the_code_on_a_page_runs_and_prints_what_is_shown(page, capsys):
    namespace = {"__name__": "__main__"}
    if "flights.csv.zip" in page.read_text("utf-8"):
        pd.read_csv(flights_file(), nrows=5000).to_csv("flights.csv.zip", index=False)
    for language, code, shown in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            run_shell(code)
        printed = capsys.readouterr().out
        matches = doctest.OutputChecker().check_output(
            shown, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        )
        assert matches or not shown, f"it prints:\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_no_table_escapes_a_pipe():
    """The site would show the backslash. <code>a &#124; b</code> works there and on GitHub."""
    assert [page.name for page in DOCS.rglob("*.md") if "\\|" in page.read_text("utf-8")] == []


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
    shown = {"river.Regressor", "river.Classifier", *(name for name, _ in public_objects())}
    assert sorted(re.findall(r"^::: bayeslin\.(.*)", text, re.M)) == sorted(shown)


@pytest.mark.parametrize(
    "script", sorted((PROJECT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_an_example_runs(script, capsys, tmp_path):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out or list(tmp_path.glob("*.png"))
