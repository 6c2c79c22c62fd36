"""Runs inside a peer's own environment: `peer_worker.py PACKAGE JOB FOLDER`.

A job takes the data, and returns the call to time and a function from its result to the answer.
It may first copy the data into the layout that its peer likes best. contestants.py sends requests.
"""

import json
import os
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
from turns import take_turn, wait_until_idle


def intelex(X, y):
    import sklearnex
    from sklearnex.linear_model import LinearRegression

    def coef(fitted):
        assert hasattr(fitted, "_onedal_estimator"), "it fell back to scikit-learn"
        return fitted.coef_

    sklearnex.set_config(assume_finite=True)
    return lambda: LinearRegression(copy_X=False).fit(X, y), coef


def numba_loop(X, y):
    """Sherman-Morrison on the full covariance, with unit prior and noise, and no intercept."""
    import numba

    @numba.njit(fastmath=True, error_model="numpy")
    def forecasts(X, y):
        n, d = X.shape
        mean, covariance, k, out = np.zeros(d), np.eye(d), np.empty(d), np.empty((2, n))
        for t in range(n):
            forecast, variance = 0.0, 1.0
            for i in range(d):
                total = 0.0
                for j in range(d):
                    total += covariance[i, j] * X[t, j]
                k[i] = total
                variance += total * X[t, i]
                forecast += mean[i] * X[t, i]
            out[0, t], out[1, t] = forecast, np.sqrt(variance)
            inverse, surprise = 1 / variance, y[t] - forecast
            for i in range(d):
                gain = k[i] * inverse
                mean[i] += gain * surprise
                for j in range(d):
                    covariance[i, j] -= gain * k[j]
        return out

    forecasts(X[:2], y[:2])
    return lambda: forecasts(X, y), lambda out: out


def glmnet(X, y, alphas, tol):
    from glmnet import ElasticNet

    X = np.asfortranarray(X)
    model = ElasticNet(lambda_path=alphas, n_splits=0, standardize=False, tol=tol, max_iter=10**7)
    return lambda: model.fit(X, y), lambda fitted: fitted.coef_path_.T


def adelie(X, y, alphas, tol):
    import adelie

    X = np.asfortranarray(X)
    options = {"lmda_path": alphas, "early_exit": False, "progress_bar": False, "tol": tol}
    options |= {"n_threads": os.cpu_count(), "max_iters": 10**7}
    return (
        lambda: adelie.grpnet(X, adelie.glm.gaussian(y), **options),
        lambda state: state.betas.toarray(),
    )


def skglm(X, y, alphas, tol):
    from skglm import Lasso

    X, model = np.asfortranarray(X), Lasso(fit_intercept=False, tol=tol)
    model.path(X, y, alphas[:3])  # compiles
    return lambda: model.path(X, y, alphas), lambda path: path[1].T


def glum(X, y, alphas, tol):
    from glum import GeneralizedLinearRegressor

    X = np.asfortranarray(X)
    model = GeneralizedLinearRegressor(
        alpha=list(alphas), alpha_search=True, l1_ratio=1, fit_intercept=False, gradient_tol=tol
    )
    return lambda: model.fit(X, y), lambda fitted: fitted.coef_path_


def celer(X, y, alphas, tol, prune=True):
    from celer import celer_path

    X = np.asfortranarray(X) if isinstance(X, np.ndarray) else X
    options = {"alphas": alphas, "tol": tol, "prune": prune, "max_iter": 100}
    return lambda: celer_path(X, y, "lasso", **options), lambda path: path[1].T


def sparse_celer(values, indices, indptr, y, alphas, prune, tol):
    from scipy.sparse import csc_matrix

    X = csc_matrix((values, indices, indptr), shape=(len(y), len(indptr) - 1))
    return celer(X, y, alphas, tol, bool(prune))


