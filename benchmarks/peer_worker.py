"""Runs inside a peer's own environment: `peer_worker.py JOB FOLDER`.

It loads the job's data, and runs it once to warm up. Then it runs it again for each line that it
reads, so that only the peer's own work is timed, and at the end saves the answer.
"""

import sys
import warnings
from pathlib import Path

import numpy as np


def glmnet(X, y, alphas):
    from glmnet import ElasticNet

    X = np.asfortranarray(X)
    model = ElasticNet(lambda_path=alphas, n_splits=0, standardize=False)
    return lambda: model.fit(X, y), lambda fitted: fitted.coef_path_.T


def adelie(X, y, alphas):
    import adelie

    X = np.asfortranarray(X)
    options = {"lmda_path": alphas, "early_exit": False, "progress_bar": False, "n_threads": 2}
    return lambda: adelie.grpnet(
        X, adelie.glm.gaussian(y), **options
    ), lambda state: state.betas.toarray()


def skglm(X, y, alphas):
    from skglm import Lasso

    X = np.asfortranarray(X)
    return lambda: Lasso(fit_intercept=False).path(X, y, alphas), lambda path: path[1].T


def _polars_online(X, y, model, **options):
    import polars as pl
    import polars_online as po

    features = [f"x{j}" for j in range(X.shape[1])]
    frame = (
        pl.DataFrame(np.asfortranarray(X), schema=features, orient="row")
        .with_columns(y=y)
        .rechunk()
    )
    spec = getattr(po.spec, model)("fit", targets=["y"], features=features, **options)
    return lambda: po.ModelBank([spec]).fit_predict(
        frame
    ), lambda out: out["fit"].struct.field("pred_y").to_numpy()


def rls(X, y, half_life):
    return _polars_online(X, y, "rls", half_life=float(half_life))


def ewridge(X, y, half_life):
    return _polars_online(X, y, "ewridge", half_life=float(half_life), solve_every=0, ridge=1e-12)


def ewridge_window(X, y, window):
    options = {"half_life": np.inf, "window_size": float(window), "solve_every": 0, "ridge": 1e-12}
    return _polars_online(X, y, "ewridge", **options)


def main():
    warnings.simplefilter("ignore")
    replies, sys.stdout = sys.stdout, sys.stderr
    folder = Path(sys.argv[2])
    run, answer_of = globals()[sys.argv[1]](**np.load(folder / "job.npz"))
    result = run()
    print("ready", file=replies, flush=True)
    for _ in sys.stdin:
        result = run()
        print("done", file=replies, flush=True)
    np.save(folder / "answer.npy", answer_of(result))


if __name__ == "__main__":
    main()
