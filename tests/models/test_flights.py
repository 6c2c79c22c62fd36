import flights
import numpy as np
import pandas as pd
from helpers import coverage

import bayeslin as bl


def test_the_error_is_least_squares_and_the_intervals_cover():
    table = flights.load_flights()
    X, y, train = (
        table[flights.NUMBERS + flights.CATEGORIES],
        table["arr_delay"].to_numpy(),
        table["month"].to_numpy() <= 10,
    )
    model = bl.BayesianRegression().fit(X[train], y[train])
    dense = pd.get_dummies(X, dtype=float).to_numpy()
    least_squares = dense[~train] @ np.linalg.lstsq(dense[train], y[train], rcond=1e-12)[0]
    errors = [
        np.sqrt(np.mean((mean - y[~train]) ** 2))
        for mean in (model.predict(X[~train]), least_squares)
    ]
    assert abs(errors[0] / errors[1] - 1) < 0.005
    assert 0.88 <= coverage(model.predict_interval(X[~train]), y[~train]) <= 0.945
    assert 0.88 <= coverage(bl.OnlineRegression().run(X, y).interval(), y) <= 0.945
