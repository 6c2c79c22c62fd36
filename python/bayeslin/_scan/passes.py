"""Former names of what is in `source`, until their last users have switched."""

from collections.abc import Callable
from typing import Any

from bayeslin._columns.chunks import Chunk
from bayeslin._columns.inputs import require_features
from bayeslin._columns.rules import Rules
from bayeslin._columns.schema import FeatureSet
from bayeslin._scan.source import MemorySource, Source, open_source, source_of_rows
from bayeslin._scan.statistics import Part, Statistic

Passes = Source


class BatchPasses(MemorySource):
    @classmethod
    def read(
        cls, X: object, y: object, weight: object, rules: Rules, bare: bool = False, **given: Any
    ) -> MemorySource:
        source = source_of_rows(X, y, weight, rules=rules, **given)
        if not bare:
            require_features(source.chunk)
        return source


class SourcePasses(Source):
    def __init__(self, source: object, target: object, **options: Any) -> None:
        roles = options.pop("asides", {})
        self._inner = inner = open_source(source, target, takes=roles, **roles, **options)
        self.roles, self.plan, self.precise = inner.roles, inner.plan, inner.precise
        self.can_repeat, self.chunk = inner.can_repeat, inner.chunk
        plan = inner.plan
        if plan and not (plan.given or any(plan.terms) or plan.parsed.bars or plan.takes_rest):
            raise ValueError("the formula has no term, and a fit needs at least one")
        self.n_targets = 1 if isinstance(target, str) else len(target or plan.parsed.targets)  # type: ignore[arg-type,union-attr]

    def total_of(
        self, statistic: Statistic[Part], features: FeatureSet | None = None
    ) -> Part | None:
        total = self._inner.total_of(statistic, features)
        self.n_seen, self.n_dropped = self._inner.n_seen, self._inner.n_dropped
        self._inner.require_rows()
        return total

    def ordered(self, use: Callable[[Chunk], None], features: FeatureSet | None = None) -> None:
        self._inner.ordered(use, features)
        self.n_seen, self.n_dropped = self._inner.n_seen, self._inner.n_dropped
