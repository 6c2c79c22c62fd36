"""The files that paths, folders and globs stand for."""

import errno
import glob
import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

_NOTES = {".md", ".rst", ".json", ".yaml", ".yml", ".crc", ".log", ".pdf", ".html", ".npz", ".png"}
# What editors keep, and what copying has not finished.
BACKUP = re.compile(
    r"(?i)(\.~\d+)?~$|^#.*#$|\.(csv|tsv|parquet|gz|zip)\.(part|partial|bk)$"
    r"|\.(bak\d*|backup|old|orig|te?mp|swp|save|crdownload|inprogress|_COPYING_)(\.gz)?$"
)
# What Spark and its like leave beside their output. A shell's * passes these on by name.
_LEFTOVER = re.compile(
    r"_(temporary|SUCCESS|(common_|spark_)?metadata|(started|committed)_\d+)$|~\$|\..*\.crc$"
)
# These tables keep the files of earlier versions, and only their logs tell which are current.
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


class File(NamedTuple):
    path: str
    stat: os.stat_result
    keys: dict[str, str]  # from folders named key=value

    @property
    def size(self) -> int:
        return self.stat.st_size


def find_files(sources: Sequence[Any]) -> list[File]:
    """In the order of `sources`, which may overlap."""
    paths = [os.path.expanduser(os.fsdecode(source)) for source in sources]
    for path in paths:
        if os.path.basename(path) in _TABLE_LOGS and (problem := versioned_table([path])):
            raise ValueError(problem)  # a shell's * has listed the log with the files
    paths = [path for path in paths if not is_leftover(path)] or paths
    found = [pair for path in paths for pair in _expand(path)]
    folders = {os.path.dirname(os.path.abspath(path)) for path, _ in found}
    # Keys also count from the folder that the paths share, so a shell's expansion keeps them.
    shares = len(paths) > 1 and len({Path(folder).drive for folder in folders}) == 1
    shared = os.path.commonpath(list(folders)) if shares else None
    return [
        File(path, os.stat(path), _keys(path, shared) | _keys(path, root)) for path, root in found
    ]


def is_leftover(path: Any) -> bool:
    file = Path(os.fsdecode(path))
    return bool(_LEFTOVER.match(file.name)) or "_temporary" in file.parts


def _expand(source: str) -> list[tuple[str, str]]:
    """Each file that `source` stands for, and the folder in which the search began."""
    if os.path.isdir(source):
        root, found = source, _walk(source)
    elif os.path.exists(source):
        return [(source, os.path.dirname(source))]
    elif "://" in source:
        raise ValueError(f"{source} is not a local path. Pass a pyarrow dataset for remote files")
    else:
        root = os.path.dirname(re.split(r"[*?[]", source)[0])
        found = _glob(source, root)
    if not found:
        lack = "No data files in" if os.path.isdir(source) else "No such file"
        raise FileNotFoundError(errno.ENOENT, lack, source)
    if problem := versioned_table(found, root):
        raise ValueError(problem)
    return [(path, root) for path in found]


def _glob(pattern: str, root: str) -> list[str]:
    """What a folder would pass over is matched only by a pattern that spells it out."""
    spelt = [part for part in Path(pattern).parts if _is_hidden(part)]
    found, passed_over = [], []
    for match in sorted(glob.glob(pattern, recursive=True)):
        hidden = filter(_is_hidden, _parts(match, root))
        if all(any(fnmatch(name, part) for part in spelt) for name in hidden):
            if os.path.isdir(match):
                found += _walk(match)
            elif _is_data(match) or _is_asked_for(match, pattern):
                found.append(match)
            else:
                passed_over.append(match)
    return found or passed_over


def _is_asked_for(path: str, pattern: str) -> bool:
    suffix = Path(path).suffix
    return not _is_data(pattern) or (bool(suffix) and suffix in Path(pattern).name)


def _walk(root: str) -> list[str]:
    def fail(error: OSError) -> None:
        raise error

    found: list[str] = []
    for folder, folders, names in os.walk(root, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if not (_is_hidden(name) or _loops(folder, name))]
        found += [str(Path(folder, name)) for name in names if not _is_hidden(name)]
    return sorted(filter(_is_data, found))


def _loops(folder: str, name: str) -> bool:
    path = Path(folder, name).absolute()
    return path.is_symlink() and any(map(path.samefile, path.parents))


def versioned_table(paths: Iterable[str], root: str | None = None) -> str | None:
    """What is wrong with reading `paths` as they lie, if they belong to a table with a log."""
    top, seen = root is not None and Path(os.path.abspath(root)), set()
    for path in paths:
        for folder in Path(os.path.abspath(path)).parents:
            if folder in seen:
                break
            seen.add(folder)
            for log, kind in _TABLE_LOGS.items():
                if any(folder.glob(log)):
                    how = "DeltaTable(path).to_pyarrow_dataset()" * (kind == "Delta")
                    return (
                        f"{folder} holds a table in {kind} format, whose files may include rows "
                        f"that were removed or replaced. Scan it as an Arrow dataset, from "
                        f"{how or f'a library that reads {kind}'}"
                    )
            if not ("=" in folder.name or folder.name == "data" or top in folder.parents):
                break
    return None


def _parts(path: str, root: str) -> tuple[str, ...]:
    return Path(os.path.relpath(path, root or ".")).parts


def _keys(path: str, root: str | None) -> dict[str, str]:
    if root is None or "=" not in os.path.abspath(path):
        return {}
    pairs = [folder.split("=", 1) for folder in _parts(path, root)[:-1] if "=" in folder]
    return {unquote(key): unquote(value) for key, value in pairs}


def _is_hidden(name: str) -> bool:
    """Markers such as _SUCCESS, checksums, and the lock files of spreadsheets."""
    is_key = name.startswith("_") and "=" in name
    return not is_key and name.startswith((".", "_", "~$"))


def _is_data(path: str) -> bool:
    file = Path(path)
    is_note = file.suffix.lower() in _NOTES or file.stem.upper() in ("README", "LICENSE")
    is_note |= file.name.endswith(("Thumbs.db", "desktop.ini", ":Zone.Identifier"))  # from Windows
    return not (is_note or BACKUP.search(file.name))
