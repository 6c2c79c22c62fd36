"""A folder is a layer, and uses only those before it. Siblings never meet, and nothing cycles."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]

# Names in one string are siblings, and so is everything that a star stands for.
PYTHON_LAYERS = [
    "_core reference",
    "_base",
    "_persist",
    "_columns",
    "_io",
    "_results",
    "_scan",
    "_fitting",
    "_estimators",
    "_models/*",
    "_fit _forecast_columns",
    "__init__",
    "_cli plot dask river spark",
    "__main__",
]
CPP_LAYERS = [
    "core/base",
    "core/kernels",
    "core/linalg",
    "core/data",
    "core/moments",
    "core/solve",
    "core/posterior",
    "core/terms",
    "core/evidence",
    "core/inference",
    "core/groups",
    "core/statistics core/families core/fit",
    "core/glm",
    "core/stream core/questions",
    "core/models/*",
    "bindings",
]


def place(topic, layers):
    """The number of a topic's layer and the name of its room there, or None."""
    parts = topic.split("/")
    for number, layer in enumerate(layers):
        for pattern in layer.split():
            room = parts[: pattern.count("/") + 1]
            if pattern in ("/".join(room), "/".join([*room[:-1], "*"])):
                return number, "/".join(room)
    return None


def faults(uses, layers):
    """What is wrong with `uses`, which maps each topic to those that it uses."""
    places = {topic: place(topic, layers) for topic in uses}
    found = [f"{topic} is in no layer" for topic in uses if not places[topic]]
    for topic in filter(places.get, uses):
        for used in sorted(uses[topic]):
            if used not in uses:
                found.append(f"{topic} uses {used}, which is not there")
            elif places[used] and places[used][0] > places[topic][0]:
                found.append(f"{topic} uses {used}, of a later layer")
            elif places[used] not in (None, places[topic]) and places[used][0] == places[topic][0]:
                found.append(f"{topic} uses {used}, a sibling")
    try:
        graphlib.TopologicalSorter({topic: uses[topic] - {topic} for topic in uses}).prepare()
    except graphlib.CycleError as error:
        found.append(f"a cycle joins {', '.join(sorted(set(error.args[1])))}")
    return found


def python_uses(package):
    """Every import counts, also one in a function or for annotations."""
    paths = {path.relative_to(package).as_posix()[:-3]: path for path in package.rglob("*.py")}

    def topic(module):
        parts = module.split(".")[1:]
        as_package = "/".join([*parts, "__init__"])
        return as_package if as_package in paths else "/".join(parts)

    def imported(node, folder):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if not isinstance(node, ast.ImportFrom):
            return []
        base = resolve_name("." * node.level + (node.module or ""), folder)
        inner = [f"{base}.{alias.name}" for alias in node.names]
        return [module if topic(module) in paths else base for module in inner]

    uses = {}
    for name, path in paths.items():
        tree = ast.parse(path.read_text("utf-8"))
        if name == "__init__":  # its one `if` tells type checkers of the modules loaded on demand
            tree.body = [node for node in tree.body if not isinstance(node, ast.If)]
        folder = ".".join(["bayeslin", *name.split("/")[:-1]])
        modules = [module for node in ast.walk(tree) for module in imported(node, folder)]
        uses[name] = {topic(module) for module in modules if module.split(".")[0] == "bayeslin"}
    return uses


def cpp_uses(folder):
    """x.hpp, x.cpp and x.tuned.cpp are one topic. An include gives its path from `folder`."""
    uses = {}
    for path in folder.rglob("*.[ch]pp"):
        text = path.read_text("utf-8")
        ours = re.findall(r'^\s*#\s*include\s*(?:"|<(?=core/|bindings/))([^">]+)', text, re.M)
        topic = path.relative_to(folder).as_posix().partition(".")[0]
        uses.setdefault(topic, set()).update(re.sub(r"\.[\w.]+$", "", name) for name in ours)
    return uses


