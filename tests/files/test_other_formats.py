"""A workbook, JSON Lines and a database cursor give the answer of the same table as a frame."""

import datetime
import gzip
import json
import sqlite3
import zipfile
from contextlib import closing

import pandas as pd
import pytest
import xlsxwriter
from helpers import close

import bayeslin as bl
from bayeslin._io import lines, row_blocks

NAMES = ["day", "town", "area", "ok", "rent"]
ROWS = [
    [datetime.datetime(2024, 1, 15), "Köln", 1045.5, True, 910],
    [datetime.datetime(2024, 2, 3, 6), "Köln", 60.125, False, 1010],
    [datetime.datetime(2024, 3, 20), "York", 80, True, 1620.5],
    [datetime.datetime(2024, 4, 25), "York", 1.234, True, 700],
    [datetime.datetime(2024, 5, 2), "York", 52.7, False, 850],
]


def changed(row, column, value):
    rows = [list(each) for each in ROWS]
    rows[row][NAMES.index(column)] = value
    return rows


def is_the_table(source, **options):
    moments, expected = bl.scan(source, "rent", **options), bl.scan(frame(), "rent")
    assert (moments.n_rows, moments.n_features) == (5, 5)
    close(moments.mean, expected.mean, 1e-12)
    close(moments.scatter, expected.scatter, 1e-9)


def frame():
    return pd.DataFrame(ROWS, columns=NAMES)


@pytest.fixture
def calamine():
    pytest.importorskip("python_calamine")


@pytest.fixture
def workbook(tmp_path, calamine):
    def workbook(*sheets, at=(0, 0), edit=lambda sheets: None):
        path = str(tmp_path / "a.xlsx")
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
            for rows in sheets:
                sheet = book.add_worksheet()
                for i, row in enumerate(rows):
                    sheet.write_row(at[0] + i, at[1], row)
            edit(book.worksheets())
        return path

    return workbook


SHEETS = {
    "plain": [NAMES, *ROWS],
    "title": [["Rents"], ["Exported", 2024], [], NAMES, *ROWS],
    "group names": [["where", "", "what"], NAMES, *ROWS],
    "blank rows": [NAMES, ROWS[0], [], [" "], *ROWS[1:]],
    "padded names": [[f" {name} " for name in NAMES], *ROWS],
    "unnamed index": [["", *NAMES], *([i, *row] for i, row in enumerate(ROWS))],
    "a note at the side": [NAMES, [*ROWS[0], "", "check"], *ROWS[1:]],
    "a number as text": [NAMES, *changed(0, "area", "1,045.5")],
    "a date as text": [NAMES, *changed(2, "day", "20/03/2024")],
    "a boolean as text": [NAMES, *changed(0, "ok", "TRUE")],
    "a padded level": [NAMES, *changed(2, "town", "York ")],
}


@pytest.mark.parametrize("variant", SHEETS)
def test_a_sheet_as_people_lay_it_out(workbook, variant):
    is_the_table(workbook(SHEETS[variant]))
    is_the_table(workbook(SHEETS[variant], at=(3, 2)))


def test_the_numbers_of_a_sheet_do_not_depend_on_the_decimal_mark(workbook):
    is_the_table(workbook(SHEETS["plain"]), decimal=",")
    is_the_table(workbook([NAMES, *changed(0, "area", "1.045,5")]), decimal=",")


def test_merged_cells_and_formulas(workbook):
    def edit(sheets):
        sheets[0].merge_range(3, 1, 5, 1, "York")
        sheets[0].write_formula(1, 4, "=900+10", value=910)

    is_the_table(workbook(SHEETS["plain"], edit=edit))


def test_the_sheet_that_has_the_columns_is_read(workbook):
    other = [NAMES, *changed(0, "rent", 1)]
    is_the_table(workbook([["Notes"], ["None yet"]], [], SHEETS["plain"]))
    is_the_table(workbook(SHEETS["plain"], other, edit=lambda sheets: sheets[1].hide()))
    path = workbook(other, SHEETS["plain"])
    with pytest.raises(ValueError, match=r"'Sheet1', 'Sheet2'\. Choose one with sheet"):
        bl.scan(path, "rent")
    is_the_table(path, sheet="Sheet2")
    with pytest.raises(ValueError, match="no sheet 'Data'"):
        bl.scan(path, "rent", sheet="Data")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([NAMES, ["", "", "m²", "", "EUR"], *ROWS], "'m²' at row 2, .* a row of units"),
        ([NAMES, *ROWS, ["", "Sum", 1239.559, "", 5090.5]], "at row 7 that holds the totals"),
        ([NAMES, *changed(3, "area", "ca. 50")], "'ca. 50' at row 5, column 'area'"),
        ([NAMES, *changed(3, "area", None)], "missing value at row 5, column 'area'"),
        ([NAMES, *changed(3, "day", 45407)], "'45407' at row 5, column 'day', among dates"),
        ([[1, 2], [3, 4]], "numbers at row 1"),
        ([], "has no header"),
    ],
)
def test_a_fault_in_a_sheet_is_placed(workbook, rows, message):
    with pytest.raises(ValueError, match=rf"a\.xlsx .*{message}"):
        bl.scan(workbook(rows), "rent")


def test_an_error_in_a_sheet_is_a_missing_value(workbook):
    path = workbook(
        SHEETS["plain"], edit=lambda s: s[0].write_formula(1, 2, "=1/0", None, "#DIV/0!")
    )
    assert bl.scan(path, "rent", missing="drop").n_dropped == 1


