"""The truth that predictions are held to, and each protein's counts down its own scores.

Group columns of the truth, such as the species, split it into parts. These words are used here
and in the modules that build on this one:

- A target is a protein in one part. A protein that is in two parts is scored in each.
- A unit is a target in one namespace: what gets a precision and a recall.
- A segment is a part in one namespace: the units that are averaged together.
- A step is a unit's predicted terms that share a rank, and so pass the same thresholds.

So 10 mouse and 20 human proteins, in three namespaces, are 2 parts, 30 targets, 90 units and 6
segments. Units and segments are numbered with the namespace running fastest.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.ordering import run_starts, running_sums
from loc_metrics.core.series import column
from loc_metrics.core.threads import Result, run_tasks
from loc_metrics.errors import InputError, listed
from loc_metrics.ontology.arguments import Ids
from loc_metrics.ontology.graph import BLOCK_PROTEINS, Annotations, Graph
from loc_metrics.ontology.inputs import load_ids
from loc_metrics.ontology.vocabulary import Index, Vocabulary, index_of

Keys: TypeAlias = Sequence[Array | pl.Series]


@dataclass(frozen=True)
class Targets:
    """Sorted by part and protein. `keys` has a row for each part, or no columns."""

    proteins: Index
    protein: Array
    part: Array
    keys: pl.DataFrame

    @property
    def parts(self) -> int:
        return max(self.keys.height, 1)

    def find(self, table: pl.DataFrame, protein: Array, rows: Array) -> tuple[Array, Array]:
        """Pairs of a place in `rows` and a target that agree in the protein and the shared keys.

        `protein` is the number of each of the table's proteins, or -1.
        """
        protein = protein[rows]
        if not self.keys.width:
            found = np.flatnonzero(protein >= 0)
            return found, protein[found]
        shared = self.shared_with(table)
        keys: Keys = [self.protein, *(self.keys[name].gather(self.part) for name in shared)]
        return _matches([protein, *(table[name].gather(rows) for name in shared)], keys)

    def annotations(
        self, table: pl.DataFrame, vocabulary: Vocabulary
    ) -> tuple[Annotations, set[str]]:
        """The targets' annotations in a table, and the ids that the ontology lacks."""
        rows, term, unknown = vocabulary.resolve(table["term"])
        found, target = self.find(table, self.proteins.find(table["protein"]), rows)
        return Annotations(target, term[found], np.zeros(len(found), np.int32)), unknown

    def listed(self, keys: Array, proteins: pl.DataFrame | None, vocabulary: Vocabulary) -> Array:
        """The pair keys whose protein is on the list of the term's namespace, if each has one."""
        if proteins is None or "namespace" not in proteins.columns:
            return keys
        graph, given = vocabulary.graph, proteins["namespace"].cast(pl.String)
        if unknown := set(given.unique()) - set(vocabulary.namespaces):
            raise InputError(
                f"proteins= has the namespace {min(unknown, key=str)!r}, but the ontology has "
                f"{listed(vocabulary.namespaces)}. Spell it alike, or drop that column."
            )
        rows, namespace = _matches([given], [vocabulary.namespaces])
        # The last row takes the proteins that the truth lacks, whose number is -1.
        is_listed = np.zeros((len(self.proteins.ids) + 1, graph.namespaces), bool)
        is_listed[self.proteins.find(proteins["protein"])[rows], namespace] = True
        target, term = np.divmod(keys, graph.terms)
        return np.asarray(keys[is_listed[self.protein[target], graph.namespace[term]]])

    def find_parts(self, table: pl.DataFrame) -> tuple[Array, Array]:
        """Pairs of a row and a part that agree in the keys that both have."""
        shared = self.shared_with(table)
        keys: Keys = [np.zeros(self.parts), *(self.keys[name] for name in shared)]
        return _matches([np.zeros(table.height), *(table[name] for name in shared)], keys)

    def shared_with(self, table: pl.DataFrame) -> list[str]:
        return [name for name in self.keys.columns if name in table.columns]


def targets_of(
    truth: pl.DataFrame, split_by: Sequence[str] = (), proteins: Index | None = None
) -> Targets:
    proteins = proteins or index_of(truth["protein"])
    size = len(proteins.ids)
    if not split_by:
        return Targets(proteins, np.arange(size), np.zeros(size, np.int32), pl.DataFrame())
    columns = [column(name) for name in split_by]
    keys = truth.select(columns).unique().sort(columns, nulls_last=True)
    rows, part = _matches([truth[name] for name in split_by], list(keys))
    protein = proteins.find(truth["protein"])[rows]
    (part, protein), _ = find_cells([part, protein], [keys.height, size])
    return Targets(proteins, protein.astype(np.int32), part.astype(np.int32), keys)


def cut_to(table: pl.DataFrame, proteins: pl.DataFrame | None, what: str) -> pl.DataFrame:
    """The rows of these proteins, which must have some."""
    if proteins is None:
        return table
    wanted = proteins["protein"]
    require_shared_protein(wanted, "proteins=", table, what)
    return table.filter(index_of(wanted).find(table["protein"]) >= 0)


