"""The files that are read are the table's: each once, whole, and no others."""

import gzip
import os
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import bayeslin as bl
from bayeslin._columns.text.notation import TextOptions
from bayeslin._io import lines, row_blocks
from bayeslin._io.request import Request
from bayeslin._io.sources import read_blocks

ROWS, OTHER_ROWS = "x,y\n0,1\n1,3\n2,5\n", "x,y\n7,0\n8,0\n"


def refused(words):
    return pytest.raises(ValueError, match=words)


@pytest.mark.parametrize(
    "name",
    [
        *["_temporary/0/part-1.csv", "_SUCCESS", "_committed_12", ".a.csv.crc", "~$a.csv"],
        *["a.csv~", "a.csv.~1~", "a.csv.bak", "a.BAK", "a.csv.orig", "a.csv.old", "#a.csv#"],
        *["b.csv.tmp", "b.csv.part", "b.csv._COPYING_", "Thumbs.db", "README.txt"],
        *["a.csv.bak.gz", "part-2.inprogress"],
        *[".ipynb_checkpoints/a-checkpoint.csv", "__MACOSX/a.csv"],
    ],
)
def test_leftovers_are_passed_over(put, tmp_path, name):
    path = put("out/a.csv")
    put(f"out/{name}", OTHER_ROWS)
    for pattern in ("out", "out/*", "out/**", "out/**/*", "o*", "*/*"):
        moments = bl.scan(tmp_path / pattern, "y")
        assert (moments.n_rows, moments.files) == (3, (path,)), pattern


def test_what_a_shell_expands(put, tmp_path):
    path = put("a.csv")
    put("_temporary/0/b.csv", OTHER_ROWS)
    put("_SUCCESS", "{}")
    for source in (sorted(tmp_path.iterdir()), tmp_path.iterdir(), tmp_path.rglob("*")):
        assert bl.scan(source, "y").files == (path,)
    with refused(r"a\.csv~ seems a backup"):
        bl.scan([put("a.csv~", OTHER_ROWS), path], "y")


def test_a_file_with_an_unknown_suffix_is_not_passed_over(put, tmp_path):
    paths = put("a.csv"), put("a.csv.2024-01-01", OTHER_ROWS), put("b.out", "x,y\n1,1\n")
    assert bl.scan(tmp_path, "y").files == paths


def test_a_leftover_is_read_when_it_is_asked_for(put, tmp_path):
    backup, hidden = put("a.csv.bak"), put("_temporary/b.csv")
    logs = put("c.log"), put("c.log.1", OTHER_ROWS)
    for source, files in [
        (backup, (backup,)),
        (tmp_path / "*.bak", (backup,)),
        (tmp_path / "a*", (backup,)),
        (tmp_path / "_temporary", (hidden,)),
        (tmp_path / "_temporary/*", (hidden,)),
        (tmp_path / "c.log*", logs),
    ]:
        assert bl.scan(source, "y").files == files


def test_a_file_is_read_once_however_it_is_reached(put, tmp_path):
    path = put("d/a.csv")
    os.link(path, tmp_path / "d/hard.csv")
    twice = [path, tmp_path / "d/../d/a.csv", tmp_path / "d", tmp_path / "d/*.csv"]
    for source in (tmp_path, twice):
        moments = bl.scan(source, "y")
        assert (moments.n_rows, moments.files) == (3, (path,))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.csv", ROWS),
        ("old/unrelated.tsv", "y\tx\r\n5\t2.0\r\n1\t0\r\n3\t1\r\n"),
        ("b.csv.gz", gzip.compress(ROWS.encode())),
        ("b.jsonl", '{"x":0,"y":1}\n{"x":1,"y":3}\n{"x":2,"y":5}\n'),
        ("b.parquet", pd.DataFrame({"x": [0, 1, 2], "y": [1, 3, 5]}).to_parquet()),
    ],
    ids=range(5),
)
def test_two_files_with_the_same_rows_are_refused(put, tmp_path, name, content):
    paths = [put("a.csv"), put("a2.csv", OTHER_ROWS), put(name, content)]
    for source in (tmp_path, iter(paths)):
        with refused(rf"a\.csv and .*{os.path.basename(name)} have the same rows"):
            bl.scan(source, "y")