def test_a_file_that_is_no_workbook(put, calamine):
    with pytest.raises(ValueError, match=r"a\.xlsx cannot be read as a workbook"):
        bl.scan(put("a.xlsx"), "y")


def as_json(rows, **style):
    return "".join(
        json.dumps(dict(zip(NAMES, row, strict=True)), default=str, **style) + "\n" for row in rows
    )


JSON_LINES = {
    "plain": as_json(ROWS),
    "pandas": frame().to_json(orient="records", lines=True, date_format="iso"),
    "not escaped": as_json(ROWS, ensure_ascii=False, separators=(",", ":")),
    "byte-order mark": as_json(ROWS).encode("utf-8-sig"),
    "crlf and blank lines": "\n" + as_json(ROWS).replace("\n", "\r\n\r\n"),
    "no last newline": as_json(ROWS)[:-1],
    "keys in another order": as_json(ROWS[:2]) + as_json(ROWS[2:], sort_keys=True),
    "numbers as text": as_json([[str(cell) for cell in row] for row in ROWS]),
    "one number as text": as_json(changed(1, "area", "60.125")),
}


@pytest.mark.parametrize("variant", JSON_LINES)
def test_json_lines_as_programs_write_them(put, monkeypatch, variant):
    is_the_table(put("a.jsonl", JSON_LINES[variant]))
    monkeypatch.setattr(lines, "HEAD_BYTES", 50)
    monkeypatch.setattr(lines, "PASSAGE_BYTES", 150)
    is_the_table(put("a.json", JSON_LINES[variant]))


def test_compressed_json_lines_in_a_folder(put, tmp_path):
    put("part-0.json.gz", gzip.compress(as_json(ROWS[:2]).encode()))
    put("part-1.json", as_json(ROWS[2:]))
    is_the_table(tmp_path)


@pytest.mark.parametrize("gap", ['"x":null,', '"x":NaN,', '"x":"",', '"x":"NA",', ""])
def test_a_gap_in_json_lines(put, gap):
    path = put("a.jsonl", f'{{{gap}"y":0}}\n{{"x":1,"y":2}}\n{{"x":4,"y":3}}\n')
    moments = bl.scan(path, "y", missing="drop")
    assert (moments.n_dropped, moments.mean[0]) == (1, 2.5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"x":1,"y":2}\n\n{"x":2,"y"', "no whole JSON object at line 3"),
        ('// rents\n{"x":1,"y":2}\n', "no whole JSON object at line 1"),
        ('[{"x":1,"y":2}]', r"at line 1 \(it holds a list\). JSON Lines has one object on each"),
        ('{\n "x": 1,\n "y": 2\n}\n', "JSON Lines has one object on each line"),
        ('{"x":1,"y":2}\n{"x":{"a":1},"y":2}\n', "has a dict at line 2, column 'x'"),
        ('{"x":1.5,"y":2}\n{"x":"1O.5","y":2}\n', r"'1O\.5' at line 2, column 'x'"),
    ],
)
def test_a_fault_in_json_lines_is_placed(put, content, message):
    with pytest.raises(ValueError, match=rf"a\.jsonl .*{message}"):
        bl.scan(put("a.jsonl", content), "y")


def test_a_key_that_first_appears_late(put, monkeypatch):
    monkeypatch.setattr(lines, "HEAD_BYTES", 50)
    path = put("a.jsonl", '{"y":1}\n' * 30 + '{"x":1,"y":2}\n{"x":4,"y":2}\n')
    moments = bl.scan(path, "y", features=["x"], missing="drop")
    assert (moments.n_dropped, moments.mean[0]) == (30, 2.5)
    with pytest.raises(ValueError, match="no column 'z'"):
        bl.scan(path, "y", features=["z"])


def test_a_nested_value_that_is_not_used_does_no_harm(put):
    path = put("a.jsonl", '{"x":1,"y":2,"z":[1]}\n{"x":2,"y":2,"z":"a"}\n')
    assert bl.scan(path, "y", features=["x"]).n_rows == 2


@pytest.mark.parametrize("row_factory", [None, sqlite3.Row])
def test_a_database_cursor(monkeypatch, row_factory):
    monkeypatch.setattr(row_blocks, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(row_blocks, "_FEWEST_ROWS", 16)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = row_factory
        connection.execute(f"create table rents ({', '.join(NAMES)})")
        rows = [[str(row[0]), *row[1:]] for row in ROWS]
        connection.executemany("insert into rents values (?, ?, ?, ?, ?)", rows)
        is_the_table(connection.execute("select * from rents"))
        gappy = connection.execute("select nullif(area, 80) as area, rent from rents")
        with pytest.raises(ValueError, match="missing value at row 2, column 'area'"):
            bl.scan(gappy, "rent")
        with pytest.raises(ValueError, match="Execute a query"):
            bl.scan(connection.cursor(), "rent")


def test_an_open_document_sheet(tmp_path, calamine):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p>'
        return f'<table:table-cell office:value-type="float" office:value="{value}">'

    rows = "".join(
        "<table:table-row>"
        + "".join(f"{cell(value)}</table:table-cell>" for value in row)
        + "</table:table-row>"
        for row in [("x", "y"), (1, 3), (2, 5), (4, 9)]
    )
    sheet = f'<table:table table:name="a">{rows}</table:table>'
    with zipfile.ZipFile(path := tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f"<office:spreadsheet>{sheet}</office:spreadsheet>")
    assert bl.LeastSquares().fit_source(path, "y").coef_ == pytest.approx([2])
