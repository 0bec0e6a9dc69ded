"""The sentences and numbers of each kind of report, against the functions that they come from."""

import re

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.io.plugins import register_io_source

import loc_metrics as lm
from loc_metrics.output.report import page as rendering
from loc_metrics.output.report.wording import cutoff
from loc_metrics.sources.reader import Reader
from pages import Page, command, entered, told

DRAWS = {"resamples": 200, "seed": 3}
MARKUP = "</script><b>bold</b>"
CLASSES = ["Cytoplasm", "Extracellular", "Membrane", "Mitochondrion", "Nucleus", "Peroxisome"]


@pytest.fixture(autouse=True)
def without_drawing(request, monkeypatch):
    if "drawn" not in request.node.name:
        monkeypatch.setattr(rendering, "_image", lambda figure: "")


def report(data, *arguments, **options):
    return Page(lm.report(data, *arguments, **DRAWS | options))


def models(*errors, rows=600):
    """Models that are wrong in these shares of the rows, the same hard rows first."""
    random = np.random.default_rng(1)
    truth, hardness = random.integers(0, 3, rows), random.random(rows)
    calls = {
        name: (truth + (hardness + random.normal(0, 0.03, rows) < error)) % 3
        for name, error in zip("abc", errors, strict=False)
    }
    return pl.DataFrame({"id": range(rows), "truth": truth, **calls})


def stacked(wide):
    return wide.unpivot(index=["id", "truth"], variable_name="model", value_name="prediction")


def binary(rows=2000, power=1.0):
    random = np.random.default_rng(2)
    chance = random.beta(1, 2, rows)
    return pl.DataFrame({"truth": (random.random(rows) < chance) * 1, "p": chance**power})


def test_several_classes():
    rows = lm.example(1800)
    page = report(rows, group_by="model", unit="protein", level=0.9)
    drawn = {"group_by": "model", "unit": "protein", "level": 0.9, **DRAWS}
    totals = lm.bootstrap(rows, **drawn)
    gaps = lm.compare(rows, baseline="ngram", **drawn | {"group_by": ()})
    lead, weakest, confused, _ = page.findings
    assert lead.startswith(
        "transformer is the best model. The macro F1 of transformer is "
        f"{told(totals, model='transformer', metric='macro_f1')}, against "
        f"{told(totals, model='ngram', metric='macro_f1')} for ngram. The lead of "
        f"{told(gaps, 'difference', model_a='transformer', metric='macro_f1')} is real: p "
    )
    assert lead.endswith("paired by protein). transformer is also ahead of baseline.")
    assert page.tables["Main metrics"]["ngram"]["MCC"] == entered(
        totals, model="ngram", metric="mcc"
    )

    best = rows.filter(model="transformer")
    worst = lm.per_class(best).sort("f1").row(0, named=True)
    rates = lm.bootstrap(rows, of=lm.per_class, **drawn).filter(model="transformer")
    assert weakest.startswith(
        f"The weakest class of transformer on these rows is {worst['label']}. Its F1 is "
        f"{told(rates, label=worst['label'], metric='f1')} on {worst['support']} rows, with a "
        f"recall of {worst['recall']:.0%}."
    )
    errors = best.filter(pl.col("truth") != pl.col("prediction"))
    true, called, n = errors.group_by("truth", "prediction").len().sort("len").row(-1)
    assert f"to take {true} for {called}. That happens in {n} rows" in confused

    area = lm.auc(rows, scores=CLASSES, group_by="model").filter(model="ngram", label="Nucleus")
    by_model = page.tables["Each class by model"]["Nucleus, ngram"]
    assert by_model["ROC AUC"].startswith(f"{area['roc_auc'].item():.3f} 0.")
    half = lm.precision_at_coverage(rows.filter(model="ngram"), coverage=0.5)
    assert (
        page.tables["At each target"]["ngram, 50%"]["Macro precision"]
        == f"{half['macro_precision'].item():.3f}"
    )
    losses = lm.probability_summary(best, scores=CLASSES).row(0, named=True)
    assert f"they are off by {losses['ece']:.3f} on average" in page.said
    assert page.tables["Lower is better"]["transformer"]["Log loss"] == f"{losses['log_loss']:.3f}"


