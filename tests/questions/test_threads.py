import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import bayeslin as bl


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("I(y > 0) ~ s(x) + arm * z", {"family": "binomial"}),
        ("y ~ te(x, z, k=6) + arm", {}),
        ("y ~ s(x, k=8, shape='increasing') + z", {"priors": {"z": "negative"}}),
        ("y ~ x + arm", {"instruments": {"x": "z"}, "absorb": "g", "cluster": "g"}),
    ],
)
def test_answers_have_the_same_bits_on_any_number_of_threads(rng, threads, formula, options):
    n = 60_000
    rows = pd.DataFrame({"z": rng.normal(size=n), "arm": rng.choice(["a", "b"], n)})
    rows["x"], rows["g"] = rows.z + rng.normal(size=n), rng.integers(0, 50, n)
    rows["y"] = np.tanh(rows.x) + rng.normal(size=n)

    def answers(count):
        threads(count)
        model = bl.fit(formula, rows, **options)
        found = model.effects("x", rows, by="arm")
        return np.r_[found.estimate, found.lower, found.upper, model.test().statistic]

    assert_array_equal(answers(1), answers(5))