def _polars_online(X, y, model, seconds=None, keys=None, **options):
    """With `seconds`, those are the rows' times, and the spans among the options are in them."""
    from datetime import timedelta

    import polars as pl
    import polars_online as po

    features = [f"x{j}" for j in range(X.shape[1])]
    frame = pl.DataFrame(np.asfortranarray(X), schema=features, orient="row").with_columns(y=y)
    if seconds is not None:
        frame = frame.with_columns(time=(1000 * seconds).astype("datetime64[ms]"))
        options |= {"gap_cap": 1e6}
        for name in {"half_life", "window_size", "gap_cap"}.intersection(options):
            options[name] = timedelta(seconds=options[name]) if options[name] < np.inf else "inf"
        options["clock"] = "time"
    if keys is not None:
        frame, options["group"] = frame.with_columns(key=keys), "key"
    frame = frame.rechunk()
    spec = getattr(po.spec, model)("fit", targets=["y"], features=features, **options)
    return (
        lambda: po.ModelBank([spec]).fit_predict(frame),
        lambda out: out["fit"].struct.field("pred_y").to_numpy(),
    )


def rls(X, y, half_life=np.inf, delta=None, **columns):
    prior = {} if delta is None else {"delta": float(delta)}
    return _polars_online(X, y, "rls", half_life=float(half_life), **prior, **columns)


def ewridge(X, y, every_row, half_life=np.inf, window=None, **columns):
    options = {"half_life": float(half_life), "ridge": 1e-12}
    options |= {"solve_every": 0} if every_row else {}
    options |= {"window_size": float(window)} if window else {}
    return _polars_online(X, y, "ewridge", **options, **columns)


def kalman(X, y, drift):
    options = {"q": drift.tolist(), "obs_var": 1.0, "standardize": False, "half_life": np.inf}
    return _polars_online(X, y, "kalman", **options)


def thompson(X, y, x):
    """X and y have a block of rows for each arm. The answer is the arm that one pull chooses."""
    from bayesianbandits import Arm, ContextualAgent, NormalRegressor, ThompsonSampling

    arms = [Arm(j, learner=NormalRegressor(alpha=1.0, beta=1.0)) for j in range(len(X))]
    agent = ContextualAgent(arms, ThompsonSampling(), random_seed=0)
    for j in range(len(X)):
        agent.select_for_update(j).update(X[j], y[j])
    return lambda: agent.pull(x[np.newaxis]), lambda chosen: chosen[0]


def clicks(contexts, chances):
    """The regret of Thompson sampling with a logistic model for each arm, in each problem."""
    from bayesianbandits import Arm, BayesianGLM, ContextualAgent, ThompsonSampling

    def regret(rows, of_arms, rng):
        arms = [
            Arm(j, learner=BayesianGLM(alpha=1.0, link="logit")) for j in range(of_arms.shape[1])
        ]
        agent, lost = ContextualAgent(arms, ThompsonSampling(), random_seed=0), 0.0
        for row, each in zip(np.c_[np.ones(len(rows)), rows][:, np.newaxis], of_arms, strict=True):
            (arm,) = agent.pull(row)
            agent.update(row, np.array([float(rng.random() < each[arm])]))
            lost += each.max() - each[arm]
        return lost

    rng = np.random.default_rng(1)
    return lambda: [regret(*pair, rng) for pair in zip(contexts, chances, strict=True)], np.array


def mixedlm(X, y, groups, slopes):
    """The criterion and the fixed effects, by REML. The first `slopes` columns of X vary."""
    from mixedlm_rs import MixedLM

    design = np.column_stack([np.ones(len(X)), X])
    varying = np.ascontiguousarray(design[:, : 1 + int(slopes)])
    return (
        lambda: MixedLM(y, design, groups, exog_re=varying).fit(),
        lambda fitted: np.r_[-2 * fitted.llf, fitted.fe_params],
    )


def glmm_formula(X, y, groups, formula):
    """The criterion and the fixed effects, by REML, from columns and a formula."""
    import glmm

    columns = {f"x{j}": np.ascontiguousarray(column) for j, column in enumerate(X.T)}
    columns |= {"y": y, "g": groups}
    return lambda: glmm.fit(columns, str(formula)), lambda fit: np.r_[-2 * fit.loglik, fit.beta]


