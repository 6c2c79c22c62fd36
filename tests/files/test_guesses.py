"""What text leaves open is settled by a rule that the user is told of."""

import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import close

import bayeslin as bl
from bayeslin._cli.commands import main
from bayeslin._io import layout, records


@pytest.fixture
def scan(tmp_path):
    def scan(cells, encode="utf-8", **options):
        text = "x\ty\n" + "".join(f"{cell}\t{i}\n" for i, cell in enumerate(cells))
        (path := tmp_path / "a.tsv").write_bytes(text.encode(encode))
        return bl.scan(path, "y", **options)

    return scan


def warns(words):
    return pytest.warns(bl.BayeslinWarning, match=words)


def days(*texts):
    return (np.array(texts, "datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D")


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["12/25/68", "12/25/69"], {}),
        (["25-Dec-68", "25-Dec-69"], {}),
        (["681225", "691225"], {"date_format": "%y%m%d"}),
        (["12/25/68", "12/25/69"], {"date_format": "%D"}),
        (["12/25/68", "12/25/69"], {"date_format": "%x"}),
    ],
)
def test_a_century_that_is_in_doubt(scan, cells, options):
    with warns(f"'{cells[0]}' at line 2, column 'x', which was read as 2068-12-25"):
        scan(cells, **options)


def test_two_digit_years_around_2000_are_not_in_doubt(scan):
    assert scan(["12/31/99", "01/02/00"]).mean[0] == days("2000-01-01")[0]


@pytest.mark.parametrize(
    "form",
    [
        *["%G-W%V-%u", "%Y-%j", "%Y %U %w", "%Y %W %a", "%a %d %B %Y", "%F", "%d.%m.%Y %I:%M %p"],
        *["%Y%m%d%H%M%S", "%d/%m/%Y %H:%M %z", "%d/%m/%Y %H:%M %Z", "%Y-%m", "%b %Y", "%c"],
        *["%G-W%V", "%Y-W%V-%u", "%Y %U", "%s", "%d/%m/%Y %H %p", "%Y-%Q", "%C%y-%m-%d", "%G-%m"],
    ],
)
def test_a_code_is_applied_or_refused(scan, form):
    times = pd.to_datetime(["2021-01-03 17:00", "2024-12-30 05:00", "2023-06-15 12:00"], utc=True)
    cells = [time.to_pydatetime().strftime(form) for time in times]
    if form in ("%G-W%V", "%Y-W%V-%u", "%Y %U", "%s", "%d/%m/%Y %H %p", "%Y-%Q", "%G-%m"):
        with pytest.raises(ValueError, match=r"date_format .* cannot be applied"):
            scan(cells, date_format=form)
        return
    has_time = any(code in form for code in ("%H", "%I", "%c"))
    unit = "s" if has_time else "M" if form in ("%Y-%m", "%b %Y") else "D"
    expected = days(*times.tz_convert(None).to_numpy().astype(f"datetime64[{unit}]"))
    close(scan(cells, date_format=form).mean[0], expected.mean(), 1e-14)


def test_the_name_of_a_zone_is_not_ignored(scan):
    with pytest.raises(ValueError, match="'13/01/2024 10:00 EST' at line 2"):
        scan(["13/01/2024 10:00 EST"] * 2, date_format="%d/%m/%Y %H:%M %Z")


@pytest.mark.parametrize(
    ("form", "cells"),
    [
        ("%Y-%j", ["2024-366", "2023-365", "2023-366"]),
        ("%G-W%V-%u", ["2020-W53-7", "2025-W01-1", "2023-W53-1"]),
    ],
)
def test_a_day_that_its_year_lacks(scan, form, cells):
    with pytest.raises(ValueError, match=f"'{cells[-1]}' at line 4"):
        scan(cells, date_format=form)


@pytest.mark.parametrize("minus", ["'-", "\u2013", "\u200e-", "\u200e\u2212"])
def test_a_sign_as_exporters_write_it(scan, minus):
    close(scan([f"{minus}2", f"{minus}1", "0", "'+7"]).mean, [1, 1.5])


def test_ranges_and_bounds_are_levels(scan):
    assert scan(["<18", "18\u201365", "65+", "#1"]).n_features == 4


