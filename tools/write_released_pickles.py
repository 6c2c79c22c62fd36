"""Write tests/saved/pickles-VERSION.zip: what a release pickles, besides what `save` takes.

Run it once with each release, installed. tests/persist/test_pickles.py imports the objects from
here.
"""

import pickle
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import cloudpickle
import numpy as np
import pandas as pd

import bayeslin as bl

SAVED = Path(__file__).resolve().parents[1] / "tests" / "saved"
X = pd.DataFrame({"size": [0.0, 1, 2, 3, 5, 8], "town": list("ababab")})
Y = np.array([1.0, 4.5, 5, 8, 11.5, 18])


def raised(call: Callable[[], object]) -> Exception:
    try:
        call()
    except Exception as error:
        return error
    raise AssertionError("nothing was raised")


def objects() -> dict[str, Any]:
    with mock.patch.dict(sys.modules, {"sklearn.exceptions": None}):
        not_fitted = raised(lambda: bl.Ridge().coef_)
    model = bl.LeastSquares().fit(X, Y)
    return {
        "summary": model.summary(),
        "trace": bl.OnlineRegression(alpha=1.0).run(X, Y, coefs=True),
        "path": bl.lasso_path(X, Y, alphas=3),
        "bias-variance": bl.BiasVariance(1.0, 2.0, 3.0, 6.0),
        "config": bl.show_config(),
        "warning": bl.ConditioningWarning("beware"),
        "not-fitted": not_fitted,
        "too-large": raised(lambda: bl.OnlineRegression(10**7)),
        "wrong-type": raised(lambda: bl.Ridge().fit([["a"]], [1])),
        "function": bl.scan,
        "model": model,
        "posterior-method": model.predict,
        "point-method": bl.Ridge().fit(X, Y).predict,
        "effects": model.effects("town", X, by="size"),
        "tests": model.test(),
        "table": bl.table([model]),
        "effects-method": model.effects,
    }


def main() -> None:
    with zipfile.ZipFile(SAVED / f"pickles-{bl.__version__}.zip", "x", zipfile.ZIP_DEFLATED) as out:
        for name, obj in objects().items():
            out.writestr(f"{name}.cloudpickle", cloudpickle.dumps(obj))
            for protocol in (0, 4):
                out.writestr(f"{name}.protocol-{protocol}", pickle.dumps(obj, protocol))


if __name__ == "__main__":
    main()
