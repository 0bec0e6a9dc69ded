"""Ranking rows that are in memory by falling score, and adding up along the ranking.

Many curves are ranked at once, such as one for each group, and each row has the number of its
curve. A step is the rows of one curve that have the same score: they pass a threshold together,
and so make one point of the curve.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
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


class Ranking:
    """Rows that are sorted by curve, and then by falling score.

    Attributes:
        step_starts: The first row of each step.
        curve_starts: The first step of each curve that has rows.
    """

    def __init__(self, row_curve: Array, row_key: Array, to_score: Callable[[Array], Array]):
        self.row_curve, self.row_key, self.to_score = row_curve, row_key, to_score
        self.step_starts = run_starts(row_curve, row_key)
        self.curve_starts = self.step_starts.searchsorted(run_starts(row_curve))

    def curve(self, steps: Array | slice = slice(None)) -> Array:
        """The curve of each of these steps."""
        return self._at(self.row_curve, steps)

    def score(self, steps: Array | slice = slice(None)) -> Array:
        return self.to_score(self._at(self.row_key, steps))

    def step_sums(self, values: Array | None) -> Array:
        """Each step's sum of a value of the sorted rows, or else its number of rows."""
        if values is None:
            return run_lengths(self.step_starts, len(self.row_key))
        return run_sums(values, self.step_starts)

    def by_side(self, is_positive: Array, weights: Array | None) -> tuple[Array, Array]:
        """The weight of each step's positives, and that of its negatives."""
        if weights is not None:
            return self.step_sums(weights * is_positive), self.step_sums(weights * ~is_positive)
        positives = self.step_sums(is_positive)
        return positives, self.step_sums(None) - positives

    def so_far(self, values: Array) -> Array:
        """The running sum of a value of the steps, within each curve."""
        return running_sums(values, self.curve_starts)

    def _at(self, of_rows: Array, steps: Array | slice) -> Array:
        has_ties = len(self.step_starts) < len(of_rows)
        return of_rows[self.step_starts[steps] if has_ties else steps]


def rank(curve: Array | None, score: Array, *carried: Array | None) -> tuple[Ranking, list[Any]]:
    """The ranking, and the carried columns in its order. Without `curve`, there is one curve.

    >>> ranking, (names,) = rank(None, np.array([0.2, 0.9, 0.2]), np.array([7, 8, 9]))
    >>> ranking.score().tolist(), ranking.step_starts.tolist(), names.tolist()
    ([0.9, 0.2], [0, 1], [8, 7, 9])
    """
    keys = FallingKeys(score)
    curve, key, *ordered = sort_rows(curve, keys, *(c for c in carried if c is not None))
    return Ranking(curve, key, keys.to_score), [c if c is None else ordered.pop(0) for c in carried]


@dataclass(frozen=True)
class CurvePoints:
    """Sums over the rows that pass each threshold, by curve and falling threshold."""

    curve: Array
    threshold: Array
    sums: dict[str, Array]

    @staticmethod
    def joined(parts: Sequence["CurvePoints"]) -> "CurvePoints":
        """The points of one or more parts, one after the other."""
        return CurvePoints(
            np.concatenate([part.curve for part in parts]),
            np.concatenate([part.threshold for part in parts]),
            {name: np.concatenate([part.sums[name] for part in parts]) for name in parts[0].sums},
        )

    def take(self, points: Array) -> "CurvePoints":
        sums = {name: values[points] for name, values in self.sums.items()}
        return CurvePoints(self.curve[points], self.threshold[points], sums)

    def rising(self, thresholds: Array | None, curves: int) -> "CurvePoints":
        """The rows of a result: by rising threshold, at each distinct score or at `thresholds`.

        In the second case, what was ranked must be how many of the thresholds each row passes.
        """
        if thresholds is None:
            starts = run_starts(self.curve)
            lengths = run_lengths(starts, len(self.curve))
            first_plus_last = np.repeat(2 * starts + lengths - 1, lengths)
            rising = self.take(first_plus_last - np.arange(len(self.curve)))
            return CurvePoints(rising.curve, rising.threshold.astype(float), rising.sums)
        curve, position = every_pair(curves, len(thresholds))
        point: Array = np.full((curves, len(thresholds) + 1), -1)
        point[self.curve, self.threshold.astype(np.intp)] = np.arange(len(self.curve))
        # A threshold with no point of its own takes the next above it or, at -1, sums of 0.
        point = np.maximum.accumulate(point[:, :0:-1], axis=1)[:, ::-1].ravel()
        sums = {name: np.append(values, 0)[point] for name, values in self.sums.items()}
        return CurvePoints(curve, thresholds[position], sums)


def accumulate(curve: Array | None, score: Array, changes: Mapping[str, Array]) -> CurvePoints:
    """The running sums of changes that each happen at a score.

    A mean over classes moves only at each class's own scores. Summing those moves spares working
    out every class at every threshold.
    """
    ranking, (order,) = rank(curve, score, np.arange(len(score)))
    sums = {
        name: ranking.so_far(ranking.step_sums(values.take(order)))
        for name, values in changes.items()
    }
    return CurvePoints(ranking.curve(), ranking.score(), sums)


def changes_of(values: Array, curve_starts: Array) -> Array:
    """How a metric moves from step to step. It counts as 0 at the start, and while undefined."""
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), 0.0, values)
    return np.asarray(values - previous(values, curve_starts))


def spread_out(columns: Mapping[str, Array], rows: Array, length: int) -> dict[str, pl.Series]:
    """Longer columns, which have these values in these rows and null in the others."""
    source = np.full(length, -1)
    source[rows] = np.arange(len(rows))
    chosen = pl.Series(source).replace(-1, None)
    return {name: to_series(name, values).gather(chosen) for name, values in columns.items()}


class FallingKeys:
    """Small unsigned integers that rise as the scores fall, computed when they are asked for.

    The bits of positive floats, read as integers, are in the order of the floats. A key is the
    distance in those integers from the highest score, and so needs few bits.
    """

    def __init__(self, score: Array) -> None:
        self.score = score
        bits = score.view(f"i{score.itemsize}") if score.dtype.kind == "f" else score
        ends = np.array([bits.min(), bits.max()]) if len(score) else bits
        self.has_negative_floats = score.dtype.kind == "f" and (ends < 0).any()
        self.integer_type = bits.dtype
        if self.has_negative_floats:
            ends = self._integers(np.array([score.min(), score.max()]))
        self.lowest, self.highest = ends[:1], ends[1:]

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: slice) -> Array:
        return self._keys(self.score[rows])

    def take(self, rows: Array, *, mode: Any) -> Array:
        return self._keys(self.score.take(rows, mode=mode))

    def max(self) -> int:
        return int(self.highest[0]) - int(self.lowest[0])

    def to_score(self, keys: Array) -> Array:
        bits = self.highest - keys.view(self.integer_type)
        return (_flipped(bits) if self.has_negative_floats else bits).view(self.score.dtype)

    def _keys(self, score: Array) -> Array:
        return np.asarray(self.highest - self._integers(score)).view(f"u{score.itemsize}")

    def _integers(self, score: Array) -> Array:
        if not self.has_negative_floats:
            return score.view(self.integer_type)
        # Adding 0 turns -0.0 into 0.0, with which it ties.
        return _flipped((score + 0).view(self.integer_type))


def _flipped(bits: Array) -> Array:
    """Negative floats run the other way in their bits."""
    sign = bits >> (8 * bits.itemsize - 1)
    return np.asarray(bits ^ (sign & np.iinfo(bits.dtype).max))
