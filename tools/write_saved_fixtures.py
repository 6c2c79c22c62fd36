"""Write the saved files that every later release must open: tests/saved/format-N/.

Run it once for each new format version. tests/saved_objects.py imports the objects, and the ways
to use them, from here.
"""

import argparse
import json
import pickle
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayeslin as bl
from bayeslin._persist.state import FORMAT_VERSION
from bayeslin._results.questions import Predicts, fit_of

SAVED = Path(__file__).resolve().parents[1] / "tests" / "saved"
TOWNS = ["Bern", "Genève", "Zürich"]
DAY = np.timedelta64(1, "D")


def rows(seed: int, n: int = 30) -> tuple[pd.DataFrame, Any]:
    """A number, a date and a categorical. numpy promises never to change RandomState's draws."""
    rng = np.random.RandomState(seed)
    size, days, kind = rng.normal(size=n), rng.randint(0, 9, n), np.arange(n) % 3
    frame = pd.DataFrame(
        {
            "size": size,
            "day": pd.to_datetime(days, unit="D"),
            "town": pd.Categorical.from_codes(kind, TOWNS),
        }
    )
    return frame, 1 + 2 * size - 0.3 * days + kind + 0.5 * rng.normal(size=n)


def skewed() -> tuple[pd.DataFrame, Any]:
    """Enough rows, and far enough from Gaussian, for the default fit to follow their residuals."""
    X, y = rows(3, 240)
    return X, y + np.random.RandomState(4).exponential(2, 240)


def stream(**options: Any) -> bl.OnlineRegression:
    online = bl.OnlineRegression(**options)
    online.run(*rows(0))
    return online


def counts_stream() -> bl.OnlineRegression:
    X, y = rows(0)
    online = bl.OnlineRegression(family="poisson", half_life=20)
    online.run(X, np.round(y**2))
    return online


def timed(online: Any, seed: int = 0, n: int = 30) -> Any:
    """A stream or a bank after rows that have times, and whose labels are late."""
    X, y = rows(seed, n)
    hours = np.full(n, 40) if seed else np.arange(n)  # the later rows can be given again and again
    given = {"time": np.datetime64("2030-01-01T00") + hours.astype("m8[h]"), "delay": 2}
    keys = {"groups": np.arange(n) % 2} if isinstance(online, bl.OnlinePerGroup) else {}
    online.run(X, y, **given, **keys)
    return online


def learner(**options: Any) -> bl.ActiveLearner:
    X, y = rows(0)
    active = bl.ActiveLearner(X, **options)
    active.tell(np.arange(6), y[:6])
    active.ask(2)
    return active


def uneven() -> tuple[pd.DataFrame, Any]:
    X, y = rows(0, 150)
    return X, y + np.exp(X["size"].to_numpy()) * np.random.RandomState(1).normal(size=150)


def counted(formula: str, family: str, *model: Any, **options: Any) -> Any:
    """A fit of counts, or of whether a count is high."""
    X, y = skewed()
    counts = np.maximum(np.round(y), 0)
    y = {"binomial": counts > 2, "gamma": counts + 1}.get(family, counts)
    return bl.fit(formula, X.assign(y=y), *model, family=family, **options)


def tracked() -> bl.OnlineConformal:
    live = bl.OnlineConformal(bl.OnlineRegression(alpha=0.1))
    live.run(*rows(0))
    return live


def unconverged_lms() -> bl.LMS:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bl.ConvergenceWarning)  # the dates are not scaled
        return bl.LMS().fit(*rows(0))


def each_town() -> bl.PerGroup:
    X, y = rows(0)
    exact = np.where(X["town"] == "Bern", 1 + 2 * X["size"] + 1e-4 * y, y)  # it wants more digits
    return bl.PerGroup(bl.LeastSquares()).fit(X, exact, groups="town")


