"""Released pickles load, and new ones name nothing that may move."""

import copy
import copyreg
import inspect
import io
import pickle
import sys
import zipfile

import cloudpickle
import numpy as np
import pytest
import saved_objects
from helpers import close, run_python
from write_released_pickles import SAVED, X, objects, raised

import bayeslin as bl
from bayeslin._persist import pickles

OBJECTS = objects()
needs_numpy_2 = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.0.0", reason="numpy 1 cannot open numpy 2's pickles"
)


def assert_alike(found, expected):
    assert type(found) is type(expected)
    if getattr(expected, "__name__", "") == "effects":
        assert_alike(found("size", X), expected("size", X))
    elif inspect.ismethod(expected) or hasattr(expected, "predict"):
        close(getattr(found, "predict", found)(X), getattr(expected, "predict", expected)(X))
    elif isinstance(expected, dict):  # the values depend on the release and the machine
        assert found.keys() == expected.keys()
    elif isinstance(expected, Exception):
        assert repr(found)[:12] == repr(expected)[:12]
    else:
        assert repr(found) == repr(expected)
        for name in ("coef", "stderr", "std", "alphas"):
            close(getattr(found, name, 0), getattr(expected, name, 0))
        assert list(getattr(found, "coef_names", ())) == list(getattr(expected, "coef_names", ()))


def released_pickles():
    for path in sorted(SAVED.glob("pickles-*.zip")):
        with zipfile.ZipFile(path) as archive:
            yield from ((path.name, member) for member in archive.namelist())


def test_this_release_has_a_pickle_of_each_kind():
    newest = f"pickles-{bl.__version__}.zip"
    assert {m.partition(".")[0] for name, m in released_pickles() if name == newest} == set(OBJECTS)


@needs_numpy_2
@pytest.mark.parametrize(("release", "member"), list(released_pickles()))
def test_a_released_pickle_loads(release, member):
    with zipfile.ZipFile(SAVED / release) as archive:
        found, expected = pickle.loads(archive.read(member)), OBJECTS[member.partition(".")[0]]
    if isinstance(expected, bl.Summary):  # today's table has more in it
        assert found.to_frame().index.tolist() == expected.names.tolist()
        for name in ("coef", "stderr", "lower", "upper"):
            close(found.to_frame()[name], getattr(expected, name))
        assert repr(found).splitlines()[0] == repr(expected).splitlines()[0]
        assert found.facts == pytest.approx({key: expected.facts[key] for key in found.facts}, 1e-5)
    else:
        assert_alike(found, expected)


def test_an_old_path_loads_before_the_package_is_imported():
    code = "import pickle; print(pickle.loads(b'cbayeslin.tables.encoding\\nEncoding\\n.'))"
    start = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {code!r}], check=True)"
    assert "FeatureSet" in run_python(start)


class StableNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("bayeslin.")
        return super().find_class(module, name)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol_works_and_names_only_the_package(protocol, monkeypatch):
    for cls in pickles._names:  # importing distributed has tblib take over every exception
        monkeypatch.setitem(copyreg.dispatch_table, cls, pickles._reduce)

    def again(obj):
        return StableNamesOnly(io.BytesIO(pickle.dumps(obj, protocol))).load()

    for obj in OBJECTS.values():
        assert_alike(again(obj), obj)
    for obj in saved_objects.objects().values():
        found, expected = (saved_objects.carried_on(each) for each in (again(obj), obj))
        close(*(next(iter(saved_objects.results(each).values())) for each in (found, expected)))
    error = raised(lambda: bl.scan(X.assign(size=np.nan, y=1), "y"))
    assert str(again(error)) == str(error)


class Mine(bl.Ridge):
    pass


@pytest.mark.parametrize("protocol", [0, 1, 2])
def test_a_subclass_takes_the_old_protocols_too(protocol):
    model = Mine().fit(X, X["size"])
    assert_alike(pickle.loads(pickle.dumps(model, protocol)), model)


@pytest.mark.parametrize(
    "copier", [copy.copy, copy.deepcopy, lambda obj: pickle.loads(cloudpickle.dumps(obj))]
)
def test_copies(copier):
    for obj in OBJECTS.values():
        assert_alike(copier(obj), obj)


@pytest.mark.parametrize("name", [name for name in bl.__all__ if name != "__version__"])
def test_the_source_of_a_public_name_is_found(name):
    item = getattr(bl, name)
    assert f"{'class' if inspect.isclass(item) else 'def'} {name}" in inspect.getsource(item)
    assert getattr(sys.modules[item.__module__], name) is item
