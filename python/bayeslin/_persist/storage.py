"""Saved files: an object's state as a JSON manifest and arrays. See FORMAT.md."""

import datetime
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.config import VERSION
from bayeslin._base.labelled import LabelledArray, apart
from bayeslin._persist.atomic import atomic_path, naming_errors
from bayeslin._persist.state import FORMAT_VERSION, Stored, readable_version, require_intact

_MAX_DEPTH = 32  # far beyond any state of ours, and far below Python's limit on recursion
_RANGE_COPIES = 8  # a range becomes Python integers, and then arrays


class _Arrays(dict[str, NDArray[Any]]):
    """The arrays that are to be saved, by name."""

    has_rows = False  # rows of data can be recovered from them


def save(obj: object, path: "str | os.PathLike[str]") -> None:
    """Save moments, a posterior, an estimator, a stream or a learner, as one .npz file.

    The file holds no pickle, and every later release opens it. The write is atomic: after a
    failure, whatever was at ``path`` is still there. If rows of your data can be recovered from
    the file, as from a stream's window, only its owner may read it.

    Parameters
    ----------
    obj : Moments, Posterior, estimator, OnlineRegression or ActiveLearner
        Or a dict or list of those, nested if need be, whose keys are text, numbers, dates or tuples
        of them. Attributes that you attached to an object are not saved.
    path : str or path
        Used as it is, with no suffix added.

    Raises
    ------
    TypeError
        For a subclass, or a parameter such as a splitter object. ``pickle`` takes those.

    Examples
    --------
    >>> bl.save(bl.LeastSquares().fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]), "model.npz")
    >>> bl.load("model.npz").predict([[3.0]]).round(6)
    array([7.])
    """
    import json

    from bayeslin._persist.npz import write_arrays

    arrays = _Arrays()
    manifest = {
        "format": "bayeslin",
        "version": FORMAT_VERSION,
        "written_by": VERSION,
        "object": _encode_whole(obj, (), arrays),
    }
    text = json.dumps(manifest, allow_nan=False, separators=(",", ":")).encode()
    with atomic_path(path, private=arrays.has_rows) as temporary:
        write_arrays(temporary, {"manifest": np.frombuffer(text, dtype=np.uint8), **arrays})


def _encode_whole(obj: object, place: tuple[str, ...], arrays: _Arrays) -> Any:
    """Encode one of our objects, or a collection. Its entries are placed by number, not by key."""
    if isinstance(obj, Stored) or len(place) > _MAX_DEPTH:
        return _encode(obj, place, arrays)
    if not isinstance(obj, dict | list | tuple):
        raise TypeError(
            "obj must be moments, a posterior, an estimator, a stream or a learner from bayeslin, "
            f"or a dict or list of them, {'but holds' if place else 'not'} {type(obj).__name__}. "
            "pickle takes other objects"
        )
    entries = obj.values() if isinstance(obj, dict) else obj
    items = [_encode_whole(item, (*place, str(j)), arrays) for j, item in enumerate(entries)]
    if isinstance(obj, dict):
        return {"$mapping": _encode(list(obj), (*place, "keys"), arrays), "values": items}
    return items if isinstance(obj, list) else {"$tuple": items}


def _is_whole(obj: object) -> bool:
    if isinstance(obj, dict | list | tuple):
        return all(map(_is_whole, obj.values() if isinstance(obj, dict) else obj))
    return isinstance(obj, Stored)


def _encode(value: Any, place: tuple[str, ...], arrays: _Arrays) -> Any:
    """Return `value` as JSON. Its arrays go into `arrays`, named by their `place` in the state."""
    from bayeslin._persist.npz import can_hold

    def inner(key: object, item: object) -> Any:
        return _encode(item, (*place, str(key)), arrays)

    def refusal(reason: str) -> TypeError:
        names = [part for part in place if not part.isdigit()]
        what = f"the parameter {names[1]}" if names[:1] == ["params"] else "this object"
        return TypeError(f"cannot save {what}: {reason}. Use pickle, which takes it")

    if len(place) > _MAX_DEPTH:
        raise refusal("it is nested too deeply")
    if isinstance(value, Stored):
        name = type(value).__name__
        if Stored._classes.get(name) is not type(value):
            raise refusal(f"{name} is a subclass, and a saved file holds no code")
        with value._lock:
            arrays.has_rows = arrays.has_rows or value._holds_rows()
            return {"$class": name, "state": _encode(value._state(), place, arrays)}
    if value is None or isinstance(value, str) or type(value) in (bool, int):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, dict) and all(isinstance(k, str) and k.isidentifier() for k in value):
        return {key: inner(key, item) for key, item in value.items()}
    if isinstance(value, datetime.date):
        return {"$time" if isinstance(value, datetime.datetime) else "$date": value.isoformat()}
    if hasattr(value, "__array__") and (array := np.asarray(value)).dtype.kind in "OUM":
        are_times = array.dtype.kind == "M"
        return _encode((array.astype("M8[us]") if are_times else array).tolist(), place, arrays)
    values, axes = apart(value)
    if isinstance(value, Mapping) and not any(isinstance(item, str) for item in values):
        return {"$mapping": axes[0], "values": _encode(values, place, arrays)}
    if axes and not isinstance(value, Mapping):
        return _encode(np.asarray(values), place, arrays) | {"labels": axes}
    if isinstance(value, list | tuple):
        items = [inner(j, item) for j, item in enumerate(value)]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, range):
        return {"$range": [value.start, value.stop, value.step]}
    if not hasattr(value, "__array__"):
        raise refusal(
            f"a saved file holds only numbers, text and arrays, not {type(value).__name__}"
        )
    array = np.asarray(value)
    if not can_hold(array.dtype):
        raise refusal(f"a saved file holds no array of dtype {array.dtype}")
    arrays[name := ".".join(place)] = array
    return {"$scalar" if isinstance(value, np.generic) else "$array": name}


