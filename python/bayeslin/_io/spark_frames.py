"""A Spark DataFrame as Arrow tables, on the executors that hold its partitions."""

import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from bayeslin._base.errors import import_extra
from bayeslin._base.libraries import is_a
from bayeslin._columns.frames import index_columns
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import block_rows
from bayeslin._io.spread import FAN_IN, NAME, Fresh, Leaf, Merge, SpreadFrame

# Most of a pass goes on Spark's turning rows into Arrow. It does that much sooner for one array
# of numbers than for as many columns.
_BUNDLED = {"double", "float", "long", "integer"}
_NESTED = {"array", "map", "struct", "variant", "vectorudt", "matrixudt"}
_TEXT = {"string", "varchar", "char"}
_MOST_FETCHED = 2**28  # bytes in one job, if Spark allows so many
_OUTPUT = "number long, payload binary"

Outcome = bytes | Exception


def is_spark_frame(value: object) -> bool:
    return is_a(value, "pyspark.sql", "DataFrame")


def by_position(frame: Any) -> Any:
    """Rename the columns, because Spark reads a dot as a path, and takes X and x for one name."""
    return frame.toDF(*(f"c{j}" for j in range(len(frame.columns))))


def partition_number() -> int:
    return import_extra("pyspark", "spark").TaskContext.get().partitionId()


class _Layout(NamedTuple):
    """The columns' names, and which of them each field of a batch holds."""

    names: list[str]
    bundles: list[list[int]]

    def tables(self, batches: Iterable[Any]) -> Iterator[Any]:
        """Spark's batches are small, so several make one table."""
        most = block_rows(len(self.names))
        waiting: list[Any] = []
        for batch in batches:
            if waiting and sum(map(len, waiting)) + len(batch) > most:
                yield self._table(waiting)
                waiting = []
            waiting.append(batch)
        if waiting:
            yield self._table(waiting)

    def _table(self, batches: list[Any]) -> Any:
        arrow = import_extra("pyarrow", "spark")
        columns: dict[int, Any] = {}
        for places, field in zip(self.bundles, arrow.Table.from_batches(batches), strict=True):
            parts = _unbundled(field, len(places)) if len(places) > 1 else [field]
            columns.update(zip(places, parts, strict=True))
        return arrow.table([columns[j] for j in sorted(columns)], names=self.names)


def _unbundled(field: Any, width: int) -> list[Any]:
    """Return the columns of a field that has `width` numbers in each row."""
    arrow, chunks = import_extra("pyarrow", "spark"), [chunk.flatten() for chunk in field.chunks]

    def transposed(parts: list[Any]) -> Any:
        # Arrow's pool keeps its pages, where numpy would fault in new ones for every table.
        buffer = arrow.allocate_buffer(sum(part.nbytes for part in parts))
        columns = np.frombuffer(buffer, parts[0].dtype).reshape(width, -1)
        return np.concatenate([part.reshape(-1, width).T for part in parts], axis=1, out=columns)

    if not any(chunk.null_count for chunk in chunks):
        return list(map(arrow.array, transposed([chunk.to_numpy() for chunk in chunks])))
    values = transposed([chunk.fill_null(0).to_numpy() for chunk in chunks])
    gaps = transposed([chunk.is_null().to_numpy(zero_copy_only=False) for chunk in chunks])
    return [arrow.array(column, mask=mask) for column, mask in zip(values, gaps, strict=True)]


