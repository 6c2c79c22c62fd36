"""Frames whose partitions lie on a cluster: what a pass needs of one, and Dask's way to do it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from bayeslin._base.errors import import_extra
from bayeslin._columns.doubts import as_one_part
from bayeslin._io.request import Request
from bayeslin._persist.parcels import CannotTravel

FAN_IN = 8  # summaries in one addition: few rounds, and at 1,000 features only 64 MB of inputs
NAME = "the frame"

Leaf = Callable[[int, Any], bytes]  # a partition's number and its rows, as any source, to a summary
Merge = Callable[..., bytes]  # the summaries of consecutive partitions, in order, to one


@dataclass
class Fresh:
    """A source of tables of which none overwrites the one before, so that none need be copied."""

    tables: Iterable[Any]


class SpreadFrame(ABC):
    """The columns that a request asks for, of a frame that is in partitions."""

    @abstractmethod
    def reduced(self, leaf: Leaf, merge: Merge) -> bytes:
        """Summarise each partition where it lies, and merge `FAN_IN` neighbours at a time."""

    @abstractmethod
    def tables(self) -> Iterator[Any]:
        """The rows in order, brought to this process a partition at a time."""

    def __reduce__(self) -> NoReturn:
        raise CannotTravel("a frame cannot be sent to its own workers")


class DaskFrame(SpreadFrame):
    def __init__(self, frame: Any, request: Request) -> None:
        places = request.choose(list(map(str, frame.columns)), NAME)
        if len(places) < len(frame.columns):
            frame = frame[[frame.columns[j] for j in sorted(places.values())]]
        # Simplifying pushes the choice of columns into the reader, and keeps partitions' numbers.
        self._blocks = frame.simplify().to_delayed(optimize_graph=False)

    def reduced(self, leaf: Leaf, merge: Merge) -> bytes:
        return dask_tree(leaf, merge, [self._blocks])

    def tables(self) -> Iterator[Any]:
        return (block.compute() for block in self._blocks)


def dask_tree(leaf: Callable[..., Any], merge: Callable[..., Any], tables: Sequence[Any]) -> Any:
    """`leaf` takes a partition's number, and its delayed block of each table."""
    delayed = import_extra("dask", "dask").delayed
    summarise = delayed(leaf, name="summarise", pure=False)
    add = delayed(merge, name="merge", pure=False)
    level = [summarise(j, *blocks) for j, blocks in enumerate(zip(*tables, strict=True))]
    while len(level) > 1:
        level = [add(*level[j : j + FAN_IN]) for j in range(0, len(level), FAN_IN)]
    return level[0].compute()


@contextmanager
def in_partition(number: int | None, first_row: int = 0) -> Iterator[None]:
    """For work on one partition: its errors say which, and its doubts wait for the whole."""
    try:
        with as_one_part():
            yield
    except (ValueError, TypeError) as error:
        start = f"row {first_row:,}" if first_row else "start"
        error.args = (f"in partition {number}, counting rows from its {start}: {error}",)
        raise