def write_tree(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_the_package_keeps_to_its_layers():
    uses = python_uses(PROJECT / "python" / "bayeslin")
    assert {"_core", "_base/arguments"} <= uses["_models/ridge"]
    assert faults(uses, PYTHON_LAYERS) == []


SOUND_PACKAGE = {
    "__init__.py": "",
    "_core.py": "import numpy",
    "_base/a.py": "from bayeslin import _core",
    "_base/b.py": "from bayeslin._base.a import x",
    "_base/c.py": "from . import b",
    "_io/files.py": "import bayeslin._base.c",
    "_models/ridge.py": "",
    "_models/lasso/__init__.py": "",
    "_models/lasso/path.py": "",
    "_models/lasso/folds.py": "from .path import x",
    "plot/__init__.py": "import bayeslin as bl",
}


@pytest.mark.parametrize(
    ("file", "text", "fault"),
    [
        ("_base/d.py", "import bayeslin._io.files", "_base/d uses _io/files, of a later layer"),
        ("_base/d.py", "def f():\n from .._io import files", "uses _io/files, of a later layer"),
        ("_base/d.py", "if TYPE_CHECKING:\n from bayeslin import Ridge", "uses __init__, of a"),
        ("_models/ridge.py", "from .lasso.path import x", "uses _models/lasso/path, a sibling"),
        ("_models/lasso/path.py", "from .. import ridge", "uses _models/ridge, a sibling"),
        ("reference/lms.py", "from bayeslin import _core", "uses _core, a sibling"),
        ("dask.py", "from bayeslin import plot", "dask uses plot/__init__, a sibling"),
        ("_base/a.py", "from bayeslin._base import c", "a cycle joins _base/a, _base/b, _base/c"),
        ("_utils.py", "", "_utils is in no layer"),
        ("_base/d.py", "from bayeslin._gone import x", "uses _gone, which is not there"),
    ],
)
def test_a_wrong_import_is_found(tmp_path, file, text, fault):
    assert faults(python_uses(write_tree(tmp_path, SOUND_PACKAGE)), PYTHON_LAYERS) == []
    (found,) = faults(python_uses(write_tree(tmp_path, {file: text})), PYTHON_LAYERS)
    assert fault in found


def test_the_core_keeps_to_its_layers():
    uses = cpp_uses(PROJECT / "cpp")
    assert "core/base/errors" in uses["core/base/memory"]
    assert faults(uses, CPP_LAYERS) == []


SOUND_CORE = {
    "core/base/types.hpp": "#include <Eigen/Core>",
    "core/solve/rank.hpp": '#include "core/base/types.hpp"',
    "core/solve/rank.cpp": '#include "core/solve/rank.hpp"',
    "core/solve/solve.hpp": '#include "core/solve/rank.hpp"',
    "core/models/lms.hpp": '// #include "core/models/lasso/path.hpp"',
    "core/models/lms.tuned.cpp": '#include "core/models/lms.hpp"',
    "core/models/lasso/path.hpp": "",
    "core/models/lasso/folds.cpp": '#include "core/models/lasso/path.hpp"',
    "bindings/common.hpp": '#include "core/models/lms.hpp"',
}


@pytest.mark.parametrize(
    ("file", "include", "fault"),
    [
        ("core/base/errors.cpp", '"core/solve/rank.hpp"', "uses core/solve/rank, of a later layer"),
        ("core/solve/prior.hpp", "<bindings/common.hpp>", "uses bindings/common, of a later layer"),
        ("core/models/lms.cpp", '"core/models/lasso/path.hpp"', "lasso/path, a sibling"),
        ("core/models/lasso/path.cpp", '"core/models/lms.hpp"', "core/models/lms, a sibling"),
        ("core/solve/rank.tuned.cpp", '"core/solve/solve.hpp"', "a cycle joins core/solve/rank, "),
        ("core/base/errors.cpp", '"../solve/rank.hpp"', "uses ../solve/rank, which is not there"),
        ("core/misc.hpp", "<cmath>", "core/misc is in no layer"),
    ],
)
def test_a_wrong_include_is_found(tmp_path, file, include, fault):
    assert faults(cpp_uses(write_tree(tmp_path, SOUND_CORE)), CPP_LAYERS) == []
    (found,) = faults(cpp_uses(write_tree(tmp_path, {file: f"#include {include}"})), CPP_LAYERS)
    assert fault in found
