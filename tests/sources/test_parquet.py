import datetime
import os

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import loc_metrics as lm
from engines import assert_same, sql
from tables import calls

TABLE = lm.example(3000).with_columns(
    w=pl.col("protein") % 3, fold=pl.when(pl.col("protein") % 5 > 0).then(pl.col("protein") % 12)
)
OPTIONS = {"group_by": ["model", "fold"], "weight": "w"}


def by_duckdb(table, path, options="FORMAT parquet"):
    with duckdb.connect() as connection:
        connection.from_arrow(table.to_arrow()).create_view("rows")
        connection.execute(f"COPY rows TO '{path}' ({options})")


def many_files(table, folder):
    folder.mkdir()
    for number, part in enumerate([*table.iter_slices(37), table.clear()]):
        part.select(part.columns[:: (-1) ** number]).write_parquet(folder / f"{number}.parquet")


def mixed_writers(table, folder):
    folder.mkdir()
    table[:1000].cast({"w": pl.UInt8, "fold": pl.Int16, "truth": pl.Categorical}).write_parquet(
        folder / "a.parquet"
    )
    by_duckdb(table[1000:2000], folder / "b.parquet")
    pq.write_table(table[2000:].to_arrow(compat_level=pl.CompatLevel.newest()), folder / "000000_0")


WRITERS = {
    "polars": pl.DataFrame.write_parquet,
    "pyarrow": lambda table, path: pq.write_table(table.to_arrow(), path, row_group_size=700),
    "no dictionaries": lambda table, path: pq.write_table(
        table.to_arrow(), path, use_dictionary=False
    ),
    "overflowing dictionaries": lambda table, path: pq.write_table(
        table.to_arrow(), path, dictionary_pagesize_limit=8, write_batch_size=16
    ),
    "tiny row groups": lambda table, path: table.write_parquet(path, row_group_size=7),
    "pandas": lambda table, path: (
        table.to_pandas().astype({"fold": "Int64", "truth": "category"}).to_parquet(path)
    ),
    "duckdb": by_duckdb,
    "many files, columns in another order": many_files,
    "mixed writers and widths": mixed_writers,
    "hive by polars": lambda table, path: table.write_parquet(path, partition_by=["model", "fold"]),
    "hive by pyarrow": lambda table, path: pq.write_to_dataset(
        table.to_arrow(), path, ["model", "fold"]
    ),
    "hive by duckdb": lambda table, path: by_duckdb(
        table, path, "FORMAT parquet, PARTITION_BY (fold, truth)"
    ),
}


@pytest.mark.parametrize("writer", list(WRITERS))
def test_all_writers_give_the_same_counts(tmp_path, writer):
    WRITERS[writer](TABLE, path := tmp_path / "table.parquet")
    for function in (lm.per_class, lm.precision_at_coverage):
        assert_same(function(path, **OPTIONS), function(TABLE, **OPTIONS))


def test_large_files_are_split_between_tasks(tmp_path):
    table = lm.example(1_200_000)
    table.write_parquet(tmp_path / "a.parquet", row_group_size=100_000)
    pq.write_table(table.to_arrow(), tmp_path / "b.parquet", row_group_size=2_000_000)
    expected = pl.concat([table] * 2).group_by("truth", "prediction").agg(n=pl.len().cast(pl.Int64))
    assert_same(
        lm.confusion_matrix(tmp_path), expected.sort("truth", "prediction", nulls_last=True)
    )


def test_partition_values_and_partitions_alone(tmp_path):
    table = calls("ab", "ab", g=["a b/=é", "01"], day=[datetime.date(2020, 1, 2)] * 2, other=[1, 2])
    pq.write_to_dataset(table.to_arrow(), tmp_path, ["g", "day", "truth", "prediction"])
    assert_same(
        lm.summary(tmp_path, group_by=["day", "g"]), lm.summary(table, group_by=["day", "g"])
    )
    assert_same(
        sql("summary", f"{tmp_path}/**/*.parquet", group_by=["day", "g"]),
        lm.summary(table, group_by=["day", "g"]),
    )


def test_pandas_floats_in_some_files_and_only_nulls_in_others(tmp_path):
    for name, prediction in {"a": [1, 2], "b": [1.0, float("nan")], "c": [None, None]}.items():
        pl.DataFrame({"truth": [1, 2], "prediction": prediction}).write_parquet(
            tmp_path / f"{name}.parquet"
        )
    assert lm.confusion_matrix(tmp_path).rows() == [
        (1, 1, 2),
        (1, None, 1),
        (2, 2, 1),
        (2, None, 2),
    ]


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "run [1]"
    (folder / "_temporary").mkdir(parents=True)
    for name in ("a.parquet", "_b.parquet", "_temporary/c.parquet"):
        calls("ab", "aa").write_parquet(folder / name)
    for name in ("_SUCCESS", ".a.parquet.crc", "a.parquet.crc", "_metadata", "._a.parquet"):
        (folder / name).write_text("not data")
    return folder


