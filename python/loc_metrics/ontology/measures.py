"""The CAFA measures, from sums over proteins.

Each protein's share of a measure changes only at its own scores. Those changes are added up by
threshold and then accumulated, so proteins are never crossed with thresholds.
"""

from collections.abc import Mapping
from typing import get_args

import numpy as np

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.rates import ratio, remainder
from loc_metrics.errors import InputError, require_choice
from loc_metrics.ontology.arguments import Measure
from loc_metrics.ontology.truth import UnitSteps
from loc_metrics.scores.steps import changes_of

INFORMATION_MEASURES = (
    *("information_precision", "information_recall", "information_f1"),
    *("remaining_uncertainty", "misinformation", "s2"),
)
WEIGHTED = (*INFORMATION_MEASURES, "normalized_s2", "information_micro_f1")
# Each optimum, the measure that it is of, and 1 if higher is better.
OPTIMA = {
    "fmax": ("f1", 1),
    "information_fmax": ("information_f1", 1),
    "smin": ("s2", -1),
    "normalized_smin": ("normalized_s2", -1),
    "information_micro_fmax": ("information_micro_f1", 1),
}
F_MEASURES = tuple(name for name, (_, sign) in OPTIMA.items() if sign == 1)
CURVE_METRICS = (
    *("coverage", "precision", "recall", "f1", "micro_precision", "micro_recall", "micro_f1"),
    *INFORMATION_MEASURES,
)
SUMMARY_METRICS = (
    *("fmax", "coverage", "information_fmax", "smin"),
    *("normalized_smin", "information_micro_fmax", "aupr"),
)


def is_weighted(name: str) -> bool:
    """Whether a measure needs information."""
    return OPTIMA.get(name, (name,))[0] in WEIGHTED


def unit_totals(known: Array, information: Array) -> dict[str, Array]:
    """What units with so many true terms, of this weight, add to their segment's totals."""
    return {
        "n": np.ones(len(known), np.int64),
        "known": known,
        "known_information": information,
        "weighty": (information > 0).astype(np.int64),
    }


def unit_changes(steps: UnitSteps, totals: Mapping[str, Array]) -> dict[str, Array]:
    """How each step moves the sums that `curve_measures` takes, given the `unit_totals`."""
    firsts, tp = steps.firsts, steps.so_far("tp")
    is_first = np.zeros(len(tp), np.int64)
    is_first[firsts] = 1
    changes = {
        **steps.gains,
        "covered": is_first,
        "precision": changes_of(formulas.precision(tp, steps.so_far("fp")), firsts),
        "recall": changes_of(formulas.recall(tp, totals["known"][steps.unit] - tp), firsts),
    }
    if "found" not in changes:
        return changes
    known = totals["known_information"][steps.unit]
    found, wrong = steps.so_far("found"), steps.so_far("misinformation")
    precision, either = formulas.precision(found, wrong), known + wrong
    return changes | {
        "covered_information": is_first * known,
        "covered_weighty": is_first * (known > 0),
        "informative": changes_of((~np.isnan(precision)).astype(np.int64), firsts),
        "information_precision": changes_of(precision, firsts),
        "information_recall": changes_of(formulas.recall(found, known - found), firsts),
        "normalizable": changes_of((either > 0).astype(np.int64), firsts),
        "normalized_ru": changes_of(formulas.normalized(known - found, either), firsts),
        "normalized_mi": changes_of(formulas.normalized(wrong, either), firsts),
    }


def stack_columns(blocks: list[dict[str, Array]]) -> dict[str, Array]:
    """Empties the blocks as it goes, so that the columns are not held twice."""
    return {name: np.concatenate([block.pop(name) for block in blocks]) for name in list(blocks[0])}


def curve_measures(
    sums: Mapping[str, Array], totals: Mapping[str, Array], normalization: str
) -> dict[str, Array]:
    """The measures at each threshold, from the sums of `unit_changes` and of `unit_totals`."""
    covered, tp, n = sums["covered"], sums["tp"], totals["n"]
    is_over_covered = normalization == "pred"
    recall_over = covered if is_over_covered else n

    def averages(prefix: str, with_precision: Array) -> dict[str, Array]:
        precision_over = n if normalization == "gt" else with_precision
        precision = ratio(sums[f"{prefix}precision"], precision_over).clip(0, 1)
        recall = ratio(sums[f"{prefix}recall"], recall_over).clip(0, 1)
        values = (precision, recall, formulas.harmonic_mean(precision, recall))
        return {
            prefix + name: v for name, v in zip(("precision", "recall", "f1"), values, strict=True)
        }

    fn = remainder(totals["known"], tp)
    measures = {
        "coverage": ratio(covered, n).clip(0, 1),
        **averages("", covered),
        "micro_precision": formulas.precision(tp, sums["fp"]),
        "micro_recall": formulas.recall(tp, fn),
        "micro_f1": formulas.f1(tp, sums["fp"], fn),
    }
    if "found" not in sums:
        return measures | dict.fromkeys(WEIGHTED, np.full(tp.shape, np.nan))
    found, wrong, known = sums["found"], sums["misinformation"], totals["known_information"]
    ru = ratio(
        remainder(sums["covered_information"] if is_over_covered else known, found), recall_over
    )
    mi = ratio(wrong, recall_over)
    # All the information of a protein with no prediction remains.
    missed = 0 if is_over_covered else remainder(totals["weighty"], sums["covered_weighty"])
    shares = (sums["normalized_ru"] + missed, sums["normalized_mi"])
    return {
        **measures,
        **averages("information_", sums["informative"]),
        "remaining_uncertainty": ru,
        "misinformation": mi,
        "s2": formulas.s2(ru, mi),
        "normalized_s2": formulas.s2(*(ratio(v, sums["normalizable"] + missed) for v in shares)),
        "information_micro_f1": formulas.f1(found, wrong, remainder(known, found)),
    }


def summary_measures(thresholds: Array, measures: Mapping[str, Array]) -> dict[str, Array]:
    """The optima and the area of curves whose last axis runs over rising thresholds.

    An optimum's threshold is the lowest that ties with it.
    """
    x, y = measures["recall"], measures["precision"]
    strips = formulas.trapezoid(x[..., 1:], y[..., 1:], x[..., :-1], y[..., :-1])
    found = {"aupr": np.where(np.isnan(y).all(axis=-1), np.nan, np.nansum(strips, axis=-1))}
    for name, (measure, sign) in OPTIMA.items():
        # A column of NaN at the end stands for "no threshold at all".
        padding = np.full((*measures[measure].shape[:-1], 1), np.nan)
        values = np.concatenate([sign * measures[measure], padding], axis=-1)
        best = np.fmax.reduce(values, axis=-1, keepdims=True)
        ties = values >= best - ROUNDING * np.maximum(1, np.abs(best))
        position = np.where(ties.any(axis=-1), ties.argmax(axis=-1), -1)
        found[name] = sign * best[..., 0]
        found[f"{name}_threshold"] = np.append(thresholds, np.nan)[position]
    return found


def require_measure(measure: str, has_information: bool) -> None:
    require_choice("measure", measure, get_args(Measure))
    if is_weighted(measure) and not has_information:
        raise InputError(
            f"The measure {measure} needs information=. Pass it, or set measure= to fmax."
        )


def score_share(measure: str, values: Array) -> Array:
    """What a namespace adds to a model's score: an F measure that is undefined counts as 0."""
    return np.nan_to_num(values) if measure in F_MEASURES else values
