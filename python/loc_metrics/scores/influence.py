"""How much each row moves the areas of its class, for intervals that need no resampling."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.ordering import run_lengths
from loc_metrics.scores.steps import rank


def area_influence(arguments: Mapping[str, Any]) -> Callable[..., dict[str, Array]] | None:
    """A partial area is resampled instead."""
    return _derivatives if arguments.get("max_fpr") in (None, 1) else None


def _derivatives(score: Array, is_true: Array, weights: Array | None) -> dict[str, Array]:
    """The derivative of each area by each row's weight. For ROC AUC, DeLong's placements."""
    ranking = rank(None, score, np.arange(len(score)), is_true)
    order, is_hit = ranking.carried
    gains = ranking.gains(is_hit, None if weights is None else weights[order])
    hits, misses = (own.astype(float) for own in gains)
    tp, fp = np.cumsum(hits), np.cumsum(misses)
    positives, negatives = tp[-1], fp[-1]
    called = tp + fp
    precision = tp / called
    with np.errstate(divide="ignore", invalid="ignore"):
        below, above = 1 - (fp - misses / 2) / negatives, (tp - hits / 2) / positives
        area, average = hits @ below / positives, hits @ precision / positives
        # A row also changes the precision at every step below its own.
        share = hits / called
        lost, every = (np.cumsum(own[::-1])[::-1] for own in (share * precision, share))
        steps = {
            "roc_auc": ((above - area) / negatives, (below - area) / positives),
            "average_precision": (
                -lost / positives,
                (precision - average + every - lost) / positives,
            ),
        }
    place = np.empty(len(score), np.intp)
    place[order] = np.repeat(np.arange(len(tp)), run_lengths(ranking.starts, len(score)))
    place += is_true * len(tp)
    return {name: np.concatenate(sides).take(place) for name, sides in steps.items()}
