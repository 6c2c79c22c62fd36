import errno
import io
import json
import os
import pickle
import stat
import struct
import subprocess
import sys
import threading
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import close, linear_data
from saved_objects import (
    MAKERS,
    SAVED,
    WRITER,
    carried_on,
    objects,
    put_together,
    results,
    taken_apart,
)
from sklearn.model_selection import KFold

import bayeslin as bl
from bayeslin._persist.atomic import atomic_path
from bayeslin._persist.state import FORMAT_VERSION, Stored

KINDS = list(MAKERS)
FROM_MOMENTS = [bl.BayesianRegression, bl.LeastSquares, bl.Ridge, bl.Lasso, bl.ElasticNet]
ESTIMATORS = [*FROM_MOMENTS, bl.RidgeCV, bl.LassoCV, bl.ElasticNetCV, bl.LMS]
posix = pytest.mark.skipif(os.name != "posix", reason="POSIX links and permissions")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


@pytest.fixture
def again(path):
    def round_trip(obj):
        bl.save(obj, path)
        written, loaded = path.read_bytes(), bl.load(path)
        assert type(loaded) is type(obj)
        bl.save(loaded, path)
        assert path.read_bytes() == written
        return loaded

    return round_trip


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_comes_back_and_carries_on_bit_for_bit(again, kind):
    obj = MAKERS[kind]()
    loaded = again(obj)
    for _ in range(2):
        mine, theirs = results(loaded), results(obj)
        # A learner's variances are a cache, which is recomputed.
        close(mine.pop("variances", 1), theirs.pop("variances", 1), 1e-12)
        np.testing.assert_equal(mine, theirs)
        loaded, obj = carried_on(loaded), carried_on(obj)


def test_the_kinds_cover_every_class():
    """A kind brings its saved fixtures, the fuzzing, and the tests of threads and forks."""
    public = {own for own in map(vars(bl).get, bl.__all__) if isinstance(own, type)}
    saveable = {cls for cls in public if issubclass(cls, Stored)}
    assert {type(obj) for obj in objects().values()} == saveable == set(Stored._classes.values())


@pytest.mark.parametrize("precise", [False, True])
def test_empty_moments(again, rng, precise):
    X, y = linear_data(rng)
    for empty in bl.Moments(precise), bl.Moments(precise).update(X[:0], y[:0]):
        loaded = again(empty)
        assert repr(loaded) == repr(empty)
        np.testing.assert_array_equal(loaded.update(X, y).scatter, empty.update(X, y).scatter)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_estimators_unfitted_and_fitted_on_arrays(again, rng, cls):
    X, y = linear_data(rng, noise=3)
    loaded = again(cls(fit_intercept=False))
    assert loaded.get_params() == cls(fit_intercept=False).get_params()
    assert not hasattr(loaded, "coef_")
    np.testing.assert_array_equal(again(loaded.fit(X, y)).predict(X), loaded.predict(X))


@pytest.mark.parametrize("cls", FROM_MOMENTS)
def test_an_unsolved_fit_keeps_the_parameters_that_it_had(again, rng, cls):
    X, y = linear_data(rng)
    model = cls().partial_fit(X, y).set_params(fit_intercept=False)
    loaded = again(model)
    assert loaded.intercept_ == model.intercept_ != 0
    assert loaded.fit_intercept is False


@pytest.mark.parametrize("cut", [0, 1, 3, 40, 150])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_features": 5, "fit_intercept": False},
        {"half_life": 30},
        {"window": 25},
        {"alpha": np.arange(5.0), "prior_mean": 1.0, "window": 25},
        {"prior_precision": np.eye(5) + 0.2, "noise_variance": 0.3, "half_life": 10},
        {"method": "sherman-morrison"},
        {"method": "sherman-morrison", "alpha": 1.0, "half_life": 30},
    ],
)
def test_a_stream_resumes_as_if_it_had_never_stopped(again, rng, options, cut):
    X, y = linear_data(rng)
    whole = bl.OnlineRegression(**options).run(X, y, coefs=True)
    online = bl.OnlineRegression(**options)
    online.run(X[:cut], y[:cut])
    rest = again(online).run(X[cut:], y[cut:], coefs=True)
    for name in ("mean", "std", "dof", "coef", "intercept"):
        np.testing.assert_array_equal(getattr(rest, name), getattr(whole, name)[cut:])


