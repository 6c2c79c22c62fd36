"""From a summary of the cells to a fit, with its factors' keys; and what it has to warn of."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.errors import ConditioningWarning, ConvergenceWarning, warn
from bayeslin._columns.keys import Codes, Keys
from bayeslin._columns.levels import warn_of_key_spellings
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._models.hierarchical.cells import weighty
from bayeslin._models.hierarchical.factors import Layout, Varying
from bayeslin._results.accuracy import warn_if_inaccurate
from bayeslin._results.curves import penalised
from bayeslin._results.fit import ML, REML, Fit
from bayeslin._results.grouped import NamedGroups
from bayeslin._results.mixed import MixedEstimate

# In the criterion, which is -2 ln L: 1 is a standard error of a variance.
_CONVERGED = 1e-4
_WORTH_A_PASS = 1e-5


class Settings(NamedTuple):
    restricted: bool
    diagonal: bool
    fit_intercept: bool
    max_iter: int
    varying: Varying
    layout: Layout

    def coef_features(self, features: FeatureSet) -> FeatureSet:
        return features.without_first_levels(has_intercept=self.fit_intercept)


class GroupFit(NamedTuple):
    """The core's fit, with the names of its features and the keys of its factors. Immutable."""

    core: _core.HierarchicalFit
    features: FeatureSet
    factors: dict[str, Keys]
    restricted: bool
    diagonal: bool

    @classmethod
    def of(
        cls,
        rows: _core.GroupSummary | _core.GroupedMoments,
        features: FeatureSet,
        cells: Keys,
        settings: Settings,
    ) -> "GroupFit":
        factors = {name: cells.of_columns(columns) for name, columns in settings.layout.items()}
        _check_factors(factors, float(rows.weights().sum()))
        slopes = settings.varying.of_factors(features)
        given = [
            (len(keys), own, codes)
            for (keys, codes), own in zip(factors.values(), slopes, strict=True)
        ]
        restricted, diagonal, fit_intercept, max_iter, varying, _ = settings
        options = _core.HierarchicalOptions(
            restricted, diagonal, fit_intercept, features.coef_names
        )
        core = _core.HierarchicalFit(
            rows, varying.of_all(features), given, options, max_iter, penalised(features)
        )
        keys_of = {name: keys for name, (keys, _) in factors.items()}
        return cls(core, features, keys_of, restricted, diagonal)

    @classmethod
    def of_moments(cls, named: NamedGroups, settings: Settings) -> "GroupFit":
        features = settings.coef_features(named.schema.features)
        keys, places = weighty(named.keys, named.core.weights())
        core = named.with_features(features).core
        if keys is not named.keys:
            core = _core.merge_groups([(core, places)], len(keys))
        return cls.of(core, features, keys, settings)

    @property
    def wants_precise(self) -> bool:
        core = self.core
        return core.accuracy.wants_more_digits or core.weight * core.noise_error > _WORTH_A_PASS

    def result(self, schema: Schema) -> Fit:
        sizes = [len(root) for _, _, root in self.core.factors()]
        n_variances = sum(size if self.diagonal else size * (size + 1) // 2 for size in sizes)
        estimate = MixedEstimate(self.core, self.factors, n_variances)
        return Fit(schema.with_features(self.features), estimate, REML if self.restricted else ML)

    def warn_of_doubts(self, *, precise: bool) -> None:
        core, is_unfinished = self.core, self.core.remaining > _CONVERGED
        for keys in self.factors.values():
            warn_of_key_spellings(keys)
        if not core.accuracy.trusts_noise:
            advice = (
                "Check whether a feature, or the groups, give y away"
                if precise
                else "Use GroupedMoments(precise=True), or fit on rows that can be read twice"
            )
            warn(
                "the residuals are too small beside y to measure, so the noise variance is only an "
                f"upper bound, and the likelihood means nothing. {advice}",
                ConditioningWarning,
            )
        elif core.blur > (_CONVERGED if core.undetermined >= 0 or is_unfinished else 1):
            warn(
                "the groups differ by so much more than the noise that, with several factors, "
                "rounding blurs the variances. Nothing is shrunk at that ratio, so absorb the "
                "factors with LeastSquares instead",
                ConditioningWarning,
            )
        elif core.undetermined >= 0:
            warn(
                "the rows cannot tell some of the variation between the groups of "
                f"{list(self.factors)[core.undetermined]!r} from the noise, the features or "
                "another effect, so group_covariance_ is one of many that fit as well. Let fewer "
                "slopes vary, or drop a feature that names the groups",
                ConditioningWarning,
            )
        elif is_unfinished:
            warn(
                "the search for the groups' variances has not converged: the log-likelihood may "
                f"still rise by {core.remaining / 2:.2g} or more. Raise max_iter, or let fewer "
                "slopes vary",
                ConvergenceWarning,
            )
        else:
            warn_if_inaccurate([core.accuracy], precise=precise)


def _check_factors(factors: dict[str, tuple[Keys, Codes]], weight: float) -> None:
    for name, (keys, _) in factors.items():
        if len(keys) == 1:
            raise ValueError(
                f"factor {name!r} has one group only, {keys[0]!r}, so there is no variation "
                "between groups to learn. Leave it out, or use a model without groups"
            )
        if len(keys) >= weight:
            raise ValueError(
                f"factor {name!r} has {len(keys):,} groups for {weight:,.10g} rows, so the groups' "
                "variation cannot be told from the noise. Some groups need more than one row. "
                "Weights count as rows"
            )
    for (first, (keys, codes)), (second, (others, theirs)) in combinations(factors.items(), 2):
        if len(keys) == len(others):
            partners = np.empty(len(keys), dtype=np.int32)
            partners[codes] = theirs
            if np.array_equal(partners[codes], theirs):
                raise ValueError(
                    f"factors {first!r} and {second!r} group the rows in the same way, so their "
                    "variances cannot be told apart. Leave one out"
                )
