"""Every slice of up to some columns under a number, and counting them all at once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations
from typing import TypeAlias

import numpy as np

from loc_metrics.analysis.slicing.facets import Facet
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import pack, sum_by, sum_cells, unpack
from loc_metrics.errors import InputError, require_size

Subset: TypeAlias = tuple[int, ...]

MOST_SLICES = 20_000_000
MOST_SUBSETS = 20_000
CUBE_CELLS = 1 << 17


def require_subsets(columns: int, depth: int) -> None:
    require_size("depth", depth, 100)
    subsets = sum(math.comb(columns, size) for size in range(depth + 1))
    if subsets > MOST_SUBSETS:
        raise InputError(
            f"{columns} columns make {subsets:,} combinations of up to {depth}; the limit is "
            f"{MOST_SUBSETS:,}. Lower depth=, or give by= fewer columns."
        )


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

    @cached_property
    def subsets(self) -> list[Subset]:
        columns = range(len(self.facets))
        return [own for size in range(self.depth + 1) for own in combinations(columns, size)]

    @cached_property
    def offsets(self) -> list[int]:
        return [0, *accumulate(math.prod(self.sizes(subset)) for subset in self.subsets)]

    def sizes(self, subset: Subset) -> list[int]:
        return [self.groups, *(len(self.facets[place].conditions) for place in subset)]

    def decode(self, numbers: Array) -> tuple[Array, Array]:
        """Each slice's group, and its part of every facet, or -1 where it takes all."""
        group, parts = (
            np.zeros(len(numbers), np.intp),
            np.full((len(numbers), len(self.facets)), -1),
        )
        position = np.searchsorted(self.offsets, numbers, "right") - 1
        order = position.argsort(kind="stable")
        found, starts = np.unique(position[order], return_index=True)
        for own, rows in zip(found, np.split(order, starts[1:]), strict=False):
            subset = self.subsets[own]
            group[rows], *codes = unpack(numbers[rows] - self.offsets[own], self.sizes(subset))
            for place, values in zip(subset, codes, strict=True):
                parts[rows, place] = values
        return group, parts

    def condition(self, parts: Sequence[int]) -> str:
        chosen = zip(self.facets, parts, strict=True)
        return " AND ".join(own.conditions[part] for own, part in chosen if part >= 0) or "TRUE"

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
        Facets are joined into a few wider words. Each combination of words is one cube to count,
        which is then summed down to its subsets of facets.
        """
        words = self._words(min(CUBE_CELLS, len(group) // 4 + 1) / outcomes)
        packed = [pack([parts[i] for i in word], self.sizes(word)[1:]) for word in words]
        lead = pack([outcome, group], [outcomes, self.groups])
        left = {subset: position for position, subset in enumerate(self.subsets)}
        found: list[list[Array]] = []
        for chosen in combinations(range(len(words)), min(self.depth, len(words))):
            axes = tuple(place for own in chosen for place in words[own])
            shape, cubes = [outcomes, *self.sizes(axes)], []
            if (size := math.prod(shape)) <= 4 * CUBE_CELLS:
                widths = [math.prod(self.sizes(words[own])[1:]) for own in chosen]
                codes = [lead, *(packed[own] for own in chosen)]
                cell = pack(codes, [outcomes * self.groups, *widths])
                cubes = [{axes: sum_by(cell, own, size).reshape(shape)} for own in values]
            for subset in self._within(axes):
                if (position := left.pop(subset, None)) is None:
                    continue
                if cubes:
                    kept = tuple(place for place in axes if place in subset)
                    order = [1, *(2 + kept.index(place) for place in subset), 0]
                    sums = [_summed(cube, axes, kept).transpose(order).ravel() for cube in cubes]
                    cell = sums[0].nonzero()[0]
                    sums = [own[cell] for own in sums]
                else:
                    codes = [group, *(parts[place] for place in subset), outcome]
                    sizes = [*self.sizes(subset), outcomes]
                    (cell,), sums = sum_cells([pack(codes, sizes)], [math.prod(sizes)], values)
                found.append([cell + np.int64(self.offsets[position] * outcomes), *sums])
        return list(map(np.concatenate, zip(*found, strict=True)))

    def _within(self, axes: Subset) -> Iterator[Subset]:
        for size in range(self.depth, -1, -1):
            yield from combinations(sorted(axes), size)

    def _words(self, cells: float) -> list[Subset]:
        widest = (cells / max(self.groups, 1)) ** (1 / self.depth)
        words: list[Subset] = []
        for place in sorted(range(len(self.facets)), key=lambda own: -self.sizes((own,))[1]):
            fitting = (
                i for i, w in enumerate(words) if math.prod(self.sizes((*w, place))[1:]) <= widest
            )
            if (chosen := next(fitting, None)) is None:
                words.append((place,))
            else:
                words[chosen] += (place,)
        return words


def _summed(cubes: dict[Subset, Array], axes: Subset, kept: Subset) -> Array:
    """The cube over the kept axes. Early axes are summed first, which NumPy does fastest."""
    if kept not in cubes:
        last = [place for place in axes if place not in kept][-1]
        wider = tuple(place for place in axes if place in kept or place == last)
        cubes[kept] = _summed(cubes, axes, wider).sum(axis=2 + wider.index(last))
    return cubes[kept]
