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
from loc_metrics.core.ordering import run_lengths, run_sums
from loc_metrics.core.threads import Cluster, run_tasks
from loc_metrics.counting.counts import Batch, Counts, tally_keeping_rows
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, require_size
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.declaration import Recipe, measure
from loc_metrics.measures.score_columns import Scores
from loc_metrics.metrics import (
    HIGHER,
    Metric,
)
from loc_metrics.scores.bins import (
    MOST_BINS,
    Bins,
    Truths,
    are_exclusive,
    as_probabilities,
    read_bins,
    read_truths,
    tally_columns,
)
from loc_metrics.scores.ranking import rank
from loc_metrics.scores.rows import ScoreColumn, rows_of
from loc_metrics.sources import Data, StorageOptions


@measure(
    reads=shapes.class_scores,
    keys=["label", "lower", "upper"],
    metrics=[Metric("observed", HIGHER, "rate")],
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
        truths = read_truths(counts, job, labels, separators)
        if bins == "isotonic":
            cells = _isotonic(rows_of(counts, job), truths, job)
        else:
            cells = read_bins(counts, truths, bins)
        sums, are_rows = cells.sums, frequencies
        if are_rows is None:
            are_rows = job.weight == "n" and not np.any(sums.get("fractions", 0))
        n, observed = sums["n"], sums["hits"] / sums["n"]
        # Other weights give Kish's effective number of rows.
        rows = n if are_rows else n / sums.get("weights", n) * n
        bounds = formulas.wilson(observed * rows, rows)
        return truths.groups.table(
            cells.group,
            {
                "label": truths.classes.series(cells.label),
                "lower": cells.lower,
                "upper": cells.upper,
                "n": n,
                "mean_score": sums["score"] / n,
                "observed": observed,
                "observed_lower": bounds.lower,
                "observed_upper": bounds.upper,
            },
        )

    return Recipe(derive, partial(_count, None if bins == "isotonic" else bins, separators))


def _count(bins: int | None, separators: str | None, batch: Batch, job: Job) -> Counts:
    batch = as_probabilities(batch, job, are_exclusive(batch.keys[-1], job, separators))
    if bins is None:
        return tally_keeping_rows(batch)
    shared = _of_weights(batch.weights)
    return tally_columns(
        batch, bins, lambda column: {"score": batch.scores[column].astype(float), **shared}
    )


def _of_weights(weights: Array | None) -> dict[str, Array]:
    """Values whose weighted sums tell how many rows the weights are worth."""
    if weights is None:
        return {}
    return {"weights": weights.astype(float), "fractions": weights - np.floor(weights, dtype=float)}


def _isotonic(columns: list[ScoreColumn], truths: Truths, job: Job) -> Bins:
    """The steps of each class's fit, each from its least score to its highest."""

    def fit(label: int) -> dict[str, Array]:
        column = int(np.argmax(truths.column_label == label))
        cell, score, weights = columns[column]
        if not truths.is_labelled.all():
            rows = np.flatnonzero(truths.is_labelled[cell])
            cell, score, weights = (
                cell[rows],
                score[rows],
                weights if weights is None else weights[rows],
            )
        group = truths.groups.index[cell] if truths.groups.count > 1 else None
        ranking, (is_hit, weights) = rank(group, score, truths.have(label)[cell], weights)
        hits, misses = ranking.by_side(is_hit, weights)
        score, n = ranking.score().astype(float), hits + misses
        sums = {"n": n, "hits": hits, "score": score * n} | {
            name: run_sums(values * weights, ranking.step_starts)
            for name, values in _of_weights(weights).items()
        }
        starts = _step_starts(hits / n, n, ranking.curve_starts)
        return {
            "group": ranking.curve(starts).astype(np.intp),
            "label": np.full(len(starts), label),
            "lower": score[starts + run_lengths(starts, len(n)) - 1],
            "upper": score[starts],
            **{name: run_sums(values, starts) for name, values in sums.items()},
        }

    fits = list(run_tasks(fit, range(truths.classes.requested or 0)))
    steps = {name: np.concatenate([own[name] for own in fits]) for name in fits[0]}
    order = np.lexsort([steps["lower"], steps["label"], steps["group"]])
    steps = {name: values[order] for name, values in steps.items()}
    return Bins(
        steps.pop("group"), steps.pop("label"), steps.pop("lower"), steps.pop("upper"), steps
    )


def _step_starts(rate: Array, n: Array, firsts: Array) -> Array:
    """Where each step of a falling fit begins, on the curves that begin at `firsts`."""
    # SciPy is slow to import.
    from scipy.optimize import isotonic_regression

    fit = np.empty(len(rate))
    for own in map(slice, firsts, [*firsts[1:], None]):
        fit[own] = isotonic_regression(rate[own], weights=n[own], increasing=False).x
    return np.union1d(firsts, np.flatnonzero(fit[1:] < fit[:-1] * (1 - ROUNDING)) + 1)
