"""A pass over a Dask or Spark frame: each partition makes its own, and the results merge."""

import copy
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

from bayeslin._columns.doubts import as_one_part
from bayeslin._columns.frame_rows import require_few_levels
from bayeslin._columns.levels import warn_of_spellings
from bayeslin._columns.schema import FeatureSet
from bayeslin._io.sources import spread_frame
from bayeslin._io.spread import NAME, in_partition
from bayeslin._persist.parcels import CannotTravel, packed, unpacked
from bayeslin._results.grouped import GroupedMoments
from bayeslin._results.moments import Moments
from bayeslin._scan.digests import Digest
from bayeslin._scan.plans import Plan, Survey
from bayeslin._scan.reading import Pass, Scan

Result = TypeVar("Result")


class _Share(NamedTuple):
    """What some consecutive partitions send."""

    result: Any  # None if they have no rows to use
    features: FeatureSet | None
    n_seen: int
    n_dropped: int
    digest: int
    empty_column: str | None


class SplitPass(Pass):
    """A pass that runs where the partitions are, if the source has any.

    Only `run`, which gives its caller the rows themselves, brings them to this process.
    """

    def __init__(
        self, scan: Scan, features: FeatureSet | None = None, digest: Digest | None = None
    ) -> None:
        super().__init__(scan, features, digest)
        self._digest = digest

    def moments(self, k: int, *, precise: bool) -> list[Moments]:
        return self.shared(lambda own: Pass.moments(own, k, precise=precise), _merge_folds)

    def grouped(self, argument: str, *, precise: bool) -> GroupedMoments:
        return self.shared(
            lambda own: Pass.grouped(own, argument, precise=precise), lambda a, b, _: a + b
        )

    def shared(
        self, work: Callable[[Pass], Result], merge: Callable[[Any, Any, int], Result]
    ) -> Result:
        """`work(self)`, as the merged work of each partition's own pass.

        `merge` takes the results for some rows and for those that follow, and the number of the
        former. It is not given None. Work that cannot travel is done here, on all the rows in turn.
        """
        self._teach()
        return self._spread(work, merge)

    def survey(self, plan: Plan) -> Survey | None:
        most = self._scan.rules.max_levels
        return SplitPass(self._scan)._spread(
            lambda own: Pass.survey(own, plan), lambda a, b, _: a.merged(b, most)
        )

    def _spread(
        self, work: Callable[[Pass], Result], merge: Callable[[Any, Any, int], Result]
    ) -> Result:
        scan = self._scan
        if not (frame := spread_frame(scan.source, scan.request)):
            return work(self)
        bare = copy.copy(scan)
        bare.source, bare.progress = None, False
        try:
            leaf = partial(_read, packed((bare, self.features, bool(self._digest), work)))
            total = unpacked(
                frame.reduced(leaf, partial(_merge, packed(merge), scan.rules.max_levels))
            )
        except CannotTravel:
            return work(self)
        if total.features:  # a worker's warning would come once a partition, and go to its log
            warn_of_spellings(total.features, self.features)
        self.features, self.n_seen = total.features, total.n_seen
        self.n_dropped[0], self.empty_column = total.n_dropped, total.empty_column
        if self._digest:
            self._digest.add(total.digest)
        return total.result


def _read(parcel: bytes, number: int, rows: object) -> bytes:
    scan, features, wants_digest, work = unpacked(parcel)
    scan.source, digest = rows, Digest()
    own = Pass(scan, features, digest if wants_digest else None)
    with in_partition(number):
        result = work(own)
    n_dropped = int(own.n_dropped.sum())
    return packed(
        _Share(result, own.features, own.n_seen, n_dropped, digest.value, own.empty_column)
    )


def _merge(parcel: bytes, max_levels: int, *parcels: bytes) -> bytes:
    merge, shares = unpacked(parcel), [unpacked(own) for own in parcels]
    features = joined_features([share.features for share in shares], max_levels)

    def both(first: _Share, second: _Share) -> _Share:
        results = [share.result for share in (first, second) if share.result is not None]
        return _Share(
            merge(*results, first.n_seen) if len(results) == 2 else next(iter(results), None),
            features,
            first.n_seen + second.n_seen,
            first.n_dropped + second.n_dropped,
            first.digest + second.digest,
            first.empty_column or second.empty_column,
        )

    with as_one_part():
        return packed(reduce(both, shares))


def joined_features(parts: list[FeatureSet | None], max_levels: int) -> FeatureSet | None:
    """An identifier may pass in each partition alone. It is refused before any sum is allocated."""
    if not (known := [part for part in parts if part]):
        return None
    features = reduce(FeatureSet.joined, known)
    for column in features.columns:
        require_few_levels(column, NAME, max_levels)
    return features


def _merge_folds(first: list[Moments], second: list[Moments], n_first: int) -> list[Moments]:
    """Row i of the second part is row `n_first` + i of the whole."""
    return [fold + second[(j - n_first) % len(second)] for j, fold in enumerate(first)]
