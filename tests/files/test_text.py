"""Text files as people save them give the clean file's answer, or an error that says why not."""

import datetime
import random
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import close

import bayeslin as bl
from bayeslin._io import lines

CLEAN = "x,town,y\n1.5,Köln,2\n-2,Bath,3.25\n1250.5,Köln,5\n4,Bath,7\n"
ROWS = np.array([[1.5, 0, 1, 2], [-2, 1, 0, 3.25], [1250.5, 0, 1, 5], [4, 1, 0, 7]])
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def scan(tmp_path):
    def scan(content, target="y", **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return bl.scan(path, target, **options)

    return scan


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(lines, "HEAD_BYTES", 200)
    monkeypatch.setattr(lines, "PASSAGE_BYTES", 300)


def column(cells, delimiter=";"):
    return "".join(f"{cell}{delimiter}{i or 'y'}\n" for i, cell in enumerate(["x", *cells]))


def names(moments):
    return bl.Ridge().fit_moments(moments).coef_names_.tolist()


def holds(moments, values):
    close(moments.mean[0], np.mean(values), 1e-13)
    close(moments.scatter[0, 0], np.var(values) * len(values), 1e-9)


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "thousands by points": GERMAN.replace("1250", "1.250"),
    "thousands by spaces": GERMAN.replace("1250", "1\u202f250"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "blank rows": "\n" + CLEAN.replace("\n", '\n\n,,\n  \n"","",""\n'),
    "title": "Rents, by town\nExported,2024,\n\n" + CLEAN,
    "padded title": "Rents;;\ny;;\n;;\n" + GERMAN,
    "a row of dashes": CLEAN.replace("y\n", "y\n-,,-\n"),
    "comments": "# from a, b, y\n# in March\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "padded cells": CLEAN.replace(",", " ,  ").replace("\n", " \n"),
    "padded quotes": CLEAN.replace(",Bath", ', "Bath" ').replace(",y", ', "y"'),
    "spare delimiters": CLEAN.replace("\n", ",,\n"),
    "spare delimiters on rows": CLEAN.replace("\n", ",\n").replace("y,", "y"),
    "spare delimiter on header": CLEAN.replace("y", "y,"),
    "unnamed index": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.split())),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_equal_the_clean_file(scan, variant):
    moments = scan(VARIANTS[variant])
    assert names(moments) == ["x", "town=Bath", "town=Köln"]
    close(moments.mean, ROWS.mean(axis=0))
    close(moments.scatter, 3 * np.cov(ROWS.T))


def days(*when):
    return (datetime.datetime(*when) - datetime.datetime(1970, 1, 1)) / datetime.timedelta(1)