@pytest.mark.parametrize(
    "cells",
    [
        ["'1", "'2", "3"],
        ['="007"', '="008"'],
        ["=-2", "=-1", "0"],
        ["'1.5'", "'2'"],
        ["４．５", "٣"],
    ],
)
def test_numbers_that_are_written_as_text(scan, cells):
    with warns("written as text"):
        assert scan(cells).n_features == len(cells)
    assert scan(cells, categorical=["x"]).n_features == len(cells)


@pytest.mark.parametrize("options", [{}, {"missing_values": ["-9"]}])
@pytest.mark.parametrize(
    "cell",
    [
        *["-nan", "+NaN", "NAN", "nan(0x1)", "-nan(ind)", "1.#QNAN", "Infinity", "-INF", "1e999"],
        *["0x10", "1_000", "1d3", "1e", "5.", "+.5", "'-2", " 7 ", "1 000", "-9.0", "TRUE", "٣"],
    ],
)
def test_a_cell_means_the_same_early_and_late(scan, monkeypatch, cell, options):
    monkeypatch.setattr(layout, "HEAD_BYTES", 200)
    monkeypatch.setattr(records, "PASSAGE_BYTES", 300)

    def outcome(cells):
        try:
            moments = scan(cells, missing="drop", **options)
        except ValueError as error:
            return str(error).partition("column")[2]
        return moments.n_dropped, round(moments.mean[0], 9)

    plain = [i / 2 for i in range(200)]
    assert outcome([cell, *plain]) == outcome([*plain, cell])


def test_a_signed_nan_is_missing(scan):
    assert scan(["-nan", 1, 2], missing="drop").n_dropped == 1


@pytest.mark.parametrize("cells", [[1, "2\0", 3], ["a", "b\0", "c"]])
def test_a_nul_in_one_cell_is_placed(scan, cells):
    with pytest.raises(ValueError, match="at line 3, column 'x', which holds a NUL"):
        scan(cells)


def test_a_file_that_is_not_unicode_warns_once(scan, tmp_path):
    with warns(r"Windows-1252, which gives 'Ìîñêâà'\. Set encoding"):
        scan(["Москва", "Тверь"], "cp1251")
    (tmp_path / "b.tsv").write_bytes("x\ty\nОмск\t5\n".encode("cp1251"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        bl.LeastSquares().fit_source(tmp_path, "y")
    assert sum("not Unicode" in str(warning.message) for warning in caught) == 1
    assert bl.scan(tmp_path, "y", encoding="cp1251").n_features == 3
    assert scan(["£5", "£7"], "cp1252", encoding="cp1252").mean[0] == 6


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_levels_that_look_alike_in_different_files(tmp_path, form):
    for i, town in enumerate(["Bath", "BATH", "Bath.", "Ｂａｔｈ"]):
        frame = pd.DataFrame({"town": [town, "York"], "y": [1, 2]})
        getattr(frame, f"to_{form}")(tmp_path / f"{i}.{form}")
    with warns(r"'BATH', 'Bath'.* 'Bath\.'.* 'Ｂａｔｈ'") as caught:
        assert bl.scan(tmp_path, "y").n_features == 5
    assert len(caught) == 1


@pytest.mark.parametrize("form", ["csv", "parquet", "feather"])
def test_a_name_is_matched_in_another_case(tmp_path, capsys, form):
    frame = pd.DataFrame({"Floor  Area": [0, 1, 2], "RENT": [1, 3, 5]})
    getattr(frame, f"to_{form}")(path := str(tmp_path / "table"))
    model = bl.LeastSquares().fit_moments(bl.scan(path, "rent", features=["floor area"]))
    assert model.coef_names_.tolist() == ["floor area"]
    close(model.coef_, [2])
    bl.save(model, saved := str(tmp_path / "model"))
    assert main(["predict", saved, path, "--keep", "rent"]) == 0
    last = capsys.readouterr().out.splitlines()[-1].replace('"', "").split(",")
    close(list(map(float, last[:2])), [5, 5])


def test_a_name_that_fits_two_columns(tmp_path):
    (path := tmp_path / "a.csv").write_text("Rent,RENT,x\n1,2,3\n3,4,4\n")
    with pytest.raises(ValueError, match="no column 'rent'"):
        bl.scan(path, "rent")
    assert bl.scan(path, "RENT").mean[-1] == 3
