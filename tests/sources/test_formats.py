"""Arrow, Excel, archives, and the rarer forms of Parquet and of tables in memory."""

import datetime
import zipfile

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import loc_metrics as lm
from engines import assert_same
from tables import assert_has, calls

TABLE = lm.example(300)
EXPECTED = lm.per_class(TABLE)


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_text_in_delta_encodings(tmp_path, encoding):
    options = {"use_dictionary": ["truth"], "column_encoding": {"prediction": encoding}}
    pq.write_table(TABLE.to_arrow(), path := tmp_path / "t.parquet", **options)
    assert_same(lm.per_class(path), EXPECTED)


def test_duckdbs_version_2_with_a_short_last_row_group(tmp_path):
    rows = "SELECT 'label ' || i % 3 AS truth, truth AS prediction FROM range(4098) t(i)"
    path = tmp_path / "t.parquet"
    duckdb.connect().sql(f"COPY ({rows}) TO '{path}' (PARQUET_VERSION v2, ROW_GROUP_SIZE 2048)")
    assert_has(lm.summary(path), n=4098, accuracy=1)


def test_text_stored_as_binary(tmp_path):
    table = TABLE.with_columns(pl.col(pl.String).cast(pl.Binary))
    pq.write_table(table.to_arrow(), path := tmp_path / "000000_0", store_schema=False)
    assert_same(lm.per_class(path, group_by="model"), lm.per_class(TABLE, group_by="model"))
    assert_same(lm.summary(path, pl.col("truth").str.head(99)), lm.summary(TABLE))
    calls("a", "a", g=[b"\xff"]).write_parquet(path)
    with pytest.raises(lm.InputError, match="'g' holds bytes that are not UTF-8"):
        lm.summary(path, group_by="g")


@pytest.mark.parametrize("ending", ["parquet", "arrow"])
def test_polars_128_bit_integers(tmp_path, ending):
    table = calls("ab", "aa", w=pl.Series([3, 1], dtype=pl.Int128))
    path = tmp_path / f"t.{ending}"
    table.write_parquet(path) if ending == "parquet" else table.write_ipc(path)
    assert_has(lm.summary(path, weight="w"), accuracy=0.75)
    assert_has(lm.summary(path, weight=pl.col("w") + 1), n=6)


def test_a_pyarrow_dataset(tmp_path):
    TABLE.write_parquet(tmp_path / "t.parquet")
    dataset = ds.dataset(tmp_path)
    assert_same(lm.per_class(dataset), EXPECTED)
    chosen = dataset.filter(ds.field("protein") < 10)
    assert_same(lm.per_class(chosen), lm.per_class(TABLE.filter(pl.col("protein") < 10)))


def test_a_large_arrow_file_is_counted_once(tmp_path):
    table = lm.example(600_000).select("truth", "prediction")
    table.write_ipc(path := tmp_path / "t.feather")
    assert_same(lm.per_class(path), lm.per_class(table))
    path.write_bytes(path.read_bytes()[:-100_000])
    with pytest.raises(lm.InputError, match="damaged"):
        lm.per_class(path)


def test_an_archive_is_read_like_a_folder(tmp_path):
    TABLE[100:].write_parquet(tmp_path / "b.parquet")
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("run/a.csv", TABLE[:100].write_csv())
        archive.writestr("run/.DS_Store", "")
        archive.write(tmp_path / "b.parquet", "run/b.parquet")
    assert_same(lm.per_class(path), EXPECTED)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(lm.InputError, match=r"t\.zip: the file is damaged"):
        lm.per_class(path)


@pytest.mark.parametrize("name", ["t.xls", "t.csv.xz", "t"])
def test_an_unknown_format_gets_the_list(save, name):
    with pytest.raises(lm.InputError, match=r"not Parquet.*\.feather.*\.zst"):
        lm.summary(save("truth,prediction\na,a\n", name))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


ROWS = [
    ["Results"],
    [],
    ["Day", "Truth", "Prediction", "Score"],
    [datetime.date(2020, 1, 2), "01", "01", 0.123456789012345],
    [datetime.date(2020, 1, 2), "b ", None, 1e-12],
]


def test_a_workbook_with_a_title_and_other_sheets(tmp_path):
    path = workbook(tmp_path / "t.xlsx", notes=[["About the truth"]], data=ROWS)
    assert lm.confusion_matrix(path, group_by="day").rows() == [
        (datetime.date(2020, 1, 2), "01", "01", 1),
        (datetime.date(2020, 1, 2), "b", None, 1),
    ]
    assert 0.123456789012345 in lm.coverage_curve(path)["threshold"]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"old": ROWS, "new": ROWS}, "sheets 'old', 'new' all have the columns"),
        ({"data": [*ROWS, ["Total", None, None, 1]]}, "totals row"),
        ({"data": [*ROWS, [None, "b", "#N/A"]]}, "holds '#N/A'"),
        ({"data": [*ROWS, [None, "b", "=B4"]]}, "C6 has no stored result"),
        ({}, "empty"),
    ],
)
def test_doubtful_workbooks(tmp_path, sheets, message):
    with pytest.raises(lm.InputError, match=message):
        lm.summary(workbook(tmp_path / "t.xlsx", **sheets))


