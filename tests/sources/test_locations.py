"""Which files a path means, and what their names add to the table."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import deltalake
import polars as pl
import pytest

import loc_metrics as lm
from engines import cli_table
from loc_metrics.sources import locations, stores
from tables import assert_has, calls

TABLE = calls("ab", "aa")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, table=TABLE):
    table.write_parquet(path, mkdir=True)


def test_each_file_counts_once():
    write("out/v1/p.parquet")
    write("out/_temporary/0/p.parquet")
    os.symlink("v1", "out/latest")
    os.symlink("p.parquet", "out/v1/link.parquet")
    for paths in (
        "out",
        ["out/v1", "out/v1/*.parquet", "./out/v1/../v1/p.parquet"],
        ["out/_temporary", "out/latest", "out/v1"],
        ["out/_temporary/0/p.parquet", "out/v1/p.parquet"],
    ):
        assert_has(lm.summary(paths), n=2)


def test_links_to_one_file_in_a_cache_are_files_of_their_own():
    write("cache/blob")
    for model in "AB":
        os.makedirs(f"out/model={model}")
        os.symlink("../../cache/blob", f"out/model={model}/p.parquet")
    assert lm.summary("out", group_by="model")["model"].to_list() == ["A", "B"]


@pytest.mark.parametrize("ending", ["parquet", "csv", "ndjson"])
def test_a_partition_outranks_a_stored_column_unless_it_is_around_all(ending):
    paths = [f"out/model={model}/p.{ending}" for model in "BC"]
    for path in paths:
        os.makedirs(os.path.dirname(path))
        getattr(TABLE.with_columns(model=pl.lit("A")), f"write_{ending}")(path)
    for given, models in (("out", "BC"), ("out/*/*", "BC"), (paths, "BC"), ("out/model=B", "A")):
        assert lm.summary(given, group_by="model")["model"].to_list() == list(models)


def test_a_partition_keeps_the_type_of_the_stored_column():
    TABLE.with_columns(g=pl.Series(["1", "2"]), h=pl.Series([1.5, None])).write_parquet(
        "out", partition_by=["g", "h"]
    )
    assert lm.summary("out", group_by=["g", "h"]).select("g", "h").rows() == [
        ("1", 1.5),
        ("2", None),
    ]


def test_a_partition_is_never_a_score_or_a_weight():
    write("out/score=0.5/p.parquet")
    for call in (lambda: lm.coverage_curve("out"), lambda: lm.summary("out", weight="score")):
        with pytest.raises(lm.InputError, match="only a folder"):
            call()
    write("out/score=0.5/p.parquet", calls("ab", "aa", score=[0.2, 0.9]))
    assert sorted(lm.coverage_curve("out")["threshold"]) == [0.2, 0.9]


def test_a_stored_score_in_json_outranks_its_folder(save):
    save(calls("ab", "aa", score=[0.2, 0.9]).write_ndjson(), "out/score=0.5/p.json")
    assert sorted(lm.coverage_curve("out")["threshold"]) == [0.2, 0.9]


def test_the_working_folder_is_no_partition_on_workers(monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    write("lr=0.1/p.parquet")
    monkeypatch.chdir("lr=0.1")
    with ThreadPoolExecutor(1) as pool, pytest.raises(lm.InputError, match="no column 'lr'"):
        lm.summary("p.parquet", group_by="lr", executor=pool)


def test_a_delta_table_gives_its_live_rows():
    table = calls("abb", "aab", g=["1", "1", "2"]).to_arrow()
    for _ in range(2):
        deltalake.write_deltalake("delta", table, mode="overwrite", partition_by="g")
    deltalake.DeltaTable("delta").delete("g = '2'")
    assert lm.summary("delta/", group_by="g").select("g", "n", "accuracy").rows() == [("1", 2, 0.5)]
    assert_has(cli_table("summary", "delta", "--where", "prediction = truth"), n=1)
    for inside in ("delta/g=1", "delta/**/*.parquet", ".", ["delta/_delta_log", "delta/g=1"]):
        with pytest.raises(lm.InputError, match=r"part of a Delta table.*own folder, /.*delta"):
            lm.summary(inside)


def overwritten_delta_table(path):
    for _ in range(2):
        deltalake.write_deltalake(
            path, calls("ab", "aa", g=["1", "1"]).to_arrow(), mode="overwrite", partition_by="g"
        )


def test_dead_rows_are_not_reached_through_an_archive_or_a_link():
    overwritten_delta_table("delta")
    with pytest.raises(lm.InputError, match=r"holds a Delta table.*Unpack"):
        lm.summary(shutil.make_archive("table", "zip", base_dir="delta"))
    os.symlink("delta/g=1", "latest")
    os.mkdir("links")
    for file in Path("delta/g=1").iterdir():
        Path("links", file.name).symlink_to(file.resolve())
    for link in ("latest", "links"):
        with pytest.raises(lm.InputError, match="part of a Delta table"):
            lm.summary(link)


def test_a_delta_table_for_each_model():
    for path in (paths := ["model=A", "model=B"]):
        overwritten_delta_table(path)
    assert lm.summary(paths, group_by="model").select("model", "n").rows() == [("A", 2), ("B", 2)]


def test_every_scan_reads_the_same_version_of_a_delta_table():
    overwritten_delta_table("delta")

    def commit(fraction):
        deltalake.write_deltalake("delta", calls("a", "b", g=["1"]).to_arrow(), mode="append")

    source = replace(lm.files("delta"), progress=commit)
    assert lm.slices(source, by=["g", "truth"])["n"].to_list() == [2, 2, 1, 1]
    assert lm.summary(source)["n"].item() == 2 < lm.summary("delta")["n"].item()


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_spark_streams_log_is_followed(save, ending):
    os.makedirs("out/day=1")
    for part in ("a", "b c", "orphan"):
        getattr(TABLE, f"write_{ending}")(f"out/day=1/part-{part}.{ending}")
    for entry, part in (("9.compact", "a"), ("10", "b%20c"), (".11.tmp", "orphan")):
        record = {"path": f"file:///elsewhere/day=1/part-{part}.{ending}", "action": "add"}
        save(f"v1\n{json.dumps(record)}", f"out/_spark_metadata/{entry}")
    for paths in ("out", "out/day=1", "out/*/*"):
        assert_has(lm.summary(paths), n=4)
    save("v1\n{", "out/_spark_metadata/11")
    with pytest.raises(lm.InputError, match="entry 11 is damaged"):
        lm.summary("out")


def test_documents_beside_the_data(save):
    for name in ("README.md", "README.txt", "LICENSE", "notes.md"):
        save("About these files\n", f"out/{name}")
    for name in ("a.csv", "license.csv"):
        save(TABLE.write_csv(), f"out/{name}")
    for paths in ("out", list(Path("out").iterdir())):
        assert_has(lm.summary(paths), n=4)


def test_windows_paths(monkeypatch):
    for folder in ("model=A", "model=B", "_temporary"):
        write(f"out/{folder}/p.parquet")
    walk = os.walk
    monkeypatch.setattr(locations, "PurePath", PureWindowsPath)
    monkeypatch.setattr(
        os, "walk", lambda *a, **k: ((at.replace("/", "\\"), *rest) for at, *rest in walk(*a, **k))
    )
    listed = [r"out\model=A\p.parquet", r"out\model=B", r"out\_temporary"]
    for paths in ("out\\", r".\out\*\*.parquet", listed):
        found = lm.summary(paths, group_by="model")
        assert found.select("model", "n").rows() == [("A", 2), ("B", 2)]


def test_an_empty_name_is_not_the_working_folder():
    write("p.parquet")
    with pytest.raises(lm.InputError, match="no data file"):
        lm.summary("")


@pytest.mark.parametrize(
    ("log", "message"), [("metadata/v1.metadata.json", "scan_iceberg"), (".hoodie/x", "Hudi")]
)
def test_the_files_of_other_logged_tables_are_refused(save, log, message):
    write("table/data/p.parquet")
    save("{}", "table/metadata/notes.json")
    assert_has(lm.summary("table/data"), n=2)
    save("{}", f"table/{log}")
    for inside in ("table", "table/data", "table/data/*"):
        with pytest.raises(lm.InputError, match=message):
            lm.summary(inside)


def test_a_file_that_is_replaced_during_the_scan():
    for name in "abcdef":
        write(f"out/{name}.parquet")
    source = lm.files("out")

    def put_new_version(fraction):
        write("new.parquet", calls("ab", "ba"))
        os.replace("new.parquet", "out/f.parquet")

    with pytest.raises(lm.InputError, match=r"f\.parquet changed while it was read"):
        lm.summary(replace(source, progress=put_new_version))
    assert_has(lm.summary(source), accuracy=5 / 12)


def test_a_file_url(tmp_path):
    write("my run/p.parquet")
    assert_has(lm.summary((tmp_path / "my run").as_uri()), n=2)


def test_a_column_for_the_files_name(save):
    write("out/old.v1.parquet")
    save("truth,prediction\na,a\n", "out/sub/007.csv")
    save('{"truth":"a","prediction":"b"}', "out/1.json")
    expected = [("007", 1), ("1", 0), ("old.v1", 0.5)]
    found = lm.summary(lm.files("out", file_column="model"), group_by="model")
    assert found.select("model", "accuracy").rows() == expected
    write("out/sub/old.v1.parquet")
    found = cli_table("summary", "out", "--file-column", "run", "--group-by", "run")
    assert found["run"].to_list() == ["1", "old.v1", "sub/007", "sub/old.v1"]
    for path in ("out/old.v1.parquet", "out/1.json"):
        with pytest.raises(lm.InputError, match="Give file_column= a new name"):
            lm.summary(lm.files(path, file_column="truth"))


def test_rows_are_known_from_footers_alone(save):
    write("out/a.parquet")
    write("out/b.parquet")
    assert lm.files("out").rows() == 4
    save("truth,prediction\na,a\n", "out/c.csv")
    assert lm.files("out").rows() is None


def test_a_buckets_region_is_looked_up_only_if_nothing_locates_it(monkeypatch):
    """With stand-ins for PyArrow's two calls, so that no request is made."""
    monkeypatch.setattr(stores.fs, "resolve_s3_region", {"bucket": "eu-north-1"}.get)
    monkeypatch.setattr(stores.fs, "S3FileSystem", dict)
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    for given, region in (({"anonymous": True}, "eu-north-1"), ({"endpoint_override": "x"}, None)):
        assert stores.open_store("s3", "bucket", given).get("region") == region
