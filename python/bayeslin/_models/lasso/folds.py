"""Cross-validation folds, as lasso problems to train on and ways to score their paths."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, integer
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.frames import Frame
from bayeslin._models.lasso.problem import needs_rows, row_problem
from bayeslin._results.moments import has_many_targets

DEFAULT_FOLDS = 5  # for cv=None, as in scikit-learn
_SOLVER_COPIES = 8  # of the d x d matrix, beside those of the folds


class Fold(NamedTuple):
    train: _core.LassoProblem
    errors: Callable[[Any, int], Floats]  # of a path, for a target


def _moments(data: _core.Data, chunk: Chunk) -> _core.Moments:
    return _core.accumulate(data, False, has_many_targets(chunk.schema))


def _moments_fold(train: _core.Moments, test: _core.Moments, fit_intercept: bool) -> Fold:
    problem = _core.LassoProblem.from_moments(train, fit_intercept)
    return Fold(problem, lambda path, target: path.errors_on_moments(target, test))


def total(parts: Sequence[_core.Moments]) -> _core.Moments:
    return reduce(_core.Moments.merged, parts)


def moments_folds(parts: Sequence[_core.Moments], fit_intercept: bool) -> Iterator[Fold]:
    """Test each part against the sum of the others. A part of no weight is no fold."""

    def halve(parts: Sequence[_core.Moments], outside: list[_core.Moments]) -> Iterator[Fold]:
        # Halving finds the sums without subtracting, which would cancel digits.
        if len(parts) == 1:
            yield _moments_fold(outside[0], parts[0], fit_intercept)
            return
        left, right = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        yield from halve(left, [total([*outside, *right])])
        yield from halve(right, [total([*outside, *left])])

    weighty = [part for part in parts if part.weight > 0]
    if len(weighty) < 2:
        raise ValueError("cv needs two folds with rows whose sample_weight is not zero")
    return halve(weighty, [])


def _bounds(cv: object, n_rows: int) -> list[tuple[int, int]]:
    count = integer(cv, "cv", least=2)
    if count > n_rows:
        raise ValueError(f"cv={count} asks for more folds than X has rows (n_samples={n_rows})")
    size, longer = divmod(n_rows, count)
    ends = [fold * size + min(fold, longer) for fold in range(count + 1)]
    return list(pairwise(ends))


def _counts(rows: Any, n_rows: int) -> NDArray[Any]:
    """Count how often a split takes each row."""
    if isinstance(rows, Iterator):
        raise TypeError("cv must give the rows of a split as an array or a list, not an iterator")
    try:
        return np.bincount(np.arange(n_rows)[rows], minlength=n_rows)
    except IndexError as error:
        raise ValueError(f"cv has a split that does not index the rows of X: {error}") from None


def splits_of(cv: Any, chunk: Chunk) -> Iterable[Sequence[NDArray[Any]]]:
    """Count how often each split trains on each row, and tests it. Indices count dropped rows."""
    kept = chunk.kept
    if isinstance(cv, int | np.integer):
        rows = np.arange(chunk.n_rows)
        tests = ((a <= rows) & (rows < b) for a, b in _bounds(cv, chunk.n_rows))
        return ((~test, test) for test in tests)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(f"cv must be an integer, a splitter or (train, test) pairs, not {cv!r}")
    if hasattr(cv, "split"):
        X = np.empty((chunk.n_rows, 0)) if isinstance(chunk.table, Frame) else chunk.table
        cv, kept = list(cv.split(X, chunk.y.to_array().squeeze())), None
    splits = iter(cv)
    if (first := next(splits, None)) is None:
        hint = ". A generator is used up by one fit: pass a list of its splits, or the splitter"
        raise ValueError(f"cv has no splits{hint if isinstance(cv, Iterator) else ''}")
    n_rows, picked = (chunk.n_rows, slice(None)) if kept is None else (len(kept), kept)
    return ([_counts(rows, n_rows)[picked] for rows in split] for split in chain([first], splits))


def usable_splits(
    splits: Iterable[Sequence[NDArray[Any]]], chunk: Chunk
) -> Iterator[Sequence[NDArray[Any]]]:
    """Leave out the splits whose test rows have no weight."""
    has_weight = chunk.weight.to_array()[:, 0] > 0 if chunk.weight else True
    for train, test in splits:
        if np.any(test * has_weight):
            if not train.any():
                raise ValueError("cv has a split with no rows to train on")
            yield train, test


def _split_folds(
    splits: Iterable[Sequence[NDArray[Any]]], chunk: Chunk, fit_intercept: bool
) -> Iterator[Fold]:
    def fold(train: _core.Data, test: _core.Data) -> Fold:
        if not needs_rows(chunk):
            moments = [_moments(data, chunk) for data in (train, test)]
            return _moments_fold(moments[0], moments[1], fit_intercept)
        return Fold(
            row_problem(chunk, fit_intercept, train),
            lambda path, target: path.errors_on_rows(target, test),
        )

    for train, test in usable_splits(splits, chunk):
        yield fold(chunk.weighted(train), chunk.weighted(test))


def folds_of(
    chunk: Chunk, cv: Any, fit_intercept: bool
) -> tuple[_core.LassoProblem, Iterator[Fold]]:
    """Return the problem on all the rows, and the folds."""
    cv = DEFAULT_FOLDS if cv is None else cv
    splits = splits_of(cv, chunk)
    if needs_rows(chunk):
        return row_problem(chunk, fit_intercept), _split_folds(splits, chunk, fit_intercept)
    if isinstance(cv, int | np.integer):
        width = chunk.schema.features.width
        _core.require_memory(width, width, int(cv) + _SOLVER_COPIES)
        bounds = _bounds(cv, chunk.n_rows)
        parts = [_moments(chunk.data.slice(a, b - a), chunk) for a, b in bounds]
        whole, folds = total(parts), moments_folds(parts, fit_intercept)
    else:
        whole = _moments(chunk.data, chunk)
        folds = _split_folds(splits, chunk, fit_intercept)
    return _core.LassoProblem.from_moments(whole, fit_intercept), folds
