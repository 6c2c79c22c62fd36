"""Estimators that state a `Model`, and leave the fitting to the one loop."""

from typing import ClassVar

from bayeslin._columns.schema import Schema
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.from_moments import _MomentsEstimator
from bayeslin._fitting.constraints import with_term_priors
from bayeslin._fitting.dense import dense_draft
from bayeslin._fitting.drafts import Draft
from bayeslin._fitting.loop import fit_model
from bayeslin._fitting.model import Model
from bayeslin._results.fit import Fit
from bayeslin._results.moments import NamedMoments
from bayeslin._results.weights import with_design_effect
from bayeslin._scan.source import Source

_KEYED = ("absorb", "cluster", "time", "panel")


class _Preset(_MomentsEstimator):
    """A model without group terms. Its simplest forms can be fitted from moments alone."""

    _roles: ClassVar[tuple[str, ...]] = ("noise_scale", "offset", "trials", *_KEYED)
    _needs_features = False

    def _model(self) -> Model:
        """Check the parameters that need no columns, and return the model that they state."""
        raise NotImplementedError

    def _check_params(self, schema: Schema) -> object:
        return self._model().core_priors(schema)

    def _fit_rows(self, source: Source) -> Fitted:
        schema, moments, fit, _ = fit_model(self._model(), source)
        return Fitted(schema, moments, fit)

    def _draft(self, moments: NamedMoments) -> Draft[Fit]:
        draft = dense_draft(model := self._model(), moments)

        def refit(pinned: Model) -> Fit:
            return with_design_effect(
                dense_draft(pinned, moments).finish(None).fit, moments.weights
            )

        def finish(source: Source | None) -> Fit:
            solved = draft.finish(source)
            solved.warn()
            return with_term_priors(model, with_design_effect(solved.fit, moments.weights), refit)

        return Draft(draft.wants_precise, finish)

    def _require_one_pass(self, call: str) -> None:
        self._model().require_one_pass(call)
        fit = self._fitted.result if self._fitted else None
        if call == "partial_fit" and fit and (fit.errors or fit.estimate.role or fit.family):
            raise ValueError(
                "partial_fit cannot continue a fit with absorbed factors, robust errors, a family "
                "or an offset, which needs all its rows again. Use fit, or fit_source"
            )
