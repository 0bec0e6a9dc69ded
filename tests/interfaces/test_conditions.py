"""`--where`, `--having` and `--require`: DuckDB's rows, and no file that is ruled out."""

import datetime
from pathlib import Path

import deltalake
import duckdb
import polars as pl
import pytest

import loc_metrics as lm
from engines import cli, cli_table
from tables import assert_has, calls

DAYS = [datetime.date(2024, 3, day) for day in (1, 2, 3, 4)]
TABLE = calls(
    "abab",
    "aabb",
    row=[0, 1, 2, 3],
    day=DAYS,
    number=[20240301, 20240302, 20240303, 19785],
    flag=[True, False, None, True],
    score=pl.Series([0.7, 0.1, None, 0.3], dtype=pl.Float32),
    version=["3.1", "3.10", "3.1", None],
    site=["it's", "a/b", None, "it's"],
)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_parquet("in.parquet")


def rows_where(path, condition):
    return cli_table("summary", path, "--group-by", "row", "--where", condition)["row"].to_list()


def duckdbs_rows(condition):
    with duckdb.connect() as database:
        found = database.sql(f"SELECT row FROM 'in.parquet' WHERE {condition} ORDER BY row")
        return [row for (row,) in found.fetchall()]


@pytest.mark.parametrize("ending", ["parquet", "csv"])
@pytest.mark.parametrize(
    "condition",
    [
        "flag IS NOT TRUE",
        "score IN (0.7, 0.3)",
        "day >= '2024-03-03'",
        "day >= DATE '2024-03-04' - INTERVAL 2 DAY",
        "version = '3.10'",
        "site NOT IN ('a/b') -- null is neither",
        "ROW / 2 = 0.5 OR Flag",
        "1 = 1",
    ],
)
def test_where_selects_duckdbs_rows(ending, condition):
    TABLE.write_csv("in.csv")
    assert rows_where(f"in.{ending}", condition) == duckdbs_rows(condition)


@pytest.mark.parametrize(
    ("option", "condition", "message"),
    [
        ("--where", "number >= DATE '2024-03-03'", "does not fit the table"),
        ("--where", "site > 3", "does not fit the table"),
        ("--where", "site = 3", "it's"),
        ("--where", "split = 'test'", "no column 'split'. The columns are 'truth'"),
        ("--where", "day =", "takes a SQL condition"),
        ("--where", "number", "true or false for a row"),
        ("--where", "max(score) > 0.5", "columns of one row"),
        ("--where", "row_number() OVER () < 3", "columns of one row"),
        ("--where", "row IN (SELECT max(row) FROM batch)", "columns of one row"),
        ("--having", "f2 > 0", "no column 'f2'"),
        ("--require", "f2 > 0", "no column 'f2'"),
        ("--require", "accuracy", "true or false for a row"),
    ],
)
def test_a_bad_condition_is_no_failed_requirement(option, condition, message):
    result = cli("summary", "in.parquet", option, condition)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize("write", ["write_csv", "write_ndjson"])
def test_a_column_that_is_empty_in_the_first_rows(write):
    late = calls("a" * 12_002, "a" * 12_002, dose=[None] * 12_000 + [0.25, 1.5])
    getattr(late, write)(path := f"in.{write[6:]}")
    assert_has(cli_table("summary", path, "--where", "dose > 0.5"), n=1)


@pytest.mark.parametrize("layout", ["hive", "stored too", "delta"])
@pytest.mark.parametrize(
    ("condition", "needed"),
    [
        ("day = '2024-03-03'", [3]),
        ("day > DATE '2024-03-02' AND score < 0.5", [3, 4]),
        ("(day = '2024-03-02' AND score < 1) OR (day = '2024-03-04' AND flag)", [2, 4]),
        ("day = '2024-03-02' OR score > 0.5", [1, 2, 3, 4]),
        ("NOT (day = '2024-03-01' AND score < 0.5)", [1, 2, 3, 4]),
        ("site = 'it''s' AND dayofmonth(day) > 1", [4]),
        ("site IS NULL", [3]),
    ],
)
def test_partitions_that_are_ruled_out_are_not_opened(layout, condition, needed):
    if layout == "delta":
        deltalake.write_deltalake("out", TABLE.to_arrow(), partition_by=["day", "site"])
    else:
        TABLE.write_parquet("out", partition_by=["day", "site"])
    for path in Path("out").glob("day=*/*/*.parquet"):
        if layout == "hive":
            pl.read_parquet(path, hive_partitioning=False).drop("day", "site").write_parquet(path)
        if int(path.parts[1][-1]) not in needed:
            path.write_text("damaged")
    assert rows_where("out", condition) == duckdbs_rows(condition)


