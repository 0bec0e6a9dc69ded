"""The threshold at which each class does best."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import apply
from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import read_numbers_argument
from loc_metrics.core.labels import Label
from loc_metrics.core.ordering import run_lengths, run_starts
from loc_metrics.core.rates import or_zero
from loc_metrics.core.threads import Cluster
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, require_choice
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.declaration import Recipe, measure
from loc_metrics.measures.positions import Positions
from loc_metrics.measures.score_columns import Scores, ScoresByModel
from loc_metrics.metrics import CLASS_METRICS, HIGHER, Metric
from loc_metrics.scores.class_scores import ClassScores, read_class_scores
from loc_metrics.scores.ranking import CurvePoints, spread_out
from loc_metrics.scores.scanning import exactly
from loc_metrics.scores.walk import ScoreRange, positive_steps, walk
from loc_metrics.sources import Data, StorageOptions

REPORTED = [CLASS_METRICS[name] for name in ("recall", "precision", "fpr", "f1", "mcc")]
LIFT = Metric("lift", HIGHER, range=(0, np.inf), formula=formulas.lift)

Confusion: TypeAlias = dict[str, Array]
Formula: TypeAlias = Callable[..., Array]


@measure(
    reads=shapes.class_scores,
    keys=["label"],
    metrics=[metric.at_chosen_threshold() for metric in (*CLASS_METRICS.values(), LIFT)],
    main=["recall", "precision", "f1"],
)
def best_threshold(
    data: Data,
    truth: Columns = "truth",
    scores: Scores | None = None,
    *,
    maximize: str = "f1",
    min_precision: float | None = None,
    min_recall: float | None = None,
    max_fpr: float | None = None,
    max_share: float | None = None,
    costs: Sequence[float] | None = None,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    separators: str | None = None,
    zero_division: float | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """The score of each class that makes the best threshold, with the counts and rates there.

    `share` is the part of the labelled rows that pass, and `lift` the precision over the class's
    prevalence.

    Ties go to the fewest errors, then to the highest threshold. The row is null if no score meets
    the limits. The rates flatter a threshold on the rows that chose it, so test it on others.

    Args:
        maximize: The metric of the class against the rest that is to be highest: any for which
            higher is better, such as f1, mcc, accuracy or youden. The result has it as a column.
        min_precision: Consider only thresholds with at least this precision.
        min_recall: Consider only thresholds with at least this recall.
        max_fpr: Consider only thresholds with at most this false positive rate.
        max_share: Consider only thresholds that at most this share of the labelled rows pass.
        costs: The cost of a false positive and that of a false negative. The total is minimised,
            in place of maximising a metric.

    >>> frame = pl.DataFrame({"truth": [1, 0, 1, 0], "p": [0.9, 0.7, 0.6, 0.2]})
    >>> best_threshold(frame, "truth", "p").select("threshold", "f1").row(0)
    (0.6, 0.8)
    >>> best_threshold(frame, "truth", "p", min_precision=0.9)["threshold"].item()
    0.9
    """
    objectives = [metric.name for metric in CLASS_METRICS.values() if metric.better == HIGHER]
    require_choice("maximize", maximize, objectives)
    objective = CLASS_METRICS[maximize]
    goal = _Goal(
        objective.of if costs is None else partial(_saving, _costs(costs, maximize)),
        _limits("min", {formulas.precision: min_precision, formulas.recall: min_recall}),
        _limits("max", {formulas.fpr: max_fpr, formulas.share: max_share}),
    )

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        scored = read_class_scores(counts, job, labels, separators)
        found = scored.each_class(partial(_best_of_class, goal, scored))
        best = CurvePoints.joined(found)
        label = np.arange(len(found)).repeat([len(points.curve) for points in found])
        columns = {"threshold": best.threshold, **best.sums}
        columns |= {m.name: or_zero(m.of(best.sums), zero_division) for m in REPORTED}
        columns["share"] = formulas.share(**best.sums)
        columns |= {m.name: or_zero(m.of(best.sums), zero_division) for m in (LIFT, objective)}
        row = best.curve.astype(int) * len(found) + label
        return scored.table(spread_out(columns, row, len(scored.n)))

    return exactly(derive)


@dataclass(frozen=True)
class _Goal:
    """`merit` is a function of tp, fp, fn and tn on a scale of 1, so one margin tells a tie."""

    merit: Callable[[Confusion], Array]
    floors: dict[Formula, float]
    ceilings: dict[Formula, float]

    def best(self, group: Array, confusion: Confusion, margin: float) -> Array:
        """In each group, the first allowed point with the most merit and then the fewest errors."""
        merit = self.merit(confusion)
        for rate, floor in self.floors.items():
            merit = np.where(apply(rate, confusion) >= floor - margin, merit, np.nan)
        for rate, ceiling in self.ceilings.items():
            merit = np.where(apply(rate, confusion) <= ceiling + margin, merit, np.nan)
        points = _highest(group, merit, margin)
        tied = {name: values[points] for name, values in confusion.items()}
        points = points[_highest(group[points], formulas.accuracy(**tied), margin)]
        return np.asarray(points[run_starts(group[points])])


def _best_of_class(goal: _Goal, scored: ClassScores, label: int) -> CurvePoints:
    """The best point of each group that has one, which is the best of the best of each range."""
    rows = scored.against_the_rest(label)
    margin = rows.outcomes.margin

    def visit(scores: ScoreRange) -> CurvePoints:
        steps = positive_steps(scores)
        confusion = steps.confusion()
        best = goal.best(steps.curve(), confusion, margin)
        at_best = {name: values[best] for name, values in confusion.items()}
        return scores.points(at_best, np.asarray(steps.chosen)[best])

    def combine(parts: list[CurvePoints]) -> CurvePoints:
        points = CurvePoints.joined(parts)
        return points.take(goal.best(points.curve, points.sums, margin))

    best = walk(rows, visit, combine)
    return replace(best, threshold=best.threshold.astype(float))


def _highest(group: Array, values: Array, margin: float) -> Array:
    """The places whose value is within the margin of their group's highest. NaN never is."""
    starts = run_starts(group)
    most = np.fmax.reduceat(values, starts)
    return np.flatnonzero(values >= np.repeat(most - margin, run_lengths(starts, len(values))))