def test_what_was_started_from_a_posterior(again, rng):
    X, y = linear_data(rng)
    posterior = again(bl.BayesianRegression().fit(X[:50], y[:50]).posterior_)
    online = bl.OnlineRegression.from_posterior(posterior, half_life=40)
    np.testing.assert_array_equal(again(online).run(X, y).std, online.run(X, y).std)
    learner = bl.ActiveLearner.from_posterior(posterior, X.astype(np.float32))
    pending = learner.ask(3)
    loaded = again(learner)
    np.testing.assert_array_equal(loaded.pending_, pending)
    np.testing.assert_array_equal(loaded.ask(20), learner.ask(20))


@pytest.mark.parametrize(
    "value",
    [
        np.float32(0.1),
        np.float64(0.1),
        np.int8(3),
        np.bool_(True),
        2**70,
        -0.0,
        float("inf"),
        float("nan"),
        "$text\udc80",
        range(1, 10, 2),
        (1, [2.0, (np.float16(3),)], None),
        np.array(2.0),
        np.arange(6, dtype=np.uint16)[::-2],
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
    ],
    ids=ascii,
)
def test_parameters_keep_their_types(again, value):
    loaded = again(bl.Ridge(value)).alpha
    assert (type(loaded), repr(loaded)) == (type(value), repr(value))


def test_a_series_and_foreign_byte_order_come_back_as_plain_arrays(path):
    for value in pd.Series([1.0, 2.0], index=["a", "b"]), np.array([1.0, 2.0], dtype=">f8"):
        bl.save(bl.Lasso(penalty_factor=value), path)
        assert repr(bl.load(path).penalty_factor) == "array([1., 2.])"


def test_the_file_is_an_npz_with_strict_json(path):
    bl.save(MAKERS["posterior-deficient"](), path)
    assert os.listdir(path.parent) == ["saved"]
    with np.load(path, allow_pickle=False) as file:
        assert {file[name].dtype.kind for name in file} == set("fiu")
        text = file["manifest"].tobytes()
    manifest = json.loads(text, parse_constant=pytest.fail)
    assert (manifest["format"], manifest["version"]) == ("bayeslin", FORMAT_VERSION)
    assert manifest["object"]["state"]["parts"][0]["log_evidence"] == {"$float": "-inf"}


def test_what_cannot_be_saved_is_refused_before_anything_is_written(path):
    class Ridge(bl.Ridge):
        pass

    endless = []
    endless.append(endless)
    for obj, words in [
        (bl.LassoCV(cv=KFold(3)), "parameter cv.*KFold"),
        (bl.Ridge(np.array([1j])), "parameter alpha.*dtype complex"),
        ({"a": [bl.Ridge(np.array([object()]))]}, "parameter alpha.*not object"),
        ([bl.Ridge(), 1.0], "but holds float"),
        (endless, "nested too deeply"),
        (bl.Ridge({"$array": "x"}), "parameter alpha.*dict"),
        (bl.Ridge(endless), "nested too deeply"),
        (Ridge(), "subclass"),
        (np.ones(3), "not ndarray"),
    ]:
        with pytest.raises(TypeError, match=f"{words}.*pickle"):
            bl.save(obj, path)
    assert os.listdir(path.parent) == []


def test_a_stream_can_be_saved_while_another_thread_feeds_it(path, rng):
    X, y = linear_data(rng, n=20_000)
    whole, online = bl.OnlineRegression(5).run(X, y), bl.OnlineRegression(5)
    feeder = threading.Thread(target=lambda: list(map(online.update, X[:-1], y[:-1])))
    feeder.start()
    for _ in range(10):
        bl.save(online, path)
        loaded = bl.load(path)
        row = int(loaded.n_samples_)
        assert loaded.update(X[row], y[row]) == pytest.approx(
            (whole.mean[row], whole.std[row]), 1e-9
        )
    feeder.join()


