"""One scan of a table, laid out by group, with what tells its independent units apart."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import Array, is_list, to_arrow
from loc_metrics.core.cells import count_cells, find_cells, sum_by
from loc_metrics.core.coded import Coded, concatenate, encode, numbered
from loc_metrics.core.common_types import widened_scores
from loc_metrics.core.groups import number_groups
from loc_metrics.core.labels import Label
from loc_metrics.core.ordering import gathered
from loc_metrics.core.rates import ratio
from loc_metrics.core.threads import run_tasks
from loc_metrics.core.weights import are_frequencies
from loc_metrics.counting.counts import (
    Batch,
    Counts,
    merge,
    tally,
    tally_keeping_rows,
    tally_sums,
    with_distinct_cells,
)
from loc_metrics.counting.job import Job
from loc_metrics.counting.kept_rows import each_batch, final_cells, joined
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.counting.stores import Store, Stored
from loc_metrics.errors import InputError
from loc_metrics.measures.declaration import Query
from loc_metrics.measures.shapes import Reading
from loc_metrics.measures.truth import TrueClasses, read_truth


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
class GroupSize:
    """How much of a group there is. Weighted rows count by Kish's effective number.

    Attributes:
        unit_ids: Its units, by their number in the table. Without a unit column there are none.
        row_weight: The typical weight of a row.
        class_rows: The rows of each class.
        class_row_weight: The typical weight of those.
    """

    units: int
    unit_ids: Array
    rows_per_unit: float
    rows: float
    row_weight: float
    class_rows: Array
    class_row_weight: Array


def scan_job(reading: Reading, store: Store) -> Job:
    """Count by the measure's columns, and keep its scores. Any models are read side by side."""
    job, models = reading.job, reading.models
    if models:
        labels = [columns[name] for columns in models.values() for name in job.labels[1:]]
        scores = [columns[name] for columns in models.values() for name in job.scores]
        job = replace(job, labels=(job.labels[0], *labels), scores=tuple(scores))
    if job.scores:
        return replace(job, count=partial(tally_keeping_rows, store=store))
    return replace(job, count=tally if job.weight is None else _tally_weights)


def with_unit_key(counts: Counts, groups: int) -> Counts:
    """From counts that kept the unit as a last score, a cell for each row, keyed by its unit."""
    kept = joined(counts.rows, len(counts.n))
    keys = [Coded(gathered(key.codes, kept.cell), key.values) for key in counts.keys]
    keys.insert(groups, encode(to_arrow(kept.scores[-1])))
    rows = replace(kept, cell=np.arange(kept.size), scores=kept.scores[:-1], types=kept.types[:-1])
    n = np.ones(kept.size, np.int64) if kept.weights is None else kept.weights
    return Counts(keys, n, [rows])


def _tally_weights(batch: Batch) -> Counts:
    return tally_sums(batch, _weight_terms(batch.weights))


def _weight_terms(weights: Array | None) -> dict[str, Array]:
    """Times the weights, these add up to their squares, to the rows, and to 0 if all are whole."""
    assert weights is not None
    weights = weights.astype(float)
    return {"squares": weights, "rows": 1 / weights, "fractions": weights % 1}


