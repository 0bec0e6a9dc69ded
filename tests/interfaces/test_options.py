"""What only the command has: its help, and its options for reading and for pipelines."""

import inspect
import os
import re
import subprocess
import sys
from itertools import product

import click
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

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


def test_a_message_leaves_paths_and_labels_as_they_are():
    os.mkdir("weight=1")
    write("weight=1/weight=.csv", "truth,prediction,w\na,a,weight=\n")
    message = cli("summary", "weight=1", "--weight", "w").stderr
    assert "weight=1/weight=.csv: Column 'w' holds 'weight='" in message


def test_the_help_survives_a_pipe_in_a_windows_code_page():
    command = [sys.executable, "-m", "loc_metrics", "information-accretion", "--help"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    shown = subprocess.run(command, capture_output=True, env=environment, check=True).stdout
    with pytest.raises(UnicodeEncodeError):
        shown.decode().encode("cp1252")


PLAIN = pl.DataFrame(
    {
        "truth": ["<=50K", "b", "b", "<=50K", "b"],
        "<=50K": [0.75, 0.0, 0.5, 0.25, 0.125],
        "b": [0.25, 1.0, 0.5, 0.75, 0.875],
    }
)


def outputs(shape):
    """PLAIN's scores in one column. Those of 0 are left out wherever the shape allows it."""
    vectors = PLAIN.drop("truth").rows()
    named = [{k: v for k, v in row.items() if v} for row in PLAIN.drop("truth").to_dicts()]
    if shape == "map":
        return pa.array([list(row.items()) for row in named], pa.map_(pa.string(), pa.float64()))
    if shape == "top-k":
        return pa.array([[{"label": k, "score": v} for k, v in row.items()] for row in named])
    sparse = {"type": 0, "size": 2, "indices": [1], "values": [1.0]}
    return pa.array([{"type": 1, "values": list(v)} if v[0] else sparse for v in vectors])


@pytest.mark.parametrize("has_truth_file", [False, True])
@pytest.mark.parametrize(
    ("shape", "ending"),
    [("map", "parquet"), ("map", "arrow"), *product(["top-k", "spark"], ["parquet", "jsonl"])],
)
def test_nested_scores_are_read_whole(shape, ending, has_truth_file):
    table = pa.table({"id": range(5), "truth": PLAIN["truth"].to_list(), "p": outputs(shape)})
    flags = ["--scores", "p", "--where", "id >= 0"]
    flags += ["--positions", "<=50K,b"] if shape == "spark" else []
    if has_truth_file:
        pq.write_table(table.drop_columns("p"), "truth.parquet")
        table = table.drop_columns("truth")
        flags += ["--truth-file", "truth.parquet", "--on", "id"]
    if ending == "jsonl":
        # Spark leaves out the fields that are null.
        rows = pl.from_arrow(table).write_ndjson()
        write("out.jsonl", re.sub(r',"\w+":null', "", rows))
    else:
        (pq.write_table if ending == "parquet" else feather.write_feather)(table, f"out.{ending}")
    expected = lm.auc(PLAIN, scores=["<=50K", "b"])
    assert_same(cli_table("auc", f"out.{ending}", *flags), expected, check_dtypes=False)


@pytest.mark.parametrize("positions", ["1=b,0=<=50K", "b=1,<=50K=0", "config.json"])
def test_positions_as_a_mapping(positions):
    write("config.json", '{"id2label": {"0": "<=50K", "1": "b"}}')
    logits = pl.concat_list(pl.col("<=50K", "b").log() + 3)
    PLAIN.select(truth=(pl.col("truth") == "b").cast(int), p=logits).write_parquet("out.parquet")
    found = cli_table(
        "per-class", "out.parquet", "--scores", "p", "--positions", positions, "--logits"
    )
    assert_same(found, lm.per_class(PLAIN, scores=["<=50K", "b"]), check_dtypes=False)


@pytest.mark.parametrize(
    ("typed", "argument"),
    [
        ("Nucleus,score", ["Nucleus", "score"]),
        ("old=Nucleus,new=score", {"old": "Nucleus", "new": "score"}),
        (
            "a=1=Nucleus,a=0=score,b=0=Nucleus,b=1=score",
            {"a": {1: "Nucleus", 0: "score"}, "b": {0: "Nucleus", 1: "score"}},
        ),
    ],
)
def test_scores_by_model(typed, argument):
    table = EXAMPLE.select("Nucleus", "score", truth=(pl.col("truth") == "Nucleus").cast(int))
    table.write_parquet("in.parquet")
    found = cli_table("auc", "in.parquet", "--scores-by-model", typed)
    assert_same(found, lm.auc(table, scores_by_model=argument), check_dtypes=False)


@pytest.mark.parametrize(
    ("typed", "bins"), [("4", 4), ("quantile", "quantile"), ("0,0.2,1", [0, 0.2, 1])]
)
def test_bins_as_a_count_a_word_or_edges(typed, bins):
    found = cli_table("calibration-curve", "in.parquet", "--scores", "Nucleus", "--bins", typed)
    assert_same(
        found, lm.calibration_curve(EXAMPLE, scores="Nucleus", bins=bins), check_dtypes=False
    )


@pytest.mark.parametrize(
    "flags",
    [
        "--scores a=Nucleus,a=Membrane",
        "--scores Nucleus --threshold a=0.1,a=0.2",
        "--scores Nucleus --positions 0=a,0=b",
    ],
)
def test_a_key_that_is_given_twice_is_refused(flags):
    assert "is given more than once" in cli("summary", "in.parquet", *flags.split()).stderr


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ("--no-paired", {"paired": False}),
        ("--unit protein --by half,truth", {"unit": "protein", "by": ["half", "truth"]}),
        ("--unit protein --run half", {"unit": "protein", "run": "half"}),
    ],
)
def test_the_designs_of_a_comparison(flags, arguments):
    table = EXAMPLE.with_columns(half=pl.col("protein") % 2)
    table.write_parquet("in.parquet")
    assert cli("compare", "in.parquet", *flags.split(), "-o", "out.parquet").exit_code == 0
    assert_same(pl.read_parquet("out.parquet"), lm.compare(table, **arguments))
