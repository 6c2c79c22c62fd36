import pickle

import numpy as np
import pytest
from helpers import added_megabytes, close, linear_data, same_posterior, snapshot

import bayeslin as bl
from bayeslin import reference as ref

both_criteria = pytest.mark.parametrize("criterion", ["variance", "average-variance"])


@both_criteria
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n", "d"), [(60, 4), (4000, 9), (45, 50)])
def test_picks_are_those_of_refitting(rng, criterion, fit_intercept, n, d):
    pool, precision = linear_data(rng, n, d)[0], rng.uniform(0.5, 2, d)
    learner = bl.ActiveLearner(
        pool,
        prior_precision=precision,
        noise_variance=0.3,
        fit_intercept=fit_intercept,
        criterion=criterion,
    )
    picks = [*learner.ask(1), *learner.ask(39)]
    assert picks == [
        ref.active.next_pick(pool, picks[:k], precision, 0.3, criterion, fit_intercept)
        for k in range(40)
    ]


@both_criteria
def test_labels_may_come_late_unasked_or_never(rng, criterion):
    pool, y = linear_data(rng, 1500, 6)
    precision = pool.var(axis=0) / 2
    learner, told, pending = bl.ActiveLearner(pool, noise_variance=2.0, criterion=criterion), [], []
    for step in range(150):
        action = rng.choice(
            ["ask", "ask", "tell", "release", "unasked", "pickle"],
            p=[0.3, 0.2, 0.2, 0.15, 0.1, 0.05],
        )
        some = [int(i) for i in rng.permutation(pending)[:2]]
        if action == "ask":
            pending.append(ref.active.next_pick(pool, told + pending, precision, 2.0, criterion))
            assert learner.ask().tolist() == pending[-1:], step
        elif action == "pickle":
            learner = pickle.loads(pickle.dumps(learner))
        elif action == "release":
            learner.release(some)
        else:
            some = some if action == "tell" else [min(set(range(1500)) - {*told, *pending})]
            learner.tell(some, y[some])
            told += some
        pending = [i for i in pending if i not in some or action in ("ask", "pickle")]
        assert learner.pending_.tolist() == pending
        if told:
            batch = bl.BayesianRegression(precision, 2.0).fit(pool[told], y[told])
            close(learner.variances_, batch.predict(pool, True)[1] ** 2)
    same_posterior(learner.posterior_, batch.posterior_)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_gains_sum_to_the_fall_in_entropy(rng, fit_intercept):
    pool, y = linear_data(rng)
    learner = bl.ActiveLearner(pool, fit_intercept=fit_intercept)
    assert (
        np.isinf(learner.variances_).all()
        == np.isinf(learner.posterior_.entropy())
        == fit_intercept
    )
    picks = learner.ask(20)
    learner.tell(picks[:1], y[picks[:1]])
    start = learner.posterior_.entropy()
    learner.tell(picks[:0:-1], y[picks[:0:-1]])
    assert np.isinf(learner.information_gain_[0]) == fit_intercept
    close(learner.information_gain_[1:].sum(), start - learner.posterior_.entropy())


@both_criteria
@pytest.mark.parametrize("precision", [1e-6, 1e-14, 0])
def test_a_batch_takes_no_copy_of_a_pick_and_ties_go_to_the_lowest_index(rng, criterion, precision):
    pool = np.tile(rng.normal(size=(300, 12)), (5, 1))
    picks = bl.ActiveLearner(pool, prior_precision=precision, criterion=criterion).ask(12)
    assert picks.max() < 300


@both_criteria
def test_units_do_not_change_the_picks(rng, criterion):
    pool = linear_data(rng, 2000, 6)[0]
    scaled = pool * np.geomspace(1e-9, 1e9, 6) + [0, 0, 0, 0, 0, 1.7e9]
    assert np.array_equal(
        *(bl.ActiveLearner(rows, criterion=criterion).ask(60) for rows in (pool, scaled))
    )


@both_criteria
def test_scores_do_not_drift(rng, criterion):
    pool, y = linear_data(rng, 6000, 6)
    learner, picks = bl.ActiveLearner(pool, prior_precision=1e-10, criterion=criterion), []
    for _ in range(1000):
        picks += learner.ask(3).tolist()
        learner.tell(picks[-3:], y[picks[-3:]])
        variances = learner.variances_
    assert learner.ask()[0] == ref.active.next_pick(pool, picks, np.full(6, 1e-10), 1.0, criterion)
    close(
        variances,
        bl.BayesianRegression(1e-10, 1.0).fit(pool[picks], y[picks]).predict(pool, True)[1] ** 2,
        1e-11,
    )


def test_from_posterior_fixes_the_noise(rng):
    X, y = linear_data(rng)
    model = bl.BayesianRegression().fit(X[:20], y[:20])
    learner = bl.ActiveLearner.from_posterior(model.posterior_, X[20:])
    close(learner.variances_, model.predict(X[20:], True)[1] ** 2)
    picks = learner.ask(5)
    learner.tell(picks, y[20 + picks])
    rows = np.r_[:20, 20 + picks]
    same_posterior(
        learner.posterior_,
        bl.BayesianRegression(model.prior_precision_, model.noise_variance_)
        .fit(X[rows], y[rows])
        .posterior_,
    )


def test_the_pool_is_not_copied():
    set_up = "pool = np.random.default_rng(0).random((400_000, 50), dtype=np.float32)"
    assert added_megabytes(set_up, "bl.ActiveLearner(pool).ask(100)") < 40


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda learner: learner.ask(8), "only 7 rows"),
        (lambda learner: learner.tell([5, 3], [1, 2]), "row 3 has already been told"),
        (lambda learner: learner.tell([5, 5], [1, 2]), "row 5 twice"),
        (lambda learner: learner.tell([5, 10], [1, 2]), "index 10 is out of range"),
        (lambda learner: learner.tell([-1], [1]), "index -1 is out of range"),
        (lambda learner: learner.tell([5, 6], [1, np.nan]), "NaN .* pool row 6"),
        (lambda learner: learner.tell([5, 6], [1, 1e150]), "overflow"),
        (lambda learner: learner.tell([5, 6], [1]), "length 2, but y has length 1"),
        (lambda learner: learner.tell([5.0], [1]), "indices must be integers"),
        (lambda learner: learner.release([9, 5]), "row 5 is not pending"),
    ],
)
def test_a_bad_call_applies_nothing(call, message):
    learner = bl.ActiveLearner(np.arange(10.0)[:, None])
    learner.tell(3, 1.0)
    assert learner.ask(2).tolist() == [9, 0]
    before = snapshot(learner)
    with pytest.raises(ValueError, match=message):
        call(learner)
    assert snapshot(learner) == before
    assert learner.ask().tolist() == [8]


def test_a_bad_pool_is_named():
    with pytest.raises(ValueError, match="pool contains NaN at row 1, column 0"):
        bl.ActiveLearner([[0.0], [np.nan]])
