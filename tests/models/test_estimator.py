"""scikit-learn's protocol."""

import pickle

import numpy as np
import pytest
from helpers import close, linear_data
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayeslin as bl

ESTIMATORS = [
    bl.BayesianRegression,
    bl.LeastSquares,
    bl.Ridge,
    bl.RidgeCV,
    bl.Lasso,
    bl.ElasticNet,
    bl.LassoCV,
    bl.ElasticNetCV,
    bl.LMS,
    bl.ModelAverage,
]


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit from")
@pytest.mark.filterwarnings("ignore:the best penalty:bayeslin.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:the chains disagree:bayeslin.ConvergenceWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_check_estimator(estimator):
    excused = {
        f"check_sample_weight_equivalence_on_{form}_data": "the order of the rows matters to LMS"
        for form in ("dense", "sparse")
        if estimator is bl.LMS
    }
    results = check_estimator(estimator(), expected_failed_checks=excused, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_a_grid_search_over_a_pipeline_in_two_processes(rng):
    X, y = linear_data(rng)
    pipeline = make_pipeline(StandardScaler(), bl.BayesianRegression(noise_variance=1.0))
    search = GridSearchCV(pipeline, {"bayesianregression__prior_precision": [1e4, 1.0]}, n_jobs=2)
    assert search.fit(X, y).best_params_ == {"bayesianregression__prior_precision": 1.0}
    assert search.best_estimator_.predict(X, return_std=True)[1].shape == (200,)


def test_score_is_scikit_learns(rng):
    X, y = linear_data(rng)
    Y, weights = np.c_[y, rng.normal(size=200)], rng.random(200)
    model = bl.Ridge().fit(X, Y)
    close(model.score(X, Y, weights), r2_score(Y, model.predict(X), sample_weight=weights))


def test_a_clone_is_unfitted(rng):
    copy = clone(bl.Lasso(0.5, positive=True).fit(*linear_data(rng)))
    assert repr(copy) == "Lasso(alpha=0.5, positive=True)"
    with pytest.raises(NotFittedError):
        copy.predict([[0] * 5])


class Tagged(bl.Ridge):
    def __init__(self, alpha=1.0, tag="none"):
        super().__init__(alpha, fit_intercept=False)
        self.tag = tag


def test_a_subclass_pickles_whole(rng):
    X, y = linear_data(rng)
    model = Tagged(2.0, "mine").partial_fit(X, y)
    model.note = "kept"
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.tag, copy.note, copy.fit_intercept) == ("mine", "kept", False)
    close(copy.coef_, bl.Ridge(2.0, fit_intercept=False).fit(X, y).coef_)


@pytest.mark.parametrize("estimator", [bl.Ridge, bl.BayesianRegression])
def test_metadata_routing_brings_the_weights(rng, estimator):
    X, y = linear_data(rng)
    weights = rng.uniform(0.1, 3, 200)
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler(with_std=False).set_fit_request(sample_weight=True)
        pipeline = make_pipeline(scaler, estimator())
        expected = estimator().fit(X, y, weights)
        close(pipeline.fit(X, y, sample_weight=weights)[-1].coef_, expected.coef_)
        close(pipeline.score(X, y), expected.score(X, y))
        close(pipeline.score(X, y, sample_weight=weights), expected.score(X, y, weights))
        if estimator is bl.BayesianRegression:
            close(pipeline.predict(X, return_std=True), expected.predict(X, True))


def test_cv_none_is_five_folds(rng):
    X, y = linear_data(rng)
    X = np.c_[X, rng.normal(size=(200, 20))]
    assert np.array_equal(bl.LassoCV(cv=None).fit(X, y).mse_path_, bl.LassoCV().fit(X, y).mse_path_)