def test_a_class_that_is_never_true_is_pointed_out():
    page = report(pl.DataFrame({"truth": [1, 1, 2, 2], "prediction": [1, 3, 3, 2]}))
    assert "include class 3, which the truth never has. That makes 2 false alarms" in page.said


def test_the_change_in_f1_is_absolute():
    rows = pl.DataFrame({"truth": list("aaaabbbb"), "prediction": list("aabbaaab")})
    assert "Sensitivity to incomplete annotations" not in report(rows).sections
    rows = rows.select(pl.concat_list(name) for name in rows.columns)
    # For a, tp 2, fp 3, fn 2 become 3, 2, 3: from 4/9 to 6/11.
    row = report(rows).tables["The change in the F1"]["a"]
    assert (row["F1 now"], row["50% more"]) == ("0.444", f"+{6 / 11 - 4 / 9:.3f}")


def test_no_model_is_clearly_better():
    wide = models(0.3, 0.3)
    gaps = lm.compare(wide, prediction=["a", "b"], **DRAWS).filter(metric="macro_f1")
    assert gaps["p_value"].item() > 0.05
    page = report(wide, prediction=["a", "b"])
    assert page.findings[0].startswith("No model is clearly better.")
    assert f"could be chance: p = {gaps['p_value'].item():.3f} (" in page.said
    three = report(stacked(models(0.3, 0.3, 0.6)), model="model", unit="id").findings[0]
    assert re.fullmatch(r"No model is clearly the best\..* [ab] is clearly ahead of c\.", three)


def test_pairing_finds_a_lead_that_independent_samples_hide():
    rows = stacked(models(0.3, 0.26))
    assert report(rows, group_by="model", unit="id").said.startswith("b is the best model.")
    alone = report(rows, group_by="model").findings[0]
    unpaired = lm.compare(rows, paired=False, **DRAWS).filter(metric="macro_f1").row(0, named=True)
    assert alone.startswith("No model is clearly better.")
    assert f"p = {unpaired['p_value']:.3f} ({unpaired['method']}, without pairing)" in alone
    assert alone.endswith("naming their id as the unit sharpens the test.")
    far = report(stacked(models(0.2, 0.5))[1:], group_by="model", unit="id").findings[0]
    assert far.startswith("a is the best model.")
    assert "without pairing). A test paired by id was refused:" in far


def test_a_verdict_by_group_names_the_group():
    rows = stacked(models(0.2, 0.5)).with_columns(half=pl.col("id") % 2, fold=pl.col("id") % 5)
    page = report(rows, group_by="half")
    assert page.said.startswith("The macro F1 does not clearly differ by half.")
    assert "The rows were not grouped by model, so any models are pooled." in page.notes
    sites = report(rows.rename({"model": "site"}), group_by="site")
    assert sites.said.startswith("The macro F1 is worse in site b than in site a.")
    both = report(rows, group_by=["half", "model"], unit="id").findings
    assert [text[:31] for text in both[:2]] == [
        f"In half {n}, a is the best model." for n in (0, 1)
    ]
    assert "of a over all groups" in both[2]
    assert report(rows, group_by="fold", model="model", unit="id").said.startswith(
        "Of the 5 groups of fold, a is clearly the best in 5. a leads in fold 0, fold 1,"
    )


