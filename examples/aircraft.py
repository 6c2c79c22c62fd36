"""A line for each of 4,000 aircraft, for the time in the air: what does sharing strength gain?"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from flights import load_flights

import bayeslin as bl


def main() -> None:
    flights = load_flights()
    flights["date"] = pd.to_datetime(flights[["year", "month", "day"]])
    is_fitted = np.random.default_rng(0).random(len(flights)) < 0.25
    train, test = flights[is_fitted], flights[~is_fitted]
    X, y = train[["distance", "tailnum"]], train["air_time"]

    pooled = bl.LeastSquares().fit(X[["distance"]], y)
    shared = bl.HierarchicalRegression(["distance"]).fit(X, y, groups="tailnum")
    print(shared.summary())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bl.BayeslinWarning)  # many aircraft flew only one route
        separate = bl.PerGroup(bl.LeastSquares()).fit(X, y, groups="tailnum")
    # The wind is shared by a day's flights, so the date is a second factor, crossed with the first.
    crossed = bl.HierarchicalRegression(["distance"])
    crossed.fit(X.assign(date=train["date"]), y, groups=["tailnum", "date"])

    known = test["tailnum"].map(train["tailnum"].value_counts()).fillna(0)
    predictions = {
        "one line": pooled.predict(test),
        "separate": pd.Series(separate.predict(test[known > 0]), test.index[known > 0]),
        "hierarchical": shared.predict(test),
        "and by date": crossed.predict(test),
    }
    lower, upper = shared.predict_interval(test)
    squares = pd.DataFrame(predictions, test.index).sub(test["air_time"], axis=0) ** 2
    bands = pd.cut(known, [-1, 0, 4, 19, np.inf], labels=["0", "1 to 4", "5 to 19", "20 or more"])
    table = squares.groupby(bands.rename("flights fitted"), observed=True).mean() ** 0.5
    table["inside 90%"] = (
        test["air_time"].between(lower, upper).groupby(bands, observed=True).mean()
    )
    print(f"\nError in minutes on {len(test):,} other flights, by what was seen of the aircraft:")
    print(table.round(2).to_string())
    figure, ax = plt.subplots(layout="constrained")
    bl.plot.group_effects(shared, "distance", ax=ax)
    figure.savefig("aircraft.png")


if __name__ == "__main__":
    main()
