"""An average over every subset of the features."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, choice, flag, integer, number
from bayeslin._base.errors import ConvergenceWarning, warn
from bayeslin._base.messages import Message, Option
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema
from bayeslin._columns.weights import SAMPLING, Weighting
from bayeslin._estimators.from_moments import _MomentsEstimator
from bayeslin._estimators.posterior import _PosteriorEstimator
from bayeslin._fitting.drafts import Draft
from bayeslin._persist.state import require_intact
from bayeslin._results.accuracy import check_digits
from bayeslin._results.estimates import DenseEstimate
from bayeslin._results.fit import AVERAGE, Fit
from bayeslin._results.moments import NamedMoments
from bayeslin._results.summary import Summary
from bayeslin._scan.source import Source

_METHODS = {"auto": None, "exact": True, "sample": False}
_MOST_LISTED = 1000  # subsets, as the core keeps them
_LEAST_INCLUSION = 0.01
_LARGE_ERROR = 0.01  # the standard error of an inclusion


class Subsets(NamedTuple):
    """What is known of one target's subsets."""

    inclusion: Floats
    best: NDArray[np.bool_]  # a row for each of the likeliest
    probability: Floats
    sampling_error: float | None  # None if every subset was visited


def _subsets(fit: Fit) -> list[Subsets]:
    return [Subsets(**fields) for fields in fit.details["subsets"]]


def _widths(features: FeatureSet) -> list[int]:
    return [column.width for column in features.columns] or [1] * features.width


def _parents(features: FeatureSet) -> list[list[int]]:
    """Return for each term of a formula the other terms that it is made of."""
    if not (design := features.design) or design.is_plain:
        return []
    members = {
        place: {*term.numbers, *(factor.node for factor in term.factors)}
        for place, name in enumerate(features.terms)
        if (term := design.terms.get(name))
    }
    return [
        [place for place, other in members.items() if other < whole] if len(whole) > 1 else []
        for whole in members.values()
    ]