def _grouped_frame(X, y, groups):
    import polars as pl

    features = [f"x{j}" for j in range(X.shape[1])]
    frame = pl.DataFrame(np.asfortranarray(X), schema=features, orient="row")
    return frame.with_columns(y=y, g=groups).rechunk(), features


def polars_ds(X, y, groups, solver):
    """Each group's coefficients, and then its intercept."""
    import polars_ds as pds

    frame, features = _grouped_frame(X, y, groups)
    fit = pds.lin_reg(*features, target="y", add_bias=True, solver=str(solver)).alias("w")
    return lambda: frame.group_by("g").agg(fit), lambda out: np.array(out.sort("g")["w"].to_list())


def polars_ols(X, y, groups, solver):
    import polars as pl
    import polars_ols as pls

    frame, features = _grouped_frame(X, y, groups)
    options = {"add_intercept": True, "mode": "coefficients"}
    options["ols_kwargs"] = pls.OLSKwargs(solve_method=str(solver))
    fit = pls.compute_least_squares(pl.col("y"), *map(pl.col, features), **options).alias("w")
    return (
        lambda: frame.group_by("g").agg(fit),
        lambda out: out.sort("g")["w"].struct.unnest().to_numpy(),
    )


def pyfixest(X, y, groups, demeaner):
    """The coefficients and their errors, clustered by the first of the absorbed factors."""
    import pandas as pd
    import pyfixest as pf

    features, factors = pd.DataFrame(X).add_prefix("x"), pd.DataFrame(groups).add_prefix("g")
    frame = features.join(factors).assign(y=y)
    formula = f"y ~ {' + '.join(features)} | {' + '.join(factors)}"
    options = {"vcov": {"CRV1": "g0"}, "fixef_rm": "none", "demeaner": getattr(pf, str(demeaner))()}
    options |= {"copy_data": False, "store_data": False, "lean": True}
    return lambda: pf.feols(formula, frame, **options), lambda fit: np.r_[fit.coef(), fit.se()]


def _panel(X, y, groups):
    """Return fereg's formula, frame and options, for errors clustered by the first factor."""
    import pandas as pd

    features, factors = pd.DataFrame(X).add_prefix("x"), pd.DataFrame(groups).add_prefix("g")
    formula = f"y ~ {' + '.join(features)} | {' + '.join(factors)}"
    options = {"vcov": {"CRV1": "g0"}, "fixef_rm": "none"}
    options |= {"copy_data": False, "store_data": False, "lean": True}
    return formula, features.join(factors).assign(y=y), options


def fereg_panel(X, y, groups):
    """The coefficients and their errors."""
    import fereg

    formula, frame, options = _panel(X, y, groups)
    return lambda: fereg.feols(formula, frame, **options), lambda fit: np.r_[fit.coef(), fit.se()]


def fereg_instruments(X, y, groups):
    """The last column of X is instrumented by the two before it. Its coefficient and error."""
    import fereg

    _, frame, options = _panel(X, y, groups)
    *others, first, second, last = (f"x{j}" for j in range(X.shape[1]))
    factors = " + ".join(f"g{j}" for j in range(groups.shape[1]))
    formula = f"y ~ {' + '.join(others)} | {factors} | {last} ~ {first} + {second}"

    def answer(fit):
        (name,) = (name for name in fit.coef().index if last in name)
        return np.array([fit.coef()[name], fit.se()[name]])

    return lambda: fereg.feols(formula, frame, **options), answer


def fereg_counts(X, y, groups, tol):
    import fereg

    formula, frame, options = _panel(X, y, groups)
    options |= {"iwls_tol": tol}
    return lambda: fereg.fepois(formula, frame, **options), lambda fit: np.array(fit.coef())


def logistic(X, y, solver, is_intel, tol):
    import sklearn.linear_model
    import sklearnex.linear_model

    sklearnex.set_config(assume_finite=True)
    library = sklearnex if is_intel else sklearn
    model = library.linear_model.LogisticRegression(
        C=1e12, solver=str(solver), tol=tol, max_iter=1000
    )
    return lambda: model.fit(X, y), lambda fitted: np.r_[fitted.intercept_, fitted.coef_[0]]


