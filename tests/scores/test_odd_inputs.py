"""Days on which a job gets strange rows, and Float32 scores beside Float64 ones."""

import math

import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same, frame, lazy, parquet

CLASS_MEASURES = [
    "auc",
    "auc_summary",
    "best_threshold",
    "threshold_curve",
    "macro_roc_curve",
    "probability_summary",
    "calibration_curve",
]
COVERAGE_MEASURES = [
    "coverage_curve",
    "coverage_summary",
    "precision_at_coverage",
    "coverage_at_precision",
]
DAY = pl.DataFrame({"truth": [0, 1], "p": [0.2, 0.7], "q": [0.8, 0.3]})
ODD_DAYS = {
    "no positives": DAY.with_columns(truth=pl.Series([0, 0])),
    "no negatives": DAY.with_columns(truth=pl.Series([1, 1])),
    "both wrong": DAY.with_columns(truth=pl.Series([1, 0])),
    "no labels": DAY.with_columns(truth=pl.lit(None, pl.Int64)),
    "no labels, untyped": DAY.with_columns(truth=pl.lit(None)),
    "no labels, as pandas writes them": DAY.with_columns(truth=math.nan),
    "no rows": DAY.clear(),
}


@pytest.mark.parametrize("name", CLASS_MEASURES + COVERAGE_MEASURES)
def test_an_odd_day_has_the_columns_and_types_of_any_other(name):
    calls = [{"scores": {0: "q", 1: "p"}}]
    calls += [] if name in (*COVERAGE_MEASURES, "auc_summary") else [{"scores": "p"}]
    for options in calls:
        usual = frame(name, DAY, **options)
        for odd, day in ODD_DAYS.items():
            result = frame(name, day, **options)
            assert result.schema == usual.schema, (odd, options)
            if "label" in usual.columns:
                assert set(result["label"]) <= set(usual["label"]), (odd, options)


@pytest.mark.parametrize("name", CLASS_MEASURES + COVERAGE_MEASURES)
def test_listed_classes_need_not_occur(name):
    day = DAY.rename({"p": "spam", "q": "ham"})
    options = {"scores": ["ham", "spam"], "labels": ["ham", "spam"]}
    usual = frame(name, day.with_columns(truth=pl.Series(["ham", "spam"])), **options)
    for truth in (["ham", "ham"], ["spam", "ham"], [None, None], [math.nan] * 2):
        result = frame(name, day.with_columns(truth=pl.Series(truth)), **options)
        assert result.schema == usual.schema, truth


@pytest.mark.parametrize(
    ("truth", "options"),
    [
        ([0, 0], {"scores": "p"}),
        ([False, False], {"scores": "p"}),
        ([0, 0], {"scores": "1"}),
        (["ham", "ham"], {"scores": "spam", "labels": ["spam"]}),
        (["ham", "ham"], {"scores": {"spam": "p"}}),
    ],
)
def test_probabilities_on_a_day_without_positives(engine, truth, options):
    day = DAY.with_columns(truth=pl.Series(truth), spam="p", **{"1": "p"})
    summary = engine("probability_summary", day, "truth", **options)
    expected = (2, -math.log(0.8 * 0.3) / 2, (0.04 + 0.49) / 2, None, None, 0.45, None)
    assert summary.row(0) == pytest.approx(expected)
    curve = engine("calibration_curve", day, "truth", **options)
    assert curve["mean_score", "observed"].rows() == [(0.2, 0), (0.7, 0)]


def test_a_day_without_labels_has_nothing_to_score(python_engine):
    day = ODD_DAYS["no labels, as pandas writes them"]
    assert python_engine("auc", day, "truth", "p").rows() == [(1, 0, None, None, 0)]
    assert python_engine("probability_summary", day, "truth", "p").rows() == [(0, *[None] * 6)]


# As a Float32, 0.7 lies below the Float64 0.7, and 0.1 above the Float64 0.1.
WIDE = pl.DataFrame({"truth": [1, 0, 1, 0], "prediction": 1, "p": [0.7, 0.1, 0.9, 0.7]})
NARROW = WIDE.cast({"p": pl.Float32})
AT_THRESHOLDS = [
    ("threshold_curve", {"scores": "p", "thresholds": [0.1, 0.7]}),
    ("macro_roc_curve", {"scores": "p", "thresholds": [0.1, 0.7]}),
    ("coverage_curve", {"score": "p", "thresholds": [0.1, 0.7]}),
    ("calibration_curve", {"scores": "p", "bins": 10}),
    ("calibration_curve", {"scores": "p", "bins": [0.1, 0.7]}),
]


@pytest.mark.parametrize(("name", "options"), [*AT_THRESHOLDS, ("auc", {"scores": "p"})])
@pytest.mark.parametrize("parts", [(NARROW, WIDE), (WIDE, NARROW)])
def test_a_float32_file_beside_a_float64_file(tmp_path, name, options, parts):
    for number, part in enumerate(parts):
        part.write_parquet(tmp_path / f"{number}.parquet")
    function, both = getattr(lm, name), pl.concat([WIDE, WIDE])
    assert_same(function(tmp_path, **options), function(both, **options), abs_tol=1e-7)
    intervals = [lm.bootstrap(data, of=function, seed=0, **options) for data in (tmp_path, both)]
    assert intervals[0]["estimate"].to_list() == pytest.approx(intervals[1]["estimate"].to_list())


@pytest.mark.parametrize(("name", "options"), AT_THRESHOLDS)
@pytest.mark.parametrize("run", [frame, lazy, parquet])
def test_a_float32_model_beside_a_float64_model(run, name, options):
    table = WIDE.with_columns(narrow=NARROW["p"], other="prediction")
    models = {"scores": None, "scores_by_model": ["narrow", "p"]}
    if "score" in options:
        models = {"prediction": ["other", "prediction"], "score": ["narrow", "p"]}
    alone = frame(name, NARROW, **options)
    result = run(name, table, **options | models)
    assert_same(result.drop("model"), pl.concat([alone, alone]), abs_tol=1e-7)


def test_a_float32_models_best_threshold_holds_beside_a_float64_model():
    table = pl.DataFrame({"truth": [1, 0], "wide": [0.5, 0.0], "narrow": [0.1, 0.0]})
    table = table.cast({"narrow": pl.Float32})
    best = lm.best_threshold(table, "truth", "narrow")
    result = lm.summary(table, scores_by_model=["narrow", "wide"], threshold=best)
    assert result["accuracy"].to_list() == [1, 1]
