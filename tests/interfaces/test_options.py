"""What only the command has: its help, and its options for reading and for pipelines."""

import inspect
import os
import subprocess
import sys

import click
import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same, cli, cli_table
from loc_metrics import catalog
from loc_metrics.interfaces.cli import main
from tables import assert_has, calls

EXAMPLE = lm.example(600).with_columns(pl.col(pl.Float32).cast(pl.Float64))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    EXAMPLE.write_parquet("in.parquet")
    EXAMPLE.write_csv("in.csv")


def write(name, text):
    with open(name, "w", encoding="utf-8") as file:
        file.write(text)


def test_the_help_lists_every_command_by_job_with_its_whole_summary():
    text = " ".join(cli("--help").stdout.split())
    for measure in catalog.measures():
        if measure.command:
            headline = inspect.getdoc(measure.function).splitlines()[0].replace("`", "")
            assert f"{measure.command} {headline}".replace("- ", "-") in text.replace("- ", "-")
    jobs = [
        "Predicted labels:",
        " per-class ",
        "Scores and probabilities:",
        " auc ",
        "Ontologies and CAFA:",
        " cafa ",
    ]
    assert [text.index(word) for word in jobs] == sorted(text.index(word) for word in jobs)


def test_the_help_has_only_the_options_that_apply():
    def options(*words):
        return {word for word in cli(*words, "--help").stdout.split() if word.startswith("--")}

    assert "--coverage" in options("bootstrap", "--of", "precision-at-coverage") - options(
        "bootstrap"
    )
    assert "--no-call" in options("summary") - options("auc")
    assert "--interval" in options("summary") - options("confusion-matrix")
    assert "--require-empty" in options("weak-slices") - options("slices")


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_option_is_explained(name):
    options = [p for p in main.get_command(None, name).params if isinstance(p, click.Option)]
    assert [option.name for option in options if not option.help.partition("  [default")[0]] == []


@pytest.mark.parametrize("option", ["--truth", "--weight", "-o", "--where", "--encoding", "--seed"])
def test_an_option_that_takes_one_value_is_not_repeated_silently(option):
    result = cli("summary", "in.parquet", option, "1", option, "2")
    assert (result.exit_code, "takes one value, but is repeated" in result.stderr) == (2, True)


def test_a_repeated_prediction_is_a_model_each():
    calls("ab", "aa", other=["a", "b"]).write_csv("two.csv")
    found = cli_table("summary", "two.csv", "--prediction", "prediction", "--prediction", "other")
    assert found.select("model", "accuracy").rows() == [("other", 1), ("prediction", 0.5)]


@pytest.mark.parametrize("path", ["in.parquet", "in.csv"])
@pytest.mark.parametrize(
    "condition", ["model = 'ngram' AND score > 0.5", "protein < 9", "truth <> 'Nucleus'", "FALSE"]
)
def test_where(path, condition):
    rows = EXAMPLE.filter(pl.sql_expr(condition))
    assert cli("per-class", path, "--where", condition, "-o", "out.parquet").exit_code == 0
    assert_same(pl.read_parquet("out.parquet"), lm.per_class(rows))


def test_where_on_a_saved_result():
    lm.per_class(EXAMPLE).write_csv("classes.csv")
    found = cli_table("expected-change", "classes.csv", "--rho", 0.1, "--where", "f1 > 0.65")
    assert_same(found, lm.expected_change(lm.per_class(EXAMPLE).filter(pl.col("f1") > 0.65), 0.1))


def test_a_marker_for_no_truth():
    write("marked.csv", "truth,prediction\na,a\n?,a\nb,?\n")
    found = cli_table("summary", "marked.csv", "--unlabelled", "?", "--no-call", "?")
    assert_has(found, n=2, unlabelled=1, coverage=0.5, n_labels=2)


