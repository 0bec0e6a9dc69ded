"""Predicted probabilities beside how often they came true."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.labels import Label
from loc_metrics.core.ordering import gathered, run_lengths, run_starts, run_sums
from loc_metrics.core.threads import Cluster, run_tasks
from loc_metrics.core.weights import are_frequencies
from loc_metrics.counting.counts import Batch, Counts, tally_keeping_rows
from loc_metrics.counting.job import Job
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.declaration import Recipe, measure
from loc_metrics.measures.positions import Positions
from loc_metrics.measures.score_columns import Scores, ScoresByModel
from loc_metrics.metrics import HIGHER, Metric
from loc_metrics.scores.bins import (
    FixedBins,
    are_exclusive,
    as_probabilities,
    fixed_bins,
    quantile_bins,
    read_probabilities,
    sum_bins,
    tally_bins,
)
from loc_metrics.scores.class_scores import ClassScores
from loc_metrics.scores.histograms import BatchTruth
from loc_metrics.scores.ranking import rank
from loc_metrics.scores.rows import rows_of
from loc_metrics.sources import Data, StorageOptions


@measure(
    reads=shapes.class_scores,
    keys=["label", "lower", "upper"],
    metrics=[Metric("observed", HIGHER, "rate", denominator=("n",))],
    chart="calibration_curve",
)
def calibration_curve(
    data: Data,
    truth: Columns = "truth",
    scores: Scores | None = None,
    *,
    bins: int | Literal["quantile", "isotonic"] | Sequence[float] = 15,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    frequencies: bool | None = None,
    separators: str | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """How often each class is true at each level of its probability, with 95% Wilson bounds.

    Only the bins that have rows are listed. The scores must be probabilities, as in
    `probability_summary`.

    Args:
        bins: A number of bins of equal width, or a list of their edges. They are closed above, and
            the first holds 0. Or `quantile`, for 15 bins of equal weight, or `isotonic`, for the
            steps of the isotonic fit. Each of those runs from its least score to its highest.
        frequencies: Whether a weight stands for so many rows, which narrows the bounds. It is
            needed for whole numbers, unless their column is named `n`.

    >>> frame = pl.DataFrame({"truth": [1, 0, 1, 0], "p": [0.75, 0.75, 1.0, 0.5]})
    >>> calibration_curve(frame, "truth", "p", bins=2).select("upper", "n", "observed").rows()
    [(0.5, 1, 0.0), (1.0, 3, 0.6666666666666666)]
    """
    fixed = fixed_bins(bins, "quantile", "isotonic")

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        scored = read_probabilities(counts, job, labels, separators)
        if fixed is None:
            found = _fitted(scored, is_quantile=bins == "quantile")
        else:
            cells = sum_bins(scored)
            edges = {"lower": fixed.edges[cells.bin], "upper": fixed.edges[cells.bin + 1]}
            found = {"group": cells.group, "label": cells.label, **edges, **cells.sums}
        n, observed = found["n"], found["positives"] / found["n"]
        squares, are_whole = found.get("squared_weights", n), not np.any(found.get("fractions", 0))
        are_ones = are_whole and np.array_equal(squares, n)
        # Weights that are no frequencies give Kish's effective number of rows.
        are_rows = are_frequencies(job.weight, frequencies, are_whole=are_whole, are_ones=are_ones)
        rows = n if are_rows else n / squares * n
        bounds = formulas.wilson(observed * rows, rows)
        return scored.groups.table(
            found["group"],
            {
                "label": scored.truth.classes.series(found["label"]),
                "lower": found["lower"],
                "upper": found["upper"],
                "n": n,
                "mean_score": found["score"] / n,
                "observed": observed,
                "observed_lower": bounds.lower,
                "observed_upper": bounds.upper,
            },
        )

    return Recipe(derive, partial(_count, fixed, separators), handles_labels=True)


def _count(bins: FixedBins | None, separators: str | None, batch: Batch, job: Job) -> Counts:
    truth = batch.keys[-1]
    batch = as_probabilities(batch, job, are_exclusive(truth, job, separators))
    if bins is None:
        return tally_keeping_rows(batch)
    shared = _of_weights(batch.weights)
    terms = ((score, {"score": score.astype(float), **shared}) for score in batch.scores)
    return tally_bins(batch, BatchTruth(truth, job, separators), bins, terms)


def _of_weights(weights: Array | None) -> dict[str, Array]:
    """Values whose sums, once they are weighted, tell how many rows the weights are worth."""
    if weights is None:
        return {}
    fractions = weights - np.floor(weights, dtype=float)
    return {"squared_weights": weights.astype(float), "fractions": fractions}


def _fitted(scored: ClassScores, is_quantile: bool) -> dict[str, Array]:
    """The sums of bins that are fitted to the rows, by group, class and rising score."""
    columns, truth, groups = rows_of(scored.counts, scored.job), scored.truth, scored.groups

    def of_class(label: int) -> dict[str, Array]:
        cell, score, weights = columns[scored.columns[label]]
        if not truth.is_labelled.all():
            rows = np.flatnonzero(gathered(truth.is_labelled, cell))
            cell, score, weights = (
                cell[rows],
                score[rows],
                None if weights is None else weights[rows],
            )
        group = gathered(groups.index, cell) if groups.count > 1 else None
        ranking, (is_positive, weights) = rank(
            group, score, gathered(truth.has(label), cell), weights
        )
        positives, negatives = ranking.by_side(is_positive, weights)
        score, n = ranking.score().astype(float), positives + negatives
        sums = {"n": n, "positives": positives, "score": score * n}
        sums |= {name: ranking.step_sums(v * weights) for name, v in _of_weights(weights).items()}
        if is_quantile:
            starts = run_starts(ranking.curve(), quantile_bins(ranking, n))
        else:
            starts = _isotonic_starts(positives / n, n, ranking.curve_starts)
        return {
            "group": ranking.curve(starts).astype(np.intp),
            "label": np.full(len(starts), label),
            "lower": score[starts + run_lengths(starts, len(n)) - 1],
            "upper": score[starts],
            **{name: run_sums(values, starts) for name, values in sums.items()},
        }

    fits = list(run_tasks(of_class, range(len(scored.columns))))
    bins = {name: np.concatenate([fit[name] for fit in fits]) for name in fits[0]}
    order = np.lexsort([bins["lower"], bins["label"], bins["group"]])
    return {name: values[order] for name, values in bins.items()}


def _isotonic_starts(rate: Array, n: Array, curve_starts: Array) -> Array:
    """Where each flat stretch of the isotonic fit begins. Rates fall, as the scores do."""
    # SciPy is slow to import.
    from scipy.optimize import isotonic_regression

    fit = np.empty(len(rate))
    for curve in map(slice, curve_starts, [*curve_starts[1:], None]):
        fit[curve] = isotonic_regression(rate[curve], weights=n[curve], increasing=False).x
    return np.union1d(curve_starts, np.flatnonzero(fit[1:] < fit[:-1] * (1 - ROUNDING)) + 1)
