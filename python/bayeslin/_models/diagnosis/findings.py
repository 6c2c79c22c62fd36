"""From the statistics of the residuals to what is worth saying of them.

A finding must be both unlikely to be chance and large enough to matter. The chances of all the
tests add up to under 3% on data that has no fault.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import array_rows
from bayeslin._columns.formula.design import Term
from bayeslin._columns.formula.nodes import COLUMN, POWER, Node
from bayeslin._columns.keys import read_keys
from bayeslin._columns.roles import NO_ROLES
from bayeslin._columns.schema import Schema
from bayeslin._models.diagnosis.residuals import Residuals, suited_family
from bayeslin._scan.samples import sample_of

CHANCE = 0.004  # of a false alarm, for each of the seven tests
_SAMPLE_CELLS = 2**21
_ORDER = -2  # the number of the row, as a column of `Along`
_FITTED = -1

# The least sizes that matter.
_NOISE_RATIO = 1.5  # a 90% interval then covers about 82% at one end, and 96% at the other
_EXCESS_KURTOSIS = 1.0  # that of a t with 10 degrees of freedom
_LAG_CORRELATION = 0.15  # a mean's standard error is then 16% too small
_GROUP_CORRELATION = 0.02
_BEND = 0.15  # in deviations of the residuals
_SHIFT = 1.0  # in standard errors
_ROWS_A_FEATURE = 2  # with fewer, every row has a large influence
_MOST_LISTED = 5


@dataclass(frozen=True)
class Finding:
    """One thing that the intervals assume, and the rows contradict.

    Attributes
    ----------
    kind : str
        ``"unequal-noise"``, ``"heavy-tails"``, ``"autocorrelation"``, ``"group-correlation"``,
        ``"nonlinearity"``, ``"influential-rows"``, ``"wrong-family"``, ``"calibration"``,
        ``"dispersion"`` or ``"excess-zeros"``.
    size : float
        In that order: the largest noise over the least, the excess kurtosis, the correlation of a
        residual with the next, that within a group, the bend over the residuals' standard
        deviation, the largest move of the fit in standard errors, the share of impossible
        forecasts, the forecasts' relative error, the variance over the family's, and the share of
        the rows that are zeros too many.
    description, remedy : str
    rows : tuple of int
        The influential rows, by position, with the most influential first.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 200)[np.random.default_rng(0).permutation(200), np.newaxis]
    >>> y = x[:, 0] ** 2 + np.random.default_rng(1).normal(size=200)
    >>> bl.diagnose(bl.LeastSquares().fit(x, y), x, y).findings[0].kind
    'nonlinearity'
    """

    kind: str
    size: float
    description: str
    remedy: str
    rows: tuple[int, ...] = field(default=(), repr=False)


class Examination:
    """The tests of one set of residuals. Each yields a finding, or nothing."""

    def __init__(self, residuals: Residuals) -> None:
        self._residuals, self._n = residuals, len(residuals.values)
        self._z = residuals.values / residuals.scales
        columns = self._z, residuals.means, np.arange(self._n)
        rows = residuals.chunk.without_gaps()
        rows.roles = NO_ROLES
        schema = Schema(rows.schema.features, len(columns), False)
        rows.set_targets([(column, None) for column in columns], schema)
        sample = sample_of(rows, _core.rows_for_basis(rows.x, _SAMPLE_CELLS)).chunk
        self._n_sampled, along, self._interaction = _core.find_patterns(sample.data)
        self._along = [test for test in along if test.ranges > 1]
        self._overall = _core.find_dependence(self._z, None, 0)
        self._within = self._overall  # replaced by the dependence within groups, if they matter
        self._shaped: list[_core.Along] = []  # the columns along which a fault was found

    def _name(self, column: int) -> str:
        if column < 0:
            return "the fitted value" if column == _FITTED else "the order of the rows"
        term = self._term(column)
        names = self._residuals.chunk.schema.features.coef_names
        return repr(term.name if term and term.smooth else names[column])

    def _term(self, feature: int) -> Term | None:
        features = self._residuals.chunk.schema.features
        if not features.design:
            return None
        place = bisect_right(features.starts, feature) - 1
        return features.design.terms.get(features.columns[place].name)

    @property
    def _or_logarithm(self) -> str:
        design = self._residuals.chunk.schema.features.design
        is_plain = not design or design.parsed.targets[0].kind == COLUMN
        is_positive = self._residuals.y.min() > 0
        is_useful = is_plain and is_positive and self._residuals.fit.is_gaussian
        return ", or model the logarithm of y" if is_useful else ""

    def _surest(
        self, along: Sequence[_core.Along], chances: Floats, size: str, least: float
    ) -> _core.Along | None:
        """Return the largest of the patterns that are both significant and large enough."""
        size_of, limit = attrgetter(size), CHANCE / max(len(along), 1)
        passed = [test for test, p in zip(along, chances, strict=True) if p < limit]
        return max((test for test in passed if size_of(test) > least), key=size_of, default=None)

    def nonlinearity(self) -> Iterator[Finding]:
        from scipy.special import chdtrc

        along = [test for test in self._along if test.column != _ORDER and test.ranges > 2]
        chances = np.array([chdtrc(test.ranges - 1, test.bend_chi_square) for test in along])
        bent = self._surest(along, chances, "bend", _BEND)
        first, second, pairs, z, size = self._interaction
        if size > max(_BEND, bent.bend if bent else 0) and pairs * _two_sided(z) < CHANCE:
            names = f"{self._name(first)} and {self._name(second)}"
            yield Finding(
                "nonlinearity",
                size,
                f"The residuals follow the product of {names}, with a correlation of {size:.2f}.",
                f"Add that product as a feature{self._or_logarithm}.",
            )
        elif bent:
            self._shaped.append(bent)
            yield Finding(
                "nonlinearity",
                bent.bend,
                f"The residuals bend along {self._name(bent.column)}, by {bent.bend:.2f} of their "
                "standard deviation.",
                f"{self._spline_for(bent.column)}{self._or_logarithm}.",
            )

    def _spline_for(self, feature: int) -> str:
        features = self._residuals.chunk.schema.features
        if feature < 0:
            return "Fit a formula with a spline s(x) for the main features"
        node = Node(COLUMN, value=features.coef_names[feature])
        if term := self._term(feature):
            if term.smooth:
                return f"Give {term.name} more knots, with k"
            node = term.numbers[-1]
            if node.kind == POWER:
                node = Node(COLUMN, value=node.columns[0])
        return f"Fit a formula with the spline s({node.text()})"

    def unequal_noise(self, *, only_in_time: bool) -> Iterator[Finding]:
        from scipy.special import fdtrc

        along = [test for test in self._along if test.column == _ORDER or not only_in_time]
        n = self._n_sampled
        chances = np.array(
            [fdtrc(test.ranges - 1, n - test.ranges, test.spread_f) for test in along]
        )
        if not (uneven := self._surest(along, chances, "spread_ratio", _NOISE_RATIO)):
            return
        # Rows that are sorted by a feature make its effect look like that of time.
        if uneven.column == _ORDER:
            others = [
                test for test in along if test.spread_f > uneven.spread_f / 2 and test != uneven
            ]
            uneven = max(others, key=attrgetter("spread_ratio"), default=uneven)
        self._shaped.append(uneven)
        yield Finding(
            "unequal-noise",
            uneven.spread_ratio,
            f"The noise changes {uneven.spread_ratio:.3g}-fold along {self._name(uneven.column)}, "
            "so intervals are too narrow in some places and too wide in others.",
            "Feed the rows in order to OnlineConformal."
            if uneven.column == _ORDER
            else 'Use noise="auto" or "varying", or Conformal. If each row has a known '
            f"error bar, pass noise_scale.{self._or_family}",
        )

    @property
    def _or_family(self) -> str:
        family = suited_family(self._residuals)
        return f' If the noise grows with the mean, use family="{family}".' if family else ""

    def heavy_tails(self) -> Iterator[Finding]:
        """Bends and unequal noise make tails of their own, so those are first taken out."""
        within = [(test.kurtosis, self._n_sampled) for test in self._shaped]
        kurtosis, n = min([(self._overall.kurtosis, self._n), *within])
        if kurtosis - 3 > _EXCESS_KURTOSIS and _kurtosis_chance(kurtosis, n) < CHANCE:
            yield Finding(
                "heavy-tails",
                kurtosis - 3,
                f"The residuals have an excess kurtosis of {kurtosis - 3:.3g}, so far rows widen "
                "every interval, and still fall outside those of high levels.",
                'Use BayesianRegression(noise="student"), or Conformal.',
            )

    def group_correlation(self) -> Iterator[Finding]:
        from scipy.special import fdtrc

        factors, passed = self._residuals.groups, {}
        for name, values in factors.items():
            keys, codes = read_keys({name: values}, self._n)
            found = _core.find_dependence(self._z, codes, len(keys))
            chance = fdtrc(found.groups - 1, self._n - found.groups, found.group_f)
            if found.group_correlation > _GROUP_CORRELATION and chance * len(factors) < CHANCE:
                passed[name] = found
        if not passed:
            return
        name = max(passed, key=lambda name: passed[name].group_correlation)
        self._within, size = passed[name], passed[name].group_correlation
        widening = math.sqrt(1 + (self._n / self._within.groups - 1) * size)
        yield Finding(
            "group-correlation",
            size,
            f"Residuals that share {name!r} have a correlation of {size:.2f}, so a standard error "
            f"may be {widening:.2g} times too small.",
            "Use HierarchicalRegression, or pass cluster to fit.",
        )

    def autocorrelation(self) -> Iterator[Finding]:
        size, z = self._overall.lag_correlation, self._overall.lag_z
        if self._within is not self._overall:  # taking out the means leaves a negative one
            size, z = max(self._within.lag_within, 0), self._within.lag_within_z
        if abs(size) > _LAG_CORRELATION and _two_sided(z) < CHANCE:
            yield Finding(
                "autocorrelation",
                size,
                f"Each residual has a correlation of {size:.2f} with the next, so the rows are not "
                "independent, and misses come in runs.",
                'If the rows are in order of time, use covariance="HAC" for standard '
                "errors, and OnlineConformal for forecasts.",
            )

    def influential_rows(self) -> Iterator[Finding]:
        from scipy.special import stdtrit

        residuals, x = self._residuals, self._residuals.chunk.x
        if not 0 < _ROWS_A_FEATURE * x.columns < self._n:
            return
        data = _core.Data(x, array_rows(residuals.values, "y"), None)
        found, dof = _core.find_influence(data.scaled(array_rows(residuals.scales, "noise_scale")))
        t, shifts = found.T
        is_odd = np.abs(t) > -stdtrit(dof, CHANCE / 2 / self._n)
        if not (places := np.flatnonzero(is_odd & (shifts > _SHIFT))).size:
            return
        rows = residuals.row_numbers[places[np.argsort(-shifts[places])]].tolist()
        size, more = float(shifts[places].max()), len(rows) - _MOST_LISTED
        listed = ", ".join(map(str, rows[:_MOST_LISTED]))
        if more > 0:
            listed += f" and {more:,} more"
        yield Finding(
            "influential-rows",
            size,
            f"One row alone moves the fit by {size:.3g} standard errors. Look at "
            f"{'rows' if len(rows) > 1 else 'row'} {listed}.",
            'Correct or drop rows that are mistakes. BayesianRegression(noise="student") takes the '
            "pull from outliers in y, though not from those in X.",
            tuple(rows),
        )


def _two_sided(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def _kurtosis_chance(kurtosis: float, n: int) -> float:
    """Return the chance of as large a kurtosis in n Gaussian values (Anscombe and Glynn, 1983)."""
    mean = 3 * (n - 1) / (n + 1)
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    skew *= math.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    dof = 6 + 8 / skew * (2 / skew + math.sqrt(1 + 4 / skew**2))
    ratio = (1 - 2 / dof) / (1 + (kurtosis - mean) * math.sqrt(2 / (variance * (dof - 4))))
    return _two_sided((1 - 2 / (9 * dof) - ratio ** (1 / 3)) / math.sqrt(2 / (9 * dof))) / 2
