"""A cell is read as what it plainly is, or refused. It never becomes a level by default."""

import numpy as np
import pandas as pd
import pytest
from helpers import close

import bayeslin as bl
from bayeslin._cli.commands import main
from bayeslin._io import lines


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
def test_a_year_of_either_century_is_refused(scan, cells, options):
    with pytest.raises(ValueError, match=f"'{cells[0]}' at line 2, column 'x', whose year may"):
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


@pytest.mark.parametrize(
    "cells",
    [
        ["~10", "~12"],
        ["1h 30m", "2h 5m"],
        ["5'10", "6'1"],
        ["4.5/5", "3.0/5"],
    ],
)
def test_a_quantity_that_is_not_one_number_is_refused(scan, cells):
    with pytest.raises(ValueError, match="line 2, column 'x', which is not one number"):
        scan(cells)
    assert scan(cells, categorical=["x"]).n_features == 2


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("13.1.99", "1999-01-13"),
        ("1-31-24", "2024-01-31"),
        ("Jan 13, 24", "2024-01-13"),
        ("2024M03", "2024-03-01"),
        ("15/Jan/2024:10:00:00 +0100", "2024-01-15T09:00"),
        ("15JAN2024:10:00:00", "2024-01-15T10:00"),
        ("January 15, 2024 at 10:00 PM", "2024-01-15T22:00"),
        ("Mon Jan 15 10:00:00 2024", None),
        ("13 de enero de 2024", None),
    ],
)
def test_a_rarer_spelling_of_a_date_is_read_or_refused(scan, cell, time):
    if time:
        close(scan([cell] * 2).mean[0], days(time)[0])
    else:
        with pytest.raises(ValueError, match=r"among dates.*date_format"):
            scan([cell] * 2)


def test_versions_are_levels(scan):
    assert scan(["3.9.18", "3.10.12", "3.13.11"]).n_features == 3


def test_ranges_and_bounds_are_levels(scan):
    assert scan(["<18", "18\u201365", "65+", "#1"]).n_features == 4


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["'1", "'2", "6"], [1, 2, 6]),
        (["=-2", "=-1", "0"], [-2, -1, 0]),
        (["'1.5'", '="2"'], [1.5, 2]),
        (["４．５", "٣"], [4.5, 3]),
        (["10 kg", "12.5 kg", "7kg"], [10, 12.5, 7]),
        (["10kg", "NA", "12kg"], [10, 12]),
        (["1 year", "2 years", "6 years"], [1, 2, 6]),
        (["3 rooms", "5 rooms"], [3, 5]),
        (["21.5°C", "-3 °C"], [21.5, -3]),
        (["45 m²", "60 m²"], [45, 60]),
        (["$1.50", "2", "US$3"], None),
        (["$1.50", "2", "-$1,003.50"], [1.5, 2, -1003.5]),
        (["EUR 1,5", "EUR 2"], [1.5, 2]),
        (["kr 100", "kr 250"], [100, 250]),
        (["Rs. 1,200.50", "Rs. 250"], [1200.5, 250]),
        (["100円", "250円"], [100, 250]),
        (["1,200.5 sq ft", "900 sq ft"], [1200.5, 900]),
        (["10 years old", "1 year old"], [10, 1]),
        (["$1.2M", "$3M"], [1.2, 3]),
        (["$12/mo", "$7/mo"], [12, 7]),
        (["1.5x", "2x"], [1.5, 2]),
        (["1 days 06:00:00", "-1 days +18:00:00", "3 days"], [1.25, -0.25, 3]),
        (["$1.2M", "$300K"], None),
        (["10 kg", "500 g"], None),
        (["10kg", "500g"], None),
        (["10 kg", "12 kg", "11"], None),
        (["1.2M", "300K", "2.5M"], None),
        (["10 kg", "12 kg", "heavy"], None),
        (["<0.5", "1.2", "3.4"], None),
    ],
)
def test_a_quantity_is_a_number_or_is_refused(scan, cells, values):
    if values is None:
        with pytest.raises(ValueError, match=r"at line \d, column 'x', among numbers"):
            scan(cells)
    else:
        moments = scan(cells, missing="drop")
        assert moments.n_features == 1
        close(moments.mean[0], np.mean(values))
    assert scan(cells, categorical=["x"], missing="drop").n_features == len(set(cells) - {"NA"})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["20240130", "20240229"], ["2024-01-30", "2024-02-29"]),
        (["20240130T101500", "20240229T000000Z"], ["2024-01-30T10:15", "2024-02-29"]),
        (["2024-01", "2024-11"], ["2024-01-01", "2024-11-01"]),
        (["Jan 2024", "September 2024"], ["2024-01-01", "2024-09-01"]),
        (["2024Q1", "2024 Q3"], ["2024-01-01", "2024-07-01"]),
        (["30JAN2024", "Tue, 5th March 2024 1:30 PM"], ["2024-01-30", "2024-03-05T13:30"]),
        (["2024/1/30", "2024年2月3日"], ["2024-01-30", "2024-02-03"]),
        (["1600-01-30", "9999-12-31"], ["1600-01-30", "9999-12-31"]),
        (["13/01/2024 12:05 AM", "01/02/2024 23:00 +01:00"], ["2024-01-13T00:05", "2024-02-01T22"]),
        (["20240130", "20240230", "20240301"], None),
        (["3 März 2024", "5 Mai 2024"], None),
        (["2024-01-30 10:00 EST", "2024-01-31 10:00 EST"], None),
        (["Jan-24", "Feb-24"], None),
        (["2024-W05", "2024-W06"], None),
    ],
)
def test_a_date_is_a_date_or_is_refused(scan, cells, expected):
    if expected is None:
        with pytest.raises(ValueError, match=r"column 'x', among dates.* date_format"):
            scan(cells)
    else:
        close(scan(cells).mean[0], days(*expected).mean(), 1e-14)


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "07", "7"],
        ["02134", "10001", "94105"],
        ["1st", "2nd", "3rd"],
        ["12A", "12B", "14A"],
        ["1935-", "1940-"],
        ["0", "1", "2", "3+"],
        ["1.2.3", "1.2.4"],
        ["09:30", "10:00"],
    ],
)
def test_codes_and_labels_are_levels(scan, cells):
    names = bl.Ridge().fit_moments(scan(cells * 3)).coef_names_
    assert sorted(names) == sorted(f"x={cell}" for cell in cells)


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%S%z"])
def test_times_mean_the_same_in_every_block(scan, monkeypatch, form):
    monkeypatch.setattr(lines, "HEAD_BYTES", 200)
    monkeypatch.setattr(lines, "PASSAGE_BYTES", 300)
    times = pd.date_range("1969-12-13 00:30", periods=200, freq="7h", tz="UTC")
    cells = [*times.strftime(form), "NA"]
    expected = days(*times.tz_convert(None).to_numpy())
    moments = scan(cells, missing="drop")
    close([moments.mean[0], moments.scatter[0, 0]], [expected.mean(), 200 * expected.var()])
    with pytest.raises(ValueError, match=r"at line 203, column 'x', among dates"):
        scan([*cells, times[0].strftime(form).replace("13", "32")], missing="drop")


