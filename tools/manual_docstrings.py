"""A Griffe extension that makes the docstrings read well in the manual.

`Name` becomes a link. An argument that is just "As in `Other`." gets the description that it has
there. A default that is a named constant shows its value.
"""

import re
from collections.abc import Iterator
from typing import Any

import griffe


def documented(obj: Any) -> Iterator[Any]:
    if obj.docstring:
        yield obj
    for member in obj.members.values():
        if not member.is_alias:
            yield from documented(member)


def sections(obj: Any, kind: str) -> list[Any]:
    return [section for section in obj.docstring.parsed if section.kind.value == kind]


def link_names(obj: Any, package: Any) -> None:
    def link(match: re.Match[str]) -> str:
        name = match[1].removeprefix("bayeslin.")
        if obj.parent and obj.parent.is_class and name in obj.parent.members:
            return f"[{match[0]}][bayeslin.{obj.parent.name}.{name}]"
        if name.split(".")[0] in [*package.exports, "river"]:
            return f"[{match[0]}][bayeslin.{name}]"
        return match[0]

    obj.docstring.value = re.sub(r"(?<!`)`([\w.]+)`(?!`)", link, obj.docstring.value)


def show_constants(obj: Any) -> None:
    for parameter in obj.parameters if obj.is_class or obj.is_function else ():
        path = (
            parameter.default.canonical_path
            if isinstance(parameter.default, griffe.ExprName)
            else ""
        )
        if re.fullmatch(r"bayeslin\..*\.[A-Z_]+", path):
            parameter.default = obj.modules_collection[path].value


def arguments(obj: Any) -> list[Any]:
    return [entry for section in sections(obj, "parameters") for entry in section.value]


def spell_out(entry: Any, package: Any) -> None:
    while other := re.fullmatch(r"As in \[.*\]\[bayeslin\.([\w.]+)\]\.", entry.description):
        same = {argument.name: argument for argument in arguments(package[other[1]])}[entry.name]
        entry.description, entry.annotation = same.description, same.annotation


class ReadableDocstrings(griffe.Extension):  # type: ignore[misc]
    def on_package(self, *, pkg: Any, **_: Any) -> None:
        objects = list(documented(pkg))
        for obj in objects:
            link_names(obj, pkg)
            show_constants(obj)
        for obj in objects:
            for entry in arguments(obj):
                spell_out(entry, pkg)
                # Griffe gives every name on a line the default of the first.
                entry.value = None if "*" in entry.name else obj.parameters[entry.name].default
            # A bare list of names is for help(). Here each has an entry of its own, below.
            for section in sections(obj, "attributes"):
                if not any(entry.description for entry in section.value):
                    obj.docstring.parsed.remove(section)
