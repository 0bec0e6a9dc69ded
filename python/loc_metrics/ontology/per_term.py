"""The term-centric evaluation: how well each term's scores rank the benchmark's proteins."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from loc_metrics.core.groups import Columns
from loc_metrics.measures.declaration import measure
from loc_metrics.metrics import (
    HIGHER,
    Metric,
)
from loc_metrics.ontology.arguments import ARGUMENTS, Ids, Mode, Propagation
from loc_metrics.ontology.evaluation import Evaluation
from loc_metrics.ontology.inputs import Submission, read_layout
from loc_metrics.ontology.running import over_evaluation
from loc_metrics.ontology.study import over_cafa, term_design
from loc_metrics.ontology.tables import outline_of
from loc_metrics.ontology.term_areas import read_term_options, term_counts
from loc_metrics.sources import Data, Frame

TERM_COLUMNS = ("namespace", "term", "support", "roc_auc", "average_precision")


@measure(
    keys=["namespace", "term"],
    metrics=[Metric("roc_auc", HIGHER, "area"), Metric("average_precision", HIGHER, "area")],
    study=partial(over_cafa, design_of=term_design),
    arguments=ARGUMENTS,
)
def cafa_per_term(
    predictions: Data,
    truth: Data,
    ontology: Data | None,
    *,
    min_support: int = 10,
    group_by: str | Sequence[str] = (),
    known: Data | None = None,
    terms: Ids | None = None,
    max_terms: int | None = None,
    propagation: Propagation = "max",
    include_roots: bool = False,
    proteins: Ids | None = None,
    threshold_step: float | None = None,
    mode: Mode = "full",
    separators: str | None = None,
    positions: Ids | None = None,
) -> Frame:
    """Each term's ROC AUC and average precision over the benchmark's proteins.

    A missing prediction scores 0, and a protein for which the term is in `known` is left out of
    that term. `roc_auc` is null for a term that all the proteins have.

    Args:
        min_support: List the terms that are true for at least this many proteins.
        threshold_step: Round the scores down to multiples of this. By default they are exact.

    >>> truth = pl.DataFrame({"protein": ["P", "Q"], "term": ["A", "B"]})
    >>> predictions = pl.DataFrame({"protein": ["P"], "term": ["A"], "score": [0.9]})
    >>> cafa_per_term(predictions, truth, None, min_support=1).select("term", "roc_auc").rows()
    [('A', 1.0), ('B', 0.5)]
    """
    grid = read_term_options(min_support, threshold_step)

    def compute(evaluation: Evaluation, submissions: list[Submission]) -> pl.DataFrame:
        tables, names = [], evaluation.vocabulary.id_of_term
        for scored in evaluation.score_each(submissions):
            segment, term, areas = term_counts(evaluation, scored, grid, min_support)
            order = np.lexsort([names[term], segment])
            columns: Columns = {
                "term": evaluation.vocabulary.names(term[order]),
                **{name: values[order] for name, values in areas.items()},
            }
            tables.append(
                evaluation.table(scored.submission, segment[order], TERM_COLUMNS, columns)
            )
            scored.submission.done()
        return pl.concat(tables)

    return over_evaluation(
        locals(),
        compute,
        outline_of(
            TERM_COLUMNS,
            read_layout(separators, positions),
            term=None if ontology is not None else truth,
        ),
    )
