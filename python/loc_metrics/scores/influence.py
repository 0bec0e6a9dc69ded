"""How much each row moves the areas of its class, for intervals that need no resampling."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.sorting import sort
from loc_metrics.core.study import Influence
from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.scores.rows import levels

EDGES = 2048
LEVELLED_ROWS = 1 << 18


def area_influence(arguments: Mapping[str, Any]) -> Influence | None:
    """A partial area is resampled instead."""
    return _derivatives if arguments.get("max_fpr") in (None, 1) else None


def _derivatives(
    score: Array, is_true: Array, weights: Array | None
) -> tuple[Array, dict[str, Array]]:
    """For ROC AUC these are DeLong's placements. Rows of one step and side are of one kind."""
    edges = np.unique(np.concatenate([*run_tasks(_edges, (score[is_true], score[~is_true]))]))
    parts = run_tasks(lambda own: levels(score[own], edges), slices(len(score), LEVELLED_ROWS))
    kind = 2 * (len(edges) - np.concatenate(list(parts))) + is_true
    misses, hits = np.bincount(kind, weights, 2 * len(edges)).reshape(-1, 2).T
    tp, fp = np.cumsum(hits, dtype=float), np.cumsum(misses, dtype=float)
    positives, negatives = tp[-1], fp[-1]
    with np.errstate(divide="ignore", invalid="ignore"):
        below, above = 1 - (fp - misses / 2) / negatives, (tp - hits / 2) / positives
        precision, share = tp / (tp + fp), hits / (tp + fp)
        area, average = hits @ below / positives, hits @ precision / positives
        # A row also changes the precision at every step below its own.
        lost, every = (np.cumsum(own[::-1])[::-1] for own in (share * precision, share))
        gained = precision - average + every - lost
        sides = {
            "roc_auc": ((above - area) / negatives, (below - area) / positives),
            "average_precision": (-lost / positives, gained / positives),
        }
    return kind, {name: np.stack(own, axis=1).ravel() for name, own in sides.items()}


def _edges(score: Array) -> Array:
    """Every score, or of many the tails and ever fewer between. No order of the rows is needed."""
    sort(score)
    ranks = (np.linspace(0, 1, EDGES) ** 2 * (len(score) // 2)).astype(np.intp)[
        : EDGES * len(score)
    ]
    return np.append(score[ranks], score[-1 - ranks])
