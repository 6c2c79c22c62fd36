"""The files that paths, folders and globs stand for."""

import errno
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

_NOTES = {".md", ".rst", ".json", ".yaml", ".yml", ".crc", ".log", ".pdf", ".html", ".npz", ".png"}


class File(NamedTuple):
    path: str
    size: int
    keys: dict[str, str]  # from folders named key=value


def find_files(sources: Sequence[Any]) -> list[File]:
    found = [
        pair for source in sources for pair in _expand(os.path.expanduser(os.fsdecode(source)))
    ]
    folders = {os.path.dirname(os.path.abspath(path)) for path, _ in found}
    # Keys also count from the folder that the paths share, so a shell's expansion keeps them.
    shares = len(sources) > 1 and len({Path(folder).drive for folder in folders}) == 1
    shared = os.path.commonpath(list(folders)) if shares else None
    return [
        File(path, os.path.getsize(path), _keys(path, shared or root) | _keys(path, root))
        for path, root in found
    ]


def _expand(source: str) -> list[tuple[str, str]]:
    """Each file that `source` stands for, and the folder in which the search began."""
    if os.path.isdir(source):
        root, found = source, _walk(source)
    elif os.path.exists(source):
        root, found = os.path.dirname(source), [source]
    elif "://" in source:
        raise ValueError(f"{source} is not a local path. Pass a pyarrow dataset for remote files")
    else:
        root, found = os.path.dirname(re.split(r"[*?[]", source)[0]), []
        for match in sorted(glob.glob(source, recursive=True)):
            if os.path.isdir(match):
                found += _walk(match)
            elif not any(map(_is_hidden, _parts(match, root))):
                found.append(match)
    if not found:
        problem = "No data files in" if os.path.isdir(source) else "No such file"
        raise FileNotFoundError(errno.ENOENT, problem, source)
    return [(path, root) for path in dict.fromkeys(found)]


def _walk(root: str) -> list[str]:
    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    for folder, folders, names in os.walk(root, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        found += [Path(folder, name) for name in names if not _is_hidden(name)]
    return sorted(str(path) for path in found if not _is_note(path))


def _parts(path: str, root: str) -> tuple[str, ...]:
    return Path(os.path.relpath(path, root or ".")).parts


def _keys(path: str, root: str) -> dict[str, str]:
    pairs = [folder.split("=", 1) for folder in _parts(path, root)[:-1] if "=" in folder]
    return {unquote(key): unquote(value) for key, value in pairs}


def _is_hidden(name: str) -> bool:
    """Markers such as _SUCCESS, checksums, and the lock files of spreadsheets."""
    is_key = name.startswith("_") and "=" in name
    return not is_key and name.startswith((".", "_", "~$"))


def _is_note(path: Path) -> bool:
    return path.suffix.lower() in _NOTES or path.stem.upper() in ("README", "LICENSE")