def test_a_file_per_model():
    os.mkdir("runs")
    for (name,), rows in EXAMPLE.group_by("model"):
        rows.drop("model").write_csv(f"runs/{name}.csv")
    found = cli_table("summary", "runs", "--file-column", "model", "--group-by", "model")
    assert_same(found, lm.summary(EXAMPLE, group_by="model"))


def test_other_names_for_the_classes_and_the_id():
    write(
        "names.csv",
        "from,to\nCytosol,Cytoplasm\nInner,Cytoplasm\nOther,\n0,Cytoplasm\n1,Nucleus\nNUC,Nucleus\n",
    )
    write(
        "truth.csv",
        "gene,one,many\nA,Cytosol,Cytosol; Inner\nB,Nucleus,Nucleus;Other\nC,Other,Other\n",
    )
    write("calls.csv", "id,prediction,p_Cytoplasm,p_NUC\nA,0,0.9,0.1\nB,0,0.2,0.8\nC,1,0.6,0.4\n")
    flags = ["calls.csv", "--truth-file", "truth.csv", "--on", "gene=id", "--rename", "names.csv"]
    assert_has(cli_table("summary", *flags, "--truth", "one"), n=2, unlabelled=1, accuracy=0.5)
    assert_has(cli_table("summary", *flags, "--truth", "one", "--prefix", "p_"), accuracy=1)
    many = ["--truth", "many", "--separators", ";"]
    found = cli_table("multilabel-per-class", *flags, *many, "--prefix", "p_", "--threshold", 0.5)
    assert found.select("label", "tp", "fp", "fn").rows() == [
        ("Cytoplasm", 1, 0, 0),
        ("Nucleus", 1, 0, 0),
    ]
    assert_has(cli_table("multilabel-summary", *flags, *many), n=2, unlabelled=1, exact_match=0.5)


def test_a_row_whose_only_indicator_is_renamed_to_nothing_is_unlabelled():
    write("names.csv", "from,to\nother,\n")
    write("rows.csv", "a,b,other,prediction\n1,0,1,a\n0,0,1,a\n0,0,0,b\n")
    flags = ["--truth", "a,b,other", "--separators", ";", "--rename", "names.csv"]
    assert_has(cli_table("multilabel-summary", "rows.csv", *flags), n=2, unlabelled=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nc,d\n", "header from,to"),
        ("from,to\na,b\na,c\n", "several names"),
        ("from,to,remark\nNucleus,Membrane,\n", "same label"),
        ("from,to\ncytoplasm,Cytosol\n", "has 'cytoplasm', but the table holds 'Cytoplasm'"),
    ],
)
def test_bad_renamings(text, message):
    write("names.csv", text)
    assert (
        message
        in cli("auc", "in.parquet", "--scores", "Nucleus,Membrane", "--rename", "names.csv").stderr
    )


def test_a_threshold_curve_is_drawn_as_roc_and_as_precision_against_recall():
    cli(
        "threshold-curve",
        "in.parquet",
        "--scores",
        "Nucleus",
        "--plot",
        "curves.svg",
        "-o",
        "out.csv",
    )
    with open("curves.svg", encoding="utf-8") as file:
        drawn = file.read()
    assert "X-axis titled 'False positive rate'" in drawn
    assert "Y-axis titled 'Precision'" in drawn


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_does_not_fit_ends_in_one_message(unbuffered):
    resource = pytest.importorskip("resource")
    with open("out.csv", "wb") as output:
        result = subprocess.run(
            [sys.executable, "-m", "loc_metrics", "example", "--rows", "900"],
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        )
    assert (result.returncode, result.stderr) == (
        1,
        "Error: Cannot write the result: File too large.\n",
    )


def test_a_message_names_switches_as_the_shell_spells_them():
    write("amounts.csv", "truth,prediction,cents\na,a,250\nb,a,990\n")
    message = cli("summary", "amounts.csv", "--weight", "cents", "--interval").stderr
    assert "Pass --frequencies if each" in message
    assert "or --no-frequencies if it" in message
