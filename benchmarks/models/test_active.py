import numpy as np
import pytest
from workloads import normal_data

import bayeslin as bl
from bayeslin import reference as ref


@pytest.mark.target
def test_ask(race, quick):
    pool = normal_data(20_000 if quick else 200_000, 50)[0]
    precision = np.mean(pool**2, axis=0)
    expected = ref.active.rank_one_picks(pool, 200, precision)
    race(
        f"ask(200) from {len(pool):,} x 50",
        {
            "bayeslin": lambda: bl.ActiveLearner(pool, fit_intercept=False).ask(200),
            "numpy, rank-1 updates": lambda: ref.active.rank_one_picks(pool, 200, precision),
        },
        error=lambda picks: np.mean(np.not_equal(picks, expected)),
        tol=0,
        targets={"numpy, rank-1 updates": 8},
    )