def test_files_that_only_resemble_each_other_all_count(put, tmp_path):
    put("day=1/a.csv"), put("day=1/a - Copy.csv", "x,y\n0,3\n1,1\n2,5\n")
    (tmp_path / "day=2").mkdir()
    os.link(tmp_path / "day=1/a.csv", tmp_path / "day=2/a.csv")
    assert bl.scan(tmp_path, "y").n_rows == 9


@pytest.mark.parametrize("name", ["month={}/a.csv", "log-{}.csv", "{}/part.csv", "a.csv.{}"])
def test_numbered_files_are_read_in_numeric_order(put, tmp_path, name):
    paths = tuple(put(name.format(k), f"x,y\n{k},1\n") for k in (1, 2, 9, 10, 11, 100))
    for source in (tmp_path, tmp_path / name.format("*"), sorted(paths)):
        assert bl.scan(source, "y").files == paths
    assert bl.scan(paths[::-1], "y").files == paths[::-1]


@pytest.mark.parametrize(
    ("first", "second", "mean"),
    [
        ("1,5", "2.500", 1250.75),
        ("1.5", "2.500", 2),
        ("13/01/1970", "01/02/1970", 21.5),
        ("01/13/1970", "01/02/1970", 6.5),
        ("1,5", "2.5", 2),
        ("13/01/1970", "01/13/1970", None),
        ("1 kg", "2 lb", None),
        ("1", "one", None),
    ],
)
def test_what_one_file_settles_holds_for_the_next(put, tmp_path, first, second, mean):
    put("a.csv", f"x;y\n{first};1\n"), put("b.csv", f"x;y\n{second};2\n")
    if mean is None:
        with refused(rf"b\.csv has '{second}' at line 2"):
            bl.scan(tmp_path, "y")
    else:
        assert bl.scan(tmp_path, "y").mean[0] == mean


def test_once_files_differ_each_must_show_its_decimal_mark(put, tmp_path):
    for name, cell in [("a", "1,5"), ("b", "2.5"), ("c", "2.500")]:
        put(f"{name}.csv", f"x;y\n{cell};1\n")
    with refused(r"c\.csv has '2.500' at line 2, .* Set decimal"):
        bl.scan(tmp_path, "y")


def test_the_keys_of_folders_keep_their_zeros(put, tmp_path):
    put("agent=007/a.csv"), put("agent=07/a.csv")
    names = bl.Ridge().fit_moments(bl.scan(tmp_path, "y")).coef_names_
    assert names.tolist() == ["x", "agent=007", "agent=07"]


def test_a_generator_may_write_one_path_again(put):
    assert bl.scan((put("a.csv", f"x,y\n{i},1\n") for i in range(5)), "y").mean[0] == 2


def test_moments_keep_their_files(put, tmp_path):
    paths = put("a.csv"), put("b.csv", OTHER_ROWS)
    both = bl.scan(paths[0], "y") + bl.scan(paths[1], "y")
    bl.save(both, saved := tmp_path / "saved")
    for moments in (both, bl.load(saved), pickle.loads(pickle.dumps(both))):
        assert moments.files == paths
    assert sum(bl.scan_folds(paths, "y", 2)).files == paths
    assert bl.scan(pd.read_csv(paths[0]), "y").files == ()


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/1", "metadata/v1.metadata.json"])
def test_a_table_with_a_log_is_refused(put, tmp_path, log):
    paths = [put(f"lake/t/k={k}/part.csv") for k in (1, 2)]
    put(f"lake/t/{log}", "{}")
    for pattern in ("lake", "lake/t", "lake/t/*", "lake/t/k=1", "lake/**/*.csv"):
        with pytest.raises(ValueError, match=r"removed or replaced.* Arrow dataset"):
            bl.scan(tmp_path / pattern, "y")
    with refused("removed or replaced"):
        bl.scan(paths, "y")
    assert bl.scan(ds.dataset(paths[:1], format="csv"), "y").n_rows == 3


