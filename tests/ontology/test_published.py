"""BLAST on CAFA2's cellular component, against a dense NumPy calculation."""

import polars as pl
import pytest

import loc_metrics as lm
from loc_metrics.output.plot.cafa import cafa_curve
from tables import assert_has


@pytest.fixture(scope="module")
def blast(reference):
    folder = reference / "cafa2"
    inputs = (
        pl.read_parquet(folder / "blast_cco.parquet"),
        lm.read_annotations(folder / "leafonly_CCO.txt"),
        lm.read_obo(folder / "go_2013_cco.obo"),
    )
    proteins = (folder / "cco_all_type1.txt").read_text().split()
    return inputs, proteins, lm.read_information(folder / "ia_cco.tsv")


def test_summary(engine, blast):
    inputs, proteins, information = blast
    found = engine("cafa_summary", *inputs, proteins=proteins, information=information)
    assert_has(
        found, n=1259, normalized_smin=0.634118, information_micro_fmax=0.172063, aupr=0.2297
    )


def test_partial_mode(engine, blast):
    inputs, proteins, _ = blast
    assert_has(
        engine("cafa_summary", *inputs, proteins=proteins, mode="partial"), n=1242, fmax=0.348759
    )


def test_terms(engine, blast):
    inputs, proteins, _ = blast
    found = engine("cafa_per_term", *inputs, proteins=proteins)
    assert_has(found.select(pl.len(), pl.mean("roc_auc")), len=84, roc_auc=0.651297)


def test_the_chart_keeps_smin_in_view(blast):
    inputs, proteins, information = blast
    curve = lm.cafa_curve(*inputs, proteins=proteins, information=information)
    (rows,) = cafa_curve(curve, "ru-mi").to_dict()["datasets"].values()
    drawn = pl.DataFrame(rows)
    assert_has(drawn.filter("is_best"), s2=4.993309)
    assert drawn["misinformation"].max() == curve["remaining_uncertainty"].max()
    assert curve["misinformation"].max() > 2 * drawn["misinformation"].max()