def makers() -> dict[str, Callable[[], Any]]:
    """What makes one object of each class, and of each layout of its state."""
    X, y = rows(0)
    two = pd.DataFrame({"y": y, "other": y[::-1] + X["size"]})
    return {
        "moments": lambda: bl.Moments().update(X, y),
        "moments-precise": lambda: bl.Moments(precise=True).update(X, two),
        "grouped-moments": lambda: bl.GroupedMoments().update(X, y, ["town", "day"]),
        "posterior": lambda: bl.BayesianRegression(np.eye(5) + 0.1, 0.25).fit(X, y).posterior_,
        "posterior-deficient": lambda: bl.BayesianRegression(0.0).fit(X, y).posterior_,
        "posterior-wide": lambda: bl.BayesianRegression(1.0, 0.25).fit(X[:3], y[:3]).posterior_,
        "posterior-stream": lambda: stream(alpha=1.0, half_life=20).posterior_,
        "bayesian": lambda: bl.BayesianRegression().fit(X, two),
        "average": lambda: bl.ModelAverage().fit(X, y),
        "least-squares": lambda: bl.LeastSquares().fit(X, y),
        "least-squares-absorbed": lambda: bl.LeastSquares(unseen="average").fit(
            X, y, absorb=["town", "day"], cluster="day"
        ),
        "ridge-unsolved": lambda: bl.Ridge(np.float32(0.5)).partial_fit(X, y),
        "ridge-cv": lambda: bl.RidgeCV((1e-3, 0.1, 1e3)).fit(X, y),
        "lasso": lambda: bl.Lasso(0.05, tol=1e-13).fit(X, y),
        "elastic-net": lambda: bl.ElasticNet(0.05, penalty_factor=range(1, 6), tol=1e-13).fit(X, y),
        "lasso-cv": lambda: bl.LassoCV(alphas=12, cv=3).fit(X, y),
        "elastic-net-cv": lambda: bl.ElasticNetCV(l1_ratio=[0.5, 1.0], alphas=12, cv=3).fit(X, y),
        "hierarchical": lambda: bl.HierarchicalRegression(["size"]).fit(X, y, groups="day"),
        "hierarchical-crossed": lambda: bl.HierarchicalRegression().fit(
            X, y, groups=["town", "day"]
        ),
        "formula": lambda: bl.fit("y ~ poly(day, 2) + town * scale(size)", X.assign(y=y)).formula_,
        "spline": lambda: bl.fit("y ~ s(size, k=5, by=town) + C(day > 4):town", X.assign(y=y)),
        "hierarchical-spline": lambda: bl.fit(
            "y ~ s(size, k=4) + (1 | day)", X.assign(y=y + X["size"] ** 2)
        ),
        "per-group": lambda: each_town(),
        "bayesian-varying": lambda: bl.BayesianRegression(noise="varying").fit(*uneven()),
        "bayesian-student": lambda: bl.BayesianRegression(noise="student").fit(*uneven()),
        "moments-scaled": lambda: bl.Moments().update(X, y, noise_scale=1 + X["size"] ** 2),
        "conformal": lambda: bl.Conformal(bl.Ridge()).fit(*uneven()),
        "conformal-folds": lambda: bl.Conformal(bl.Lasso(0.05, tol=1e-13)).fit(X, y),
        "online-conformal": lambda: tracked(),
        "bayesian-ard": lambda: bl.BayesianRegression("ard", intercept_prior=(0, 9)).fit(X, y),
        "average-sampled": lambda: bl.ModelAverage(method="sample", n_sweeps=2000).fit(X, two),
        "least-squares-hac": lambda: bl.LeastSquares(covariance="HAC").fit(X, y),
        "per-group-bayesian": lambda: bl.PerGroup(bl.BayesianRegression()).fit(X, y, groups="town"),
        "conformal-groups": lambda: bl.fit(
            "y ~ size + (1 | town)", X.assign(y=y), bl.Conformal(bl.HierarchicalRegression())
        ),
        "online-conformal-late": lambda: timed(
            bl.OnlineConformal(bl.OnlineRegression(alpha=0.1), level=0.5)
        ),
        "bayesian-absorbed": lambda: bl.fit(
            "y ~ s(size, k=5)", X.assign(y=y + X["size"] ** 2), absorb="town", cluster="day"
        ),
        "absorbed-alone": lambda: bl.fit("y ~ 1", X.assign(y=y), bl.LeastSquares(), absorb="town"),
        "absorbed-tuple": lambda: bl.LeastSquares(unseen="average").fit(
            *uneven(), absorb=[("town", "day")]
        ),
        "intercept-alone": lambda: bl.fit("y ~ 1", X.assign(y=y)),
        "bayesian-robust": lambda: bl.BayesianRegression(covariance="HC3").fit(*uneven()),
        "hierarchical-student": lambda: bl.HierarchicalRegression(
            prior_precision=1.0, noise="student"
        ).fit(*uneven(), groups="day"),
        "hierarchical-scaled": lambda: bl.HierarchicalRegression(noise_variance=1.0).fit(
            X, y, groups="day", noise_scale=1 + X["size"] ** 2
        ),
        "hierarchical-slopes": lambda: bl.fit(
            "y ~ size + (0 + size | town) + (1 | day)", X.assign(y=y)
        ),
        "per-group-scaled": lambda: bl.PerGroup(bl.LeastSquares()).fit(
            X, y, groups="town", noise_scale=1 + X["size"] ** 2
        ),
        "conformal-absorbed": lambda: bl.Conformal(bl.LeastSquares()).fit(*uneven(), absorb="town"),
        "imputed": lambda: bl.BayesianRegression(missing="impute").fit(
            X.assign(size=X["size"].shift()), y
        ),
        "bayesian-shaped": lambda: bl.BayesianRegression().fit(*skewed()),
        "hierarchical-shaped": lambda: bl.HierarchicalRegression().fit(*skewed(), groups="day"),
        "classifier": lambda: bl.BayesianClassifier().fit(X, np.where(y > 0, 7, -1)),
        "binomial-groups": lambda: counted("y ~ size + (1 | day)", "binomial", link="probit"),
        "poisson-offset": lambda: counted("y ~ town + offset(size)", "poisson"),
        "poisson-absorbed": lambda: counted("y ~ size", "poisson", absorb="town", cluster="day"),
        "poisson-lasso": lambda: counted("y ~ size + town", "poisson", bl.Lasso(0.05, tol=1e-13)),
        "negative-binomial-spline": lambda: counted("y ~ s(size, k=5)", "negative-binomial"),
        "gamma-per-group": lambda: counted(
            "y ~ size", "gamma", bl.PerGroup(bl.BayesianRegression()), groups="town"
        ),
        "tweedie": lambda: counted("y ~ size + town", "tweedie"),
        "surface": lambda: bl.fit("y ~ te(size, day, k=3)", X.assign(y=y)),
        "varying-slope": lambda: bl.fit("y ~ s(day, by=size, k=4)", X.assign(y=y)),
        "constrained": lambda: bl.fit("y ~ s(size, k=4, shape='decreasing') + town", X.assign(y=y)),
        "instruments": lambda: bl.fit(
            "y ~ size", X.assign(y=y), instruments={"size": "town"}, covariance="HC1"
        ),
        "sampling-weights": lambda: bl.LeastSquares().fit(X, y, 0.5 + X["size"] ** 2),
        "lms": lambda: unconverged_lms(),
        "stream": lambda: stream(alpha=0.1),
        "stream-window": lambda: stream(alpha=0.1, window=12),
        "stream-sherman-morrison": lambda: stream(
            prior_precision=1.0, noise_variance=0.25, half_life=20, method="sherman-morrison"
        ),
        "stream-clock": lambda: timed(
            bl.OnlineRegression(alpha=0.1, half_life=DAY, missing="skip")
        ),
        "stream-clock-window": lambda: timed(bl.OnlineRegression(alpha=0.1, window=DAY, grow=True)),
        "stream-counts": lambda: counts_stream(),
        "stream-auto": lambda: stream(alpha=0.1, half_life="auto"),
        "stream-drift": lambda: stream(
            alpha=0.1, drift=0.01, noise_variance=0.25, intercept_prior=(0, 9)
        ),
        "stream-drift-auto": lambda: timed(bl.OnlineRegression(alpha=0.1, drift="auto")),
        "bank": lambda: timed(bl.OnlinePerGroup(bl.OnlineRegression(alpha=0.1, half_life=DAY))),
        "bank-window": lambda: timed(bl.OnlinePerGroup(bl.OnlineRegression(alpha=0.1, window=9))),
        "bank-drift": lambda: timed(
            bl.OnlinePerGroup(bl.OnlineRegression(alpha=0.1, drift="auto"))
        ),
        "bank-hierarchical": lambda: bl.OnlinePerGroup.from_hierarchical(
            bl.HierarchicalRegression(["size"]).fit(X, y, groups=np.arange(30) % 5), 20
        ),
        "stream-formula": lambda: stream(
            alpha=0.1, formula="y ~ size * town + log1p(day)", levels={"town": TOWNS}
        ),
        "learner": lambda: learner(),
        "learner-average": lambda: learner(criterion="average-variance"),
    }


