"""Frames as X, wherever an array goes: pandas, polars and Arrow."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close, parameters, same_posterior, snapshot

import bayeslin as bl

LIBRARIES = {
    "pandas": lambda frame: frame,
    "pandas-nullable": lambda frame: frame.convert_dtypes(),
    "pandas-arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}
NAMES = ["x", "town=a", "town=b", "town=c", "new", "day", "size=2", "size=10"]


@pytest.fixture(params=LIBRARIES)
def convert(request):
    return LIBRARIES[request.param]


@pytest.fixture
def data(rng):
    """A frame, the same as a dense array, and a target. The level "a" comes only at the end."""
    n = 90
    town, days = np.r_[rng.choice(["c", "b"], n - 3), ["a"] * 3], rng.integers(19000, 19100, n)
    size = rng.choice(["10", "2"], n)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "town": town,
            "new": rng.random(n) < 0.5,
            "day": days.astype("datetime64[D]"),
            "size": pd.Categorical(size, ["10", "unused", "2"]),
        }
    )
    towns = [town == level for level in "abc"]
    dense = np.column_stack([frame["x"], *towns, frame["new"], days, size == "2", size == "10"])
    return frame, dense, (dense - dense.mean(axis=0)) @ rng.normal(size=8) + rng.normal(size=n)


@pytest.mark.parametrize(
    "make",
    [lambda: bl.BayesianRegression(0.5), lambda: bl.Ridge(2.0), lambda: bl.Lasso(0.01, tol=1e-13)],
)
def test_indicators_equal_dense_dummies(data, convert, make, rng):
    frame, dense, y = data
    weights = rng.integers(0, 4, len(y))
    model, expected = make().fit(convert(frame), y, weights), make().fit(dense, y, weights)
    assert model.coef_names_.tolist() == NAMES
    assert model.feature_names_in_.tolist() == list(frame)
    close(model.predict(convert(frame)), expected.predict(dense), 1e-8)


@pytest.mark.parametrize("precise", [False, True])
def test_moments_equal_numpy(data, convert, precise):
    frame, dense, y = data
    moments, rows = bl.Moments(precise).update(convert(frame), y), np.column_stack([dense, y])
    close(moments.mean, rows.mean(axis=0))
    close(moments.scatter, np.cov(rows.T) * (len(y) - 1))


def test_least_squares_drops_the_first_level(data, convert):
    frame, dense, y = data
    model, kept = bl.LeastSquares().fit(convert(frame), y), [0, 2, 3, 4, 5, 7]
    expected = bl.LeastSquares().fit(dense[:, kept], y)
    assert model.coef_names_.tolist() == [NAMES[j] for j in kept]
    close(parameters(model), parameters(expected))
    close(model.stderr_, expected.stderr_)
    close(model.predict_interval(convert(frame)), expected.predict_interval(dense[:, kept]))
    through_origin = bl.LeastSquares(fit_intercept=False).fit(convert(frame), y)
    assert through_origin.coef_names_.tolist() == [name for name in NAMES if name != "size=2"]


def test_columns_are_matched_by_name(data, convert):
    frame, _, y = data
    model = bl.BayesianRegression().fit(frame, y)
    shuffled = frame[list(frame)[::-1]].assign(spare="text")[:7]
    close(model.predict(convert(shuffled)), model.predict(frame)[:7])
    assert model.predict(convert(frame[:0])).shape == (0,)
    with pytest.raises(ValueError, match=r"no column 'town'\. Did you mean 'Towns'"):
        model.predict(convert(frame.rename(columns={"town": "Towns"})))


@pytest.mark.parametrize("kind", [bl.BayesianRegression, bl.LeastSquares, bl.Ridge])
def test_partial_fit_takes_a_level_that_appears_late(data, convert, kind):
    frame, _, y = data
    model, whole = kind(), kind().fit(frame, y)
    for rows in (slice(0, 0), slice(0, 40), slice(40, 89)):
        model.partial_fit(convert(frame[rows]), y[rows])
    model.partial_fit(convert(frame[list(frame)[::-1]][89:]), y[89:])
    assert model.coef_names_.tolist() == whole.coef_names_.tolist()
    close(parameters(model), parameters(whole), 1e-8)


def test_an_unseen_level_is_named(data, convert):
    frame, _, y = data
    model = bl.BayesianRegression().fit(frame[:80], y[:80])
    with pytest.raises(ValueError, match="level 'a' at row 87, column 'town', which was not seen"):
        model.predict(convert(frame))


@pytest.mark.parametrize("column", ["x", "town", "day", "size"])
def test_a_gap_is_named_and_changes_nothing(data, convert, column):
    frame, _, y = data
    model = bl.Ridge().partial_fit(frame, y)
    before = snapshot(model)
    frame.loc[5, column] = None
    with pytest.raises(ValueError, match=f"row 5, column '{column}'"):
        model.partial_fit(convert(frame), y)
    assert snapshot(model) == before


def test_streams_take_frames_and_single_rows(data, convert):
    frame, dense, y = data
    online, expected = bl.OnlineRegression(alpha=1.0), bl.OnlineRegression(alpha=1.0)
    close(online.run(convert(frame), y).mean, expected.run(dense, y).mean)
    assert online.coef_names_.tolist() == NAMES
    for row in (convert(frame[3:4]), frame.iloc[3], frame.iloc[3].to_dict()):
        close(online.update(row, y[3]), expected.update(dense[3], y[3]))
    close(online.predict(convert(frame[list(frame)[::-1]])), expected.predict(dense))
    with pytest.raises(ValueError, match="level 'z'"):
        online.update(frame.iloc[3].to_dict() | {"town": "z"}, 1.0)


def test_pools_take_frames(data, convert):
    frame, dense, y = data
    learners = [bl.ActiveLearner(pool, prior_precision=1.0) for pool in (convert(frame), dense)]
    picks = [learner.ask(6) for learner in learners]
    assert picks[0].tolist() == picks[1].tolist()
    for learner in learners:
        learner.tell(picks[0], y[picks[0]])
    same_posterior(learners[0].posterior_, learners[1].posterior_)
    close(learners[0].posterior_.predict(frame), learners[1].posterior_.predict(dense))


def test_names_and_levels_travel_with_the_posterior(data, convert):
    frame, dense, y = data
    ours, theirs = (bl.BayesianRegression(1.0, 1.0).fit(X, y).posterior_ for X in (frame, dense))
    few = convert(frame[list(frame)[::-1]][:9])
    same_posterior(ours.update(few, y[:9]), theirs.update(dense[:9], y[:9]))
    close(
        bl.OnlineRegression.from_posterior(ours).run(few, y[:9]).mean,
        bl.OnlineRegression.from_posterior(theirs).run(dense[:9], y[:9]).mean,
    )
    close(
        bl.ActiveLearner.from_posterior(ours, few).variances_,
        bl.ActiveLearner.from_posterior(theirs, dense[:9]).variances_,
    )


@pytest.mark.parametrize(
    ("values", "mean"),
    [
        ([datetime.date(1970, 1, 2), datetime.date(1970, 1, 4)], 2),
        (pd.to_datetime(["1970-01-02T12:00+06:00", "1970-01-04T12:00+06:00"]), 2.25),
        (pd.to_timedelta(["12h", "36h"]), 1),
        ([decimal.Decimal("1.5"), decimal.Decimal("2.5")], 2),
        (np.array([1, 255], dtype=np.uint8), 128),
    ],
)
def test_other_types_become_numbers(convert, values, mean):
    close(bl.Moments().update(convert(pd.DataFrame({"x": values})), [0, 1]).mean[0], mean)


def test_chunked_and_sliced_arrow_columns(data):
    frame, _, y = data
    parts = [frame[:30], frame[30:].assign(size=lambda f: f["size"].cat.remove_unused_categories())]
    table = pa.concat_tables(map(LIBRARIES["arrow"], parts)).slice(5)
    close(bl.Moments().update(table, y[5:]).scatter, bl.Moments().update(frame[5:], y[5:]).scatter)


def test_a_level_is_the_same_as_a_number_or_as_text(convert):
    frame = pd.DataFrame({"rooms": pd.Categorical([3, 1, 3, 2])})
    model = bl.LeastSquares().fit(frame, [30, 10, 30, 20])
    for rooms in ([3, 1], [3.0, 1.0], ["3", "1"]):
        close(model.predict(convert(pd.DataFrame({"rooms": rooms}))), [30, 10])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1.5", "2.5", "1O.5", "4", "5"], r"'1O\.5' at row 2, column 'x', among numbers"),
        ([f"id{i}" for i in range(1001)] * 2, "column 'x' of X has more than 1000 levels"),
    ],
)
def test_text_that_is_no_categorical_is_refused(convert, values, message):
    with pytest.raises(ValueError, match=message):
        bl.Ridge(max_levels=1000).fit(convert(pd.DataFrame({"x": values})), np.arange(len(values)))


def test_malformed_frames_are_refused():
    with pytest.raises(ValueError, match="two columns named 'x'"):
        bl.Ridge().fit(pd.DataFrame([[1, 2]], columns=["x", "x"]), [1])
    with pytest.raises(TypeError, match="column 'x' mixes types: row 1 holds 'two'"):
        bl.Ridge().fit(pd.DataFrame({"x": [1, "two", 3]}), [1, 2, 3])
    model = bl.Ridge().fit(pd.DataFrame({"x": [1, 2]}), [1, 2])
    with pytest.raises(ValueError, match="'a' at row 0, column 'x', among numbers"):
        model.predict(pd.DataFrame({"x": ["a"]}))
