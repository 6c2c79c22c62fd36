"""The files that paths, folders and globs stand for, and the order in which they are read."""

import errno
import glob
import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from bayeslin._base.errors import import_extra
from bayeslin._columns.schema import as_number

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
COLUMNAR = (".parquet", ".parq", ".pq", ".arrow", ".arrows", ".feather", ".ipc")
# A folder may also hold notes, models, backups and unfinished copies.
_NO_TABLE = re.compile(
    r"(?i)^(readme|license)(\.|$)|[~#]$|\.(md|rst|json|ya?ml|crc|log|pdf|html|npz|png|py|ipynb|db|ini"
    r"|identifier|bak\d*|backup|old|orig|te?mp|swp|part|crdownload|inprogress|_copying_)(\.(gz|\d+))?$"
)
# Spark and spreadsheets leave these beside a table, and a shell's * passes them on by name.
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
    """Return the files of `sources` in order. One that several of them lead to comes once."""
    paths = [os.path.expanduser(os.fsdecode(source)) for source in sources]
    paths = [path for path in paths if not is_leftover(path)] or paths
    # A shell sorts 10 before 2, either by code point or by letters and digits alone.
    if paths in (sorted(paths), sorted(paths, key=lambda path: re.sub(r"[\W_]", "", path.lower()))):
        paths.sort(key=_numeric_order)
    for path in paths:
        if (original := _NO_TABLE.sub("", path)) != path and original in paths:
            raise ValueError(f"{path} seems a backup of {original}. Name only one of them")
    found = [pair for path in paths for pair in _expand(path)]
    if len(found) > 1 or found[0][0] not in paths:
        _refuse_versioned_table(found)
    folders = {os.path.dirname(os.path.abspath(path)) for path, _ in found}
    # Keys also count from the folder that the paths share, so a shell's expansion keeps them.
    shares = len(paths) > 1 and len({Path(folder).drive for folder in folders}) == 1
    shared = os.path.commonpath(list(folders)) if shares else None
    files: dict[object, File] = {}
    for path, root in found:
        file = File(path, os.stat(path), _keys(path, shared) | _keys(path, root))
        # A store may link one file into several partitions, where it stands for different rows.
        partition = tuple(part for part in Path(os.path.abspath(path)).parent.parts if "=" in part)
        files.setdefault((file.stat.st_dev, file.stat.st_ino or path, partition), file)
    # Writers leave an empty file for an empty partition.
    filled = [file for file in files.values() if file.size or not os.path.isfile(file.path)]
    return filled or list(files.values())[:1]


def is_leftover(path: Any) -> bool:
    file = Path(os.fsdecode(path))
    return bool(_LEFTOVER.match(file.name)) or "_temporary" in file.parts


def _numeric_order(path: str) -> list[list[Any]]:
    def key(name: str) -> list[Any]:
        before, _, value = name.partition("=")
        if (number := as_number(value)) is not None:
            return [before + "=", number]
        return [int(part) if j % 2 else part for j, part in enumerate(re.split(r"(\d+)", name))]

    return [key(name) for name in Path(path).parts]


def _expand(source: str) -> list[tuple[str, str]]:
    """Return each file that `source` stands for, and the folder in which the search began."""
    if os.path.isdir(source):
        root, pattern, matches = source, "", [source]
    elif os.path.exists(source):
        return [(source, os.path.dirname(source))]
    elif "://" in source:
        raise ValueError(f"{source} is not a local path. Pass a pyarrow dataset for remote files")
    else:
        root, pattern = os.path.dirname(re.split(r"[*?[]", source)[0]), source
        matches = glob.glob(source, recursive=True)
    spelt_out = [part for part in Path(pattern).parts if _is_hidden(part)]

    def is_visible(path: str) -> bool:
        hidden = filter(_is_hidden, _parts(path, root))
        return all(any(fnmatch(name, part) for part in spelt_out) for name in hidden)

    found = {path for match in matches for path in _files_under(match) if is_visible(path)}
    if not found:
        lack = "No data files in" if os.path.isdir(source) else "No such file"
        raise FileNotFoundError(errno.ENOENT, lack, source)
    tables = [path for path in found if not _NO_TABLE.search(Path(path).name)] or found
    return [(path, root) for path in sorted(sorted(tables), key=_numeric_order)]


def _files_under(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    fs = import_extra("pyarrow.fs", "io")
    listed = fs.LocalFileSystem().get_file_info(
        fs.FileSelector(os.path.abspath(path), recursive=True)
    )
    files = (each.path for each in listed if each.type != fs.FileType.Directory)
    return [str(Path(path, os.path.relpath(file, path))) for file in files]


def _refuse_versioned_table(found: Iterable[tuple[str, str]]) -> None:
    seen = set()
    for path, root in found:
        top = Path(os.path.abspath(root))
        for folder in Path(os.path.abspath(path)).parents:
            if folder in seen:
                break
            seen.add(folder)
            for log, kind in _TABLE_LOGS.items():
                if any(folder.glob(log)):
                    raise ValueError(
                        f"{folder} holds a table in {kind} format, whose files may include rows "
                        "that were removed or replaced. Scan it as an Arrow dataset, such as "
                        "DeltaTable(path).to_pyarrow_dataset()"
                    )
            if not ("=" in folder.name or folder.name == "data" or top in folder.parents):
                break


def _parts(path: str, root: str) -> tuple[str, ...]:
    return Path(os.path.relpath(path, root or ".")).parts


def _keys(path: str, root: str | None) -> dict[str, str]:
    if root is None or "=" not in os.path.abspath(path):
        return {}
    pairs = [folder.split("=", 1) for folder in _parts(path, root)[:-1] if "=" in folder]
    return {unquote(key): unquote(value) for key, value in pairs}


def _is_hidden(name: str) -> bool:
    is_key = name.startswith("_") and "=" in name
    return not is_key and name.startswith((".", "_", "~$"))