def objects() -> dict[str, Any]:
    return {kind: make() for kind, make in makers().items()}


def results(obj: Any) -> dict[str, Any]:
    """What a user can read from the object."""
    X, _ = rows(1, 4)
    if isinstance(obj, bl.ActiveLearner):
        picks = {
            "pending": obj.pending_,
            "gain": obj.information_gain_,
            "variances": obj.variances_,
        }
        return picks | results(obj.posterior_)
    if isinstance(obj, bl.Formula):
        return {"design": obj.design_matrix(X)}
    if isinstance(obj, bl.GroupedMoments):
        return {"rows": [group.n_rows for group in obj.values()]} | results(obj.pooled())
    if isinstance(obj, bl.OnlinePerGroup):
        return {"coef": obj.coef_, "interval": obj.predict_interval(X, groups=np.arange(4) % 2)}
    if isinstance(obj, bl.Moments):
        return {"n_samples": obj.n_samples, "mean": obj.mean, "scatter": obj.scatter}
    found = {"predict": obj.predict(X)}
    if hasattr(obj, "predict_interval"):
        scales = {"noise_scale": 2} if isinstance(obj, Predicts) and fit_of(obj).is_scaled else {}
        found["interval"] = obj.predict_interval(X, **scales)
    names = ["coef_", "intercept_", "noise_variance_", "log_evidence_", "alpha_", "mse_path_"]
    return found | {name: getattr(obj, name) for name in names if hasattr(obj, name)}


