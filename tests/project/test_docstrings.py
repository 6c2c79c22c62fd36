"""Every public argument is described in the docstring of the call that takes it."""

import inspect
import re

import pytest
from public_api import members, public_objects, signature

# Users do not make these, so their constructors are no part of the manual.
RESULTS = {"Comparison", "ConformalTrace", "Diagnosis", "Effects", "Finding", "ModelTable", "Tests"}
OBJECTS = dict(public_objects())
OBJECTS |= {
    f"{name}.{member}": value
    for name, item in OBJECTS.items()
    if isinstance(item, type)
    for member, value in members(item)
}


def arguments(name):
    item = OBJECTS[name]
    if name in RESULTS or not signature(item):
        return []
    found = inspect.signature(item.__init__ if isinstance(item, type) else item)
    return [argument for argument in found.parameters if argument != "self"]


def entries(name, section="Parameters"):
    """Maps each name in a numpydoc section to its description."""
    found = re.search(
        rf"^{section}\n-+\n(.*?)(\n\n|\Z)", inspect.getdoc(OBJECTS[name]) or "", re.M | re.S
    )
    described = {}
    for entry in re.split(r"\n(?=\S)", found[1]) if found else ():
        head, _, text = entry.partition("\n")
        names = re.findall(r"\w+", head.partition(" : ")[0])
        described |= dict.fromkeys(names, " ".join(text.split()))
    return described


def description(name, argument):
    """The text, after following any bare "As in `Other`." as the manual does."""
    text = entries(name).get(argument)
    other = re.fullmatch(r"As in `(?:bayeslin\.)?([\w.]+)`\.", text or "")
    return description(other[1], argument) if other else text


@pytest.mark.parametrize("name", [name for name in OBJECTS if arguments(name)])
def test_every_argument_is_described(name):
    assert [argument for argument in arguments(name) if not description(name, argument)] == []
    assert set(entries(name)) == set(arguments(name))


def test_every_member_is_described():
    assert [
        name
        for name, item in OBJECTS.items()
        for owner, _, member in [name.rpartition(".")]
        if not inspect.getdoc(item) and not entries(owner, "Attributes").get(member)
    ] == []
