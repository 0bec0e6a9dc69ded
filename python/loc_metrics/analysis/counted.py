"""The estimates of any counted measure, by the technique that each metric's record calls for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from loc_metrics.analysis.estimates import Effects, GroupEstimate, Technique
from loc_metrics.analysis.resampling import Resampler, batches
from loc_metrics.analysis.reweighting import (
    NUMBER,
    ResultRows,
    Reweighting,
    count_by_unit,
    numbered_job,
    numbers,
    rank_by_unit,
)
from loc_metrics.analysis.units import GroupSize, ScannedTable
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells
from loc_metrics.core.coded import Coded, concatenate, numbered
from loc_metrics.core.groups import every_pair
from loc_metrics.core.labels import Label
from loc_metrics.core.ordering import gathered
from loc_metrics.core.rates import ratio
from loc_metrics.core.study import BIAS_SHOWN_BY_RESAMPLES, ScoredChunk
from loc_metrics.counting.counts import Batch
from loc_metrics.measures.binding import read_scored_truth
from loc_metrics.measures.declaration import Measure, Query
from loc_metrics.measures.shapes import Arguments
from loc_metrics.measures.truth import read_truth
from loc_metrics.metrics import Metric

# Which classes a metric takes in when the units are reweighted.
ClassRule: TypeAlias = Literal["as they occur", "those of the truth", "those of the sample"]

MOST_TRIED_CONFUSIONS = 1_000_000


class CountedResult:
    """The result of a measure on a scanned table, from which each group's estimates follow.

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
        counts = table.counted(self.job)
        self.result, self.adds_up = query.recipe.derive(counts, self.job), not counts.rows
        self.layout = ResultRows.of(self.result, measure.keys)
        self.result_rows = self.layout.rows_of(self.result)
        self.starts = self.result[NUMBER].to_numpy().searchsorted(np.arange(table.count + 1))

        labels, separators = arguments.get("labels"), arguments.get("separators")
        self.score_columns: list[int] = []
        if self.job.scores and self.job.score_labels:
            bound = read_scored_truth(self.job, table.truths, labels, separators)
            self.truth, self.score_columns = bound.truth, bound.columns
        else:
            self.truth = read_truth(self.job, table.truths, labels, separators)
        self.class_numbers = {label: i for i, label in enumerate(self.truth.classes.labels)}

        self.find_influence = measure.influence and measure.influence(arguments)
        names = [name for name in self.result.columns if name in measure.metrics]
        self.metrics = [self._with_row_range(measure.metrics[name]) for name in names]
        self.families: dict[tuple[Technique, ClassRule], list[Metric]] = {}
        has_free_classes = labels is None and "labels" in arguments and bool(table.predictions)
        for metric in self.metrics:
            rule: ClassRule = "as they occur"
            if has_free_classes and same_classes and metric.average == "macro":
                rule = "those of the truth"
            elif has_free_classes and metric.average == "micro" and "tn" in metric.denominator:
                # Hamming loss divides by the number of classes, which must not change with a unit.
                rule = "those of the sample"
            self.families.setdefault((self._technique(metric), rule), []).append(metric)

    def estimate(self, groups: Sequence[int]) -> list[list[GroupEstimate]]:
        """Each group's estimates. Without a unit column, only models side by side share units."""
        sharing = [list(groups)]
        if self.table.unit is None:
            sharing = [[*same] for _, same in groupby(sorted(groups), self.table.stored_group)]
        found: dict[int, list[GroupEstimate]] = {}
        for shared in (SharedUnits(self, members) for members in sharing):
            found |= {group: list(shared.estimates(group)) for group in shared.groups}
        return [found[group] for group in groups]

    def _technique(self, metric: Metric) -> Technique:
        is_rate = metric.statistic == "rate"
        if self.find_influence:
            return Technique.INFLUENCE
        if metric.statistic == "optimum" or metric.biased_up or (is_rate and not self.adds_up):
            return Technique.BOOTSTRAP
        return (
            Technique.COUNTS if is_rate and self._has(metric.denominator) else Technique.JACKKNIFE
        )

    def _has(self, counts: Sequence[str]) -> bool:
        return bool(counts) and set(counts) <= set(self.result.columns)

    def _with_row_range(self, metric: Metric) -> Metric:
        """A mean of labels, such as a cost, ranges over what any confusion gives, seen or not."""
        table = self.table
        if metric.statistic != "mean" or self.job.scores or self.truth.is_multilabel:
            return metric
        labels = concatenate([table.truths, table.predictions[0].compact()])
        true, predicted = labels.codes[: len(table.truths.codes)], np.unique(labels.codes)
        if not 0 < len(true) * len(predicted) <= MOST_TRIED_CONFUSIONS:
            return metric
        first, second = every_pair(len(true), len(predicted))
        keys = [Coded(codes, labels.values) for codes in (true[first], predicted[second])]
        counts = self.job.count(Batch([numbered(np.arange(len(first)), len(first)), *keys]))
        values = self.query.recipe.derive(counts, self.job)[metric.name].drop_nulls().to_list()
        ends = [end for end in (*metric.range, *values) if np.isfinite(end)]
        return replace(metric, range=(min(ends), max(ends))) if values else metric

    def support(self, metric: Metric, result: pl.DataFrame, size: GroupSize) -> Array:
        """For each row of a group's result, the `support` and the `classes` of its estimate."""
        # A class's metric that names no denominator, such as F1, learns nothing from its tn.
        counts = metric.denominator or (("tp", "fp", "fn") if metric.formula else ())
        # For each class, its own rows, the other rows, or both.
        positives = size.class_rows[: self.truth.classes.requested]
        of_class = positives * (not counts or "tp" in counts or "fn" in counts)
        of_class = of_class + (size.rows - positives) * ("tn" in counts)
        of_class, classes = of_class[of_class > 0], 1
        # The class of each result row, or -1, which picks what is appended below.
        labels: Any = result["label"] if "label" in self.measure.keys else [None] * result.height
        row_class = np.array([self.class_numbers.get(label, -1) for label in labels], np.intp)

        if metric.average is None and self._has(counts):
            row_weight = np.append(size.class_row_weight, size.row_weight)[row_class]
            support = numbers(result, counts).sum(axis=1) / row_weight
        elif metric.average == "macro" and len(of_class):
            support, classes = of_class.min(), len(of_class)
        elif metric.average is not None:
            support = of_class.sum()
        elif "label" in self.measure.keys:
            positives = np.append(size.class_rows, 0)[row_class]
            support = np.minimum(positives, size.rows - positives)
        elif metric.statistic in ("mean", "rate") or counts or len(of_class) < 2:
            support = size.rows
        else:
            # MCC and kappa learn little from more rows of the commonest class.
            support = of_class.sum() - of_class.max()
        return np.nan_to_num(np.broadcast_arrays(support, np.full(result.height, classes)))

    def is_true(self, truth: Coded) -> list[Array]:
        """For each class that has a score, which rows have the class."""
        classes = range(len(self.score_columns))
        return [gathered(self.truth.has(number), truth.codes) for number in classes]

    def merit(self, rows: Batch) -> Array:
        """One order for rows with several scores: how far their true classes stand out."""
        columns = self.score_columns
        if len(columns) < 2:
            return rows.scores[columns[0] if columns else 0]
        signs = (np.where(is_true, 1, -1 / len(columns)) for is_true in self.is_true(rows.keys[0]))
        return np.asarray(
            sum(rows.scores[c] * sign for c, sign in zip(columns, signs, strict=True))
        )

    def with_labels(self, labels: Sequence[Label] | None) -> Query:
        if labels is None:
            return self.query
        reading, recipe = (
            self.query.reading,
            self.measure.body(**{**self.arguments, "labels": labels}),
        )
        return Query(replace(reading, job=replace(reading.job, has_labels=True)), recipe)

    @cached_property
    def with_every_label(self) -> Query:
        """A unit that has nothing of a class must still give its true negatives."""
        is_by_class = "label" in self.measure.keys and "labels" in self.arguments
        return self.with_labels(self.result["label"].unique().to_list() if is_by_class else None)


