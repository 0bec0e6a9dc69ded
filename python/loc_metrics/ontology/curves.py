"""The CAFA measures at each threshold, and their optima.

What a protein adds to an average changes only at its own scores. Say that it has a true term at
0.9 and a false one at 0.4: its precision rises by 1 at 0.9, and falls by 0.5 at 0.4. Such changes
are added up by threshold and then accumulated, so proteins are never crossed with thresholds.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, get_args

import numpy as np

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.groups import require_result_rows
from loc_metrics.core.rates import ratio, remainder
from loc_metrics.core.threads import Cluster, Result, run_tasks
from loc_metrics.errors import InputError, require_choice
from loc_metrics.metrics import HIGHER, LOWER, Metric
from loc_metrics.ontology.arguments import Grid, Measure
from loc_metrics.ontology.benchmark import Benchmark, UnitSteps
from loc_metrics.ontology.evaluation import Evaluation, ScoredTerms
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.submissions import Submission
from loc_metrics.scores.ranking import accumulate, changes_of

MODELS_IN_FLIGHT = 32
INFORMATION_MEASURES = (
    *("information_precision", "information_recall", "information_f1"),
    *("remaining_uncertainty", "misinformation", "s2"),
    *("information_micro_precision", "information_micro_recall", "information_micro_f1"),
)
WEIGHTED = (*INFORMATION_MEASURES, "normalized_s2")
# Each optimum, the measure that it is of, and which way is better.
OPTIMA = {
    "fmax": ("f1", HIGHER),
    "information_fmax": ("information_f1", HIGHER),
    "smin": ("s2", LOWER),
    "normalized_smin": ("normalized_s2", LOWER),
    "information_micro_fmax": ("information_micro_f1", HIGHER),
}
F_MEASURES = tuple(name for name, (_, better) in OPTIMA.items() if better == HIGHER)
CURVE_METRICS = (
    *("coverage", "precision", "recall", "f1", "micro_precision", "micro_recall", "micro_f1"),
    *INFORMATION_MEASURES,
)
SUMMARY_METRICS = (
    *("fmax", "coverage", "information_fmax", "smin"),
    *("normalized_smin", "information_micro_fmax", "aupr"),
)
DISTANCES = ("remaining_uncertainty", "misinformation", "s2", "smin")


def record(name: str) -> Metric:
    """The record of a measure of the curve or of the summary."""
    better = LOWER if name in (*DISTANCES, "normalized_smin") else HIGHER
    span = (0, math.inf if name in DISTANCES else 1)
    return Metric(name, better, "optimum" if name in OPTIMA else "smooth", span)


def is_weighted(name: str) -> bool:
    """Whether a measure needs information."""
    return OPTIMA.get(name, (name,))[0] in WEIGHTED


def unit_changes(steps: UnitSteps, totals: Mapping[str, Array]) -> dict[str, Array]:
    """How each step moves the sums that `curve_measures` takes, given `Benchmark.unit_totals`.

    Three sums count the units that an average is over: `covered` those with a prediction,
    `informative` those whose predictions weigh something, and `normalizable` those whose true or
    predicted terms do.
    """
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
        "covered_with_information": is_first * (known > 0),
        "informative": changes_of((~np.isnan(precision)).astype(np.int64), firsts),
        "information_precision": changes_of(precision, firsts),
        "information_recall": changes_of(formulas.recall(found, known - found), firsts),
        "normalizable": changes_of((either > 0).astype(np.int64), firsts),
        "normalized_ru": changes_of(formulas.normalized(known - found, either), firsts),
        "normalized_mi": changes_of(formulas.normalized(wrong, either), firsts),
    }


def stack_columns(blocks: Sequence[dict[str, Array]]) -> dict[str, Array]:
    """Empties the blocks as it goes, so that the columns are not held twice."""
    return {name: np.concatenate([block.pop(name) for block in blocks]) for name in list(blocks[0])}


def average_rates(
    precisions: Array,
    recalls: Array,
    with_precision: Array,
    covered: Array,
    n: Array,
    normalization: str,
) -> dict[str, Array]:
    """From the sums of the proteins' rates, and the numbers of proteins that they may be over."""
    precision = ratio(precisions, n if normalization == "gt" else with_precision).clip(0, 1)
    recall = ratio(recalls, covered if normalization == "pred" else n).clip(0, 1)
    return {
        "precision": precision,
        "recall": recall,
        "f1": formulas.harmonic_mean(precision, recall),
    }


