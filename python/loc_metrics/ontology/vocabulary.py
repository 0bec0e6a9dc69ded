"""From the names of terms and proteins to the numbers that the graph works on."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import count_cells
from loc_metrics.core.ordering import spread
from loc_metrics.errors import InputError, listed
from loc_metrics.ontology.graph import MOST_TERMS, Graph, peel_layers, term_on_cycle

ONTOLOGY_COLUMNS = ("term", "parent", "namespace", "live_term")
# What shows that one cell holds several terms. The macros use these patterns too.
USUAL_SEPARATOR = r"\s*[,;|]\s*"
TWO_IDS = r"[A-Za-z]:\d+\W+[A-Za-z]+:\d"
log = logging.getLogger("loc_metrics")


@dataclass(frozen=True)
class Index:
    """Distinct ids in sorted order. Ids match by their spelling, whatever their type."""

    ids: pl.Series

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.ids.cast(pl.String))

    def find(self, ids: pl.Series) -> Array:
        """The position of each id, or -1."""
        if isinstance(ids.dtype, pl.Enum) and not ids.has_nulls():
            return np.asarray(self.find(ids.dtype.categories)[ids.to_physical().to_numpy()])
        codes = ids.cast(pl.String).cast(self._enum, strict=False).to_physical()
        return codes.cast(pl.Int32).fill_null(-1).to_numpy()


def index_of(*columns: pl.Series) -> Index:
    if len({column.dtype for column in columns}) > 1 or not columns[0].dtype.is_integer():
        columns = tuple(column.cast(pl.String) for column in columns)
    return Index(pl.concat([column.unique().alias("") for column in columns]).unique().sort())


@dataclass(frozen=True)
class Vocabulary:
    """Id i stands for the terms live[live_start[i] : live_start[i + 1]], if any.

    `id_namespace` covers retired ids too, and ends with a 0 for the ids that `find` misses.
    """

    graph: Graph
    ids: Index
    live_start: Array
    live: Array
    id_of_term: Array
    namespaces: pl.Series
    id_namespace: Array

    def names(self, term: Array) -> pl.Series:
        return self.ids.ids.gather(self.id_of_term[term])

    def resolve(self, terms: pl.Series) -> tuple[Array, Array, set[str]]:
        """Pairs of a row and its live term, and the ids that have none."""
        position = self.ids.find(terms)
        lengths = np.append(np.diff(self.live_start), [0])[position]
        if (lengths == 1).all():
            return np.arange(len(terms)), self.live[self.live_start[position]], set()
        unknown = set(terms.filter(lengths == 0).unique().cast(pl.String))
        self.refuse_joined(pl.Series(list(unknown), dtype=pl.String))
        rows = np.repeat(np.arange(len(terms)), lengths)
        return rows, self.live[spread(self.live_start[position], lengths)], unknown

    def refuse_joined(self, terms: pl.Series) -> None:
        """Several terms in one cell would be dropped as one unknown term, or never be matched."""
        terms = terms.filter(terms.str.contains(f"{USUAL_SEPARATOR}|{TWO_IDS}"))
        pieces = terms.str.replace_all(USUAL_SEPARATOR, ",").str.split(",")
        is_known = pl.element().is_in(self.ids.ids.cast(pl.String).implode()) | (pl.element() == "")
        is_joined = terms.str.contains(TWO_IDS) | pieces.list.eval(is_known).list.all()
        if is_joined.any():
            raise InputError(
                f"The term {terms.filter(is_joined).min()!r} looks like several. Name the "
                "characters between them with separators=."
            )

    def require_match(self, terms: pl.Series, what: str) -> None:
        if len(self.resolve(terms.unique())[0]) == 0:
            raise InputError(
                f"No term of the {what} is in the ontology. The {what} has "
                f"{listed(terms.unique().sort(), 3)}, and the ontology {listed(self.ids.ids, 3)}."
            )


def flat_vocabulary(*terms: pl.Series) -> Vocabulary:
    ids = index_of(*terms)
    size, none = _checked_size(ids), np.empty(0, np.intp)
    graph = Graph(
        np.zeros(size, np.int32), 1, np.zeros(size, bool), np.array([0, size]), none, none
    )
    each = np.arange(size + 1, dtype=np.int32)
    spaces = pl.Series([None], dtype=pl.String)
    flat = Vocabulary(graph, ids, each, each[:-1], each[:-1], spaces, np.zeros(size + 1, np.int32))
    flat.refuse_joined(ids.ids.cast(pl.String))
    return flat


def build_vocabulary(ontology: pl.DataFrame) -> Vocabulary:
    ontology = ontology.select(pl.col(ONTOLOGY_COLUMNS).cast(pl.String)).drop_nulls("term")
    ids = index_of(ontology["term"])
    size = _checked_size(ids)
    term, parent, live = (ids.find(ontology[name]) for name in ("term", "parent", "live_term"))
    # A term that takes part in an edge is live, even if the table does not say so.
    is_linked = np.zeros(size + 1, bool)
    is_linked[parent] = is_linked[term[parent >= 0]] = True
    live = np.where(ontology["live_term"].is_null().to_numpy() & is_linked[term], term, live)
    is_live = np.zeros(size + 1, bool)
    is_live[term[live == term]] = True
    spaces = ontology["namespace"].unique().sort(nulls_last=True)
    namespace = np.zeros(size + 1, np.int32)
    namespace[term] = Index(spaces.drop_nulls()).find(ontology["namespace"]) % max(len(spaces), 1)
    is_edge = is_live[term] & is_live[parent] & (namespace[term] == namespace[parent])
    (child, above), _ = count_cells([term[is_edge], parent[is_edge]], [size, size])

    layers = peel_layers(size, child, above)
    if sum(map(len, layers)) < size:
        is_left = np.ones(size, bool)
        for layer in layers:
            is_left[layer] = False
        culprit = ids.ids[term_on_cycle(is_left, child, above)]
        raise InputError(f"The ontology has a cycle through {culprit!r}. Remove one of its edges.")
    layers = [layer[is_live[layer]] for layer in layers]
    id_of_term = np.concatenate([np.empty(0, np.intp), *layers])
    number = np.zeros(size, np.int32)
    number[id_of_term] = np.arange(len(id_of_term))
    (graph_parent, graph_child), _ = count_cells([number[above], number[child]], [size, size])
    is_root = np.bincount(graph_child, minlength=len(id_of_term)) == 0
    bounds = np.cumsum([0, *map(len, layers)])
    graph = Graph(namespace[id_of_term], len(spaces), is_root, bounds, graph_child, graph_parent)
    leads = is_live[live]
    (alias, target), _ = count_cells([term[leads], number[live[leads]]], [size, size])
    live_start = alias.searchsorted(np.arange(size + 1))
    return Vocabulary(graph, ids, live_start, target, id_of_term, spaces, namespace)


def report(name: str, unknown: Collection[str], outside: Collection[object] = ()) -> None:
    for what, ids in (
        ("terms that the ontology lacks", unknown),
        ("proteins outside the benchmark", outside),
    ):
        if ids:
            examples = listed(sorted(map(str, ids)), 3)
            log.info("%s: left out %s %s: %s", name, f"{len(ids):,}", what, examples)


def _checked_size(ids: Index) -> int:
    if len(ids.ids) >= MOST_TERMS:
        raise InputError(f"There are {len(ids.ids):,} terms; the limit is {MOST_TERMS - 1:,}.")
    return len(ids.ids)
