"""One pass over files or frames of any size, into moments."""

from collections.abc import Sequence
from typing import Any

from bayeslin._base.arguments import integer
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import DENSE_LEVELS
from bayeslin._results.formula import Formula
from bayeslin._results.grouped import GroupedMoments
from bayeslin._results.moments import Moments
from bayeslin._scan.source import open_source
from bayeslin._scan.statistics import GroupMoments, MomentsOf


def scan(
    source: object,
    target: str | Sequence[str] | None = None,
    *,
    formula: str | Formula | None = None,
    by: str | Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    weight: str | None = None,
    noise_scale: str | None = None,
    missing: str = "raise",
    precise: bool = False,
    progress: bool | None = None,
    levels: Levels | None = None,
    max_levels: int = DENSE_LEVELS,
    delimiter: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    missing_values: Sequence[str] | None = None,
    sheet: str | None = None,
) -> Any:
    """Read a table of any size once, in flat memory, and return its `Moments`.

    Parameters
    ----------
    source : path, frame, Arrow stream, DB-API cursor, or an iterable of paths or frames
        A path names a CSV, JSON Lines, xlsx, Parquet or Arrow file, a folder of them, or a glob.
        Files need the ``io`` extra. A Dask or Spark frame is read where it lies.
    target : str or list of str
        The column to predict, or several.
    formula : str or Formula, optional
        In place of ``target`` and ``features``, as in `fit`. Knots, centres and the levels in an
        interaction take a pass of their own.
    by : str or list of str, optional
        Return `GroupedMoments` instead, with these columns as the keys. Several make tuples.
    features : list of str, optional
        By default, every named column but the targets, the keys, the weight, the noise scale and
        text that hardly repeats.
    categorical : list of str, optional
        Features to take as levels even if they hold numbers. Text is categorical anyway.
    weight : str, optional
        A column of weights. The moments keep them as they are, and a fit decides their kind.
    noise_scale : str, optional
        A column of error bars, as in `Moments.update`.
    missing : "raise", "drop" or "impute"
        What to do about gaps. ``"drop"``, or ``"skip"``, leaves out each row that has one, and
        ``n_dropped`` counts them. ``"impute"`` fills them, which takes a pass of its own.
    precise : bool
        As in `Moments`.
    progress : bool, optional
        Show a progress bar. By default, a long scan shows one on a terminal.
    levels : dict, optional
        Maps a column to all of its levels, in order. The first is the baseline.
    max_levels : int
        A categorical with more levels is refused, as a likely identifier.
    delimiter, decimal, date_format, encoding : str, optional
        For text files, such as ``";"``, ``","``, ``"%d/%m/%Y"`` and ``"cp1251"``. The default
        encoding is UTF-8. The others are found from the file, or an error asks for them.
    skip_rows : int, optional
        The number of lines above the header of a text file. By default it is found.
    missing_values : list of str, optional
        How a text file spells a missing value, in place of the usual ``NA``, ``null`` and so on.
        An empty cell is always missing. A code such as ``"-999"`` applies to any source.
    sheet : str, optional
        The name of a workbook's sheet. By default it is the one that has the columns.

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
    rows = open_source(**locals(), once=True)
    kind: Any = Moments if by is None else GroupedMoments
    asked = rows.precise or None
    statistic: Any = MomentsOf(asked) if by is None else GroupMoments("by", asked)
    try:
        total = rows.total_of(statistic)
    except ValueError as error:
        raise rows.explained(error) from None
    return kind._of(total, precise=rows.precise, n_dropped=rows.n_dropped, files=rows.files)


def scan_folds(
    source: object, target: str | Sequence[str] | None, k: int, **options: Any
) -> list[Moments]:
    """Read a table once, and return the `Moments` of ``k`` folds, for cross-validation.

    Row i goes to fold i mod k, counting the rows that are dropped too. Every fold has the levels
    of all of them.

    Parameters
    ----------
    source, target
        As in `scan`.
    k : int
        The number of folds.
    **options
        Those of `scan`, apart from ``by``.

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
    k = integer(k, "k", least=2)
    rows = open_source(source, target, **options, takes=["noise_scale"], once=True)
    try:
        return rows.folds(k, precise=rows.precise)
    except ValueError as error:
        raise rows.explained(error) from None
