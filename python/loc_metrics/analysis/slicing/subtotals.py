"""Any measure of a table, for the whole table and for its slices.

Counts that add up are taken once, by every facet, and then summed for each slice. Exact areas and
intervals need the rows themselves, so for them each row is repeated in every slice that has it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from loc_metrics import catalog
from loc_metrics.analysis.slicing.lattice import Lattice, find_slices
from loc_metrics.classification.single_label import summary
from loc_metrics.core.arrays import Array, to_arrow, to_numpy
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.coded import Coded, encode, numbered
from loc_metrics.core.groups import number_groups, require_free_names
from loc_metrics.core.series import column, series_to_arrow
from loc_metrics.core.weights import are_frequencies
from loc_metrics.counting.counts import Batch, Counts, tally, tally_sums
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, require_size
from loc_metrics.measures.columns import Columns
from loc_metrics.measures.declaration import Query, Recipe, measure
from loc_metrics.measures.shapes import Reading
from loc_metrics.sources import Data, Frame
from loc_metrics.sources.base import Source
from loc_metrics.sources.frames import FrameSource
from loc_metrics.sources.reshaped import reshaped
from loc_metrics.sources.scans import over_scans

ARGUMENTS = {
    "by": "The columns to slice by. Numbers and times with over 25 values are cut into ranges.",
    "depth": "The most columns in one slice.",
    "bins": "How many ranges, of about equally many rows, such a column is cut into.",
}
SLICE = "slice"
MOST_COPIES = 200


@measure(keys=[SLICE, "depth"], chart="slices", arguments=ARGUMENTS)
def slices(
    data: Data,
    /,
    *arguments: Any,
    by: Columns,
    of: Callable[..., Any] = summary,
    depth: int = 1,
    min_rows: int = 1,
    bins: int = 5,
    frequencies: bool | None = None,
    **options: Any,
) -> Frame:
    """A measure for the whole table, and for each combination of values of some columns.

    `slice` is the SQL condition that selects the rows, and `depth` its number of columns.

    Args:
        arguments: Passed on to `of`.
        of: Any function that scores one table of predictions, such as `summary` or `auc`.
        min_rows: Leave out the slices with fewer rows.
        frequencies: For `min_rows`, whether a weight stands for so many rows.
        options: Passed on to `of`.

    >>> frame = pl.DataFrame({"truth": list("aab"), "prediction": "a", "site": ["x", "x", None]})
    >>> slices(frame, by="site").select("slice", "n").rows()
    [('TRUE', 3), ("site = 'x'", 2), ('site IS NULL', 1)]
    """
    scored = catalog.measure(getattr(of, "__name__", ""))
    if scored is None or scored.reads is None:
        raise InputError("of= takes a function that counts a table of predictions, as lm.summary.")
    require_size("min_rows", min_rows, 2**63)
    bound = scored.bind(data, *arguments, **options)

    def compute(source: Source) -> pl.DataFrame:
        query, lattice = _with_facets(scored.query(bound | {"data": source}), by, depth, bins)
        groups = query.reading.job.groups
        require_free_names(groups, ["depth"])
        large = _large(query.reading, lattice, min_rows, frequencies) if min_rows > 1 else None
        if _adds_up(query):
            table = _subtotals(query, lattice, None if large is None else large[SLICE].to_numpy())
        else:
            copies = _repeated(query, lattice, (*groups, SLICE))
            table = (copies.recipe.scan or Query.run)(copies).lazy().collect()
        if large is not None:
            keys = table.select(map(column, large.columns)).to_struct()
            table = table.filter(keys.is_in(large.to_struct().implode()))
        depths = pl.Series("depth", lattice.depths(table[SLICE].to_numpy()))
        table = table.with_columns(lattice.conditions(table[SLICE]))
        return table.insert_column(len(groups) + 1, depths)

    return over_scans(data, compute, bound.get("executor"), bound.get("storage_options"))


def sliced(query: Query, by: Columns, depth: int = 1, bins: int = 5) -> tuple[Query, Lattice]:
    """The query with a first group `slice`, which numbers the slices of the lattice.

    Finding them takes a scan. Slice 0 is the whole table.
    """
    query, lattice = _with_facets(query, by, depth, bins)
    return _repeated(query, lattice, (SLICE, *query.reading.job.groups)), lattice


def _with_facets(query: Query, by: Columns, depth: int, bins: int) -> tuple[Query, Lattice]:
    reading = query.reading
    require_free_names(reading.job.groups, [SLICE])
    source, lattice = find_slices(reading.source, by, reading.job.weight, depth, bins)
    return replace(query, reading=replace(reading, source=source)), lattice


def _adds_up(query: Query) -> bool:
    """Whether the counts are all that the measure needs. Counting no rows shows it."""
    job = query.reading.job
    no_rows = FrameSource(query.reading.source.schema(job.columns).to_frame())
    return query.recipe.scan is None and not no_rows.count(job).rows


def _repeated(query: Query, lattice: Lattice, groups: tuple[str, ...]) -> Query:
    """The query on a copy of the rows for each subset of the facets, with their slices there."""
    job, names = query.reading.job, [f"\x1fslice {subset}" for subset in lattice.subsets]
    require_free_names([*job.labels, *job.numbers], [SLICE])
    if len(names) > MOST_COPIES:
        raise InputError(
            f"Exact areas and intervals take each row once for each of {len(names):,} combinations "
            f"of columns; the limit is {MOST_COPIES}. Lower depth=, or give by= fewer columns."
        )
    facets = pl.struct(map(column, lattice.columns))
    computed = {
        name: facets.map_batches(partial(_slice_of, lattice, i), pl.Int64, is_elementwise=True)
        for i, name in enumerate(names)
    }
    copies = {name: {SLICE: name} for name in names}
    source = reshaped(query.reading.source, computed)
    source = reshaped(source, models=copies, stacked_as="\x1fsubset")
    return replace(
        query, reading=replace(query.reading, source=source, job=query.grouped_by(groups))
    )


def _slice_of(lattice: Lattice, position: int, rows: pl.Series, **_: object) -> pl.Series:
    keys = {i: encode(series_to_arrow(rows.struct[i])) for i in lattice.subsets[position]}
    parts = {i: lattice.facets[i].parts(key) for i, key in keys.items()}
    return pl.Series(lattice.numbers(position, np.zeros(len(rows), np.int8), parts), dtype=pl.Int64)


def _subtotals(query: Query, lattice: Lattice, wanted: Array | None = None) -> pl.DataFrame:
    """The result of the slices with the wanted numbers, or of all."""
    job = query.reading.job
    count = query.grouped_by((*lattice.columns, *job.groups)).count

    def derive(counts: Counts, _: Job) -> pl.DataFrame:
        if wanted is not None:
            cells = np.flatnonzero(np.isin(to_numpy(counts.keys[-1].decode()), wanted))
            counts = counts.reweighted(cells, np.ones(len(cells), np.int64))
        *keys, slice_key = counts.keys
        keys.insert(len(job.groups), slice_key)
        by_slice = replace(job, groups=(*job.groups, SLICE))
        return query.recipe.derive(replace(counts, keys=keys), by_slice)

    scan = replace(job, extras=lattice.columns, count=partial(_count_slices, count, lattice))
    return query.run(scan, derive).lazy().collect()


def _count_slices(count: Callable[[Batch], Counts], lattice: Lattice, batch: Batch) -> Counts:
    """The measure's counts with one more key at the end, which is the slice."""
    facets = len(lattice.facets)
    measure_keys, facet_keys = batch.keys[:-facets], batch.keys[-facets:]
    parts = map(numbered, lattice.parts(facet_keys), lattice.sizes(tuple(range(facets))))
    counts = count(replace(batch, keys=[*parts, *measure_keys]))
    part_keys, keys = counts.keys[:facets], counts.keys[facets:]
    if len(counts.n) == 0:
        return replace(counts, keys=[*keys, encode(to_arrow(np.empty(0, np.int64)))])
    # To the lattice, each combination of the measure's own keys is an outcome.
    no_group = np.zeros(len(counts.n), np.int8)
    sizes = [1, *(len(key.values) for key in keys)]
    (outcomes, *codes), outcome = find_cells([no_group, *(key.codes for key in keys)], sizes)
    cell_parts = [to_numpy(key.values)[key.codes] for key in part_keys]
    values = [counts.n, *counts.sums.values()]
    cell, n, *sums = lattice.count(no_group, cell_parts, outcome, len(outcomes), values)
    number, outcome = np.divmod(cell, len(outcomes))
    keys = [Coded(code[outcome], key.values) for code, key in zip(codes, keys, strict=True)]
    named_sums = dict(zip(counts.sums, sums, strict=True))
    return Counts([*keys, encode(to_arrow(number))], n, sums=named_sums)