def glum_family(X, y, family, tol, codes=None):
    """Each column of `codes` is a categorical, whose first level is dropped."""
    import pandas as pd
    from glum import GeneralizedLinearRegressor

    rows = np.asfortranarray(X)
    if codes is not None:
        levels = pd.DataFrame(codes, dtype="category").add_prefix("c")
        rows = pd.DataFrame(rows).add_prefix("x").join(levels)
    model = GeneralizedLinearRegressor(
        family=str(family), alpha=0, drop_first=True, gradient_tol=tol
    )
    return lambda: model.fit(rows, y), lambda fitted: np.r_[fitted.intercept_, fitted.coef_]


def glmm_logistic(X, y, groups):
    """The variance between the groups, and the coefficients."""
    import glmm

    columns = {f"x{j}": np.ascontiguousarray(column) for j, column in enumerate(X.T)}
    formula = f"y ~ {' + '.join(columns)} + (1 | g)"
    columns |= {"y": y, "g": groups}
    return (
        lambda: glmm.fit(columns, formula, family="binomial"),
        lambda fit: np.r_[np.ravel(fit.varcorr[0]), fit.beta],
    )


def gpboost_groups(X, y, groups, likelihood="gaussian"):
    """The variances, of any noise and then of each factor, and the coefficients."""
    import gpboost

    design = np.column_stack([np.ones(len(y)), X])

    def fit():
        model = gpboost.GPModel(group_data=groups, likelihood=str(likelihood))
        model.fit(y=y, X=design)
        return model

    def answer(model):
        return np.r_[np.ravel(model.get_cov_pars(False)), np.ravel(model.get_coef(False))]

    return fit, answer


def mapie_cross(X, y, new, method):
    """Times the fit alone. "plus" is its default, and "base" is much the quicker to predict."""
    from mapie.regression import CrossConformalRegressor
    from sklearn.linear_model import Ridge

    def fit():
        # Ridge's Cholesky solver is several times as fast as LinearRegression's.
        options = {"confidence_level": 0.9, "method": str(method), "cv": 5, "random_state": 0}
        return CrossConformalRegressor(Ridge(1e-6), **options).fit_conformalize(X, y)

    def intervals(fitted):
        parts = np.array_split(new, max(len(X) * len(new) // 10**7, 1))  # it pairs all the rows
        return np.concatenate([fitted.predict_interval(part)[1][:, :, 0] for part in parts]).T

    return fit, intervals


def mapie_quantiles(X, y, new):
    """Conformalised quantile regression, with a quarter of the rows kept back for it."""
    from mapie.regression import ConformalizedQuantileRegressor
    from sklearn.linear_model import QuantileRegressor

    def fit():
        split, model = len(X) // 4, QuantileRegressor(alpha=0, solver="highs-ipm")
        fitted = ConformalizedQuantileRegressor(model, confidence_level=0.9).fit(
            X[split:], y[split:]
        )
        return fitted.conformalize(X[:split], y[:split])

    return fit, lambda fitted: fitted.predict_interval(new)[1][:, :, 0].T


def additive(X, y, new):
    """A spline of 20 functions for each column. Its default grid gives them all one smoothness."""
    from pygam import LinearGAM

    return lambda: LinearGAM().gridsearch(X, y, progress=False), lambda fitted: fitted.predict(new)


class Worker:
    def __init__(self, package, job, folder):
        self._package, self._job, self._folder = package, globals()[job], Path(folder)

    def load(self):
        with np.load(self._folder / "job.npz") as file:
            self._data = dict(file)
        return {self._package: version(self._package)}

    def prepare(self, **settings):
        self._run, self._answer_of = self._job(**self._data, **settings)

    def turn(self, seconds):
        times, self._result = take_turn(self._run, seconds)
        return times

    def save(self):
        np.save(self._folder / "answer.npy", self._answer_of(self._result))


def main():
    warnings.simplefilter("ignore")
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a peer prints stays out of the replies
    worker = Worker(*sys.argv[1:])
    for line in sys.stdin:
        request, arguments = json.loads(line)
        reply = getattr(worker, request)(**arguments)
        wait_until_idle()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
