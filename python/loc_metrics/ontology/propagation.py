"""Adding ancestors to annotations, and the information that each term adds to its parents."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import Columns
from loc_metrics.core.ordering import run_starts, sort_rows
from loc_metrics.core.threads import run_tasks
from loc_metrics.errors import InputError, require_choice
from loc_metrics.measures.declaration import measure
from loc_metrics.ontology.arguments import ARGUMENTS, Ids, Propagation
from loc_metrics.ontology.benchmark import targets_of
from loc_metrics.ontology.evaluation import score_values, table_of
from loc_metrics.ontology.graph import Annotations, Graph
from loc_metrics.ontology.inputs import (
    field_files,
    load_annotations,
    load_vocabulary,
    over_annotations,
    read_layout,
)
from loc_metrics.ontology.layouts import PAIR
from loc_metrics.ontology.results import outline_of
from loc_metrics.ontology.submissions import Submission, holds_scores, over_submissions
from loc_metrics.ontology.vocabulary import Vocabulary, index_of, report
from loc_metrics.sources import Data, Frame, open_source


@measure(keys=["protein", "term"], arguments=ARGUMENTS)
def propagate(
    annotations: Data,
    ontology: Data | None,
    *,
    group_by: str | Sequence[str] = (),
    propagation: Propagation = "max",
    separators: str | None = None,
    positions: Ids | None = None,
) -> Frame:
    """Give each annotation its ancestors, roots included.

    If there is a `score` column, an ancestor takes the highest score below it. With
    `propagation="fill"`, a term that has a score keeps it, and one with none, or with 0, takes the
    highest of its direct children. Retired ids become their live terms, and unknown ones are
    dropped.

    >>> ontology = pl.DataFrame(
    ...     {"term": ["A", "B"], "parent": [None, "A"], "namespace": "n", "live_term": ["A", "B"]}
    ... )
    >>> propagate(pl.DataFrame({"protein": ["P"], "term": ["B"]}), ontology).rows()
    [('P', 'A'), ('P', 'B')]
    """
    require_choice("propagation", propagation, ("max", "fill"))
    source, layout = open_source(annotations), read_layout(separators, positions)
    if (text := field_files(source, PAIR)) is None:
        has_scores = "score" in source.names([*PAIR, "score"])
    elif not (has_scores := holds_scores(text)):
        source = open_source(load_annotations(text, layout))
    numbers = ["score"] if has_scores else []

    def compute(submissions: list[Submission]) -> pl.DataFrame:
        tables = [pl.concat(submission.blocks()) for submission in submissions]
        terms = pl.concat([table["term"].unique() for table in tables])
        vocabulary = load_vocabulary(ontology, lambda: [terms])
        vocabulary.require_match(terms, "annotations")
        return pl.concat(
            submission.beside(
                _propagated(vocabulary, table, submission.name, propagation == "fill")
            )
            for submission, table in zip(submissions, tables, strict=True)
        )

    flat = annotations if ontology is None else None
    outline = outline_of([*PAIR, *numbers], layout, protein=annotations, term=flat)
    return over_submissions(source, layout, group_by, compute, outline, has_scores)


@measure(keys=["term"], arguments=ARGUMENTS)
def information_accretion(
    annotations: Data,
    ontology: Data | None,
    *,
    base: float = 2,
    separators: str | None = None,
    positions: Ids | None = None,
) -> Frame:
    """Each term's information: −log P(term | all its parents), in bits unless `base` is given.

    The probability is counted over the proteins of `annotations`, with one pseudo-count above and
    below. For a root, the condition is having any term of its namespace.

    Args:
        base: The base of the logarithm.

    >>> annotations = pl.DataFrame({"protein": ["P", "Q", "R"], "term": ["A", "B", "B"]})
    >>> information_accretion(annotations, None).row(0)
    ('A', 1.0)
    """
    if not 1 < base < math.inf:
        raise InputError(f"base= must be a number above 1, not {base}.")
    names, layout = ("term", "information"), read_layout(separators, positions)

    def compute(table: pl.DataFrame) -> pl.DataFrame:
        vocabulary, pairs = numbered(table, ontology)
        graph = vocabulary.graph
        having, eligible = sum(
            run_tasks(partial(_term_counts, graph), pairs.blocks()), np.zeros((2, 1))
        )
        information = formulas.accretion(having, eligible, base)
        term = vocabulary.names(np.arange(graph.terms))
        return table_of(names, {"term": term, "information": information}).sort("term")

    outline = outline_of(names, layout, term=annotations if ontology is None else None)
    return over_annotations(annotations, layout, compute, outline)


def numbered(table: pl.DataFrame, ontology: Data | None) -> tuple[Vocabulary, Annotations]:
    vocabulary = load_vocabulary(ontology, lambda: [table["term"]])
    vocabulary.require_match(table["term"], "annotations")
    pairs, unknown = targets_of(table).annotations(table, vocabulary)
    report("the annotations", unknown)
    return vocabulary, pairs


def _propagated(vocabulary: Vocabulary, table: pl.DataFrame, name: str, fill: bool) -> pl.DataFrame:
    proteins = index_of(table["protein"])
    rows, term, unknown = vocabulary.resolve(table["term"])
    report(name, unknown)
    has_scores = "score" in table.columns
    scores = score_values(table)[rows] if has_scores else np.zeros(len(rows), np.int8)
    distinct, rank = np.unique(scores, return_inverse=True)
    blank = 0 if len(distinct) and distinct[0] == 0 else -1

    def propagate_block(block: Annotations) -> pl.DataFrame:
        full = vocabulary.graph.propagate(block, fill, blank)
        protein, term_id, rank = sort_rows(
            full.protein, vocabulary.id_of_term[full.term], full.rank
        )
        columns: Columns = {
            "protein": proteins.ids.gather(protein),
            "term": vocabulary.ids.ids.gather(term_id),
            "score": distinct.astype(float)[rank],
        }
        return table_of([*PAIR, "score"] if has_scores else PAIR, columns)

    blocks = Annotations(proteins.find(table["protein"])[rows], term, rank).blocks()
    return pl.concat(run_tasks(propagate_block, blocks))


def _term_counts(graph: Graph, block: Annotations) -> Array:
    """How many proteins have each term, and how many have all its parents."""
    full = graph.propagate(block)
    having = np.bincount(full.term, minlength=graph.terms)
    protein = full.protein - full.protein.min(initial=np.iinfo(np.int32).max)
    span = int(protein.max(initial=0)) + 1
    in_namespace = np.zeros((graph.namespaces, span), bool)
    in_namespace[graph.namespace[full.term], protein] = True
    eligible = in_namespace.sum(axis=1)[graph.namespace]
    if len(graph.child):
        # A row of bits per term that has children, one bit a protein.
        parents, row = np.unique(graph.parent, return_inverse=True)
        row_of = np.full(graph.terms, len(parents))
        row_of[parents] = np.arange(len(parents))
        bits = np.zeros((len(parents) + 1, span // 64 + 1), np.uint64)
        word = row_of[full.term] * bits.shape[1] + protein // 64
        starts = run_starts(word)
        ones = np.uint64(1) << (protein % 64).astype(np.uint64)
        bits.ravel()[word[starts]] = np.bitwise_or.reduceat(ones, starts)
        _, child, row = sort_rows(None, graph.child, row)
        firsts = run_starts(child)
        shared = np.bitwise_and.reduceat(bits[row], firsts)
        eligible[child[firsts]] = np.bitwise_count(shared).sum(axis=1)
    return np.stack([having, eligible])
