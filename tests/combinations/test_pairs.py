"""docs/combinations.md says what happens to every pair of features.

A pair of batch features is run on one of the estimators that have both. With BAYESLIN_EXAMPLES set,
it is run on all of them.
"""

import os
import re
from itertools import combinations
from pathlib import Path

import batch_jobs
import pytest
import stream_jobs

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "combinations.md").read_text("utf-8")
WORKS, NO_WAY = "✓", "\N{EN DASH}"
ERRORS = {
    "a": "no evidence to learn the smoothness",
    "b": "PerGroup takes BayesianRegression, LeastSquares",
    "c": "takes no (absorb|cluster)|argument 'covariance'|covariance must be 'full'",
    "d": "argument '(noise|prior_precision|intercept_prior)'",
    "e": "takes no noise_scale|argument 'noise_scale'",
    "f": "X is sparse",
    "g": "takes one",
    "h": "no attribute 'partial_fit'",
    "i": "leave_one_out",
    "j": "For an array or a sparse matrix|must have named columns",
    "k": "takes no splines",
    "l": "moments do not hold|(argument '|takes no )(absorb|cluster)|'Conformal' object has no",
    "m": "takes no (absorb|cluster)",
    "n": "two ways to forget",
    "o": 'needs method="cholesky"',
    "p": "grow.*unseen|formula.*grow",
}
NAMES = {"several targets": "targets", "stated drift": "drift", "onlinepergroup": "bank"}
NAMES |= {'missing="drop"': "missing", 'missing="skip"': "skip", 'unseen="average"': "unseen"}
NAMES |= {"sparse x": "sparse", "sherman\N{EN DASH}morrison": "Sherman-Morrison"}
NAMES |= {
    name.lower(): name for name in ("PerGroup", "Conformal", "OnlineConformal", "ARD", "Dask")
}


def table_under(heading):
    """The rows of the first table there, by the name of their feature."""
    lines = re.search(rf"{heading}\n.*?\n((?:\|[^\n]*\n)+)", PAGE, re.S)[1].splitlines()
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]
    labels = [re.sub(r"^\d+\. `?", "", row[0]).lower() for row in rows[2:]]
    cells = {NAMES.get(own, own): row[1:] for own, row in zip(labels, rows[2:], strict=True)}
    return rows[0][1:], cells


def pairs_under(heading):
    rows = table_under(heading)[1]
    return {(a, b): rows[b][j] for (j, a), (_, b) in combinations(enumerate(rows), 2)}


ESTIMATORS, HAS = table_under("### What each estimator has")
BATCH, STREAMS = pairs_under("### Pairs of features"), pairs_under("## Streams")


def check(mark, run, *job):
    print(*job[:-1])  # shown on a failure
    if mark == WORKS:
        run(*job)
        return
    with pytest.raises((ValueError, TypeError, AttributeError), match=ERRORS[mark]) as error:
        run(*job)
    assert error.type is not AttributeError or error.value.name in job[-2]


def test_the_page_has_every_feature_and_a_reason_for_every_letter():
    assert list(batch_jobs.ESTIMATORS) == ESTIMATORS
    assert list(HAS) == list(table_under("### Pairs of features")[1])
    assert HAS.keys() == batch_jobs.FEATURES
    assert table_under("## Streams")[1].keys() == stream_jobs.FEATURES
    marks = {*BATCH.values(), *STREAMS.values(), *(mark for row in HAS.values() for mark in row)}
    assert marks - {WORKS, NO_WAY} == ERRORS.keys() == table_under("pair is refused")[1].keys()


@pytest.mark.parametrize("feature", HAS)
def test_a_feature_with_each_estimator(feature, tmp_path):
    for estimator, mark in zip(ESTIMATORS, HAS[feature], strict=True):
        check(mark, batch_jobs.run, estimator, [feature], tmp_path)


@pytest.mark.parametrize("feature", list(HAS)[1:])
def test_a_feature_of_batch_fits_with_each_before_it(feature, tmp_path):
    for turn, (pair, mark) in enumerate(BATCH.items()):
        if pair[1] != feature:
            continue
        marks = zip(ESTIMATORS, *(HAS[name] for name in pair), strict=True)
        able = [estimator for estimator, *own in marks if own == [WORKS] * 2]
        if pair[0] == "Conformal" and feature in ("files", "Dask"):
            with pytest.raises(TypeError, match="needs the rows in memory"):
                batch_jobs.run(able.pop(ESTIMATORS.index("HierarchicalRegression")), pair, tmp_path)
        assert (mark == NO_WAY) == (not able or pair == ("varying noise", "student noise")), pair
        if mark != NO_WAY:
            for estimator in (
                able if "BAYESLIN_EXAMPLES" in os.environ else [able[turn % len(able)]]
            ):
                check(mark, batch_jobs.run, estimator, pair, tmp_path)


@pytest.mark.parametrize("feature", list(table_under("## Streams")[1])[1:])
def test_a_feature_of_streams_with_each_before_it(feature, tmp_path):
    for pair, mark in STREAMS.items():
        if pair[1] != feature:
            continue
        first, second = (stream_jobs.arguments_of(name) - {"noise_variance"} for name in pair)
        assert (mark == NO_WAY) == bool(first & second or pair == ("update", "plots")), pair
        if mark != NO_WAY:
            check(mark, stream_jobs.run, pair, tmp_path)
