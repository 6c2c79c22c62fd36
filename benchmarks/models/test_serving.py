"""Answering one request."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from workloads import distance_from

import bayeslin as bl

PIPELINE = "scikit-learn pipeline, the mean alone"


@pytest.mark.target
def test_forecast_a_dict(race):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(5000, 5)), columns=list("abcde"))
    y = X.sum(axis=1) + rng.normal(size=5000)
    texts = {"town": 20, "kind": 4, "agent": 8}
    for name, count in texts.items():
        X[name] = rng.choice([f"{name} {j}" for j in range(count)], 5000)
    model = bl.BayesianRegression(1.0, 1.0).fit(X, y)  # the same fit as Ridge(1)
    encode = (OneHotEncoder(sparse_output=False), list(texts))
    pipeline = make_pipeline(make_column_transformer(encode, remainder="passthrough"), Ridge())
    pipeline.fit(X, y)
    row, record = X[:1].copy(), X.iloc[0].to_dict()
    race(
        "Forecast one row of 8 features, 3 of them categorical",
        {
            "bayeslin": lambda: model.forecast(record).mean,
            PIPELINE: lambda: pipeline.predict(row),
        },
        others={"bayeslin, from a frame": lambda: model.forecast(row).mean},
        error=distance_from(pipeline.predict(row)),
        targets={PIPELINE: 50},
    )
