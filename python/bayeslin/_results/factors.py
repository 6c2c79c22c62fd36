"""The factors of a fit, and the level of each that a new row has."""

from collections.abc import Mapping

import numpy as np

from bayeslin._columns.chunks import Chunk
from bayeslin._columns.keys import UNSEEN, Codes, Keys


def factor_name(name: str) -> str:
    """Return the name that users see. A lone array is stored under the name of its argument."""
    return "group" if name in ("absorb", "cluster") else name


def key_columns(factors: Mapping[str, Keys]) -> list[str]:
    """Return the columns that the factors are made of, each once."""
    return list(dict.fromkeys(name for keys in factors.values() for name in keys.names))


def factor_codes(chunk: Chunk, role: str, factors: Mapping[str, Keys]) -> list[Codes]:
    """Return each row's level of every factor, or UNSEEN.

    Columns are matched by name. The columns of a lone factor may also be matched in order.
    """
    given, names = list(chunk.roles.columns[role]), key_columns(factors)
    if set(given) != set(names) and (len(factors) > 1 or len(given) != len(names)):
        raise ValueError(f"{role} has the columns {given}, but the model was fitted with {names}")
    found = {name: chunk.codes(role, keys) for name, keys in factors.items()}
    if chunk.schema.features.apart:
        for column, (codes, _) in zip(chunk.schema.features.columns, chunk.x_parts, strict=True):
            if column.is_apart:
                found[column.name] = np.where(codes < 0, np.int32(UNSEEN), found[column.name])
    return list(found.values())


def key_of_row(chunk: Chunk, role: str, known: Keys, row: int) -> tuple[str, object]:
    """Return the name of a factor as these rows have it, and one row's key."""
    columns = chunk.roles.columns[role]
    names = known.names if set(known.names) <= columns.keys() else list(columns)
    keys, codes = chunk.roles.keys(role, names, 0)
    return ":".join(names), keys[codes[row]]
