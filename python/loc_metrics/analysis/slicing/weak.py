"""The slices in which a model does significantly worse than elsewhere, or than its baseline.

The scans find the facets' parts, then what each label means, then the counts of every slice. The
tests leave some candidates, among which search.py chooses.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real

import numpy as np
import polars as pl

from loc_metrics.analysis.slicing.design_effects import count_units, design_effects
from loc_metrics.analysis.slicing.lattice import Lattice, find_slices
from loc_metrics.analysis.slicing.outcomes import OutcomeTable, find_outcomes
from loc_metrics.analysis.slicing.search import NOBODY, Pick, Search, SliceTests, former_holders
from loc_metrics.analysis.slicing.subtotals import ARGUMENTS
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
from loc_metrics.measures.positions import Positions
from loc_metrics.measures.score_columns import Scores, ScoresByModel
from loc_metrics.metrics import CLASS_METRICS, HIGHER, Metric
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
    metric: str = "accuracy",
    label: Label | None = None,
    baseline: Column | None = None,
    unit: Column | None = None,
    min_difference: float = 0,
    depth: int = 3,
    min_rows: int = 30,
    top: int = 10,
    level: float = 0.95,
    bins: int = 5,
    group_by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    frequencies: bool | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    threshold: Threshold | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Frame:
    """Search all slices for those where a model is significantly worse.

    `reference` is the metric on all other rows, or the baseline's on the same rows. The p-values
    are adjusted for every slice that was examined, so the result may be empty. A slice is left out
    if the listed ones explain its excess of errors. The strongest evidence comes first.

    Args:
        metric: The rate to compare: accuracy, or one of a class, such as recall, precision or fpr.
        label: The class whose rate is meant.
        baseline: Another column of predictions, to find where the model is worse than that one.
        unit: The column, such as a user or a protein, whose rows are not independent.
        min_difference: List only the slices that are significantly worse by more than this.
        min_rows: Examine only the slices with this many rows in the metric's denominator.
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
    rates = {name: record for name, record in CLASS_METRICS.items() if record.statistic == "rate"}
    require_choice("metric", metric, list(rates))
    if label is None and rates[metric].multiclass is None:
        raise InputError(f"{metric!r} is a rate of one class. Name the class in label=.")
    if not (isinstance(min_difference, Real) and 0 <= float(min_difference) < 1):
        raise InputError(
            f"min_difference= takes a number from 0 to below 1, such as 0.05 for five points, "
            f"not {min_difference!r}."
        )
    require_size("top", top, MOST_LISTED)
    require_size("min_rows", min_rows, 2**63)
    chance = 2 * tails(level)[0]

    def compute(source: Source) -> pl.DataFrame:
        reading, unit_name = _reading(source, arguments)
        job = reading.job
        faceted, lattice = find_slices(reading.source, by, job.weight, depth, bins)
        keys, outcomes = find_outcomes(replace(reading, source=faceted), rates[metric], arguments)
        # Ties go to the slice of the lower number, which must not depend on the order of `by`.
        facets = sorted(lattice.facets, key=lambda facet: facet.name)
        lattice = Lattice(facets, depth, max(keys.height, 1) if job.groups else 1)

        def scan(count: Callable[..., Counts], *more: str) -> Counts:
            extras = (*lattice.columns, *job.groups, *job.labels, *more)
            count = partial(count, lattice=lattice, outcomes=outcomes)
            return faceted.count(Job((), (), job.weight, extras=extras, count=count))

        numbers, counts = _by_slice(scan(_count_outcomes), len(outcomes.states))
        tests = SliceTests(outcomes.states, float(min_difference))
        group, is_whole = lattice.decode(numbers)[0], numbers < lattice.groups
        is_examined = (tests.sizes(counts)[1][0] >= min_rows) & (~is_whole | tests.has_baseline)
        examined = max(int(is_examined.sum()), 1)
        tests = replace(tests, threshold=math.log(chance / examined))
        # Units only weaken the evidence, so this test of the rows loses no candidate.
        kept = is_whole | (is_examined & (tests.weak(counts, counts[group]) < tests.threshold))
        numbers, counts, is_examined = numbers[kept], counts[kept], is_examined[kept]
        (group, parts), effect = lattice.decode(numbers), np.ones(len(numbers))
        if unit_name is not None:
            by_unit = scan(partial(count_units, unit=unit_name), unit_name)
            effect = design_effects(by_unit, lattice, tests, numbers, counts)
        log_p = is_examined * tests.weak(counts / effect[:, None], counts[group] / effect[:, None])

        def recount(picks: Sequence[Pick]) -> Array:
            shape = (len(numbers), picks[-1].round, len(outcomes.states))
            found = scan(partial(_count_outcomes, picks=picks))
            return _by_slice(found, math.prod(shape[1:]), numbers)[1].reshape(shape)

        listed = Search(tests, group, parts, log_p, effect, counts[None]).run(top, recount)
        rows = np.array(sorted(listed, key=lambda row: (group[row], log_p[row])), np.intp)
        columns = {
            "slice": lattice.conditions(pl.Series(numbers[rows])),
            "depth": lattice.depths(numbers[rows]),
            **_rates(rates[metric], *tests.sides(counts[rows], counts[group[rows]])),
            "p_adjusted": np.exp(log_p[rows]) * examined,
        }
        return keyed_table(keys.get_columns(), group[rows], columns)

    return over_scans(data, compute, executor, storage_options)


