"""Yes/no outcomes and counts. An error is a distance from the optimum, in standard errors."""

import numpy as np
import pandas as pd
import pytest
from contestants import Local, Peer, RPeer
from family_cases import FAMILIES, draw
from helpers import added_megabytes, parameters
from scipy import sparse
from workloads import panel

import bayeslin as bl
from bayeslin.reference import families as reference

TOLERANCES = [10.0**-power for power in range(2, 15)]
WITHIN = 1e-4


def logistic_rows(n, d):
    """The features have a correlation of 0.5."""
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((n, d)) + rng.standard_normal((n, 1))) / 2**0.5
    return X, draw(rng, "binomial", X @ rng.standard_normal(d) * 1.5 / d**0.5 - 0.5)


def errors_from_optimum(X, y, family, precision=0.0):
    """Return a function of [b, w]: the length of Newton's step from there."""
    rows = sparse.hstack([np.ones((len(y), 1)), X], "csr") if sparse.issparse(X) else None
    rows = np.c_[np.ones(len(y)), X] if rows is None else rows
    prior = np.r_[0, np.broadcast_to(precision, X.shape[1])]

    def error(point):
        means = reference.LINKS[FAMILIES[family]].mean(rows @ point)
        curvature = rows.T @ (sparse.diags(reference.variance(family, means)) @ rows)
        covariance = np.linalg.inv(np.asarray(curvature + np.diag(prior)))
        step = covariance @ (rows.T @ (y - means) - prior * point)
        return np.abs(step / np.diag(covariance) ** 0.5).max()

    return error


@pytest.mark.target
@pytest.mark.parametrize(
    ("shape", "target"), [((1_000_000, 32), 4), ((200_000, 200), 3), ((1000, 10), 5)]
)
def test_logistic(race, quick, shape, target):
    n, d = min(shape[0], 20_000) if quick else shape[0], shape[1]
    X, y = logistic_rows(n, d)
    model = bl.BayesianRegression(family="binomial")
    of_default = errors_from_optimum(X, y, "binomial", model.fit(X, y).prior_precision_)
    data = {"X": X, "y": y, "tolerances": TOLERANCES}
    peers = {
        f"{name}, {solver}": Peer("scikit-learn-intelex", "logistic", **data, **options)
        for name, solver, options in [
            ("intelex", "lbfgs", {"solver": "lbfgs", "is_intel": True}),
            ("intelex", "newton-cg", {"solver": "newton-cg", "is_intel": True}),
            ("scikit-learn", "lbfgs", {"solver": "lbfgs", "is_intel": False}),
            ("scikit-learn", "newton-cholesky", {"solver": "newton-cholesky", "is_intel": False}),
        ]
    }
    peers["glum"] = Peer("glum", "glum_family", **data, family="binomial")
    race(
        f"Logistic, {n:,} x {d}",
        {"bayeslin": Local(lambda: model.fit(X, y), answer=parameters, error=of_default)} | peers,
        error=errors_from_optimum(X, y, "binomial"),
        tol=WITHIN,
        peer_tol=0.1,
        targets={tuple(peers): target},
    )


@pytest.mark.target
def test_poisson_with_categoricals(race, quick):
    n, sizes, rng = 50_000 if quick else 1_000_000, (10, 20, 50, 200), np.random.default_rng(0)
    codes = np.column_stack([rng.integers(size, size=n) for size in sizes])
    X = rng.standard_normal((n, 5))
    effects = [0.2 * rng.standard_normal(size)[codes[:, j]] for j, size in enumerate(sizes)]
    y = draw(rng, "poisson", 0.1 * X.sum(axis=1) + sum(effects) - 1)
    rows = (
        pd.DataFrame(X).add_prefix("x").join(pd.DataFrame(codes, dtype="category").add_prefix("c"))
    )
    indicators = [sparse.eye(size, format="csr")[codes[:, j], 1:] for j, size in enumerate(sizes)]
    design = sparse.hstack([X, *indicators], "csr")
    every_level = [sparse.eye(size, format="csr")[codes[:, j]] for j, size in enumerate(sizes)]
    model = bl.BayesianRegression(family="poisson").fit(rows, y)
    of_default = errors_from_optimum(
        sparse.hstack([X, *every_level], "csr"), y, "poisson", model.prior_precision_
    )
    data = {"X": X, "y": y, "codes": codes, "family": "poisson", "tolerances": TOLERANCES}
    race(
        f"Poisson with categoricals of 10, 20, 50 and 200 levels, {n:,} rows",
        {
            "bayeslin": Local(lambda: model.fit(rows, y), answer=parameters, error=of_default),
            "glum": Peer("glum", "glum_family", **data),
        },
        error=errors_from_optimum(design, y, "poisson"),
        tol=WITHIN,
        peer_tol=0.1,
        targets={"glum": 10},
    )