@dataclass(frozen=True)
class SharedUnits:
    """Groups that have units in common. Nothing is reweighted until an effect is asked for."""

    whole: CountedResult
    groups: list[int]
    reweightings: dict[ClassRule, Reweighting] = field(default_factory=dict)

    def estimates(self, group: int) -> Iterator[GroupEstimate]:
        whole, size, unit = self.whole, self._sizes[group], self.whole.table.unit
        span = slice(*whole.starts[group : group + 2])
        result, rows = whole.result[span], whole.result_rows[span]
        ids = None if unit is None else unit.keys[0][size.unit_ids]
        for (technique, rule), metrics in whole.families.items():
            value = numbers(result, [metric.name for metric in metrics])
            if rule == "those of the truth" and not self._predict_other_classes:
                rule = "as they occur"
            if rule == "those of the truth" and size.units:
                value = self._reweighting(rule).whole(group, rows, metrics)
            support, classes = np.stack([whole.support(m, result, size) for m in metrics], -1)
            effects = partial(self._effects, group, rows, technique, metrics, rule)
            design = size.rows_per_unit, not whole.table.are_frequencies
            sizes = size.units, ids, support, classes
            yield GroupEstimate(technique, metrics, rows, value, effects, *sizes, *design)

    def _effects(
        self,
        group: int,
        rows: Array,
        technique: Technique,
        metrics: list[Metric],
        rule: ClassRule,
    ) -> Iterator[Effects]:
        if technique is Technique.INFLUENCE:
            yield from self._by_influence(group)
            return
        reweighting = self._reweighting(rule)
        if technique is Technique.COUNTS:
            yield reweighting.rates(group, rows, metrics, self.whole.with_every_label.recipe.derive)
        elif technique is Technique.JACKKNIFE:
            yield reweighting.jackknife(group, rows, metrics)
        else:
            found = reweighting.bootstrap(group, rows, metrics, self.whole.resampler)
            shown = [BIAS_SHOWN_BY_RESAMPLES if metric.biased_up else 1 for metric in metrics]
            yield replace(found, bias=np.divide(found.bias, shown))

    @cached_property
    def _sizes(self) -> dict[int, GroupSize]:
        return {group: self.whole.table.size(group, self.whole.truth) for group in self.groups}

    @cached_property
    def _occurring(self) -> dict[int, list[list[Label]]]:
        """The true and the predicted classes of each group."""
        table, is_multilabel = self.whole.table, self.whole.truth.is_multilabel
        return {group: table.occurring(group, is_multilabel) for group in self.groups}

    @property
    def _predict_other_classes(self) -> bool:
        return any(set(predicted) - set(true) for true, predicted in self._occurring.values())

    def _query(self, group: int, rule: ClassRule) -> Query:
        if rule == "as they occur":
            return self.whole.query
        true, predicted = self._occurring[group]
        others = (
            [*predicted, *self.whole.job.named_classes] if rule == "those of the sample" else []
        )
        return self.whole.with_labels([*dict.fromkeys([*true, *others])] or None)

    def _reweighting(self, rule: ClassRule) -> Reweighting:
        if rule in self.reweightings:
            return self.reweightings[rule]
        whole, cells = self.whole, {}
        groups = [group for group in self.groups if self._sizes[group].units]
        frequency, of_groups = whole.table.units(groups)
        for group, (rows, unit) in zip(groups, of_groups, strict=True):
            given = self._query(group, rule), rows, unit, frequency, whole.table.examples(group)
            cells[group] = (
                count_by_unit(*given) if whole.adds_up else rank_by_unit(*given, whole.merit(rows))
            )
        self.reweightings[rule] = Reweighting(frequency, cells, whole.layout, whole.metrics)
        return self.reweightings[rule]

    def _chunks(self, group: int) -> Iterator[ScoredChunk]:
        whole, table = self.whole, self.whole.table
        for rows in table.labelled(group):
            for part in map(rows.take, batches(len(rows.cell), len(rows.scores))):
                batch = table.of_model(part, group)
                (truth,), frequencies = batch.keys, batch.weights if table.are_frequencies else None
                unit = None if table.unit is None else gathered(table.unit.index, part.cell)
                classes = whole.score_columns, whole.is_true(truth)
                yield ScoredChunk(truth, batch.scores, batch.weights, frequencies, unit, *classes)

    def _by_influence(self, group: int) -> Iterator[Effects]:
        """Rows are taken a chunk at a time, so memory grows with the units at most."""
        whole, units = self.whole, self._sizes[group].units
        assert whole.find_influence
        influence = whole.find_influence(partial(self._chunks, group), whole.job)
        bias = np.array([[influence.bias.get(metric.name, 0) for metric in whole.metrics]])
        shape = whole.layout.size, len(whole.metrics)
        by_unit, by_row = np.zeros((*shape, len(self._unit_ids))), np.zeros(shape)
        for chunk, derivatives in influence.of_chunks:
            effects = np.stack([derivatives[metric.name] for metric in whole.metrics], axis=1)
            effects *= np.sqrt(units / (units - 1))
            if chunk.unit is None and chunk.frequencies is not None:
                frequency = chunk.frequencies.astype(float)
            else:
                frequency = np.ones(effects.shape[-1])
                effects *= 1 if chunk.weights is None else chunk.weights
            if chunk.unit is None:
                yield Effects(frequency, np.moveaxis(effects, -1, 0), bias)
                bias = np.zeros(shape)
                continue
            by_row += np.einsum("...i,...i", effects, effects)
            unit = gathered(self._unit_places, chunk.unit)
            for place in np.ndindex(shape):
                np.add.at(by_unit[place], unit, effects[place])
        if by_unit.size:
            # Noise, and the bias that it makes, are larger where the rows of a unit go together.
            design_effect = np.fmax(ratio(np.einsum("...i,...i", by_unit, by_unit), by_row), 1)
            values = np.moveaxis(by_unit, -1, 0)
            yield Effects(np.ones(len(values)), values, bias * np.sqrt(design_effect))

    @cached_property
    def _unit_ids(self) -> Array:
        """The units that any of the groups has, by their number in the table."""
        ids, unit = (
            np.concatenate([s.unit_ids for s in self._sizes.values()]),
            self.whole.table.unit,
        )
        return ids if unit is None else count_cells([ids], [unit.count])[0][0]

    @cached_property
    def _unit_places(self) -> Array:
        places = np.empty(self._unit_ids[-1] + 1, np.intp)
        places[self._unit_ids] = np.arange(len(self._unit_ids))
        return places
