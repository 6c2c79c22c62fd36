"""`_core.pyi` describes the compiled module, no more and no less.

mypy's stubtest cannot see pybind11's signatures, so these tests read them from the docstrings.
"""

import ast
import re
from pathlib import Path

import pytest

import bayeslin
from bayeslin import _core

STUB = ast.parse(Path(bayeslin.__file__).with_name("_core.pyi").read_text("utf-8"))
CLASSES = {node.name: node for node in STUB.body if isinstance(node, ast.ClassDef)}
SCOPES = {"_core": (STUB, _core)}
SCOPES |= {name: (node, getattr(_core, name, object)) for name, node in CLASSES.items()}
SCALARS = {"SupportsInt": "int", "SupportsFloat": "float", "bool": "bool", "str": "str"}
SCALARS |= {"int": "int", "float": "float", "None": "None"}


def is_listed(name, value=None):
    """Private names are left out, as is what Python and pybind11 give every class."""
    if name.startswith("__"):
        return type(value).__name__ == "instancemethod" or isinstance(value, ast.AST)
    return not name.startswith("_")


def declared(scope):
    """Map each name in a scope of the stub to its definitions, of which overloads have several."""
    found = {}
    for node in scope.body:
        name = node.target.id if isinstance(node, ast.AnnAssign) else getattr(node, "name", "_")
        if is_listed(name, node):
            found.setdefault(name, []).append(node)
    return found


def compiled(scope):
    return {name: value for name, value in vars(scope).items() if is_listed(name, value)}


def decorators(node):
    return {ast.unparse(each) for each in getattr(node, "decorator_list", ())}


def signatures(name, value):
    """Return the definitions in a bound function's docstring."""
    lines = re.findall(rf"^(?:\d+\. )?{name}(\(.*\) -> .*)$", value.__doc__ or "", re.M)
    # A class that is bound later than the function appears under its C++ name.
    plain = (re.sub(r"bayeslin::[\w:]+(<.*?>)?", "object", line) for line in lines)
    return [ast.parse(f"def f{line}: ...").body[0] for line in plain]


def simple_types(annotation):
    """Return the scalars and core classes of a union, or None if it has anything else in it."""
    names = {re.sub(r"^[\w.]+\.", "", part) for part in ast.unparse(annotation).split(" | ")}
    names.discard("SupportsIndex")
    if all(name in SCALARS or name in CLASSES for name in names):
        return {SCALARS.get(name, name) for name in names}
    return None


def agree(stub, bound):
    """The stub may be more exact where the binding takes or gives any Python object."""
    ours, theirs = simple_types(stub), simple_types(bound)
    if ours is None or theirs is None:
        return theirs is None and (ours is None or ast.unparse(bound) == "object")
    # pybind11 does not say that a pointer may be None, nor that a reference may not.
    return ours == theirs or (theirs <= CLASSES.keys() and ours == theirs | {"None"})


def matches(stub, bound):
    ours, theirs = (
        [each for each in [*node.args.posonlyargs, *node.args.args] if each.arg != "self"]
        for node in (stub, bound)
    )
    if len(ours) != len(theirs) or len(stub.args.defaults) != len(bound.args.defaults):
        return False
    keywords = {each.arg for each in stub.args.args} - {"self"}
    return (
        keywords <= {each.arg for each in theirs}
        and all(agree(a.annotation, b.annotation) for a, b in zip(ours, theirs, strict=True))
        and agree(stub.returns, bound.returns)
    )


def faults(name, nodes, value):
    first = nodes[0]
    if isinstance(first, ast.ClassDef) or isinstance(value, type):
        return [] if isinstance(first, ast.ClassDef) == isinstance(value, type) else ["its kind"]
    if isinstance(first, ast.AnnAssign) or "property" in decorators(first):
        stated = getattr(first, "annotation", None) or first.returns
        if not isinstance(value, property):
            return [] if ast.unparse(stated).startswith(type(value).__name__) else ["its type"]
        (getter,) = signatures("", value.fget)
        return [] if agree(stated, getter.returns) else [ast.unparse(getter.returns)]
    if isinstance(value, property):
        return ["it is an attribute"]
    if ("staticmethod" in decorators(first)) != isinstance(value, staticmethod):
        return ["only one side is static"]
    bound = signatures(name, getattr(value, "__func__", value))
    if not bound:  # it is not bound by pybind11, for speed
        return []
    unmatched = [each for each in bound if not any(matches(node, each) for node in nodes)]
    unmatched += [node for node in nodes if not any(matches(node, each) for each in bound)]
    return [ast.unparse(each) for each in unmatched]


@pytest.mark.parametrize("scope", SCOPES)
def test_the_stub_and_the_module_have_the_same_names(scope):
    stub, module = SCOPES[scope]
    assert sorted(declared(stub).keys() ^ compiled(module).keys()) == []


@pytest.mark.parametrize("scope", SCOPES)
def test_each_name_has_the_same_kind_arguments_and_simple_types(scope):
    stub, module = declared(SCOPES[scope][0]), compiled(SCOPES[scope][1])
    found = {name: faults(name, stub[name], module[name]) for name in stub.keys() & module.keys()}
    assert {name: problems for name, problems in found.items() if problems} == {}


@pytest.mark.parametrize(
    "wrong",
    [
        "def size(self, extra: int, /) -> int: ...",
        "def size(self) -> float: ...",
        "@staticmethod\ndef size() -> int: ...",
        "size: int",
        "def add(self, count: str, /) -> None: ...",
        "def add(self, count: int) -> None: ...",
    ],
)
def test_a_wrong_stub_is_noticed(wrong):
    ((name, nodes),) = declared(ast.parse(wrong)).items()
    assert faults(name, nodes, vars(_core.Bank)[name])
