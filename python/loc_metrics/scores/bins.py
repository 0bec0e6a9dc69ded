"""Probabilities counted in bins, and the checks that they are probabilities."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array, to_numpy
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.checks import read_numbers_argument
from loc_metrics.core.coded import Coded, numbered
from loc_metrics.core.labels import Label
from loc_metrics.core.ordering import run_lengths, thresholds_passed
from loc_metrics.core.rates import ratio
from loc_metrics.counting.counts import Batch, Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, listed, require_size
from loc_metrics.scores.class_scores import ClassScores, read_class_scores
from loc_metrics.scores.histograms import BatchTruth, has_sets, tally_columns
from loc_metrics.scores.ranking import Ranking
from loc_metrics.scores.rows import missing_score

MOST_BINS = 10_000
QUANTILE_BINS = 15
# 0.05, and room for the rounding of Float32.
SUM_TOLERANCE = 0.050001
# A probability this near to 0..1 is clipped: 1e-4, and the same room.
CLIP_TOLERANCE = 0.0001001

# From some scores, the bin of each.
Binning: TypeAlias = Callable[[Array], Coded]
# A column of probabilities to bin, and what each row adds to some sums.
Terms: TypeAlias = tuple[Array, dict[str, Array]]


@dataclass(frozen=True)
class FixedBins:
    """Bins between `edges`, from 0 to 1. They are closed above, and the first also holds 0."""

    edges: Array
    are_equal: bool

    def __call__(self, score: Array) -> Coded:
        """A score is compared with an edge in its own float type."""
        bins = len(self.edges) - 1
        if not self.are_equal:
            just_above = np.nextafter(self.edges[1:-1].astype(score.dtype), np.inf)
            return numbered(thresholds_passed(score, just_above), bins)
        # Multiplying can round across an edge, so it only finds the nearest one to compare with.
        edge = np.multiply(score, bins, dtype=float)
        place = np.rint(edge, out=edge).astype(np.int16)
        edge /= bins
        place -= score <= edge.astype(score.dtype, copy=False)
        return numbered(place.clip(0, bins - 1, out=place), bins)


def fixed_bins(bins: int | str | Iterable[float], *methods: str) -> FixedBins | None:
    """What `bins=` asks for, or None for one of the methods that fit bins to the rows."""
    if isinstance(bins, str):
        if bins not in methods:
            raise InputError(
                f"bins= takes a number of bins, a list of edges or one of {listed(methods)}, "
                f"not {bins!r}."
            )
        return None
    if not isinstance(bins, Iterable):
        require_size("bins", bins, MOST_BINS)
        return FixedBins(np.arange(bins + 1) / bins, are_equal=True)
    edges = np.union1d(read_numbers_argument("bins", bins), [0, 1])
    if edges[0] < 0 or edges[-1] > 1 or len(edges) > MOST_BINS + 1:
        raise InputError(
            f"A list in bins= takes the edges of up to {MOST_BINS:,} bins, between 0 and 1, such "
            "as 0.1 and 0.9."
        )
    return FixedBins(edges, are_equal=False)


def quantile_bins(ranking: Ranking, n: Array) -> Array:
    """The bin of each step, given its weight, when each curve is cut into bins of equal weight.

    The edges are the quantiles of NumPy and scikit-learn: of n rows, the k-th edge lies k(n - 1)/15
    rows above the lowest. Where a score weighs less than one row, that weight stands in for the 1.
    """
    starts, lengths = ranking.curve_starts, run_lengths(ranking.curve_starts, len(n))
    total = np.add.reduceat(n, starts)
    one_row = np.minimum.reduceat(np.where(n > 0, n, 1).clip(max=1), starts)
    below = total.repeat(lengths) - ranking.so_far(n)
    edges_below = QUANTILE_BINS * np.nan_to_num(ratio(below, (total - one_row).repeat(lengths)))
    # A step that rounding has put just past an edge still belongs below it.
    return np.asarray(np.ceil(edges_below - 1e-9) - 1, np.int8).clip(0, QUANTILE_BINS - 1)


def are_exclusive(truth: Coded, job: Job, separators: str | None) -> bool:
    """Whether the score columns share one probability, as only one class can be true."""
    return len(job.scores) > 1 and not separators and not has_sets(truth, job, None)


def as_probabilities(batch: Batch, job: Job, is_exclusive: bool) -> Batch:
    """The scores in the widest of their float types, and one more key: null, or a row's fault.

    A fault is a message. It is raised after counting, if its rows prove to have a truth.
    """
    floats = {score.dtype for score in batch.scores if score.dtype.kind == "f"}
    dtype = np.result_type(*floats) if floats else float
    truth, scores = batch.keys[-1].codes, list(batch.scores)
    is_bad = np.zeros(len(truth), bool)
    for column, score in enumerate(scores):
        if not 0 <= score.min(initial=0) <= score.max(initial=0) <= 1:
            clipped = score.clip(0, 1)
            is_near = abs(score.astype(float) - clipped) <= CLIP_TOLERANCE
            scores[column] = np.where(is_near, clipped, score)
            is_bad |= ~is_near
    if is_exclusive:
        with np.errstate(all="ignore"):
            is_bad |= abs(sum(scores, np.full(len(truth), -1.0))) > SUM_TOLERANCE
    # One example for each true label is enough, and keeps the cells few.
    rows, codes = np.flatnonzero(is_bad), np.zeros(len(truth), np.int32)
    _, first, example = np.unique(truth[rows], return_index=True, return_inverse=True)
    codes[rows] = example + 1
    messages = [_fault(job.scores, [score[row] for score in scores]) for row in rows[first]]
    fault = Coded(codes, pl.Series([None, *messages], dtype=pl.String).to_arrow())
    scores = [score.astype(dtype, copy=False) for score in scores]
    return Batch([*batch.keys, fault], batch.weights, scores)


def tally_bins(
    batch: Batch, truth: BatchTruth, binning: Binning, columns: Iterable[Terms]
) -> Counts:
    """For a batch from `as_probabilities`. Adds two keys: the bin, and the number of the column."""
    *keys, fault = batch.keys
    binned = (([fault, binning(score)], terms) for score, terms in columns)
    # Rows without a truth may hold any score.
    with np.errstate(all="ignore"):
        return tally_columns(Batch(keys, batch.weights), truth, binned)


def read_probabilities(
    counts: Counts, job: Job, labels: Sequence[Label] | None, separators: str | None
) -> ClassScores:
    """As `read_class_scores`, for counts of batches from `as_probabilities`."""
    scored = read_class_scores(counts, job, labels, separators)
    true, bound = scored.truth.occurring, scored.bound.score_labels
    # Every row would be a negative, and its loss a believable number.
    if len(true) > 1 and labels is None and set(true).isdisjoint(bound):
        raise InputError(
            f"The scores are for {listed(bound)}, but column {job.labels[0]!r} holds "
            f"{listed(true)}. Map its labels to their columns in scores=, or list a class that "
            "never occurs in labels=."
        )
    _, fault, *_ = counts.keys[len(job.groups) :]
    if messages := fault.take(scored.truth.is_labelled).compact().values.drop_null().to_pylist():
        raise InputError(min(messages))
    return scored


@dataclass(frozen=True)
class BinSums:
    """Sums by group, class and bin, in that order.

    The sums are those that were counted, with the weight `n` and that of the class's `positives`.
    """

    group: Array
    label: Array
    bin: Array
    sums: dict[str, Array]


def sum_bins(scored: ClassScores) -> BinSums:
    """From the counts of `tally_bins`, for the labelled rows and the reported classes."""
    counts, truth = scored.counts, scored.truth
    *_, place, column = counts.keys
    label, bins = scored.bound.class_of_column[to_numpy(column.decode())], to_numpy(place.decode())
    kept = truth.is_labelled & (label >= 0)
    keys, cell = find_cells(
        [scored.groups.index[kept], label[kept], bins[kept]],
        [scored.groups.count, len(scored.columns), int(bins.max(initial=0)) + 1],
    )
    each = {"n": counts.n, "positives": counts.n * truth.has(label), **counts.sums}
    sums = {name: sum_by(cell, values[kept], len(keys[0])) for name, values in each.items()}
    return BinSums(keys[0], keys[1], keys[2], sums)


def _fault(names: Sequence[str], scores: list[np.floating]) -> str:
    for name, score in zip(names, scores, strict=True):
        if np.isnan(score):
            return missing_score(name)
        if not 0 <= score <= 1:
            return (
                f"Score column {name!r} holds {score!s}, but a probability lies between 0 and 1. "
                "Divide percentages by 100, and for logits pass logits=True."
            )
    return (
        f"The scores of a row sum to {sum(map(float, scores)):.4g}, but the probabilities of one "
        "true label must sum to 1, within 0.05. Give scores= a column for every class, or for "
        "one alone. If rows may have several labels, pass the truth as lists or with separators=."
    )
