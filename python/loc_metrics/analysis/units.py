"""One scan of a table, laid out by group, with what tells its independent units apart."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import Array, is_list
from loc_metrics.core.cells import find_cells
from loc_metrics.core.coded import Coded, concatenate, numbered
from loc_metrics.core.common_types import widened_scores
from loc_metrics.core.groups import Groups, number_groups
from loc_metrics.core.ordering import gathered
from loc_metrics.core.threads import run_tasks
from loc_metrics.core.weights import are_frequencies
from loc_metrics.counting.counts import Batch, Counts, merge, tally, tally_keeping_rows, tally_sums
from loc_metrics.counting.job import Job
from loc_metrics.counting.kept_rows import each_batch, final_cells
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.counting.stores import Store, Stored
from loc_metrics.errors import InputError
from loc_metrics.measures.declaration import Query
from loc_metrics.measures.truth import read_truth


@dataclass(frozen=True)
class CellRows:
    """Some rows: the cell that holds each one's keys, its weight unless all are 1, and its scores.

    A measure without scores has a row for each cell, which weighs as much as the cell.
    """

    cell: Array
    weights: Array | None
    scores: Sequence[Array]

    def take(self, rows: Array | slice) -> "CellRows":
        weights = None if self.weights is None else self.weights[rows]
        return CellRows(self.cell[rows], weights, [score[rows] for score in self.scores])


@dataclass(frozen=True)
class Units:
    """The rows of some groups that share their units. Unit i stands for frequency[i] like ones.

    For each group, `rows` has the labels and scores, and the weight that each row adds when its
    unit comes up once. `unit` has the unit of each row.
    """

    frequency: Array
    rows: list[Batch]
    unit: list[Array]


def scan_job(job: Job, models: Mapping[str, Mapping[str, str]], store: Store) -> Job:
    """Count by the measure's columns, and keep its scores. `models` are read side by side."""
    if models:
        labels = [columns[name] for columns in models.values() for name in job.labels[1:]]
        scores = [columns[name] for columns in models.values() for name in job.scores]
        job = replace(job, labels=(job.labels[0], *labels), scores=tuple(scores))
    if job.scores:
        return replace(job, count=partial(tally_keeping_rows, store=store))
    return replace(job, count=tally if job.weight is None else _tally_weights)


def _tally_weights(batch: Batch) -> Counts:
    return tally_sums(batch, _weight_terms(batch.weights))


def _weight_terms(weights: Array | None) -> dict[str, Array]:
    """Times the weights, these add up to their squares, to the rows, and to 0 if all are whole."""
    assert weights is not None
    weights = weights.astype(float)
    return {"squares": weights, "rows": 1 / weights, "fractions": weights % 1}


