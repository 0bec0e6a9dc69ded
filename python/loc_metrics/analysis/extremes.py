"""The rows that matter most to an interval: those imagined at the extremes, and the real tails."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.analysis.units import Units
from loc_metrics.core.arrays import Array, is_list
from loc_metrics.core.cells import count_cells, find_cells, sum_by
from loc_metrics.core.coded import Coded
from loc_metrics.core.label_sets import holds_sets, read_sets
from loc_metrics.core.labels import Label, number_labels
from loc_metrics.core.ordering import gathered, run_lengths, run_starts
from loc_metrics.counting.counts import Batch
from loc_metrics.counting.job import Job
from loc_metrics.measures.shapes import true_labels
from loc_metrics.scores.steps import rank

FEWEST_POOLS = 1500


@dataclass(frozen=True)
class Labelled:
    """A group's units, and the class of each score column if they have one."""

    units: Units
    job: Job
    separators: str | None
    scored: list[Label]

    @cached_property
    def members(self) -> tuple[list[Label], Array, Array]:
        """Every class; and for each label of each distinct truth, that truth and that class."""
        truth, *others = self.units.rows.keys
        name, used = (
            self.job.labels[0],
            np.flatnonzero(sum_by(truth.codes, None, len(truth.values))),
        )
        each = Coded(used, truth.values)
        if holds_sets(each, self.separators):
            sets = read_sets(name, each, self.separators)
            used, each = used[sets.row], sets.labels
        predicted = [(name, true_labels(name, own, self.separators)) for own in others]
        classes, (index, *_) = number_labels([(name, each), *predicted], self.scored or None)
        return classes.labels, used[index >= 0], index[index >= 0]

    def has(self, label: int) -> Array:
        """Which rows are of this class. The scored classes come first."""
        truth, (_, code, index) = self.units.rows.keys[0], self.members
        found = np.zeros(len(truth.values), bool)
        found[code[index == label]] = True
        return gathered(found, truth.codes)

    def imagined(self, levels: int, is_unbounded: bool, is_additive: bool) -> Batch:
        """For each class a right row and a wrong one, at the ends of each level of the scores."""
        rows, labels = self.units.rows, list(self.members[0])
        support, weight = self._typical()
        # A macro average moves most when its rarest classes are taken for each other.
        rarest = np.argsort(support, kind="stable")
        other = np.roll(rarest, -1)
        if not labels:
            return rows.take(rarest)
        if len(labels) == 1 and rows.scores and (is_additive or not self.scored):
            # A lone class needs another to be taken for. Without scores, an abstention serves,
            # and a ranking of one class says nothing.
            lone = labels[0]
            labels.append(f"not {lone}" if isinstance(lone, str) else type(lone)(lone == 0))
            other, weight = other + 1, np.tile(weight, 2)
        if self.scored:
            other = other[np.argsort(rarest)]
            found = [
                (true, column, row)
                for column, score in enumerate(rows.scores)
                for row in _ends(score, levels)
                for true in (column, other[column])
            ]
            *sides, column, row = np.array(found).T
        else:
            pairs = [*zip(rarest, rarest, strict=True), *zip(rarest, other, strict=True)]
            pairs += [(other[0], rarest[0]), *[(rarest[0], len(labels))] * (not rows.scores)]
            ends = _ends(rows.scores[0], levels) if rows.scores else [0]
            *sides, column, row = np.array([(*own, 0, end) for own in pairs for end in ends]).T
        scores = [score[row] for score in rows.scores]
        for place, score in enumerate(scores if is_unbounded else ()):
            # A threshold may lie beyond every score. Without levels, the ends take turns.
            is_least = np.arange(len(row)) // (2 if self.scored else 1) % 2 == 0
            kind = score.dtype if score.dtype.kind == "f" else float
            beyond = np.where(is_least, -np.inf, np.inf)
            scores[place] = np.where(column == place, beyond, score).astype(kind)
        keys = [Coded(side, _like(key, labels)) for key, side in zip(rows.keys, sides, strict=True)]
        return Batch(keys, weight[sides[0]], scores)

    def pooled(self) -> tuple[Batch, Array]:
        """Rows that stand for those with their labels and nearly their scores, and each row's.

        The r-th row from either end is pooled with about √r others, which is as far as chance
        would move it. So the tails stay single, and n rows make about 3√n pools.
        """
        rows = self.units.rows
        _, cell = find_cells([k.codes for k in rows.keys], [len(k.values) for k in rows.keys])
        if len(cell) <= FEWEST_POOLS:
            return rows, np.arange(len(cell))
        merit = rows.scores[0]
        if len(rows.scores) > 1:
            signs = (
                np.where(self.has(i), 1, -1 / len(rows.scores)) for i in range(len(rows.scores))
            )
            merit = np.sum(
                [np.nan_to_num(s) * sign for s, sign in zip(rows.scores, signs, strict=True)],
                axis=0,
            )
        (order,) = rank(cell, np.nan_to_num(merit), np.arange(len(cell))).carried
        cell, frequency = cell[order], self.units.frequency[order].astype(float)
        sizes = np.bincount(cell, frequency)
        above = np.cumsum(frequency) - frequency / 2 - (np.cumsum(sizes) - sizes)[cell]
        below = sizes[cell] - above
        fineness = max(2 / np.sqrt(len(rows.scores)), FEWEST_POOLS / np.sqrt(2 * sizes).sum())
        starts = run_starts(cell, np.floor(fineness * np.sqrt(np.minimum(above, below))))
        lengths, pool = run_lengths(starts, len(cell)), np.empty(len(cell), np.intp)
        pool[order] = np.repeat(np.arange(len(starts)), lengths)
        return rows.take(order[starts + lengths // 2]), pool

    def _typical(self) -> tuple[Array, Array]:
        """Each class's weight, and how much of it one unit puts in a cell, on weighted average."""
        units, (labels, code, index) = self.units, self.members
        truth, amount = units.rows.keys[0], units.rows.weights
        codes, frequency = truth.codes, units.frequency
        if units.unit is not None:
            keys = [units.unit, *(key.codes for key in units.rows.keys)]
            sizes = [len(frequency), *(len(key.values) for key in units.rows.keys)]
            (_, codes, *_), amount = count_cells(keys, sizes, amount)
            frequency = np.ones(len(codes))
        amount = np.ones(len(codes)) if amount is None else amount.astype(float)
        sums = [np.bincount(codes, frequency * amount**p, len(truth.values)) for p in (1, 2)]
        support, squares = (np.bincount(index, own[code], len(labels)) for own in sums)
        overall = np.full(len(labels), sums[1].sum() / sums[0].sum())
        return support, np.divide(squares, support, out=overall, where=support > 0)


def _ends(score: Array, levels: int) -> Array:
    """The rows of the least and of the highest score, in each of so many ranges of equal width."""
    if levels == 1:
        return np.array([np.argmax(score == end.reduce(score)) for end in (np.fmin, np.fmax)])
    order = np.argsort(score, kind="stable")
    ordered = score[order].astype(float)
    edges = ordered.searchsorted(np.linspace(ordered[0], ordered[-1], levels + 1)[:-1])
    return order.take(np.unique([edges, edges - 1]))


def _like(key: Coded, labels: list[Label]) -> pa.Array:
    """The labels and a null, each as a set of one if the column holds sets."""
    values = pl.Series([*labels, None], strict=False).to_arrow()
    if is_list(key.values.type):
        return pa.LargeListArray.from_arrays(np.append(np.arange(len(values)), len(labels)), values)
    return values
