"""Streams take sparse rows."""

import numpy as np
import pytest
import scipy
from helpers import close, snapshot
from scipy import sparse

import bayeslin as bl

HAS_SPARSE_VECTORS = np.lib.NumpyVersion(scipy.__version__) >= "1.15.0"


@pytest.fixture
def rows(rng):
    X = sparse.random_array((300, 12), density=0.2, format="csr", random_state=rng)
    return X, X @ rng.normal(size=12) + rng.normal(size=300)


@pytest.mark.parametrize(
    "options",
    [{}, {"window": 90}, {"half_life": "auto"}, {"drift": 0.01, "noise_variance": 1.0}],
    ids=str,
)
def test_a_stream_equals_the_dense_one(rows, options):
    def results(X, y):
        stream = bl.OnlineRegression(**options)
        first = stream.run(X[:200], y[:200])
        stream.update(X[200:201], y[200])
        stream.update(X[201 if HAS_SPARSE_VECTORS else [201]], y[201])
        return first.mean, stream.run(X[202:], y[202:]).std, *stream.predict_interval(X)

    X, y = rows
    for got, expected in zip(results(X, y), results(X.toarray(), y), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-12)


def test_a_bank(rows):
    (X, y), groups = rows, np.arange(300) % 3
    traces = [
        bl.OnlinePerGroup(bl.OnlineRegression(alpha=1.0)).run(own, y, groups=groups)
        for own in (X, X.toarray())
    ]
    close(traces[0].mean, traces[1].mean)


def test_bad_rows_change_nothing(rows):
    (X, y), stream = rows, bl.OnlineRegression()
    stream.run(X, y)
    before = snapshot(stream)
    with pytest.raises(ValueError, match="must be one row"):
        stream.update(X, 1.0)
    with pytest.raises(ValueError, match="5 features"):
        stream.run(X[:, :5], y)
    with pytest.raises(ValueError, match="NaN at row"):
        stream.run(X * np.nan, y)
    assert snapshot(stream) == before