def average_distances(found: Array, wrong: Array, known: Array, n: Array) -> dict[str, Array]:
    """From the information of n proteins' true positives, false positives and true terms."""
    ru, mi = ratio(remainder(known, found), n), ratio(wrong, n)
    return {"remaining_uncertainty": ru, "misinformation": mi, "s2": formulas.s2(ru, mi)}


def _micro_rates(prefix: str, tp: Array, fp: Array, known: Array) -> dict[str, Array]:
    fn = remainder(known, tp)
    return {
        f"{prefix}_precision": formulas.precision(tp, fp),
        f"{prefix}_recall": formulas.recall(tp, fn),
        f"{prefix}_f1": formulas.f1(tp, fp, fn),
    }


def curve_measures(
    sums: Mapping[str, Array], totals: Mapping[str, Array], normalization: str
) -> dict[str, Array]:
    """The measures at each threshold, from the sums of `unit_changes` and the totals."""
    covered, n = sums["covered"], totals["n"]
    measures = {
        "coverage": ratio(covered, n).clip(0, 1),
        **average_rates(sums["precision"], sums["recall"], covered, covered, n, normalization),
        **_micro_rates("micro", sums["tp"], sums["fp"], totals["known"]),
    }
    if "found" not in sums:
        return measures | dict.fromkeys(WEIGHTED, np.full(covered.shape, np.nan))
    found, wrong, known = sums["found"], sums["misinformation"], totals["known_information"]
    weighed = sums["information_precision"], sums["information_recall"], sums["informative"]
    rates = average_rates(*weighed, covered, n, normalization)
    is_over_covered = normalization == "pred"
    over = (sums["covered_information"], covered) if is_over_covered else (known, n)
    # All the information of a protein with no prediction remains.
    uncovered = remainder(totals["with_information"], sums["covered_with_information"])
    missed = 0 if is_over_covered else uncovered
    normalized = (sums["normalized_ru"] + missed, sums["normalized_mi"])
    return {
        **measures,
        **{f"information_{name}": values for name, values in rates.items()},
        **average_distances(found, wrong, *over),
        **_micro_rates("information_micro", found, wrong, known),
        "normalized_s2": formulas.s2(
            *(ratio(v, sums["normalizable"] + missed) for v in normalized)
        ),
    }


def summary_measures(thresholds: Array, measures: Mapping[str, Array]) -> dict[str, Array]:
    """The optima and the area of curves whose last axis runs over rising thresholds.

    An optimum's threshold is the lowest that ties with it.
    """
    x, y = measures["recall"], measures["precision"]
    strips = formulas.trapezoid(x[..., 1:], y[..., 1:], x[..., :-1], y[..., :-1])
    found = {"aupr": np.where(np.isnan(y).all(axis=-1), np.nan, np.nansum(strips, axis=-1))}
    for name, (measure, better) in OPTIMA.items():
        # A column of NaN at the end stands for "no threshold at all".
        padding = np.full((*measures[measure].shape[:-1], 1), np.nan)
        values = np.concatenate([better * measures[measure], padding], axis=-1)
        best = np.fmax.reduce(values, axis=-1, keepdims=True)
        ties = values >= best - ROUNDING * np.maximum(1, np.abs(best))
        position = np.where(ties.any(axis=-1), ties.argmax(axis=-1), -1)
        found[name] = better * best[..., 0]
        found[f"{name}_threshold"] = np.append(thresholds, np.nan)[position]
    return found


def require_measure(measure: str, has_information: bool) -> None:
    require_choice("measure", measure, get_args(Measure))
    if is_weighted(measure) and not has_information:
        raise InputError(
            f"The measure {measure} needs information=. Pass it, or set measure= to fmax."
        )


def score_part(measure: str, values: Array) -> Array:
    """What a namespace adds to a model's score: an F measure that is undefined counts as 0."""
    return np.nan_to_num(values) if measure in F_MEASURES else values


