"""The section on where to cut a binary score."""

from typing import Any

from loc_metrics.output.report.estimates import (
    by_metric,
    estimates_of,
)
from loc_metrics.output.report.page import Finding, Section
from loc_metrics.output.report.predictions import Predictions
from loc_metrics.output.report.wording import class_name, cutoff, names, number, percent
from loc_metrics.scores.thresholds import best_threshold

RULES: dict[str, dict[str, Any]] = {
    "Highest F1": {},
    "Highest MCC": {"maximize": "mcc"},
    "Precision of 90% or more": {"maximize": "recall", "min_precision": 0.9},
    "Recall of 90% or more": {"maximize": "precision", "min_recall": 0.9},
}
AT_THRESHOLD = ("precision", "recall", "f1", "mcc", "fp", "fn")


def sections(table: Predictions, focus: Predictions, whose: str) -> list[Section]:
    if table.positive is None:
        return []
    keys = len(table.groups) + 1
    in_use = table.result(table.per_class, labels=[table.positive])
    if isinstance(threshold := table.settings["threshold"], float | int):
        in_use = in_use.with_columns(threshold=threshold)
    results = {"As predicted": in_use}
    results |= {rule: table.result(best_threshold, **more) for rule, more in RULES.items()}
    found = {rule: estimates_of(keys, result) for rule, result in results.items()}
    tables = [
        by_metric(
            names(key[:-1]),
            "Rule",
            {(rule,): own.get(key, {}) for rule, own in found.items()},
            ["threshold", *AT_THRESHOLD],
        )
        for key in found["As predicted"]
    ]
    text = (
        f"What each rule gives for {class_name(table.positive)}. These thresholds were chosen "
        "on the same rows that score them, so expect a little less on new ones."
    )
    return [Section("Thresholds", text, _findings(focus, whose), tables)]


def _findings(focus: Predictions, whose: str) -> list[Finding]:
    now = focus.result(focus.per_class, labels=[focus.positive]).row(0, named=True)
    best = focus.result(best_threshold).row(0, named=True)
    if now["recall"] is None or best["f1"] is None:
        return []
    threshold = focus.settings["threshold"]
    at = f"At a threshold of {threshold:g}, the" if isinstance(threshold, float | int) else "The"
    found = f"{percent(now['recall'])} of {class_name(focus.positive)}"
    verdict = f"{at} predictions{whose} find {found}"
    if now["precision"] is not None:
        verdict += f", and {percent(now['precision'])} of those calls are right"
    evidence = f"That is an F1 of {number(now['f1'])}. No threshold does much better on these rows."
    if best["f1"] > now["f1"] + 0.001:
        evidence = (
            f"That is an F1 of {number(now['f1'])}. On these rows, the best is "
            f"{number(best['f1'])}, at a threshold of {cutoff(best['threshold'])}."
        )
    return [Finding(verdict + ".", evidence)]