def require_shared_protein(
    ids: pl.Series, owner: str, table: pl.DataFrame, what: str, mend: str = ""
) -> None:
    given, others = index_of(ids), index_of(table["protein"])
    if (others.find(given.ids) < 0).all():
        raise InputError(
            f"No protein of {owner} is in {what}: they have {listed(given.ids, 2)}, and "
            f"{listed(others.ids, 2)}. Check that the ids are spelt alike{mend}."
        )


def load_proteins(proteins: Ids | None) -> pl.DataFrame | None:
    return None if proteins is None else load_ids(proteins, "protein").drop_nulls("protein")


def _matches(left: Keys, right: Keys) -> tuple[Array, Array]:
    """The pairs of rows that agree. Users' values match by their spelling, as ids do."""
    on = [str(position) for position in range(len(left))]

    def numbered(columns: Keys, index: str) -> pl.DataFrame:
        texts = (c.cast(pl.String) if isinstance(c, pl.Series) else c for c in columns)
        return pl.DataFrame(dict(zip(on, texts, strict=True))).with_row_index(index)

    pairs = numbered(left, "left").join(numbered(right, "right"), on=on, nulls_equal=True)
    return pairs["left"].cast(pl.Int64).to_numpy(), pairs["right"].cast(pl.Int32).to_numpy()


@dataclass(frozen=True)
class UnitSteps:
    """Steps by unit and falling rank.

    `gains` has the `tp` and `fp` that each adds. If terms are weighed, it also has their
    information, as `found` and `misinformation`.
    """

    unit: Array
    rank: Array
    gains: dict[str, Array]

    @cached_property
    def firsts(self) -> Array:
        return run_starts(self.unit)

    def so_far(self, name: str) -> Array:
        return running_sums(self.gains[name], self.firsts)


@dataclass(frozen=True)
class Benchmark:
    """The truth in NumPy arrays, so that it can be sent to a worker.

    `part` is that of each target. `truth` and `ignored` are pairs of a target and a term, as
    `Graph.pair_keys` gives them. `is_scored` and `information` are by term.
    """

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

    @cached_property
    def unit_totals(self) -> dict[str, Array]:
        """What each unit adds to the totals of its segment."""
        return {
            "n": np.ones(self.units, np.int64),
            "known": self.known,
            "known_information": self.known_information,
            "with_information": (self.known_information > 0).astype(np.int64),
        }

    @cached_property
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

    def by_segment(
        self, *tables: dict[str, Array]
    ) -> Iterator[tuple[Array, list[dict[str, Array]]]]:
        """Each scored segment's units and rows. The tables' `unit` becomes a place among those."""

        def split(unit: Array) -> list[Array]:
            order = np.argsort(self.segment[unit], kind="stable")
            return np.split(order, self.segment[unit[order]].searchsorted(self.scored_segments[1:]))

        members, place = self.members[1], np.zeros(self.units, np.int32)
        for inside, *rows in zip(split(members), *(split(t["unit"]) for t in tables), strict=True):
            place[members[inside]] = np.arange(len(inside))
            taken = [{k: v[r] for k, v in t.items()} for t, r in zip(tables, rows, strict=True)]
            yield members[inside], [table | {"unit": place[table["unit"]]} for table in taken]

    def map_propagated(
        self, predictions: Annotations, reduce: Callable[[Annotations], Result]
    ) -> Iterator[Result]:
        """Give the predictions their ancestors a block at a time, and reduce each block."""
        return run_tasks(lambda b: reduce(self.graph.propagate(b, self.fill)), predictions.blocks())

    def unit_counts(self, predictions: Annotations, lowest_rank: Array) -> dict[str, Array]:
        """Every unit's counts of the predictions that reach the lowest rank of its segment."""
        sums = {name: np.zeros(self.units, np.int64) for name in ("tp", "fp")}
        for name in ("found", "misinformation"):
            sums[name] = np.full(self.units, np.nan if self.information is None else 0.0)
        if not self.fill:
            predictions = predictions.take(predictions.rank >= lowest_rank.min())
        for steps in self.map_propagated(predictions, self.steps):
            passes = steps.rank >= lowest_rank[self.segment[steps.unit]]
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

    def steps(self, full: Annotations) -> UnitSteps:
        """The steps of a propagated block, for the units that are scored."""
        first = int(full.protein.min()) if len(full.protein) else 0
        span = int(full.protein.max(initial=0)) - first + 1
        spaces, top = self.graph.namespaces, int(full.rank.max(initial=0))
        unit = (full.protein - first) * spaces + self.graph.namespace.take(full.term)
        (step_unit, below_top), step = find_cells([unit, top - full.rank], [span * spaces, top + 1])
        size, (true, ignored) = len(step_unit), self.judge(full)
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
        kept = np.flatnonzero(self.is_member[step_unit] & (gains["tp"] + gains["fp"] > 0))
        return UnitSteps(
            step_unit[kept], top - below_top[kept], {k: v[kept] for k, v in gains.items()}
        )
