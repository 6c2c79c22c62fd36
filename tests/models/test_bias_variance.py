import numpy as np
import pytest
from helpers import close
from sklearn.tree import DecisionTreeRegressor

import bayeslin as bl
from bayeslin import reference as ref


def test_ridge_has_its_closed_form(rng):
    X, X_test, w = rng.normal(size=(25, 6)), rng.normal(size=(50, 6)), rng.normal(size=6)
    drawn = []

    def draw(rng):
        drawn.append(X @ w + 2 * rng.normal(size=25))
        return X, drawn[-1]

    model = bl.Ridge(10.0, fit_intercept=False)
    parts = bl.bias_variance(
        model, draw, X_test, X_test @ w, noise_variance=4, n_datasets=4000, rng=1
    )
    assert (parts.bias2, parts.variance) == pytest.approx(
        ref.bias_variance.of_ridge(X, w, X_test, 10.0, 4), rel=0.04
    )
    predictions = np.array([X_test @ ref.ridge.ridge(X, y, 10.0, None, False)[0] for y in drawn])
    close([parts.bias2, parts.variance], ref.bias_variance.decompose(predictions, X_test @ w))
    assert 1e-9 < abs(parts.expected_loss / (parts.bias2 + parts.variance + parts.noise) - 1) < 0.01
    assert not hasattr(model, "coef_")


def test_any_estimator_will_do(rng):
    X = np.linspace(0, 1, 200)[:, None]
    parts = bl.bias_variance(
        DecisionTreeRegressor(),
        lambda rng: (X, X[:, 0] + rng.normal(size=200)),
        X,
        X[:, 0],
        noise_variance=1,
        rng=rng,
    )
    assert parts.variance == pytest.approx(1, abs=0.05)
    assert parts.expected_loss == pytest.approx(2, abs=0.1)


def test_truth_must_match_the_test_rows():
    with pytest.raises(ValueError, match="truth has shape"):
        bl.bias_variance(
            bl.Ridge(), lambda _: ([[0], [1]], [0, 1]), [[0]], [0, 1], noise_variance=1
        )