def written_by_xlsxwriter(path, rows):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return path


def test_formulas_that_were_never_worked_out(tmp_path):
    rows = [["truth", "prediction", "copy"], [1, 1, "=A2"], [0, 1, "=A3"]]
    path = written_by_xlsxwriter(tmp_path / "t.xlsx", rows)
    assert_has(lm.summary(path), accuracy=0.5)
    with pytest.raises(lm.InputError, match="C2 has no stored result"):
        lm.summary(path, prediction="copy")
    with pytest.raises(lm.InputError, match="C4 has no stored result"):
        lm.summary(written_by_xlsxwriter(path, [*rows, [None, None, "=SUM(C2:C3)"]]))
    calls("ab", "aa", score=[0.5, 0.25]).write_excel(path, column_totals=True)
    with pytest.raises(lm.InputError, match="C4 is in the table's totals row"):
        lm.summary(path)


def test_a_merged_cell_fills_its_range(tmp_path):
    table = calls("aaabb", "aabaa", model=list("xxxyy"))
    table.to_pandas().set_index(["model", "truth"]).to_excel(path := tmp_path / "t.xlsx")
    assert_same(lm.summary(path, group_by="model"), lm.summary(table, group_by="model"))


def test_merged_cells_in_a_header_and_in_a_note(tmp_path):
    rows = [
        ["Truth", "Prediction", "From", None],
        [None, None, "site", "lab"],
        ["a", "a", "x", "y"],
    ]
    book = openpyxl.load_workbook(path := workbook(tmp_path / "t.xlsx", data=rows))
    for cells in ("A1:A2", "B1:B2", "C1:D1"):
        book["data"].merge_cells(cells)
    book.save(path)
    assert lm.confusion_matrix(path).rows() == [("a", "a", 1)]
    book["data"].append(["Source: lab"])
    book["data"].merge_cells("A4:C4")
    book.save(path)
    with pytest.raises(lm.InputError, match="a note"):
        lm.confusion_matrix(path)


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"])
def test_every_excel_error_is_a_missing_value(tmp_path, error):
    path = workbook(tmp_path / "t.xlsx", data=[["truth", "prediction"], [1, 1], [0, error]])
    assert lm.confusion_matrix(path).rows() == [(0, None, 1), (1, 1, 1)]


def test_excels_escapes_are_decoded(tmp_path):
    rows = [["truth", "prediction"], ["a\r\n", "a"], ["b\rc", "b\rc"]]
    found = lm.confusion_matrix(written_by_xlsxwriter(tmp_path / "t.xlsx", rows))
    assert found.rows() == [("a", "a", 1), ("b\rc", "b\rc", 1)]


def test_strict_open_xml(tmp_path):
    usual = workbook(tmp_path / "usual.xlsx", data=ROWS)
    with zipfile.ZipFile(usual) as source, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as strict:
        for name in source.namelist():
            part = source.read(name)
            for area in (b"spreadsheetml", b"officeDocument"):
                part = part.replace(
                    b"schemas.openxmlformats.org/%b/2006" % area, b"purl.oclc.org/ooxml/" + area
                )
            strict.writestr(name, part)
    assert_same(lm.per_class(tmp_path / "t.xlsx"), lm.per_class(usual))


def test_a_far_cell_is_ignored_if_empty_and_refused_if_it_makes_the_sheet_huge(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path / "t.xlsx", data=ROWS))
    book["data"]["XFD900000"].number_format = "0.00"
    book.save(path)
    assert_has(lm.summary(path), n=2, unlabelled=0)
    book["data"]["XFD900000"] = 1
    book.save(path)
    with pytest.raises(lm.InputError, match="900,000 rows and 16,384 columns"):
        lm.summary(path)


def test_the_last_day_of_a_warehouse_in_int96(tmp_path):
    times = [datetime.datetime(2024, 3, 3, 1, 2, 3, 4), datetime.datetime(9999, 12, 31)]
    table, path = calls("ab", "aa", until=times).to_arrow(), tmp_path / "t.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert lm.summary(path, group_by="until")["until"].to_list() == times


def test_periods_and_intervals_as_groups(tmp_path):
    table = calls("ab", "aa").to_pandas()
    table["month"] = pd.PeriodIndex(["2020-01", None], freq="M")
    table["band"] = pd.cut([1, 7], [0, 5, 10])
    found = lm.summary(table, group_by=["month", "band"])
    assert found.select("month", "band").rows() == [("2020-01", "(0, 5]"), (None, "(5, 10]")]
    table.drop(columns="band").to_parquet(path := tmp_path / "t.parquet")
    table.astype({"band": "interval"}).to_parquet(banded := tmp_path / "banded.parquet")
    assert_has(lm.summary(banded), n=2)
    with pytest.raises(lm.InputError, match="intervals"):
        lm.summary(banded, group_by="band")
    relation = duckdb.connect().sql("SELECT 'a' truth, 'a' prediction, INTERVAL 1 MONTH AS month")
    for data in (path, relation, pa.table(table)):
        assert_has(lm.summary(data, "truth", pl.col("truth").str.head(9)), accuracy=1)
        with pytest.raises(lm.InputError, match="'month' holds periods, intervals"):
            lm.summary(data, group_by="month")
