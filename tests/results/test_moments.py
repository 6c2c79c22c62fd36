import pickle

import numpy as np
import pytest
from helpers import added_megabytes, close, linear_data, snapshot

import bayeslin as bl
from bayeslin import reference as ref

both_forms = pytest.mark.parametrize("precise", [False, True])


def check(moments, X, y, weights=None, tol=1e-12):
    expected = ref.moments.moments(np.asarray(X, float), np.asarray(y, float), weights)
    close(moments.n_samples, expected.n, 1e-13)
    close(moments.mean, expected.mean, tol)
    close(moments.scatter, expected.scatter, tol)


@both_forms
@pytest.mark.parametrize("targets", [1, 3])
def test_weights_and_targets(rng, precise, targets):
    X, Y, weights = (
        rng.normal(size=(5000, 6)),
        rng.normal(size=(5000, targets)),
        rng.exponential(size=5000),
    )
    weights[:900] = 0
    moments = bl.Moments(precise).update(X, Y, weights)
    check(moments, X, Y, weights)
    assert (moments.n_features, moments.n_rows, moments.precise) == (6, 5000, precise)


@both_forms
def test_chunks_and_sums_are_one_pass(rng, precise):
    X, y = linear_data(rng, 300, 9)
    chunks = [slice(0, 1), slice(1, 4), slice(4, 4), slice(4, 9), slice(9, 300)]
    chunked = bl.Moments(precise)
    for rows in chunks:
        assert chunked.update(X[rows], y[rows]) is chunked
    check(chunked, X, y)
    parts = [bl.Moments(precise).update(X[rows], y[rows]) for rows in chunks]
    check(sum(parts) + bl.Moments(precise), X, y)
    assert sum(parts).precise == precise
    assert [part.n_rows for part in parts] == [1, 3, 0, 5, 291]


def test_precise_plus_plain_is_plain(rng):
    X, y = linear_data(rng)
    precise, plain = bl.Moments(True).update(X[:50], y[:50]), bl.Moments().update(X[50:], y[50:])
    for total in (precise + plain, plain + precise):
        check(total, X, y)
        assert not total.precise


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8", "g", "O"]
)
@pytest.mark.parametrize("order", "CF")
def test_any_real_dtype(rng, dtype, order):
    X = np.asarray(rng.integers(0, 100, size=(333, 7)) * (rng.random((333, 7)) < 0.7), dtype, order)
    y = rng.normal(size=333)
    check(bl.Moments().update(X, y), X, y)


def test_any_layout(rng, tmp_path):
    X, y = linear_data(rng, 400, 10)
    np.save(tmp_path / "X.npy", X)
    unaligned = np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)
    views = [X[:, ::2], X[::-1, ::-1], np.broadcast_to(X[:, :1], X.shape), unaligned, X.tolist()]
    for view in [*views, np.load(tmp_path / "X.npy", mmap_mode="r")]:
        before = np.array(view)
        check(bl.Moments().update(view, y), before, y)
        assert np.array_equal(view, before)


@both_forms
def test_a_timestamp_costs_no_digits(rng, precise):
    X, y = rng.integers(0, 1000, size=(50_000, 3)) / 1024, rng.normal(size=50_000)
    halves = [
        bl.Moments(precise).update(X[rows] + 1.7e9, y[rows])
        for rows in (slice(99), slice(99, None))
    ]
    close(sum(halves).scatter, ref.moments.moments(X, y).scatter, 1e-13)


@both_forms
@pytest.mark.parametrize("row", [0, 1, 999])
def test_a_far_row_of_no_weight_costs_no_digits(rng, precise, row):
    X, y = linear_data(rng, 1000, 3)
    weights = np.ones(1000)
    X[row], weights[row] = 1e12, 1e-30
    check(bl.Moments(precise).update(X, y, weights), X, y, weights)


@both_forms
def test_a_constant_column_has_no_scatter_at_all(rng, precise):
    X, y = linear_data(rng, 40_000, 3)
    X[:, 1] = 0.1
    assert not bl.Moments(precise).update(X, y, rng.random(40_000)).scatter[1].any()


@pytest.mark.parametrize(
    ("value", "words"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "overflow")]
)
@both_forms
def test_a_bad_last_row_is_named_and_changes_nothing(precise, value, words):
    X, y = np.ones((1_000_000, 3)), np.ones(1_000_000)
    moments = bl.Moments(precise).update(X[:10], y[:10])
    before = snapshot(moments)
    X[-1, 2] = value
    with pytest.raises(ValueError, match=r"X contains .* row 999999, column 2") as error:
        moments.update(X, y)
    assert words in str(error.value)
    assert snapshot(moments) == before


def test_the_first_bad_row_is_named_whichever_argument_has_it(rng):
    X, y = linear_data(rng, 100_000)
    weights = np.ones(100_000)
    X[90_000, 1], y[60_001], weights[60_000] = np.nan, np.nan, -1
    with pytest.raises(ValueError, match="sample_weight is negative at row 60000"):
        bl.Moments().update(X, y, weights)
    weights[:] = 0
    with pytest.raises(ValueError, match="y contains NaN at row 60001"):
        bl.Moments().update(X, y, weights)


@pytest.mark.parametrize(
    ("X", "y", "weights", "error", "message"),
    [
        ([1.0, 2.0], [1, 2], None, ValueError, "X must have two dimensions"),
        ([[1.0], [2.0]], [1], None, ValueError, "X has 2 rows, but y has 1"),
        ([[1.0], [2.0]], [1, 2], [1], ValueError, "sample_weight has 1"),
        ([[1.0], [2.0, 3.0]], [1, 2], None, ValueError, "X is not rectangular"),
        ([["a"], ["b"]], [1, 2], None, TypeError, "X must hold real numbers, not text"),
        ([[1j], [2]], [1, 2], None, TypeError, "Complex"),
        (
            np.ma.masked_equal([[1], [2]], 2),
            [1, 2],
            None,
            ValueError,
            "masked value at row 1, column 0",
        ),
        ([[1.0, 2.0]], [1], None, ValueError, "X has 2 features, but Moments is expecting 1"),
        ([[1.0]], [[1, 2]], None, ValueError, "y has 2 targets"),
    ],
)
def test_bad_shapes_and_types(X, y, weights, error, message):
    with pytest.raises(error, match=message):
        bl.Moments().update([[0.0]], [0.0]).update(X, y, weights)


def test_a_state_with_weight_but_no_factor_is_refused(rng):
    pickled = bl.Moments(precise=True).update(*linear_data(rng)).__getstate__()
    pickled["state"]["totals"]["core"]["spread"] = np.empty((0, 6))
    with pytest.raises(ValueError, match="damaged"):
        bl.Moments().__setstate__(pickled)


def test_moments_of_different_widths_do_not_add():
    with pytest.raises(ValueError, match="2 features"):
        bl.Moments().update([[1]], [1]) + bl.Moments().update([[1, 2]], [1])


@both_forms
def test_pickle(rng, precise):
    X, y = linear_data(rng)
    copy = pickle.loads(pickle.dumps(bl.Moments(precise).update(X[:50], y[:50])))
    check(copy.update(X[50:], y[50:]), X, y)


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "F")])
def test_a_fit_does_not_copy_x(dtype, order):
    set_up = f"""
        X = np.random.default_rng(0).random((1_000_000, 32)).astype("{dtype}", order="{order}")
        y = X[:, 0] + np.random.default_rng(1).random(len(X))
    """
    assert added_megabytes(set_up, "bl.BayesianRegression().fit(X, y)") < 20