class ScannedTable:
    """The counts of `scan_job`. With several models side by side, each has a group of its own."""

    def __init__(
        self,
        counts: Counts,
        scan: Job,
        query: Query,
        models: Sequence[str],
        unit: str | None,
        frequencies: bool | None,
        separators: str | None,
        store: Store,
    ) -> None:
        self.counts, self.job, self.store = counts, query.reading.job, store
        self.models = max(len(models), 1)
        names = [name for name in scan.groups if name != unit]
        key_of = dict(zip(scan.groups, counts.keys, strict=False))
        self.stored_groups = number_groups(names, [key_of[name] for name in names] or counts.keys)
        self.groups = self.stored_groups.keys
        if models:
            stored, model = np.divmod(
                np.arange(self.stored_groups.count * self.models), self.models
            )
            self.groups = [*(key[stored] for key in self.groups), pl.Series(MODEL, models)[model]]
        self.count = self.stored_groups.count * self.models
        self.unit: Groups | None = None if unit is None else number_groups([unit], [key_of[unit]])

        self.truth, *predictions = counts.keys[len(scan.groups) :]
        plain = replace(self.job, groups=())
        predictions = [
            query.reading.settle(Counts([self.truth, prediction], counts.n), plain).keys[1]
            for prediction in predictions
        ]
        if len(predictions) > 1:
            # One type for all, so that a Boolean model can stand beside a 0/1 model.
            alike = concatenate(predictions)
            predictions = [Coded(c, alike.values) for c in np.split(alike.codes, len(predictions))]
        self.predictions, self.truth = predictions, self.truth.compact()
        # The classes of each distinct truth, and not of each cell.
        self.truths = Coded(np.arange(len(self.truth.values)), self.truth.values)
        is_labelled = read_truth(self.job, self.truths, None, separators).is_labelled
        self.is_labelled = is_labelled[self.truth.codes]
        if self.unit is not None and self.unit.keys[0].has_nulls():  # noqa: SIM102
            if self.is_labelled[self.unit.index == self.unit.count - 1].any():
                raise InputError(f"Unit column {unit!r} holds a null. Give every row a unit.")

        sums = self._weight_sums()
        are_whole = not np.any(sums["fractions"])
        self.are_frequencies = are_frequencies(
            self.job.weight,
            frequencies,
            are_whole=are_whole,
            are_ones=are_whole and np.array_equal(sums["squares"], counts.n),
            has_unit=unit is not None,
        )
        # Each cell's number of rows, and the sum of their squared weights.
        self.rows = counts.n if self.are_frequencies else np.rint(sums["rows"])
        self.squares = counts.n if self.are_frequencies else sums["squares"]

    def of_model(self, rows: CellRows, model: int) -> Batch:
        """The rows as the measure reads them, without their groups."""
        keys = [self.truth, *self.predictions[model:][:1]]
        width = len(self.job.scores)
        return Batch(
            [Coded(gathered(key.codes, rows.cell), key.values) for key in keys],
            rows.weights,
            rows.scores[model * width :][:width],
        )

    def counted(self, job: Job) -> Counts:
        """The measure's counts of the whole table, by the number of the group."""

        def count(task: tuple[CellRows, int]) -> Counts:
            rows, model = task
            batch = self.of_model(rows, model)
            group = gathered(self.stored_groups.index * self.models + model, rows.cell)
            return job.count(replace(batch, keys=[numbered(group, self.count), *batch.keys]))

        tasks = ((rows, model) for rows in self._batches() for model in range(self.models))
        return merge(run_tasks(count, tasks))

    def labelled(self, group: int) -> Iterator[CellRows]:
        """The rows of a group that have a truth, batch by batch."""
        for cell, weights, *scores in self._filed[group // self.models]:
            yield CellRows(cell[:], None if weights is None else weights[:], [s[:] for s in scores])

    def cells(self, group: int) -> Array:
        """The cells of a group that have a truth."""
        return self._cells[group // self.models]

    def units(self, groups: Sequence[int]) -> Units:
        """Groups of one stored group, or of any if there is a unit column."""
        if self.unit is None:
            rows = self._in_order(groups[0])
            frequency, weights = self._split_weights(rows)
            rows = replace(rows, weights=weights)
            batches = [self.of_model(rows, group % self.models) for group in groups]
            return Units(frequency, batches, [np.arange(len(frequency))] * len(groups))
        each = list(map(self._in_order, groups))
        ids = [self.unit.index[rows.cell] for rows in each]
        (distinct,), unit = find_cells([np.concatenate(ids)], [self.unit.count])
        batches, ends = [self.of_model(rows, 0) for rows in each], np.cumsum(list(map(len, ids)))
        return Units(np.ones(len(distinct)), batches, np.split(unit, ends[:-1]))

    def _split_weights(self, rows: CellRows) -> tuple[Array, Array | None]:
        """How many independent rows each row stands for, and the weight of one of those."""
        if rows.weights is not None and self.are_frequencies:
            return rows.weights.astype(float), None
        if rows.weights is None or rows.scores:
            return np.ones(len(rows.cell)), rows.weights
        # A cell's rows vary as much as Kish's effective number of rows of one weight would.
        effective = rows.weights / self.squares[rows.cell] * rows.weights
        frequency = np.where(self.rows[rows.cell] == 1, 1, effective)
        return frequency, rows.weights / frequency

    def examples(self, model: int) -> list[Coded]:
        """The labels of a few labelled cells, among which every label occurs."""
        cells, chosen = np.flatnonzero(self.is_labelled), []
        keys = [self.truth, *self.predictions[model:][:1]]
        for key in keys:
            example = np.full(len(key.values), -1)
            example[key.codes[cells]] = cells
            chosen.append(example[example >= 0])
        return [key.take(np.union1d(chosen[0], chosen[-1])) for key in keys]

    def _batches(self) -> Iterator[CellRows]:
        if not self.counts.rows:
            yield CellRows(np.arange(len(self.counts.n)), self.counts.n, [])
        for kept, cell_of in each_batch(self.counts.rows):
            cell, scores = final_cells(kept.cell[:], cell_of), [score[:] for score in kept.scores]
            for column, missing in kept.unscored.items():
                if self.is_labelled[cell[missing[:]]].any():
                    scores[column] = scores[column].astype(
                        np.result_type(scores[column], np.float32)
                    )
                    scores[column][missing[:]] = np.nan
            yield CellRows(cell, None if kept.weights is None else kept.weights[:], scores)

    @cached_property
    def _group_if_labelled(self) -> Array:
        groups = self.stored_groups.count
        group = np.where(self.is_labelled, self.stored_groups.index, groups)
        return group.astype(np.min_scalar_type(groups))

    @cached_property
    def _cells(self) -> list[Array]:
        cells = np.arange(len(self.is_labelled))
        return [cells[of] for of in _by_group(self._group_if_labelled, self.stored_groups.count)]

    @cached_property
    def _filed(self) -> list[list[list[Stored]]]:
        """For each group, its labelled rows of each batch, which wait in the store."""
        filed: list[list[list[Stored]]] = [[] for _ in range(self.stored_groups.count)]
        for rows in self._batches():
            group = gathered(self._group_if_labelled, rows.cell)
            for parts, chosen in zip(filed, _by_group(group, len(filed)), strict=True):
                part = rows.take(chosen)
                if len(part.cell) or not parts:
                    parts.append([*map(self.store.keep, [part.cell, part.weights, *part.scores])])
        return filed

    @cached_property
    def _label_order(self) -> Array:
        """Each cell's place in the order of its labels. Any spelling of a set stands for it."""

        def sortable(values: pa.Array) -> pa.Array:
            if not is_list(values.type):
                return values
            items = pl.Series(values).cast(pl.List(pl.String))
            return items.list.unique().list.sort().list.join("\0").to_arrow()

        keys = [Coded(key.codes, sortable(key.values)) for key in (self.truth, *self.predictions)]
        return number_groups(list(map(str, range(len(keys)))), keys).index

    def _in_order(self, group: int) -> CellRows:
        """In an order that depends on the values alone, so that a seed gives one result."""
        rows = _joined(list(self.labelled(group)))
        if self.unit is not None and not rows.scores:
            return rows
        columns = [*rows.scores, self._label_order[rows.cell]]
        columns += [] if rows.weights is None else [rows.weights]
        columns += [] if self.unit is None else [self.unit.index[rows.cell]]
        table = pl.DataFrame({str(place): values for place, values in enumerate(columns)})
        return rows.take(table.select(pl.arg_sort_by(table.columns)).to_series().to_numpy())

    def _weight_sums(self) -> Mapping[str, Array]:
        n = self.counts.n
        if self.job.weight is None:
            return {"squares": n, "rows": n, "fractions": np.zeros(1)}
        if not self.counts.rows:
            return self.counts.sums
        sums = {name: np.zeros(len(n)) for name in ("squares", "rows", "fractions")}
        for rows in self._batches():
            for name, values in _weight_terms(rows.weights).items():
                np.add.at(sums[name], rows.cell, values * rows.weights)
        return sums


def _by_group(group: Array, groups: int) -> list[Array | slice]:
    """The positions of each group. Those of any higher number are left out."""
    if not group.any():
        return [slice(None) if number == 0 else slice(0) for number in range(groups)]
    ends = np.cumsum(np.bincount(group, minlength=groups))
    return list(np.split(np.argsort(group, kind="stable"), ends)[:groups])


def _joined(parts: list[CellRows]) -> CellRows:
    if len(parts) == 1:
        return parts[0]
    weights = None if parts[0].weights is None else np.concatenate([p.weights for p in parts])
    scores = [
        np.concatenate([widened_scores(score, np.result_type(*column)) for score in column])
        for column in zip(*(part.scores for part in parts), strict=True)
    ]
    return CellRows(np.concatenate([part.cell for part in parts]), weights, scores)