@dataclass(frozen=True)
class Curves:
    """`columns` run by segment and rising threshold. `n` and `covered` are of every segment."""

    segment: Array
    columns: dict[str, Array]
    n: Array
    covered: Array

    def summary(self, segments: Array) -> dict[str, Array]:
        bounds = (self.segment.searchsorted(segments, side) for side in ("left", "right"))
        best = []
        for start, end in zip(*bounds, strict=True):
            curve = {name: values[start:end] for name, values in self.columns.items()}
            optima = summary_measures(curve["threshold"], curve)
            # An Fmax that is undefined has a NaN threshold, which sorts past the end.
            point = curve["threshold"].searchsorted(optima["fmax_threshold"])
            rates = {
                f"fmax_{n}": np.append(curve[n], np.nan)[point] for n in ("precision", "recall")
            }
            best.append(optima | rates)
        return {
            "n": self.n[segments],
            "coverage": ratio(self.covered, self.n)[segments],
            **{name: np.array([optima[name] for optima in best]) for name in best[0]},
        }


# A model's predictions, and the thresholds that their ranks count.
Ranked: TypeAlias = tuple[Annotations, Array]


def map_models(
    work: Callable[[Ranked], Result],
    evaluation: Evaluation,
    submissions: Sequence[Submission],
    grid: Grid,
    executor: Cluster | None = None,
) -> Iterator[tuple[ScoredTerms, Result]]:
    """Read each submission here, and work on it here or on the executor."""
    waiting: deque[ScoredTerms] = deque()

    def tasks() -> Iterator[Ranked]:
        for scored in evaluation.score_each(submissions):
            waiting.append(scored)
            yield scored.at(grid)

    # One model already fills this machine's cores.
    results = (
        map(work, tasks())
        if executor is None
        else run_tasks(work, tasks(), executor, MODELS_IN_FLIGHT)
    )
    for result in results:
        scored = waiting.popleft()
        yield scored, result
        scored.submission.done()


def trace(
    benchmarks: Sequence[Benchmark], is_exact: bool, mode: str, normalization: str, task: Ranked
) -> list[Curves]:
    """A model's curves against each of some benchmarks, which differ only in their truth."""
    predictions, thresholds = task
    size = benchmarks[0].segments
    require_result_rows(size, 1 if is_exact else len(thresholds))

    def add_up(benchmark: Benchmark, full: Annotations) -> dict[str, Array]:
        steps = benchmark.steps(full)
        codes = [benchmark.segment[steps.unit], steps.rank]
        (segment, rank), cell = find_cells(codes, [size, len(thresholds) + 1])
        changes = unit_changes(steps, benchmark.unit_totals)
        sums = {name: sum_by(cell, values, len(rank)) for name, values in changes.items()}
        return {"covered_units": steps.unit[steps.firsts], "segment": segment, "rank": rank, **sums}

    def curves(benchmark: Benchmark, changes: dict[str, Array]) -> Curves:
        covered = changes.pop("covered_units")
        points = accumulate(changes.pop("segment"), changes.pop("rank"), changes)
        points = points.rising(None if is_exact else thresholds, size)
        points = points.take(np.flatnonzero(np.isin(points.curve, benchmark.scored_segments)))
        cut = thresholds[points.threshold.astype(np.intp) - 1] if is_exact else points.threshold
        held = covered if mode == "partial" else benchmark.is_member
        totals = {
            name: sum_by(benchmark.segment[held], values[held], size)
            for name, values in benchmark.unit_totals.items()
        }
        beside = {name: values[points.curve] for name, values in totals.items()}
        measures = curve_measures(points.sums, beside, normalization)
        reached = np.bincount(benchmark.segment[covered], minlength=size)
        columns = {"threshold": cut, "n": beside["n"], **measures}
        return Curves(points.curve, columns, totals["n"], reached)

    blocks = benchmarks[0].map_propagated(
        predictions, lambda full: [add_up(b, full) for b in benchmarks]
    )
    return list(map(curves, benchmarks, map(stack_columns, zip(*blocks, strict=True))))