def test_a_delta_table_that_a_shell_expands(put, tmp_path):
    put("part.csv"), put("_delta_log/0.json", "{}")
    with pytest.raises(ValueError, match="DeltaTable"):
        bl.scan(sorted(tmp_path.iterdir()), "y")


@pytest.mark.parametrize("value", ["NA", "null", "None", "nan", "?", "-"])
def test_a_partition_is_missing_only_by_hives_name(put, tmp_path, value):
    quoted = value.replace("?", "%3F")
    for name in (quoted, "ZA", "__HIVE_DEFAULT_PARTITION__"):
        put(f"country={name}/a.csv")
    moments = bl.scan(tmp_path, "y", missing="drop")
    assert (moments.n_rows, moments.n_dropped) == (6, 3)
    assert f"country={value}" in bl.Ridge().fit_moments(moments).coef_names_
    assert bl.scan(tmp_path / "country=[!Z_]*", "y").n_rows == 3
    assert bl.scan(tmp_path, "y", missing="drop", missing_values=[value]).n_dropped == 6


@pytest.mark.parametrize("keep", [0, 0.5])
@pytest.mark.parametrize("name", ["a.parquet", "a.arrows", "a.feather", "a.csv", "a.csv.gz"])
def test_a_file_that_shrinks_during_the_scan(tmp_path, monkeypatch, rng, name, keep):
    monkeypatch.setattr(row_blocks, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(lines, "HEAD_BYTES", 4000)
    table, path = pa.table({"x": rng.random(9000), "y": rng.random(9000)}), tmp_path / name
    if name == "a.parquet":
        pq.write_table(table, path, row_group_size=900)
    elif "csv" in name:
        table.to_pandas().to_csv(path)
    else:
        with (pa.ipc.new_stream if "arrows" in name else pa.ipc.new_file)(path, table.schema) as w:
            w.write_table(table, 900)
    request = Request(["y"], takes_rest=True, kinds={}, text=TextOptions())
    with read_blocks(path, request, False) as blocks:
        next(blocks)
        os.truncate(path, int(keep * path.stat().st_size))
        with pytest.raises(ValueError, match=f"{name} changed during the scan"):
            list(blocks)


def test_a_file_that_is_emptied_before_its_turn(put, tmp_path):
    put("a.csv"), (later := put("b.csv"))
    request = Request(["y"], takes_rest=True, kinds={}, text=TextOptions())
    with read_blocks(tmp_path, request, False) as blocks:
        next(blocks)
        os.truncate(later, len("x,y\n0,1\n"))
        with pytest.raises(ValueError, match=r"b\.csv changed during the scan"):
            list(blocks)


@pytest.mark.parametrize("is_log", [False, True])
def test_only_a_log_may_grow_during_the_scan(put, is_log):
    request = Request(["y"], takes_rest=True, kinds={}, text=TextOptions(), is_log=is_log)
    path = put("a.csv", "x,y\n" + "0,1\n" * 100_000)
    with read_blocks([path, put("b.csv")], request, False) as blocks:
        n_rows = next(blocks).n_rows
        with open(request.files[0].replace("a.csv", "b.csv"), "a") as log:
            log.write("3,7\n")
        if is_log:
            assert n_rows + sum(block.n_rows for block in blocks) == 100_004
        else:
            with refused(r"b\.csv changed during the scan"):
                list(blocks)


def test_checksums_are_verified(put, tmp_path):
    x, path = np.arange(100.0), tmp_path / "a.parquet"
    plain = {"compression": None, "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table({"x": x, "y": -x}), path, write_page_checksum=True, **plain)
    assert bl.scan(path, "y").n_rows == 100
    path.write_bytes(path.read_bytes().replace(x[50:52].tobytes(), x[60:62].tobytes()))
    packed = gzip.compress(ROWS.encode(), compresslevel=0).replace(b"1,3", b"1,4")
    for damaged in (path, put("a.csv.gz", packed)):
        with pytest.raises(ValueError, match="is damaged"):
            bl.scan(damaged, "y")


def test_a_compressed_file_of_several_members(put):
    path = put("a.gz", gzip.compress(ROWS.encode()) + gzip.compress(b"3,7\n"))
    assert bl.scan(path, "y").n_rows == 4
