"""What the organisers of a challenge make: the benchmark, and the Naive baseline."""

from functools import partial

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import Columns
from loc_metrics.core.ordering import sort_rows
from loc_metrics.core.rates import ratio
from loc_metrics.core.threads import run_tasks
from loc_metrics.errors import InputError
from loc_metrics.measures.declaration import measure
from loc_metrics.ontology.arguments import ARGUMENTS, Ids
from loc_metrics.ontology.benchmark import cut_to, load_proteins, require_shared_protein, targets_of
from loc_metrics.ontology.evaluation import GAINED_COLUMNS, table_of, without
from loc_metrics.ontology.graph import Annotations, Graph
from loc_metrics.ontology.inputs import (
    load_annotations,
    load_ids,
    load_vocabulary,
    over_annotations,
    read_layout,
)
from loc_metrics.ontology.propagation import numbered
from loc_metrics.ontology.results import outline_of
from loc_metrics.ontology.vocabulary import index_of, report
from loc_metrics.sources import Data, Frame

NAIVE_COLUMNS = ("protein", "term", "score")
KNOWLEDGE = ("limited", "no", "partial")
MOST_NAIVE_ROWS = 100_000_000


@measure(keys=GAINED_COLUMNS, arguments=ARGUMENTS)
def cafa_benchmark(
    old: Data,
    new: Data,
    ontology: Data | None,
    *,
    proteins: Ids | None = None,
    separators: str | None = None,
    positions: Ids | None = None,
) -> Frame:
    """The terms that proteins gained between two releases, ancestors included.

    `knowledge` is "no" if the protein had no term at all, "limited" if it had none in this
    namespace, and else "partial". Retired ids become their live terms first, so a term that was
    only renamed or merged is not gained. Score against the result with `known=old`.

    >>> old = pl.DataFrame({"protein": ["P"], "term": ["A"]})
    >>> new = pl.DataFrame({"protein": ["P", "P", "Q"], "term": ["A", "B", "A"]})
    >>> cafa_benchmark(old, new, None).drop("namespace").rows()
    [('no', 'Q', 'A'), ('partial', 'P', 'B')]
    """
    layout = read_layout(separators, positions)

    def compute(earlier: pl.DataFrame) -> pl.DataFrame:
        later, chosen = load_annotations(new, layout), load_proteins(proteins)
        require_shared_protein(earlier["protein"], "the old release", later, "the new one")
        vocabulary = load_vocabulary(ontology, lambda: [earlier["term"], later["term"]])
        graph, targets = vocabulary.graph, targets_of(cut_to(later, chosen, "the new release"))

        def pairs(table: pl.DataFrame, name: str) -> Array:
            vocabulary.require_match(table["term"], name)
            annotations, unknown = targets.annotations(table, vocabulary)
            report(f"the {name}", unknown)
            return graph.pair_keys(annotations)

        before = pairs(earlier, "old release")
        had = np.zeros((len(targets.protein), graph.namespaces), bool)
        had[before // graph.terms, graph.namespace[before % graph.terms]] = True
        gained = targets.listed(without(pairs(later, "new release"), before), chosen, vocabulary)
        protein, term = np.divmod(gained, graph.terms)
        elsewhere = np.where(had.any(axis=1), KNOWLEDGE.index("limited"), KNOWLEDGE.index("no"))
        had_before = np.where(had, KNOWLEDGE.index("partial"), elsewhere[:, None])
        space = graph.namespace[term]
        knowledge, space, protein, name = sort_rows(
            had_before[protein, space], space, protein, vocabulary.id_of_term[term]
        )
        columns = {
            "knowledge": pl.Series(KNOWLEDGE).gather(knowledge),
            "namespace": vocabulary.namespaces.gather(space),
            "protein": targets.proteins.ids.gather(protein),
            "term": vocabulary.ids.ids.gather(name),
        }
        return table_of(GAINED_COLUMNS, columns)

    def outline(keys: pl.DataFrame) -> pl.DataFrame:
        flat = {} if ontology is not None else {"term": new}
        return outline_of(GAINED_COLUMNS, layout, protein=new, **flat)(keys)

    return over_annotations(old, layout, compute, outline)


@measure(keys=["protein", "term"], arguments=ARGUMENTS)
def naive_predictions(
    annotations: Data,
    proteins: Ids,
    ontology: Data | None,
    *,
    min_score: float = 0,
    separators: str | None = None,
    positions: Ids | None = None,
) -> Frame:
    """CAFA's Naive baseline: the same score for every protein, from how common each term is.

    A term's score is the number of proteins of `annotations` that have it or a term below it, over
    the largest such number in its namespace. Terms that no protein has are left out.

    Args:
        proteins: The proteins to predict for: a list, a table with a `protein` column, or a file
            of ids.
        min_score: Leave out the terms that score less. Up to the lowest threshold, this changes no
            point of a curve, and makes the result far shorter.

    >>> annotations = pl.DataFrame({"protein": ["P", "Q", "Q"], "term": ["A", "A", "B"]})
    >>> naive_predictions(annotations, ["X"], None).rows()
    [('X', 'A', 1.0), ('X', 'B', 0.5)]
    """
    if not 0 <= min_score <= 1:
        raise InputError(f"min_score= must be between 0 and 1, not {min_score}.")
    ids = index_of(load_ids(proteins, "protein")["protein"].drop_nulls()).ids
    layout = read_layout(separators, positions)

    def compute(table: pl.DataFrame) -> pl.DataFrame:
        vocabulary, pairs = numbered(table, ontology)
        graph = vocabulary.graph
        count = np.sum(list(run_tasks(partial(_having, graph), pairs.blocks())), axis=0)
        largest = np.zeros(graph.namespaces, np.int64)
        np.maximum.at(largest, graph.namespace, count)
        score = ratio(count, largest[graph.namespace])
        kept = np.flatnonzero((count > 0) & (score >= min_score))
        if len(kept) * len(ids) > MOST_NAIVE_ROWS:
            raise InputError(
                f"{len(kept):,} terms for each of {len(ids):,} proteins pass the limit of "
                f"{MOST_NAIVE_ROWS:,} rows. Set min_score= to 0.01, or pass "
                "only the benchmark's proteins."
            )
        columns: Columns = {"term": vocabulary.names(kept), "score": score[kept]}
        terms = table_of(NAIVE_COLUMNS[1:], columns).sort("term")
        return ids.to_frame("protein").join(terms, how="cross", maintain_order="left_right")

    flat = annotations if ontology is None else None
    outline = outline_of(
        NAIVE_COLUMNS, layout, protein=pl.DataFrame({"protein": ids, "term": ids}), term=flat
    )
    return over_annotations(annotations, layout, compute, outline)


def _having(graph: Graph, block: Annotations) -> Array:
    return np.bincount(graph.propagate(block).term, minlength=graph.terms)