APRIL = [days(2025, 4, 3), days(2025, 4, 13)]


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["TRUE", "false", " True"], {}, [1, 0, 1]),
        (["1e3", "+2", ".5", "\u22124"], {}, [1000, 2, 0.5, -4]),
        (["$1,200.50", "($3)", "-$4"], {}, [1200.5, -3, -4]),
        (["1,5 €", "2 €"], {}, [1.5, 2]),
        (["5%", "12.5 %"], {}, [0.05, 0.125]),
        (["1,234", "5"], {"decimal": ","}, [1.234, 5]),
        (["1,234", "5"], {"decimal": "."}, [1234, 5]),
        (["1.234", "0.125"], {}, [1.234, 0.125]),
        (["1.234", "1.234.567"], {}, [1234, 1234567]),
        (["2025-04-03", "2025-04-13"], {}, APRIL),
        (["2025-04-03T02:00+02:00", "2025-04-12 19:00:00.000000000-0500"], {}, APRIL),
        (["2025-04-03", "2025-04-13T00:00:00Z"], {}, APRIL),
        (["03/04/2025", "13/04/2025"], {}, APRIL),
        (["4/3/2025", "4/13/2025 6:00 PM"], {}, [APRIL[0], APRIL[1] + 0.75]),
        (["3.4.2025", "13.4.2025"], {}, APRIL),
        (["3-Apr-25", "13-Apr-25"], {}, APRIL),
        (["April 3, 2025", "April 13, 2025"], {}, APRIL),
        (["03/04/25", "04/04/25"], {"date_format": "%d/%m/%y"}, [APRIL[0], APRIL[0] + 1]),
        (["20250403", "20250413"], {"date_format": "%Y%m%d"}, APRIL),
        (["1", "NA", " n/a ", "", "NULL", "-", "#N/A", "nan", "None", "3"], {}, [1, 3]),
        (["1", "-999.0", "gone", "3"], {"missing_values": ["-999", "gone"]}, [1, 3]),
    ],
)
def test_cells(scan, cells, options, values):
    moments = scan(column(cells), missing="drop", **options)
    holds(moments, values)
    assert moments.n_dropped == len(cells) - len(values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (column(["1,234", "5"]), "'1,234' at line 2, column 'x', where .* Set decimal"),
        (column(["5", "1.234"]), r"'1\.234' at line 3, column 'x', where .* Set decimal"),
        (column(['"1,234"', "5"], ","), "Set decimal"),
        (column(["1.5", "2.5", "3,5"]), "'3,5' at line 4, .* set decimal"),
        (
            column(["03/04/2025", "05/04/2025"]),
            "'03/04/2025' at line 2.* date_format to '%d/%m/%Y'",
        ),
        (column(["2025-02-27", "2025-02-30", "2025-03-01"]), "'2025-02-30' at line 3"),
        (column(["13/04/2025", "14/04/2025", "04/15/2025"]), "'04/15/2025' at line 4"),
        (column(["1O.5", "2.5"]), r"'1O\.5' at line 2, column 'x', among numbers"),
        (column(["true", "flase", "true"]), "'flase' at line 3"),
        (column(["$1", "€2"]), "'€2' at line 3"),
        (column(["1%", "2"]), "'2' at line 3"),
        (column(["1", "inf"]), "has inf at line 3, column 'x'"),
        (column(["US", "NA"]), "missing value 'NA' at line 3, column 'x'.* missing_values"),
        ("Title\n\n" + CLEAN + "\n,,\n5,Bath,n0\n", "'n0' at line 10, column 'y'"),
        (CLEAN.replace("Bath", '"Ba\nth"') + "5,Bath,\n", "missing value at line 8, column 'y'"),
        (
            CLEAN + "5,Bath,UK,3\n" + "1,Bath,2\n",
            "4 cells at line 6, but its header at line 1 has 3",
        ),
        (CLEAN + "5,Ba", "2 cells at line 6.* cut short"),
        (CLEAN + '5,"Bath,1\n6,Bath,2\n', "quote at line 6 that is never closed"),
        ("x,x,y\n1,2,3\n", "two columns named 'x'"),
        ("Title\nx,Y\n1,2\n", "no column 'y'. Did you mean 'Y'"),
        ("town,y\na,1\nb,3\nTotal,4\n\n", "a row at line 4 that holds the totals"),
        (column(["", "", ""]), "line 2, column 'x', and in the 2 rows after it"),
        ("x,town,y\nm,,EUR\n1,a,2\n2,b,3\n", "'m' at line 2, column 'x', .* a row of units"),
        ("x,y\n(kg),[1000 t]\n1,2\n", r"'\(kg\)' at line 2, column 'x', .* a row of units"),
        ("1,2\n3,4\n", "numbers at line 1, where a header should"),
        ("", "has no header"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "is not UTF-8 text"),
        (CLEAN.encode("utf-16")[:-1], "Set encoding"),
    ],
)
def test_errors_name_the_place_and_the_cure(scan, content, message):
    with pytest.raises(ValueError, match=rf"data\.csv .*{message}"):
        scan(content)


def test_an_empty_column_that_drops_every_row_is_named(put):
    with pytest.raises(ValueError, match=r"all 2 have a missing value\. Leave column 'notes' out"):
        bl.Ridge().fit_source(put("a.csv", "x,notes,y\n0,,1\n1,,3\n"), "y", missing="drop")


def test_options_override_the_guesses(scan):
    assert names(scan(column(["US", "NA"]), missing_values=[])) == ["x=NA", "x=US"]
    assert names(scan(column(["да"]).encode("cp1251"), encoding="cp1251")) == ["x=да"]
    holds(scan(column([1, 5], " "), delimiter=" "), [1, 5])
    holds(scan("x,y\n0,0\nx,y\n1,2\n5,2\n", skip_rows=2), [1, 5])
    holds(scan("x,z,z,y\n1,0,0,2\n5,0,0,2\n", features=["x"]), [1, 5])


def test_one_column_with_decimal_commas(put):
    close(bl.fit("y ~ 1", put("a.csv", "y\n1,5\n2,5\n5\n")).intercept_, 3)


