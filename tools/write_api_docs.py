"""Write docs/api.md from the docstrings. A test fails when the page is out of date."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bayeslin as bl

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"


def public_objects() -> Iterator[tuple[str, Any]]:
    for prefix, module in (("", bl), ("dask.", bl.dask), ("spark.", bl.spark), ("plot.", bl.plot)):
        for name in sorted(module.__all__, key=str.lower):
            if not name.startswith("_"):
                yield prefix + name, getattr(module, name)


def members(cls: type) -> Iterator[tuple[str, Any]]:
    """The public methods and properties that this package gives a class."""
    for name in dir(cls):
        is_ours = any(
            name in vars(base) for base in cls.__mro__ if base.__module__.startswith("bayeslin")
        )
        value = getattr(cls, name, None)
        if (
            is_ours
            and not name.startswith("_")
            and (callable(value) or isinstance(value, property))
        ):
            yield name, value


def signature(function: Any) -> str:
    """Without annotations, which vary with Python. Users do not make results, so they have none."""
    if isinstance(function, property) or function in (
        bl.Posterior,
        bl.Summary,
        bl.Trace,
        bl.DriftFit,
        bl.Forecast,
        bl.LeftOut,
        bl.Contrast,
        bl.LassoPath,
        bl.BiasVariance,
    ):
        return ""
    if inspect.isclass(function) and issubclass(function, Warning):
        return ""
    found = inspect.signature(function.__init__ if inspect.isclass(function) else function)
    kept = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(found.replace(parameters=kept, return_annotation=found.empty))


def markdown(docstring: str) -> str:
    """numpydoc sections as headings in bold, with lists and code blocks."""
    summary, *parts = re.split(r"^(\w+)\n-{3,}\n", docstring.replace("``", "`"), flags=re.M)
    blocks = [summary.strip()]
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        body = body.strip()
        if title == "Examples":
            blocks.append(f"```pycon\n{body}\n```")
        elif title == "Notes":
            blocks.append(body)
        else:
            entries = [entry.partition("\n") for entry in re.split(r"\n(?=\S)", body)]
            items = [
                f"- `{head.strip()}`" + (f": {' '.join(text.split())}" if text.strip() else "")
                for head, _, text in entries
            ]
            blocks.append(f"**{title}**\n\n" + "\n".join(items))
    return "\n\n".join(blocks)


def page() -> str:
    blocks = [
        "# API reference",
        "All that is here is public, and keeps working in later releases. All else is private.\n"
        "The examples assume `import numpy as np` and `import bayeslin as bl`.\n"
        "`python tools/write_api_docs.py` writes this page from the docstrings.",
    ]
    for name, item in public_objects():
        blocks += [
            f"## {name}",
            f"`bayeslin.{name}{signature(item)}`",
            markdown(inspect.getdoc(item) or ""),
        ]
        if inspect.isclass(item):
            lines = []
            for member, value in members(item):
                first = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split()).replace(
                    "``", "`"
                )
                lines.append(f"- `{member}{signature(value)}`" + (f": {first}" if first else ""))
            blocks += ["**Members**\n\n" + "\n".join(lines)] * bool(lines)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
