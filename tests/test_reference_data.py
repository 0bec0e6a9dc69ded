"""Values checked on public data, which is not part of the project."""

import gzip
import json

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

import loc_metrics as lm
from engines import assert_same, cli, cli_table, sql
from tables import assert_has

CLASSES = ["VF", "F", "M", "L"]
DEEPLOC_NAMES = {
    "Cytosol": "Cytoplasm",
    "Mitochondria": "Mitochondrion",
    "Inner mitochondria": "Mitochondrion",
    "Lysosome": "Lysosome/Vacuole",
}


@pytest.fixture(scope="module")
def hpc(reference):
    return pl.read_csv(reference / "yardstick/hpc_cv.csv").with_columns(
        score=pl.max_horizontal(CLASSES)
    )


def test_hpc_labels(engine, hpc):
    assert_has(
        engine("summary", hpc, "obs", "pred"),
        accuracy=0.708682,
        macro_f1=0.570451,
        mcc=0.515308,
        kappa=0.508248,
    )
    assert_has(
        engine("per_class", hpc, "obs", "pred").filter(label="M"),
        tp=79,
        fp=58,
        fn=333,
        tn=2997,
        mcc=0.286960,
    )


def test_hpc_straight_from_the_csv(reference, hpc):
    path = str(reference / "yardstick/hpc_cv.csv")
    expected = lm.per_class(hpc, "obs", "pred", group_by="Resample")
    assert_same(
        cli_table(
            "per-class", path, "--truth", "obs", "--prediction", "pred", "--group-by", "Resample"
        ),
        expected,
    )
    assert_same(sql("per_class", path, "obs", "pred", group_by=["Resample"]), expected)
    obs = pl.col("obs").loc_metrics
    assert_has(hpc.select(obs.f1("pred"), obs.mcc("pred")), f1=0.570451, mcc=0.515308)


def test_hpc_coverage(engine, hpc):
    table = engine("precision_at_coverage", hpc, "obs", "pred")
    assert table["micro_precision"].to_list() == pytest.approx(
        [0.828720, 0.785332, 0.719490, 0.708682], abs=6e-7
    )
    assert table["macro_precision"].to_list() == pytest.approx(
        [0.696801, 0.669383, 0.645919, 0.631422], abs=6e-7
    )
    assert_has(engine("coverage_summary", hpc, "obs", "pred"), confidence_auc=0.731630)


@pytest.mark.parametrize("order", [CLASSES, CLASSES[::-1]])
def test_hpc_areas(engine, hpc, order):
    expected = {
        "macro_auc": 0.869264,
        "weighted_auc": 0.868318,
        "hand_till_auc": 0.828867,
        "macro_curve_auc": 0.827958,
    }
    assert_has(engine("auc_summary", hpc, "obs", order), **expected)


def test_hpc_with_yardsticks_weights(engine, reference, hpc):
    checked = json.loads((reference / "yardstick/expected_tests.json").read_text())
    weighted = {name: values.get("case_weight") for name, values in checked.items()}
    averages = {
        f"{average}_{ours}": weighted[theirs][average]
        for ours, theirs in {"f1": "f_meas", "precision": "precision", "recall": "recall"}.items()
        for average in ("micro", "macro", "weighted")
    }
    found = engine("summary", hpc, "obs", "pred", weight="case_weight")
    assert_has(
        found, **averages, mcc=weighted["mcc"]["multiclass"], kappa=weighted["kap"]["multiclass"]
    )
    found = engine("auc_summary", hpc, "obs", CLASSES, weight="case_weight")
    assert_has(
        found,
        macro_auc=weighted["roc-auc"]["macro"],
        macro_average_precision=weighted["average-precision"]["macro"],
    )


def test_hpc_intervals_agree_with_scipy(hpc):
    truth, prediction = (
        hpc[name].replace_strict(CLASSES, range(4)).to_numpy() for name in ("obs", "pred")
    )

    def statistics(t, p, score):
        return np.array(
            [
                np.mean(t == p),
                metrics.f1_score(t, p, average="macro"),
                metrics.roc_auc_score(t == 2, score),
            ]
        )

    theirs = stats.bootstrap(
        (truth, prediction, hpc["M"].to_numpy()),
        statistics,
        paired=True,
        vectorized=False,
        n_resamples=1000,
        method="percentile",
        rng=1,
    )
    labels = lm.bootstrap(hpc, "obs", "pred", resamples=4000, seed=1).filter(
        pl.col("metric").is_in(["accuracy", "macro_f1"])
    )
    area = (
        lm.bootstrap(hpc, "obs", ["M"], of=lm.auc, resamples=4000, seed=1)
        .filter(metric="roc_auc")
        .drop("label")
    )
    ours = pl.concat([labels, area]).select("lower", "upper").to_numpy().T
    # The standard error of a 2.5% quantile of 1,000 draws is 0.085 standard deviations.
    assert (
        np.abs(ours - np.array(theirs.confidence_interval)) < 4 * 0.095 * theirs.standard_error
    ).all()


