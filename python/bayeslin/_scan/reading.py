"""The reading loop: one pass over the blocks of a source, in this process."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from bayeslin._columns.census import Census
from bayeslin._columns.chunks import Chunk, joined
from bayeslin._columns.digests import digest_of
from bayeslin._columns.gaps import empty_column
from bayeslin._columns.schema import FeatureSet
from bayeslin._columns.text.notation import Notation
from bayeslin._io.row_blocks import RowBlock
from bayeslin._io.sources import read_blocks
from bayeslin._scan.options import ScanOptions
from bayeslin._scan.plans import Plan, Survey
from bayeslin._scan.statistics import Part, RunningSum, Statistic, dense_work, merge
from bayeslin._scan.tables import Table, census_of, text_census_of

# Multiplications that take about half a second. Only the main thread sees Ctrl-C.
_LONG_WORK = 4e9

_HEAD_ROWS = 2000  # so many rows show whether text repeats, if the table has more

Noted = tuple[RowBlock, Notation]  # a block, and how the text has been read up to its end
Job = Callable[[], None]


@dataclass
class Found:
    """What a pass has found of the rows, whatever else it works out."""

    features: FeatureSet | None  # they grow by any new level
    n_seen: int = 0
    n_dropped: int = 0
    digest: int = 0
    empty_column: str | None = None  # one that had no value in a whole block
    lengths: dict[int, int] = field(default_factory=dict)  # of each partition, by its number


class Pass:
    """One reading of a source.

    If `features` are given, an earlier pass found them, and a new level is an error.
    """

    def __init__(
        self, source: object, options: ScanOptions, features: FeatureSet | None, *, digests: bool
    ) -> None:
        self.source, self.options, self.digests = source, options, digests
        self.features = features
        self.starts: dict[int, int] = {}  # each partition's first row, if an earlier pass counted
        self.first_row = 0
        self.is_partition = False  # one partition cannot settle what to leave out of them all
        self.found = Found(features)

    def reduce(self, statistic: Statistic[Part]) -> Part | None:
        total, waiting = RunningSum[Part](), list[Chunk]()
        n_waiting = 0

        def flush() -> None:
            nonlocal n_waiting
            if waiting:
                chunk, waiting[:], n_waiting = joined(waiting, keeps_places=True), [], 0
                total.add(statistic.of(chunk))

        def add(chunk: Chunk) -> None:
            nonlocal n_waiting
            if chunk.n_rows >= (least := statistic.least_rows(chunk)):
                flush()
                total.add(statistic.of(chunk))
                return
            waiting.append(chunk.copied())
            if (n_waiting := n_waiting + chunk.n_rows) >= least:
                flush()

        self.run(add, statistic.work)
        flush()
        return total.total()

    def run(
        self, use: Callable[[Chunk], None], work: Callable[[Chunk], float] = dense_work
    ) -> None:
        """Call `use` with each chunk, in order. `work` counts its multiplications."""
        request = self.options.request
        with self._blocks() as blocks:
            noted = ((block, request.notation) for block in blocks)
            _overlapped(noted, partial(self._use, use, work))

    @contextmanager
    def _blocks(self) -> Iterator[Iterator[RowBlock]]:
        options = self.options
        with read_blocks(self.source, options.request, options.progress) as blocks:
            yield blocks if options.preparation or self.is_partition else self._settling(blocks)

    def _settling(self, blocks: Iterator[RowBlock]) -> Iterator[RowBlock]:
        """Yield the blocks, once the first rows have shown which text hardly repeats."""
        options, head, census = self.options, list[RowBlock](), RunningSum[Census]()
        fault = None
        try:
            for block in blocks:
                head.append(block)
                census.add(found := text_census_of(block, options))
                if not found or sum(each.n_rows for each in head) >= _HEAD_ROWS:
                    break
        except Exception as error:  # a fault in an earlier block takes precedence
            fault = error
        options.settle(census.total())
        while head:
            yield head.pop(0)
        if fault:
            raise fault
        yield from blocks

    def census(self, most_rows: float = math.inf) -> Census | None:
        """Read the source for a count of what its columns hold. None if it has no rows."""
        total, n_rows = None, 0
        with read_blocks(self.source, self.options.request, self.options.progress) as blocks:
            for block in blocks:
                if total and n_rows > most_rows:
                    return total._replace(is_whole=False)
                total, n_rows = merge(total, census_of(block, self.options)), n_rows + block.n_rows
        return total

    def survey(self, plan: Plan) -> Survey | None:
        """Read the source for what a formula must learn next. None if it has no rows.

        If the first block shows that there is nothing to learn, no row is counted.
        """
        options, total = self.options, None
        options.plan = plan
        with self._blocks() as blocks:
            for block in blocks:
                table = Table(block, options)
                if not options.plan.unlearned:
                    return Survey(options.plan, {})
                if self._count(table, block):
                    found = table.survey()
                    total = total.merged(found, options.rules.max_levels) if total else found
        return total

    def _count(self, table: Table, block: RowBlock) -> bool:
        """Count a block's rows, and return whether any is left to use."""
        found = self.found
        found.n_seen += block.n_rows
        found.n_dropped += block.n_rows - table.n_rows
        if self.digests:
            found.digest = (found.digest + digest_of(table.columns)) % 2**64
        if not table.n_rows and not found.empty_column:
            found.empty_column = empty_column(table.columns)
        return table.n_rows > 0

    def _use(
        self, use: Callable[[Chunk], None], work: Callable[[Chunk], float], noted: Noted
    ) -> Job | None:
        """Use a block, or if that is long work, return it as a job."""
        block, notation = noted
        table, first_row = Table(block, self.options, notation), self.first_row + self.found.n_seen
        if not self._count(table, block):
            return None
        chunk = table.chunk(self.found.features, first_row)
        if self.options.watcher:
            self.options.watcher(chunk)
        if self.options.subtracts_offset:
            chunk = chunk.less_offset()
        if self.options.apart:
            chunk = chunk.set_apart(*self.options.apart)
        if self.options.limits_dense_levels:
            chunk.schema.require_dense_levels()
        self.found.features = chunk.schema.features
        if self.features and chunk.schema.features != self.features:
            raise source_changed("it has a new level")

        def job() -> None:
            try:
                use(chunk)
            except ValueError as error:
                raise table.placed(error) from None

        if work(chunk) > _LONG_WORK:
            return job
        job()
        return None


def source_changed(how: str) -> ValueError:
    return ValueError(
        f"the source changed between two passes of the fit: {how}. Fit on a copy that stays as it "
        "is, or in one pass, with scan and fit_moments"
    )


def _overlapped(blocks: Iterable[Noted], use: Callable[[Noted], Job | None]) -> None:
    """Use each block on a second thread while this one reads the next.

    Reading stays on the caller's thread, because database cursors may not leave theirs. So does a
    job that `use` hands back, so that Ctrl-C can stop it.
    """
    from concurrent.futures import Future, ThreadPoolExecutor

    pending: list[Future[Job | None]] = []

    def finish_pending() -> None:
        if pending and (job := pending.pop().result()):
            job()

    with ThreadPoolExecutor(1, "bayeslin-scan") as worker:
        try:
            for block in blocks:
                finish_pending()
                pending.append(worker.submit(use, block))
        except Exception:
            # A fault in an earlier block takes precedence over one in reading the next.
            try:
                finish_pending()
            except Exception as earlier:
                raise earlier from None
            raise
        finish_pending()
