"""The CAFA evaluation of function predictions: curves, optima, and counts per protein."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.groups import Columns
from loc_metrics.core.rates import remainder
from loc_metrics.core.threads import Cluster, run_tasks
from loc_metrics.errors import require_choice
from loc_metrics.ontology.evaluation import (
    Evaluation,
    Scored,
    Settings,
    Thresholds,
    namespace_thresholds,
    prepare,
    read_grid,
)
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.inputs import Submission
from loc_metrics.ontology.measures import (
    INFORMATION_MEASURES,
    NORMALIZATIONS,
    curve_measures,
    level_totals,
    optima,
)
from loc_metrics.ontology.submissions import over_submissions
from loc_metrics.ontology.tables import outline_of, table_of
from loc_metrics.ontology.truth import Benchmark
from loc_metrics.sources import Data, Frame, table_function

MODELS_IN_FLIGHT = 32
CURVE_COLUMNS = (
    *("namespace", "threshold", "n", "coverage", "precision", "recall", "f1"),
    *("micro_precision", "micro_recall", "micro_f1", *INFORMATION_MEASURES),
)
SUMMARY_COLUMNS = (
    *("namespace", "n", "fmax", "fmax_threshold", "coverage", "information_fmax"),
    *("information_fmax_threshold", "smin", "smin_threshold", "unknown_terms"),
)
PROTEIN_COLUMNS = (
    *("namespace", "protein", "tp", "fp", "fn"),
    *("known_information", "remaining_uncertainty", "misinformation"),
)


@dataclass(frozen=True)
class Curve:
    """A submission's measures by namespace and rising threshold, and its coverage at any score."""

    namespace: Array
    columns: dict[str, Array]
    n: Array
    covered: Array


@table_function
def cafa_curve(
    predictions: Data,
    truth: Data,
    ontology: Data | None,
    *,
    information: Data | None = None,
    group_by: str | Sequence[str] = (),
    thresholds: Thresholds = None,
    known: Data | None = None,
    terms: Data | Collection[str] | None = None,
    max_terms: int | None = None,
    propagation: str = "max",
    include_roots: bool = False,
    normalization: str = "cafa",
    executor: Cluster | None = None,
) -> Frame:
    """The CAFA measures at each threshold, per model and namespace.

    The benchmark is the proteins with a true term in the namespace. Precision is averaged over
    those with a prediction at the threshold, and is null if there are none; all else is averaged
    over the whole benchmark. The thresholds default to 0.01, 0.02, ... 1, and "exact" uses every
    distinct score. The last six columns are null without `information`.

    >>> truth = pl.DataFrame({"protein": ["P", "Q"], "term": ["A", "B"]})
    >>> predictions = pl.DataFrame({"protein": ["P"], "term": ["A"], "score": [0.9]})
    >>> cafa_curve(predictions, truth, None, thresholds=[0.5]).select("precision", "recall").row(0)
    (1.0, 0.5)
    """
    settings = Settings(information, known, terms, max_terms, propagation, include_roots)

    def lay_out(evaluation: Evaluation, scored: Scored, curve: Curve) -> pl.DataFrame:
        namespace = evaluation.vocabulary.namespaces.gather(curve.namespace)
        columns: Columns = {"namespace": namespace, "n": curve.n[curve.namespace], **curve.columns}
        return table_of(CURVE_COLUMNS, columns)

    evaluate = _evaluator(truth, ontology, settings, thresholds, normalization, executor, lay_out)
    return over_submissions(predictions, group_by, evaluate, outline_of(CURVE_COLUMNS))


@table_function
def cafa_summary(
    predictions: Data,
    truth: Data,
    ontology: Data | None,
    *,
    information: Data | None = None,
    group_by: str | Sequence[str] = (),
    thresholds: Thresholds = None,
    known: Data | None = None,
    terms: Data | Collection[str] | None = None,
    max_terms: int | None = None,
    propagation: str = "max",
    include_roots: bool = False,
    normalization: str = "cafa",
    executor: Cluster | None = None,
) -> Frame:
    """Fmax, weighted Fmax and Smin per model and namespace.

    Each optimum of `cafa_curve` is found on its own, and the lowest threshold wins a tie. Fmax is
    null for a model that predicts nothing. `coverage` is the share of the benchmark with any
    prediction, and `unknown_terms` counts the distinct input terms that the ontology lacks.

    >>> truth = pl.DataFrame({"protein": ["P", "Q"], "term": ["A", "B"]})
    >>> predictions = pl.DataFrame({"protein": ["P"], "term": ["A"], "score": [0.9]})
    >>> round(cafa_summary(predictions, truth, None)["fmax"].item(), 3)
    0.667
    """
    settings = Settings(information, known, terms, max_terms, propagation, include_roots)

    def lay_out(evaluation: Evaluation, scored: Scored, curve: Curve) -> pl.DataFrame:
        spaces = np.flatnonzero(curve.n)
        bounds = zip(
            *(curve.namespace.searchsorted(spaces, side) for side in ("left", "right")), strict=True
        )
        parts = [{name: v[start:end] for name, v in curve.columns.items()} for start, end in bounds]
        best = [optima(part["threshold"], part) for part in parts]
        columns: dict[str, Array | pl.Series] = {
            "namespace": evaluation.vocabulary.namespaces.gather(spaces),
            "n": curve.n[spaces],
            "coverage": curve.covered[spaces] / curve.n[spaces],
            "unknown_terms": np.full(len(spaces), scored.unknown_terms),
        }
        return table_of(
            SUMMARY_COLUMNS, columns | {name: np.array([b[name] for b in best]) for name in best[0]}
        )

    evaluate = _evaluator(truth, ontology, settings, thresholds, normalization, executor, lay_out)
    return over_submissions(predictions, group_by, evaluate, outline_of(SUMMARY_COLUMNS))


