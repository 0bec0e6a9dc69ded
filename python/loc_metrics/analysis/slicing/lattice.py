"""Every slice of up to some facets under a number, and counting them all at once.

With the facets country (BR, JP) and age (young, old), the whole table is slice 0, the countries
are 1 and 2, the ages 3 and 4, and the four pairs 5 to 8.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, combinations
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics.analysis.slicing.facets import Facet, find_facets
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import pack, sum_by, sum_cells, unpack
from loc_metrics.core.coded import Coded
from loc_metrics.errors import InputError, require_columns, require_size
from loc_metrics.measures.columns import Columns, Table
from loc_metrics.sources.base import Source

# Some of the facets, by their places.
Subset: TypeAlias = tuple[int, ...]
# Each row's part of every facet, or of those that are needed, by the facet's place.
PartsByFacet: TypeAlias = Sequence[Array] | Mapping[int, Array]

MOST_BINS = 1000
MOST_SLICES = 20_000_000
MOST_SUBSETS = 20_000
CUBE_CELLS = 1 << 17
# The part that a slice has of a facet on which it sets no condition.
ANY = -1


def find_slices(
    source: Source, by: Columns, weight: str | None, depth: int, bins: int
) -> tuple[Source, "Lattice"]:
    """The slices, which takes one scan, and the source with the columns that they need."""
    table = Table(source, [by] if isinstance(by, str | pl.Expr) else by)
    names = table.expand("by", by)
    if not names or not all(isinstance(name, str) for name in names.values()):
        raise InputError("by= takes columns of the table, which the slices' conditions can name.")
    require_columns(names, table.schema.names())
    require_size("depth", depth, 100)
    require_size("bins", bins, MOST_BINS)
    subsets = sum(math.comb(len(names), size) for size in range(depth + 1))
    if subsets > MOST_SUBSETS:
        raise InputError(
            f"{len(names)} columns make {subsets:,} combinations of up to {depth}; the limit is "
            f"{MOST_SUBSETS:,}. Lower depth=, or give by= fewer columns."
        )
    source, facets = find_facets(source, list(names), weight, bins)
    return source, Lattice(facets, depth)


@dataclass(frozen=True)
class Lattice:
    """Slices are numbered by their subset of the facets, then their group, then their parts."""

    facets: Sequence[Facet]
    depth: int
    groups: int = 1

    def __post_init__(self) -> None:
        if self.offsets[-1] > MOST_SLICES:
            raise InputError(
                f"These columns make {self.offsets[-1]:,} slices; the limit is {MOST_SLICES:,}. "
                "Lower depth=, or leave the columns with the most values out of by=."
            )

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(facet.column for facet in self.facets)

    @cached_property
    def subsets(self) -> list[Subset]:
        return self._subsets_of(range(len(self.facets)))

    @cached_property
    def offsets(self) -> list[int]:
        """The number of each subset's first slice, and at the end the number of slices."""
        return [0, *accumulate(self.groups * self._size(subset) for subset in self.subsets)]

    def sizes(self, subset: Subset) -> list[int]:
        """How many parts each of these facets has."""
        return [len(self.facets[place].conditions) for place in subset]

    def parts(self, keys: Sequence[Coded]) -> list[Array]:
        """Each row's part of every facet, from keys that begin with the facets' columns."""
        return [facet.parts(key) for facet, key in zip(self.facets, keys, strict=False)]

    def numbers(self, position: int, group: Array, parts: PartsByFacet) -> Array:
        """Each row's slice among those of the subset at this position."""
        subset = self.subsets[position]
        within = pack([group, *(parts[i] for i in subset)], [self.groups, *self.sizes(subset)])
        return within + np.int64(self.offsets[position])

    def positions(self, numbers: Array) -> Array:
        """The position of each slice's subset."""
        return np.searchsorted(self.offsets, numbers, "right") - 1

    def decode(self, numbers: Array) -> tuple[Array, Array]:
        """The group of each of these ascending slices, and a row with its part of every facet."""
        group = np.zeros(len(numbers), np.intp)
        parts = np.full((len(numbers), len(self.facets)), ANY)
        bounds = numbers.searchsorted(self.offsets)
        for position in np.flatnonzero(np.diff(bounds)):
            subset, rows = self.subsets[position], slice(*bounds[position : position + 2])
            sizes = [self.groups, *self.sizes(subset)]
            group[rows], *codes = unpack(numbers[rows] - self.offsets[position], sizes)
            for place, values in zip(subset, codes, strict=True):
                parts[rows, place] = values
        return group, parts

    def conditions(self, numbers: pl.Series) -> pl.Series:
        """The SQL of these slices. Its columns are in alphabetical order, whatever that of `by`."""
        distinct, index = np.unique(numbers.to_numpy(), return_inverse=True)
        facets = sorted(enumerate(self.facets), key=lambda placed: placed[1].name)
        texts = [
            " AND ".join(facet.conditions[parts[i]] for i, facet in facets if parts[i] != ANY)
            for parts in self.decode(distinct)[1].tolist()
        ]
        return pl.Series(numbers.name, [text or "TRUE" for text in texts], pl.String)[index]

    def depths(self, numbers: Array) -> Array:
        return np.asarray(np.array(list(map(len, self.subsets)), np.int64)[self.positions(numbers)])

    def count(
        self,
        group: Array,
        parts: Sequence[Array],
        outcome: Array,
        outcomes: int,
        values: Sequence[Array | None],
    ) -> list[Array]:
        """The pairs of slice and outcome, as slice * outcomes + outcome, and sums of the values.

        The first values are the weights, or None if all are 1. Pairs without weight are left out.

        A pass over the rows for each subset would be slow. So facets with few parts are bundled,
        and one pass fills a cube with an axis for each facet of `depth` bundles. Summing the cube
        along some axes then gives every subset of those facets.
        """
        bundles = self._bundles(min(CUBE_CELLS, len(group) // 4 + 1) / outcomes)
        packed = {b: pack([parts[place] for place in b], self.sizes(b)) for b in bundles}
        first_axes = pack([outcome, group], [outcomes, self.groups])
        uncounted = {subset: position for position, subset in enumerate(self.subsets)}
        found: list[list[Array]] = []
        for chosen in combinations(bundles, min(self.depth, len(bundles))):
            axes = tuple(chain(*chosen))
            shape, cubes = [outcomes, self.groups, *self.sizes(axes)], []
            if (size := math.prod(shape)) <= 4 * CUBE_CELLS:
                codes = [first_axes, *(packed[bundle] for bundle in chosen)]
                cell = pack(codes, [outcomes * self.groups, *map(self._size, chosen)])
                cubes = [{axes: sum_by(cell, value, size).reshape(shape)} for value in values]
            for subset in reversed(self._subsets_of(sorted(axes))):
                if (position := uncounted.pop(subset, None)) is None:
                    continue
                if cubes:
                    kept = tuple(place for place in axes if place in subset)
                    # The axes go in the order of the numbering: group, facets, outcome.
                    order = [1, *(2 + kept.index(place) for place in subset), 0]
                    sums = [_summed(cube, axes, kept).transpose(order).ravel() for cube in cubes]
                    cell = sums[0].nonzero()[0]
                    sums = [dense[cell] for dense in sums]
                else:
                    codes = [group, *(parts[place] for place in subset), outcome]
                    sizes = [self.groups, *self.sizes(subset), outcomes]
                    (cell,), sums = sum_cells([pack(codes, sizes)], [math.prod(sizes)], values)
                found.append([cell + np.int64(self.offsets[position] * outcomes), *sums])
        return list(map(np.concatenate, zip(*found, strict=True)))

    def _size(self, subset: Subset) -> int:
        return math.prod(self.sizes(subset))

    def _subsets_of(self, places: Sequence[int]) -> list[Subset]:
        return list(chain(*(combinations(places, size) for size in range(self.depth + 1))))

    def _bundles(self, cells: float) -> list[Subset]:
        """The facets in bundles, any `depth` of which make a cube of up to so many cells."""
        most_parts = (cells / max(self.groups, 1)) ** (1 / self.depth)
        bundles: list[Subset] = []
        for place in sorted(range(len(self.facets)), key=lambda i: -self._size((i,))):
            fitting = (i for i, b in enumerate(bundles) if self._size((*b, place)) <= most_parts)
            if (chosen := next(fitting, None)) is None:
                bundles.append((place,))
            else:
                bundles[chosen] += (place,)
        return bundles


def _summed(cubes: dict[Subset, Array], axes: Subset, kept: Subset) -> Array:
    """The cube over the kept axes. Early axes are summed first, which NumPy does fastest."""
    if kept not in cubes:
        last = [place for place in axes if place not in kept][-1]
        wider = tuple(place for place in axes if place in kept or place == last)
        # The axes of the outcome and the group come before those of the facets.
        cubes[kept] = _summed(cubes, axes, wider).sum(axis=2 + wider.index(last))
    return cubes[kept]