@pytest.mark.parametrize(
    "values",
    [
        [1, 2],
        [True, False],
        ["", "x"],
        [datetime.datetime(2024, 3, 3, h, tzinfo=datetime.UTC) for h in (1, 2)],
        [0.1, 0.2],
    ],
)
def test_delta_partitions_of_every_type(values):
    table = calls("ab", "aa", part=values, row=[0, 1])
    deltalake.write_deltalake("out", table.to_arrow(), partition_by="part")
    assert rows_where("out", f"part = '{values[0]}'") == [0]


@pytest.mark.parametrize("layout", ["hive", "delta"])
def test_no_partition_is_left(layout):
    if layout == "delta":
        deltalake.write_deltalake("out", TABLE.to_arrow(), partition_by="day")
    else:
        TABLE.write_parquet("out", partition_by="day")
    assert_has(cli_table("summary", "out", "--where", "day > '2025-01-01'"), n=0)


def test_a_partition_has_the_same_type_whichever_are_left():
    for name in ("10", "9", "x"):
        calls("ab", "aa").write_parquet(f"out/g={name}/p.parquet", mkdir=True)
    cli("summary", "out", "--group-by", "g", "--where", "g < '5'", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["g"].to_list() == ["10"]


def test_a_stored_column_is_filtered_though_a_folder_around_all_has_its_name():
    TABLE.write_parquet("site=x/p.parquet", mkdir=True)
    TABLE.with_columns(row=pl.col("row") + 4).write_parquet("site=x/q.parquet")
    assert rows_where("site=x", "site = 'a/b'") == [1, 5]


def test_having_chooses_the_rows_that_are_written_and_tested():
    calls("aabb", "aaba").write_parquet("in.parquet")
    gate = ["per-class", "in.parquet", "--require", "recall = 1", "--having"]
    assert cli_table(*gate, "label = 'a'")["label"].to_list() == ["a"]
    assert cli(*gate, "label = 'b'").exit_code == 3
    for words in (gate, [*gate[:2], "--having"]):
        misspelt = cli(*words, "label = 'A'")
        assert (misspelt.exit_code, "label = 'A'" in misspelt.stderr) == (3, True)


def test_require_writes_the_result_and_names_the_rows_that_fail():
    lm.example(600).write_parquet("in.parquet")
    accuracy = lm.summary("in.parquet", group_by="model")["accuracy"].sort()
    flags = ["summary", "in.parquet", "--group-by", "model", "-o", "out.csv", "--require", "n > 0"]
    assert cli(*flags, "--require", f"accuracy >= {accuracy[0] - 1e-9}").exit_code == 0
    assert cli(*flags, "--require", f"max(accuracy) > {accuracy[1]}").exit_code == 0
    Path("out.csv").unlink()
    result = cli(*flags, "--require", f"accuracy > {accuracy[0] + 1e-9}")
    assert (result.exit_code, pl.read_csv("out.csv").height) == (3, 3)
    assert "1 of 3 rows fail" in result.stderr
    assert ("baseline," in result.stderr, "ngram," in result.stderr) == (True, False)


def test_require_fails_on_null_and_on_no_rows():
    calls("ab", "aa").write_parquet("never.parquet")
    assert cli("per-class", "never.parquet", "--require", "precision >= 0").exit_code == 3
    result = cli("per-class", "never.parquet", "--where", "FALSE", "--require", "f1 >= 0")
    assert (result.exit_code, "no row to test" in result.stderr) == (3, True)


@pytest.mark.parametrize("path", ["in.parquet", "in.csv"])
def test_require_empty_fails_if_there_is_nothing_to_search(path):
    TABLE.write_csv("in.csv")
    search = ["weak-slices", path, "--by", "flag", "--require-empty", "--where"]
    assert cli(*search, "row > 0").exit_code == 0
    result = cli(*search, "row > 9")
    assert (result.exit_code, "no row to search" in result.stderr) == (3, True)


def test_a_gate_on_one_slice_holds_in_any_order_of_by():
    for by in ("flag,version", "version,flag"):
        names = cli_table("slices", "in.parquet", "--by", by, "--depth", 2)["slice"]
        (name,) = names.filter(names.str.contains("3.10") & names.str.contains("AND"))
        having = "slice = '{}'".format(name.replace("'", "''"))
        gate = ["--by", "flag,version", "--depth", 2, "--having", having, "--require"]
        assert_has(cli_table("slices", "in.parquet", *gate, "accuracy = 0"), n=1)
