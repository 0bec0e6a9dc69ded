"""Any measure whose counts add up, for the whole table and for its slices."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from loc_metrics import catalog
from loc_metrics.analysis.slicing.facets import find_facets, with_facets
from loc_metrics.analysis.slicing.lattice import Lattice, require_subsets
from loc_metrics.classification.single_label import summary
from loc_metrics.core.arrays import Array, to_arrow, to_numpy
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.coded import Coded, encode, numbered
from loc_metrics.core.groups import number_groups, require_free_names
from loc_metrics.counting.counts import Batch, Counts, merge
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, require_columns, require_size
from loc_metrics.measures.columns import Columns, Table
from loc_metrics.measures.declaration import measure
from loc_metrics.sources import Data, Frame
from loc_metrics.sources.base import Source
from loc_metrics.sources.scans import over_scans

ARGUMENTS = {
    "by": "The columns to slice by. Numbers and times with over 25 values are cut into ranges.",
    "depth": "The most columns in one slice.",
    "bins": "How many ranges, of about equally many rows, such a column is cut into.",
}
MOST_BINS = 1000


def facet_names(source: Source, by: Columns, depth: int, bins: int) -> list[str]:
    table = Table(source, [by] if isinstance(by, str | pl.Expr) else by)
    found = table.expand("by", by)
    if not found or not all(isinstance(own, str) for own in found.values()):
        raise InputError("by= takes columns of the table, which the slices' conditions can name.")
    require_columns(found, table.schema.names())
    require_subsets(len(found), depth)
    require_size("bins", bins, MOST_BINS)
    return list(found)


@measure(keys=["slice", "depth"], chart="slices", arguments=ARGUMENTS)
def slices(
    data: Data,
    /,
    *arguments: Any,
    by: Columns,
    of: Callable[..., Any] = summary,
    depth: int = 1,
    min_rows: int = 1,
    bins: int = 5,
    **options: Any,
) -> Frame:
    """A measure for the whole table, and for each combination of values of some columns.

    `slice` is the SQL condition that selects the rows, and `depth` its number of columns.

    Args:
        arguments: Passed on to `of`.
        of: Any function whose counts add up: not an exact curve or an area.
        min_rows: Leave out the slices with fewer rows.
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
        query = scored.query(bound | {"data": source})
        job, names = query.reading.job, facet_names(source, by, depth, bins)
        require_free_names(job.groups, ["slice", "depth"])
        lattice = Lattice(find_facets(query.reading.source, names, job.weight, bins), depth)
        faceted, extras = with_facets(query.reading.source, names)
        counting = replace(job, extras=extras, count=partial(_count_slices, job, lattice))

        def finish(counts: Counts, counted: Job) -> pl.DataFrame:
            kept = _with_enough_rows(counts, job, min_rows)
            table = query.recipe.derive(kept, replace(job, groups=(*job.groups, "slice")))
            numbers, place = np.unique(table["slice"].to_numpy(), return_inverse=True)
            _, parts = lattice.decode(numbers)
            conditions = pl.Series("slice", map(lattice.condition, parts.tolist()), pl.String)
            sizes = pl.Series("depth", (parts >= 0).sum(axis=1)[place], pl.Int64)
            return table.with_columns(conditions[place]).insert_column(len(job.groups) + 1, sizes)

        own = replace(query, reading=replace(query.reading, source=faceted))
        return own.run(counting, finish).lazy().collect()

    return over_scans(data, compute, bound.get("executor"), bound.get("storage_options"))


def _count_slices(job: Job, lattice: Lattice, batch: Batch) -> Counts:
    """The measure's counts with one more key: the slice, or its complement for its size."""
    columns, groups = len(lattice.facets), len(job.groups)
    parts = [
        numbered(facet.parts(key), len(facet.conditions))
        for facet, key in zip(lattice.facets, batch.keys[-columns:], strict=True)
    ]
    counts = job.count(replace(batch, keys=[*parts, *batch.keys[:-columns]]))
    if counts.rows:
        raise InputError(
            "Exact curves and areas do not add up, so they have no slices. Give a curve "
            "thresholds=, or pass the column as group_by= to the function itself."
        )
    if len(counts.n) == 0:
        return replace(counts, keys=[*counts.keys[columns:], encode(to_arrow(np.empty(0, int)))])
    codes = [to_numpy(key.values)[key.codes] for key in counts.keys[:columns]]
    keys, number, (n, *sums) = _by_slice(
        lattice, codes, counts.keys[columns:], [counts.n, *counts.sums.values()]
    )
    found = Counts(
        [*keys, encode(to_arrow(number))], n, sums=dict(zip(counts.sums, sums, strict=True))
    )
    is_frequency = batch.weights is not None and batch.weights.dtype.kind != "f"
    frequency = batch.weights if is_frequency else None
    own, number, (n,) = _by_slice(
        lattice, [p.codes for p in parts], batch.keys[:groups], [frequency]
    )
    first = np.zeros(len(n), np.intp)
    sizes = Counts(
        [*own, *(key.take(first) for key in keys[groups:]), encode(to_arrow(~number))],
        n.astype(counts.n.dtype),
        sums={name: first.astype(values.dtype) for name, values in counts.sums.items()},
    )
    return merge([found, sizes])


def _by_slice(
    lattice: Lattice, parts: list[Array], keys: list[Coded], values: list[Array | None]
) -> tuple[list[Coded], Array, list[Array]]:
    """The keys, the slice and the sums of each cell that these rows make in any slice."""
    zero = np.zeros(len(parts[0]), np.int8)
    sizes = [1, *(len(key.values) for key in keys)]
    (first, *codes), outcome = find_cells([zero, *(key.codes for key in keys)], sizes)
    cell, *sums = lattice.count(zero, parts, outcome, len(first), values)
    number, outcome = np.divmod(cell, len(first))
    return (
        [Coded(own[outcome], key.values) for own, key in zip(codes, keys, strict=True)],
        number,
        sums,
    )


def _with_enough_rows(counts: Counts, job: Job, min_rows: int) -> Counts:
    """The whole table always stays. The slice becomes the last of the groups."""
    *keys, marked = counts.keys
    number = np.nan_to_num(pl.Series(marked.decode()).cast(pl.Int64).to_numpy())
    is_size, groups = number < 0, number_groups(job.groups, counts.keys)
    number = np.where(is_size, ~number, number)
    (found, _), cell = find_cells([groups.index, number], [groups.count, number.max(initial=0) + 1])
    rows = sum_by(cell, counts.n * is_size, len(found))[cell]
    keys.insert(len(job.groups), Coded(np.arange(len(number)), to_arrow(number)))
    kept = np.flatnonzero(~is_size & ((rows >= min_rows) | (number == 0)))
    return replace(counts, keys=keys).reweighted(kept, np.ones(len(kept), np.int64))
