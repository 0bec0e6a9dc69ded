"""The CAFA evaluation of function predictions: curves, optima, one score, and counts by protein."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import Columns
from loc_metrics.core.ordering import run_lengths, run_sums, thresholds_passed
from loc_metrics.core.rates import remainder
from loc_metrics.core.threads import Cluster
from loc_metrics.measures.declaration import measure
from loc_metrics.metrics import HIGHER, Metric
from loc_metrics.ontology.arguments import (
    ARGUMENTS,
    Grid,
    Ids,
    Measure,
    Mode,
    Normalization,
    Propagation,
    Thresholds,
    read_grid,
)
from loc_metrics.ontology.benchmark import Benchmark
from loc_metrics.ontology.curves import (
    CURVE_METRICS,
    SUMMARY_METRICS,
    Curves,
    map_models,
    record,
    require_measure,
    score_part,
    trace,
)
from loc_metrics.ontology.evaluation import Evaluation, ScoredTerms, namespace_thresholds
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.inputs import read_layout
from loc_metrics.ontology.resampling import curve_study, score_study, summary_study
from loc_metrics.ontology.results import Arguments, outline_of, over_evaluation
from loc_metrics.ontology.submissions import Submission
from loc_metrics.sources import Data, Frame

# Each row's segment, and the columns.
Rows: TypeAlias = tuple[Array, dict[str, Array]]

CURVE_COLUMNS = ("namespace", "threshold", "n", *CURVE_METRICS)
SUMMARY_COLUMNS = (
    *("namespace", "n", "fmax", "fmax_threshold", "coverage", "information_fmax"),
    *("information_fmax_threshold", "smin", "smin_threshold", "unknown_terms"),
    *("normalized_smin", "information_micro_fmax", "aupr"),
    *("fmax_precision", "fmax_recall", "information_micro_fmax_threshold"),
)
PROTEIN_COLUMNS = (
    *("namespace", "protein", "tp", "fp", "fn"),
    *("known_information", "remaining_uncertainty", "misinformation"),
)


@measure(
    keys=["namespace", "threshold"],
    metrics=list(map(record, CURVE_METRICS)),
    main=["f1"],
    chart="cafa_curve",
    study=curve_study,
    arguments=ARGUMENTS,
)
def cafa_curve(
    predictions: Data,
    truth: Data,
    ontology: Data | None,
    *,
    information: Data | None = None,
    group_by: str | Sequence[str] = (),
    thresholds: Thresholds = None,
    known: Data | None = None,
    terms: Ids | None = None,
    max_terms: int | None = None,
    propagation: Propagation = "max",
    include_roots: bool = False,
    normalization: Normalization = "cafa",
    proteins: Ids | None = None,
    threshold_step: float | None = None,
    mode: Mode = "full",
    separators: str | None = None,
    positions: Ids | None = None,
    executor: Cluster | None = None,
) -> Frame:
    """The CAFA measures at each threshold, per model and namespace.

    The benchmark is the proteins with a true term in the namespace. Precision is averaged over
    those with a prediction at the threshold, and is null if there are none; all else is averaged
    over the whole benchmark. The last nine columns are null without `information`.

    >>> truth = pl.DataFrame({"protein": ["P", "Q"], "term": ["A", "B"]})
    >>> predictions = pl.DataFrame({"protein": ["P"], "term": ["A"], "score": [0.9]})
    >>> cafa_curve(predictions, truth, None, thresholds=[0.5]).select("precision", "recall").row(0)
    (1.0, 0.5)
    """
    grid = read_grid(thresholds, threshold_step)
    return _from_curves(locals(), grid, CURVE_COLUMNS, lambda _, __, c: (c.segment, c.columns))


@measure(
    keys=["namespace"],
    metrics=list(map(record, SUMMARY_METRICS)),
    main=["fmax", "information_fmax", "smin"],
    command="cafa",
    study=summary_study,
    arguments=ARGUMENTS,
)
def cafa_summary(
    predictions: Data,
    truth: Data,
    ontology: Data | None,
    *,
    information: Data | None = None,
    group_by: str | Sequence[str] = (),
    thresholds: Thresholds = None,
    known: Data | None = None,
    terms: Ids | None = None,
    max_terms: int | None = None,
    propagation: Propagation = "max",
    include_roots: bool = False,
    normalization: Normalization = "cafa",
    proteins: Ids | None = None,
    threshold_step: float | None = None,
    mode: Mode = "full",
    separators: str | None = None,
    positions: Ids | None = None,
    executor: Cluster | None = None,
) -> Frame:
    """Fmax and Smin in their several forms, and AUPR, per model and namespace.

    Each optimum of `cafa_curve` is found on its own, and the lowest threshold wins a tie. Fmax is
    null for a model that predicts nothing. `coverage` is the share of the benchmark with any
    prediction. `unknown_terms` adds up, over the namespaces, to the distinct terms of the model and
    the truth that the ontology lacks.

    >>> truth = pl.DataFrame({"protein": ["P", "Q"], "term": ["A", "B"]})
    >>> predictions = pl.DataFrame({"protein": ["P"], "term": ["A"], "score": [0.9]})
    >>> round(cafa_summary(predictions, truth, None)["fmax"].item(), 3)
    0.667
    """
    grid = read_grid(thresholds, threshold_step, is_searched=True)
    return _from_curves(locals(), grid, SUMMARY_COLUMNS, _summary)


@measure(
    metrics=[Metric("score", HIGHER, "optimum")],
    study=score_study,
    arguments=ARGUMENTS,
)
def cafa_score(
    predictions: Data,
    truth: Data,
    ontology: Data | None,
    *,
    measure: Measure = "information_fmax",
    information: Data | None = None,
    group_by: str | Sequence[str] = (),
    thresholds: Thresholds = None,
    known: Data | None = None,
    terms: Ids | None = None,
    max_terms: int | None = None,
    propagation: Propagation = "max",
    include_roots: bool = False,
    normalization: Normalization = "cafa",
    proteins: Ids | None = None,
    threshold_step: float | None = None,
    mode: Mode = "full",
    separators: str | None = None,
    positions: Ids | None = None,
    executor: Cluster | None = None,
) -> Frame:
    """One score per model: the mean of a `cafa_summary` measure over the namespaces.

    A namespace in which a model predicts nothing counts as 0 for an F measure. Any other measure
    that is null in a namespace makes the score null.

    Args:
        measure: The column of `cafa_summary` to average. All but "fmax" and "aupr" need
            `information`.

    >>> truth = pl.DataFrame({"protein": ["P", "Q"], "term": ["A", "B"]})
    >>> predictions = pl.DataFrame({"protein": ["P"], "term": ["A"], "score": [0.9]})
    >>> round(cafa_score(predictions, truth, None, measure="fmax").item(), 3)
    0.667
    """
    grid = read_grid(thresholds, threshold_step, is_searched=True)
    require_measure(measure, information is not None)

    def average(evaluation: Evaluation, _: ScoredTerms, curves: Curves) -> Rows:
        segments = evaluation.benchmark.scored_segments
        parts = score_part(measure, curves.summary(segments)[measure])
        starts = evaluation.benchmark.part_starts
        return segments[starts], {
            "score": run_sums(parts, starts) / run_lengths(starts, len(parts))
        }

    return _from_curves(locals(), grid, ["score"], average)


@measure(keys=["namespace", "protein"], arguments=ARGUMENTS)
def cafa_per_protein(
    predictions: Data,
    truth: Data,
    ontology: Data | None,
    *,
    threshold: float | Data,
    information: Data | None = None,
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
    """Each benchmark protein's counts at one threshold.

    The last three columns are null without `information`.

    Args:
        threshold: A number, or a `cafa_summary` result, which gives each group and namespace its
            own Fmax threshold.
        threshold_step: Round the threshold up to a multiple of this, so that the counts are those
            of a point of `cafa_curve`.

    >>> truth = pl.DataFrame({"protein": ["P", "Q"], "term": ["A", "B"]})
    >>> predictions = pl.DataFrame({"protein": ["P"], "term": ["A"], "score": [0.9]})
    >>> cafa_per_protein(predictions, truth, None, threshold=0.5).select("tp", "fn").rows()
    [(1, 0), (0, 1)]
    """
    grid = None if threshold_step is None else read_grid(None, threshold_step)

    def count(evaluation: Evaluation, submissions: list[Submission]) -> pl.DataFrame:
        benchmark, tables = evaluation.benchmark, []
        for scored in evaluation.score_each(submissions):
            chosen = namespace_thresholds(threshold, scored.submission, evaluation)
            if grid is not None:
                _, steps = scored.at(grid)
                chosen = np.append(steps, np.inf)[steps.searchsorted(chosen)]
            units = held_units(evaluation, scored)
            segment = benchmark.segment[units]
            counts = {k: v[units] for k, v in protein_counts(benchmark, scored, chosen).items()}
            columns: Columns = {**evaluation.unit_columns(units), **counts}
            tables.append(evaluation.table(scored.submission, segment, PROTEIN_COLUMNS, columns))
            scored.submission.done()
        return pl.concat(tables)

    return over_evaluation(
        locals(),
        count,
        outline_of(PROTEIN_COLUMNS, read_layout(separators, positions), protein=truth),
    )


def held_units(evaluation: Evaluation, scored: ScoredTerms) -> Array:
    """The units that a model is held to, by segment."""
    benchmark = evaluation.benchmark
    _, units = benchmark.members
    if evaluation.settings.mode == "full":
        return units
    anywhere = protein_counts(benchmark, scored, np.full(benchmark.segments, -np.inf))
    return np.asarray(units[(anywhere["tp"] + anywhere["fp"])[units] > 0])


def protein_counts(
    benchmark: Benchmark, scored: ScoredTerms, thresholds: Array
) -> dict[str, Array]:
    """The counts of every unit, at the threshold of its segment."""
    distinct = np.unique(thresholds)
    predictions = Annotations(scored.target, scored.term, thresholds_passed(scored.score, distinct))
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


def _summary(evaluation: Evaluation, scored: ScoredTerms, curves: Curves) -> Rows:
    segments = evaluation.benchmark.scored_segments
    return segments, curves.summary(segments) | {"unknown_terms": evaluation.unknown_terms(scored)}


def _from_curves(
    arguments: Arguments,
    grid: Grid,
    names: Sequence[str],
    derive: Callable[[Evaluation, ScoredTerms, Curves], Rows],
) -> Frame:
    def compute(evaluation: Evaluation, submissions: list[Submission]) -> pl.DataFrame:
        tables, settings, is_exact = [], evaluation.settings, grid.thresholds is None
        work = partial(
            trace, [evaluation.benchmark], is_exact, settings.mode, settings.normalization
        )
        for scored, (curves,) in map_models(
            work, evaluation, submissions, grid, arguments["executor"]
        ):
            segment, columns = derive(evaluation, scored, curves)
            tables.append(evaluation.table(scored.submission, segment, names, columns))
        return pl.concat(tables)

    return over_evaluation(arguments, compute, outline_of(names))