def takes_moments(model: Any) -> bool:
    params = model.get_params()
    return (
        params.get("noise", "auto") in ("auto", "constant")
        and not isinstance(model, bl.BayesianClassifier)
        and params.get("covariance", "classical") == "classical"
    )


def carried_on(obj: Any) -> Any:
    """The object after more rows, if it takes any."""
    X, y = rows(2, 15)
    inner = obj.stream if isinstance(obj, bl.OnlineConformal) else obj
    if isinstance(obj, bl.ActiveLearner):
        obj.tell(obj.pending_, y[: len(obj.pending_)])
        obj.ask(3)
    elif isinstance(obj, bl.OnlinePerGroup) or (
        isinstance(inner, bl.OnlineRegression) and inner._state()["stream"]["has_times"]
    ):
        timed(obj, 2, 15)
    elif hasattr(obj, "run") and hasattr(obj, "dispersion_"):
        obj.run(X, np.round(y**2))
    elif isinstance(obj, bl.OnlineRegression | bl.OnlineConformal):
        obj.run(X, y)
    elif isinstance(obj, bl.GroupedMoments):
        obj.update(X, y, ["town", "day"])
    elif isinstance(obj, bl.Moments):
        scale = 2 if obj._require_rows().core.is_scaled else None
        obj.update(X, y if len(obj.mean) == 6 else np.column_stack([y, -y]), noise_scale=scale)
    elif isinstance(obj, bl.Posterior):
        return obj.update(X, y)
    elif getattr(obj, "family", "gaussian") != "gaussian":
        pass  # a family keeps no moments to add rows to
    elif getattr(obj, "absorbed_keys_", None):
        obj.fit(X, y, absorb="town")
    elif hasattr(obj, "partial_fit") and takes_moments(obj):
        obj.partial_fit(X, y if obj.coef_.ndim == 1 else np.column_stack([y, -y]))
    return obj


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--overwrite", action="store_true", help="for an unreleased format only")
    parser.add_argument("--folder", type=Path, default=SAVED, help="where format-N/ goes")
    arguments = parser.parse_args()
    folder = arguments.folder / f"format-{FORMAT_VERSION}"
    if folder.exists() and not arguments.overwrite:
        parser.error(f"{folder} exists. If no release has this format yet, pass --overwrite")
    files = objects()
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    lines = []
    for name, obj in files.items():
        bl.save(obj, folder / f"{name}.npz")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(obj, protocol=4))
        expected = {"loaded": results(obj), "carried_on": results(carried_on(obj))}
        lines.append(f'"{name}": {json.dumps(expected, default=np.ndarray.tolist)}')
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
