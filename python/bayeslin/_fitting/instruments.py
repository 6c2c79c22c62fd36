"""Two-stage least squares. The core's questions/two_stages.hpp explains the stages.

The rows are read with the instruments among their features, and are fitted as ever. The moments of
that fit, within any absorbed levels, hold all that the two stages need.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.formula.design import Design, Term
from bayeslin._columns.formula.nodes import Node
from bayeslin._columns.formula.nodes import column as column_node
from bayeslin._columns.schema import FeatureSet, listed, missing_column
from bayeslin._columns.text.notation import name_list
from bayeslin._fitting.families.family import WorkingRows
from bayeslin._fitting.model import Instruments, Model, Solved
from bayeslin._fitting.robust import wants_robust_errors, with_robust_errors
from bayeslin._results.absorbed import AbsorbedEstimate
from bayeslin._results.estimates import DenseEstimate
from bayeslin._results.fit import FIRST_STAGE, Fit
from bayeslin._results.weak_instruments import WeakInstruments
from bayeslin._scan.source import Source

# With one instrument, the usual interval holds only above this first-stage F (Lee, McCrary, Moreira
# and Porter, "Valid t-ratio inference for IV", 2022). With several, the bias is within a third of
# an error once F is ten times their number.
_STRONG_ALONE, _STRONG_EACH = 104.7, 10


def instruments_of(given: object) -> Instruments | None:
    if given is None:
        return None
    if not isinstance(given, Mapping) or not given:
        raise TypeError(
            'instruments must map a column to its instruments, as in {"x": ["z1", "z2"]}'
        )
    listings = [name_list(each, f"the instruments of {name!r}") for name, each in given.items()]
    if not all(listings):
        raise ValueError("each key of instruments needs one instrument at least")
    names = list(dict.fromkeys(name for listing in listings for name in listing))
    if both := [name for name in names if name in given]:
        raise ValueError(f"{both[0]!r} has instruments, so it cannot be one")
    terms = (name if {"(", ":", "`"} & set(name) else column_node(name).text() for name in names)
    return Instruments(list(map(str, given)), names, "".join(f" + {term}" for term in terms))


def _refuse_spanned(design: Design, whole: Design) -> None:
    """A term such as z:f spans z. Beside an instrument z, it would silently lose a level."""

    def nodes(term: Term) -> frozenset[Node]:
        return frozenset([*term.numbers, *(factor.node for factor in term.factors)])

    added = {nodes(term): name for name, term in whole.terms.items() if name not in design.terms}
    for term in design.terms.values():
        for factor in term.factors:
            if name := added.get(nodes(term) - {factor.node}):
                raise ValueError(
                    f"the term {term.name} spans {name}, which is then its own instrument already. "
                    "List only the instruments that are left out of the formula"
                )


def _without_instruments(features: FeatureSet, instruments: Instruments) -> FeatureSet:
    if not features.columns:
        raise TypeError("instruments are columns of X, by name, so X must be a frame or a dict")
    if design := features.design:
        whole, design = design, design.without(instruments.added)
        _refuse_spanned(design, whole)
        return FeatureSet(
            [each for each in features.columns if each.name in design.terms],
            design,
            features.preparation,
        )
    for name in instruments.names:
        if name not in features.terms:
            raise missing_column(name, features.terms, "X")
    return features.with_columns(
        each for each in features.columns if each.name not in instruments.names
    )


def _endogenous_terms(features: FeatureSet, instruments: Instruments) -> set[str]:
    """A column's name stands for every term that is made of it."""
    terms = features.design.terms if features.design else {}
    found = set()
    for name in instruments.endogenous:
        using = {
            term
            for term in features.terms
            if term == name or (term in terms and name in terms[term].columns)
        }
        if not using:
            raise ValueError(
                f"in instruments: {missing_column(name, features.terms, 'the model', 'term')}"
            )
        found |= using
    return found


def _places(features: FeatureSet, terms: set[str]) -> list[int]:
    pairs = zip(features.starts, features.columns, strict=True)
    return [
        first + j for first, column in pairs if column.name in terms for j in range(column.width)
    ]


@dataclass
class _MappedRows:
    features: list[int]
    targets: Floats

    def rows(self, chunk: Chunk) -> tuple[_core.Data, None]:
        return _core.mapped_rows(chunk.data, self.features, self.targets), None


def fit_two_stages(
    model: Model, source: Source, solver: Callable[[Model, Source], Solved]
) -> Solved:
    instruments = model.instruments
    assert instruments
    is_robust = wants_robust_errors(model, source)
    if is_robust or "absorb" in source.roles:
        source.require_repeat("absorbing and robust errors need several passes")
    solved = solver(model, source)
    solved.warn()
    if source.weights and source.weights.design_effect > 1 and not is_robust:
        source.require_repeat("instruments under sampling weights need a second pass")
        model, is_robust = model._replace(covariance="HC1"), True
    fit = _Stages(model, source, solved.fit, is_robust).fit()
    schema = solved.schema.with_features(_without_instruments(solved.schema.features, instruments))
    return Solved(schema, None, fit._replace(weights=source.weights), lambda: None)