@pytest.mark.parametrize("keys", [[True, False], [1.0, 3.0], ["007", "07"], [7, 2**60]])
def test_the_keys_of_a_file_match_those_of_its_frame(put, keys):
    frame = pd.DataFrame({"g": keys * 3, "x": [0, 1, 2, 4, 5, 9], "y": [1, 7, 2, 3, 5, 4]})
    model = bl.PerGroup(bl.Ridge()).fit_source(put("a.csv", frame.to_csv()), "y", groups="g")
    expected = bl.PerGroup(bl.Ridge()).fit(frame[["g", "x"]], frame["y"], groups="g")
    close(model.predict(frame), expected.predict(frame))


def test_levels_in_a_file_match_integers_in_a_frame(scan):
    model = bl.LeastSquares().fit_moments(scan(column(["3", "10.0"]), categorical=["x"]))
    close(model.predict(pd.DataFrame({"x": [10, 3]})), [2, 1])


@pytest.mark.usefixtures("small_chunks")
class TestLateSurprises:
    @pytest.mark.parametrize(("cell", "delimiter"), [("2.5", ","), ("2,5", ";"), ("2.5", ";")])
    def test_integers_then_a_fraction(self, scan, cell, delimiter):
        holds(scan(column([*range(300), cell], delimiter)), [*range(300), 2.5])

    def test_a_column_that_starts_empty(self, scan):
        holds(scan(column([""] * 300 + ["1", "4"]), missing="drop"), [1, 4])
        assert names(scan(column(["NA"] * 300 + ["b", "a"]), missing="drop")) == ["x=a", "x=b"]

    def test_numbers_after_a_long_run_of_dashes(self, scan):
        content = column(["-"] * 300 + ["1", "4"])
        with pytest.raises(ValueError, match=r"'1' at line 302.* held only '-'.* missing_values"):
            scan(content, missing="drop")
        holds(scan(content, missing="drop", missing_values=["-"]), [1, 4])

    def test_a_late_accent_in_windows_1252(self, scan):
        content = column(["a"] * 300 + ["é€"]).encode("cp1252")
        with pytest.raises(ValueError, match=r"not UTF-8 text: it has the bytes '\\xe9\\x80;301'"):
            scan(content)
        assert names(scan(content, encoding="cp1252")) == ["x=a", "x=é€"]

    @pytest.mark.parametrize("cell", ["1O.5", "1.234", "5%"])
    def test_a_late_fault(self, scan, cell):
        content = "Title\n\n" + column([*range(300), cell]).replace("\n", "\r\n\r\n")
        with pytest.raises(ValueError, match=f"'{cell}' at line 605, column 'x'"):
            scan(content)

    @pytest.mark.parametrize("stray", ["b", '5" disk'])
    def test_quoted_newlines_across_chunks(self, scan, stray):
        content = column(['"a\n""x"";\nz"', stray] * 100)
        assert names(scan(content)) == sorted(['x=a\n"x";\nz', f"x={stray}"])
        with pytest.raises(ValueError, match="'oops' at line 402"):
            scan(content + "b;oops\n")


def test_a_fraction_after_400_000_integers(scan):
    assert scan("x,y\n" + "1,2\n" * 400_000 + "2.5,2\n").mean[0] == pytest.approx(
        400_002.5 / 400_001, rel=1e-12
    )


def test_an_archive_of_several_tables(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(name, CLEAN)
    with pytest.raises(ValueError, match="holds 2 files"):
        bl.scan(tmp_path / "a.zip", "y")


@pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")
def test_damaged_text_gives_a_result_or_a_value_error(scan, small_chunks):
    pick = random.Random(8)
    seeds = [text.encode() if isinstance(text, str) else text for text in VARIANTS.values()]
    seeds += [column(["13/04/2025", "2025-04-03"] * 30).encode(), column(range(90)).encode()]
    pieces = [*(bytes([byte]) for byte in b',;\t|"\r\n .-%$(e1y\0\xff'), b"NA", b'""', b"true"]
    outcomes = []
    for _ in range(300):
        content = bytearray(pick.choice(seeds))
        for _ in range(pick.randint(1, 4)):
            start = pick.randrange(len(content) + 1)
            content[start : start + pick.choice([0, 1, 1, 9])] = pick.choice([b"", *pieces])
        try:
            outcomes.append(scan(bytes(content), missing="drop").n_rows >= 0)
        except ValueError as error:
            outcomes.append(str(error))
    assert 30 < outcomes.count(True) < 270
    assert [text for text in outcomes if text is not True and "data.csv" not in text] == []


def test_a_header_that_spaces_separate_asks_for_the_delimiter(put):
    path = put("a.txt", "x y\n1 2\n3 4\n")
    with pytest.raises(ValueError, match="To split that, set delimiter"):
        bl.scan(path, "y")
    assert bl.scan(path, "y", delimiter=" ").n_rows == 2
