"""The ways to print and export a table of results."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bayeslin._base.texts import for_spreadsheet
from bayeslin._persist.atomic import atomic_path
from bayeslin._results.layout import Block, as_html, as_markdown, as_text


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
