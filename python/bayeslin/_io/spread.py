"""Frames whose partitions lie on a cluster: what a pass needs of one, and Dask's way to do it."""

import pickle
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np

from bayeslin._base.errors import import_extra
from bayeslin._columns.frames import Where, as_frame, index_columns
from bayeslin._columns.levels import as_one_part
from bayeslin._columns.schema import CATEGORY
from bayeslin._columns.values import Values
from bayeslin._io.request import Request
from bayeslin._persist.transport import CannotTravel

FAN_IN = 8  # summaries in one addition: few rounds, and at 1,000 features only 64 MB of inputs
NAME = "the frame"
_SAMPLE_TEXTS = 1000  # different cells of a column, from which its kind is judged
_SAMPLE_ROWS = 100_000

Result = TypeVar("Result")
Leaf = Callable[[int, Any], bytes]  # a partition's number and its rows, as any source, to a summary
Merge = Callable[..., bytes]  # the summaries of consecutive partitions, in order, to one


@dataclass
class Fresh:
    """A source of tables of which none overwrites the one before, so that none need be copied."""

    tables: Iterable[Any]


class SpreadFrame(ABC):
    """The columns that a request asks for, of a frame that is in partitions."""

    text_columns: dict[str, str]  # the frame's name for each, by the request's name

    @abstractmethod
    def reduced(self, leaf: Leaf, merge: Merge) -> bytes:
        """Summarise each partition where it lies, and merge `FAN_IN` neighbours at a time."""

    @abstractmethod
    def tables(self) -> Iterator[Any]:
        """Bring the rows to this process in order, a part of a partition at a time."""

    def with_text_settled(self, request: Request, attempt: Callable[[], Result | None]) -> Result:
        """Return the result of a pass in which every partition reads its text in the same way.

        Text is mostly levels, so the first `attempt` presumes that. It returns None if a partition
        raises `NotLevels`, and is then made again, after a pass that settles the text.
        """
        reader, names = request.reader, self._unsettled(request)
        if reader.kinds.keys().isdisjoint(names):
            reader.presumed = names
            reader.kinds |= dict.fromkeys(names, CATEGORY)
            try:
                result = attempt()
            finally:
                reader.presumed = ()
                for name in names:
                    del reader.kinds[name]
            if result is not None:
                reader.kinds |= dict.fromkeys(names, CATEGORY)
                return result
        self.settle_text(request)
        result = attempt()
        assert result is not None
        return result

    def _unsettled(self, request: Request) -> list[str]:
        reader = request.reader
        names = () if request.is_text_settled else self.text_columns.keys() - reader.keys
        return sorted(name for name in names if reader.kinds.get(name) != CATEGORY)

    def settle_text(self, request: Request) -> None:
        """Settle what the text means by a sample of all the partitions, which takes a pass."""
        reader, names = request.reader, self._unsettled(request)
        if not names:
            return
        leaf = partial(_sample, [self.text_columns[name] for name in names])
        samples = pickle.loads(self.reduced(leaf, _join_samples))
        for name, counts in zip(names, samples, strict=True):
            weights = np.array(list(counts.values()), dtype=np.float64)
            weights *= min(_SAMPLE_ROWS / max(weights.sum(), 1), 1)
            codes = np.repeat(np.arange(len(counts)), np.ceil(weights).astype(np.intp))
            with suppress(ValueError):  # the partition that has the bad cell will say where
                reader.read(name, Values(CATEGORY, codes, list(counts)), Where(NAME))
            reader.kinds.setdefault(name, CATEGORY)
        request.is_text_settled = True

    def __reduce__(self) -> NoReturn:
        raise CannotTravel("a frame cannot be sent to its own workers")


def _sample(names: list[str], number: int, rows: Any) -> bytes:
    samples = [Counter[str]() for _ in names]
    for table in rows.tables if isinstance(rows, Fresh) else [rows]:
        frame = as_frame(table, NAME)
        assert frame
        for j, name in enumerate(names):
            values = frame.column(frame.names.index(name))
            if values.kind == CATEGORY:
                counts = np.bincount(values.array + 1, minlength=len(values.levels) + 1)[1:]
                found = Counter(dict(zip(values.levels, counts.tolist(), strict=True)))
                samples[j] = _thinned(samples[j] + found)
    return pickle.dumps(samples)


def _join_samples(*parts: bytes) -> bytes:
    by_column = zip(*map(pickle.loads, parts), strict=True)
    return pickle.dumps([_thinned(sum(samples, Counter())) for samples in by_column])


def _thinned(counts: Counter[str]) -> Counter[str]:
    """Let every kth text stand for k. One with a leading zero is kept, since it makes codes."""
    step = max(-(-len(counts) // _SAMPLE_TEXTS), 1)
    codes = [text for text in counts if text[:1] == "0" and text[1:].isdecimal()][:1]
    kept = {text: step * counts[text] for text in list(counts)[::step]}
    return Counter(dict.fromkeys(codes, 1) | kept)


class DaskFrame(SpreadFrame):
    def __init__(self, frame: Any, request: Request) -> None:
        names, types = list(map(str, frame.columns)), list(frame.dtypes)
        places = request.choose(names, NAME, index_columns(names))
        is_text = import_extra("pandas", "dask").api.types.is_string_dtype
        self.text_columns = {name: names[j] for name, j in places.items() if is_text(types[j])}
        if len(places) < len(names):
            frame = frame[[frame.columns[j] for j in sorted(places.values())]]
        # Simplifying pushes the choice of columns into the reader, and keeps partitions' numbers.
        self._blocks = frame.simplify().to_delayed(optimize_graph=False)

    def reduced(self, leaf: Leaf, merge: Merge) -> bytes:
        return dask_tree(leaf, merge, [self._blocks])

    def tables(self) -> Iterator[Any]:
        return (block.compute() for block in self._blocks)


def dask_tree(leaf: Callable[..., Any], merge: Callable[..., Any], tables: Sequence[Any]) -> Any:
    """Reduce tables together. `leaf` takes a partition's number, and its block of each table."""
    delayed = import_extra("dask", "dask").delayed
    summarise = delayed(leaf, name="summarise", pure=False)
    add = delayed(merge, name="merge", pure=False)
    level = [summarise(j, *blocks) for j, blocks in enumerate(zip(*tables, strict=True))]
    while len(level) > 1:
        level = [add(*level[j : j + FAN_IN]) for j in range(0, len(level), FAN_IN)]
    return level[0].compute()


@contextmanager
def in_partition(number: int | None, first_row: int = 0) -> Iterator[None]:
    """Make errors name the partition, and leave any warning about levels to the whole table."""
    try:
        with as_one_part():
            yield
    except (ValueError, TypeError) as error:
        start = f"row {first_row:,}" if first_row else "start"
        error.args = (f"in partition {number}, counting rows from its {start}: {error}",)
        raise