def _large(
    reading: Reading, lattice: Lattice, min_rows: int, frequencies: bool | None
) -> pl.DataFrame:
    """The groups and slices that have enough rows. A whole group always does."""

    def derive(counts: Counts, job: Job) -> pl.DataFrame:
        groups = number_groups(job.groups, counts.keys)
        rows = counts.n if counts_rows(counts, job.weight, frequencies) else counts.sums["rows"]
        is_large = sum_by(groups.index, rows, groups.count).round() >= min_rows
        return groups.table(None, {}).filter((pl.col(SLICE) == 0) | pl.Series(is_large))

    sizes = Reading(reading.source, Job(reading.job.groups, (), reading.job.weight))
    return _subtotals(Query(sizes, Recipe(derive, tally_weights)), lattice)


def tally_weights(batch: Batch, job: Job | None = None) -> Counts:
    """As `tally`, with the sums that tell what sort of weights the rows have."""
    if batch.weights is None:
        return tally(batch)
    weights = batch.weights
    return tally_sums(
        batch, {"rows": 1 / weights, "fractions": weights % 1, "others": weights != 1}
    )


def counts_rows(
    counts: Counts, weight: str | None, frequencies: bool | None, has_unit: bool = False
) -> bool:
    """Whether these counts from `tally_weights` are numbers of rows."""
    are_whole, are_ones = (not np.any(counts.sums.get(name)) for name in ("fractions", "others"))
    return are_frequencies(
        weight, frequencies, are_whole=are_whole, are_ones=are_ones, has_unit=has_unit
    )
