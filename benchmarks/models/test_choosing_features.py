"""ARD, and averaging over subsets."""

import numpy as np
import pytest
from contestants import Local
from sklearn.linear_model import ARDRegression
from workloads import normal_data

import bayeslin as bl
from bayeslin import reference as ref


def few_matter(n, d):
    """A tenth of the features have an effect."""
    rng, X = np.random.default_rng(1), normal_data(n, d)[0]
    return X, X[:, : d // 10] @ rng.standard_normal(d // 10) + rng.standard_normal(n)


@pytest.mark.target
def test_ard(race, quick):
    X, y = few_matter(5000 if quick else 100_000, 200)
    moments = bl.Moments().update(X, y)

    def evidence(precisions, noise):
        return bl.BayesianRegression(precisions, noise).fit_moments(moments).log_evidence_

    def of_ours(model):
        return evidence(model.prior_precision_, model.noise_variance_)

    def of_theirs(model):
        is_pruned = model.lambda_ >= model.threshold_lambda
        return evidence(np.where(is_pruned, 1e30, model.lambda_), 1 / model.alpha_)

    theirs = of_theirs(ARDRegression().fit(X, y))
    race(
        f"ARD, {len(y):,} x 200",
        {
            "bayeslin": Local(lambda: bl.BayesianRegression("ard").fit(X, y), answer=of_ours),
            "scikit-learn": Local(lambda: ARDRegression().fit(X, y), answer=of_theirs),
        },
        error=lambda found: max(theirs - found, 0),
        targets={"scikit-learn": 20},
        figures=lambda found: {"log evidence above scikit-learn's": found - theirs},
    )


@pytest.mark.target
def test_every_subset(race, quick):
    d = 14 if quick else 20
    X, y = few_matter(1000, d)
    X = X + X[:, :1]
    model = bl.ModelAverage().fit(X, y)
    # The reference cannot visit so many, but it can weigh the best few against each other.
    names = sorted({name for own, _ in model.top_models(5) for name in own})
    columns = [int(name[1:]) for name in names]
    weights = {
        frozenset(np.compress(own.terms, names)): own.probability
        for own in ref.average.subsets(X[:, columns], y, 1000)
    }

    def error(fitted):
        ratios = [p / weights[frozenset(own)] for own, p in fitted.top_models(5)]
        return np.ptp(ratios) / max(ratios)

    race(
        f"All {2**d:,} subsets of {d} features, 1,000 rows",
        {"bayeslin": lambda: bl.ModelAverage().fit(X, y)},
        error=error,
    )
