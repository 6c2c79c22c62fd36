"""The factors of a fit, and the level of each that a new row has."""

from collections.abc import Mapping
from typing import NamedTuple

from bayeslin._columns.asides import Aside
from bayeslin._columns.keys import Codes, Keys, read_keys, recoded


class RowLevels(NamedTuple):
    """The levels of one factor that some rows have."""

    keys: Keys  # the distinct levels among these rows
    codes: Codes  # each row's place in `keys`
    places: Codes  # the place of each of `keys` among the fit's levels, or UNSEEN

    @property
    def fitted_codes(self) -> Codes:
        """Each row's place among the fit's levels, or UNSEEN."""
        return recoded(self.codes, self.places)


def factor_name(name: str) -> str:
    """Return the name that users see. A lone array is stored under the name of its argument."""
    return "group" if name in ("absorb", "cluster") else name


def key_columns(factors: Mapping[str, Keys]) -> list[str]:
    """Return the columns that the factors are made of, each once."""
    return list(dict.fromkeys(name for keys in factors.values() for name in keys.names))


def flattened(given: object) -> object:
    """Turn a list such as ``["school", ("school", "class")]`` into the columns that it names."""
    if not isinstance(given, list) or not any(isinstance(item, tuple) for item in given):
        return given
    names = [name for item in given for name in (item if isinstance(item, tuple) else [item])]
    return list(dict.fromkeys(names)) if all(isinstance(name, str) for name in names) else given


def read_levels(
    factors: Mapping[str, Keys], role: str, columns: Aside, n_rows: int
) -> list[RowLevels]:
    """Look up each row's level of every factor.

    Columns are matched by name. The columns of a lone factor may also be matched in order.
    """
    names = key_columns(factors)
    if columns.keys() != set(names):
        if len(factors) > 1 or len(columns) != len(names):
            raise ValueError(
                f"{role} has the columns {list(columns)}, but the model was fitted with {names}"
            )
        chosen = [columns]
    else:
        chosen = [{name: columns[name] for name in keys.names} for keys in factors.values()]
    found = [read_keys(part, n_rows) for part in chosen]
    return [
        RowLevels(keys, codes, known.find(keys))
        for known, (keys, codes) in zip(factors.values(), found, strict=True)
    ]


def codes_among(known: Keys, keys: Keys, codes: Codes) -> Codes:
    """Return each row's place in `known`, given its place in `keys`."""
    return codes if keys is known else recoded(codes, known.find(keys))


def level_codes(
    known: Mapping[str, Keys], factors: Mapping[str, tuple[Keys, Codes]]
) -> list[Codes]:
    """Return the rows' codes for each factor of `known`. A level that it lacks is UNSEEN."""
    return [codes_among(keys, *factors[name]) for name, keys in known.items()]
