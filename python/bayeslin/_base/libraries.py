"""Recognising the objects of optional libraries, without importing them."""

import sys

_frame_kinds: dict[type, str] = {}


def is_a(value: object, library: str, *types: str) -> bool:
    """`isinstance`, for a library that may be absent, or half imported by another thread."""
    if (module := sys.modules.get(library)) is not None:
        for name in types:  # not any(), whose generator would double the cost
            if isinstance(value, getattr(module, name, ())):
                return True
    return False


def frame_kind(value: object) -> str | None:
    """Which of "pandas", "polars", "lazy polars" and "arrow" a frame is, or None."""
    if not hasattr(type(value), "columns"):  # so that arrays and lists never import narwhals
        return None
    if not (kind := _frame_kinds.get(type(value))) and (kind := _find_kind(value)):
        _frame_kinds[type(value)] = kind
    return kind


def _find_kind(value: object) -> str | None:
    if is_a(value, "pyarrow", "Table", "RecordBatch"):  # narwhals does not know a batch
        return "arrow"
    from narwhals import dependencies as frames

    if frames.is_narwhals_dataframe(value) or frames.is_narwhals_lazyframe(value):
        return None  # the tests below would warn of these
    if frames.is_pandas_dataframe(value):
        return "pandas"
    if frames.is_polars_dataframe(value):
        return "polars"
    return "lazy polars" if frames.is_polars_lazyframe(value) else None
