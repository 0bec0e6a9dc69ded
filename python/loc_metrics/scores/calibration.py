"""Predicted probabilities beside how often they came true."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.coded import Coded
from loc_metrics.core.labels import Label
from loc_metrics.core.ordering import run_lengths, run_starts, run_sums
from loc_metrics.core.threads import Cluster
from loc_metrics.counting.counts import Batch, Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, require_size
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.declaration import HIGHER, Recipe, measure
from loc_metrics.measures.score_columns import Scores
from loc_metrics.scores.bins import (
    MOST_BINS,
    are_exclusive,
    distinct_scores,
    equal_bins,
    faults,
    read_bins,
    tally_columns,
)
from loc_metrics.sources import Data, StorageOptions


@measure(
    reads=shapes.class_scores,
    keys=["label", "lower", "upper"],
    metrics={"observed": HIGHER},
    chart="calibration_curve",
)
def calibration_curve(
    data: Data,
    truth: Columns = "truth",
    scores: Scores | None = None,
    *,
    bins: int | Literal["isotonic"] = 15,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    frequencies: bool | None = None,
    separators: str | None = None,
    prefix: str | None = None,
    positions: Sequence[Label] | None = None,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Recipe:
    """How often each class is true at each level of its probability, with 95% Wilson bounds.

    Only the bins that have rows are listed. The scores must be probabilities, as in
    `probability_summary`.

    Args:
        bins: The number of bins of equal width, which are closed above; the first holds 0. Or
            `isotonic`, for the steps of the isotonic fit, each from its least score to its highest.
        frequencies: Whether a weight stands for so many rows, which narrows the bounds. By default
            only whole numbers in a column named `n` do.

    >>> frame = pl.DataFrame({"truth": [1, 0, 1, 0], "p": [0.75, 0.75, 1.0, 0.5]})
    >>> calibration_curve(frame, "truth", "p", bins=2).select("upper", "n", "observed").rows()
    [(0.5, 1, 0.0), (1.0, 3, 0.6666666666666666)]
    """
    if isinstance(bins, str) and bins != "isotonic":
        raise InputError(f"bins= takes a number of bins or 'isotonic', not {bins!r}.")
    if bins != "isotonic":
        require_size("bins", bins, MOST_BINS)

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        cells = read_bins(counts, job, labels, separators)
        values, rank = np.unique(cells.bin, return_inverse=True)
        sizes = [cells.groups.count, len(cells.classes.labels), len(values)]
        (group, label, rank), cell = find_cells([cells.group, cells.label, rank], sizes)
        each = {"n": cells.n, "hits": cells.n * cells.is_true, **cells.sums}
        sums = {name: sum_by(cell, own, len(group)) for name, own in each.items()}
        if bins == "isotonic":
            starts = _isotonic_starts(group * sizes[1] + label, sums["hits"], sums["n"])
            last = starts + run_lengths(starts, len(rank)) - 1
            group, label = group[starts], label[starts]
            lower, upper = values[rank[starts]], values[rank[last]]
            sums = {name: run_sums(own, starts) for name, own in sums.items()}
        else:
            lower, upper = values[rank] / bins, (values[rank] + 1) / bins
        n, observed = sums["n"], sums["hits"] / sums["n"]
        are_rows = frequencies
        if are_rows is None:
            are_rows = job.weight == "n" and not np.any(sums.get("fractions"))
        # Other weights give Kish's effective number of rows.
        rows = n if are_rows else n / sums.get("weights", n) * n
        bounds = formulas.wilson(observed * rows, rows)
        return cells.groups.table(
            group,
            {
                "label": cells.classes.series(label),
                "lower": lower,
                "upper": upper,
                "n": n,
                "mean_score": sums["score"] / n,
                "observed": observed,
                "observed_lower": bounds.lower,
                "observed_upper": bounds.upper,
            },
        )

    return Recipe(derive, partial(_count, None if bins == "isotonic" else bins, separators))


def _count(bins: int | None, separators: str | None, batch: Batch, job: Job) -> Counts:
    shared = {}
    if batch.weights is not None:
        weights = batch.weights.astype(float, copy=False)
        shared = {"weights": weights, "fractions": weights - np.floor(weights)}

    def each(score: Array) -> tuple[Coded, dict[str, Array]]:
        place = distinct_scores(score) if bins is None else equal_bins(bins, score)
        return place, {"score": score.astype(float, copy=False), **shared}

    fault = faults(batch, job, are_exclusive(batch.keys[-1], job, separators))
    return tally_columns(batch, fault, each)


def _isotonic_starts(curve: Array, hits: Array, n: Array) -> Array:
    """Where each step begins, once the neighbours on a curve whose rates do not rise are pooled."""
    starts = np.arange(len(n))
    # Pooling all at once shrinks real curves fast, but might take a pass for each point.
    while True:
        rate = hits / n
        is_first = np.diff(rate, prepend=0) > ROUNDING * rate
        is_first[run_starts(curve)] = True
        kept = np.flatnonzero(is_first)
        if len(kept) >= 0.9 * len(starts):
            break
        starts, curve = starts[kept], curve[kept]
        hits, n = run_sums(hits, kept), run_sums(n, kept)
    steps: list[tuple[int, int, float, float]] = []
    for start, own, true, rows in zip(*(a.tolist() for a in (starts, curve, hits, n)), strict=True):
        while steps and steps[-1][1] == own:
            first, _, true_before, rows_before = steps[-1]
            if true / rows - true_before / rows_before > ROUNDING * true / rows:
                break
            start, true, rows = first, true + true_before, rows + rows_before
            steps.pop()
        steps.append((start, own, true, rows))
    return np.array([step[0] for step in steps], np.intp)
