"""Blocks of named numbers as text, HTML, Markdown and LaTeX."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bayeslin._base.texts import for_latex, for_markdown, printable

_LONG_COUNT = 1e4  # a count this large is printed with commas
_EXACT_COUNT = 1e15  # a float this large is always whole, so it need not be a count
_LINE = 88


class Block(NamedTuple):
    heading: str
    facts: Mapping[str, float]
    names: Sequence[str]
    columns: Mapping[str, Any]  # each has a number or a text for each name

    def rows(self) -> list[list[str]]:
        """Return the cells, under a row of headers."""
        body = [
            [_cell(name), *(_cell(column[j]) for column in self.columns.values())]
            for j, name in enumerate(self.names)
        ]
        return [["", *self.columns], *body]

    def fact_lines(self) -> list[str]:
        lines = [""] if self.facts else []
        for name, value in self.facts.items():
            if len(lines[-1]) + len(fact := f"{name} {_number(value)}") > _LINE:
                lines.append("")
            lines[-1] += f", {fact}" if lines[-1] else fact
        return lines


def _cell(value: float | str) -> str:
    return printable(value) if isinstance(value, str) else f"{value:.6g}"


def _number(value: float) -> str:
    is_count = _LONG_COUNT <= abs(value) < _EXACT_COUNT and value % 1 == 0
    return f"{value:,.0f}" if is_count else f"{value:.6g}"


def as_text(blocks: Sequence[Block], notes: Sequence[str]) -> str:
    texts = []
    for block in blocks:
        rows = block.rows()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [
            name.ljust(first)
            + "".join(cell.rjust(width + 2) for cell, width in zip(cells, widths, strict=True))
            for name, *cells in rows
        ]
        heading = printable(block.heading)
        texts.append("\n".join([heading, *block.fact_lines(), *map(str.rstrip, lines)]))
    return "\n".join(["\n\n".join(texts), *map(printable, notes)])


def as_html(blocks: Sequence[Block], notes: Sequence[str]) -> str:
    from html import escape

    def row(cells: list[str], tag: str) -> str:
        rest = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells[1:])
        return f"<tr><th>{escape(cells[0])}</th>{rest}</tr>"

    parts = []
    for block in blocks:
        headers, *body = block.rows()
        caption = "<br>".join(map(escape, [printable(block.heading), *block.fact_lines()]))
        parts.append(
            f"<table><caption>{caption}</caption><thead>{row(headers, 'th')}</thead>"
            f"<tbody>{''.join(row(cells, 'td') for cells in body)}</tbody></table>"
        )
    return "".join(parts + [f"<p>{escape(printable(note))}</p>" for note in notes])


def as_markdown(blocks: Sequence[Block], notes: Sequence[str]) -> str:
    paragraphs = []
    for block in blocks:
        headers, *body = ([for_markdown(cell) for cell in row] for row in block.rows())
        rule = ["---"] + ["---:"] * len(block.columns)
        table = "\n".join(f"| {' | '.join(cells)} |" for cells in (headers, rule, *body))
        facts = for_markdown(", ".join(block.fact_lines()))
        paragraphs += [f"**{for_markdown(block.heading).strip()}**", facts, table]
    return "\n\n".join([*filter(None, paragraphs), *map(for_markdown, notes)]) + "\n"


def as_latex(blocks: Sequence[Block], notes: Sequence[str]) -> str:
    paragraphs = []
    for block in blocks:
        headers, *body = (" & ".join(map(for_latex, row)) + r" \\" for row in block.rows())
        opening = rf"\begin{{tabular}}{{l{'r' * len(block.columns)}}}"
        lines = [opening, r"\hline", headers, r"\hline", *body, r"\hline", r"\end{tabular}"]
        about = (block.heading, ", ".join(block.fact_lines()))
        paragraphs += [*map(for_latex, about), "\n".join(lines)]
    return "\n\n".join([*filter(None, paragraphs), *map(for_latex, notes)]) + "\n"