@table_function
def cafa_per_protein(
    predictions: Data,
    truth: Data,
    ontology: Data | None,
    *,
    threshold: float | Data,
    information: Data | None = None,
    group_by: str | Sequence[str] = (),
    known: Data | None = None,
    terms: Data | Collection[str] | None = None,
    max_terms: int | None = None,
    propagation: str = "max",
    include_roots: bool = False,
) -> Frame:
    """Each benchmark protein's counts at one threshold.

    `threshold` is a number, or a `cafa_summary` result, which gives each model and namespace its
    own Fmax threshold. The last three columns are null without `information`.

    >>> truth = pl.DataFrame({"protein": ["P", "Q"], "term": ["A", "B"]})
    >>> predictions = pl.DataFrame({"protein": ["P"], "term": ["A"], "score": [0.9]})
    >>> cafa_per_protein(predictions, truth, None, threshold=0.5).select("tp", "fn").rows()
    [(1, 0), (0, 1)]
    """
    settings = Settings(information, known, terms, max_terms, propagation, include_roots)

    def evaluate(submissions: list[Submission]) -> pl.DataFrame:
        evaluation = prepare(truth, ontology, settings, submissions)
        _, units = evaluation.benchmark.members
        tables = []
        for scored in evaluation.score_each(submissions):
            chosen = namespace_thresholds(threshold, scored.submission, evaluation)
            counts = protein_counts(evaluation.benchmark, scored, chosen)
            columns = {name: values[units] for name, values in counts.items()}
            table = table_of(PROTEIN_COLUMNS, {**evaluation.unit_columns(units), **columns})
            tables.append(scored.submission.beside(table))
            scored.submission.done()
        return pl.concat(tables)

    return over_submissions(
        predictions, group_by, evaluate, outline_of(PROTEIN_COLUMNS, protein=truth)
    )


def protein_counts(benchmark: Benchmark, scored: Scored, thresholds: Array) -> dict[str, Array]:
    """The counts of every unit, at the threshold of its namespace."""
    predictions, distinct = scored.at(np.unique(thresholds))
    sums = benchmark.unit_counts(predictions, distinct.searchsorted(thresholds) + 1)
    known = benchmark.known_information
    return {
        "tp": sums["tp"],
        "fp": sums["fp"],
        "fn": benchmark.known - sums["tp"],
        "known_information": known,
        "remaining_uncertainty": np.where(np.isnan(known), known, remainder(known, sums["found"])),
        "misinformation": sums["misinformation"],
    }


def _evaluator(
    truth: Data,
    ontology: Data | None,
    settings: Settings,
    thresholds: Thresholds,
    normalization: str,
    executor: Cluster | None,
    lay_out: Callable[[Evaluation, Scored, Curve], pl.DataFrame],
) -> Callable[[list[Submission]], pl.DataFrame]:
    require_choice("normalization", normalization, NORMALIZATIONS)
    grid = read_grid(thresholds)

    def evaluate(submissions: list[Submission]) -> pl.DataFrame:
        evaluation = prepare(truth, ontology, settings, submissions)
        trace = partial(_trace, evaluation.benchmark, isinstance(grid, str), normalization)
        waiting: deque[Scored] = deque()

        def tasks() -> Iterator[tuple[Annotations, Array]]:
            for scored in evaluation.score_each(submissions):
                waiting.append(scored)
                yield scored.at(grid)

        # One model already fills this machine's cores.
        curves = (
            map(trace, tasks())
            if executor is None
            else run_tasks(trace, tasks(), executor, MODELS_IN_FLIGHT)
        )
        tables = []
        for curve in curves:
            scored = waiting.popleft()
            tables.append(scored.submission.beside(lay_out(evaluation, scored, curve)))
            scored.submission.done()
        return pl.concat(tables)

    return evaluate


def _trace(
    benchmark: Benchmark, is_exact: bool, normalization: str, task: tuple[Annotations, Array]
) -> Curve:
    predictions, thresholds = task
    spaces, (namespace, units) = benchmark.graph.namespaces, benchmark.members
    n = np.bincount(namespace, minlength=spaces)
    totals = level_totals(benchmark, predictions)
    covered = np.zeros(spaces, np.int64)
    np.maximum.at(covered, totals.segment, totals.sums["covered"])
    totals = totals.rising(None if is_exact else thresholds, spaces)
    totals = totals.take(np.flatnonzero(n[totals.segment]))
    threshold = thresholds[totals.threshold.astype(np.intp) - 1] if is_exact else totals.threshold
    known, information = (
        sum_by(namespace, values[units], spaces)[totals.segment]
        for values in (benchmark.known, benchmark.known_information)
    )
    measures = curve_measures(totals.sums, n[totals.segment], known, information, normalization)
    return Curve(totals.segment, {"threshold": threshold, **measures}, n, covered)
