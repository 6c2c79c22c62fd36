"""A state is migrated only from the formats before the change."""

import pickle

import pytest
from helpers import close, linear_data
from saved_objects import put_together, taken_apart

import bayeslin as bl
from bayeslin._persist import state, storage
from bayeslin._persist.migrations import MIGRATIONS, added
from bayeslin._persist.state import FORMAT_VERSION

NEXT = FORMAT_VERSION + 1


@pytest.fixture
def next_release(monkeypatch):
    for module in (state, storage):
        monkeypatch.setattr(module, "FORMAT_VERSION", NEXT + 1)


def test_an_old_file_takes_the_default_and_a_new_one_must_have_the_field(
    tmp_path, monkeypatch, next_release
):
    monkeypatch.setitem(MIGRATIONS, "Moments", {NEXT: added(n_dropped=7)})
    bl.save(bl.Moments(), path := tmp_path / "saved")
    manifest, arrays = taken_apart(path)
    fields = manifest["object"]["state"]

    def load(version):
        put_together(path, manifest | {"version": version}, arrays)
        return bl.load(path)

    assert load(FORMAT_VERSION).n_dropped == 0
    del fields["n_dropped"]
    assert load(FORMAT_VERSION).n_dropped == 7
    with pytest.raises(ValueError, match=r"damaged.*'n_dropped' is missing"):
        load(NEXT)
    del fields["precise"]
    with pytest.raises(ValueError, match=r"damaged.*'precise' is missing"):
        load(FORMAT_VERSION)


def test_pickles_migrate_format_by_format_and_base_classes_first(request, monkeypatch):
    old, steps = [pickle.dumps(cls()) for cls in (bl.LeastSquares, bl.Ridge)], []

    def noting(word):
        return lambda fields: steps.append(word) or fields

    def steps_in(pickled):
        steps.clear()
        pickle.loads(pickled)
        return steps

    request.getfixturevalue("next_release")
    of_base = {NEXT + 1: noting("base, later"), NEXT: noting("base")}
    monkeypatch.setitem(MIGRATIONS, "_Estimator", of_base)
    monkeypatch.setitem(MIGRATIONS, "Ridge", {NEXT: noting("derived")})
    assert steps_in(old[0]) == ["base", "base, later"]
    assert steps_in(old[1]) == ["base", "derived", "base, later"]
    assert steps_in(pickle.dumps(bl.Ridge())) == []


def test_a_field_is_added_inside_a_part_that_is_there():
    migrate = added("fitted", groups=None)
    assert migrate({"fitted": {"rows": 3}}) == {"fitted": {"rows": 3, "groups": None}}
    assert migrate({"fitted": None}) == {"fitted": None}


def test_an_argument_that_an_old_file_lacks_takes_its_default(tmp_path, rng):
    X, y = linear_data(rng)
    bl.save(bl.Ridge().partial_fit(X, y).set_params(alpha=50.0), path := tmp_path / "saved")
    manifest, arrays = taken_apart(path)
    fields = manifest["object"]["state"]
    del fields["params"]["fit_intercept"], fields["fitted"]["unsolved_params"]["alpha"]
    put_together(path, manifest, arrays)
    loaded = bl.load(path)
    assert loaded.fit_intercept is True
    close(loaded.coef_, bl.Ridge().fit(X, y).coef_)