def test_a_guarded_code_keeps_its_zeros(scan):
    names = bl.Ridge().fit_moments(scan(['="007"', "'007", "07"] * 3)).coef_names_
    assert sorted(names) == ["x=007", "x=07"]


@pytest.mark.parametrize("code", ["02134", '"02134"', " 02134"])
def test_a_late_code_is_not_taken_for_a_number(scan, monkeypatch, code):
    monkeypatch.setattr(lines, "HEAD_BYTES", 200)
    monkeypatch.setattr(lines, "PASSAGE_BYTES", 300)
    with pytest.raises(ValueError, match="'x' hardly repeats"):
        scan([*range(10_000, 10_200), code])


@pytest.mark.parametrize("options", [{}, {"missing_values": ["-9"]}])
@pytest.mark.parametrize(
    "cell",
    [
        *["-nan", "+NaN", "NAN", "nan(0x1)", "-nan(ind)", "1.#QNAN", "Infinity", "-INF", "1e999"],
        *["0x10", "1_000", "1d3", "1e", "5.", "+.5", "'-2", " 7 ", "1 000", "-9.0", "TRUE", "٣"],
    ],
)
def test_a_cell_means_the_same_early_and_late(scan, monkeypatch, cell, options):
    monkeypatch.setattr(lines, "HEAD_BYTES", 200)
    monkeypatch.setattr(lines, "PASSAGE_BYTES", 300)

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


@pytest.mark.parametrize(
    ("cells", "encoding"),
    [
        (["Москва", "Тверь"], "cp1251"),
        (["東京", "大阪"], "shift_jis"),
        (["Köln", "Bath"], "cp1252"),
        (["Köln", "Bath"], "utf-16"),
        (["Köln", "Bath"], "utf-16-be"),
    ],
)
def test_text_is_utf8_or_what_encoding_says(scan, cells, encoding):
    with pytest.raises(ValueError, match=r"a\.tsv is not UTF-8 text.* Set encoding"):
        scan(cells, encoding)
    names = bl.Ridge().fit_moments(scan(cells, encoding, encoding=encoding)).coef_names_
    assert sorted(names) == sorted(f"x={cell}" for cell in cells)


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


@pytest.mark.parametrize(
    ("formula", "missing"), [("y ~ .", "raise"), ("y ~ .", "impute"), ("y ~ x * zip", "raise")]
)
def test_a_code_that_first_shows_in_a_later_file(put, rng, formula, missing):
    codes = ["94110", "10001"] * 20 + ["02134", "10001"] * 20
    table = pd.DataFrame({"zip": codes, "x": rng.normal(size=80), "y": rng.normal(size=80)})
    paths = [put(f"{j}.csv", table[j : j + 40].to_csv(index=False)) for j in (0, 40)]
    found, expected = (
        bl.fit(formula, source, bl.LeastSquares(), missing=missing) for source in (paths, table)
    )
    assert found.coef_names_.tolist() == expected.coef_names_.tolist()
    assert "zip=94110" in found.coef_names_
    close(found.coef_, expected.coef_)
    with pytest.raises(ValueError, match="leading zero makes it a code"):
        bl.scan(iter(paths), "y")
