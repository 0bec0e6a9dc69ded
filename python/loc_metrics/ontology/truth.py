"""The truth that predictions are held to, and each protein's counts down its own scores.

A unit is a target in one namespace, and a segment is a part of the truth in one namespace: the
units that are averaged together. All here is NumPy, so that it can be sent to a worker.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.ordering import run_starts, running_sums
from loc_metrics.core.threads import Result, run_tasks
from loc_metrics.ontology.graph import BLOCK_PROTEINS, Annotations, Graph


@dataclass(frozen=True)
class UnitSteps:
    """By unit and falling level, what each level adds: tp, fp, and their information."""

    unit: Array
    level: Array
    gains: dict[str, Array]

    @cached_property
    def firsts(self) -> Array:
        return run_starts(self.unit)

    def so_far(self, name: str) -> Array:
        return running_sums(self.gains[name], self.firsts)


@dataclass(frozen=True)
class Benchmark:
    """`truth` and `ignored` are sorted pair keys. Unit u is target u // namespaces."""

    graph: Graph
    part: Array
    truth: Array
    ignored: Array
    is_scored: Array
    information: Array | None
    fill: bool = False
    fixed_members: Array | None = None

    @property
    def units(self) -> int:
        return len(self.part) * self.graph.namespaces

    @property
    def segments(self) -> int:
        return (int(self.part.max(initial=0)) + 1) * self.graph.namespaces

    @cached_property
    def segment(self) -> Array:
        spaces = self.graph.namespaces
        return np.ravel(np.add.outer(self.part * spaces, np.arange(spaces, dtype=np.int32)))

    def unit_of(self, target: Array, term: Array) -> Array:
        return np.asarray(target * self.graph.namespaces + self.graph.namespace[term])

    def unit_sums(self, keys: Array, weighed: bool = False) -> Array:
        """For each unit, how many of these pairs it has, or their information."""
        protein, term = np.divmod(keys, self.graph.terms)
        unit = self.unit_of(protein, term)
        if not weighed:
            return np.bincount(unit, minlength=self.units)
        if self.information is None:
            return np.full(self.units, np.nan)
        return sum_by(unit, self.information[term], self.units)

    @cached_property
    def known(self) -> Array:
        return self.unit_sums(self.truth)

    @cached_property
    def known_information(self) -> Array:
        return self.unit_sums(self.truth, weighed=True)

    @property
    def is_member(self) -> Array:
        """The units that are scored: those with a true term, unless another release fixed them."""
        return self.known > 0 if self.fixed_members is None else self.fixed_members

    @cached_property
    def members(self) -> tuple[Array, Array]:
        """The segment and number of the units that are scored, by segment."""
        units = np.flatnonzero(self.is_member)
        units = units[np.argsort(self.segment[units], kind="stable")]
        return self.segment[units], units

    @cached_property
    def scored_segments(self) -> Array:
        return np.unique(self.members[0])

    @cached_property
    def part_starts(self) -> Array:
        """Where each part begins among the scored segments."""
        return run_starts(self.scored_segments // self.graph.namespaces)

    def map_steps(
        self, predictions: Annotations, reduce: Callable[[UnitSteps], Result]
    ) -> Iterator[Result]:
        is_member = self.is_member
        return run_tasks(lambda block: reduce(self._steps(block, is_member)), predictions.blocks())

    def unit_counts(self, predictions: Annotations, lowest_level: Array) -> dict[str, Array]:
        """Every unit's counts at its segment's level."""
        sums = {name: np.zeros(self.units, np.int64) for name in ("tp", "fp")}
        for name in ("found", "misinformation"):
            sums[name] = np.full(self.units, np.nan if self.information is None else 0.0)
        if not self.fill:
            predictions = predictions.take(predictions.level >= lowest_level.min())
        for steps in self.map_steps(predictions, lambda steps: steps):
            passes = steps.level >= lowest_level[self.segment[steps.unit]]
            for name, gains in steps.gains.items():
                np.add.at(sums[name], steps.unit[passes], gains[passes])
        return sums

    def judge(self, full: Annotations) -> tuple[Array, Array]:
        """Of a propagated block, the rows that are true, and those that are ignored."""
        first = int(full.protein.min()) if len(full.protein) else 0
        stop = int(full.protein.max(initial=0)) + 1
        position = full.term.astype(np.int64) * BLOCK_PROTEINS + (full.protein - first)

        def rows_in(keys: Array) -> Array:
            bounds = keys.searchsorted(np.array([first, stop]) * self.graph.terms)
            protein, term = np.divmod(keys[bounds[0] : bounds[1]], self.graph.terms)
            wanted = np.sort(term * BLOCK_PROTEINS + protein - first)
            rows = position.searchsorted(wanted)
            inside = rows < len(position)
            return np.asarray(rows[inside][position[rows[inside]] == wanted[inside]])

        return rows_in(self.truth), rows_in(self.ignored)

    def _steps(self, block: Annotations, is_member: Array) -> UnitSteps:
        full = self.graph.propagate(block, self.fill)
        first = int(block.protein[0]) if len(block.protein) else 0
        span = int(block.protein.max(initial=0)) - first + 1
        spaces, top = self.graph.namespaces, int(block.level.max(initial=0))
        unit = (full.protein - first) * spaces + self.graph.namespace.take(full.term)
        (step_unit, depth), step = find_cells([unit, top - full.level], [span * spaces, top + 1])
        size, (true, ignored) = len(depth), self.judge(full)
        true_step = step[true]
        # Rows that are not false positives go to a step past the last.
        step[true] = step[ignored] = size
        step[np.flatnonzero(~self.is_scored.take(full.term))] = size
        gains = {
            "tp": np.bincount(true_step, minlength=size),
            "fp": np.bincount(step, minlength=size)[:size],
        }
        if self.information is not None:
            weights = self.information.take(full.term)
            gains["found"] = sum_by(true_step, weights[true], size)
            gains["misinformation"] = sum_by(step, weights, size + 1)[:size]
        step_unit = step_unit + first * spaces
        kept = np.flatnonzero(is_member[step_unit] & (gains["tp"] + gains["fp"] > 0))
        return UnitSteps(step_unit[kept], top - depth[kept], {k: v[kept] for k, v in gains.items()})
