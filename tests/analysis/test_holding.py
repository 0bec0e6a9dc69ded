"""A quick version of benchmarks/interval_coverage.py."""

import runpy
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(Path(__file__).parents[2] / "benchmarks/interval_coverage.py")
SETTINGS = {setting.name: setting for setting in SCRIPT["SETTINGS"]}


def measured(setting, name, tables, **methods):
    methods = {SCRIPT[method]: most for method, most in {"ours": tables, **methods}.items()}
    return SCRIPT["measured"](SETTINGS[setting], name, tables, methods, population=100_000)


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ("ngLOC, 125 rows", "summary"),
        ("ngLOC, 125 rows", "per_class"),
        ("Area 0.98, 15 positives", "auc"),
    ],
)
def test_intervals_hold_where_the_percentile_bootstrap_fails(setting, name):
    found = measured(setting, name, 100, percentile=15)
    assert found["ours_held"].min() >= 0.92 > found["percentile_held"].min()
    if name == "per_class":
        assert found["ours_of_wilson"].max() <= 1.3


def test_equal_models_seldom_differ_in_a_rare_class():
    assert measured("Equal models, ngLOC, 637 rows", "per_class", 60)["ours_alarms"].max() <= 0.07


def test_a_biased_mean_over_small_classes_is_held():
    assert measured("Twelve classes, 150 rows", "summary", 200)["ours_held"].min() >= 0.92


def test_the_calibration_error_of_a_calibrated_model_is_held():
    found = measured("Calibrated, 300 rows", "probability_summary", 40)
    assert found.filter(metric="ece")["ours_held"].item() >= 0.92
