"""The proteins of a truth, by number. Group columns split a truth into parts, and a target is a
protein in one part: one that is in two parts is scored in each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells
from loc_metrics.core.series import column
from loc_metrics.errors import InputError, listed
from loc_metrics.ontology.arguments import Ids
from loc_metrics.ontology.graph import Annotations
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
        own: Keys = [self.protein, *(self.keys[name].gather(self.part) for name in shared)]
        return _matches([protein, *(table[name].gather(rows) for name in shared)], own)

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
        own: Keys = [np.zeros(self.parts), *(self.keys[name] for name in shared)]
        return _matches([np.zeros(table.height), *(table[name] for name in shared)], own)

    def shared_with(self, table: pl.DataFrame) -> list[str]:
        return [name for name in self.keys.columns if name in table.columns]

    def key_columns(self, part: Array) -> list[pl.Series]:
        return [key.gather(part) for key in self.keys]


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
    own, others = index_of(ids), index_of(table["protein"])
    if (others.find(own.ids) < 0).all():
        raise InputError(
            f"No protein of {owner} is in {what}: they have {listed(own.ids, 2)}, and "
            f"{listed(others.ids, 2)}. Check that the ids are spelt alike{mend}."
        )


def load_proteins(proteins: Ids | None) -> pl.DataFrame | None:
    return None if proteins is None else load_ids(proteins, "protein").drop_nulls("protein")


def _matches(left: Keys, right: Keys) -> tuple[Array, Array]:
    """The pairs of rows that agree. Users' values match by their spelling, as ids do."""
    on = [str(position) for position in range(len(left))]

    def numbered(columns: Keys, index: str) -> pl.DataFrame:
        spelt = (c.cast(pl.String) if isinstance(c, pl.Series) else c for c in columns)
        return pl.DataFrame(dict(zip(on, spelt, strict=True))).with_row_index(index)

    pairs = numbered(left, "left").join(numbered(right, "right"), on=on, nulls_equal=True)
    return pairs["left"].cast(pl.Int64).to_numpy(), pairs["right"].cast(pl.Int32).to_numpy()
