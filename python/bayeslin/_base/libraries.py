"""Recognising the objects of optional libraries, without importing them."""

import sys

_frame_kinds: dict[type, str] = {}


def is_a(value: object, library: str, *types: str) -> bool:
    """Test the type of `value`, though its library may be absent, or only half imported."""
    if (module := sys.modules.get(library)) is not None:
        for name in types:  # not any(), whose generator would double the cost
            if isinstance(value, getattr(module, name, ())):
                return True
    return False


def frame_kind(value: object) -> str | None:
    """Return "pandas", "polars", "lazy polars" or "arrow" for a frame, and otherwise None."""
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


def dask_shuffles(value: object) -> set[str]:
    """Return the names of the shuffles behind a Dask collection that order rows by chance.

    Those on disk and between workers add rows to a partition in the order in which tasks run.
    """
    graph = value.__dask_graph__() if hasattr(value, "__dask_graph__") else ()
    names = {key[0] for key in graph if isinstance(key, tuple) and isinstance(key[0], str)}
    is_on_disk = any(name.startswith("shuffle-partition-") for name in names)
    starts = ("shuffle-transfer-", "hash-join-transfer-", *(["diskshuffle-"] if is_on_disk else []))
    return {name for name in names if name.startswith(starts)}


def unpairable(name: str) -> ValueError:
    return ValueError(
        f"{name} comes from a Dask shuffle, as after set_index or a merge, which orders the rows "
        "differently each time, so they cannot be paired with others. Persist the frame first, or "
        "pass the frame itself to fit_source or bayeslin.dask.scan"
    )