def _reading(source: Source, arguments: shapes.Arguments) -> tuple[shapes.Reading, str | None]:
    """The reading, with any baseline as a third label, and the name of the unit's column."""
    reading = shapes.label_pairs(source, arguments)
    job, given = reading.job, {name: arguments[name] for name in ("baseline", "unit")}
    table = Table(reading.source, [*job.labels, *given.values()])
    baseline, unit = (
        None if value is None else table.add(table.one(name, value))
        for name, value in given.items()
    )
    if baseline in job.labels:
        raise InputError("baseline= must be the predictions of another model.")
    if unit in job.groups:
        raise InputError(
            f"{unit!r} cannot be both the unit and a group, which would have one unit."
        )
    job = job if baseline is None else replace(job, labels=(*job.labels, baseline))
    source = reshaped(table.source, table.computed, settled=[] if unit is None else [unit])
    return replace(reading, source=source, job=job), unit


def _count_outcomes(
    batch: Batch, lattice: Lattice, outcomes: OutcomeTable, picks: Sequence[Pick] = ()
) -> Counts:
    """One key, for a slice and an outcome as `Lattice.count` joins them.

    With picks, only the rows in the newest count, and each former holder has outcomes of its own.
    """
    if picks:
        # Few rows are in a pick, and only its own columns are needed to find them.
        newest = [pick for pick in picks if pick.round == picks[-1].round]
        used = {place for pick in newest for place in pick.places}
        some_parts = {place: lattice.facets[place].parts(batch.keys[place]) for place in used}
        is_inside = np.zeros(len(batch.keys[0].codes), bool)
        for pick in newest:
            is_inside |= pick.has(some_parts)
        batch = batch.take(np.flatnonzero(is_inside))
    if len(batch.keys[0].codes) == 0:
        return Counts([Coded(np.empty(0, np.intp), to_arrow(np.empty(0, np.int64)))], np.empty(0))
    parts, n, width = lattice.parts(batch.keys), batch.weights, len(outcomes.states)
    group, outcome = outcomes.look_up(batch.keys[len(parts) :])
    if picks:
        holder = former_holders(picks, group, parts)
        rows = np.flatnonzero(holder != NOBODY)
        parts, n = [part[rows] for part in parts], None if n is None else n[rows]
        group, outcome = group[rows], holder[rows].astype(int) * width + outcome[rows]
        width *= picks[-1].round
    cells, sums = lattice.count(group, parts, outcome, width, [n])
    return Counts([Coded(np.arange(len(cells)), to_arrow(cells))], sums.astype(float))


def _by_slice(counts: Counts, outcomes: int, numbers: Array | None = None) -> tuple[Array, Array]:
    """These slices, or all that have rows, and a row of counts by outcome for each."""
    number, outcome = np.divmod(to_numpy(counts.keys[0].decode()), max(outcomes, 1))
    numbers = np.unique(number) if numbers is None else numbers
    table, is_wanted = np.zeros((len(numbers), outcomes)), np.isin(number, numbers)
    table[numbers.searchsorted(number[is_wanted]), outcome[is_wanted]] = counts.n[is_wanted]
    return numbers, table


def _rates(metric: Metric, errors: Array, n: Array) -> dict[str, Array]:
    """From a row for the slices, and one for what they are compared with."""
    with np.errstate(divide="ignore", invalid="ignore"):
        estimate, reference = (n - errors if metric.better == HIGHER else errors) / n
        excess = errors[0] - n[0] * (errors[1] / n[1])
    return {
        "n": n[0].astype(np.int64),
        "estimate": estimate,
        "reference": reference,
        "difference": estimate - reference,
        "excess_errors": excess,
    }