def test_many_classes_and_groups_have_one_table_with_the_rest_folded():
    random = np.random.default_rng(0)
    truth = random.integers(0, 77, 6000)
    is_wrong = random.random(6000) < np.where(truth == 40, 0.9, 0.1)
    rows = pl.DataFrame({"truth": truth, "prediction": (truth + 5 * is_wrong) % 77})
    page = report(rows.with_columns(site=pl.int_range(6000) % 12), group_by="site", resamples=20)
    classes = page.tables["The classes over all groups"]
    assert (len(classes), next(iter(classes))) == (77, "40")
    share = is_wrong[truth == 40].mean()
    assert classes["40"]["Most often taken for"] == f"45 {share:.0%} of the class"
    assert "It is most often taken for class 45." in page.said
    assert page.folded == ["Each class by site"]
    assert list(page.tables["Each class by site"])[:2] == ["40, 0", "40, 1"]


def test_one_value_has_one_interval():
    page = report(binary(300).with_columns(q=pl.col("p") ** 0.7), scores_by_model=["p", "q"])
    for metric in ("F1", "Precision", "Recall"):
        value = page.tables["Main metrics"]["p"][metric]
        assert page.tables["The classes of p"]["1"][metric] == value
        assert page.tables["Each class by model"]["1, p"][metric] == value


def test_only_rows_are_called_rows():
    rows = stacked(models(0.2, 0.5)).with_columns(w=1.5)
    page = report(rows, model="model", unit="id", weight="w")
    assert "600 labelled rows for each model" in page.facts
    assert page.tables["Main metrics"]["a"]["Weight"] == "900"
    assert "True weight" in page.tables["The classes of a"]["0"]
    assert "on a weight of" in page.said
    assert not re.search(r"\d rows", page.said)


def test_a_model_that_always_abstains():
    rows = pl.DataFrame({"truth": list("abc"), "prediction": None, "score": float("nan")})
    assert report(rows).said.startswith("The macro F1 is 0.000.")


def test_under_id2label_the_positive_is_still_class_1():
    rows = binary(300).select(truth=1 - pl.col("truth"), p=pl.concat_list("p", 1 - pl.col("p")))
    assert "% of well, and" in report(rows, scores="p", positions={0: "ill", 1: "well"}).said


def test_a_metric_of_which_less_is_better():
    wide = models(0.5, 0.2)
    page = report(wide, prediction=["a", "b"], metric="macro_fpr")
    gaps = lm.compare(wide, prediction=["a", "b"], **DRAWS)
    assert page.said.startswith("b is the best model. The macro FPR of b")
    assert f"The lead of {told(gaps, 'difference', metric='macro_fpr')} is real" in page.said


def test_binary_scores():
    rows = binary()
    page = report(rows, scores="p")
    areas = lm.bootstrap(rows, scores="p", of=lm.auc, **DRAWS)
    value, interval = told(areas, metric="roc_auc").removesuffix(")").split(" (")
    assert page.said.startswith(f"The ROC AUC is {value}. Its 95% interval is {interval}.")
    now = lm.per_class(rows, scores="p", threshold=0.5).row(1, named=True)
    best = lm.best_threshold(rows, scores="p").row(0, named=True)
    assert page.findings[1] == (
        f"At a threshold of 0.5, the predictions find {now['recall']:.0%} of class 1, and "
        f"{now['precision']:.0%} of those calls are right. That is an F1 of {now['f1']:.3f}. "
        f"On these rows, the best is {best['f1']:.3f}, at a threshold of {cutoff(best['threshold'], rows['p'])}."
    )
    strict = lm.best_threshold(rows, scores="p", maximize="precision", min_recall=0.9)
    assert page.tables["All rows"]["Recall of 90% or more"]["Missed"] == str(strict["fn"].item())
    assert "ROC" in page.figures
    assert "Precision against coverage" not in page.sections


