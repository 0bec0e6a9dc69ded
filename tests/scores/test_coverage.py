import decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import loc_metrics as lm
from engines import sql
from tables import assert_has, calls


def test_aurc(engine):
    assert_has(engine("coverage_summary", calls("aaa", "aba", score=[0.9, 0.8, 0.7])), aurc=5 / 18)


def test_a_threshold_above_all_scores(engine):
    curve = engine("coverage_curve", calls("ab", "ab", score=[0.2, 0.4]), thresholds=[0.9])
    assert_has(curve, coverage=0, n=0, micro_precision=None, macro_precision=None, macro_recall=0)


@pytest.mark.parametrize(
    "score", [pl.Series([0.7], dtype=pl.Float32), [0.7], [decimal.Decimal("0.7")]]
)
def test_a_score_passes_its_own_value(engine, score):
    table = calls("a", "a", score=score)
    assert_has(engine("coverage_curve", table, thresholds=[0.7]), threshold=0.7, coverage=1)
    assert_has(
        engine(
            "threshold_curve",
            table.with_columns(wide=0.1),
            "truth",
            {"a": "score", "b": "wide"},
            thresholds=[0.7],
        )[0],
        tp=1,
    )


def test_a_target_that_floats_overshoot(engine):
    table = calls("a" * 100, "a" * 100, score=range(100))
    assert_has(engine("precision_at_coverage", table, coverage=[0.07]), n=7, threshold=93)


def test_ties_move_together_and_a_target_can_be_out_of_reach(engine):
    result = engine(
        "precision_at_coverage",
        calls("aaaa", "aab-", score=[0.5, 0.5, 0.5, None]),
        coverage=[0.25, 1],
    )
    assert result.select("target", "coverage", "n").rows() == [(0.25, 0.75, 3), (1, None, None)]


def test_coverage_at_precision_looks_past_a_dip(engine):
    table = calls("aaaaa", "abaab", score=[5, 4, 3, 2, 1])
    assert_has(engine("coverage_at_precision", table, precision=0.75), threshold=2, coverage=0.8)


def test_integer_scores_that_floats_cannot_tell_apart(engine):
    assert engine("coverage_curve", calls("aa", "ab", score=[2**60 + 1, 2**60]))[
        "micro_precision"
    ].to_list() == [0.5, 1]


SCORED = [
    ("coverage_curve", {}),
    ("coverage_curve", {"thresholds": [0.5]}),
    ("precision_at_coverage", {}),
    ("coverage_at_precision", {}),
    ("coverage_summary", {}),
    *(
        (name, {"truth": "truth", "scores": {"a": "score"}})
        for name in ("auc", "auc_summary", "macro_roc_curve")
    ),
    ("threshold_curve", {"truth": "truth", "scores": {"a": "score"}, "thresholds": [0.5]}),
]


@pytest.mark.parametrize(("name", "options"), SCORED)
@pytest.mark.parametrize("bad", [None, float("nan")])
def test_a_needed_score_must_be_there(engine, name, options, bad):
    with pytest.raises(lm.InputError, match="'score' holds a null or NaN"):
        engine(name, calls("aa", "aa", score=[0.1, bad]), **options)
    assert engine(name, calls("a-", "aa", score=[0.1, bad]), **options).height


@pytest.mark.parametrize(("name", "options"), SCORED)
def test_a_nan_that_parquet_statistics_hide(tmp_path, name, options):
    path = str(tmp_path / "nan.parquet")
    pq.write_table(
        pa.table({"truth": ["a"] * 3, "prediction": ["a"] * 3, "score": [0.1, float("nan"), 0.3]}),
        path,
    )
    for run in (getattr(lm, name), lambda *a, **k: sql(name, *a, **k)):
        with pytest.raises(lm.InputError, match="NaN"):
            run(path, **options)


def test_hidden_nans_in_labels_and_weights(tmp_path):
    path = str(tmp_path / "nan.parquet")
    pq.write_table(pa.table({"truth": [1, 1, 2], "prediction": [1.0, float("nan"), 2.0]}), path)
    assert_has(sql("summary", path), coverage=2 / 3)
    for name, scores in (("summary", []), ("auc", [{1: "truth"}])):
        with pytest.raises(lm.InputError, match="Weight column"):
            sql(name, path, "truth", *scores or ["truth"], weight="prediction")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("precision_at_coverage", {"coverage": [95]}, "up to 1"),
        ("coverage_at_precision", {"precision": [0]}, "above 0"),
        ("coverage_curve", {"thresholds": [float("nan")]}, "NaN"),
        ("coverage_curve", {"thresholds": "exact"}, "thresholds=? takes|--thresholds.*not a valid"),
        (
            "macro_roc_curve",
            {"truth": "truth", "scores": {"a": "score"}, "thresholds": "exact"},
            "thresholds=? takes|--thresholds.*not a valid",
        ),
        ("coverage_curve", {"score": "truth"}, "must hold numbers"),
    ],
)
def test_refusals(engine, name, options, message):
    with pytest.raises(lm.InputError, match=message):
        engine(name, calls("a", "a", score=[1]), **options)
