"""Writing a command's tables, and deciding which files a command may replace."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import bayeslin as bl
from bayeslin._base.texts import FORMULA, JUST_A_NUMBER

PARQUET_SUFFIXES = (".parquet", ".pq")
_LONGEST_HEADER = 2**20
_RESULT = re.compile(r"(.*_)?(mean|median|lower|upper)")


def require_replaceable(path: str, is_ours: Callable[[str], bool], *, force: bool) -> None:
    """Raise if `path` holds something that the command could not have written."""
    if force or not os.path.isfile(path) or not os.path.getsize(path):
        return
    with suppress(ValueError):
        if is_ours(path):
            return
    raise ValueError(
        f"{path} exists, and is not what this command writes. Name another file after -o, or "
        "give --force to replace it"
    )


def is_fitted_model(path: str) -> bool:
    """Return whether `fit` could have written this file. A stream's checkpoint is not one."""
    saved = bl.load(path)
    is_stream = isinstance(saved, bl.OnlineRegression | bl.OnlineConformal | bl.OnlinePerGroup)
    return hasattr(saved, "fit_source") and not is_stream


def holds_predictions(path: str, names: Sequence[str]) -> bool:
    """Return whether a table has these columns, or ends with a mean and its interval.

    `write_tables` quotes every name, which also tells its CSV files from most others.
    """
    if path.lower().endswith(PARQUET_SUFFIXES):
        from pyarrow import parquet

        schema = parquet.read_schema(path)
        found = [] if schema.pandas_metadata else schema.names
    else:
        with open(path, encoding="utf-8", newline="") as file:
            header = file.readline(_LONGEST_HEADER)
        is_quoted = header.startswith('"') and header.endswith('"\n')
        found = header[1:-2].split('","') if is_quoted else []
    last = [match and match[2] for match in map(_RESULT.fullmatch, found[-3:])]
    is_interval = last in (["mean", "lower", "upper"], ["median", "lower", "upper"])
    return is_interval or found in (list(names), ["mean"])


def plain(column: Any) -> Any:
    """Return a column without its dictionary, which may differ from one block to the next."""
    is_coded = hasattr(column.type, "index_type")
    return column.cast(column.type.value_type) if is_coded else column


def _inert(column: Any) -> Any:
    """Return a column with no cell that a spreadsheet would run.

    Such text gets an apostrophe in front, and minus infinity is left empty.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_floating(column.type):
        is_unbounded = pc.equal(column.cast(pa.float64()), float("-inf"))
        return pc.if_else(is_unbounded, None, column) if pc.any(is_unbounded).as_py() else column
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    text = column.cast(pa.string())
    is_formula, is_number = (
        pc.match_substring_regex(text, form) for form in (FORMULA, JUST_A_NUMBER)
    )
    quoted = pc.binary_join_element_wise("'", text, "")
    return pc.if_else(pc.and_not(is_formula, is_number), quoted, text)


def write_tables(tables: Iterable[Any], sink: Any, *, as_parquet: bool) -> None:
    import pyarrow as pa
    from pyarrow import csv, parquet

    with ExitStack() as stack:
        writer = None
        for table in tables:
            if not as_parquet:
                names = _inert(pa.array(table.column_names)).to_pylist()
                table = pa.table([_inert(column) for column in table.columns], names=names)
            if writer is None:
                kind = parquet.ParquetWriter if as_parquet else csv.CSVWriter
                writer = stack.enter_context(kind(sink, table.schema))
            writer.write_table(table)