def test_the_positive_one_of_two_named_classes():
    names = pl.col("truth").replace_strict({1: "ill", 0: "well"})
    rows = binary(400).select(names, prob_ill="p", prob_well=1 - pl.col("p"))
    for label, expected in ((None, "ill"), ("well", "well")):
        rates = lm.per_class(rows, scores={expected: f"prob_{expected}"}, threshold=0.3)
        page = report(rows, prefix="prob_", label=label, threshold=0.3)
        recall = rates.filter(label=expected)["recall"].item()
        assert page.tables["Main metrics"]["All rows"]["Recall"].startswith(f"{recall:.3f}")


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        (binary(), "The scores look calibrated."),
        (binary(power=0.5), "The scores are not calibrated: they are too high."),
        (binary(power=2), "The scores are not calibrated: they are too low."),
        (binary(100_000, 1.03), "The scores are nearly calibrated."),
        (binary(60), "There are too few rows to tell if the scores are calibrated."),
        (binary().with_columns(pl.col("p") * 9), "The scores are not probabilities, so"),
    ],
)
def test_calibration_is_judged_against_noise(rows, verdict):
    assert report(rows, scores="p", threshold=0.5).findings[2].startswith(verdict)


def test_the_noise_limit_is_that_of_calibrated_samples_however_rows_repeat():
    def limit(rows, **options):
        table = report(rows, scores="p", **options).tables["Lower is better"]
        return float(table["All rows"]["Noise limit"])

    rows, random = binary(500).with_row_index("id"), np.random.default_rng(0)
    samples = pl.concat(
        rows.with_columns(sample=sample, truth=random.random(500) < rows["p"].to_numpy())
        for sample in range(400)
    )
    errors = lm.probability_summary(samples, scores="p", group_by="sample")["ece"]
    # Three parts of the rows are tested.
    expected = errors.quantile(1 - 0.05 / 3)
    assert limit(rows) == pytest.approx(expected, rel=0.08)
    assert limit(pl.concat([rows] * 9), unit="id") == pytest.approx(expected, rel=0.08)
    weighed = rows.with_columns(w=9)
    assert limit(weighed, weight="w", frequencies=False) == limit(rows)
    assert limit(weighed, weight="w", frequencies=True) == pytest.approx(expected / 3, rel=0.1)


def test_a_score_that_could_be_either_is_asked_about():
    rows = binary(400).select("truth", score="p", prediction=(pl.col("p") >= 0.5).cast(int))
    sure = rows.with_columns(score=pl.max_horizontal("score", 1 - pl.col("score")))
    for table, options in ((rows, {}), (rows, {"score": "score"}), (sure, {"scores": "score"})):
        with pytest.raises(lm.InputError, match=r"as score=, and a class's probability as scores="):
            report(table, **options)
    assert "Curves" in report(rows, scores="score").sections
    assert "Precision against coverage" in report(sure, score="score").sections


@pytest.mark.parametrize("rows", [12, 400])
@pytest.mark.parametrize(
    ("scale", "options"),
    [
        (1, {}),
        (100, {}),
        (1, {"group_by": "half"}),
        (1, {"model": "half"}),
        (1, {"scores": {0: "sure"}}),
    ],
)
def test_a_confidence_given_as_scores_is_asked_about(rows, scale, options):
    table = binary(rows).with_columns(
        prediction=pl.col("p") >= 0.4,
        sure=scale * pl.max_horizontal("p", 1 - pl.col("p")),
        half=pl.int_range(rows) % 2,
    )
    with pytest.raises(lm.InputError, match="Pass a confidence as score="):
        report(table, **{"scores": "sure"} | options)


@pytest.mark.parametrize(
    ("true_type", "predicted_type"),
    [
        (pl.Int64, pl.Boolean),
        (pl.Boolean, pl.Int8),
        (pl.Decimal(3, 0), pl.Int64),
        (pl.Float64, pl.Boolean),
    ],
)
def test_booleans_and_decimals_meet_whole_numbers(true_type, predicted_type):
    def numbers(true_type, predicted_type):
        rows = binary(300).with_columns(pl.col("truth").cast(true_type), lot=pl.int_range(300) % 2)
        calls = [(pl.col("p") > cut).cast(predicted_type).alias(str(cut)) for cut in (0.3, 0.5)]
        tables = report(rows, prediction=calls, by="lot").tables
        return tables["Main metrics"], [
            [row["F1"], row["Missed"]] for row in tables["Each class by model"].values()
        ]

    assert numbers(true_type, predicted_type) == numbers(pl.Int64, pl.Int64)


