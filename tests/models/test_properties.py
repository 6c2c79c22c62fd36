"""Odd input to every entry. The outcome is a right answer, a warning or a clear error."""

import pickle
import sys
import traceback
import warnings
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from helpers import close, linear_data, parameters, snapshot
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from scipy import sparse

import bayeslin as bl
from bayeslin import reference as ref

seeds = st.integers(0, 2**32 - 1)
exponents = st.sampled_from([0, 0, 0, -150, -120, -40, -9, 9, 40, 120, 150])
LAYOUTS = [
    np.asarray,
    np.asfortranarray,
    np.ndarray.tolist,
    lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    lambda a: a[::-1].copy()[::-1],
]


@st.composite
def odd_data(draw):
    rng = np.random.default_rng(draw(seeds))
    n, d = draw(st.sampled_from([0, 1, 2, 3, 7, 20, 60])), draw(st.sampled_from([1, 2, 5, 13]))
    X = rng.normal(size=(n, d))
    for j in range(d):
        X[:, j] = draw(
            st.sampled_from([X[:, j], X[:, j], X[:, 0], X[:, j] > 1, 0, 1, X[:, j] + 1e9])
        )
    y = X[:, 0] * draw(st.booleans()) + rng.normal(size=n) * draw(st.sampled_from([1, 1, 1e-9, 0]))
    if draw(st.booleans()):
        X = X * 10.0 ** np.array(draw(st.lists(exponents, min_size=d, max_size=d)))
    else:
        X = draw(
            st.sampled_from([X.astype("f4"), X.astype("i8"), X > 0, X * 10.0 ** draw(exponents)])
        )
    weights = draw(
        st.sampled_from(
            [None, None, rng.integers(0, 3, n), rng.random(n) * 10.0 ** draw(exponents)]
        )
    )
    return draw(st.sampled_from(LAYOUTS))(X), y * 10.0 ** draw(exponents), weights


# For each place in this file that allows a refusal, whether each of its calls was answered.
ANSWERED = defaultdict(list)

# Data that gives no call a cause to refuse it. Every test of `odd_data` has it as an example.
PLAIN = (*linear_data(np.random.default_rng(0), 60, 2), None)


@pytest.fixture(autouse=True)
def calls_are_answered():
    """Over all of a test's examples. Otherwise a product that refused everything would pass."""
    ANSWERED.clear()
    yield
    assert [place for place, answered in ANSWERED.items() if not any(answered)] == []
    outcomes = [outcome for answered in ANSWERED.values() for outcome in answered]
    assert sum(outcomes) >= len(outcomes) / 3


def gives_no_cause(X, y, weights):
    """Enough rows, of moderate sizes, with no column that the others nearly explain."""
    if weights is not None or len(y) < 20:
        return False
    rows = np.column_stack([np.ones(len(y)), X, y])
    sizes = np.abs(rows).max(axis=0)
    return bool(np.all((sizes > 1e-50) & (sizes < 1e50)) and np.linalg.cond(rows / sizes) < 1e3)


@contextmanager
def answer_or_refusal(what, obj=None, may_refuse=True):
    """Our own warnings pass. A refusal must be a ValueError of ours, and must change nothing."""
    before = snapshot(obj)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bl.BayeslinWarning)
        try:
            yield
        except ValueError:
            if not may_refuse:
                raise
            error = sys.exc_info()[1]
            source = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
            assert source.is_relative_to(Path(bl.__file__).parent)
            assert "damaged" not in str(error)
            assert len(str(error).split()) > 3
            assert snapshot(obj) == before
            ANSWERED[what].append(False)
        else:
            ANSWERED[what].append(True)


def has_no_nan(*reads):
    for read in reads:
        with answer_or_refusal(f"the read on line {read.__code__.co_firstlineno}"):
            assert not np.isnan(read()).any()


