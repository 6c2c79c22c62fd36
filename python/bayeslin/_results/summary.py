"""A table of a fit's coefficients."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayeslin._base.arguments import Floats
from bayeslin._columns.schema import Schema
from bayeslin._results.intervals import interval, two_sided_p

# As much as anyone reads in print. The attributes hold it all.
_MOST_ROWS = 200
_MOST_REDUNDANT = 20

_LONG_COUNT = 1e4  # from here, commas help
_EXACT_COUNT = 1e15  # near here, every float is whole, and need not be a count


class Uncertainty(NamedTuple):
    """What a summary needs for intervals, from a model that has them."""

    stderr: Floats
    dof: ArrayLike  # for each target
    level: float
    with_p_values: bool = False


class Summary:
    """A fit's coefficients and their uncertainty. It prints as a table, and renders in notebooks.

    The intercept comes first. With k targets, each array has a leading axis of length k.

    Attributes
    ----------
    names : ndarray of str
    coef, stderr, lower, upper : ndarray
        Each estimate, its standard error or posterior standard deviation, and its interval.
    p_value : ndarray or None
        Two-sided, against zero. For least squares only.
    level : float
    redundant : list of str
        Columns that are constant, or combinations of the others, where nothing else pins them down.

    Examples
    --------
    >>> summary = bl.LeastSquares().fit([[0], [1], [2], [3]], [1.1, 2.9, 5.2, 6.8]).summary()
    >>> summary.names.tolist(), summary.coef.round(2)
    (['intercept', 'x0'], array([1.09, 1.94]))
    """

    def __init__(
        self,
        title: str,
        schema: Schema,
        names: Sequence[str],
        coef: Floats,
        facts: Sequence[dict[str, float]],
        *,
        uncertainty: Uncertainty | None = None,
        redundant: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> None:
        # Models make summaries, and users only read them. `facts` has an entry for each target.
        self.names = np.array(names, dtype=object)
        self.coef = coef
        self.redundant = list(redundant)
        self.stderr: Any = None
        self.lower: Any = None
        self.upper: Any = None
        self.p_value: Floats | None = None
        self.level: Any = None
        columns = {"coef": coef}
        if uncertainty:
            self.stderr, dof, self.level, with_p_values = uncertainty
            dof = np.asarray(dof)[..., np.newaxis]
            self.lower, self.upper = interval(coef, self.stderr, dof, self.level)
            columns["stderr"] = self.stderr
            columns[f"lower {100 * self.level:g}%"] = self.lower
            columns[f"upper {100 * self.level:g}%"] = self.upper
            if with_p_values:
                columns["p-value"] = self.p_value = two_sided_p(coef, self.stderr, dof)
        if redundant:
            hidden = len(redundant) - _MOST_REDUNDANT
            more = f" and {hidden} more" if hidden > 0 else ""
            notes = [f"Redundant columns: {', '.join(redundant[:_MOST_REDUNDANT])}{more}", *notes]
        self._table = Table(title, schema, names, columns, facts, notes)

    def __repr__(self) -> str:
        return self._table.text()

    def _repr_html_(self) -> str:
        return self._table.html()


def _number(value: float) -> str:
    is_count = _LONG_COUNT <= abs(value) < _EXACT_COUNT and value % 1 == 0
    return f"{value:,.0f}" if is_count else f"{value:.6g}"


def _printable(text: str) -> str:
    """Names come from users' files, and must not steer a terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


class Table:
    """Lays out named columns of numbers, one block for each target."""

    def __init__(
        self,
        title: str,
        schema: Schema,
        names: Sequence[str],
        columns: dict[str, Any],
        facts: Sequence[dict[str, float]],
        notes: Sequence[str] = (),
    ) -> None:
        self._notes = [_printable(note) for note in notes]
        if len(names) > _MOST_ROWS:
            self._notes.insert(0, f"... and {len(names) - _MOST_ROWS} more coefficients")
        self._blocks = []
        for t, about in enumerate(facts):
            target = schema.target_names[t] if schema.target_names else f"target {t}"
            is_named = schema.target_names or not schema.is_vector
            heading = _printable(f"{title} of {target}" if is_named else title)
            values = [np.atleast_2d(column)[t] for column in columns.values()]
            rows = [["", *columns]] + [
                [_printable(name), *(f"{column[j]:.6g}" for column in values)]
                for j, name in enumerate(names[:_MOST_ROWS])
            ]
            line = ", ".join(f"{name} {_number(value)}" for name, value in about.items())
            self._blocks.append((heading, line, rows))

    def text(self) -> str:
        blocks = []
        for heading, facts, rows in self._blocks:
            first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
            lines = [
                name.ljust(first)
                + "".join(cell.rjust(width + 2) for cell, width in zip(cells, widths, strict=True))
                for name, *cells in rows
            ]
            blocks.append("\n".join([heading, facts, *lines]))
        return "\n".join(["\n\n".join(blocks), *self._notes])

    def html(self) -> str:
        from html import escape

        def row(cells: list[str], tag: str) -> str:
            rest = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells[1:])
            return f"<tr><th>{escape(cells[0])}</th>{rest}</tr>"

        tables = [
            f"<table><caption>{escape(heading)}<br>{escape(facts)}</caption>"
            f"<thead>{row(rows[0], 'th')}</thead>"
            f"<tbody>{''.join(row(cells, 'td') for cells in rows[1:])}</tbody></table>"
            for heading, facts, rows in self._blocks
        ]
        return "".join(tables + [f"<p>{escape(note)}</p>" for note in self._notes])