@pytest.mark.parametrize("step", ["numpy.lib.format.write_array", "os.fsync", "os.replace"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "disk full"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_no_litter(path, monkeypatch, step, error):
    def fail(*args, **kwargs):
        raise error

    bl.save(bl.Ridge(1.0), path)
    with monkeypatch.context() as patch:
        patch.setattr(step, fail)
        with pytest.raises(type(error)):
            bl.save(bl.Ridge(2.0), path)
    assert bl.load(path).alpha == 1.0
    assert os.listdir(path.parent) == ["saved"]


@posix
def test_links_are_followed_and_permissions_kept(path):
    plain, link = path.with_name("plain"), path.with_name("link")
    plain.touch()
    link.symlink_to(path)
    bl.save(bl.Ridge(1.0), link)
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    with atomic_path(link) as temporary:
        assert stat.S_IMODE(os.stat(temporary).st_mode) == 0o600
    bl.save(bl.Ridge(2.0), link)
    assert link.is_symlink()
    assert (bl.load(path).alpha, stat.S_IMODE(path.stat().st_mode)) == (2.0, 0o640)


@posix
def test_a_path_that_cannot_be_a_file_is_named(path):
    with pytest.raises(FileNotFoundError, match="saved/model"):
        bl.save(bl.Ridge(), path / "model")
    with pytest.raises(FileNotFoundError, match="saved"):
        bl.load(path)
    with pytest.raises(IsADirectoryError):
        bl.save(bl.Ridge(), path.parent)
    os.mkfifo(path)
    with pytest.raises(ValueError, match="a device or a pipe"):
        bl.save(bl.Ridge(), path)
    assert path.is_fifo()


def test_foreign_and_newer_files(path):
    bl.save(bl.Ridge(), path)
    manifest, arrays = taken_apart(path)
    for changed, words in [
        (manifest | {"version": FORMAT_VERSION + 1, "object": 0}, "newer bayeslin.*upgrade"),
        (manifest | {"version": "1"}, "not a format version"),
        (manifest | {"format": "other"}, "not from bayeslin.save"),
        (manifest | {"object": {"$class": "Popen", "state": {}}}, "holds a 'Popen'"),
        (manifest | {"object": {"$class": "Ridge", "state": {}}}, "'params' is missing"),
        (manifest | {"object": [1]}, "damaged"),
        (manifest | {"object": json.loads("[" * 100 + "]" * 100)}, "nested too deeply"),
        ("[" * 100_000, "damaged"),
    ]:
        put_together(path, changed, arrays)
        with pytest.raises(ValueError, match=f"cannot load .*saved.*{words}"):
            bl.load(path)
    np.savez(other := io.BytesIO(), coef=np.ones(3))
    for content in other.getvalue(), pickle.dumps(bl.Ridge()), b"a,b\n1,2\n":
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"not .*from bayeslin\.save"):
            bl.load(path)


def test_an_array_of_objects_is_never_unpickled(path):
    bl.save(bl.Ridge(np.ones(1)), path)
    put_together(path, taken_apart(path)[0], {"params.alpha": np.array([print])})
    with pytest.raises(ValueError, match="not an array of numbers"):
        bl.load(path)


def declare_length(path, manifest, length):
    put_together(path, manifest, {})
    with zipfile.ZipFile(path, "a") as archive, archive.open("params.alpha.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (length,)}
        np.lib.format.write_array_header_1_0(member, header)


@pytest.mark.parametrize("how", ["header", "directory", "compression", "repetition", "range"])
def test_an_enormous_array_is_refused_before_it_is_allocated(path, how):
    bl.save(bl.Ridge(np.ones(10_000)), path)
    manifest, arrays = taken_apart(path)
    params = manifest["object"]["state"]["params"]
    if how in ("header", "directory"):
        declare_length(path, manifest, 10**8)
    if how == "directory":
        content = bytearray(path.read_bytes())
        sizes = content.rindex(b"PK\x01\x02") + 20
        struct.pack_into("<II", content, sizes, *[128 + 8 * 10**8] * 2)
        path.write_bytes(content)
    elif how == "compression":
        put_together(path, manifest, {})
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
            np.save(zeros := io.BytesIO(), np.zeros(10**6))
            archive.writestr("params.alpha.npy", zeros.getvalue())
    elif how != "header":
        params["alpha"] = {"$range": [0, 10**15, 1]} if how == "range" else [params["alpha"]] * 500
        put_together(path, manifest, arrays)
    words = {"compression": "compressed", "repetition": "missing", "range": "memory"}
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=words.get(how, "claims")):
            bl.load(path)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


def test_a_streams_options_cannot_declare_a_large_stream(path):
    bl.save(bl.OnlineRegression(2, prior_mean=[0.0, 1.0]), path)
    put_together(
        path, taken_apart(path)[0], taken_apart(path)[1] | {"options.prior_mean": [0] * 9999}
    )
    with pytest.raises(ValueError, match="the stream's prior"):
        bl.load(path)
    bl.save(bl.OnlineRegression(window=5), path)
    manifest, arrays = taken_apart(path)
    manifest["object"]["state"]["options"]["window"] = 10**15
    put_together(path, manifest, arrays)
    unstarted = bl.load(path)
    with pytest.raises(ValueError, match="memory"):
        unstarted.update([1.0], 1.0)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("lms", "largest_energy", [[1.0]]),
        ("lasso-cv", "alpha", [np.nan]),
        ("ridge-cv", "mse_path", [1.0]),
    ],
)
def test_a_fits_details_are_checked(path, kind, name, value):
    bl.save(MAKERS[kind](), path)
    manifest, arrays = taken_apart(path)
    put_together(path, manifest, arrays | {f"fitted.result.details.{name}": value})
    with pytest.raises(ValueError, match=f"{name} is inconsistent"):
        bl.load(path)


