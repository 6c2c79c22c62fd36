"""Every pair of features works, unless docs/combinations.md lists it among the refusals.

A pair of batch features is run on one of the estimators that have both. With BAYESLIN_EXAMPLES set,
it is run on all of them.
"""

import os
import re
from itertools import combinations, product
from pathlib import Path

import batch_jobs
import pytest
import stream_jobs
from family_cases import table

import bayeslin as bl

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "combinations.md").read_text("utf-8")

PRIORS = {"ARD", "intercept_prior", "varying noise", "student noise"}
SECOND_PASS = {"absorb", "cluster", "robust errors"}
LACKS = {
    "BayesianRegression": set(),
    "LeastSquares": {"spline", *PRIORS},
    "Ridge": {"spline", "leave_one_out", *PRIORS, *SECOND_PASS},
    "Lasso": {"spline", "leave_one_out", *PRIORS, *SECOND_PASS},
    "ModelAverage": {"spline", "leave_one_out", "PerGroup", *PRIORS, *SECOND_PASS},
    "HierarchicalRegression": {"PerGroup", "partial_fit", *SECOND_PASS},
}
LACKING = (
    "takes no|no evidence to learn|PerGroup takes|argument '|leave_one_out|no attribute|must be"
)

LEVELS, ONLY_MOMENTS = {"groups", "absorb"}, {"fit_moments", "partial_fit", "PerGroup"}
REWEIGHTED = {"varying noise", "student noise"}
FORGETTING = [{"half-life in rows", "half-life by clock", "learned half-life"}]
FORGETTING += [{"window in rows", "window by clock"}, {"drift", "learned drift"}]

# The first words of each refusal on the page, the features that meet in it, and its error.
REFUSALS = {
    "Moments alone": [
        (ONLY_MOMENTS, SECOND_PASS | REWEIGHTED, "moments do not hold|argument '|takes no"),
        ({"Conformal"}, {"fit_moments", "partial_fit"}, "no attribute"),
        ({"PerGroup"}, {"partial_fit"}, "no attribute"),
    ],
    "A family": [],  # test_what_a_family_refuses has these
    "Signs and shapes": [],  # tests/questions has these two
    "Instruments": [],
    "A sparse matrix": [
        ({"sparse"}, {"formula", "spline", "files", "Dask"}, "sparse matrix|named columns"),
        ({"sparse"}, {"PerGroup", "cluster", *LEVELS}, "X is sparse"),
    ],
    "ARD": [({"ARD"}, {"spline", "groups"}, "takes no (splines|group terms)")],
    "Varying noise": [({"varying noise"}, LEVELS, "cannot go with groups or absorbed")],
    "Student noise": [
        ({"student noise"}, {"cluster", "robust errors"}, "cannot go with robust"),
    ],
    "A prior on the intercept": [({"intercept_prior"}, {"absorb"}, "hold the intercept")],
    "Several targets": [
        ({"targets"}, {"groups", "diagnose", "plots"}, "takes one"),
    ],
    "`leave_one_out`": [
        ({"leave_one_out"}, {"PerGroup", "Conformal", "student noise", *LEVELS}, "leave_one_out"),
    ],
    "`Conformal`": [({"Conformal"}, {"cluster"}, "takes no cluster")],
    "Two ways to forget": [(a, b, "two ways to forget") for a, b in combinations(FORGETTING, 2)],
    "Sherman": [
        (
            {"Sherman-Morrison"},
            {"half-life by clock", *FORGETTING[1], *FORGETTING[2]},
            'needs method="cholesky"',
        )
    ],
    "`grow=True`": [({"grow"}, {"unseen", "formula"}, "grow.*unseen|formula.*grow")],
}


def refusal(features):
    """A pattern for the errors that these features may meet, or nothing if they work together."""
    rules = (rule for rules in REFUSALS.values() for rule in rules)
    found = [words for a, b, words in rules if a & features and b & features]
    if (
        "Conformal" in features
        and features & {"files", "Dask"}
        and features & {*LEVELS, "PerGroup"}
    ):
        found.append("needs the rows in memory")
    return "|".join(found)


def check(words, run, *job):
    print(*job[:-1])  # shown on a failure
    if not words:
        run(*job)
        return
    with pytest.raises((ValueError, TypeError, AttributeError), match=words) as error:
        run(*job)
    assert error.type is not AttributeError or error.value.name in job[-2]


def check_batch(estimator, features, folder):
    has = {*features, "groups"} if estimator == "HierarchicalRegression" else set(features)
    words = LACKING if LACKS[estimator] & has else refusal(has)
    check(words, batch_jobs.run, estimator, features, folder)


def test_the_page_lists_the_refusals_and_no_others():
    listed = re.findall(r"^- \*\*(.+?)\*\*", PAGE, re.M)
    assert len(listed) == len(REFUSALS)
    assert all(map(str.startswith, listed, REFUSALS))


def test_what_a_family_refuses(rng):
    rows = table(rng, "poisson", 200)
    X, counts = rows[["x", "z"]], bl.BayesianRegression(family="poisson")
    for call in [
        lambda: counts.fit(X, rows[["y", "w"]]),
        lambda: counts.fit(X, rows.y, noise_scale=rows.w),
        lambda: counts.fit(X, rows.y).leave_one_out(X, rows.y),
        lambda: bl.Conformal(counts).fit(X, rows.y),
        lambda: bl.fit("y ~ x", rows, family="poisson", noise_variance=1.0),
        lambda: bl.fit("y ~ x", rows, family="poisson", noise="student"),
        lambda: bl.fit("y ~ x", rows, family="poisson", noise="varying"),
    ]:
        with pytest.raises((ValueError, TypeError), match=r"family|one target"):
            call()


BATCH, STREAMS = sorted(batch_jobs.FEATURES), sorted(stream_jobs.FEATURES)


@pytest.mark.parametrize("feature", BATCH)
def test_a_feature_with_each_estimator(feature, tmp_path):
    for estimator in LACKS:
        check_batch(estimator, [feature], tmp_path)


@pytest.mark.parametrize("feature", BATCH[1:])
def test_a_feature_of_batch_fits_with_each_before_it(feature, tmp_path):
    for turn, pair in enumerate(product(BATCH[: BATCH.index(feature)], [feature])):
        able = [name for name, lacks in LACKS.items() if not lacks.intersection(pair)]
        if set(pair) == REWEIGHTED:  # they are values of one argument
            continue
        for estimator in able if "BAYESLIN_EXAMPLES" in os.environ else [able[turn % len(able)]]:
            check_batch(estimator, pair, tmp_path)


@pytest.mark.parametrize("feature", STREAMS[1:])
def test_a_feature_of_streams_with_each_before_it(feature, tmp_path):
    for pair in product(STREAMS[: STREAMS.index(feature)], [feature]):
        first, second = (stream_jobs.arguments_of(name) - {"noise_variance"} for name in pair)
        if not first & second and pair != ("plots", "update"):
            check(refusal(set(pair)), stream_jobs.run, pair, tmp_path)
