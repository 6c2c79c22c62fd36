"""A model's forecasts as new columns of a table, for the partitions of a cluster."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from bayeslin._base.arguments import Floats
from bayeslin._columns.roles import columns_in, layout_in
from bayeslin._models.online.bank import OnlinePerGroup
from bayeslin._models.online.conformal import OnlineConformal
from bayeslin._results.questions import fit_of

_PARTS = ("mean", "std", "lower", "upper")


class ForecastColumns:
    """A copy of a model as it is now, with the `options` of its forecasts.

    With no `level`, it gives the `parts` that `predict` does, and otherwise all that the model has.
    """

    def __init__(
        self,
        model: Any,
        level: float | None,
        options: Mapping[str, Any],
        parts: Sequence[str] = _PARTS,
    ) -> None:
        self.target_names: Sequence[str] = ()
        self.is_vector, n_targets = True, 1
        self._inputs: set[str] | None = None  # None if the model may read any column
        if isinstance(model, OnlinePerGroup | OnlineConformal):  # these have no single fit
            has_stds, has_intervals = isinstance(model, OnlinePerGroup), True
        else:
            fit = fit_of(model)  # this solves a pending partial_fit here, and not on every worker
            has_stds, has_intervals = fit.has_stds, fit.has_intervals
            features, n_targets, self.is_vector, self.target_names = fit.schema
            if features.columns or not features.width:
                self._inputs = {
                    *features.names,
                    *fit.key_columns,
                    *fit.offset_columns,
                    *_named_in(options),
                }
        self.targets = self.target_names or [f"y{t}" for t in range(n_targets)]
        has = {"mean": True, "std": has_stds, "lower": has_intervals, "upper": has_intervals}
        self._parts = [part for part in parts if has[part]]
        needs = ["return_std"] if level is None and self._parts != parts else []
        if self._parts == ["mean"]:
            needs += sorted(options.keys() - {"groups", "absorb", "offset", "trials", "scale"})
        if needs:
            kind = type(model).__name__
            raise TypeError(f"{needs[0]} needs a model with intervals from a std, unlike {kind}")
        self._model, self._level, self._options = copy.deepcopy(model), level, dict(options)

    def places_in(self, names: Sequence[object]) -> list[int]:
        """Return the columns that the model reads. If any is absent, return them all."""
        if self._inputs is None or not self._inputs.issubset(map(str, names)):
            return list(range(len(names)))
        return [j for j, name in enumerate(names) if str(name) in self._inputs] or [0]

    def of(self, rows: Any) -> dict[str, Floats]:
        """Return each part for the first target, then each for the second, and so on."""
        if self._parts == ["mean"]:
            found = [self._model.predict(rows, **self._options)]
        elif self._level is None:
            found = self._model.predict(rows, True, **self._options)
        else:
            forecast = self._model.forecast(rows, self._level, **self._options)
            found = [getattr(forecast, part) for part in self._parts]
        width = len(self.targets)
        return {
            part if width == 1 else f"{target}_{part}": values.reshape(len(values), width)[:, t]
            for t, target in enumerate(self.targets)
            for part, values in zip(self._parts, found, strict=True)
        }


def _named_in(options: Mapping[str, Any]) -> list[str]:
    """Return the columns that options such as `groups` name."""
    values = (list(value) if isinstance(value, tuple) else value for value in options.values())
    return [name for value in values for name in columns_in(layout_in(value) or {})]


def new_names(found: Sequence[str], prefix: str, taken: Sequence[object]) -> list[str]:
    """Return the names of the new columns. Spark takes names that differ in case for one."""
    added, lowered = [prefix + name for name in found], {str(name).lower() for name in taken}
    if both := [name for name in added if name.lower() in lowered]:
        raise ValueError(f"the frame already has a column {both[0]!r}. Give a prefix")
    return added
