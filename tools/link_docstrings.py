"""A Griffe extension for the manual: in docstrings, `Name` and `Name.member` become links."""

import re
from typing import Any

import griffe


class LinkNames(griffe.Extension):  # type: ignore[misc]
    def on_package(self, *, pkg: Any, **_: Any) -> None:
        self._link_within(pkg, pkg)

    def _link_within(self, obj: Any, package: Any) -> None:
        def link(match: re.Match[str]) -> str:
            name = match[1].removeprefix("bayeslin.")
            if obj.parent and obj.parent.is_class and name in obj.parent.members:
                return f"[{match[0]}][bayeslin.{obj.parent.name}.{name}]"
            if name.split(".")[0] in package.exports:
                return f"[{match[0]}][bayeslin.{name}]"
            return match[0]

        if obj.docstring:
            obj.docstring.value = re.sub(r"(?<!`)`([\w.]+)`(?!`)", link, obj.docstring.value)
        for member in obj.members.values():
            if not member.is_alias:
                self._link_within(member, package)
