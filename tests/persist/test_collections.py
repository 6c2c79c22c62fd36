"""Many models in one file."""

import datetime

import numpy as np
import pandas as pd
import pytest
from helpers import close, linear_data

import bayeslin as bl

KEYS = [
    "a", "a.b", "$class", "../x", "", 0, "0", 2.5, None, ("York", 3), np.int64(7),
    datetime.date(2024, 3, 1), pd.Timestamp("2024-03-01 12:00", tz="Asia/Tokyo"),
]  # fmt: skip


def test_a_dict_keeps_its_keys_and_their_order(rng, tmp_path):
    models = {key: bl.BayesianRegression().fit(*linear_data(rng, n=20)) for key in KEYS}
    bl.save(models, tmp_path / "models.npz")
    loaded = bl.load(tmp_path / "models.npz")
    assert list(loaded) == KEYS
    for key, model in models.items():
        close(loaded[key].posterior_.covariance, model.posterior_.covariance, 0)


def test_collections_nest_and_streams_in_them_resume(rng, tmp_path):
    X, y = linear_data(rng)
    (stream := bl.OnlineRegression(half_life=30)).run(X, y)
    bl.save({"arms": [stream, (bl.Ridge(), bl.Moments())], "none": {}}, tmp_path / "all.npz")
    loaded = bl.load(tmp_path / "all.npz")
    resumed, rest = loaded["arms"]
    assert (loaded["none"], type(rest), repr(rest[0])) == ({}, tuple, "Ridge()")
    close(resumed.run(X, y).mean, stream.run(X, y).mean, 0)


def test_a_key_that_cannot_be_saved_is_refused(tmp_path):
    with pytest.raises(TypeError, match="frozenset"):
        bl.save({frozenset(): bl.Ridge()}, tmp_path / "models.npz")
    assert not list(tmp_path.iterdir())