@pytest.mark.target
def test_logistic_lasso_path(race, quick):
    """The error is the objective's excess over its least, relative to that with no feature."""
    n, d = (5000, 50) if quick else (100_000, 200)
    X, y = logistic_rows(n, d)
    exact = bl.lasso_path(X, y, family="binomial", alphas=50, eps=1e-3, tol=1e-13)
    alphas = exact.alphas

    def objectives(points):
        points = np.reshape(points, (50, d + 1))
        eta = X @ points[:, 1:].T + points[:, 0]
        losses = np.logaddexp(0, eta).mean(axis=0) - y @ eta / n
        return losses + alphas * np.abs(points[:, 1:]).sum(axis=1)

    def points_of(path):
        return np.c_[path.intercept, path.coef]

    least = objectives(points_of(exact))
    ours = Local(lambda: bl.lasso_path(X, y, family="binomial", alphas=alphas), answer=points_of)
    peer = RPeer("glmnet", "logistic_path", X=X, y=y, alphas=alphas, tolerances=TOLERANCES[5::2])
    race(
        f"Logistic lasso path, {n:,} x {d}, 50 penalties",
        {"bayeslin": ours, "glmnet": peer},
        error=lambda points: np.abs(objectives(points) - least).max() / least[0],
        peer_tol=1e-3,
        targets={"glmnet": 2},
    )


@pytest.mark.target
def test_logistic_with_splines(race, quick):
    """Each has a basis of its own, so the error is the mean one in η, beside the true curves."""
    n, rng = 100_000 if quick else 1_000_000, np.random.default_rng(0)
    X = rng.uniform(-2, 2, (n, 4))
    eta = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + np.tanh(3 * X[:, 2]) + X[:, 3] / 2 - 1
    y = draw(rng, "binomial", eta)
    rows = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    race(
        f"Logistic with four splines, {n:,} rows",
        {
            "bayeslin": Local(
                lambda: bl.fit("y ~ s(a) + s(b) + s(c) + s(d)", rows),
                answer=lambda model: model.predict(rows[:5000], scale="link"),
            ),
            "mgcv bam": RPeer("mgcv", "logistic_additive", X=X, y=y, new=X[:5000]),
        },
        error=lambda found: np.abs(found - eta[:5000]).mean() * n**0.5,
        tol=25,
        peer_tol=25,
        targets={"mgcv bam": 6},
    )


@pytest.mark.target
@pytest.mark.parametrize("count", [1000, 100_000], ids="g{}_".format)
def test_logistic_with_groups(race, quick, count):
    n, count = (50_000, count // 20) if quick else (1_000_000, count)
    rng = np.random.default_rng(0)
    X, groups = rng.standard_normal((n, 5)), rng.integers(count, size=n)
    y = draw(rng, "binomial", 0.4 * X.sum(axis=1) + rng.standard_normal(count)[groups])
    model = bl.HierarchicalRegression(family="binomial", method="ml")

    def fit():
        model.fit(X, y, groups=groups)
        return np.r_[model.group_covariance_["group"].item(), parameters(model)]

    # The three check each other here. The tests hold ours to glmmTMB's criterion.
    ours, data = fit(), {"X": X, "y": y, "groups": groups}
    errors = np.r_[ours[0] * (2 / count) ** 0.5, model.summary().stderr]
    peers = {
        "GPBoost": Peer("gpboost", "gpboost_groups", **data, likelihood="bernoulli_logit"),
        "glmm": Peer("glmm", "glmm_logistic", **data),
    }
    race(
        f"Logistic with a varying intercept, {n:,} x 5, {count:,} groups",
        {"bayeslin": fit} | peers,
        error=lambda answer: np.abs((answer - ours) / errors).max(),
        tol=WITHIN,
        peer_tol=1,
        targets={tuple(peers): 10},
    )


@pytest.mark.target
@pytest.mark.parametrize("graph", ["easy", "a chain", "few movers"])
def test_poisson_on_a_panel(race, quick, graph):
    n, rng = 100_000 if quick else 2_000_000, np.random.default_rng(0)
    groups, X = panel(rng, n, graph), rng.standard_normal((n, 5))
    effects = sum(0.3 * rng.standard_normal(n)[keys] for keys in groups.values())
    y = draw(rng, "poisson", 0.1 * X.sum(axis=1) + effects + 1)
    model = bl.BayesianRegression(0, family="poisson")

    def fit():
        return model.fit(X, y, absorb=groups, cluster=groups["worker"]).coef_

    # Each of the two checks the other here. The tests hold ours to fixest and to the indicators.
    ours, errors = fit(), model.stderr_
    data = {"X": X, "y": y, "groups": np.column_stack(list(groups.values()))}
    race(
        f"Poisson, absorbing workers, firms and years, {graph}, clustered, {n:,} x 5",
        {"bayeslin": fit, "fereg": Peer("fereg", "fereg_counts", **data, tolerances=TOLERANCES)},
        error=lambda answer: np.abs((answer - ours) / errors).max(),
        tol=WITHIN,
        peer_tol=0.1,
        targets={"fereg": 2.5},
    )


@pytest.mark.long
@pytest.mark.parametrize("n", [1_000_000, 10_000_000], ids="n{}_".format)
def test_logistic_from_a_file(race, quick, n, tmp_path):
    n, path = n // 10 if quick else n, tmp_path / "rows.parquet"
    X, y = logistic_rows(n, 8)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(path, row_group_size=100_000)
    model = bl.fit("y ~ .", path)
    race(
        f"Logistic from Parquet, {n:,} x 8",
        {"bayeslin": Local(lambda: bl.fit("y ~ .", path), answer=parameters)},
        error=errors_from_optimum(X, y, "binomial", model.prior_precision_),
        tol=WITHIN,
    )
    added = added_megabytes("import pyarrow.parquet, formulaic", f"bl.fit('y ~ .', {str(path)!r})")
    race.note(**{"passes": model.n_passes_, "added MB": added})
