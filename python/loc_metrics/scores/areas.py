"""The areas under one class's ROC and precision-recall curves."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from loc_metrics import formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.ordering import run_sums
from loc_metrics.core.rates import ratio
from loc_metrics.core.threads import PIECE_ROWS, run_tasks
from loc_metrics.scores.steps import Ranking

AREAS = ("roc_auc", "average_precision")


def areas(ranking: Ranking, is_hit: Array, weights: Array | None, groups: int) -> dict[str, Array]:
    """Each group's support and areas, from values in the ranking's order.

    Both areas are sums over the steps that gain a true positive, so a long ranking is walked in
    pieces, each of which starts from the counts above it.
    """

    def add_up(task: tuple[slice, float, float]) -> tuple[Array, list[Array]]:
        rows, tp_above, fp_above = task
        piece = replace(
            ranking, row_segment=ranking.row_segment[rows], row_key=ranking.row_key[rows]
        )
        hits, misses = piece.gains(is_hit[rows], None if weights is None else weights[rows])
        sums = [run_sums(hits, piece.firsts), run_sums(misses, piece.firsts)]
        tp, fp = piece.so_far(hits), piece.so_far(misses)
        continued = slice(piece.firsts[1] if len(piece.firsts) > 1 else None)
        tp[continued] += tp_above
        fp[continued] += fp_above
        is_kept = hits > 0
        is_kept[piece.firsts] = True
        kept = np.flatnonzero(is_kept)
        hits, misses, tp, fp = (
            values.take(kept).astype(float) for values in (hits, misses, tp, fp)
        )
        # A tied negative is half above the positive.
        terms = (fp - misses / 2, np.nan_to_num(formulas.precision(tp, fp), copy=False))
        sums += [run_sums(term * hits, kept.searchsorted(piece.firsts)) for term in terms]
        return piece.segment[piece.firsts], sums

    positives = np.zeros(groups, np.int64 if weights is None else np.result_type(weights, np.int64))
    negatives, outranked, precisions = np.zeros((3, groups))
    for group, sums in run_tasks(add_up, _pieces(ranking, is_hit, weights)):
        for total, part in zip((positives, negatives, outranked, precisions), sums, strict=True):
            total[group] += part
    return {
        "support": positives,
        "roc_auc": (1 - ratio(outranked, positives * negatives)).clip(0, 1),
        "average_precision": ratio(precisions, positives).clip(0, 1),
    }


def _pieces(
    ranking: Ranking, is_hit: Array, weights: Array | None
) -> Iterator[tuple[slice, float, float]]:
    """Runs of whole steps, with the tp and fp that their first group has gained before them."""
    segment, key = ranking.row_segment, ranking.row_key
    start = 0
    tp: Any = 0
    fp: Any = 0
    while start < len(key):
        last = min(start + PIECE_ROWS, len(key)) - 1
        first, stop = 0, len(key)
        if segment.strides != (0,):
            first, stop = (
                int(segment.searchsorted(segment[last], side)) for side in ("left", "right")
            )
        end = last + int(key[last:stop].searchsorted(key[last], "right"))
        yield slice(start, end), tp, fp
        if first > start or end == stop:
            tp = fp = 0
        if end < stop:
            tail = slice(max(first, start), end)
            hit = is_hit[tail]
            if weights is None:
                tp, fp = tp + np.count_nonzero(hit), fp + np.count_nonzero(~hit)
            else:
                tp, fp = tp + (weights[tail] * hit).sum(), fp + (weights[tail] * ~hit).sum()
        start = end