def _saving(costs: Array, confusion: Confusion) -> Array:
    """The cost for each row, negated so that higher is better."""
    return np.asarray(
        -(costs[0] * confusion["fp"] + costs[1] * confusion["fn"]) / sum(confusion.values())
    )


def _limits(side: str, given: dict[Formula, float | None]) -> dict[Formula, float]:
    return {
        rate: read_limit(f"{side}_{rate.__name__}", limit)
        for rate, limit in given.items()
        if limit is not None
    }


def read_limit(name: str, value: float) -> float:
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise InputError(f"{name}= takes one number, such as 0.1, not {value!r}.")
    (limit,) = read_numbers_argument(name, [value])
    if not 0 <= limit <= 1:
        raise InputError(f"{name}= must be between 0 and 1, such as 0.1, not {value}.")
    return float(limit)


def _costs(costs: Sequence[float], maximize: str) -> Array:
    """The costs as fractions of the larger."""
    if maximize != "f1":
        raise InputError("costs= does not go with maximize=. Give one of them.")
    try:
        both = np.array(costs, float)
    except (TypeError, ValueError):
        both = np.empty(0)
    if both.shape != (2,) or not (both.min() >= 0 and 0 < both.max() < np.inf):
        raise InputError(
            "costs= takes two numbers, the cost of a false positive and that of a false negative, "
            f"which are finite, not negative and not both 0; not {costs!r}."
        )
    return np.asarray(both / both.max())
