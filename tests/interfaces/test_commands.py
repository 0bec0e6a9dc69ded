import contextlib
import os
import re
import subprocess
import sys

import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same, cli, cli_table
from loc_metrics.interfaces.cli import main
from tables import assert_has, calls

AWKWARD = [
    "=1+1",
    "+",
    "-",
    "-1",
    "@x",
    "'=q",
    "''",
    " pad ",
    "pad\u00a0",
    "\u2003pad",
    "é",
    "e\u0301",
    "'e\u0301",
    "",
    "\tx",
    "</script><b>",
    "[red]a[/red]",
    "\x1b[31m",
    'a,"b"\nc',
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lm.example(300).write_parquet("in.parquet")
    pl.DataFrame({"truth": AWKWARD, "prediction": AWKWARD[::-1]}).write_parquet("awkward.parquet")


def on_a_terminal(*arguments, columns=80):
    pty = pytest.importorskip("pty")
    reader, terminal = pty.openpty()
    environment = os.environ | {"COLUMNS": str(columns), "TERM": "xterm"}
    process = subprocess.Popen(
        [sys.executable, "-m", "loc_metrics", *arguments],
        stdout=terminal,
        stderr=terminal,
        env=environment,
    )
    os.close(terminal)
    shown = b""
    with open(reader, "rb", buffering=0) as stream, contextlib.suppress(OSError):
        while piece := stream.read(4096):
            shown += piece
    assert process.wait() == 0
    return shown.decode()


@pytest.mark.parametrize("name", main.list_commands(None))
def test_help(name):
    result = cli(name, "--help")
    assert result.exit_code == 0
    assert ">>>" not in result.stdout


@pytest.mark.parametrize("rows", [1, 200_000])
def test_example_of_any_size(rows):
    assert cli("example", "--rows", rows, "-o", "out.parquet").exit_code == 0
    assert pl.read_parquet("out.parquet").equals(lm.example(rows))


def test_a_terminal_gets_a_whole_table_and_a_progress_bar():
    shown = on_a_terminal("summary", "in.parquet", "--group-by", "model")
    assert "Scoring" in shown
    lines = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", shown).splitlines()
    assert max(map(len, lines)) <= 80
    expected = lm.summary("in.parquet", group_by="model")
    assert set(expected.columns) | {f"{value:.4f}" for value in expected["macro_fpr"]} <= set(
        " ".join(lines).split()
    )


def test_labels_stay_text_on_a_terminal():
    shown = on_a_terminal("confusion-matrix", "awkward.parquet")
    assert all(text in shown for text in ("</script><b>", "[red]a[/red]", r"\x1b[31m"))
    assert "\x1b[31m" not in shown


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet", "json", "jsonl"])
def test_saved_counts_read_back_with_their_labels(ending):
    cli("confusion-matrix", "awkward.parquet", "-o", f"counts.{ending}")
    assert_same(lm.per_class(f"counts.{ending}", weight="n"), lm.per_class("awkward.parquet"))


@pytest.mark.parametrize(
    "labels",
    [["-1", "1"], ["1", "1.0"], ["True", "true"], ["'1", "1"], ["1", "0.5"], ["2020-01-01", "'x"]],
)
@pytest.mark.parametrize("group", ["7", "1e-7", "2020-01-01", "false", "x"])
def test_saved_text_that_looks_like_numbers_reads_back_as_text(labels, group):
    table = pl.DataFrame({"g": group, "truth": labels, "prediction": [labels[1], None]})
    table.write_parquet("text.parquet")
    flags = ["--group-by", "g", "--labels", ",".join(labels)]
    cli("confusion-matrix", "text.parquet", *flags, "-o", "counts.csv")
    options = {"group_by": "g", "labels": labels}
    expected = lm.confusion_matrix(table, **options)
    assert lm.confusion_matrix("counts.csv", weight="n", **options).equals(expected)


def test_text_that_needs_no_apostrophe_gets_none():
    labels = ["1.1.1.1", "2", "x"]
    pl.DataFrame({"truth": labels, "prediction": labels}).write_parquet("text.parquet")
    cli("confusion-matrix", "text.parquet", "-o", "counts.csv")
    assert pl.read_csv("counts.csv")["truth"].to_list() == labels


def test_negative_integers_and_float_weights_read_back():
    table = pl.DataFrame({"truth": [-1, 1], "prediction": [-1, None], "w": [2.0, 1.0]})
    table.write_parquet("signed.parquet")
    cli("confusion-matrix", "signed.parquet", "--weight", "w", "-o", "counts.csv")
    assert_same(lm.per_class("counts.csv", weight="n"), lm.per_class(table, weight="w"))


def test_a_spreadsheet_runs_nothing_and_a_pipe_is_exact():
    pl.read_parquet("awkward.parquet").with_columns(pl.lit("=g").alias("=name")).write_parquet(
        "grouped.parquet"
    )
    cli("per-class", "grouped.parquet", "--group-by", "=name", "-o", "out.csv")
    cells = pl.read_csv("out.csv", has_header=False, infer_schema=False)[:, :2].unpivot()["value"]
    assert not cells.str.contains(r"^[=+\-@\t\r]").any()
    assert cli_table("per-class", "awkward.parquet")["label"].to_list() == sorted(AWKWARD)


@pytest.mark.parametrize("output", ["in.parquet", "./in.parquet", "link.parquet", "hard.parquet"])
def test_an_output_never_replaces_an_input(output):
    os.symlink("in.parquet", "link.parquet")
    os.link("in.parquet", "hard.parquet")
    assert "is an input" in cli("summary", "i*.parquet", "-o", output).stderr
    assert (
        "is an input"
        in cli(
            "summary", "awkward.parquet", "--truth-file", "in.parquet", "--on", "x", "-o", output
        ).stderr
    )
    assert pl.read_parquet("in.parquet").equals(lm.example(300))


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_earlier_output_whole(tmp_path, monkeypatch, failure):
    (tmp_path / "out.csv").write_text("earlier")
    before = set(tmp_path.iterdir())

    def fail(self, path, **options):
        path.write_text("half")
        raise failure

    monkeypatch.setattr(pl.LazyFrame, "sink_csv", fail)
    assert cli("summary", "in.parquet", "-o", "out.csv").exit_code == 1
    assert ((tmp_path / "out.csv").read_text(), set(tmp_path.iterdir())) == ("earlier", before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("summary absent.parquet", "absent.parquet: no data file"),
        ("summary in.parquet --truth obs", "no column 'obs'"),
        ("summary in.parquet -o out.xlsx", "must end in"),
        ("summary in.parquet -o no/such/out.csv", "does not exist"),
        ("summary . -o out.csv", "input folder"),
        ("summary in.parquet --seed 1", "--seed needs --interval"),
        ("summary in.parquet --on protein", "go together"),
        ("summary in.parquet --scheduler nonsense://", "Cannot reach"),
        ("multilabel-summary in.parquet", "with --separators"),
        ("precision-at-coverage in.parquet --coverage half", "not a valid float"),
        ("compare in.parquet --unit protein --coverage 1", "No such option"),
        ("compare in.parquet --unit protein --of auc", "score columns in --scores"),
        ("compare in.parquet --of cafa", "ONTOLOGY PREDICTIONS TRUTH"),
        ("simulate --new 5 --odds-ratio 2", "does not go with"),
        ("simulate --new 5 --trials 0", "--trials must be"),
        ("example --rows -5", "rows"),
        ("cafa in.parquet in.parquet in.parquet", "no column 'term'"),
    ],
)
def test_bad_input_gives_one_message(arguments, message):
    result = cli(*arguments.split())
    assert (result.exit_code > 0, result.stdout, result.stderr.count("Error")) == (True, "", 1)
    assert message in result.stderr


