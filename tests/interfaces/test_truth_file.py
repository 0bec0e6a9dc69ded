"""`--truth-file`: which table a name means, and which rows are scored."""

from pathlib import Path

import polars as pl
import pytest
from sklearn import metrics

import loc_metrics as lm
from engines import assert_same, cli, cli_table
from tables import assert_has

JOIN = ["calls.csv", "--truth-file", "truth.csv", "--on", "id"]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(truth, calls):
    Path("truth.csv").write_text(truth.replace(" / ", "\n"))
    Path("calls.csv").write_text(calls.replace(" / ", "\n"))


@pytest.mark.parametrize(
    "scores",
    [
        "--scores target",
        "--scores 1=target",
        "--scores-by-model target",
        "--scores target_predicted",
    ],
)
def test_a_kaggle_pair(scores):
    write("id,target / 1,0 / 2,1 / 3,0 / 4,1", "id,target / 4,.45 / 3,.6 / 2,.7 / 1,.2")
    flags = [*JOIN, "--truth", "target", *scores.split()]
    assert_has(cli_table("auc", *flags), roc_auc=0.75)
    assert_has(cli_table("summary", *flags, "--threshold", 0.4), accuracy=0.75)


@pytest.mark.parametrize("scores", ["--scores p_a,p_b", "--scores p_a=p_a,p_b=p_b"])
def test_columns_of_0_and_1_named_like_the_scores(scores):
    write(
        "id,p_a,p_b / 1,0,1 / 2,1,1 / 3,0,0 / 4,1,0",
        "id,p_b,p_a / 1,.1,.2 / 2,.9,.7 / 3,.5,.6 / 4,.3,.45",
    )
    flags = [*JOIN, "--truth", "p_a,p_b", *scores.split()]
    assert cli_table("auc", *flags).select("label", "roc_auc").rows() == [
        ("p_a", 0.75),
        ("p_b", 0.5),
    ]
    found = cli_table("multilabel-per-class", *flags, "--threshold", 0.5)
    assert found.select("tp", "fp", "fn").rows() == [(1, 1, 1), (1, 1, 1)]


def test_a_prediction_in_the_truth_file_is_not_the_one_that_is_scored():
    write("id,truth,prediction / 1,a,a / 2,b,b", "id,prediction / 1,a / 2,a")
    assert_has(cli_table("summary", *JOIN), accuracy=0.5)
    write("id,truth,p_a,p_b / 1,a,1,0 / 2,b,0,1", "id,p_a,p_b / 1,.9,.1 / 2,.8,.2")
    assert_has(cli_table("summary", *JOIN, "--prefix", "p_"), accuracy=0.5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--truth label --scores target", "--truth-file has no column 'label'"),
        ("--truth target --scores target", "scored against itself"),
        ("--truth target --scores copy", "'copy' is only in --truth-file"),
        ("--truth target --prefix co", "No column of numbers begins with 'co'"),
    ],
)
def test_a_column_that_is_in_the_wrong_file(flags, message):
    write("id,target,copy / 1,0,0 / 2,1,1", "id,label,p / 1,0,.2 / 2,1,.3")
    assert message in cli("auc", *JOIN, *flags.split()).stderr


@pytest.mark.parametrize(
    "command",
    [
        "per-class --group-by model --where score>0.5",
        "summary --group-by model --interval --seed 1 --resamples 50",
        "compare --unit protein --seed 1 --resamples 50",
        "slices --by model --group-by model",
        "weak-slices --by truth --group-by model --require-empty",
        "auc --scores Nucleus,Membrane --group-by model",
        "precision-at-coverage --coverage 0.5 --group-by model",
        "calibration-curve --scores Nucleus --group-by model",
    ],
)
def test_two_files_give_what_one_gives(command):
    table = lm.example(600).with_columns(protein=pl.col("protein").cast(str))
    table.write_parquet("both.parquet")
    table.drop("truth").write_parquet("calls.parquet")
    table.select("protein", "truth").unique().write_parquet("truth.parquet")
    one = cli(*command.split(), "both.parquet", "-o", "one.parquet")
    flags = ["calls.parquet", "--truth-file", "truth.parquet", "--on", "protein"]
    two = cli(*command.split(), *flags, "-o", "two.parquet")
    assert two.exit_code == one.exit_code != 1, two.stderr
    assert_same(pl.read_parquet("two.parquet"), pl.read_parquet("one.parquet"))


