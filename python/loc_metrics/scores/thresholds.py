"""The threshold at which each class does best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import FORMULAS, apply
from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import read_numbers_argument
from loc_metrics.core.groups import every_pair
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
from loc_metrics.measures.score_columns import Scores
from loc_metrics.metrics import (
    CLASS_METRICS,
)
from loc_metrics.scores.areas import gaining_outcomes
from loc_metrics.scores.columns import ClassScores, read_class_scores
from loc_metrics.scores.curves import with_negatives
from loc_metrics.scores.scanning import exactly
from loc_metrics.scores.steps import Totals, spread_out
from loc_metrics.scores.walk import Range, walk
from loc_metrics.sources import Data, StorageOptions

Objective: TypeAlias = Literal["f1", "mcc", "jaccard", "precision", "recall", "specificity", "npv"]

REPORTED = (formulas.recall, formulas.precision, formulas.fpr, formulas.f1, formulas.mcc)


@measure(
    reads=shapes.class_scores,
    keys=["label"],
    metrics=[CLASS_METRICS[formula.__name__] for formula in REPORTED],
    main=["recall", "precision", "f1"],
)
def best_threshold(
    data: Data,
    truth: Columns = "truth",
    scores: Scores | None = None,
    *,
    maximize: Objective = "f1",
    min_precision: float | None = None,
    min_recall: float | None = None,
    max_fpr: float | None = None,
    costs: Sequence[float] | None = None,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    separators: str | None = None,
    zero_division: float | None = None,
    prefix: str | None = None,
    positions: Sequence[Label] | None = None,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """The score of each class that makes the best threshold, with the counts and rates there.

    Ties go to the fewest errors, then to the highest threshold. The row is null if no score meets
    the limits. The rates flatter a threshold on the rows that chose it, so test it on others.

    Args:
        maximize: The metric of the class against the rest that is to be highest.
        min_precision: Consider only thresholds with at least this precision.
        min_recall: Consider only thresholds with at least this recall.
        max_fpr: Consider only thresholds with at most this false positive rate.
        costs: The cost of a false positive and that of a false negative. The total is minimised,
            in place of maximising a metric.

    >>> frame = pl.DataFrame({"truth": [1, 0, 1, 0], "p": [0.9, 0.7, 0.6, 0.2]})
    >>> best_threshold(frame, "truth", "p").select("threshold", "f1").row(0)
    (0.6, 0.8)
    >>> best_threshold(frame, "truth", "p", min_precision=0.9)["threshold"].item()
    0.9
    """
    require_choice("maximize", maximize, get_args(Objective))
    given = {"min_precision": min_precision, "min_recall": min_recall, "max_fpr": max_fpr}
    limits = {name: _read_limit(name, own) for name, own in given.items() if own is not None}
    goal = _Goal(maximize, limits, None if costs is None else _read_costs(costs, maximize))

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups, scored = read_class_scores(counts, job, labels, separators)
        count, found = len(scored.columns), scored.each_class(partial(_of_class, goal, scored))
        best = Totals.joined(
            [
                replace(own, segment=own.segment.astype(int) * count + c)
                for c, own in enumerate(found)
            ]
        )
        outcomes = {name: best.sums[name] for name in ("tp", "fp", "fn", "tn")}
        rates = {m.__name__: or_zero(apply(m, outcomes), zero_division) for m in REPORTED}
        columns = {"threshold": best.threshold, **outcomes, **rates}
        group, label = every_pair(groups.count, count)
        rows = spread_out(columns, best.segment, len(group))
        return groups.table(group, {"label": scored.classes.series(label), **rows})

    return exactly(derive)


@dataclass(frozen=True)
class _Goal:
    maximize: str
    limits: dict[str, float]
    costs: Array | None

    def merit(self, counts: dict[str, Array], margin: float) -> Array:
        """On a scale of 1, so that one margin tells a tie. NaN rules a threshold out."""
        merit: Array
        if self.costs is None:
            merit = apply(FORMULAS[self.maximize], counts)
        else:
            merit = -(self.costs[0] * counts["fp"] + self.costs[1] * counts["fn"]) / _n(counts)
        for name, limit in self.limits.items():
            side, _, metric = name.partition("_")
            excess = apply(FORMULAS[metric], counts) - limit
            merit = np.where((excess if side == "min" else -excess) >= -margin, merit, np.nan)
        return merit


def _of_class(goal: _Goal, scored: ClassScores, label: int) -> Totals:
    """The best step of each group that has one: the best of the best of each range."""
    positives, negatives = scored.positives[:, label], scored.negatives[:, label]
    is_hit, margin = np.arange(2 * len(positives)) % 2 == 1, scored.tolerance

    def visit(own: Range) -> Totals:
        # A step that gains only false positives is worse than the one before, by any measure.
        steps = gaining_outcomes(own, is_hit)
        group = own.ranking.segment[steps.steps].astype(np.intp)
        called = {"tp": steps.tp, "fp": steps.fp}
        counts = with_negatives(called, positives[group], negatives[group], margin)
        best = _best(group, goal.merit(counts, margin), counts, margin)
        return own.totals(
            {name: values[best] for name, values in counts.items()}, steps.steps[best]
        )

    found = Totals.joined(walk(scored.against_the_rest(label), visit))
    best = found.take(_best(found.segment, goal.merit(found.sums, margin), found.sums, margin))
    return replace(best, threshold=best.threshold.astype(float))


def _best(group: Array, merit: Array, counts: dict[str, Array], margin: float) -> Array:
    """In each group, the first of the steps with the most merit and then the fewest errors."""
    steps = _highest(group, merit, margin)
    tied = {name: values[steps] for name, values in counts.items()}
    steps = steps[_highest(group[steps], -(tied["fp"] + tied["fn"]) / _n(tied), margin)]
    return np.asarray(steps[run_starts(group[steps])])


def _highest(group: Array, values: Array, margin: float) -> Array:
    firsts = run_starts(group)
    most = np.fmax.reduceat(values, firsts)
    return np.flatnonzero(values >= np.repeat(most - margin, run_lengths(firsts, len(values))))


def _n(counts: dict[str, Array]) -> Array:
    return np.asarray(counts["tp"] + counts["fp"] + counts["fn"] + counts["tn"])


def _read_limit(name: str, value: float) -> float:
    (limit,) = read_numbers_argument(name, [value])
    if not 0 <= limit <= 1:
        raise InputError(f"{name}= must be between 0 and 1, such as 0.9, not {value}.")
    return float(limit)


def _read_costs(costs: Sequence[float], maximize: str) -> Array:
    """The costs as shares of the larger."""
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