def test_only_a_categorical_has_levels(path):
    bl.save(MAKERS["stream"](), path)
    manifest, arrays = taken_apart(path)
    manifest["object"]["state"]["encoding"]["columns"][0]["levels"] = ["a", "b"]
    put_together(path, manifest, arrays)
    with pytest.raises(ValueError, match="a column is inconsistent"):
        bl.load(path)


def test_the_parameters_of_an_unsolved_fit_are_checked(path):
    bl.save(MAKERS["ridge-unsolved"](), path)
    manifest, arrays = taken_apart(path)
    manifest["object"]["state"]["fitted"]["unsolved_params"]["fit_intercept"] = ""
    put_together(path, manifest, arrays)
    with pytest.raises(ValueError, match=r"damaged.*fit_intercept"):
        bl.load(path)


def test_the_docs_name_every_field(path):
    page = (SAVED.parents[1] / "FORMAT.md").read_text(encoding="utf-8")

    def fields(node):
        if isinstance(node, dict):
            yield from node
            node = [item for key, item in node.items() if not key.endswith("params")]
        for item in node if isinstance(node, list) else ():
            yield from fields(item)

    for obj in objects().values():
        bl.save(obj, path)
        names = set(fields(taken_apart(path)[0]))
        assert {
            name for name in names if f"`{name}`" not in page and f'"{name}"' not in page
        } == set()


@pytest.mark.parametrize(
    "file", sorted(SAVED.glob("*/*.[np]*")), ids=lambda file: f"{file.parent.name}/{file.name}"
)
def test_files_of_every_format_open_whole(file):
    if file.suffix == ".pickle" and np.lib.NumpyVersion(np.__version__) < "2.0.0":
        pytest.skip("numpy 1 cannot open the pickles of numpy 2")
    obj = bl.load(file) if file.suffix == ".npz" else pickle.loads(file.read_bytes())
    expected = json.loads(file.with_name("expected.json").read_text())[file.stem]
    for stage in ("loaded", "carried_on"):
        found = results(obj)
        for name, value in expected[stage].items():
            close(found[name], value)
        if file.parent.name in ("format-1", "format-2") and type(obj) is bl.BayesianRegression:
            learned = "evidence" if obj.prior_precision is None else obj.prior_precision
            obj.set_params(prior_precision=learned)  # as those releases learned it
        obj = carried_on(obj)


def test_this_format_has_fixtures_which_are_not_overwritten_by_accident(tmp_path):
    folder = f"format-{FORMAT_VERSION}"
    names = {f"{kind}.{suffix}" for kind in KINDS for suffix in ("npz", "pickle")}
    assert names <= set(os.listdir(SAVED / folder))
    (tmp_path / folder).mkdir()
    command = [sys.executable, WRITER, "--folder", tmp_path]
    assert "--overwrite" in subprocess.run(command, capture_output=True, text=True).stderr
    assert os.listdir(tmp_path / folder) == []
