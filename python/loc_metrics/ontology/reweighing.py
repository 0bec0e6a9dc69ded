"""Measures as functions of the proteins' weights, which may be fractions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.study import Evaluate
from loc_metrics.ontology.truth import Benchmark


@dataclass(frozen=True)
class Weighable:
    """`evaluate` takes the weights of `targets`, then of the imagined proteins: see `Sample`."""

    targets: Array
    imagined: int
    rows: Array
    width: int
    evaluate: Evaluate


def by_segment(
    benchmark: Benchmark, tables: list[list[Array]]
) -> Iterator[tuple[Array, list[list[Array]]]]:
    """Each segment's units and rows. A table's first column, of units, becomes places in those."""
    segments = benchmark.scored_segments

    def split(unit: Array) -> list[Array]:
        order = np.argsort(benchmark.segment[unit], kind="stable")
        return np.split(order, benchmark.segment[unit[order]].searchsorted(segments[1:]))

    members, place = benchmark.members[1], np.zeros(benchmark.units, np.int32)
    for own, *rows in zip(split(members), *(split(table[0]) for table in tables), strict=True):
        place[members[own]] = np.arange(len(own))
        parts = zip(rows, tables, strict=True)
        yield members[own], [[place[unit[r]], *(c[r] for c in rest)] for r, (unit, *rest) in parts]
