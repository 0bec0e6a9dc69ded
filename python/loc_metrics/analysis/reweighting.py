"""A counted measure on reweighted units. Each weighting is one more group to the measure.

The rows are counted once, into a matrix of units by cells. A weighting of the units is then a row
of cell weights: the total less one unit's for the jackknife, or a random mixture for the bootstrap.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from loc_metrics.analysis.estimates import Effects
from loc_metrics.analysis.resampling import Resampler, batches, jackknife
from loc_metrics.core.arrays import Array, to_numpy
from loc_metrics.core.cells import find_cells
from loc_metrics.core.coded import Coded, numbered
from loc_metrics.core.ordering import run_lengths, run_starts
from loc_metrics.core.rates import ratio
from loc_metrics.core.series import column
from loc_metrics.core.threads import run_tasks
from loc_metrics.counting.counts import Batch, Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError
from loc_metrics.measures.declaration import Derive, Query
from loc_metrics.metrics import Metric

# A NumPy array or a sparse matrix, with a column for each cell.
Matrix: TypeAlias = Any

NUMBER, PLACE = "\0number", "\0place"
# Past these limits on the time taken, units are put into random groups.
MOST_EVALUATED_VALUES, FEWEST_GROUPS, MOST_RESAMPLED_UNITS = 2_000_000, 200, 5000
FEWEST_RANKS = 1500


@dataclass(frozen=True)
class ResultRows:
    """Where the values of a result belong: its rows are told apart by `keys`, if it has any."""

    keys: pl.DataFrame

    @staticmethod
    def of(result: pl.DataFrame, names: Sequence[str]) -> "ResultRows":
        keys = pl.DataFrame([result[name] for name in names])
        return ResultRows(keys.unique(maintain_order=True) if names else keys)

    @property
    def size(self) -> int:
        return self.keys.height if self.keys.width else 1

    def rows_of(self, table: pl.DataFrame) -> Array:
        """The row of `keys` that each row of the table has, or -1."""
        keys = self.keys
        if not keys.width:
            return np.zeros(table.height, np.intp)
        wanted = table.select(map(column, keys.columns)).cast(keys.schema, strict=False)
        places = keys.with_row_index(PLACE)
        found = wanted.join(places, keys.columns, "left", nulls_equal=True, maintain_order="left")
        return found[PLACE].cast(pl.Int64).fill_null(-1).to_numpy()


def numbered_job(query: Query) -> Job:
    """The job whose one group numbers the weightings. Weights named `n` raise no question."""
    reading = query.reading
    weighted = replace(reading, job=replace(reading.job, weight="n"))
    return replace(query, reading=weighted).grouped_by((NUMBER,))


def numbers(table: pl.DataFrame, names: Sequence[str]) -> Array:
    return np.stack([table[name].to_numpy() for name in names], axis=1).astype(float, copy=False)


@dataclass(frozen=True)
class UnitCells:
    """One group's cells, and what each unit adds to their weights and to the measure's sums.

    Labels are checked and bound to scores by the whole table. So an example of each label goes
    along with any weightings, as a last group.

    Attributes:
        amounts: Matrices of units by cells: the weights, and then each of the sums.
        examples: What the examples add to each of those.
        sum_names: The names of the sums, or None if the cells are rows that are still to be ranked.
    """

    query: Query
    cells: Batch
    amounts: list[Matrix]
    examples: list[Array]
    sum_names: list[str] | None

    @cached_property
    def job(self) -> Job:
        return numbered_job(self.query)

    @property
    def size(self) -> int:
        return len(self.examples[0]) * max(len(self.cells.scores), 1)

    def result(self, amounts: list[Matrix], derive: Derive | None = None) -> pl.DataFrame:
        """The measure of each row of these amounts."""
        weightings = amounts[0].shape[0]
        number, cell = (amounts[0] > 0).nonzero()
        (example,) = self.examples[0].nonzero()
        n, *sums = (
            np.append(matrix[number, cell] if len(cell) else [], added[example])
            for matrix, added in zip(amounts, self.examples, strict=True)
        )
        rows = self.cells.take(np.append(cell, example))
        number = np.append(number, np.full(len(example), weightings))
        keys = [numbered(number, weightings + 1), *rows.keys]
        if self.sum_names is None:
            counts = self.job.count(Batch(keys, n, rows.scores))
        else:
            counts = Counts(keys, n, sums=dict(zip(self.sum_names, sums, strict=True)))
        table = (derive or self.query.recipe.derive)(counts, self.job)
        return table.filter(table[NUMBER] < weightings)


def count_by_unit(
    query: Query, rows: Batch, unit: Array, frequency: Array, examples: list[Coded]
) -> UnitCells:
    """For a measure whose counts add up."""
    units = len(frequency)
    rows, unit = _with_examples(rows, unit, units, examples)
    counts = numbered_job(query).count(replace(rows, keys=[numbered(unit, units + 1), *rows.keys]))
    of_unit, *keys = counts.keys
    codes, cell = find_cells([key.codes for key in keys], [len(key.values) for key in keys])
    cells = Batch([Coded(c, key.values) for c, key in zip(codes, keys, strict=True)])
    entries = to_numpy(of_unit.decode()), cell, [counts.n, *counts.sums.values()]
    return UnitCells(query, cells, *_matrices(*entries, units), list(counts.sums))


def rank_by_unit(
    query: Query, rows: Batch, unit: Array, frequency: Array, examples: list[Coded], merit: Array
) -> UnitCells:
    """For a measure that ranks its rows. Of many rows, one stands for its neighbours in `merit`.

    Chance would move the r-th row from either end by about √r places, so that many share a cell.
    The rows at the ends stay single, and n rows make about 3√n cells.
    """
    units, size = len(frequency), len(unit)
    chosen = cell = np.arange(size)
    if size > FEWEST_RANKS:
        _, labels = find_cells([k.codes for k in rows.keys], [len(k.values) for k in rows.keys])
        order = np.lexsort([merit, labels])
        labels, copies = labels[order], frequency[unit[order]]
        totals = np.bincount(labels, copies)
        below = np.cumsum(copies) - copies / 2 - (np.cumsum(totals) - totals)[labels]
        # Fewer rows are merged less, so that about FEWEST_RANKS cells remain.
        fineness = max(2 / np.sqrt(len(rows.scores)), FEWEST_RANKS / np.sqrt(2 * totals).sum())
        from_end = np.minimum(below, totals[labels] - below)
        starts = run_starts(labels, np.floor(fineness * np.sqrt(from_end)))
        lengths, cell = run_lengths(starts, size), np.empty(size, np.intp)
        cell[order] = np.repeat(np.arange(len(starts)), lengths)
        chosen = order[starts + lengths // 2]
    rows, unit = _with_examples(rows, unit, units, examples)
    added = np.arange(len(unit) - size)
    cells, cell = rows.take(np.append(chosen, size + added)), np.append(cell, len(chosen) + added)
    assert rows.weights is not None
    return UnitCells(query, cells, *_matrices(unit, cell, [rows.weights], units), None)


def _with_examples(
    rows: Batch, unit: Array, units: int, examples: list[Coded]
) -> tuple[Batch, Array]:
    """The examples are one more unit, and borrow the scores of the first row."""
    extra = len(examples[0].codes)
    keys = [
        Coded(np.append(key.codes, example.codes), key.values)
        for key, example in zip(rows.keys, examples, strict=True)
    ]
    weights = np.append(
        np.ones(len(unit)) if rows.weights is None else rows.weights, np.ones(extra)
    )
    scores = [np.append(score, score[:1].repeat(extra)) for score in rows.scores]
    return Batch(keys, weights, scores), np.append(unit, np.full(extra, units))


def _matrices(
    unit: Array, cell: Array, values: list[Array], units: int
) -> tuple[list[Matrix], list[Array]]:
    """Each of the values by unit and cell, and apart from them those of the examples."""
    from scipy.sparse import csr_array

    cells, is_real = int(cell.max()) + 1, unit < units
    place = unit[is_real], cell[is_real]
    return (
        [csr_array((each[is_real].astype(float), place), (units, cells)) for each in values],
        [np.bincount(cell[~is_real], each[~is_real], cells) for each in values],
    )


class Reweighting:
    """Groups that share their units, such as the models of one country.

    Each technique gives the effects of the same units on any group, for some rows and metrics.
    """

    def __init__(
        self,
        frequency: Array,
        groups: dict[int, UnitCells],
        layout: ResultRows,
        metrics: list[Metric],
    ) -> None:
        self.layout, self.metrics = layout, metrics
        self.frequency, self.groups = _merge_like_units(frequency, groups)
        self.width = max(*(cells.size for cells in groups.values()), layout.size * len(metrics))
        self._mixtures: dict[int, Matrix] = {}
        self._left_out: dict[int, Array] = {}

    def whole(self, group: int, rows: Array, metrics: list[Metric]) -> Array:
        return self._weighted(self.groups[group], rows, metrics, self.frequency[None]).squeeze(0)

    def jackknife(self, group: int, rows: Array, metrics: list[Metric]) -> Effects:
        frequency, cells = self._at_most(MOST_EVALUATED_VALUES // self.width, group)
        totals, names = [frequency @ m for m in cells.amounts], [m.name for m in self.metrics]

        def without(units: slice) -> Array:
            """The whole sample comes first, so that it is rounded as the others are."""
            parts = (matrix[units].toarray() for matrix in cells.amounts)
            parts = (np.pad(part, ((int(units.start == 0), 0), (0, 0))) for part in parts)
            amounts = [total - part for total, part in zip(totals, parts, strict=True)]
            return self._laid_out(cells.result(amounts), len(amounts[0]), rows, names)

        if group not in self._left_out:
            found = run_tasks(without, batches(len(frequency), self.width))
            self._left_out[group] = np.concatenate(list(found))
        values = self._left_out[group][..., list(map(self.metrics.index, metrics))]
        return jackknife(frequency, values[0], values[1:])

    def bootstrap(
        self, group: int, rows: Array, metrics: list[Metric], resampler: Resampler
    ) -> Effects:
        frequency, cells = self._at_most(MOST_RESAMPLED_UNITS, group)
        return resampler.effects(
            frequency, partial(self._weighted, cells, rows, metrics), self.width
        )

    def rates(self, group: int, rows: Array, metrics: list[Metric], derive: Derive) -> Effects:
        """A rate's numerator and denominator are sums over the units, so each is scored alone."""
        frequency, cells = self._at_most(MOST_EVALUATED_VALUES // self.layout.size, group)
        counts = sorted({name for metric in metrics for name in metric.denominator})
        is_summed = np.array(
            [[name in metric.denominator for metric in metrics] for name in counts]
        )
        names = [metric.name for metric in metrics] + counts

        def alone(units: slice) -> Array:
            amounts = [matrix[units] for matrix in cells.amounts]
            return self._laid_out(cells.result(amounts, derive), amounts[0].shape[0], rows, names)

        parts = run_tasks(alone, batches(len(frequency), self.layout.size * len(names)))
        found = np.nan_to_num(np.concatenate(list(parts)), copy=False)
        trials = found[..., len(metrics) :] @ is_summed
        successes = found[..., : len(metrics)] * trials
        total, units = np.tensordot(frequency, trials, 1), frequency.sum()
        rate = np.nan_to_num(ratio(np.tensordot(frequency, successes, 1), total))
        scale = np.nan_to_num(ratio(np.sqrt(units / max(units - 1, 1)), total))
        return Effects(frequency, (successes - rate * trials) * scale, 0, successes, trials)

    def _weighted(
        self, cells: UnitCells, rows: Array, metrics: list[Metric], weights: Array
    ) -> Array:
        table = cells.result([weights @ matrix for matrix in cells.amounts])
        return self._laid_out(table, len(weights), rows, [metric.name for metric in metrics])

    def _laid_out(
        self, table: pl.DataFrame, weightings: int, rows: Array, names: list[str]
    ) -> Array:
        row = self.layout.rows_of(table)
        if (row < 0).any():
            raise InputError(
                "The rows of this result change from one resample to the next, so they have "
                "no intervals. Ask for fixed bins or thresholds."
            )
        # The rows that are not asked for go to a spare last place.
        place = np.full(self.layout.size, len(rows))
        place[rows] = np.arange(len(rows))
        values = np.full((weightings, len(rows) + 1, len(names)), np.nan)
        values[table[NUMBER].to_numpy(), place[row]] = numbers(table, names)
        return values[:, :-1]

    def _at_most(self, most: int, group: int) -> tuple[Array, UnitCells]:
        """Random groups of independent units are independent too, so many units are grouped."""
        most, cells = max(most, FEWEST_GROUPS), self.groups[group]
        if len(self.frequency) <= most:
            return self.frequency, cells
        if most not in self._mixtures:
            self._mixtures[most] = _random_groups(self.frequency, most)
        return np.ones(most), replace(
            cells, amounts=[self._mixtures[most] @ m for m in cells.amounts]
        )


def _merge_like_units(
    frequency: Array, groups: dict[int, UnitCells]
) -> tuple[Array, dict[int, UnitCells]]:
    """Units that add the same to every cell get the same random sum, and others do not."""
    random = np.random.default_rng(0)
    matrices = [matrix for cells in groups.values() for matrix in cells.amounts]
    sums = sum(matrix @ (1 + random.random(matrix.shape[1])) for matrix in matrices)
    like = pl.DataFrame({"sum": np.nan_to_num(sums), "frequency": frequency}).with_row_index()
    like = like.group_by("sum", maintain_order=True).agg(pl.first("index"), pl.sum("frequency"))
    if like.height == len(frequency):
        return frequency, groups
    first = like["index"].to_numpy()
    merged = {g: replace(of, amounts=[m[first] for m in of.amounts]) for g, of in groups.items()}
    return like["frequency"].to_numpy(), merged


def _random_groups(frequency: Array, groups: int) -> Matrix:
    """How many of each unit's copies fall into each group."""
    from scipy.sparse import csr_array

    random, copies = np.random.default_rng(0), np.rint(frequency).astype(np.int64)
    (few,), (many,) = (copies <= groups).nonzero(), (copies > groups).nonzero()
    single = few.repeat(copies[few])
    unit = np.append(single, many.repeat(groups))
    group = np.append(
        random.permutation(len(single)) % groups, np.tile(np.arange(groups), len(many))
    )
    dealt = random.multinomial(copies[many], np.full(groups, 1 / groups))
    times = np.append(np.ones(len(single)), dealt) * (frequency / copies)[unit]
    return csr_array((times, (group, unit)), (groups, len(frequency)))