def posterior_has_no_nan(p, X, y):
    has_no_nan(
        lambda: p.mean,
        lambda: p.covariance,
        lambda: p.precision,
        lambda: [p.entropy(), p.noise_variance, p.dof],
        lambda: p.kl_divergence(p),
        lambda: p.sample(2, 0),
        lambda: p.predict_interval(X),
        lambda: p.log_density(X, y),
        lambda: p.update(X, y).predict(X, True),
        lambda: bl.OnlineRegression.from_posterior(p, half_life=3).run(X, y).interval(),
        lambda: bl.ActiveLearner.from_posterior(p, X).variances_,
    )


ESTIMATORS = [
    (bl.BayesianRegression, {}),
    (bl.BayesianRegression, {"prior_precision": 1.0, "prior_mean": 1.0}),
    (bl.BayesianRegression, {"prior_precision": 0.0}),
    (bl.BayesianRegression, {"noise_variance": 1.0}),
    (bl.BayesianRegression, {"prior_precision": 1.0, "noise_variance": 1.0}),
    (bl.LeastSquares, {}),
    (bl.Ridge, {}),
    (bl.RidgeCV, {}),
    (bl.Lasso, {}),
    (bl.ElasticNet, {"alpha": 1e-3, "standardize": True, "positive": True}),
    (bl.LassoCV, {"cv": 2, "alphas": 4}),
    (bl.ElasticNetCV, {"cv": 3, "alphas": 4}),
    (bl.LMS, {}),
    (bl.LMS, {"learning_rate": 0.1, "normalized": True, "batch_size": 3}),
]


@pytest.mark.parametrize(("estimator", "options"), ESTIMATORS, ids=str)
@given(
    data=odd_data(),
    fit_intercept=st.booleans(),
    route=st.sampled_from(["fit", "partial_fit", "sparse"]),
)
@example(data=PLAIN, fit_intercept=True, route="fit")
@example(data=PLAIN, fit_intercept=False, route="partial_fit")
@example(data=PLAIN, fit_intercept=True, route="sparse")
def test_estimators(estimator, options, data, fit_intercept, route):
    (X, y, weights), model = data, estimator(**options, fit_intercept=fit_intercept)
    rows = (
        sparse.csr_array(X)
        if route == "sparse" and model.__sklearn_tags__().input_tags.sparse and len(y)
        else X
    )
    with answer_or_refusal(route, model, may_refuse=not gives_no_cause(*data)):
        getattr(model, route, model.fit)(rows, y, weights)
    if not model.__sklearn_is_fitted__():
        return
    fitted = slice(None) if weights is None else weights > 0  # other rows may be undetermined
    has_no_nan(lambda: parameters(model), lambda: model.predict(X)[fitted])
    with answer_or_refusal("score"):
        n_rows = len(y) if weights is None else np.count_nonzero(weights)
        assert np.isnan(model.score(X, y, weights)) == (n_rows == 1)
    has_no_nan(lambda: parameters(pickle.loads(pickle.dumps(model))))
    for name in (
        "stderr_",
        "log_likelihood_",
        "log_evidence_",
        "prior_precision_",
        "dual_gap_",
        "mse_path_",
    ):
        is_of_family = name == "log_likelihood_" and estimator is bl.BayesianRegression
        if hasattr(estimator, name) and not is_of_family:
            with answer_or_refusal(name):
                assert not np.isnan(getattr(model, name)).any()
    has_no_nan(lambda: model.summary().coef)
    if hasattr(estimator, "predict_interval"):
        has_no_nan(lambda: [model.summary().lower, model.summary().stderr])
    if estimator is bl.BayesianRegression:
        with answer_or_refusal("posterior_"):
            posterior_has_no_nan(model.posterior_, X, y)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 1.0},
        {"half_life": 0.3},
        {"half_life": 9, "alpha": 1.0, "noise_variance": 2.0},
        {"window": 3},
        {"window": 18},
        {"method": "sherman-morrison"},
        {"method": "sherman-morrison", "half_life": 2, "alpha": 1.0},
    ],
    ids=str,
)
@given(data=odd_data(), more=odd_data(), fit_intercept=st.booleans())
@example(data=PLAIN, more=PLAIN, fit_intercept=True)
def test_streams(options, data, more, fit_intercept):
    online = bl.OnlineRegression(**options, fit_intercept=fit_intercept)
    for X, y, weights in (data, more):
        is_first = X is data[0]
        with answer_or_refusal("run", online, may_refuse=not (is_first and gives_no_cause(*data))):
            trace = online.run(X, y, weights)
            assert np.isfinite(trace.mean).all()
            assert (trace.std > 0).all()
        has_no_nan(lambda X=X: online.predict_interval(X), lambda: parameters(online))
        has_no_nan(lambda: parameters(pickle.loads(pickle.dumps(online))))
    with answer_or_refusal("posterior_"):
        posterior_has_no_nan(online.posterior_, *data[:2])


