"""Saved results read back as they were. Users' own files are never altered."""

import datetime
import json
import lzma
import os
import subprocess
import sys
from pathlib import Path

import duckdb
import polars as pl
import pytest

import loc_metrics as lm
from engines import IS_DUCKDB_1, assert_same, cli, cli_table
from loc_metrics.output.saving import PAPER_FORMATS, TABLE_ENDINGS, save_table
from tables import assert_has, calls

# Each release wrote its folder: results for RELEASED_TABLE and a submission +ngram, and its macros.
RELEASES = [Path(__file__).with_name(f"saved_by_{version}") for version in ("0_1_0", "0_2_0")]
LABELS = ["=1+1", " pad ", "", "'1", "NA", "e\u0301", "-x", "a,b", "Total"]
RELEASED_TABLE = pl.DataFrame(
    {"g": ["7"] * 9 + ["8"] * 9, "truth": LABELS * 2, "prediction": [*LABELS, *LABELS[1:], None]}
)
each_ending = pytest.mark.parametrize(
    "ending", [e for e in TABLE_ENDINGS if e not in PAPER_FORMATS]
)
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@each_ending
@pytest.mark.parametrize(
    "keys",
    [
        [*LABELS, "a\rb", "a\r\n", "\t", '"', None],
        ["+ngram", "'+ngram"],
        ["1", "2"],
        ["1", "NA"],
        ["true", "false"],
        ["2020-01-02T03:04:05.000000"],
        ["a", "Total"],
        [float("inf"), -float("inf"), 0.5, None],
        [-1, 2, None],
    ],
)
def test_a_result_with_any_columns_reads_back(ending, keys):
    result = pl.DataFrame({"=key, 1": keys, "some_measure": 0.25, "another": None})
    save_table(result, f"out{ending}")
    found = lm.files(f"out{ending}").read(["=key, 1"], ["some_measure"])
    assert found.equals(result.drop("another"))
    assert found.dtypes == result.dtypes[:2]


@pytest.mark.parametrize("ending", [".csv", ".tsv"])
def test_other_readers_see_an_ordinary_table(ending):
    separator = "," if ending == ".csv" else "\t"
    for labels, header in ((["a", "b"], "label,n"), (["a", "+b"], 'label,"n"')):
        save_table(pl.DataFrame({"label": labels, "n": 1}), path := Path(f"out{ending}"))
        assert path.read_text().splitlines()[0] == header.replace(",", separator)
        assert pl.read_csv(path, separator=separator).columns == ["label", "n"]


@each_ending
def test_a_saved_summary_gives_its_thresholds_back(ending):
    Path("+ngram.tsv").write_text("P\tA\t0.9\n")
    Path("truth.tsv").write_text("P\tA\n")
    inputs = ("none", "+ngram.tsv", "truth.tsv")
    cli("cafa", *inputs, "-o", f"best{ending}")
    assert_has(cli_table("cafa-per-protein", *inputs, "--threshold", f"best{ending}"), tp=1)
    cli("cafa-per-protein", *inputs, "--threshold", 0.5, "-o", f"counts{ending}")
    assert_has(cli_table("simulate-ranking", f"counts{ending}", "--new", 1), model="+ngram")


@pytest.mark.parametrize(
    ("text", "weight"),
    [
        ("truth,prediction,n\n'1,'1,5\n", None),
        ("n,truth,prediction\n5,'1,'1\n", "n"),
        ("truth,prediction,n\n'1,'1,5\nb,b,1\n", "n"),
        ('"truth","prediction","n"\n"\'1","\'1",5\n', None),
        ("label,support,truth,prediction\nx,1,'1,'1\n", None),
    ],
)
def test_a_users_apostrophes_stay(text, weight):
    Path("own.csv").write_text(text)
    assert lm.per_class("own.csv", weight=weight)["label"][0] == "'1"


@each_ending
@each_release
def test_what_a_release_saved_opens_whole(release, ending):
    counts = lm.confusion_matrix(release / f"counts{ending}", group_by="g", weight="n")
    assert_same(counts, lm.confusion_matrix(RELEASED_TABLE, group_by="g"))
    classes = lm.files(release / f"classes{ending}").read(["g", "label"], ["tp", "f1"])
    assert_same(classes, lm.per_class(RELEASED_TABLE, group_by="g").select(classes.columns))
    best = lm.files(release / f"best{ending}").read(["model"], ["fmax"])
    assert_has(best, model="+ngram", fmax=2 / 3)


