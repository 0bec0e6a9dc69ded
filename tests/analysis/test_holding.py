"""A quick version of benchmarks/interval_coverage.py."""

import importlib
from pathlib import Path

import polars as pl
import pytest


@pytest.fixture
def measured(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    script = importlib.import_module("interval_coverage")
    settings = {setting.name: setting for setting in script.SETTINGS}

    def measure(setting, tables, metric):
        name = settings[setting].functions[0]
        found = script.measured(settings[setting], name, tables, population=200_000)
        return found.filter(pl.col("metric") == metric).row(0, named=True)

    return measure


@pytest.mark.parametrize(
    ("setting", "metric"),
    [
        ("ngLOC, 125 rows", "macro_recall"),
        ("100 classes, 1,000 rows", "macro_recall"),
        ("Area 0.98, 15 positives", "roc_auc"),
        ("An ECE of 0.093, 500 rows", "ece"),
    ],
)
def test_intervals_hold_and_are_not_wide(measured, setting, metric):
    found = measured(setting, 100, metric)
    assert found["held"] >= 0.92
    assert found["width"] <= 1.6


def test_the_calibration_error_of_a_calibrated_model_is_held(measured):
    assert measured("Calibrated, 300 rows", 40, "ece")["held"] >= 0.92


def test_equal_models_seldom_differ(measured):
    assert measured("Equal models, 100 classes", 50, "macro_recall")["found"] <= 0.07


@pytest.mark.parametrize(
    ("setting", "metric"),
    [
        ("Log loss, logits of SD 4", "log_loss"),
        ("Areas 0.995 and 0.988, 100 positives", "roc_auc"),
        ("Unequal models, four classes", "macro_f1"),
    ],
)
def test_real_gains_are_found_as_often_as_by_the_reference(measured, setting, metric):
    found = measured(setting, 30, metric)
    assert found["found"] >= 0.9 * found["reference"] > 0.4