def test_labels_0_and_1_that_are_predicted_in_every_row_are_no_vectors():
    rows = pl.DataFrame({"truth": [[0], [0, 1], [1], [1]], "p": [[0.9, 0.8]] * 4})
    assert (
        report(rows, scores="p").tables["Main metrics"]["All rows"]["Micro precision"][:5]
        == "0.625"
    )


def test_thresholds_that_were_saved_for_each_group():
    rows = binary(400).with_columns(site=pl.int_range(400) % 2)
    best = lm.best_threshold(rows, scores="p", group_by="site")
    table = report(rows, scores="p", threshold=best, group_by="site").tables["Main metrics"]
    assert [row["F1"][:5] for row in table.values()] == [f"{f1:.3f}" for f1 in best["f1"]]


def test_several_labels_per_row(tmp_path):
    text = "truth,prediction,lot\n" + "a|b,a|c,x\n" * 40 + "b,b,y\n" * 40 + "a|c,a,y\n" * 3
    (path := tmp_path / "sets.csv").write_text(text + '"",c,y\n,a,y\n')
    page = command(tmp_path, "report", path, "--separators", "|", "--by", "lot")
    totals = lm.bootstrap(path, of=lm.multilabel_summary, separators="|", **DRAWS)
    row = page.tables["Main metrics"]["All rows"]
    assert (row["Rows"], row["Micro F1"]) == ("84", entered(totals, metric="micro_f1"))
    assert "The weakest class is c. Its F1 is 0.000" in page.said
    assert "to take b for c. That happens in 40 rows, 50% of that class." in page.said
    assert f"weak where lot = 'x'. It is 0.000 there, against {40 / 44:.3f}" in page.said


def test_several_labels_from_scores():
    random = np.random.default_rng(0)
    chances = random.random((300, 3)).round(2)
    rows = pl.DataFrame({"truth": (random.random((300, 3)) < chances) * 1, "p": chances})
    options = {"scores": "p", "positions": list("xyz"), "threshold": 0.8, "at_least_one": True}
    options |= {"labels": ["z", "x"], "zero_division": 0}
    page, classes = report(rows, **options), lm.multilabel_per_class(rows, **options)
    assert {label: row["Recall"][:5] for label, row in page.tables["The classes"].items()} == {
        label: f"{recall:.3f}" for label, recall in classes["label", "recall"].rows()
    }
    assert "Calibration" in page.sections


def test_weak_slices():
    random = np.random.default_rng(0)
    age, lot = random.random(3000) * 80, random.choice(["x", "y"], 3000)
    is_wrong = random.random(3000) < np.where((lot == "y") & (age > 50), 0.5, 0.1)
    rows = pl.DataFrame({"age": age, "lot": lot, "truth": 1, "prediction": 1 + is_wrong})
    first = lm.weak_slices(rows, by=["age", "lot"], min_rows=10).row(0, named=True)
    assert (
        f"The accuracy is weak where {first['slice']}. It is {first['estimate']:.3f} there, "
        f"against {first['reference']:.3f} on the other rows."
    ) in report(rows, by=["age", "lot"]).said
    assert "No slice is clearly weak." in report(rows.filter(lot="x"), by="age").said


def test_weights_and_a_group_without_labels():
    rows = pl.DataFrame({"truth": [1, 2, 2, None], "prediction": [1, 1, 2, 1], "w": [0.5, 1, 3, 1]})
    rows = rows.with_columns(g=pl.Series([None, None, None, 1]))
    table = report(rows, weight="w", group_by="g").tables["Main metrics"]
    assert table["(none)"]["Accuracy"].startswith(f"{3.5 / 4.5:.3f} ")
    assert table["1"]["Accuracy"] == "–"


def test_saved_counts_give_the_findings_of_their_rows():
    rows = lm.example(300).select("truth", "prediction")
    assert report(lm.confusion_matrix(rows), weight="n").findings == report(rows).findings