def test_side_files_are_not_data(folder):
    shell_expanded = [path for path in folder.iterdir() if path.is_file()]
    for data in (
        folder,
        f"{folder}/",
        folder.parent / "run*",
        f"{folder.parent}/*/*",
        f"{folder.parent}/**/*.parquet",
        shell_expanded,
    ):
        assert lm.summary(data)["n"].item() == 4


def flip_a_page(path):
    pq.write_table(
        calls("ab" * 500, "aa" * 500).to_arrow(), path, write_page_checksum=True, compression="none"
    )
    path.write_bytes(path.read_bytes().replace(b"\xaa\xaa\xaa", b"\xaa\x00\xaa", 1))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes((path.parent / "a.parquet").read_bytes()[:-20]), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_text("truth,prediction\na,a\n"), "damaged"),
        (flip_a_page, "damaged"),
        (lambda path: os.symlink("nowhere", path), "damaged"),
        (
            lambda path: calls("a", "a").drop("prediction").write_parquet(path),
            "no column 'prediction'",
        ),
        (
            lambda path: pl.DataFrame({"truth": [1], "prediction": [1]}).write_parquet(path),
            "one type in all files",
        ),
    ],
)
def test_a_faulty_file_stops_the_run_and_is_named(folder, spoil, message):
    spoil(folder / "faulty.parquet")
    with pytest.raises(lm.InputError, match=message) as raised:
        lm.summary(folder)
    assert "faulty.parquet" in str(raised.value)


def test_a_path_that_matches_nothing(folder):
    for missing in (f"{folder.parent}/*.parquet", f"{folder}/absent.parquet"):
        with pytest.raises(lm.InputError, match="no data file") as raised:
            lm.summary([folder, missing])
        assert missing in str(raised.value)
    with pytest.raises(lm.InputError, match="No data file"):
        lm.summary([])


def test_arrow_streams():
    arrow, expected = TABLE.to_arrow(), lm.per_class(TABLE, **OPTIONS)
    pandas = TABLE.to_pandas().astype({"fold": "Int64"}).assign(unused=object())
    sliced = pa.concat_tables([arrow.slice(0, 1003), arrow.slice(1003)])
    with duckdb.connect() as connection:
        for data in (arrow, sliced, arrow.to_reader(100), pandas, connection.from_arrow(arrow)):
            assert_same(lm.per_class(data, **OPTIONS), expected)
        assert lm.summary(connection.from_arrow(arrow).limit(0))["n"].item() == 0
    with pytest.raises(lm.InputError, match="Cannot read a set"):
        lm.summary({"truth"})


@pytest.mark.parametrize("labels", [[1, 2], ["1", "2"], [False, True]])
def test_a_label_that_is_a_partition_takes_the_other_labels_kind(tmp_path, labels):
    for label in labels:
        (tmp_path / f"truth={label}").mkdir()
        pl.DataFrame({"prediction": labels}).write_parquet(
            tmp_path / f"truth={label}" / "0.parquet"
        )
    assert lm.per_class(tmp_path).select("label", "tp", "fp").rows() == [(x, 1, 1) for x in labels]


@pytest.mark.parametrize("files", [1, 40])
def test_narrow_dictionaries_that_overflow_when_joined(tmp_path, files):
    """pandas stores a few categories with 8-bit codes."""
    coded = pa.dictionary(pa.int8(), pa.string())
    labels = [[f"{part} {i}" for i in range(100)] for part in range(40)]
    parts = [
        pa.table(dict.fromkeys(["truth", "prediction"], pa.array(part).cast(coded)))
        for part in labels
    ]
    for number in range(files):
        with pq.ParquetWriter(tmp_path / f"{number}.parquet", parts[0].schema) as writer:
            for part in parts[number::files]:
                writer.write_table(part)
    expected = sorted(label for part in labels for label in part)
    assert lm.per_class(tmp_path).select("label", "tp").rows() == [(x, 1) for x in expected]


@pytest.mark.parametrize("classes", [2, 30])
def test_many_small_files_with_partitions_and_abstentions(tmp_path, classes):
    """Enough rows for the joined batches to be counted by Arrow."""
    random = np.random.default_rng(classes)
    names = pl.Series([*map("class {}".format, range(classes)), None])
    parts = []
    for number in range(64):
        codes = random.integers(0, classes + 1, (2, 30_000))
        part = pl.DataFrame({"truth": names[codes[0]], "prediction": names[codes[1]]})
        group = None if number % 5 == 0 else "x"
        (folder := tmp_path / f"part={number}" / f"g={group or 'NULL'}").mkdir(parents=True)
        part.write_parquet(folder / "0.parquet")
        parts.append(part.select(pl.lit(group, pl.String).alias("g"), pl.all()))
    expected = pl.concat(parts).group_by(pl.all()).agg(n=pl.len().cast(pl.Int64))
    found = lm.confusion_matrix(tmp_path, group_by="g")
    assert found.equals(expected.sort(pl.all(), nulls_last=True))
