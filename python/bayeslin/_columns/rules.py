"""What to do about new levels and gaps, and which levels there are: the options of every model."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from bayeslin._base.arguments import Floats, choice, integer
from bayeslin._columns.schema import CATEGORY, MAX_LEVELS, Column, FeatureSet, missing_column
from bayeslin._columns.values import as_categories, from_objects

Levels = Mapping[str, Sequence[Any]]
_LEAST_KEPT = 1e-12


class Rules(NamedTuple):
    unseen: str = "raise"
    missing: str = "raise"
    declared: tuple[Column, ...] = ()
    max_levels: int = MAX_LEVELS

    @property
    def drops(self) -> bool:
        """Whether a row with no target is left out. Unless it `imputes`, one with any gap is."""
        return self.missing != "raise"

    @property
    def imputes(self) -> bool:
        return self.missing == "impute"

    def declare(self, features: FeatureSet) -> FeatureSet:
        """Return features that were found without these rules, with the declared levels."""
        if not self.declared:
            return features
        declared = self.declared_among(features.names, "the data")
        if design := features.design:
            sources = {name: design.source_of(name) for name in design.open}
            declared = {
                name: declared[source]._replace(name=name)
                for name, source in sources.items()
                if source in declared
            }
        return features.with_columns(
            declared[column.name].joined(column) if column.name in declared else column
            for column in features.columns
        )

    def declared_among(self, names: Sequence[str], where: str) -> dict[str, Column]:
        for column in self.declared:
            if not names:
                raise ValueError(f"levels names columns, but {where} has no column names")
            if column.name not in names:
                raise ValueError(f"in levels: {missing_column(column.name, names, where)}")
        return {column.name: column for column in self.declared}


STRICT = Rules()


def table_rules(
    unseen: object = "raise",
    missing: object = "raise",
    levels: object = None,
    max_levels: object = MAX_LEVELS,
) -> Rules:
    if unseen is missing is STRICT.unseen and levels is None and max_levels is MAX_LEVELS:
        return STRICT
    if not isinstance(levels, Mapping | None):
        raise TypeError(f"levels must map a column to its levels, not be {type(levels).__name__}")
    unseen = choice(unseen, "unseen", ("raise", "average"))
    missing = choice(missing, "missing", ("raise", "drop", "skip", "impute"))
    return Rules(
        "average" if missing == "impute" else unseen,
        "drop" if missing == "skip" else missing,
        tuple(_declared(str(name), listed) for name, listed in (levels or {}).items()),
        integer(max_levels, "max_levels", least=1),
    )


def _declared(name: str, levels: Any) -> Column:
    if isinstance(levels, str | Set) or not isinstance(levels, Iterable):
        raise TypeError(
            f"the levels of {name!r} must be a list, in order, not {type(levels).__name__}"
        )
    values = as_categories(from_objects(list(levels), name))
    if not values.array.size or values.array.min() < 0:
        raise ValueError(f"the levels of {name!r} must be one value or more, with none missing")
    texts = tuple(values.levels[code].strip() for code in values.array)
    if len(set(texts)) < len(texts):
        raise ValueError(f"the levels of {name!r} list {max(texts, key=texts.count)!r} twice")
    return Column(name, CATEGORY, texts, is_fixed=True)


class Typical(NamedTuple):
    """What stands in for a level that the fit has not seen.

    Under a stated prior it has no indicator, and its effect is a draw from the prior. Otherwise its
    indicators hold each level's share of the rows. Under a learned prior it also differs from that
    mean by a draw, whose variance is that between the known levels.
    """

    shares: Floats  # for each feature; read only for indicators
    prior_mean: Floats | None = None  # a row for each target
    prior_precision: Floats | None = None
    effects: Floats | None = None  # the coefficients, if the prior was learned
    unit_variances: Floats | None = None  # then σ² / n, in a row for each target

    def of(self, first: int, count: int) -> tuple[Floats, tuple[Floats, Floats] | None]:
        """Return one categorical's indicators, and the mean and variance of its draw, if any."""
        span = slice(first, first + count)
        if self.prior_mean is None or self.prior_precision is None or not count:
            return np.array(self.shares[span]), None
        if not (precision := self.prior_precision[:, span]).all():
            return np.array(self.shares[span]), None
        if self.effects is not None and self.unit_variances is not None:
            shares = np.array(self.shares[span])
            # A level keeps this much of its own estimate, and so of the variance between levels.
            kept = (shares / (shares + precision * self.unit_variances)).mean(axis=1)
            spread = self.effects[:, span].var(axis=1, ddof=min(count - 1, 1))
            # Levels that happen to agree do not show that they differ by less than their errors.
            least = np.minimum(self.unit_variances[:, 0] * count, (1 / precision).mean(axis=1))
            variances = np.maximum(spread / np.maximum(kept, _LEAST_KEPT), least)
            return shares, (np.zeros(len(spread)), variances)
        return np.zeros(count), (
            self.prior_mean[:, span].mean(axis=1),
            (1 / precision).mean(axis=1),
        )