class ModelAverage(_MomentsEstimator, _PosteriorEstimator):
    """Weighs every subset of the columns by its evidence, under Zellner's g-prior.

    A categorical is in a subset with all of its levels or with none, and its first level is the
    baseline. A formula's interaction is in only beside the terms that it is made of.

    Means and variances are those of the whole mixture, so they hold the uncertainty about
    which columns matter. A feature that is out of a subset counts as zero there, and the g-prior
    adds about Var(y) / g to the noise variance. An interval is that of the Student-t with the same
    two moments. ``summary`` gives each coefficient's spread and inclusion, and no interval, since a
    coefficient is exactly zero in every subset that leaves it out.

    Parameters
    ----------
    g : float, optional
        A subset's prior is w ~ N(0, g σ² (XᵀX)⁻¹). By default g is the number of rows.
    prior_inclusion : float, optional
        The probability that a column is in, before the data. For an interaction, it is the
        probability given that its main effects are in. By default it is 0.5, or with as many
        features as rows, low enough that a typical subset cannot fit the noise.
    method : {"auto", "exact", "sample"}
        "auto" visits every subset of up to 25 columns, and samples beyond. It also samples if many
        large categoricals would make that slow.
    n_sweeps : int, optional
        For sampling: how often each of eight chains redraws every column. By default, until each
        inclusion has a standard error below 0.003, or some seconds' work is spent.
    random_state : int
        The seed for sampling.
    fit_intercept : bool
        The intercept is in every subset.
    weight_kind, unseen, missing, levels, max_levels
        As in `BayesianRegression`.

    Attributes
    ----------
    inclusion_, coef_, intercept_, stderr_, noise_variance_, sampling_error_

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 3))
    >>> average = bl.ModelAverage().fit(X, X[:, 1] + rng.normal(size=400))
    >>> average.inclusion_.round(1)
    array([0.2, 1. , 0.1])
    >>> average.top_models(1)[0][0]
    ('x1',)
    """

    _title, _methods = "Model average", (AVERAGE,)
    _roles = ("noise_scale",)

    def __init__(
        self,
        g: float | None = None,
        prior_inclusion: float | None = None,
        *,
        method: str = "auto",
        n_sweeps: int | None = None,
        random_state: int = 0,
        fit_intercept: bool = True,
        weight_kind: str = "auto",
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.g, self.prior_inclusion = g, prior_inclusion
        self.method, self.n_sweeps, self.random_state = method, n_sweeps, random_state
        self.fit_intercept = fit_intercept
        self.weight_kind = weight_kind
        self._set_rules(unseen, missing, levels, max_levels)

    def _check_params(self, schema: Schema) -> tuple[float | None, float, bool | None, int, int]:
        flag(self.fit_intercept, "fit_intercept")
        inclusion = 0.5 if self.prior_inclusion is None else self.prior_inclusion
        return (
            None if self.g is None else number(self.g, "g", least=1e-12, most=1e24),
            number(inclusion, "prior_inclusion", above=0, below=1),
            _METHODS[choice(self.method, "method", list(_METHODS))],
            0 if self.n_sweeps is None else integer(self.n_sweeps, "n_sweeps", least=1),
            integer(self.random_state, "random_state", least=0),
        )

    def _averages(self, moments: _core.Moments, schema: Schema) -> list[_core.ModelAverage]:
        """With as many features as rows, the many large subsets that fit the noise can win."""
        g, inclusion, is_exact, n_sweeps, seed = self._check_params(schema)
        widths, parents = _widths(schema.features), _parents(schema.features)
        n_features, spare = schema.features.width, moments.weight - self.fit_intercept
        is_wide = n_features >= spare > 0
        if is_wide:  # a row that is repeated takes only one feature to fit
            plain = _core.LeastSquaresFit(moments, self.fit_intercept).posteriors()[0]
            spare = max(min(spare, n_features - len(plain.dropped)), 1)
            inclusion = spare / n_features / 4 if self.prior_inclusion is None else inclusion
        while True:
            found = _core.average_models(
                moments, self.fit_intercept, widths, parents, g, inclusion, is_exact, n_sweeps, seed
            )
            size = max(float(average.inclusion @ widths) for average in found)
            if not (is_wide and size > spare / 2):
                return found
            if self.prior_inclusion is not None:
                raise ValueError(
                    Message(
                        f"a typical subset has {size:.0f} features, which is enough to fit most of "
                        "the noise: there are so many such subsets that the prior favours them. "
                        "Lower ",
                        Option("prior_inclusion"),
                        " to the share of the columns that you expect to matter, or leave it out",
                    )
                )
            if inclusion < _LEAST_INCLUSION:  # the rows ask for these features, whatever the prior
                return found
            inclusion /= 4

    def _draft(self, moments: NamedMoments) -> Draft[Fit]:
        self._check_params(moments.schema)
        features = moments.schema.features.without_first_levels(has_intercept=self.fit_intercept)
        if (weights := moments.weights) and weights.is_sampling:
            # The subsets' probabilities rest on the effective number of rows, and so all does.
            factor = weights.weighting.factor / weights.design_effect
            moments = moments.reweighted(Weighting(SAMPLING, factor))
        core, schema, _ = moments.with_features(features)
        found = self._averages(core, schema)
        parts = [average.posterior for average in found]

        def finish(rows: "Source | None") -> Fit:
            check_digits([part.accuracy for part in parts], precise=core.precise)
            _warn_of_chains([average.sampling_error for average in found])
            subsets = [
                Subsets(
                    np.array(average.inclusion),
                    average.best > 0,
                    np.array(average.best_probability),
                    None if average.is_exact else average.sampling_error,
                )
                for average in found
            ]
            details = {"subsets": [subset._asdict() for subset in subsets]}
            return Fit(schema, DenseEstimate(parts), AVERAGE, core, details=details)

        return Draft(any(part.accuracy.wants_more_digits for part in parts), finish)

    @property
    def inclusion_(self) -> Floats:
        """The probability that each column of X is in the model. A categorical has one."""
        fit = self._result
        return fit.by_target([subsets.inclusion for subsets in _subsets(fit)])

    @property
    def sampling_error_(self) -> Any:
        """The largest standard error of an inclusion. Zero if every subset was visited."""
        fit = self._result
        return fit.by_target([subsets.sampling_error or 0.0 for subsets in _subsets(fit)])

    def top_models(self, k: int = 5) -> list[Any]:
        """Return the k likeliest subsets, each as its columns' names and its probability.

        There are fewer if there are no more subsets, or the chains met no more.
        With several targets, there is a list for each.

        Parameters
        ----------
        k : int
            How many to return, up to 1,000.
        """
        if integer(k, "k", least=1) > _MOST_LISTED:
            raise ValueError(
                f"k must be at most {_MOST_LISTED}, the subsets that are kept, not {k}"
            )
        fit = self._result
        subsets = _subsets(fit)
        features = fit.schema.features
        names = np.array(features.terms or features.coef_names, dtype=object)
        lists = [
            [
                (tuple(names[row]), float(p))
                for row, p in zip(found.best[:k], found.probability, strict=False)
            ]
            for found in subsets
        ]
        return lists[0] if fit.schema.is_vector else lists

    def _summarise(self, level: float, notes: list[str]) -> Summary:
        number(level, "level", above=0, below=1)
        fit = self._result
        subsets = _subsets(fit)
        schema, first = fit.schema, fit.estimate.posteriors[0]
        widths, names = _widths(schema.features), schema.features.coef_names
        inclusion = [np.repeat(found.inclusion, widths) for found in subsets]
        if first.has_intercept:
            inclusion = [np.r_[1.0, shares] for shares in inclusion]
        facts = []
        for part, found in zip(fit.estimate.posteriors, subsets, strict=True):
            about = {
                "n": part.weight,
                "noise std": part.noise_variance**0.5,
                "mean size": found.inclusion.sum(),
                "best subset's probability": found.probability[0],
            }
            if found.sampling_error is not None:
                about["sampling error"] = found.sampling_error
            facts.append(about)
        return Summary(
            self._title,
            schema,
            fit.parameter_names(),
            fit.each(lambda part: part.mean()),
            facts,
            more={
                "stderr": fit.each_given_noise(lambda part: part.deviations()),
                "inclusion": fit.by_target(inclusion),
            },
            redundant=[names[j] for j in sorted(first.dropped)],
            notes=notes,
        )

    def _restore_result(self, state: Any, schema: Schema) -> Fit:
        fit = super()._restore_result(state, schema)
        subsets, size = _subsets(fit), len(_widths(fit.schema.features))
        require_intact(len(subsets) == schema.n_targets, "the fit")
        for inclusion, best, probability, error in subsets:
            arrays = inclusion, best, probability
            require_intact(
                all(isinstance(array, np.ndarray) and array.size for array in arrays)
                and [array.dtype.name for array in arrays] == ["float64", "bool", "float64"]
                and (inclusion.shape, best.shape) == ((size,), (*probability.shape, size))
                and probability.ndim == 1
                and all(((array >= 0) & (array <= 1)).all() for array in arrays)
                and (error is None or (isinstance(error, float) and 0 <= error <= 1)),
                "the list of subsets",
            )
        return fit


def _warn_of_chains(errors: list[float]) -> None:
    if max(errors) > _LARGE_ERROR:
        warn(
            Message(
                f"the chains disagree: an inclusion has a standard error of {max(errors):.2g}. "
                "State a larger ",
                Option("n_sweeps"),
                ", or remove columns that are near copies",
            ),
            ConvergenceWarning,
        )