def test_a_closed_pipe_is_quiet():
    command = [sys.executable, "-m", "loc_metrics", "example", "--rows", "200000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"model,")
        process.stdout.close()
        assert process.stderr.read() == b""


def test_truth_in_its_own_file(tmp_path):
    (tmp_path / "truth.csv").write_text("ID;label;w\n1;1;2\n2;2;1\n3;2;1\n")
    (tmp_path / "calls.csv").write_text("model,id,label\nx,1,1\nx,2,other\nx,007,1\ny,3,2\n")
    flags = [
        "--truth-file",
        "truth.csv",
        "--on",
        "id",
        "--truth",
        "label",
        "--prediction",
        "label",
        "--group-by",
        "model",
    ]
    assert (
        "3 ids of the truth lack a prediction, and 1 predicted ids lack a truth"
        in cli("summary", "calls.csv", *flags).stderr
    )
    table = cli_table("summary", "calls.csv", *flags, "--weight", "w")
    assert table.select("model", "n", "unlabelled", "coverage", "accuracy").rows() == [
        ("x", 4, 1, 0.75, 0.5),
        ("y", 4, 0, 0.25, 0.25),
    ]
    assert_has(
        cli_table("compare", "calls.csv", *flags[:-2], "--unit", "id").filter(metric="coverage"),
        difference=1 / 3,
    )
    calls("a", "a", id=[99], model=["x"]).write_parquet("strangers.parquet")
    assert "No id matches" in cli("summary", "strangers.parquet", *flags[:6]).stderr


def test_interval_and_saved_results_feed_the_next_command():
    expected = lm.bootstrap("in.parquet", of=lm.per_class, unit="protein", seed=1)
    cli(
        "per-class",
        "in.parquet",
        "--interval",
        "--unit",
        "protein",
        "--seed",
        1,
        "-o",
        "ci.parquet",
    )
    assert_same(pl.read_parquet("ci.parquet"), expected)
    cli("per-class", "in.parquet", "-o", "classes.csv")
    classes = lm.per_class("in.parquet")
    assert_same(
        cli_table("expected-change", "classes.csv", "--rho", "0.1,0.2"),
        lm.expected_change(classes, [0.1, 0.2]),
    )
    assert_same(
        cli_table("simulate", "classes.csv", "--new", "fn", "--seed", 1),
        lm.simulate_f1(classes, "fn", seed=1),
    )
    assert (
        cli_table("simulate", "--measure", "s2", "--known", 8, "--steps", 3, "--new", 1).height == 9
    )