def test_keep_chooses_the_rows():
    write("id,truth / 1,a / 2,b / 3,a / 9,b", "id,day,prediction / 1,1,a / 2,1,a / 3,2,a / 4,2,b")
    by_day = ["summary", *JOIN, "--group-by", "day"]
    assert "--keep" in cli(*by_day).stderr
    for keep, rows in {
        "truth": [(4, 0), (4, 1)],
        "predictions": [(2, 0), (1, 1)],
        "both": [(2, 0), (1, 0)],
    }.items():
        assert cli_table(*by_day, "--keep", keep).select("n", "unlabelled").rows() == rows
    assert "--keep needs --truth-file" in cli("summary", "calls.csv", "--keep", "both").stderr


@pytest.mark.parametrize("keep", ["predictions", "both"])
def test_where_means_the_predictions_day_and_skips_the_others(keep):
    Path("truth.csv").write_text("id,truth,day\n1,a,2\n2,b,3\n3,a,1\n")
    for day, text in {1: "id,prediction\n1,a\n2,a\n", 2: "damaged"}.items():
        Path(f"calls/day={day}").mkdir(parents=True)
        Path(f"calls/day={day}/p.csv").write_text(text)
    flags = ["summary", "calls", *JOIN[1:], "--keep", keep, "--where"]
    assert_has(cli_table(*flags, "day = 1"), n=2, accuracy=0.5)
    assert_has(cli_table(*flags, "day = 1 AND truth = 'b'"), n=1, accuracy=0)


def test_where_skips_partitions_without_keep_unless_it_asks_for_missing_predictions():
    Path("truth.csv").write_text("id,truth\n1,a\n2,b\n3,a\n")
    for day in (1, 2):
        Path(f"calls/day={day}").mkdir(parents=True)
        Path(f"calls/day={day}/p.csv").write_text(f"id,prediction\n{day},a\n")
    flags = ["summary", "calls", *JOIN[1:], "--where"]
    assert_has(cli_table(*flags, "day = 1 OR day IS NULL"), n=2, coverage=0.5)
    Path("calls/day=2/p.csv").write_text("damaged")
    assert_has(cli_table(*flags, "day = 1"), n=1, coverage=1)


def test_the_options_for_headerless_predictions_leave_the_truth_alone():
    write("id,truth / 1,a / 2,b", "1,a / 2,a")
    Path("calls.csv").rename("calls.csv.out")
    flags = ["calls.csv.out", *JOIN[1:], "--columns", "id,prediction", "--format", "csv"]
    assert_has(cli_table("summary", *flags), n=2, accuracy=0.5)


@pytest.mark.parametrize("keep", ["truth", "both"])
def test_models_and_runs_are_each_held_to_the_truth(keep):
    calls = "".join(f"{i},{net},{seed},a\n" for i in (1, 2) for net in "xy" for seed in (7, 8))
    write("id,truth / 1,a / 2,b / 3,a", f"id,net,seed,prediction / {calls}")
    flags = ["--model", "net", "--run", "seed", "--unit", "id", "--keep", keep]
    found = cli_table("compare", *JOIN, *flags, "--having", "metric = 'accuracy'")
    assert_has(found, difference=0)


def test_deeploc_beside_a_truth_of_0_and_1(reference):
    calls = reference / "deeploc2/DeepLoc2_compartment.csv"
    known = pl.read_csv(reference / "deeploc2/Swissprot_compartments.tsv", separator="\t")
    labels = ["Nucleus", "Endoplasmic reticulum", "Golgi apparatus", "Peroxisome"]
    truth = known.drop_nulls("compartments").select(
        pl.concat_str("genes", "geneUniProtID", separator=";").alias("Protein_ID"),
        *(pl.col("compartments").str.contains(label).cast(int).alias(label) for label in labels),
    )
    truth.write_csv("truth.csv")
    rows = truth.join(pl.read_csv(calls), on="Protein_ID")
    expected = {x: metrics.roc_auc_score(rows[x], rows[f"{x}_right"]) for x in labels}
    flags = ["--truth", ",".join(labels), "--scores", ",".join(labels), "--keep", "both"]
    found = cli_table("auc", calls, "--truth-file", "truth.csv", "--on", "Protein_ID", *flags)
    assert dict(found.select("label", "roc_auc").rows()) == pytest.approx(expected)
