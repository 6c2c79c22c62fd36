"""A saved stream holds no rows that it can do without, and a file that holds rows is private."""

import os
import pickle
import stat
from datetime import timedelta

import numpy as np
import pytest
from saved_objects import taken_apart

import bayeslin as bl

pytestmark = pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")

N = 300
HOUR = timedelta(hours=1)
TIMES = np.datetime64("2030-01-01") + np.arange(N) * np.timedelta64(1, "h")
NEED_NO_ROWS = [
    {},
    {"alpha": 2.0},
    {"fit_intercept": False},
    {"half_life": 50},
    {"half_life": 50 * HOUR},
    {"half_life": "auto"},
    {"half_life": 50, "noise_variance": 1.0, "intercept_prior": (0.0, 1.0)},
]
NEED_ROWS = [
    {"window": 20},
    {"window": 20 * HOUR},
    {"drift": "auto"},
    {"drift": 0.1, "noise_variance": 1.0},
    {"method": "sherman-morrison"},
]
WRAPPERS = {"stream": lambda one: one, "bank": bl.OnlinePerGroup, "conformal": bl.OnlineConformal}


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def rows(rng):
    return rng.normal(size=(N, 4))


def feed(model, rows, first, end, **options):
    if isinstance(model, bl.OnlinePerGroup):
        options["groups"] = np.arange(first, end) % 2
    return model.run(rows[first:end, :3], rows[first:end, 3], time=TIMES[first:end], **options)


def rows_in(data, rows):
    """Return the numbers of the rows that have any value among these bytes."""
    return [i for i, row in enumerate(rows) if any(value.tobytes() in data for value in row)]


def permissions(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("options", NEED_NO_ROWS + NEED_ROWS, ids=str)
def test_rows_are_absent_or_private_and_saving_changes_no_bit(options, wrap, rows, tmp_path):
    model, unsaved = (wrap(bl.OnlineRegression(**options)) for _ in range(2))
    feed(model, rows, 0, 200)
    bl.save(model, path := tmp_path / "saved")
    if options in NEED_ROWS:
        assert permissions(path) == 0o600
    else:
        assert permissions(path) == 0o644
        assert rows_in(path.read_bytes() + pickle.dumps(model), rows) == []
        manifest, arrays = taken_apart(path)
        assert not any(repr(value) in str(manifest) for value in rows.ravel().tolist())
        assert not any(array.any() for name, array in arrays.items() if name.endswith("sines")) or (
            wrap is bl.OnlinePerGroup  # whose arrays hold the sizes too
        )
    expected = feed(unsaved, rows, 0, N).mean[200:]
    for resumed in (bl.load(path), pickle.loads(pickle.dumps(model)), model):
        np.testing.assert_array_equal(feed(resumed, rows, 200, N).mean, expected)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize(("options", "end"), [({}, 12), ({"alpha": 1.0}, 1), ({"alpha": 1.0}, 4)])
def test_the_first_few_rows_are_private(options, end, wrap, rows, tmp_path):
    model = wrap(bl.OnlineRegression(**options))
    bl.save(model, path := tmp_path / "saved")
    assert permissions(path) == 0o644
    feed(model, rows, 0, end)
    bl.save({"nested": [model]}, path)
    assert permissions(path) == 0o600


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_late_label_is_held_only_until_it_is_learned(wrap, rows, tmp_path):
    model = wrap(bl.OnlineRegression())
    feed(model, rows, 0, 100, delay=5 * HOUR)
    bl.save(model, waiting := tmp_path / "waiting")
    assert permissions(waiting) == 0o600
    assert min(rows_in(waiting.read_bytes(), rows)) >= 93
    feed(model, rows, 100, 110)
    bl.save(model, learned := tmp_path / "learned")
    assert (permissions(learned), rows_in(learned.read_bytes(), rows)) == (0o644, [])


@pytest.mark.parametrize(("end", "expected"), [(1, 0o600), (100, 0o644)])
def test_the_posterior_of_a_few_rows_is_private(end, expected, rows, tmp_path):
    feed(model := bl.OnlineRegression(), rows, 0, end)
    bl.save(model.posterior_, path := tmp_path / "saved")
    assert permissions(path) == expected


def test_rows_that_have_left_a_window_are_not_saved(rows):
    model = bl.OnlineRegression(window=100 * HOUR)
    feed(model, rows, 0, 100)
    feed(model, rows, 190, 195)
    assert rows_in(pickle.dumps(model), rows) == [*range(95, 100), *range(190, 195)]


def test_a_private_file_is_never_readable_while_it_is_written(rows, tmp_path, monkeypatch):
    model, seen = bl.OnlineRegression(window=20), []
    feed(model, rows, 0, 50)
    monkeypatch.setattr(os, "fsync", lambda _: seen.extend(map(permissions, tmp_path.iterdir())))
    bl.save(model, tmp_path / "saved")
    assert set(seen) == {0o600}