class _Stages:
    """`whole` is the fit of y on the regressors and the instruments together."""

    def __init__(self, model: Model, source: Source, whole: Fit, is_robust: bool) -> None:
        assert model.instruments
        assert whole.moments
        self._model, self._source, self._whole, self._is_robust = model, source, whole, is_robust
        features, estimate = whole.schema.features, whole.estimate
        self._features = _without_instruments(features, model.instruments)
        self._regressors = _places(features, set(self._features.terms))
        self._endogenous = _places(features, _endogenous_terms(self._features, model.instruments))
        self._exogenous = sorted(set(range(features.width)).difference(self._endogenous))
        self._excluded = sorted(set(range(features.width)).difference(self._regressors))
        if len(self._excluded) < len(self._endogenous):
            raise ValueError(
                f"{listed(self._names(self._endogenous))} need {len(self._endogenous)} instruments "
                f"at least, and have {len(self._excluded)}. An interaction needs its own, as in z:w"
            )
        self._absorbed = estimate.absorbed if isinstance(estimate, AbsorbedEstimate) else None
        self._core = _core.TwoStages(
            whole.moments,
            self._absorbed and self._absorbed.core,
            model.has_intercept,
            self._regressors,
            self._exogenous,
        )

    def _names(self, places: list[int]) -> list[str]:
        return [self._whole.schema.features.coef_names[j] for j in places]

    def _estimate(
        self, parts: list[_core.Posterior], levels: _core.Absorbed | None
    ) -> DenseEstimate:
        if self._absorbed and levels:
            return AbsorbedEstimate(parts, self._absorbed._replace(core=levels))
        return DenseEstimate(parts)

    def _on_instruments(self, targets: Floats, *, first_is_residual: bool = False) -> Fit:
        """Fit some weighted sums of the columns on the instruments, with the model's errors."""
        estimate = self._estimate(*self._core.on_instruments(targets, first_is_residual))
        fit = self._whole._replace(estimate=estimate)
        if not self._is_robust:
            return fit
        rows = WorkingRows(self._source, self._whole.schema, 0, precise=False)
        rows.weighing = _MappedRows(self._exogenous, targets)
        return with_robust_errors(self._model, rows, fit)

    def _of_instruments(self, part: _core.Posterior) -> tuple[Floats, Floats]:
        """Return the instruments' coefficients in such a fit, and a root of their covariance."""
        places = np.searchsorted(self._exogenous, self._excluded) + part.has_intercept
        rows = np.eye(len(self._exogenous) + part.has_intercept)[places]
        estimates, errors = part.contrasts(rows).T
        if (is_unknown := np.isinf(errors)).any():
            raise ValueError(
                f"the instrument {self._names(self._excluded)[is_unknown.argmax()]!r} adds "
                "nothing to the other columns, or rests on one row or cluster. Leave it out"
            )
        return estimates, part.contrast_root(rows)

    def _strength(self, part: _core.Posterior) -> float:
        if np.isnan(chi_square := _core.wald_chi_square(*self._of_instruments(part))):
            if self._is_robust and part.accuracy.trusts_noise:
                raise ValueError("there are too few clusters for so many instruments")
            return np.inf  # the instruments give the column exactly
        return chi_square / len(self._excluded)

    def fit(self) -> Fit:
        part, residual = self._core.posterior(), self._core.residual()
        columns = np.eye(len(residual))[:, self._endogenous]
        reduced = self._on_instruments(np.column_stack([residual, columns]), first_is_residual=True)
        of_residual, *first_stages = reduced.estimate.posteriors
        strengths = list(map(self._strength, first_stages))
        places = np.searchsorted(self._regressors, self._endogenous) + part.has_intercept
        if np.isinf(part.deviations()[places]).any():
            names = listed(self._names(self._endogenous))
            raise ValueError(f"the instruments do not move {names} apart from the other columns")
        region, count = None, len(self._excluded)
        if len(places) > 1:
            self._require_strength(part, places, columns)
        elif strengths[0] < (_STRONG_ALONE if count == 1 else _STRONG_EACH * count):
            region = self._anderson_rubin(int(places[0]), residual, columns[:, 0], first_stages[0])
        # Even the classical errors are held as a sandwich, so that F is Wald's.
        part = (
            self._core.with_errors_of(of_residual)
            if self._is_robust
            else _core.with_design_effect(part, 1)
        )
        pairs = zip(self._names(self._endogenous), strengths, strict=True)
        return self._whole._replace(
            schema=self._whole.schema.with_features(self._features),
            estimate=self._estimate([part], self._core.absorbed()),
            moments=self._core.moments(),
            errors=reduced.errors,
            details={FIRST_STAGE: [[name, float(strength)] for name, strength in pairs]},
            region=region,
        )

    def _anderson_rubin(
        self, parameter: int, residual: Floats, column: Floats, first_stage: _core.Posterior
    ) -> WeakInstruments:
        # The two are added at a like size, so that their covariance keeps its digits.
        unit = (self._core.posterior().noise_variance / first_stage.noise_variance) ** 0.5
        both = self._on_instruments(np.column_stack([residual, residual + unit * column]))
        parts = [*both.estimate.posteriors, first_stage]
        (top, _, bottom), roots = zip(*map(self._of_instruments, parts), strict=True)
        of_top, of_both, of_bottom = (root @ root.T for root in roots)
        ratio = [top, unit * bottom, of_top, of_both, unit**2 * of_bottom]
        return WeakInstruments(parameter, first_stage.dof, unit, ratio)

    def _require_strength(
        self, part: _core.Posterior, places: NDArray[np.intp], columns: Floats
    ) -> None:
        """Judge each column by what the others leave of it (Sanderson and Windmeijer, 2016)."""
        root = part.contrast_root(np.eye(len(part.mean()))[places])
        covariance, count = root @ root.T, len(self._excluded)
        left = self._on_instruments(columns @ (covariance / covariance.diagonal()))
        for name, each in zip(self._names(self._endogenous), left.estimate.posteriors, strict=True):
            if (
                strength := self._strength(each) * count / (count - len(places) + 1)
            ) < _STRONG_EACH:
                raise ValueError(
                    f"the instruments are weak for {name!r} beside the other instrumented columns "
                    f"(F is {strength:.2g}), so no interval would hold. Instrument one column only"
                )
