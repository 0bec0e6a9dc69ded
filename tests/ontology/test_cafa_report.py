"""The CAFA report says what the functions find."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import loc_metrics as lm
from pages import Page, command, entered, told
from tables import annotations

DRAWS = {"resamples": 200, "seed": 3}


@pytest.fixture(scope="module")
def cafa():
    random = np.random.default_rng(0)
    terms = [f"T{number}" for number in range(8)]
    ontology = pl.DataFrame({"term": ["R", *terms], "parent": [None] + ["R"] * 8})
    ontology = ontology.with_columns(
        namespace=pl.lit("place"), live_term="term", name="of " + pl.col("term")
    )
    pairs = pl.DataFrame({"protein": range(80)}).join(pl.DataFrame({"term": terms}), how="cross")
    is_true = random.random(640) < 0.3
    predictions = pl.concat(
        pairs.with_columns(model=pl.lit(model), score=expit(random.normal(skill * is_true)))
        for model, skill in (("good", 1.5), ("poor", 0.2))
    )
    information = pl.DataFrame({"term": terms, "information": np.arange(1.0, 9)})
    return (predictions, pairs.filter(is_true), ontology), information


def test_cafa(cafa):
    tables, information = cafa
    options = {"information": information, "threshold_step": 0.05, **DRAWS}
    growth_model = {"rho": 0.5, "recall_ratio": 0.5, "information_rho": 0.7}
    page = Page(lm.cafa_report(*tables, metric="smin", **growth_model, **options))
    totals = lm.bootstrap(*tables, of=lm.cafa_summary, **options)
    gaps = lm.compare(*tables, of=lm.cafa_summary, baseline="good", **options)
    lead, weakest, growth = page.findings
    assert lead.startswith(
        f"In namespace place, good is the best model. The Smin of good is "
        f"{told(totals, model='good', metric='smin')}, against "
        f"{told(totals, model='poor', metric='smin')} for poor. "
        f"The lead of {told(gaps, 'difference', metric='smin')} is real"
    )
    assert page.tables["place"]["poor"]["Fmax"] == entered(totals, model="poor", metric="fmax")
    terms = lm.cafa_per_term(*tables, threshold_step=0.05).filter(model="good")
    term, area = terms.sort("roc_auc")["term", "roc_auc"].row(0)
    assert f"lower ROC AUC for good than {term} (of {term}). It is {area:.3f}" in weakest
    settings = {"information": information, "threshold_step": 0.05}
    good, poor = lm.cafa_forecast(*tables, **growth_model, **settings).to_dicts()
    today = lm.cafa_summary(*tables, **settings)["smin"][0]
    assert (
        f"The Smin of good would go from {today:.3f} to {good['smin']:.3f}, "
        f"within limits of {good['best_smin']:.3f} to {good['worst_smin']:.3f}."
    ) in growth
    assert page.tables["With 50% more annotations, place"]["poor"] == {
        **page.tables["With 50% more annotations, place"]["poor"],
        "Fmax then": f"{poor['fmax']:.3f} {poor['worst_fmax']:.3f} to {poor['best_fmax']:.3f}",
        "Ratio to draw level": "–",
    }
    assert {"Semantic distance, place", "Smin as annotations grow, place"} <= set(page.figures)


@pytest.mark.parametrize(
    "options",
    [
        {"thresholds": [0.3], "max_terms": 3, "normalization": "gt", "proteins": [*range(30)]},
        {"include_roots": True, "propagation": "fill", "mode": "partial", "terms": ["R", "T1"]},
        {"known": pl.DataFrame({"protein": range(40), "term": "T1"}), "group_by": "half"},
    ],
)
def test_cafa_passes_its_settings_on(cafa, options):
    (predictions, truth, ontology), _ = cafa
    truth = truth.with_columns(half=pl.col("protein") // 40)
    tables = predictions.filter(model="good").drop("model"), truth, ontology
    fmax = lm.cafa_summary(*tables, **options)["fmax"][0]
    page = Page(lm.cafa_report(*tables, **options, resamples=20))
    assert f"the Fmax of the model is {fmax:.3f}." in page.findings[0]


def test_cafa_submissions_that_tie(cafa, tmp_path):
    (predictions, truth, _), _ = cafa
    (tmp_path / "teams").mkdir()
    for team in "ab":
        rows = predictions.filter(model="good").drop("model")
        rows.write_csv(tmp_path / f"teams/{team}.tsv", separator="\t", include_header=False)
    truth.write_csv(tmp_path / "truth.tsv", separator="\t", include_header=False)
    page = command(tmp_path, "cafa-report", "none", tmp_path / "teams", tmp_path / "truth.tsv")
    assert page.said.startswith("No model is clearly better. The Fmax of a")
    with pytest.raises(lm.InputError, match="use cafa_report"):
        lm.report(predictions)


def predicting(model, text):
    return annotations(text).with_columns(model=pl.lit(model), score=0.9)


def test_without_growth_the_best_model_stays_first():
    """Pooled over the proteins, B would win by its one protein with many terms."""
    small, large = [f"P{n}:T" for n in range(20)], [f"Q:U{n}" for n in range(40)]
    models = predicting("A", " ".join(small)), predicting("B", " ".join(large + small[:5]))
    truth = annotations(" ".join(small + large))
    page = Page(lm.cafa_report(pl.concat(models), truth, None, rho=0, **DRAWS))
    assert page.findings[0].startswith("A is the best model.")
    assert page.findings[-1].startswith("With more annotations, A stays first in the forecast")
    assert "from 0.976 to 0.976" in page.findings[-1]
    assert "No other model would draw level" in page.findings[-1]


@pytest.mark.parametrize(
    ("rho", "verdict", "evidence"),
    [
        (0.2, "careful stays first", "bold would have to find the new terms at 1.275 times"),
        (
            1,
            "bold overtakes careful",
            "bold would go from 0.500 to 0.750, within limits of 0.375 to 0.875",
        ),
    ],
)
def test_a_model_with_false_positives_can_take_the_lead(rho, verdict, evidence):
    truth = annotations("P:A P:B P:C P:D")
    models = predicting("careful", "P:A P:B"), predicting("bold", "P:A P:B P:C P:V P:W P:X P:Y P:Z")
    page = Page(lm.cafa_report(pl.concat(models), truth, None, rho=rho, **DRAWS))
    assert verdict in page.findings[-1]
    assert evidence in page.findings[-1]


def test_score_matrices_and_logits():
    truth = pl.DataFrame({"protein": ["P", "Q"], "term": ["A|B", "B"]})
    logits = pl.DataFrame({"protein": ["P", "Q"], "score": [[2.0, 1.0], [-1.0, 3.0]]})
    options = {"positions": ["A", "B"], "separators": "|", "thresholds": "exact"}
    assert "is 1.000" in Page(lm.cafa_report(logits, truth, None, **options, **DRAWS)).findings[0]
