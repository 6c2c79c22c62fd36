"""Seeded damage to saved files. BAYESLIN_EXAMPLES sets how much, as it does for hypothesis."""

import copy
import os
import random
import warnings
from contextlib import suppress

import numpy as np
import pytest
from saved_objects import carried_on, objects, put_together, results, rows, taken_apart

import bayeslin as bl

ROUNDS = int(os.environ.get("BAYESLIN_EXAMPLES", 60))
OBJECTS = objects()
VALUES = [None, True, False, 0, 1, -1, 2, 7, 2**31, 2**62, 10**30, 0.0, -1.0, 0.5, 1e300, 1e-300]
VALUES += ["", "size", "number", [], [0], ["size"], {}, {"$float": "nan"}, {"$float": "inf"}]


@pytest.mark.parametrize(
    "kind", ["moments", "bayesian", "stream-window", "learner", "conformal-groups"]
)
def test_damaged_bytes_are_refused_or_change_nothing(tmp_path, kind):
    rng, path = random.Random(kind), tmp_path / "saved"
    bl.save(OBJECTS[kind], path)
    whole, refused = path.read_bytes(), 0
    assert type(bl.load(path)) is type(OBJECTS[kind])
    for length in [0, 3, len(whole) - 1, *rng.choices(range(len(whole)), k=ROUNDS)]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated or damaged"):
            bl.load(path)
    for _ in range(4 * ROUNDS):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= rng.choice([1 << rng.randrange(8), 255])
        path.write_bytes(damaged)
        try:
            loaded = bl.load(path)
        except ValueError:
            refused += 1
        else:
            bl.save(loaded, path)
            assert path.read_bytes() == whole
    assert refused > 2 * ROUNDS


def places(node):
    """Every (container, key) in the manifest, but for the parameters, which `fit` checks."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        if key != "params":
            yield node, key
            yield from places(node[key])


def mutate_manifest(rng, manifest):
    everywhere = list(places(manifest["object"]))
    node, key = rng.choice(everywhere)
    before, (other, other_key) = node[key], rng.choice(everywhere)
    choices = [rng.choice(VALUES)] * 4 + [copy.deepcopy(other[other_key])]
    if isinstance(before, int):
        choices += [not before] * 4 if isinstance(before, bool) else [before + 1, before - 1] * 2
    elif isinstance(before, list):
        choices += [before[1:], before[::-1], before + before[:1]]
    if rng.random() < 0.1:
        del node[key]
        return f"removed {key}"
    node[key] = rng.choice(choices)
    return f"{key} = {node[key]}"


def mutate_array(rng, arrays):
    name = rng.choice([name for name in arrays if not name.startswith("params")])
    array, poked = arrays[name], arrays[name].copy()
    if poked.size:
        large = 2 ** (5 * array.itemsize)
        odd = [np.nan, np.inf, 1e300, 1e-300] if array.dtype.kind == "f" else [large, 4]
        with np.errstate(over="ignore"):
            poked.flat[rng.randrange(poked.size)] = rng.choice([*odd, 0, -1])
    array = np.atleast_1d(array)
    changes = {
        f"poked {poked}": poked,
        "shorter": array[1:],
        "narrower": array[..., 1:],
        "empty": array[:0],
        "longer": np.concatenate([array, array]),
        "flat": array.ravel(),
        "deeper": array[None],
        "transposed": array.T,
        "zero": np.zeros_like(array),
        "negated": ~array if array.dtype == bool else -array,
        "boolean": array > 0,
        "scalar": np.array(1.0),
        "a vector": np.ones(rng.randrange(8), array.dtype),
        "a matrix": np.ones((rng.randrange(8), rng.randrange(8)), array.dtype),
    }
    change = rng.choice([*changes, *list(changes)[:1] * 5])
    arrays[name] = changes[change]
    return f"{name}: {change}"


def read_all(obj):
    """Every learned attribute that it has."""
    for name in dir(type(obj)):
        if name.endswith("_") and not name.startswith("_"):
            getattr(obj, name, None)


def calls_of_groups(obj, X):
    if isinstance(obj, bl.GroupedMoments):
        fits = [bl.PerGroup(bl.Ridge()).fit_moments, bl.HierarchicalRegression().fit_moments]
        return [lambda g: g + g, *fits]
    if isinstance(obj, bl.PerGroup | bl.OnlinePerGroup):
        draws = [lambda bank: bank.sample(X[:1], 0)] * isinstance(obj, bl.OnlinePerGroup)
        return [lambda each: [results(each[key]) for key in each], *draws]
    if isinstance(obj, bl.HierarchicalRegression):
        return [
            lambda model: model.posterior_for({n: k[0] for n, k in model.group_keys_.items()}).mean,
            lambda model: model.posterior_for({}).covariance,
        ]
    return []


def use(obj):
    """Each call works or raises a ValueError. The numbers of a forged state mean nothing.

    Returns whether each call worked.
    """
    X, y = rows(3, 6)
    calls = [repr, results, copy.deepcopy, read_all, *calls_of_groups(obj, X)]
    if isinstance(obj, bl.Moments):
        calls += [lambda m: m + m, bl.LeastSquares().fit_moments, bl.Lasso().fit_moments]
        calls += [bl.BayesianRegression().fit_moments, bl.Ridge().fit_moments]
    elif isinstance(obj, bl.Posterior):
        calls += [lambda p: p.covariance, lambda p: p.precision, lambda p: p.sample(2)]
        calls += [lambda p: p.log_density(X, y), lambda p: p.kl_divergence(p)]
        calls += [bl.OnlineRegression.from_posterior]
        calls += [lambda p: bl.ActiveLearner.from_posterior(p, X).ask(2)]
    elif isinstance(obj, bl.ModelAverage):
        calls += [lambda average: average.top_models(1000)]
    elif isinstance(obj, bl.Formula):
        calls += [lambda f: f.original_scale(f.target(X.assign(y=y)))]
        calls += [lambda f: bl.scan(X.assign(y=y), formula=f)]
    elif hasattr(type(obj), "posterior_"):
        calls += [lambda model: use(model.posterior_)]
    if getattr(obj, "_absorbed_keys", None):
        calls += [lambda model: model.leverage(X)]
    if hasattr(obj, "summary"):
        calls += [lambda model: repr(model.summary())]
    calls += [lambda obj: results(carried_on(obj))]
    worked = [False] * len(calls)
    for j, call in enumerate(calls):
        with suppress(ValueError), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", bl.BayeslinWarning)
            call(obj)
            worked[j] = True
    return worked


@pytest.mark.parametrize("kind", OBJECTS)
def test_a_forged_state_is_refused_or_safe_to_use(tmp_path, kind):
    rng, path = random.Random(kind), tmp_path / "saved"
    bl.save(OBJECTS[kind], path)
    whole, refused = taken_apart(path), 0
    put_together(path, *copy.deepcopy(whole))
    # As it was saved, only a deficient posterior has cause to refuse a call.
    worked = use(bl.load(path))
    assert any(worked) if kind == "posterior-deficient" else all(worked)
    for _ in range(ROUNDS):
        manifest, arrays = copy.deepcopy(whole)
        # Shown on a failure.
        print(mutate_array(rng, arrays) if rng.random() < 0.5 else mutate_manifest(rng, manifest))
        put_together(path, manifest, arrays)
        try:
            loaded = bl.load(path)
        except ValueError:
            refused += 1
        else:
            use(loaded)
    assert refused > ROUNDS / 4