class SparkFrame(SpreadFrame):
    def __init__(self, frame: Any, request: Request) -> None:
        if frame.isStreaming:
            raise TypeError(
                "the frame is a stream, and has no end. Scan each batch in foreachBatch"
            )
        if type(frame).__module__.startswith("pyspark.sql.connect"):
            raise TypeError("summaries are merged in an RDD, which Spark Connect does not have")
        fields = frame.schema.fields
        chosen = request.choose(frame.columns, NAME, index_columns(frame.columns))
        places = sorted(chosen.values())
        self.text_columns = {
            name: fields[j].name
            for name, j in chosen.items()
            if fields[j].dataType.typeName() in _TEXT
        }
        bundles: dict[object, list[int]] = {}
        for j, field in enumerate(fields[place] for place in places):
            if (kind := field.dataType.typeName()) in _NESTED:
                raise TypeError(
                    f"column {field.name!r} of the frame has several values in a row. Give each a "
                    "column of its own, or name the columns to use, with features"
                )
            bundles.setdefault(kind if kind in _BUNDLED else j, []).append(j)
        self._layout = _Layout([fields[place].name for place in places], list(bundles.values()))
        array = import_extra("pyspark.sql.functions", "spark").array
        named = ([f"c{places[j]}" for j in bundle] for bundle in bundles.values())
        columns = [array(*names) if len(names) > 1 else names[0] for names in named]
        self._frame = by_position(by_position(frame).select(*columns))

    def reduced(self, leaf: Leaf, merge: Merge) -> bytes:
        level = self._frame.mapInArrow(partial(_summarise, self._layout, leaf), _OUTPUT).rdd
        count = level.getNumPartitions()
        while count > FAN_IN:
            count = -(-count // FAN_IN)
            level = level.keyBy(_parent).partitionBy(count, int).values()
            level = level.mapPartitionsWithIndex(partial(_merge_children, merge), True)
        if not (last := list(_fetched(level.map(itemgetter(1)), list(range(count))))):
            return leaf(0, Fresh([]))
        if isinstance(total := _merged(merge, enumerate(last)), Exception):
            raise total
        return total

    def tables(self) -> Iterator[Any]:
        ipc = import_extra("pyarrow.ipc", "spark")
        payloads = self._frame.mapInArrow(partial(_serialise, self._layout), _OUTPUT).rdd
        payloads = payloads.map(itemgetter(1))
        for number in range(payloads.getNumPartitions()):
            for payload in _fetched(payloads, [number]):
                yield ipc.open_stream(payload).read_all()


def _fetched(payloads: Any, partitions: list[int]) -> Iterator[bytes]:
    """Bring the payloads of some partitions to the driver, in order.

    Spark fails a job whose results pass spark.driver.maxResultSize. So if they are large, they are
    computed again, kept on the executors, and fetched in pieces by a series of jobs.
    """
    context = payloads.context
    limit = context.getConf().get("spark.driver.maxResultSize", "1g").strip().lower()
    size, unit = re.findall(r"(\d+)([kmgtp]?)", limit)[0]
    budget = min(
        (int(size) << 10 * " kmgtp".index(unit or " ")) // 2 or _MOST_FETCHED, _MOST_FETCHED
    )
    if not partitions:
        return
    found = context.runJob(payloads, partial(_if_small, budget // len(partitions)), partitions)
    if None not in found:
        yield from found
        return
    pieces = payloads.flatMap(partial(_in_pieces, budget // FAN_IN)).persist()
    try:
        sizes = context.runJob(pieces, _sizes, partitions)
        for number, lengths in zip(partitions, sizes, strict=True):
            # A job takes the pieces that end within one half of the budget.
            _, starts = np.unique(np.cumsum(lengths) // (budget // 2), return_index=True)
            waiting: list[bytes] = []
            for start, stop in pairwise([*starts.tolist(), len(lengths)]):
                for piece in context.runJob(pieces, partial(_between, start, stop), [number]):
                    if piece:
                        waiting.append(piece)
                    else:
                        yield b"".join(waiting)
                        waiting = []
    finally:
        pieces.unpersist()


def _if_small(budget: int, payloads: Iterable[bytes]) -> Sequence[bytes | None]:
    found, size = [], 0
    for payload in payloads:
        if (size := size + len(payload)) <= budget:
            found.append(payload)
    return found if size <= budget else [None]


def _in_pieces(size: int, payload: bytes) -> list[bytes]:
    """Cut a payload into pieces, followed by an empty one that marks its end."""
    return [*(payload[start : start + size] for start in range(0, len(payload), size)), b""]


def _sizes(pieces: Iterable[bytes]) -> list[list[int]]:
    return [list(map(len, pieces))]


def _between(start: int, stop: int, pieces: Iterable[bytes]) -> Iterable[bytes]:
    return islice(pieces, start, stop)


def _output(payload: bytes) -> Any:
    arrow = import_extra("pyarrow", "spark")
    return arrow.record_batch({"number": [partition_number()], "payload": [payload]})


def _outcome(work: Callable[..., bytes], *args: object) -> Outcome:
    """Return the result or the refusal. Spark would retry a raised error, and lose its type."""
    try:
        return work(*args)
    except (ValueError, TypeError) as error:
        return error


def _summarise(layout: _Layout, leaf: Leaf, batches: Iterable[Any]) -> Iterator[Any]:
    yield _output(pickle.dumps(_outcome(leaf, partition_number(), Fresh(layout.tables(batches)))))


def _parent(child: Sequence[Any]) -> int:
    return child[0] // FAN_IN


def _merged(merge: Merge, children: Iterable[Sequence[Any]]) -> Outcome:
    """Merge in the order of the partitions, whichever of them finished first."""
    parts = [pickle.loads(payload) for _, payload in sorted(children, key=itemgetter(0))]
    errors = (part for part in parts if isinstance(part, Exception))
    return next(errors, None) or (_outcome(merge, *parts) if len(parts) > 1 else parts[0])


def _merge_children(merge: Merge, number: int, children: Iterable[Any]) -> list[tuple[int, bytes]]:
    found = list(children)  # Spark may skip an empty partition
    return [(number, pickle.dumps(_merged(merge, found)))] if found else []


def _serialise(layout: _Layout, batches: Iterable[Any]) -> Iterator[Any]:
    arrow = import_extra("pyarrow", "spark")
    for table in layout.tables(batches):
        with arrow.ipc.new_stream(sink := arrow.BufferOutputStream(), table.schema) as writer:
            writer.write_table(table)
        yield _output(sink.getvalue().to_pybytes())
