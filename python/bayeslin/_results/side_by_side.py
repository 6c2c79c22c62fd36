"""Several models' coefficients in one table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeslin._results.layout import Block
from bayeslin._results.summary import Summary
from bayeslin._results.table import _Table

_FACTS = ("n", "R²", "within R²", "noise std", "deviance", "log-likelihood", "log evidence")
_ABOUT_THE_MODEL = ("Errors", "Absorbed")  # the notes of a summary that get a row


class ModelTable(_Table):
    """Models side by side, from `table`. It prints, and renders in notebooks.

    Each coefficient has its standard error below it, in brackets.

    Examples
    --------
    >>> model = bl.LeastSquares().fit({"x": [0, 1, 2, 3]}, [1.1, 2.9, 5.2, 6.8])
    >>> bl.table({"line": model}).to_frame().loc["x", "line"].round(2).tolist()
    [1.94, 0.09]
    """

    _targets, _is_vector = [""], True

    def __init__(self, summaries: Mapping[str, Summary]) -> None:
        cells = {model: _cells(summary) for model, summary in summaries.items()}
        keys = list(dict.fromkeys(key for each in cells.values() for key in each))
        order = {"coef": 0, "stderr": 0, "fact": 1, "note": 2}
        self._keys = sorted(keys, key=lambda key: (order[key[1]], key[0] != "intercept"))
        self._cells = cells
        self._numbers = [key for key in self._keys if key[1] != "note"]
        columns = {
            model: [each.get(key, np.nan) for key in self._numbers] for model, each in cells.items()
        }
        names = [f"{name} (stderr)" if kind == "stderr" else name for name, kind in self._numbers]
        self._blocks = [Block("", {}, names, columns)]
        baselines = (
            f"{n}={level}" for each in summaries.values() for n, level in each.baselines.items()
        )
        listed = ", ".join(dict.fromkeys(baselines))
        self._notes = [f"Baseline levels: {listed}"] if listed else []

    def _page(self, *, is_whole: bool) -> tuple[list[Block], list[str]]:
        names = ["" if kind == "stderr" else name for name, kind in self._keys]
        columns = {
            model: [_text(each.get(key), key[1]) for key in self._keys]
            for model, each in self._cells.items()
        }
        return [Block("Coefficients, with standard errors", {}, names, columns)], self._notes

    def to_frame(self) -> Any:
        """Return a column for each model, indexed by name and by "coef", "stderr" or "fact"."""
        import pandas

        index = pandas.MultiIndex.from_tuples(self._numbers, names=["name", "kind"])
        return pandas.DataFrame(self._blocks[0].columns, index=index)


def _cells(summary: Summary) -> dict[tuple[str, str], Any]:
    cells: dict[tuple[str, str], Any] = {}
    for j, name in enumerate(summary.names):
        cells[name, "coef"] = summary.coef.ravel()[j]
        cells[name, "stderr"] = np.nan if summary.stderr is None else summary.stderr.ravel()[j]
    for name, value in summary.facts.items():
        if name in _FACTS or name.startswith("first-stage"):
            cells[name, "fact"] = np.ravel(value)[0]
    for note in summary.notes:
        label, _, text = note.partition(": ")
        if label in _ABOUT_THE_MODEL:
            cells[label.lower(), "note"] = text
    return cells


def _text(value: Any, kind: str) -> str:
    if kind == "note" or value is None or np.isnan(value):
        return value if isinstance(value, str) else ""
    if kind == "stderr":
        return f"({value:.4g})"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def table(models: Mapping[str, Any] | Sequence[Any]) -> ModelTable:
    """Set fitted models side by side, as a paper does.

    Parameters
    ----------
    models : dict from a heading to a model, or a list of models
        Anything that has a ``summary`` of one target.

    Examples
    --------
    >>> rows = {"x": [0, 1, 2, 3, 4], "z": [1, 0, 0, 1, 1]}
    >>> y = [1.1, 2.9, 5.2, 6.8, 9.1]
    >>> plain, both = bl.LeastSquares().fit({"x": rows["x"]}, y), bl.LeastSquares().fit(rows, y)
    >>> bl.table({"plain": plain, "both": both}).to_frame().loc["x", "coef"].round(3).tolist()
    [1.99, 1.995]
    """
    if isinstance(models, list | tuple):
        models = {f"({j})": model for j, model in enumerate(models, 1)}
    if not isinstance(models, Mapping) or not models:
        raise TypeError("table takes a dict from headings to fitted models, or a list of models")
    summaries = {}
    for name, model in models.items():
        summary = model.summary() if hasattr(type(model), "summary") else model
        if not isinstance(summary, Summary):
            raise TypeError(f"{name!r} must be a fitted model, not {type(model).__name__}")
        if summary.coef.size != len(summary.names):
            raise ValueError(f"{name!r} has several targets. Fit each alone, to give it a column")
        summaries[str(name)] = summary
    return ModelTable(summaries)
