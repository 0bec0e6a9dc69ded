"""Walking down the scores: what is gained at each distinct one, and the totals so far."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import every_pair, to_series
from loc_metrics.core.ordering import (
    previous,
    run_lengths,
    run_starts,
    run_sums,
    running_sums,
    sort_rows,
)


@dataclass(frozen=True)
class Ranking:
    """Rows by segment and falling score. A step is a run of rows that tie."""

    row_segment: Array
    row_key: Array
    carried: list[Array]
    to_score: Callable[[Array], Array]

    @cached_property
    def starts(self) -> Array:
        return run_starts(self.row_segment, self.row_key)

    @cached_property
    def segment(self) -> Array:
        if self.row_segment.strides == (0,) or len(self.starts) == len(self.row_key):
            return self.row_segment[: len(self.starts)]
        return self.row_segment.take(self.starts)

    @cached_property
    def firsts(self) -> Array:
        """The first step of each segment."""
        return self.starts.searchsorted(run_starts(self.row_segment))

    @property
    def score(self) -> Array:
        return self.to_score(self.row_key[self.starts])

    def gains(self, is_hit: Array, weights: Array | None) -> tuple[Array, Array]:
        """The weight of each step's hits and of its misses, from values in the sorted order."""
        if weights is not None:
            return run_sums(weights * is_hit, self.starts), run_sums(weights * ~is_hit, self.starts)
        hits = run_sums(is_hit, self.starts)
        return hits, run_lengths(self.starts, len(is_hit)) - hits

    def so_far(self, gains: Array) -> Array:
        return running_sums(gains, self.firsts)


def rank(segment: Array | None, score: Array, *carried: Array) -> Ranking:
    keys = FallingKeys(score)
    segment, key, *rest = sort_rows(segment, keys, *carried)
    return Ranking(segment, key, rest, keys.to_score)


def rank_outcomes(
    segment: Array | None, score: Array, outcome: Array, weights: Array | None
) -> tuple[Ranking, Array, Array | None]:
    """The ranking, with each row's outcome and weight in its order."""
    if weights is None:
        ranking = rank(segment, score, outcome)
        return ranking, ranking.carried[0], None
    ranking = rank(segment, score, outcome, weights)
    return ranking, ranking.carried[0], ranking.carried[1]


@dataclass(frozen=True)
class Totals:
    """Sums over all that passes each threshold, by segment and falling threshold."""

    segment: Array
    threshold: Array
    sums: dict[str, Array]

    @staticmethod
    def joined(parts: Sequence["Totals"]) -> "Totals":
        """One or more parts, which follow each other."""
        return Totals(
            np.concatenate([part.segment for part in parts]),
            np.concatenate([part.threshold for part in parts]),
            {name: np.concatenate([part.sums[name] for part in parts]) for name in parts[0].sums},
        )

    def take(self, steps: Array) -> "Totals":
        sums = {name: values[steps] for name, values in self.sums.items()}
        return Totals(self.segment[steps], self.threshold[steps], sums)

    def rising(self, thresholds: Array | None, segments: int) -> "Totals":
        """The rows of a curve: each distinct score, or each of the thresholds.

        In the second case the scores must be levels: the number of thresholds that they pass.
        """
        if thresholds is None:
            firsts = run_starts(self.segment)
            lengths = run_lengths(firsts, len(self.segment))
            mirror = np.repeat(2 * firsts + lengths - 1, lengths)
            rising = self.take(mirror - np.arange(len(mirror)))
            return Totals(rising.segment, rising.threshold.astype(float), rising.sums)
        segment, position = every_pair(segments, len(thresholds))
        step: Array = np.full((segments, len(thresholds) + 1), -1)
        step[self.segment, self.threshold.astype(np.intp)] = np.arange(len(self.segment))
        step = np.maximum.accumulate(step[:, :0:-1], axis=1)[:, ::-1].ravel()
        sums = {name: np.append(values, 0)[step] for name, values in self.sums.items()}
        return Totals(segment, thresholds[position], sums)


def accumulate(segment: Array | None, score: Array, changes: Mapping[str, Array]) -> Totals:
    """Add up changes that each happen at a score, so that no class meets every threshold."""
    ranking = rank(segment, score, np.arange(len(score)))
    (order,) = ranking.carried
    sums = {
        name: ranking.so_far(run_sums(values.take(order), ranking.starts))
        for name, values in changes.items()
    }
    return Totals(ranking.segment, ranking.score, sums)


def spread_out(columns: Mapping[str, Array], rows: Array, length: int) -> dict[str, pl.Series]:
    """Longer columns, which have these values in these rows and null in the others."""
    source = np.full(length, -1)
    source[rows] = np.arange(len(rows))
    chosen = pl.Series(source).replace(-1, None)
    return {name: to_series(name, values).gather(chosen) for name, values in columns.items()}


def changes_of(values: Array, firsts: Array) -> Array:
    """How a metric moves from step to step, with 0 standing for undefined and for the start."""
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), 0.0, values)
    return np.asarray(values - previous(values, firsts))


class FallingKeys:
    """Small unsigned integers that rise as the scores fall."""

    def __init__(self, score: Array) -> None:
        self.score = score
        self.bits = score.view(f"i{score.itemsize}") if score.dtype.kind == "f" else score
        self.ends = np.array([self.bits.min(), self.bits.max()]) if len(score) else self.bits
        self.is_flipped = score.dtype.kind == "f" and (self.ends < 0).any()
        if self.is_flipped:
            self.ends = self._rising(np.array([score.min(), score.max()]))

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: slice) -> Array:
        return self._keys(self.score[rows])

    def take(self, rows: Array, *, mode: Any) -> Array:
        return self._keys(self.score.take(rows, mode=mode))

    def max(self) -> int:
        return int(self.ends[1]) - int(self.ends[0])

    def to_score(self, keys: Array) -> Array:
        bits = self.ends[1:] - keys.view(self.bits.dtype)
        return np.asarray(_flipped(bits) if self.is_flipped else bits).view(self.score.dtype)

    def _keys(self, score: Array) -> Array:
        bits = self._rising(score) if self.is_flipped else score.view(self.bits.dtype)
        return np.asarray(self.ends[1:] - bits).view(f"u{bits.itemsize}")

    def _rising(self, score: Array) -> Array:
        # Adding 0 turns -0.0 into 0.0, with which it ties.
        return _flipped((score + 0).view(self.bits.dtype))


def _flipped(bits: Array) -> Array:
    """Negative floats run the other way in their bits."""
    sign = bits >> (8 * bits.itemsize - 1)
    return np.asarray(bits ^ (sign & np.iinfo(bits.dtype).max))
