"""The estimates of any counted measure, by the technique that each metric's record calls for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import groupby

import numpy as np
import polars as pl

from loc_metrics.analysis.estimates import Effects, Estimate, Technique
from loc_metrics.analysis.resampling import Resampler, batches
from loc_metrics.analysis.reweighting import (
    NUMBER,
    Layout,
    Reweighting,
    count_by_unit,
    numbered_job,
    numbers,
    rank_by_unit,
)
from loc_metrics.analysis.units import ScannedTable
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells, sum_by
from loc_metrics.core.coded import Coded, concatenate, numbered
from loc_metrics.core.groups import every_pair
from loc_metrics.core.labels import Label
from loc_metrics.core.ordering import gathered
from loc_metrics.core.rates import ratio
from loc_metrics.core.study import BIAS_SHOWN_BY_RESAMPLES, Influence, ScoredChunk
from loc_metrics.counting.counts import Batch
from loc_metrics.measures.binding import read_scored_truth
from loc_metrics.measures.declaration import Measure, Query
from loc_metrics.measures.shapes import Arguments
from loc_metrics.measures.truth import read_truth
from loc_metrics.metrics import Metric

MOST_TRIED_PAIRS = 1_000_000


@dataclass(frozen=True)
class GroupSize:
    """How much of a group there is. Arrays are by class, and rows are Kish's effective ones."""

    units: int
    unit_ids: Array | None
    rows_per_unit: float
    rows: float
    row_weight: float
    class_rows: Array
    class_row_weight: Array


