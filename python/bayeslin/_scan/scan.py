"""One pass over files or frames of any size, into moments."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import choice, flag, integer
from bayeslin._base.errors import WrongTypeError
from bayeslin._base.messages import Message, Option
from bayeslin._columns.frame_rows import Part, Where, as_categories, frame_parts
from bayeslin._columns.frames import frame_of
from bayeslin._columns.schema import CATEGORY, MAX_LEVELS, NUMBER, Schema, as_number
from bayeslin._columns.values import Values
from bayeslin._io.missing import missing_rows, refuse_bad_value, without_rows
from bayeslin._io.request import Request, TextOptions, name_list
from bayeslin._io.row_blocks import RowBlock
from bayeslin._io.sources import read_blocks
from bayeslin._results.moments import Moments, NamedMoments


def scan(
    source: object,
    target: str | Sequence[str],
    *,
    features: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    weight: str | None = None,
    missing: str = "raise",
    precise: bool = False,
    progress: bool | None = None,
    max_levels: int = MAX_LEVELS,
    delimiter: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    missing_values: Sequence[str] | None = None,
) -> Moments:
    """Read a table of any size once, in flat memory, and return its `Moments`.

    Parameters
    ----------
    source : path, frame, Arrow stream, or an iterable of paths or frames
        A path names a CSV, TSV, Parquet or Arrow file, a folder of them, or a glob. Text may be
        compressed. Files need the ``io`` extra.
    target : str or list of str
    features : list of str, optional
        By default, every named column but the targets and the weight.
    categorical : list of str, optional
        Features to take as levels even if they hold numbers. Text is categorical anyway.
    weight : str, optional
        A column of frequencies.
    missing : "raise" or "drop"
        What to do with a row that lacks a value in a column in use. ``n_dropped`` counts them.
    precise : bool
        As in `Moments`.
    progress : bool, optional
        Show a progress bar. By default, a long scan shows one on a terminal.
    max_levels : int
        A categorical with more levels is refused, as a likely identifier.
    delimiter, decimal, date_format, encoding : str, optional
        For text files, such as ``";"``, ``","``, ``"%d/%m/%Y"`` and ``"cp1251"``. By default each
        is found from the file, and an error asks for it if the file is ambiguous.
    skip_rows : int, optional
        The number of lines above the header of a text file. By default it is found.
    missing_values : list of str, optional
        How a text file spells a missing value, in place of the usual ``NA``, ``null`` and so on.
        An empty cell is always missing. A code such as ``"-999"`` applies to any source.

    Examples
    --------
    >>> from pathlib import Path
    >>> text = "area;town;rent\\n1,5;a;4\\n2;a;5\\n2;b;8\\n3;b;10\\n4;b;\\n"
    >>> _ = Path("rents.csv").write_text(text)
    >>> moments = bl.scan("rents.csv", "rent", missing="drop")
    >>> moments.n_rows, moments.n_dropped
    (4, 1)
    >>> model = bl.LeastSquares().fit_moments(moments)
    >>> model.coef_names_.tolist(), model.coef_.round(6)
    (['area', 'town=b'], array([2., 3.]))
    """
    text = TextOptions(delimiter, decimal, date_format, encoding, skip_rows, missing_values)
    job = _Scan(target, features, categorical, weight, missing, precise, max_levels, 1)
    return job.run(source, text, progress)[0]


def scan_folds(
    source: object,
    target: str | Sequence[str],
    k: int,
    *,
    features: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    weight: str | None = None,
    missing: str = "raise",
    precise: bool = False,
    progress: bool | None = None,
    max_levels: int = MAX_LEVELS,
    delimiter: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    missing_values: Sequence[str] | None = None,
) -> list[Moments]:
    """Read a table once, and return the `Moments` of ``k`` folds, for cross-validation.

    Row i goes to fold i mod k, counting the rows that are dropped too. Every fold has the levels
    of all of them. The other parameters are those of `scan`.

    Examples
    --------
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> frame = pd.DataFrame(rng.normal(size=(1000, 9)), columns=list("abcdefghi"))
    >>> frame["y"] = 2 * frame["a"] + rng.normal(size=1000)
    >>> folds = bl.scan_folds(frame, "y", 5)
    >>> [fold.n_rows for fold in folds]
    [200, 200, 200, 200, 200]
    >>> round(bl.LassoCV().fit_moments(folds).coef_[0])
    2
    """
    text = TextOptions(delimiter, decimal, date_format, encoding, skip_rows, missing_values)
    k = integer(k, "k", least=2)
    job = _Scan(target, features, categorical, weight, missing, precise, max_levels, k)
    return job.run(source, text, progress)


def _overlapped(blocks: Iterable[RowBlock], use: Callable[[RowBlock], None]) -> None:
    """Use each block on a second thread while this one reads the next.

    Reading stays on the caller's thread, because database cursors may not leave theirs.
    """
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1, "bayeslin-scan") as worker:
        pending = None
        try:
            for block in blocks:
                if pending:
                    pending.result()
                pending = worker.submit(use, block)
        finally:
            # A fault in an earlier block takes precedence over one in reading the next.
            if pending and (error := pending.exception()):
                raise error from None


class _Scan:
    """The running totals of each fold."""

    def __init__(
        self,
        target: object,
        features: object,
        categorical: object,
        weight: str | None,
        missing: str,
        precise: bool,
        max_levels: int,
        k: int,
    ) -> None:
        if not isinstance(weight, str | None):
            raise TypeError(f"weight must be the name of a column, not {type(weight).__name__}")
        self.targets, self.is_vector = name_list(target, "target"), isinstance(target, str)
        self.features = None if features is None else name_list(features, "features")
        self.categorical = [] if categorical is None else name_list(categorical, "categorical")
        self.weight = weight
        self.others = self.targets + ([] if weight is None else [weight])
        self.drops = choice(missing, "missing", ("raise", "drop")) == "drop"
        self.precise = flag(precise, "precise")
        self.max_levels = integer(max_levels, "max_levels", least=1)
        self._check_names()

        self.k = k
        self.schema: Schema | None = None
        self.named: list[NamedMoments | None] = [None] * k
        self.n_dropped = np.zeros(k, dtype=np.int64)
        self.n_seen = 0

    def _check_names(self) -> None:
        if not self.targets or self.features == []:
            raise ValueError(f"{'features' if self.targets else 'target'} names no column")
        seen = set()
        for name in self.others + (self.features or []):
            if name in seen:
                raise ValueError(f"column {name!r} is named twice in target, features and weight")
            seen.add(name)
        for name in self.categorical:
            if name in self.others or (self.features and name not in self.features):
                raise ValueError(f"categorical names {name!r}, which is not among the features")

    def run(self, source: object, text: TextOptions, progress: bool | None) -> list[Moments]:
        request = Request(
            self.others + (self.features or self.categorical),
            takes_rest=self.features is None,
            kinds=dict.fromkeys(self.others, NUMBER) | dict.fromkeys(self.categorical, CATEGORY),
            text=text.checked(),
        )
        progress = None if progress is None else flag(progress, "progress")
        with read_blocks(source, request, progress) as blocks:
            _overlapped(blocks, self._add)
        return [
            Moments._of(named, precise=self.precise, n_dropped=n_dropped)
            for named, n_dropped in zip(self.named, self.n_dropped.tolist(), strict=True)
        ]

    def _add(self, block: RowBlock) -> None:
        columns = {name: block.column(name) for name in block.names}
        for name in self.categorical:
            columns[name] = as_categories(columns[name])
        first, self.n_seen = self.n_seen, self.n_seen + block.n_rows
        picks: list[Any] = [slice((fold - first) % self.k, None, self.k) for fold in range(self.k)]
        kept, where = columns, block.where
        if self.drops and (gaps := missing_rows(columns, block.n_rows)).any():
            self.n_dropped += [np.count_nonzero(gaps[pick]) for pick in picks]
            if gaps.all():
                return
            kept, where = without_rows(columns, where, gaps)
            if self.k > 1:
                places = np.cumsum(~gaps) - 1
                picks = [places[pick][~gaps[pick]] for pick in picks]
        try:
            self._accumulate(kept, where, picks)
        except ValueError:
            # The core checks values as it reads them, so a clean block is read only once.
            advice = (
                None
                if self.drops
                else Message("To leave such rows out, set ", Option("missing"), ' to "drop"')
            )
            refuse_bad_value(block, columns, weight=self.weight, if_missing=advice)
            raise

    def _accumulate(self, columns: Mapping[str, Values], where: Where, picks: list[Any]) -> None:
        targets = [_numbers(columns[name], name, where) for name in self.targets]
        weights = [_numbers(columns[self.weight], self.weight, where)] if self.weight else []
        features = {name: values for name, values in columns.items() if name not in self.others}
        if not features:
            raise ValueError(f"{where.name} has no column to use as a feature")
        parts, feature_set = frame_parts(
            frame_of(features, len(targets[0][0])),
            self.schema.features if self.schema else None,
            where,
            may_grow=True,
            max_levels=self.max_levels,
        )
        self.schema = Schema(feature_set, len(targets), self.is_vector, tuple(self.targets))

        def rows(parts: list[Part], labels: list[str], pick: Any) -> _core.Rows:
            picked = [(array[pick], levels) for array, levels in parts]
            return _core.Rows(where.name, len(picked[0][0]), picked, labels, 0)

        names = feature_set.coef_names
        for fold, (pick, before) in enumerate(zip(picks, self.named, strict=True)):
            x, y = rows(parts, names, pick), rows(targets, self.targets, pick)
            data = _core.Data(x, y, rows(weights, [], pick) if weights else None)
            added = NamedMoments(_core.accumulate(data, self.precise), self.schema)
            self.named[fold] = before.merged(added) if before else added


def _numbers(values: Values, name: str, where: Where) -> Part:
    """A target or the weights."""
    if values.kind != CATEGORY:
        return values.array, None
    is_word = np.array([as_number(level) is None for level in values.levels] + [False])
    if (words := is_word[values.array]).any():
        row = int(words.argmax())
        problem = f"has {values.levels[values.array[row]]!r}"
        raise where.error(problem, row, name, ", which must hold numbers")
    raise WrongTypeError(f"column {name!r} of {where.name} must hold numbers, not text or levels")