@each_ending
def test_float_groups_and_thresholds_that_version_0_2_0_saved(ending):
    folder = RELEASES[1]
    groups = [float("inf"), 0.5, float("nan"), None]
    table = pl.DataFrame({"g": groups, "truth": [1, 1, 0, 0], "prediction": [1, 0, 0, None]})
    # In delimited text, NaN among numbers is a missing value.
    table = table.fill_nan(None) if ending.endswith("sv") else table
    counts = lm.confusion_matrix(folder / f"floats{ending}", group_by="g", weight="n")
    assert_same(counts, lm.confusion_matrix(table, group_by="g"))
    scores = pl.DataFrame({"truth": ["a", "b"], "a": [0.4, 0.39], "b": [0.69, 0.7]})
    found = lm.multilabel_summary(
        scores, scores=["a", "b"], threshold=folder / f"thresholds{ending}", separators=";"
    )
    assert_has(found, exact_match=1)


def test_a_marker_among_unsigned_counts_is_a_label_only_in_its_sorted_place():
    Path("ours.csv").write_text("truth,prediction,n\nEU,EU,3\nNA,NA,2\nSA,NA,1\nSA,,2\n")
    assert lm.per_class("ours.csv", weight="n")["label"].to_list() == ["EU", "NA", "SA"]
    Path("dplyr.csv").write_text("truth,prediction,n\nEU,EU,3\nSA,SA,2\nSA,NA,1\nNA,EU,2\n")
    with pytest.raises(lm.InputError, match="nulls="):
        lm.per_class("dplyr.csv", weight="n")
    # These are in our order too, and NA sorts between the labels, but no row shows it there.
    Path("last.csv").write_text("truth,prediction,n\nEU,EU,3\nEU,NA,1\nSA,SA,2\n")
    with pytest.raises(lm.InputError, match="nulls="):
        lm.per_class("last.csv", weight="n")


@each_release
def test_the_macros_that_a_release_installed_work_and_can_be_replaced(release):
    Path("old.duckdb").write_bytes(lzma.decompress((release / "macros.duckdb.xz").read_bytes()))
    query = "SELECT accuracy FROM loc_summary('t')"
    if IS_DUCKDB_1:
        pytest.skip("DuckDB 2 wrote the file, which DuckDB 1 cannot open")
    with duckdb.connect("old.duckdb") as connection:
        connection.from_arrow(calls("aabb", "abbb").to_arrow()).create("t")
        assert connection.sql(query).fetchall() == [(0.75,)]
        lm.install(connection)
        assert connection.sql(query).fetchall() == [(0.75,)]


@each_ending
@pytest.mark.parametrize(
    ("key", "text"),
    [
        (datetime.timedelta(days=1), "P1D"),
        (b"\xff\x00", "ff00"),
        (["a", "b"], '["a","b"]'),
        ({"a": 1}, '{"a":1}'),
    ],
)
def test_groups_of_types_that_text_has_no_form_for(ending, key, text):
    save_table(pl.DataFrame({"g": [key], "n": 1}), path := Path(f"out{ending}"))
    if ending == ".parquet":
        assert pl.read_parquet(path)["g"].to_list() == [key]
    elif "json" in ending:
        assert json.loads(path.read_text().strip("[]"))["g"] in (key, text)
    else:
        assert lm.files(path).read(["g"]).item() == text


def run_python(code):
    prelude = "import os, signal, polars as pl; from loc_metrics.output.saving import *\n"
    environment = {**os.environ, "PYTHONPATH": str(Path(lm.__file__).parents[1])}
    return subprocess.run(
        [sys.executable, "-c", prelude + code], capture_output=True, text=True, env=environment
    )


def test_a_full_disk_is_named_and_leaves_nothing():
    done = run_python(
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
        "for ending in TABLE_ENDINGS:\n"
        "    try: save_table(pl.DataFrame({'n': range(9999)}), 'out' + ending)\n"
        "    except InputError as error: print(error)"
    )
    for ending, line in zip(TABLE_ENDINGS, done.stdout.splitlines(), strict=True):
        assert line.startswith(f"out{ending}: cannot write it: ")
        assert "File too large" in line
    assert os.listdir() == []


def test_sigterm_leaves_no_draft():
    done = run_python("with replacing('out.csv'): signal.raise_signal(signal.SIGTERM)")
    assert (done.returncode, os.listdir()) == (143, [])
