"""The CAFA measures, from sums over proteins.

Each protein's share of a measure changes only at its own scores. Those changes are added up by
threshold and then accumulated, so proteins are never crossed with thresholds.
"""

from collections.abc import Mapping

import numpy as np

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.rates import ratio, remainder
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.truth import Benchmark, UnitSteps
from loc_metrics.scores.steps import Totals, accumulate, changes_of

NORMALIZATIONS = ("cafa", "pred", "gt")
INFORMATION_MEASURES = (
    "information_precision",
    "information_recall",
    "information_f1",
    "remaining_uncertainty",
    "misinformation",
    "s2",
)
# Each optimum, the measure that it is of, and 1 if higher is better.
OPTIMA = {"fmax": ("f1", 1), "information_fmax": ("information_f1", 1), "smin": ("s2", -1)}


def unit_changes(benchmark: Benchmark, steps: UnitSteps) -> dict[str, Array]:
    """How each step moves the sums that `curve_measures` takes."""
    firsts, tp = steps.firsts, steps.so_far("tp")
    is_first = np.zeros(len(tp), np.int64)
    is_first[firsts] = 1
    changes = {
        **steps.gains,
        "covered": is_first,
        "precision": changes_of(formulas.precision(tp, steps.so_far("fp")), firsts),
        "recall": changes_of(formulas.recall(tp, benchmark.known[steps.unit] - tp), firsts),
    }
    if benchmark.information is None:
        return changes
    known, found = benchmark.known_information[steps.unit], steps.so_far("found")
    precision = formulas.precision(found, steps.so_far("misinformation"))
    return changes | {
        "covered_information": is_first * known,
        "informative": changes_of((~np.isnan(precision)).astype(np.int64), firsts),
        "information_precision": changes_of(precision, firsts),
        "information_recall": changes_of(formulas.recall(found, known - found), firsts),
    }


def level_totals(benchmark: Benchmark, predictions: Annotations) -> Totals:
    """The sums of each namespace at every level that occurs."""
    sizes = [benchmark.graph.namespaces, int(predictions.level.max(initial=0)) + 1]

    def add_up(steps: UnitSteps) -> dict[str, Array]:
        (namespace, level), cell = find_cells([steps.unit % sizes[0], steps.level], sizes)
        changes = unit_changes(benchmark, steps)
        sums = {name: sum_by(cell, values, len(level)) for name, values in changes.items()}
        return {"namespace": namespace, "level": level, **sums}

    stacked = stack_columns(list(benchmark.map_steps(predictions, add_up)))
    return accumulate(stacked.pop("namespace"), stacked.pop("level"), stacked)


def stack_columns(blocks: list[dict[str, Array]]) -> dict[str, Array]:
    """Empties the blocks as it goes, so that the columns are not held twice."""
    return {name: np.concatenate([block.pop(name) for block in blocks]) for name in list(blocks[0])}


def curve_measures(
    sums: Mapping[str, Array], n: Array, known: Array, known_information: Array, normalization: str
) -> dict[str, Array]:
    """The measures at each threshold. The other arrays hold the whole benchmark's totals."""
    covered, tp = sums["covered"], sums["tp"]
    recall_over = covered if normalization == "pred" else n

    def averages(prefix: str, with_precision: Array) -> dict[str, Array]:
        precision_over = n if normalization == "gt" else with_precision
        precision = ratio(sums[f"{prefix}precision"], precision_over).clip(0, 1)
        recall = ratio(sums[f"{prefix}recall"], recall_over).clip(0, 1)
        values = (precision, recall, formulas.harmonic_mean(precision, recall))
        return {
            prefix + name: v for name, v in zip(("precision", "recall", "f1"), values, strict=True)
        }

    measures = {
        "coverage": ratio(covered, n),
        **averages("", covered),
        "micro_precision": formulas.precision(tp, sums["fp"]),
        "micro_recall": formulas.recall(tp, known - tp),
        "micro_f1": formulas.f1(tp, sums["fp"], known - tp),
    }
    if "found" not in sums:
        return measures | {name: np.full(tp.shape, np.nan) for name in INFORMATION_MEASURES}
    to_find = sums["covered_information"] if normalization == "pred" else known_information
    ru = ratio(remainder(to_find, sums["found"]), recall_over)
    mi = ratio(sums["misinformation"], recall_over)
    return {
        **measures,
        **averages("information_", sums["informative"]),
        "remaining_uncertainty": ru,
        "misinformation": mi,
        "s2": formulas.s2(ru, mi),
    }


def optima(thresholds: Array, measures: Mapping[str, Array]) -> dict[str, Array]:
    """The best of each measure along the last axis, at the lowest threshold that ties with it."""
    found = {}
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