def rows_of_any_size(rng, d):
    powers = [0, 0, 0, -150, -120, -40, -9, 9, 40, 120, 140]
    n = rng.choice([1, 2, 7, 20, 60])
    X = rng.normal(size=(n, d))
    for j in range(d):
        X[:, j] = [X[:, j], X[:, j], X[:, 0], X[:, j] > 1, 0, 1, X[:, j] + 1e9][rng.integers(7)]
    X *= 10.0 ** (rng.choice(powers, d) if rng.random() < 0.5 else rng.choice(powers))
    y = rng.normal(size=n) * 10.0 ** rng.choice(powers)
    return X, y, rng.random(n) * 10.0 ** rng.choice(powers) if rng.random() < 0.25 else np.ones(n)


@pytest.mark.parametrize("method", ["cholesky", "sherman-morrison"])
@pytest.mark.parametrize("call", ["run", "update"])
def test_a_stream_refuses_rows_that_would_overflow_it(method, call):
    for seed in [
        *range(120),
        253,
        396,
        690,
        854,
        3448,
        4825,
        8973,
    ]:  # the last few overflow in rare ways
        rng = np.random.default_rng(seed)
        d = rng.choice([1, 2, 5, 13])
        options = [{}, {"alpha": 1.0}, {"half_life": 3}, {"alpha": 1e-9, "half_life": 5}][seed % 4]
        online = bl.OnlineRegression(**options, method=method, fit_intercept=bool(seed // 4 % 2))
        for rows in (rows_of_any_size(rng, d), rows_of_any_size(rng, d)):
            for arguments in [rows] if call == "run" else zip(*rows, strict=True):
                with answer_or_refusal(call, online):
                    made = getattr(online, call)(*arguments)
                    assert np.isfinite(made.mean if call == "run" else made[0]).all()
            pickle.loads(pickle.dumps(online))


@given(
    data=odd_data(),
    criterion=st.sampled_from(["variance", "average-variance"]),
    precision=st.sampled_from([None, 0.0, 1.0]),
    fit_intercept=st.booleans(),
)
@example(data=PLAIN, criterion="variance", precision=None, fit_intercept=True)
def test_learners(data, criterion, precision, fit_intercept):
    pool, y, _ = data
    with answer_or_refusal("the pool", may_refuse=not gives_no_cause(*data)):
        learner = bl.ActiveLearner(
            pool, prior_precision=precision, criterion=criterion, fit_intercept=fit_intercept
        )
        with answer_or_refusal("ask", learner):
            assert sorted(learner.ask(len(y))) == list(range(len(y)))
        with answer_or_refusal("tell", learner):
            learner.tell(learner.pending_[::2], y[learner.pending_[::2]])
        has_no_nan(
            lambda: learner.variances_,
            lambda: learner.information_gain_,
            lambda: learner.posterior_.mean,
        )


@given(
    seed=seeds,
    shape=st.sampled_from([(30, 1), (40, 4), (12, 20)]),
    x_exponents=st.lists(exponents, min_size=20, max_size=20),
    y_exponent=exponents,
)
@pytest.mark.parametrize("kind", ["bayesian", "least squares", "lasso", "stream"])
def test_any_magnitudes_give_the_same_predictions_or_say_so(
    kind, seed, shape, x_exponents, y_exponent
):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape)
    y = X[:, 0] + rng.normal(size=len(X))

    def fitted(X, y, unit):
        if kind == "stream":
            return bl.OnlineRegression().run(X, y).mean
        models = {
            "bayesian": bl.BayesianRegression(),
            "least squares": bl.LeastSquares(),
            "lasso": bl.Lasso(0.1 * unit, standardize=True),
        }
        return models[kind].fit(X, y).predict(X)

    unit, expected = 10.0**y_exponent, fitted(X, y, 1.0)
    try:
        scaled = fitted(X * 10.0 ** np.array(x_exponents[: shape[1]]), y * unit, unit)
    except (ValueError, bl.BayeslinWarning) as refusal:
        assert "Rescale" in str(refusal)  # noqa: PT017
        assert max(map(abs, [*x_exponents, y_exponent])) > 100
    else:
        close(scaled / unit, expected, 1e-6)


class Calls(RuleBasedStateMachine):
    """Any sequence of good and bad calls leaves every accumulator at the fit of the good rows."""

    @initialize(
        seed=seeds,
        d=st.integers(1, 9),
        precise=st.booleans(),
        method=st.sampled_from(["cholesky", "sherman-morrison"]),
    )
    def start(self, seed, d, precise, method):
        self.rng = np.random.default_rng(seed)
        self.rows = self.draw(1, d)
        self.moments = bl.Moments(precise).update(*self.rows)
        self.model = bl.BayesianRegression(2.0, 0.5).fit(*self.rows)
        self.posterior = self.model.posterior_
        self.online = bl.OnlineRegression.from_posterior(self.posterior, method=method)

    def draw(self, n, d):
        return (
            self.rng.normal(3, 2, (n, d)),
            self.rng.normal(size=n),
            self.rng.integers(n == 1, 4, n) * 0.5,
        )

    def calls(self):
        return [self.moments.update, self.model.partial_fit, self.online.run, self.posterior.update]

    @rule(n=st.sampled_from([0, 1, 2, 30, 400]), layout=st.sampled_from(LAYOUTS[:2] + LAYOUTS[3:]))
    def add(self, n, layout):
        rows = self.draw(n, self.moments.n_features)
        self.posterior = [call(*map(layout, rows)) for call in self.calls()][-1]
        self.rows = tuple(map(np.concatenate, zip(self.rows, rows, strict=True)))

    @rule(
        n=st.sampled_from([1, 400]),
        which=st.integers(0, 2),
        value=st.sampled_from([np.nan, -np.inf, 1e160]),
    )
    def add_bad(self, n, which, value):
        rows = self.draw(n, self.moments.n_features)
        rows[2][n - 1] = 1
        rows[which][n - 1] = value
        for call in self.calls():
            with pytest.raises(ValueError, match=f"row {n - 1}"):
                call(*rows)

    @rule()
    def pickle_all(self):
        self.moments, self.model, self.online, self.posterior = pickle.loads(
            pickle.dumps((self.moments, self.model, self.online, self.posterior))
        )

    @invariant()
    def all_agree(self):
        expected = ref.bayesian.posterior(*self.rows[:2], 2.0, 0.5, weights=self.rows[2])
        from_moments = bl.BayesianRegression(2.0, 0.5).fit_moments(self.moments)
        for p in (
            self.posterior,
            self.model.posterior_,
            self.online.posterior_,
            from_moments.posterior_,
        ):
            close(p.mean, expected.mean, 1e-9)
            close(p.covariance, expected.covariance, 1e-9)


TestCalls = Calls.TestCase
TestCalls.settings = settings(max_examples=20, stateful_step_count=10)
