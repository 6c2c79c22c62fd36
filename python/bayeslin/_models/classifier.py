"""Logistic regression behind scikit-learn's protocol for classifiers."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin._base.arguments import Floats, flag
from bayeslin._base.errors import BayeslinWarning, warn
from bayeslin._columns.classes import coded_classes
from bayeslin._columns.formula.grammar import Parsed
from bayeslin._columns.labels import paired
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS
from bayeslin._estimators.attributes import _BayesianAttributes
from bayeslin._estimators.fitted import Fitted
from bayeslin._fitting.loop import fit_model
from bayeslin._fitting.model import Model
from bayeslin._fitting.priors import Priors
from bayeslin._fitting.robust import check_covariance
from bayeslin._results.family import BINOMIAL
from bayeslin._results.scores import observed_rows
from bayeslin._scan.source import Source


class BayesianClassifier(_BayesianAttributes):
    """Bayesian logistic regression for two classes, as a scikit-learn classifier.

    It fits what ``BayesianRegression(family="binomial")`` does. Here ``predict`` gives a class,
    ``predict_proba`` its probability, and ``score`` the accuracy. ``forecast`` and
    ``predict_interval`` are for the probability of the second class.

    Parameters
    ----------
    prior_precision, link, priors, prior_mean, fit_intercept, intercept_prior, covariance, lags
        As in `BayesianRegression`.
    weight_kind, unseen, missing, levels, max_levels
        As in `BayesianRegression`.

    Attributes
    ----------
    classes_, coef_, intercept_, stderr_, deviance_, log_likelihood_, log_evidence_, posterior_

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 1))
    >>> y = np.where(2 * X[:, 0] + rng.logistic(size=500) > 0, "yes", "no")
    >>> model = bl.BayesianClassifier().fit(X, y)
    >>> model.predict([[-1.0], [1.0]]).tolist()
    ['no', 'yes']
    >>> model.predict_proba([[1.0]]).round(1)
    array([[0.1, 0.9]])
    """

    _title = "Bayesian classifier"
    _learns_smoothness, _needs_features, _sparse_form = True, False, "csr"
    _roles = ("offset", "absorb", "cluster", "time", "panel")
    family = BINOMIAL

    def __init__(
        self,
        prior_precision: ArrayLike | None = None,
        *,
        link: str | None = None,
        priors: Mapping[str, Any] | str | None = None,
        prior_mean: ArrayLike | None = None,
        fit_intercept: bool = True,
        intercept_prior: tuple[float, float] | None = None,
        covariance: str = "classical",
        lags: int | None = None,
        weight_kind: str = "auto",
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.prior_precision = prior_precision
        self.link = link
        self.priors = priors
        self.prior_mean = prior_mean
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.covariance = covariance
        self.lags = lags
        self.weight_kind = weight_kind
        self._set_rules(unseen, missing, levels, max_levels)

    def _priors(self) -> Priors:
        return Priors(self.prior_precision, None, self.prior_mean, self.intercept_prior).with_terms(
            self.priors
        )

    def _check_formula(self, formula: Parsed, *, has_intercept: bool) -> None:
        super()._check_formula(formula, has_intercept=has_intercept)
        if formula.smooth_names:
            self._priors().refuse_splines()

    def _coded_target(self, X: object, y: Any) -> tuple[object, tuple[Any, ...]]:
        if (y := paired(X, y, "y")) is None:
            return y, ()
        y = y if hasattr(y, "shape") or isinstance(y, list | tuple) else np.asarray(y)
        if np.shape(y)[1:] == (1,):
            warn(_COLUMN_VECTOR, _conversion_warning())
            y = np.asarray(y)[:, 0]
        return coded_classes(y)

    def _fit_rows(self, source: Source) -> Fitted:
        check_covariance(self.covariance, self.lags)
        model = Model(
            flag(self.fit_intercept, "fit_intercept"),
            self._priors(),
            covariance=self.covariance,
            lags=self.lags,
            likelihood=self._likelihood,
        )
        solved = fit_model(model, source)
        return Fitted(solved.schema, None, solved.fit)

    def _takes(self, method: str, argument: str) -> bool:
        return argument == "sample_weight" or argument in self._roles

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "classifier", None
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.target_tags.multi_output = False
        return tags

    @property
    def classes_(self) -> NDArray[Any]:
        """The two labels. The coefficients are for the chance of the second."""
        labels = self._schema.features.preparation.labels or (0, 1)
        return np.array(labels, dtype=object if isinstance(labels[0], str) else None)

    def decision_function(self, X: ArrayLike, *, absorb: Any = None, offset: Any = None) -> Floats:
        """Return the log odds of the second class. Under any link, it is 0 at even odds.

        Parameters
        ----------
        X, absorb, offset
            As in `Posterior.predict`.
        """
        eta: Floats = super().predict(X, scale="link", absorb=absorb, offset=offset)
        return eta - self._result.likelihood.linear(np.array([0.5]))

    def predict_proba(self, X: ArrayLike, *, absorb: Any = None, offset: Any = None) -> Floats:
        """Return the probability of each class, with a column for each of ``classes_``.

        Parameters
        ----------
        X, absorb, offset
            As in `Posterior.predict`.
        """
        chances = super().predict(X, absorb=absorb, offset=offset)
        return np.column_stack([1 - chances, chances])

    def predict(  # type: ignore[override]
        self, X: ArrayLike, *, absorb: Any = None, offset: Any = None
    ) -> NDArray[Any]:
        """Return the more probable class of each row. A row that has no forecast gets None.

        Parameters
        ----------
        X, absorb, offset
            As in `Posterior.predict`.
        """
        margins = self.decision_function(X, absorb=absorb, offset=offset)
        found: NDArray[Any] = self.classes_[(margins > 0).astype(np.intp)]
        if (is_unknown := np.isnan(margins)).any():
            found = found.astype(object)
            found[is_unknown] = None
        return found

    def score(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        absorb: Any = None,
        offset: Any = None,
    ) -> float:
        """Return the share of the rows whose class is predicted rightly.

        Parameters
        ----------
        X, y, sample_weight, absorb, offset
            As in `BayesianRegression.score`.
        """
        table, y, sample_weight = self._to_score(X, y, sample_weight)
        roles = {"absorb": absorb, "offset": offset}
        rows = observed_rows(self._fit, table, y, sample_weight, roles, self._name)
        is_right = (rows.means > 0.5) == (rows.chunk.y.to_array()[:, 0] == 1)
        return float(np.average(is_right, weights=rows.chunk.frequencies()))


_COLUMN_VECTOR = "A column-vector y was passed when a 1d array was expected, so it was flattened"


def _conversion_warning() -> Any:
    """scikit-learn's callers look for its own category, which exists only if it is in use."""
    exceptions = sys.modules.get("sklearn.exceptions")
    return exceptions.DataConversionWarning if exceptions else BayeslinWarning