def load(path: "str | os.PathLike[str]") -> Any:
    """Open a file that `save` wrote, in this release or an earlier one.

    It runs no code from the file. A stream or a learner carries on as if it had never stopped.

    Parameters
    ----------
    path : str or path
        The file to open.

    Returns
    -------
    What was saved

    Raises
    ------
    ValueError
        If the file is truncated, damaged, not from `save`, or in a newer format.

    Examples
    --------
    >>> bl.save(bl.Moments().update([[0.0], [1.0]], [1.0, 3.0]), "monday.npz")
    >>> bl.load("monday.npz").update([[2.0]], [5.0]).n_rows
    3
    """
    import json

    from bayeslin._persist.npz import Reader

    name = os.fsdecode(path)
    with naming_errors(name), open(name, "rb") as file, _blaming_the_file(name):
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise _Unreadable("it is not a file from bayeslin.save, which writes .npz files")
        reader = Reader(file)
        has_manifest = "manifest" in reader.untaken
        manifest = json.loads(reader.take("manifest").tobytes()) if has_manifest else None
        if not isinstance(manifest, dict) or manifest.get("format") != "bayeslin":
            raise _Unreadable("it has no bayeslin manifest, so it is not from bayeslin.save")
        try:
            version = readable_version(manifest["version"])
        except ValueError as error:
            raise _Unreadable(error) from None
        obj = _decode(manifest["object"], reader.take, version, 0)
        require_intact(_is_whole(obj), "the manifest")
        return obj


class _Unreadable(ValueError):
    """The file may be whole, but it is not one for this release."""


@contextmanager
def _blaming_the_file(name: str) -> Iterator[None]:
    """Damage can surface as almost any error, from zipfile, json or a state of the wrong layout."""
    try:
        yield
    except _Unreadable as error:
        raise ValueError(f"cannot load {name!r}: {error}") from None
    except (OSError, MemoryError) as error:
        if not isinstance(error, ValueError):
            raise
        raise ValueError(f"cannot load {name!r}: {error}") from error
    except Exception as error:
        detail = str(error).removeprefix("the saved state is damaged: ") or type(error).__name__
        if isinstance(error, KeyError):
            detail = f"the field {detail} is missing"
        raise ValueError(f"cannot load {name!r}: it is truncated or damaged ({detail})") from error


def _decode(node: Any, take: Callable[[str], NDArray[Any]], version: int, depth: int) -> Any:
    def inner(item: object) -> Any:
        return _decode(item, take, version, depth + 1)

    # An object's state is a level of its own here, unlike in `_encode`.
    if depth > 2 * _MAX_DEPTH:
        raise ValueError("its manifest is nested too deeply")
    match node:
        case {"$class": str(name), "state": dict(state)}:
            if name not in Stored._classes:
                raise _Unreadable(f"it holds a {name!r}, which this release does not have")
            cls = Stored._classes[name]
            obj = cls.__new__(cls)
            obj._restore(cls._upgraded(inner(state), version))
            return obj
        case {"$array": str(name), "labels": list(axes)}:
            array = take(name)
            for axis, labels in enumerate(axes):
                fits = labels is None or array.shape[axis : axis + 1] == (len(labels),)
                is_plain = all(isinstance(label, str | int) for label in labels or ())
                require_intact(fits and is_plain, "the list of labels")
            return LabelledArray(array, axes)
        case {"$mapping": list(keys), "values": list(items)}:
            return dict(zip(map(inner, keys), map(inner, items), strict=True))
        case {"$array": str(name)}:
            return take(name)
        case {"$scalar": str(name)}:
            return take(name).reshape(())[()]
        case {"$float": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"$date": str(text)}:
            return datetime.date.fromisoformat(text)
        case {"$time": str(text)}:
            return datetime.datetime.fromisoformat(text)
        case {"$tuple": list(items)}:
            return tuple(map(inner, items))
        case {"$range": [int(start), int(stop), int(step)]}:
            _core.require_memory(len(values := range(start, stop, step)), 1, _RANGE_COPIES)
            return values
        case dict():
            require_intact(all(key.isidentifier() for key in node), "the manifest")
            return {key: inner(item) for key, item in node.items()}
        case list():
            return list(map(inner, node))
    return node