def test_deeploc(engine, reference):
    truth = pl.read_csv(
        reference / "deeploc2/Swissprot_compartments.tsv", separator="\t"
    ).drop_nulls("compartments")
    truth = truth.select(
        gene="genes",
        truth=pl.col("compartments").str.split(";").list.eval(pl.element().replace(DEEPLOC_NAMES)),
    )
    predictions = pl.read_csv(reference / "deeploc2/DeepLoc2_compartment.csv").with_columns(
        gene=pl.col("Protein_ID").str.split(";").list.first(),
        prediction=pl.col("Localizations").str.split("|"),
    )
    table = lm.align(
        truth.join(predictions, on="gene", how="semi"), predictions.unique("gene"), on="gene"
    )
    labels = truth["truth"].explode().unique().to_list()
    expected = {
        "macro_f1": 0.716324,
        "micro_f1": 0.751680,
        "exact_match": 0.565031,
        "hamming_loss": 0.088001,
    }
    assert_has(engine("multilabel_summary", table, labels=labels), n=2099, n_labels=7, **expected)
    assert_has(engine("auc_summary", table, "truth", labels), macro_auc=0.924747)


def test_deeploc_from_the_shell(reference, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    known = reference / "deeploc2/Swissprot_compartments.tsv"
    calls = pl.read_csv(reference / "deeploc2/DeepLoc2_compartment.csv")
    calls = calls.with_columns(pl.col("Protein_ID").str.extract("^([^;]+)"))
    (calls := calls.unique("Protein_ID", keep="first")).write_csv("calls.csv")
    pl.DataFrame(list(DEEPLOC_NAMES.items()), ["from", "to"], orient="row").write_csv("names.csv")
    given = ["calls.csv", "--truth-file", known, "--on", "genes=Protein_ID", "--separators", ";|"]
    given += ["--truth", "compartments", "--rename", "names.csv"]

    rows = pl.read_csv(known, separator="\t").drop_nulls("compartments")
    rows = rows.join(calls, left_on="genes", right_on="Protein_ID")
    truth = [{DEEPLOC_NAMES.get(c, c) for c in entry.split(";")} for entry in rows["compartments"]]
    labels = sorted(set().union(*truth))
    true = np.array([[label in entry for label in labels] for entry in truth])
    called = np.array([[c in entry.split("|") for c in labels] for entry in rows["Localizations"]])
    scores, named = rows[labels].to_numpy(), ",".join(labels)

    by_label = [*given, "--prediction", "Localizations", "--labels", named]
    assert cli_table("multilabel-per-class", *by_label)["mcc"].to_list() == pytest.approx(
        list(map(metrics.matthews_corrcoef, true.T, called.T))
    )
    jaccard = metrics.jaccard_score(true, called, average="samples")
    assert_has(cli_table("multilabel-summary", *by_label), item_jaccard=jaccard)
    curves = map(metrics.precision_recall_curve, true.T, scores.T)
    best = [np.max(2 * p * r / np.maximum(p + r, 1e-300)) for p, r, _ in curves]
    assert cli("best-threshold", *given, "--scores", named, "-o", "best.csv").exit_code == 0
    tuned = cli_table("multilabel-per-class", *given, "--scores", named, "--threshold", "best.csv")
    assert tuned["f1"].to_list() == pytest.approx(best)
    top = scores.max(axis=1)
    is_right = true[np.arange(len(top)), scores.argmax(axis=1)]
    half = cli_table("precision-at-coverage", *given, "--scores", named, "--coverage", 0.5)
    assert_has(half, micro_precision=is_right[top >= np.median(top)].mean())


def test_cafa2_blast(engine, reference):
    folder = reference / "cafa2"
    benchmark = (folder / "cco_all_type1.txt").read_text().split()
    truth = lm.read_annotations(folder / "leafonly_CCO.txt").filter(
        pl.col("protein").is_in(benchmark)
    )
    ontology, information = (
        lm.read_obo(folder / "go_2013_cco.obo"),
        lm.read_information(folder / "ia_cco.tsv"),
    )
    found = engine(
        "cafa_summary",
        pl.read_parquet(folder / "blast_cco.parquet"),
        truth,
        ontology,
        information=information,
    )
    assert_has(
        found, n=1259, fmax=0.346878, fmax_threshold=0.44, smin=4.993309, smin_threshold=0.92
    )


@pytest.mark.parametrize(
    ("name", "obo"), [("CCO", "go_2013_cco.obo"), ("BPO", "go_2013_bpo.obo.gz")]
)
def test_propagation_gives_the_organisers_file(engine, reference, name, obo):
    leaves, ontology = (
        lm.read_annotations(reference / f"cafa2/leafonly_{name}.txt"),
        lm.read_obo(reference / "cafa2" / obo),
    )
    assert_same(
        engine("propagate", leaves, ontology),
        lm.read_annotations(reference / f"cafa2/propagated_{name}.txt.gz"),
    )


def test_growth_between_two_dates(engine, reference):
    old, new = (
        pl.read_csv(path, separator="\t", infer_schema=False)
        .select(term="go_id", protein=pl.col("gene_ids").str.split("|"))
        .explode("protein")
        for path in sorted((reference / "go_two_dates").iterdir())
    )
    growth = engine("annotation_growth", old, new, None, include_new_proteins=True)
    assert_has(growth.select(pl.sum("added", "removed")), added=26_864, removed=14_644)


def test_every_obo_and_gaf_file_loads(reference):
    paths = list(reference.rglob("*.obo*"))
    assert len(paths) == 5
    for path in paths:
        text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()
        live = text.count("[Term]") - text.count("is_obsolete: true")
        assert lm.read_obo(path)["live_term"].drop_nulls().n_unique() == live
    path = reference / "gaf/goa_yeast.gaf"
    rows = [line.split("\t") for line in path.read_text().splitlines() if line[0] != "!"]
    kept = {(row[1], row[4]) for row in rows if "NOT" not in row[3]}
    assert set(lm.read_annotations(path, evidence="all").rows()) == kept
    assert set() < set(lm.read_annotations(path).rows()) < kept