def test_the_reading_options_of_other_commands(tmp_path):
    (tmp_path / "truth.csv").write_text("gene;truth\n1;cyt\n2;nuc\n3;?\n4;mem\n5;nuc\n")
    (tmp_path / "names.csv").write_text("from,to\ncyt,Cytosol\n")
    calls = "id,tool,prediction\n1,x,cyt\n2,x,none\n3,x,nuc\n4,x,mem\n5,x,nuc\n1,y,nuc\n"
    (tmp_path / "calls.csv").write_text(calls)
    page = command(
        *(tmp_path, "report", tmp_path / "calls.csv", "--truth-file", tmp_path / "truth.csv"),
        *("--on", "gene=id", "--rename", tmp_path / "names.csv", "--model", "tool"),
        *("--no-call", "none", "--unlabelled", "?", "--where", "gene < 5"),
    )
    accuracy = {k: row["Accuracy"][:5] for k, row in page.tables["Main metrics"].items()}
    assert accuracy == {"x": "0.667", "y": "0.000"}
    assert page.tables["The classes of x"]["Cytosol"]["Recall"].startswith("1.000")


def test_the_input_is_read_once(tmp_path, monkeypatch):
    rows = lm.example(30_000).drop(CLASSES)
    rows, scans = rows.with_columns(lot=pl.col("protein") % 3), []
    options = {"group_by": "model", "unit": "protein", "by": "lot", "resamples": 20}

    def scan(names, _, most, __):
        scans.extend([names] * (most is None))
        yield rows.select(names or rows.columns).head(most or rows.height)

    expected = report(register_io_source(scan, schema=rows.schema), **options).findings
    assert len(scans) == 1
    rows.write_parquet(tmp_path / "rows.parquet", row_group_size=1000)
    read, batches = [], Reader.batches

    def counting(self, shards):
        for batch in batches(self, shards):
            read.append(len(next(iter(batch.values()))))
            yield batch

    monkeypatch.setattr(Reader, "batches", counting)
    assert report(tmp_path / "rows.parquet", **options).findings == expected
    # The first rows are looked at beforehand.
    assert rows.height <= sum(read) <= 2 * rows.height


def test_too_many_groups_are_refused_from_the_first_batches():
    batch, given = pa.record_batch({"id": range(99), "truth": [1] * 99, "prediction": [1] * 99}), []
    batches = (given.append(number) or batch for number in range(10_000))
    with pytest.raises(lm.InputError, match="holds 50 groups, but 'id' make at least 99"):
        lm.report(pa.RecordBatchReader.from_batches(batch.schema, batches), group_by="id")
    assert len(given) < 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "page.csv"}, "must end in"),
        ({"output": "nowhere/page.html"}, "folder does not exist"),
        ({"metric": "roc_auc"}, "metric= must be one of"),
        ({"label": 1}, "positive one of two classes"),
        ({"threshold": 0.5}, "Drop it, or prediction="),
        ({"prediction": None}, "no column 'prediction'"),
        ({"prediction": ["a", "b"], "scores": "id"}, "which of the models"),
        ({"prediction": ["a", "b"], "model": "id"}, "are the models"),
        ({"truth": pl.lit(None, pl.Int64) + pl.col("truth")}, "nothing to report"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(lm.InputError, match=message):
        report(models(0.1, 0.2), **{"prediction": "a"} | options)


def test_the_drawn_page_stands_alone(tmp_path):
    rows = lm.example(300).filter(pl.col("model") != "ngram").select("model", "truth", "prediction")
    rows = rows.with_columns(pl.all().replace({"Nucleus": MARKUP, "baseline": MARKUP + "x" * 60}))
    html = lm.report(rows, group_by="model", title=MARKUP, output=tmp_path / "page.html", **DRAWS)
    assert (tmp_path / "page.html").read_text("utf-8") == html
    assert not any(text in html for text in ("<b>", "<script", "http://", "https://"))
    assert MARKUP in Page(html).tables["The classes of transformer"]