class CountedEstimates:
    """The result of a measure on a scanned table, and how it depends on the units.

    With `same_classes`, a macro average leaves out the classes that a group's truth lacks, so that
    a model is not averaged over more classes than its rival.
    """

    def __init__(
        self,
        measure: Measure,
        arguments: Arguments,
        query: Query,
        table: ScannedTable,
        resampler: Resampler,
        same_classes: bool,
    ) -> None:
        self.measure, self.arguments, self.query = measure, arguments, query
        self.table, self.resampler, self.job = table, resampler, numbered_job(query)
        labels, self.separators = arguments.get("labels"), arguments.get("separators")
        self.same_classes = same_classes and labels is None and "labels" in arguments
        counts = table.counted(self.job)
        self.result, self.adds_up = query.recipe.derive(counts, self.job), not counts.rows
        keys = pl.DataFrame([self.result[name] for name in measure.keys])
        self.layout = Layout(keys.unique(maintain_order=True) if keys.width else keys)
        self.row = self.layout.rows_of(self.result)
        self.starts = self.result[NUMBER].to_numpy().searchsorted(np.arange(table.count + 1))

        self.columns: list[int] = []
        if self.job.scores and self.job.score_labels:
            bound = read_scored_truth(self.job, table.truths, labels, self.separators)
            self.truth, self.columns = bound.truth, bound.columns
        else:
            self.truth = read_truth(self.job, table.truths, labels, self.separators)
        self.find_influence = measure.influence and measure.influence(arguments)
        declared = [
            measure.metrics[name] for name in self.result.columns if name in measure.metrics
        ]
        self.metrics = list(map(self._with_row_range, declared))

    def estimate(self, groups: Sequence[int]) -> list[list[Estimate]]:
        """Each group's estimates. Their effects can be added wherever they share units."""
        if self.table.unit is not None:
            return self._sharing_units(groups)
        stored = groupby(sorted(groups), lambda group: group // self.table.models)
        found = {}
        for sharing in (list(members) for _, members in stored):
            found |= dict(zip(sharing, self._sharing_units(sharing), strict=True))
        return [found[group] for group in groups]

    def _technique(self, metric: Metric) -> Technique:
        if self.find_influence:
            return Technique.INFLUENCE
        is_rate = metric.statistic == "rate"
        if metric.statistic == "optimum" or metric.biased_up or (is_rate and not self.adds_up):
            return Technique.BOOTSTRAP
        return (
            Technique.COUNTS if is_rate and self._has(metric.denominator) else Technique.JACKKNIFE
        )

    def _sharing_units(self, groups: Sequence[int]) -> list[list[Estimate]]:
        sizes = list(map(self._size, groups))
        # A group without rows has no effects, and nothing to count.
        filled = [group for group, size in zip(groups, sizes, strict=True) if size.units]
        plain = cache(lambda: self._reweighting(filled, [self.query] * len(filled)))
        classes = list(map(self._classes_to_average, filled))
        alike = cache(lambda: self._reweighting(filled, list(map(self._with_labels, classes))))
        unit_ids = cache(lambda: np.unique(np.concatenate([size.unit_ids for size in sizes])))

        families: dict[tuple[Technique, bool], list[Metric]] = {}
        for metric in self.metrics:
            is_macro = metric.average == "macro" and self.same_classes
            families.setdefault((self._technique(metric), is_macro), []).append(metric)

        def estimates(group: int, size: GroupSize) -> Iterator[Estimate]:
            span = slice(*self.starts[group : group + 2])
            result, rows = self.result[span], self.row[span]

            @cache
            def of_all_metrics(technique: Technique, reweighting: Reweighting) -> Effects:
                if technique is Technique.JACKKNIFE:
                    return reweighting.jackknife(filled.index(group), rows)
                return reweighting.bootstrap(filled.index(group), rows, self.resampler)

            def effects(
                technique: Technique, metrics: list[Metric], is_cut: bool
            ) -> Iterator[Effects]:
                if technique is Technique.INFLUENCE:
                    yield from self._by_influence(group, size, unit_ids)
                elif technique is Technique.COUNTS:
                    derive = self._with_every_label.recipe.derive
                    yield plain().rates(filled.index(group), rows, metrics, derive)
                else:
                    found = of_all_metrics(technique, alike() if is_cut else plain())
                    chosen = list(map(self.metrics.index, metrics))
                    shown = [BIAS_SHOWN_BY_RESAMPLES if m.biased_up else 1 for m in metrics]
                    bias = np.asarray(found.bias)[:, chosen] / shown
                    yield Effects(found.frequency, found.values[..., chosen], bias)

            for (technique, is_macro), metrics in families.items():
                value = numbers(result, [metric.name for metric in metrics])
                is_cut = is_macro and size.units > 0 and any(c is not None for c in classes)
                if is_cut:
                    value = alike().whole(filled.index(group), rows)
                    value = value[:, list(map(self.metrics.index, metrics))]
                support, averaged = np.stack([self._support(m, result, size) for m in metrics], -1)
                ids = self.table.unit
                yield Estimate(
                    technique,
                    metrics,
                    rows,
                    value,
                    size.units,
                    None if ids is None else ids.keys[0][size.unit_ids],
                    partial(effects, technique, metrics, is_cut),
                    support,
                    averaged,
                    size.rows_per_unit,
                    not self.table.are_frequencies,
                )

        return [list(estimates(group, size)) for group, size in zip(groups, sizes, strict=True)]

    def _reweighting(self, groups: list[int], queries: list[Query]) -> Reweighting:
        units, found = self.table.units(groups), []
        for group, query, rows, unit in zip(groups, queries, units.rows, units.unit, strict=True):
            examples = self._examples[group % self.table.models]
            if self.adds_up:
                found.append(count_by_unit(query, rows, unit, len(units.frequency), examples))
            else:
                merit = self._merit(rows)
                found.append(rank_by_unit(query, rows, unit, units.frequency, examples, merit))
        return Reweighting(units, found, self.layout, self.metrics)

    def _merit(self, rows: Batch) -> Array:
        """One order for rows with several scores: how far their true classes stand out."""
        if len(self.columns) < 2:
            return rows.scores[self.columns[0] if self.columns else 0]
        merit = np.zeros(len(rows.scores[0]))
        for column, is_true in zip(self.columns, self._is_true(rows.keys[0]), strict=True):
            merit += np.nan_to_num(rows.scores[column]) * np.where(
                is_true, 1, -1 / len(self.columns)
            )
        return merit

    def _by_influence(
        self, group: int, size: GroupSize, shared_ids: Callable[[], Array]
    ) -> Iterator[Effects]:
        """Rows are taken a chunk at a time, so memory grows with the units at most."""
        table, values = self.table, self.layout.size * len(self.metrics)

        def chunks() -> Iterator[tuple[Array, ScoredChunk]]:
            for rows in table.labelled(group):
                for part in map(rows.take, batches(len(rows.cell), len(rows.scores))):
                    batch = table.of_model(part, group % table.models)
                    (truth,), weights = batch.keys, batch.weights
                    frequencies = weights if table.are_frequencies else None
                    classes = self.columns, self._is_true(truth)
                    yield (
                        part.cell,
                        ScoredChunk(truth, batch.scores, weights, frequencies, *classes),
                    )

        assert self.find_influence
        influence: Influence = self.find_influence(lambda: (c for _, c in chunks()), self.job)
        bias: Array | float = np.array([[influence.bias.get(m.name, 0) for m in self.metrics]])
        scale = np.sqrt(size.units / max(size.units - 1, 1))
        by_unit = None if table.unit is None else np.zeros((values, table.unit.count))
        by_row = 0
        for (cell, chunk), found in zip(chunks(), influence.of_chunks, strict=True):
            effects = np.stack([found[metric.name] for metric in self.metrics], axis=1)
            is_one_row = by_unit is None and chunk.frequencies is not None
            effects *= scale if chunk.weights is None or is_one_row else scale * chunk.weights
            if table.unit is None:
                frequency = np.ones(len(cell)) if chunk.frequencies is None else chunk.frequencies
                yield Effects(
                    frequency.astype(float, copy=False), np.moveaxis(effects, -1, 0), bias
                )
                bias = 0
                continue
            assert by_unit is not None
            unit, by_row = (
                gathered(table.unit.index, cell),
                by_row + np.square(effects).sum(axis=-1),
            )
            for totals, of_rows in zip(by_unit, effects.reshape(values, -1), strict=True):
                np.add.at(totals, unit, of_rows)
        if by_unit is not None:
            effects = by_unit.take(shared_ids(), axis=1).reshape(
                self.layout.size, len(self.metrics), -1
            )
            # Noise, and the bias that it makes, are larger where the rows of a unit go together.
            design_effect = ratio(np.square(effects).sum(axis=-1), by_row)
            bias = bias * np.sqrt(np.fmax(design_effect, 1))
            yield Effects(np.ones(effects.shape[-1]), np.moveaxis(effects, -1, 0), bias)

    def _is_true(self, truth: Coded) -> list[Array]:
        return [
            gathered(self.truth.has(number), truth.codes) for number in range(len(self.columns))
        ]

    def _size(self, group: int) -> GroupSize:
        table, truth, cells = self.table, self.truth, self.table.cells(group)
        codes, classes = table.truth.codes[cells], len(truth.classes.labels)
        by_truth = [
            np.bincount(codes, of[cells], len(truth.is_labelled))
            for of in (table.counts.n, table.squares)
        ]
        weight, squares = (
            sum_by(truth.member_class, of[truth.member_row], classes) for of in by_truth
        )
        row_weight = float(np.nan_to_num(ratio(by_truth[1].sum(), by_truth[0].sum()), nan=1))
        class_row_weight = np.nan_to_num(ratio(squares, weight), nan=row_weight)
        units, ids, rows_per_unit = round(table.rows[cells].sum()), None, 1.0
        if table.unit is not None:
            (ids,), rows = count_cells(
                [table.unit.index[cells]], [table.unit.count], table.rows[cells].astype(float)
            )
            units, rows_per_unit = len(ids), float(rows @ rows / rows.sum()) if units else 1
        all_rows, class_rows = by_truth[0].sum() / row_weight, weight / class_row_weight
        return GroupSize(
            units, ids, rows_per_unit, all_rows, row_weight, class_rows, class_row_weight
        )

    def _support(self, metric: Metric, result: pl.DataFrame, size: GroupSize) -> Array:
        """For each result row, the rows that the metric rests on, and the classes that it averages.

        A class's metric that names no denominator rests on its tp, fp and fn.
        """
        counts = metric.denominator or (("tp", "fp", "fn") if metric.formula else ())
        reported = size.class_rows[: self.truth.classes.requested]
        # Each class's own rows, the other rows, or both.
        of_class = reported * (not counts or "tp" in counts or "fn" in counts)
        of_class = of_class + (size.rows - reported) * ("tn" in counts)
        of_class, classes = of_class[of_class > 0], 1
        label = np.full(result.height, -1)
        if "label" in self.measure.keys:
            label = np.array([self._class_number.get(name, -1) for name in result["label"]], int)

        if metric.average is None and self._has(counts):
            row_weight = np.append(size.class_row_weight, size.row_weight)[label]
            support = numbers(result, counts).sum(axis=1) / row_weight
        elif metric.average == "macro" and len(of_class):
            support, classes = of_class.min(), len(of_class)
        elif metric.average is not None:
            support = of_class.sum()
        elif "label" in self.measure.keys:
            positives = np.append(size.class_rows, 0)[label]
            support = np.minimum(positives, size.rows - positives)
        elif metric.statistic in ("mean", "rate") or counts or len(of_class) < 2:
            support = size.rows
        else:
            # MCC and kappa learn nothing from more rows of the commonest class.
            support = of_class.sum() - of_class.max()
        return np.nan_to_num(
            np.stack([np.broadcast_to(x, result.height) for x in (support, classes)])
        )

    def _has(self, counts: Sequence[str]) -> bool:
        return bool(counts) and set(counts) <= set(self.result.columns)

    @cached_property
    def _class_number(self) -> dict[Label, int]:
        return {label: number for number, label in enumerate(self.truth.classes.labels)}

    @cached_property
    def _examples(self) -> list[list[Coded]]:
        return list(map(self.table.examples, range(self.table.models)))

    def _with_labels(self, labels: Sequence[Label] | None) -> Query:
        if labels is None:
            return self.query
        reading = self.query.reading
        recipe = self.measure.body(**{**self.arguments, "labels": labels})
        return Query(replace(reading, job=replace(reading.job, has_labels=True)), recipe)

    @cached_property
    def _with_every_label(self) -> Query:
        """A unit that has nothing of a class must still give its true negatives."""
        is_by_class = "label" in self.measure.keys and "labels" in self.arguments
        return self._with_labels(self.result["label"].unique().to_list() if is_by_class else None)

    def _classes_to_average(self, group: int) -> list[Label] | None:
        """The classes of the group's truth, if its model predicts any other."""
        table, job = self.table, self.job
        has_macro = any(metric.average == "macro" for metric in self.metrics)
        if not (self.same_classes and has_macro and table.predictions):
            return None
        keys = table.truth, table.predictions[group % table.models]
        true, predicted = (
            read_truth(
                replace(job, labels=(name,)),
                key.take(
                    table.cells(group)[
                        np.unique(key.codes[table.cells(group)], return_index=True)[1]
                    ]
                ),
                None,
                self.separators if self.truth.is_multilabel else None,
            ).occurring
            for name, key in zip(job.labels, keys, strict=True)
        )
        return true if true and set(predicted) - set(true) else None

    def _with_row_range(self, metric: Metric) -> Metric:
        """The range of a mean of labels, such as a cost, is that of every confusion, seen or not."""
        table = self.table
        if metric.statistic != "mean" or self.job.scores or self.truth.is_multilabel:
            return metric
        labels = concatenate([table.truths, *(key.compact() for key in table.predictions[:1])])
        true, predicted = labels.codes[: len(table.truths.codes)], np.unique(labels.codes)
        if not table.predictions or not 0 < len(true) * len(predicted) <= MOST_TRIED_PAIRS:
            return metric
        first, second = every_pair(len(true), len(predicted))
        keys = [Coded(codes, labels.values) for codes in (true[first], predicted[second])]
        counts = self.job.count(Batch([numbered(np.arange(len(first)), len(first)), *keys]))
        values = self.query.recipe.derive(counts, self.job)[metric.name].drop_nulls().to_list()
        ends = [end for end in (*metric.range, *values) if np.isfinite(end)]
        return replace(metric, range=(min(ends), max(ends))) if values else metric
