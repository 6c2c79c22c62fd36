"""What the fits of all the groups have in common, however they were made."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.errors import BayeslinWarning, ConditioningWarning, ConvergenceWarning, warn
from bayeslin._columns.frames import Frame, frame_of
from bayeslin._columns.keys import Keys
from bayeslin._columns.rules import Rules, Typical
from bayeslin._columns.schema import FeatureSet, Schema, listed
from bayeslin._estimators.from_moments import _MomentsEstimator
from bayeslin._estimators.posterior import _PosteriorEstimator
from bayeslin._results.estimates import Estimate, Query
from bayeslin._results.fit import PER_GROUP, Fit
from bayeslin._results.questions import fit_of

# In the order of the core's GroupStatus.
STATUSES = np.array(
    [
        "ok",
        "no-rows",
        "refused",
        "too-few-rows",
        "constant-column",
        "redundant-columns",
        "not-converged",
        "inaccurate",
    ],
    dtype=object,
)
_CATEGORIES = {"not-converged": ConvergenceWarning, "inaccurate": ConditioningWarning}
ADVICE = {
    "too-few-rows": "HierarchicalRegression lets small groups learn from the others",
    "not-converged": "Raise max_iter",
    "inaccurate": "Remove the nearly redundant columns, or use precise moments",
}
_KEYS_SHOWN = 3


class KeyedFits(Estimate):
    """An estimator's fit to each group. It does not change once it has been made."""

    role = "groups"
    features: FeatureSet  # those of the coefficients
    parameters: Floats  # by group and target: the coefficients, and then the intercept
    status: NDArray[np.int8]

    def __init__(self, template: _MomentsEstimator, keys: Keys, schema: Schema) -> None:
        self.template, self.keys, self.schema = template, keys, schema
        self.factors = {":".join(keys.names): keys}
        self.has_intercept = bool(template.get_params()["fit_intercept"])

    def model(self, code: int, rules: Rules) -> Any:
        """Return a copy of the estimator that is fitted to one group."""
        raise NotImplementedError

    def counts(self) -> Floats:
        raise NotImplementedError

    def uncertainty(self) -> tuple[Floats, Floats, Floats]:
        """Return the parameters' deviations, noise variances and dofs, by group and target."""
        raise NotImplementedError

    def as_fit(self) -> Fit:
        return Fit(self.schema.with_features(self.features), self, PER_GROUP)

    @property
    def has_covariance(self) -> bool:
        return isinstance(self.template, _PosteriorEstimator)

    def new_level_advice(self, rules: Rules) -> str:
        return "Leave its rows out, or use HierarchicalRegression, which predicts new groups"

    def typical(self, moments: _core.Moments | None) -> Typical:
        """Return a prior that adds nothing, so that the draws only mark rows with a new level."""
        zeros = np.zeros((1, self.features.width))
        return Typical(zeros[0], zeros, zeros + np.inf)

    def _with_new_levels(self, query: Query, mean: Floats) -> Iterator[tuple[Any, Fit, Query]]:
        """Yield each group's rows that have a new level, with the fit of its η and those rows.

        What is typical differs between the groups, so each must predict such rows for itself.
        """
        chunk, names = query.chunk, self.features.names
        if not chunk.draws:
            return
        assert isinstance(chunk.table, Frame)
        columns, codes = chunk.table.read(names, "X"), query.codes[0]
        is_new = np.any([draw.rows for draw in chunk.draws], axis=0)
        rows = np.flatnonzero(is_new & ~np.isnan(mean[:, 0]))
        rows = rows[np.argsort(codes[rows], kind="stable")]
        for chosen in filter(len, np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1)):
            table = {name: column.take(chosen) for name, column in columns.items()}
            fit = fit_of(self.model(codes[chosen[0]], query.rules))._replace(family=None)
            yield chosen, fit, fit.read(frame_of(table, len(chosen)), {}, "PerGroup")

    def faults(self) -> dict[str, str]:
        """Describe the groups that have each status but "ok": how many, and the first few."""
        found = {}
        for number in np.flatnonzero(np.bincount(self.status)[1:]) + 1:
            codes = np.flatnonzero(self.status == number)
            keys = listed([self.keys[code] for code in codes[:_KEYS_SHOWN]])
            more = ", ..." if len(codes) > _KEYS_SHOWN else ""
            found[STATUSES[number]] = f"{len(codes):,} ({keys}{more})"
        return found

    def _warn(self, reason: str, n_rows: int) -> None:
        faults, count, sentences = self.faults(), len(self.keys), []
        if count == n_rows:
            sentences.append("every row is a group of its own, so the keys look like identifiers")
        if faults:
            counts = "; ".join(f"{status}: {which}" for status, which in faults.items())
            sentences += [
                f"{np.count_nonzero(self.status):,} of the {count:,} groups are not ok. {counts}",
                "each is marked in status_, and has what a separate fit gives, or else NaN",
            ]
            if "refused" in faults:
                sentences.append(f"the first refusal was: {reason}")
            sentences += [ADVICE[status] for status in faults if status in ADVICE]
        if sentences:
            first, *others = sentences
            message = ". ".join([first, *(text[0].upper() + text[1:] for text in others)])
            kinds = [_CATEGORIES[status] for status in faults if status in _CATEGORIES]
            warn(message, kinds[0] if kinds else BayeslinWarning)
