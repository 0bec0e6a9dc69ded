"""Resampling the label and score metrics. Each resample is one more group to their derivations."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from loc_metrics.analysis.units import Share, Units, fingerprints
from loc_metrics.classification.confusion import Confusion, read_confusion
from loc_metrics.classification.set_matching import SetCounts, SetMatching, read_set_counts
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.groups import number_groups
from loc_metrics.core.ordering import spread
from loc_metrics.core.rates import or_zero
from loc_metrics.core.study import Sample, Study, summing
from loc_metrics.counting.counts import Batch, Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError
from loc_metrics.scores.areas import AREAS, areas
from loc_metrics.scores.calls import Confidences, read_confidences
from loc_metrics.scores.columns import read_class_scores
from loc_metrics.scores.coverage import at_coverage, read_targets
from loc_metrics.scores.curves import class_score_job
from loc_metrics.scores.rows import ScoredRows, rows_of, score_job
from loc_metrics.scores.steps import rank
from loc_metrics.sources import Frame, open_source

Options = Mapping[str, Any]

NOT_METRICS = ("n", "unlabelled", "n_labels", "n_never_predicted", "threshold")


def over_table(
    name: str,
    options: Options,
    groups: tuple[str, ...],
    unit: str | None,
    is_paired: bool,
    finish: Callable[[Study], pl.DataFrame],
) -> Frame:
    """Count once, with the unit as one more key, and hand the study to `finish`."""
    job, study = _plan(name, options, groups)
    if unit in groups:
        raise InputError(
            f"{unit!r} cannot be both the unit and a group: each group would have one unit."
        )
    counting = job if unit is None else replace(job, groups=(*groups, unit))
    if unit is None and job.weight is not None:
        counting = replace(job, count=partial(_count_frequencies, job.count, job.weight))

    def derive(counts: Counts) -> pl.DataFrame:
        keys = list(counts.keys)
        unit_key = None if unit is None else keys.pop(len(groups))
        units = Units(number_groups(groups, keys), unit, unit_key, is_paired)
        return finish(study(replace(counts, keys=keys), job, units, options))

    source = open_source(options["data"], options.get("executor"), options["storage_options"])
    return source.derive(counting, derive)


def _plan(
    name: str, options: Options, groups: tuple[str, ...]
) -> tuple[Job, Callable[[Counts, Job, Units, Options], Study]]:
    weight = options["weight"]
    if name == "auc":
        return class_score_job(options["truth"], options["scores"], groups, weight), _auc_study
    columns = (options["truth"], options["prediction"])
    if name == "precision_at_coverage":
        return score_job(groups, columns, (options["score"],), weight), _coverage_study
    by_class = name.endswith("per_class")
    if name.startswith("multilabel"):
        return Job(groups, columns, weight), partial(_multilabel_study, by_class)
    return Job(groups, columns, weight), partial(_label_study, by_class)


def _count_frequencies(count: Callable[[Batch], Counts], name: str, batch: Batch) -> Counts:
    weights = batch.weights
    if weights is not None and weights.dtype.kind == "f" and len(bad := weights[weights % 1 > 0]):
        raise InputError(
            f"Weight column {name!r} holds {bad[0]}, but weights are resampled as frequencies and "
            "must be whole. For other weights, name a column that identifies the rows in unit=."
        )
    return count(batch)


def _label_study(by_class: bool, counts: Counts, job: Job, units: Units, options: Options) -> Study:
    _, cells = read_confusion(counts, job, options["labels"])
    labelled = np.flatnonzero(cells.is_labelled)
    kind = _kinds(cells.truth[labelled], cells.prediction[labelled])
    samples = (
        _counted_sample(cells, labelled[s.entries], kind[s.entries], s, by_class, options)
        for s in units.shares(labelled, cells.n[labelled], kind)
    )
    return Study(units.groups.keys, [_label_key(cells)] if by_class else [], samples)


def _multilabel_study(
    by_class: bool, counts: Counts, job: Job, units: Units, options: Options
) -> Study:
    comparison = SetMatching(
        (job.labels[0], job.labels[1]), options["labels"], options["separators"]
    )
    row, keys = comparison.entries(*counts.keys[-2:])
    _, outcomes = read_set_counts(
        Counts(keys, counts.n[row]), replace(job, groups=()), options["labels"]
    )
    labelled = row[(outcomes.label < 0) & outcomes.is_labelled]
    entry_kind = _kinds(outcomes.label, outcomes.tp, outcomes.fp, outcomes.fn)
    cell_kind = np.unique(
        fingerprints(row, entry_kind, np.ones(len(row), int), len(counts.n)), return_inverse=True
    )[1]
    by_row, sizes = np.argsort(row, kind="stable"), np.bincount(row, minlength=len(counts.n))

    def sample(share: Share) -> Sample:
        cell = labelled[share.entries]
        entries = by_row[spread((np.cumsum(sizes) - sizes)[cell], sizes[cell])]
        unit, amount = (np.repeat(values, sizes[cell]) for values in (share.unit, share.amount))
        own = replace(share, unit=unit, amount=amount)
        return _counted_sample(outcomes, entries, entry_kind[entries], own, by_class, options)

    samples = map(sample, units.shares(labelled, counts.n[labelled], cell_kind[labelled]))
    return Study(units.groups.keys, [_label_key(outcomes)] if by_class else [], samples)


def _counted_sample(
    table: Confusion | SetCounts,
    rows: Array,
    kind: Array,
    share: Share,
    by_class: bool,
    options: Options,
) -> Sample:
    _, first, cell = np.unique(kind, return_index=True, return_inverse=True)
    counts_of = summing(share.unit, cell, share.amount, (len(share.frequency), len(first)))

    def stacked(n: Array, kept: Array) -> Confusion | SetCounts:
        resample, own = kept.nonzero()
        return replace(table.take(rows[first[own]]), groups=len(n), group=resample, n=n[kept])

    def evaluate(times: Array) -> dict[str, Array]:
        n = counts_of(times)
        if by_class:
            # Empty cells stay in, so that every resample has the same classes.
            return stacked(n, n >= 0).per_class().metrics(options["zero_division"])
        return _metrics(stacked(n, n > 0).summary(options["zero_division"]))

    ones = np.ones((1, len(first)))
    labels = stacked(ones, ones > 0).per_class().label if by_class else np.zeros(1, np.intp)
    return Sample(
        share.stratum, share.frequency, labels, 8 * max(len(first), len(labels)), evaluate
    )


def _auc_study(counts: Counts, job: Job, units: Units, options: Options) -> Study:
    _, scored = read_class_scores(
        counts, job, options["scores"], options["labels"], options["separators"]
    )
    cell, classes = scored.rows[0].cell, np.arange(len(scored.rows))

    def sample(share: Share) -> Sample:
        # Each class is sorted once. Resamples only change the weights.
        ranked = []
        for label, rows in enumerate(scored.rows):
            ranking = rank(None, rows.score[share.entries], np.arange(len(share.entries)))
            (order,) = ranking.carried
            is_hit = scored.is_positive(label)[cell[share.entries[order]]]
            ranked.append((ranking, is_hit, share.unit[order], share.amount[order]))

        def evaluate(times: Array) -> dict[str, Array]:
            found = []
            for ranking, is_hit, unit, amount in ranked:
                weights = times.take(unit, axis=1)
                kept = np.flatnonzero(weights)
                resample = kept // max(len(unit), 1)
                row = kept - resample * len(unit)
                own = replace(ranking, row_segment=resample, row_key=ranking.row_key.take(row))
                found.append(
                    areas(own, is_hit.take(row), weights.take(kept) * amount.take(row), len(times))
                )
            return {
                name: or_zero(np.stack([own[name] for own in found], 1), options["zero_division"])
                for name in AREAS
            }

        return Sample(share.stratum, share.frequency, classes, 8 * len(share.entries), evaluate)

    samples = map(sample, units.shares(cell, _weights(scored.rows[0])))
    return Study(units.groups.keys, [scored.classes.series(classes).alias("label")], samples)


def _coverage_study(counts: Counts, job: Job, units: Units, options: Options) -> Study:
    targets = read_targets("coverage", options["coverage"])
    cells = read_confidences(counts, job, options["labels"])[1].confusion
    (rows,) = rows_of(counts, job)
    rows = rows.take(np.flatnonzero(cells.is_labelled[rows.cell]))
    kinds = _kinds(cells.truth, cells.prediction)

    def sample(share: Share) -> Sample:
        own = rows.take(share.entries)
        _, first, kind = np.unique(kinds[own.cell], return_index=True, return_inverse=True)
        is_called = cells.is_called[own.cell]

        def evaluate(times: Array) -> dict[str, Array]:
            weights = times.take(share.unit, axis=1) * share.amount
            cell = np.arange(len(times))[:, None] * len(first) + kind
            n = sum_by(cell.ravel(), weights.ravel(), len(times) * len(first))
            found = np.flatnonzero(n)
            stacked = cells.take(own.cell[first[found % max(len(first), 1)]])
            stacked = replace(
                stacked, groups=len(times), group=found // max(len(first), 1), n=n[found]
            )
            kept = np.flatnonzero(weights * is_called)
            called = ScoredRows(
                (np.cumsum(n > 0) - 1)[cell.take(kept)],
                np.tile(own.score, len(times)).take(kept),
                weights.take(kept),
            )
            curve, chosen = at_coverage(
                Confidences(stacked, called), targets, options["zero_division"]
            )
            return {
                name: np.append(values, np.nan)[chosen] for name, values in _metrics(curve).items()
            }

        return Sample(share.stratum, share.frequency, np.arange(len(targets)), len(kind), evaluate)

    samples = map(sample, units.shares(rows.cell, _weights(rows)))
    return Study(units.groups.keys, [pl.Series("target", targets)], samples)


def _kinds(*columns: Array) -> Array:
    """A number for each distinct row of these columns, whose values start at -1."""
    return find_cells([c + 1 for c in columns], [int(c.max(initial=0)) + 2 for c in columns])[1]


def _weights(rows: ScoredRows) -> Array:
    return np.ones(len(rows.cell), np.int64) if rows.weights is None else rows.weights


def _label_key(table: Confusion | SetCounts) -> pl.Series:
    return table.classes.series(np.arange(len(table.classes.labels))).alias("label")


def _metrics(columns: dict[str, Array]) -> dict[str, Array]:
    return {name: values for name, values in columns.items() if name not in NOT_METRICS}
