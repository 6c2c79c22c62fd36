"""A dot, or a sum with the intercept in it, may be crossed with other terms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl


@pytest.mark.parametrize(
    ("short", "spelt_out"),
    [
        (". * x", "x + z + f + z:x + f:x"),
        ("x * .", "x + z + f + x:z + x:f"),
        (". * x - 1", "0 + x + z + f + z:x + f:x"),
        ("0 + .", "0 + x + z + f"),
        (". ** 2", "(x + z + f) ** 2"),
        ("x / .", "x + x:z + x:f"),
        ("(1 + x) * z", "x + z + x:z"),
        ("(1 + x) * f", "x + f + x:f"),
        ("(1 + x) * (1 + z)", "x + z + x:z"),
        ("(1 + x) * z - 1", "0 + x + z + x:z"),
        ("(1 + x) * z - z", "x + x:z"),
        ("(1 + x):z + z", "z + x:z"),
        ("(1 + x + z) ** 2", "x + z + x:z"),
        ("((1 + x) * z) * f", "x * z * f"),
    ],
)
def test_it_is_the_model_that_its_terms_spell_out(short, spelt_out):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(60, 3)), columns=[*"xzy"]).assign(f=[*"abc"] * 20)
    ours, plain = (bl.fit(f"y ~ {terms}", rows, bl.LeastSquares()) for terms in (short, spelt_out))
    assert len(ours.coef_) == len(plain.coef_)
    assert_allclose(ours.predict(rows), plain.predict(rows))