class ScannedTable:
    """The counts of `scan_job`. Models that were read side by side each get a group of their own.

    With two such models, the groups 0 and 1 are the first stored group, 2 and 3 the next.

    Attributes:
        groups: The columns that name the groups.
        unit: The number of each cell's unit, if there is a unit column.
        truths: Each distinct truth once. `truth` has that of each cell, and `predictions` each
            model's labels.
        rows: Each cell's number of rows. `squares` is the sum of their squared weights.
    """

    def __init__(
        self,
        counts: Counts,
        query: Query,
        unit: str | None,
        frequencies: bool | None,
        separators: str | None,
        store: Store,
    ) -> None:
        if counts.sums:
            # A text file may spell one label in two ways, and weights are summarised by cell.
            counts = with_distinct_cells(counts)
        self.counts, self.job, self.store = counts, query.reading.job, store
        models = list(query.reading.models)
        self.models, self.separators = max(len(models), 1), separators
        key_of = dict(zip(self.job.groups, counts.keys, strict=False))
        self.unit = None if unit is None else number_groups([unit], [key_of.pop(unit)])
        self.stored_groups = number_groups(list(key_of), [*key_of.values()] or counts.keys)
        self.count = self.stored_groups.count * self.models
        stored, model = np.divmod(np.arange(self.count), self.models)
        self.groups = [key[stored] for key in self.stored_groups.keys]
        self.groups += [pl.Series(MODEL, models)[model]] if models else []

        truth, *predictions = counts.keys[len(self.job.groups) :]
        settle, job = query.reading.settle, replace(self.job, groups=())
        self.predictions = [settle(Counts([truth, p], counts.n), job).keys[1] for p in predictions]
        if len(predictions) > 1:
            # One type for all, so that a Boolean model can stand beside a 0/1 model.
            alike = concatenate(self.predictions)
            self.predictions = [Coded(c, alike.values) for c in np.split(alike.codes, self.models)]
        self.truth = truth.compact()
        self.truths = Coded(np.arange(len(self.truth.values)), self.truth.values)
        is_labelled = read_truth(self.job, self.truths, None, separators).is_labelled
        self.is_labelled = is_labelled[self.truth.codes]
        if self.unit is not None and self.unit.keys[0].has_nulls():
            is_null = self.unit.keys[0].is_null().to_numpy()[self.unit.index]
            if (is_null & self.is_labelled).any():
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
        self.rows = counts.n if self.are_frequencies else np.rint(sums["rows"])
        self.squares = counts.n if self.are_frequencies else sums["squares"]

    def stored_group(self, group: int) -> int:
        return group // self.models

    def labels(self, group: int) -> list[Coded]:
        """Each cell's truth and, if there is one, the prediction of the group's model."""
        return [self.truth, *self.predictions[group % self.models :][:1]]

    def of_model(self, rows: CellRows, group: int) -> Batch:
        """The rows as the measure reads them, with the columns of the group's model."""
        keys = [Coded(gathered(key.codes, rows.cell), key.values) for key in self.labels(group)]
        width = len(self.job.scores)
        return Batch(keys, rows.weights, rows.scores[group % self.models * width :][:width])

    def counted(self, job: Job) -> Counts:
        """The measure's counts of the whole table, by the number of the group."""
        dtype = np.min_scalar_type(-self.count - 1)
        first_group = (self.stored_groups.index * self.models).astype(dtype)

        def count(task: tuple[CellRows, int]) -> Counts:
            batch, group = self.of_model(*task), gathered(first_group, task[0].cell) + task[1]
            return job.count(replace(batch, keys=[numbered(group, self.count), *batch.keys]))

        tasks = ((rows, model) for rows in self._batches() for model in range(self.models))
        return merge(run_tasks(count, tasks))

    def labelled(self, group: int) -> Iterator[CellRows]:
        """The rows of a group that have a truth, batch by batch."""
        for cell, weights, *scores in self._filed[self.stored_group(group)]:
            yield CellRows(cell[:], None if weights is None else weights[:], [s[:] for s in scores])

    def size(self, group: int, truth: TrueClasses) -> GroupSize:
        """`truth` has the classes of `truths`."""
        cells, classes = self._cells[self.stored_group(group)], len(truth.classes.labels)
        by_truth = partial(sum_by, self.truth.codes[cells], size=len(self.truths.codes))
        weights, squares = by_truth(self.counts.n[cells]), by_truth(self.squares[cells])
        row_weight = squares.sum() / weights.sum() if len(cells) else 1
        by_class = partial(sum_by, truth.member_class, size=classes)
        class_weights = by_class(weights[truth.member_row])
        class_row_weight = ratio(by_class(squares[truth.member_row]), class_weights)
        class_row_weight = np.nan_to_num(class_row_weight, nan=row_weight)
        units, ids, rows_per_unit = round(self.rows[cells].sum()), cells[:0], 1.0
        if self.unit is not None and len(cells):
            rows = self.rows[cells].astype(float)
            (ids,), rows = count_cells([self.unit.index[cells]], [self.unit.count], rows)
            units, rows_per_unit = len(ids), float(rows @ rows / rows.sum())
        of_classes = class_weights / class_row_weight, class_row_weight
        return GroupSize(
            units, ids, rows_per_unit, weights.sum() / row_weight, row_weight, *of_classes
        )

    def occurring(self, group: int, is_multilabel: bool) -> list[list[Label]]:
        """The classes of a group's truth, and those that its model predicts there."""
        cells, found = self._cells[self.stored_group(group)], []
        for name, key in zip(self.job.labels, self.labels(group), strict=True):
            (codes,), _ = count_cells([key.codes[cells]], [len(key.values)])
            job, separators = (
                replace(self.job, labels=(name,)),
                self.separators if is_multilabel else None,
            )
            found.append(read_truth(job, Coded(codes, key.values), None, separators).occurring)
        return found

    def examples(self, group: int) -> list[Coded]:
        """The labels of a few cells of the whole table, among which every label occurs."""
        return [key.take(self._example_cells) for key in self.labels(group)]

    def units(self, groups: Sequence[int]) -> tuple[Array, list[tuple[Batch, Array]]]:
        """The units that some groups share, and for each group its rows and their units.

        The first array says how many like units each unit stands for. A row has the weight that it
        adds when its unit comes up once.
        """
        if self.unit is None:
            rows = self._in_order(groups[0])
            frequency, weights = self._split_weights(rows)
            rows, unit = replace(rows, weights=weights), np.arange(len(frequency))
            return frequency, [(self.of_model(rows, group), unit) for group in groups]
        each = list(map(self._in_order, groups))
        ids = [self.unit.index[rows.cell] for rows in each]
        (distinct,), unit = find_cells([np.concatenate(ids)], [self.unit.count])
        units = np.split(unit, np.cumsum(list(map(len, ids)))[:-1])
        return np.ones(len(distinct)), list(
            zip(map(self.of_model, each, groups), units, strict=True)
        )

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

    @cached_property
    def _example_cells(self) -> Array:
        cells, chosen = np.flatnonzero(self.is_labelled), []
        for key in (self.truth, *self.predictions):
            example = np.full(len(key.values), -1)
            example[key.codes[cells]] = cells
            chosen.append(example[example >= 0])
        return np.unique(np.concatenate(chosen))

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
