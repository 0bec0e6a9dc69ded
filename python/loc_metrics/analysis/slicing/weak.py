"""The slices in which a model does significantly worse than elsewhere, or than its baseline."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.analysis.slicing.facets import find_facets, with_facets
from loc_metrics.analysis.slicing.lattice import Lattice
from loc_metrics.analysis.slicing.outcomes import Metric, Outcomes, find_outcomes
from loc_metrics.analysis.slicing.search import Pick, Search, Tests, holders
from loc_metrics.analysis.slicing.subtotals import ARGUMENTS, facet_names
from loc_metrics.core.arrays import Array, to_arrow, to_numpy
from loc_metrics.core.coded import Coded
from loc_metrics.core.groups import keyed_table
from loc_metrics.core.labels import Label
from loc_metrics.core.seeds import tails
from loc_metrics.core.threads import Cluster
from loc_metrics.counting.counts import Batch, Counts
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, require_choice, require_size
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns, Table
from loc_metrics.measures.decisions import Threshold
from loc_metrics.measures.declaration import measure
from loc_metrics.measures.score_columns import Scores
from loc_metrics.sources import Data, Frame, StorageOptions
from loc_metrics.sources.base import Source
from loc_metrics.sources.reshaped import reshaped
from loc_metrics.sources.scans import over_scans

MOST_LISTED = 1000


@measure(keys=["slice", "depth"], chart="weak_slices", lists_faults=True, arguments=ARGUMENTS)
def weak_slices(
    data: Data,
    truth: Column = "truth",
    prediction: Columns = "prediction",
    *,
    by: Columns,
    metric: Metric = "accuracy",
    label: Label | None = None,
    baseline: Column | None = None,
    depth: int = 3,
    min_rows: int = 30,
    top: int = 10,
    level: float = 0.95,
    bins: int = 5,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    frequencies: bool = False,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Sequence[Label] | None = None,
    threshold: Threshold | None = None,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Frame:
    """Search all slices for those where a model is significantly worse.

    `reference` is the metric on all other rows, or the baseline's on the same rows. The p-values
    are adjusted for every slice that was examined, so the result may be empty. A slice is left out
    if the listed ones explain its excess of errors. The strongest evidence comes first.

    Args:
        metric: What to compare. All but accuracy need `label=`.
        label: The class whose recall, precision or false positive rate is meant.
        baseline: Another column of predictions, to find where the model is worse than that one.
        min_rows: Examine only the slices in which the metric has this many rows below its line.
        top: The most slices to list for a group.
        level: One minus the chance of listing anything when no slice is weak.
        labels: The classes. It waives the checks for misspelt labels.
        weight: A column that says how many rows each stands for, as `n` does in saved counts.
        frequencies: Confirm that a weight with another name than `n` counts rows.

    >>> frame = pl.DataFrame({"truth": "a", "prediction": list("ab" * 50), "lot": [1, 2] * 50})
    >>> weak_slices(frame, by="lot").select("slice", "estimate", "reference").rows()
    [('lot = 2', 0.0, 1.0)]
    """
    arguments = dict(locals())
    require_choice("metric", metric, get_args(Metric))
    if (label is None) != (metric == "accuracy"):
        raise InputError("label= goes with a metric= of recall, precision or fpr, which need it.")
    require_size("top", top, MOST_LISTED)
    require_size("min_rows", min_rows, 2**63)
    chance = 2 * tails(level)[0]

    def compute(source: Source) -> pl.DataFrame:
        names, reading = facet_names(source, by, depth, bins), _reading(source, arguments)
        job = reading.job
        if job.weight not in (None, "n") and not frequencies:
            raise InputError(
                f"The tests count rows. If {job.weight!r} says how many rows each stands for, "
                "confirm it with frequencies=; other weights cannot be used."
            )
        facets = find_facets(reading.source, names, job.weight, bins)
        keys, outcomes = find_outcomes(reading, metric, label, labels)
        lattice = Lattice(facets, depth, max(keys.height, 1) if job.groups else 1)
        faceted, extras = with_facets(reading.source, names)
        scan = Job((), (), job.weight, extras=(*extras, *job.groups, *job.labels))

        def count(picks: Sequence[Pick] = ()) -> tuple[Array, Array]:
            own = partial(_count_outcomes, lattice, outcomes, picks)
            found = faceted.count(replace(scan, count=own))
            width = len(outcomes.states) * (picks[-1].round if picks else 1)
            number, outcome = np.divmod(to_numpy(found.keys[0].decode()), max(width, 1))
            numbers, row = np.unique(number, return_inverse=True)
            table = np.zeros((len(numbers), width))
            table[row, outcome] = found.n
            return numbers, table

        numbers, counts = count()
        group, parts = lattice.decode(numbers)
        sizes = Tests(outcomes.states, 0).sizes(counts)[1][0]
        is_examined = (sizes >= min_rows) & ((parts >= 0).any(axis=1) | (baseline is not None))
        examined = max(int(is_examined.sum()), 1)
        tests = Tests(outcomes.states, math.log(chance / examined))
        log_p = np.where(is_examined, tests.weak(counts, counts[group]), 0)
        kept = np.flatnonzero((log_p < tests.most) | (numbers < lattice.groups))
        numbers, counts, group, parts, log_p = (
            a[kept] for a in (numbers, counts, group, parts, log_p)
        )

        def recount(picks: Sequence[Pick]) -> Array:
            found, table = count(picks)
            row = found.searchsorted(numbers).clip(max=len(found) - 1)
            table = table[row] * (found[row] == numbers)[:, None]
            return np.asarray(table.reshape(len(numbers), picks[-1].round, -1))

        rows = np.array(Search(tests, group, parts, counts, log_p).run(top, recount), np.intp)
        rows = rows[np.lexsort((log_p[rows], group[rows]))]
        columns = {
            "slice": pl.Series(list(map(lattice.condition, parts[rows].tolist())), dtype=pl.String),
            "depth": (parts[rows] >= 0).sum(axis=1),
            **_rates(tests, counts[rows], counts[group[rows]], metric),
            "p_adjusted": np.exp(log_p[rows]) * examined,
        }
        return keyed_table(keys.get_columns(), group[rows], columns)

    return over_scans(data, compute, executor, storage_options)


def _reading(source: Source, arguments: shapes.Arguments) -> shapes.Reading:
    """The baseline, if there is one, is a third label."""
    reading = shapes.label_pairs(source, arguments)
    if arguments["baseline"] is None:
        return reading
    table = Table(reading.source, [*reading.job.labels, arguments["baseline"]])
    name = table.add(table.one("baseline", arguments["baseline"]))
    if name in reading.job.labels:
        raise InputError("baseline= must be the predictions of another model.")
    job = replace(reading.job, labels=(*reading.job.labels, name))
    return replace(reading, source=reshaped(table.source, table.computed), job=job)


def _count_outcomes(
    lattice: Lattice, outcomes: Outcomes, picks: Sequence[Pick], batch: Batch
) -> Counts:
    """With picks, only the rows in those of the last round count, and apart by their holder."""
    n, columns = batch.weights, len(lattice.facets)
    if n is not None and n.dtype.kind == "f" and (n % 1).any():
        raise InputError("The tests count rows, so the weights must be whole numbers.")
    if len(batch.keys[0].codes) == 0:
        return Counts([Coded(np.empty(0, np.intp), to_arrow(np.empty(0, np.int64)))], np.empty(0))
    keys, width = batch.keys, len(outcomes.states)
    if picks:
        # Few rows are in a pick, and only its own columns are needed to find them.
        is_inside = np.zeros(len(keys[0].codes), bool)
        for pick in (own for own in picks if own.round == picks[-1].round):
            chosen = zip(lattice.facets, keys, pick.parts.tolist(), strict=False)
            inside = [facet.parts(key) == part for facet, key, part in chosen if part >= 0]
            is_inside |= np.all(inside, axis=0)
        batch = batch.take(np.flatnonzero(is_inside))
        keys, n = batch.keys, batch.weights
    parts = [facet.parts(key) for facet, key in zip(lattice.facets, keys, strict=False)]
    group, outcome = outcomes.of(keys[columns:])
    if picks:
        holder = holders(picks, group, parts)
        rows = np.flatnonzero(holder >= 0)
        parts, n = [own[rows] for own in parts], None if n is None else n[rows]
        group, outcome = group[rows], holder[rows].astype(int) * width + outcome[rows]
        width *= picks[-1].round
    cells, sums = lattice.count(group, parts, outcome, width, [n])
    return Counts(
        [Coded(np.arange(len(cells)), to_arrow(cells.astype(np.int64)))], sums.astype(float)
    )


def _rates(tests: Tests, counts: Array, whole: Array, metric: Metric) -> dict[str, Array]:
    wrong, n = tests.sizes(counts)
    if len(n) == 1:
        wrong, n = map(np.concatenate, zip((wrong, n), tests.sizes(whole - counts), strict=True))
    errors = formulas.fnr(wrong, n - wrong)
    estimate, reference = errors if metric == "fpr" else formulas.recall(n - wrong, wrong)
    return {
        "n": n[0].astype(np.int64),
        "estimate": estimate,
        "reference": reference,
        "difference": estimate - reference,
        "excess_errors": wrong[0] - n[0] * errors[1],
    }
