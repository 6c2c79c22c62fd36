"""The ways to print and export a table of results."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bayeslin._base.arguments import Floats, read_only
from bayeslin._base.texts import for_spreadsheet
from bayeslin._columns.schema import Schema
from bayeslin._persist.atomic import atomic_path
from bayeslin._results.layout import Block, as_html, as_latex, as_markdown, as_text

MOST_ROWS = 200  # nobody reads more than this in print. The exported forms have every row


def headed(block: Block, level: float | None, *, is_whole: bool) -> Block:
    """Return a block with the headers that people read, and unless it `is_whole`, not too long."""
    share = f"{100 * level:g}%" if level else ""
    headers = {
        "lower": f"lower {share}",
        "upper": f"upper {share}",
        "p_value": "p-value",
        "p_positive": "P(> 0)",
    }
    columns = {
        headers.get(key, key): np.round(cells, 2) if key == "dof" else cells
        for key, cells in block.columns.items()
    }
    return block._replace(names=block.names[: None if is_whole else MOST_ROWS], columns=columns)


class _Table:
    """A block of named rows for each target."""

    _blocks: list[Block]
    _targets: Sequence[str]
    _is_vector: bool

    def _page(self, *, is_whole: bool) -> tuple[list[Block], list[str]]:
        """Return the blocks, with the headers that people read, and the notes."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(*self._page(is_whole=False))

    def _repr_html_(self) -> str:
        return as_html(*self._page(is_whole=False))

    def to_string(self) -> str:
        """Return the table as it prints, but with every row."""
        return as_text(*self._page(is_whole=True))

    def to_markdown(self) -> str:
        """Return the whole table as Markdown."""
        return as_markdown(*self._page(is_whole=True))

    def to_html(self) -> str:
        """Return the whole table as HTML."""
        return as_html(*self._page(is_whole=True))

    def to_latex(self) -> str:
        """Return the whole table as a LaTeX ``tabular``, which needs no package."""
        return as_latex(*self._page(is_whole=True))

    def to_frame(self) -> Any:
        """Return the whole table as a pandas frame, indexed by name, or by target and name."""
        import pandas

        frames = [
            pandas.DataFrame(block.columns, index=pandas.Index(block.names, name="name"))
            for block in self._blocks
        ]
        if self._is_vector:
            return frames[0]
        return pandas.concat(frames, keys=self._targets, names=["target"])

    def to_csv(self, path: "str | os.PathLike[str] | None" = None) -> str:
        """Return the whole table as CSV, with every digit, and write it to ``path`` if given.

        Text that a spreadsheet would run as a formula gets an apostrophe in front.

        Parameters
        ----------
        path : str or path, optional
            A file to write it to.
        """
        import csv

        writer = csv.writer(text := io.StringIO())
        headers = ["name", *self._blocks[0].columns]
        writer.writerow(headers if self._is_vector else ["target", *headers])
        for target, block in zip(self._targets, self._blocks, strict=True):
            for row in zip(block.names, *block.columns.values(), strict=True):
                writer.writerow(
                    for_spreadsheet(cell) if isinstance(cell, str) else float(cell)
                    for cell in (row if self._is_vector else (target, *row))
                )
        if path is not None:
            with atomic_path(path) as temporary:
                Path(temporary).write_bytes(text.getvalue().encode())
        return text.getvalue()


class _Answers(_Table):
    """The answers to one question, with a block for each target."""

    def __init__(
        self,
        title: str,
        schema: Schema,
        names: Sequence[str],
        columns: Sequence[Mapping[str, Any]],
        level: float | None,
        notes: Sequence[str],
    ) -> None:
        self.names, self._level, self._notes = np.array(names, dtype=object), level, notes
        self._is_vector = schema.is_vector
        unnamed = ["y"] if schema.is_vector else [f"target {t}" for t in range(len(columns))]
        self._targets = schema.target_names or unnamed
        pairs = zip(self._targets, columns, strict=True)
        self._blocks = [Block(f"{title} {target}", {}, names, each) for target, each in pairs]

    def _column(self, key: str) -> Floats:
        values = [block.columns[key] for block in self._blocks]
        return read_only(np.array(values[0] if self._is_vector else values))

    def _page(self, *, is_whole: bool) -> tuple[list[Block], list[str]]:
        blocks = [headed(block, self._level, is_whole=is_whole) for block in self._blocks]
        hidden = len(self.names) - len(blocks[0].names)
        more = [f"... and {hidden} more rows. to_string() shows them all"] if hidden else []
        return blocks, [*more, *self._notes]
