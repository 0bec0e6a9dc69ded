"""What really changed between two releases of annotations."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.rates import ratio
from loc_metrics.counting.job import group_columns
from loc_metrics.errors import InputError
from loc_metrics.measures.declaration import measure
from loc_metrics.metrics import HIGHER, LOWER, Metric
from loc_metrics.ontology.arguments import (
    ARGUMENTS,
    Ids,
    Mode,
    Normalization,
    Propagation,
    Thresholds,
    read_grid,
)
from loc_metrics.ontology.benchmark import Benchmark
from loc_metrics.ontology.cafa import held_units, protein_counts
from loc_metrics.ontology.curves import record, trace
from loc_metrics.ontology.evaluation import (
    Evaluation,
    ScoredTerms,
    Settings,
    namespace_thresholds,
    prepare,
    table_of,
    without,
)
from loc_metrics.ontology.inputs import load_annotations, over_annotations
from loc_metrics.ontology.resampling import (
    Weighable,
    combined,
    optima,
    over_proteins,
    weighable_curves,
)
from loc_metrics.ontology.results import Arguments, outline_of, over_evaluation
from loc_metrics.ontology.submissions import Submission
from loc_metrics.ontology.vocabulary import index_of
from loc_metrics.sources import Data, Frame

GROWTH_COLUMNS = (
    *("namespace", "protein", "known", "added", "removed", "rho"),
    *("known_information", "added_information"),
)
STAGES = ("old", "grown", "new")
OPTIMA = {f"{name}_{stage}": (name, stage) for name in ("fmax", "smin") for stage in STAGES}
METRICS = [
    *(replace(record(name), name=column) for column, (name, _) in OPTIMA.items()),
    Metric("delta_fmax", HIGHER, "optimum", (-1, 1)),
    Metric("delta_smin", LOWER, "optimum", (-math.inf, math.inf)),
]
CHANGE_COLUMNS = (
    *("namespace", "known", "added", "added_predicted", "removed", "rho", "new_recall"),
    *("f1_old", "f1_grown", "f1_new", "s2_old", "s2_grown", "s2_new", "expected_delta_f1"),
    *(
        "removed_predicted",
        "removed_recall",
        *OPTIMA,
        "information_rho",
        "delta_fmax",
        "delta_smin",
    ),
)


@measure(
    keys=["namespace", "protein"], chart="annotation_growth", command="growth", arguments=ARGUMENTS
)
def annotation_growth(
    old: Data,
    new: Data,
    ontology: Data | None,
    information: Data | None = None,
    *,
    include_roots: bool = False,
    include_new_proteins: bool = False,
    separators: str | None = None,
    positions: Ids | None = None,
) -> Frame:
    """How many terms each protein had, gained and lost between two releases, ancestors included.

    There is a row for each namespace and protein with a term in the old release. `rho` is added
    over known, and null for the rows that `include_new_proteins` adds. The last two columns
    are null without `information`.

    Args:
        include_new_proteins: Also list the proteins that only the new release annotates.

    >>> old = pl.DataFrame({"protein": ["P", "P"], "term": ["A", "B"]})
    >>> new = pl.DataFrame({"protein": ["P", "P"], "term": ["B", "C"]})
    >>> annotation_growth(old, new, None).select("known", "added", "removed", "rho").row(0)
    (2, 1, 1, 0.5)
    """
    settings = Settings.among(locals())

    def compute(earlier: pl.DataFrame) -> pl.DataFrame:
        later = load_annotations(new, settings.layout)
        proteins = index_of(earlier["protein"], later["protein"]) if include_new_proteins else None
        evaluation = prepare(earlier, ontology, settings, later=[later], proteins=proteins)
        before, after = evaluation.benchmark, _later_keys(evaluation, later)
        added = without(after, before.truth)
        columns = {
            "known": before.known,
            "added": before.unit_sums(added),
            "removed": before.unit_sums(without(before.truth, after)),
            "known_information": before.known_information,
            "added_information": before.unit_sums(added, weighed=True),
        }
        columns["rho"] = ratio(columns["added"], columns["known"])
        listed = (
            replace(before, truth=np.append(before.truth, added))
            if include_new_proteins
            else before
        )
        _, units = listed.members
        kept = {name: values[units] for name, values in columns.items()}
        return table_of(GROWTH_COLUMNS, {**evaluation.unit_columns(units), **kept})

    return over_annotations(
        old, settings.layout, compute, outline_of(GROWTH_COLUMNS, settings.layout, protein=old)
    )


def _study(options: Arguments, *request: Any) -> Frame:
    grid = read_grid(options["thresholds"], options["threshold_step"], is_searched=True)
    later = _later_release(options)

    def weigh(evaluation: Evaluation, scored: ScoredTerms) -> Iterator[Weighable]:
        def chosen(stages: list[str], *curves: dict[str, Array]) -> dict[str, Array]:
            found = _optima(dict(zip(stages, map(optima, curves), strict=True)))
            return {k: v for k, v in found.items() if evaluation.weights is not None or "fmax" in k}

        by_stage = {
            stage: weighable_curves(replace(evaluation, benchmark=benchmark), scored, grid)
            for stage, benchmark in _stages(evaluation, later()).items()
        }
        for segment in evaluation.benchmark.scored_segments:
            curves = {stage: each[segment] for stage, each in by_stage.items() if segment in each}
            yield combined(partial(chosen, list(curves)), *curves.values())

    options = {**options, "truth": options["old"]}
    return over_proteins(options, *request, weigh=weigh, later=lambda: [later()])


@measure(
    keys=["namespace"],
    metrics=METRICS,
    main=["delta_fmax", "delta_smin"],
    study=_study,
    arguments=ARGUMENTS,
)
def observed_change(
    predictions: Data,
    old: Data,
    new: Data,
    ontology: Data | None,
    *,
    threshold: float | Data | None = None,
    information: Data | None = None,
    group_by: str | Sequence[str] = (),
    include_roots: bool = False,
    thresholds: Thresholds = None,
    known: Data | None = None,
    terms: Ids | None = None,
    max_terms: int | None = None,
    propagation: Propagation = "max",
    normalization: Normalization = "cafa",
    proteins: Ids | None = None,
    threshold_step: float | None = None,
    mode: Mode = "full",
    separators: str | None = None,
    positions: Ids | None = None,
) -> Frame:
    """How Fmax, Smin and the pooled F1 and S2 moved between two releases.

    All is taken on the old benchmark's proteins. "Grown" is the old release plus what was added,
    and "new" also lacks what was removed. Each Fmax and Smin is at its own best threshold, and
    `delta_fmax` and `delta_smin` go from old to grown, as those of `cafa_forecast` do. The other
    columns pool the proteins' counts at one threshold. `new_recall` and `removed_recall` are the
    shares of the added and of the removed terms that had been predicted. What needs `information`
    is null without it.

    Args:
        threshold: For the pooled counts, the score from which a term counts as predicted, or a
            result of `cafa_summary`. By default it is that of the old Fmax.
        group_by: Columns to score apart, beside `model`. One that the releases have splits them.

    >>> old = pl.DataFrame({"protein": ["P"], "term": ["A"]})
    >>> new = pl.DataFrame({"protein": ["P", "P"], "term": ["A", "B"]})
    >>> predictions = new.with_columns(score=0.9)
    >>> observed_change(predictions, old, new, None).select("rho", "fmax_grown").row(0)
    (1.0, 1.0)
    """
    arguments = {**locals(), "truth": old}
    grid, later = read_grid(thresholds, threshold_step, is_searched=True), _later_release(arguments)
    # The pooled counts need no grid, so scores on another scale only leave the optima null.
    needs_grid = threshold is None or thresholds is not None or threshold_step is not None

    def evaluate(evaluation: Evaluation, submissions: list[Submission]) -> pl.DataFrame:
        before, stages, tables = evaluation.benchmark, _stages(evaluation, later()), []
        segments = before.scored_segments
        for scored in evaluation.score_each(submissions):
            best = {}
            if needs_grid or grid.suits(scored.score):
                is_exact = grid.thresholds is None
                curves = trace([*stages.values()], is_exact, mode, normalization, scored.at(grid))
                best = {s: c.summary(segments) for s, c in zip(stages, curves, strict=True)}
            if threshold is None:
                chosen = np.full(before.segments, np.inf)
                chosen[segments] = np.fmin(best["old"]["fmax_threshold"], np.inf)
            else:
                chosen = namespace_thresholds(threshold, scored.submission, evaluation)
            units = held_units(evaluation, scored)
            place, pooled = segments.searchsorted(before.segment[units]), {}
            for stage, benchmark in stages.items():
                counts = protein_counts(
                    replace(benchmark, fixed_members=before.is_member), scored, chosen
                )
                pooled[stage] = {
                    k: sum_by(place, v[units], len(segments)) for k, v in counts.items()
                }
            columns = _change(pooled, np.bincount(place, minlength=len(segments)))
            columns |= {k: np.broadcast_to(v, len(segments)) for k, v in _optima(best).items()}
            tables.append(evaluation.table(scored.submission, segments, CHANGE_COLUMNS, columns))
            scored.submission.done()
        return pl.concat(tables)

    return over_evaluation(arguments, evaluate, outline_of(CHANGE_COLUMNS), lambda: [later()])


def _later_release(arguments: Arguments) -> Callable[[], pl.DataFrame]:
    """With the group columns that it has, so that each part meets its own later rows."""
    keys = ["model", *group_columns(arguments["group_by"])]
    return cache(lambda: load_annotations(arguments["new"], Settings.among(arguments).layout, keys))


def _stages(evaluation: Evaluation, later: pl.DataFrame) -> dict[str, Benchmark]:
    """The truth of each stage. As in any benchmark, a protein that has no term left drops out."""
    before = evaluation.benchmark
    after = without(_later_keys(evaluation, later), before.ignored)
    after = after[before.is_member[before.unit_of(*np.divmod(after, before.graph.terms))]]
    grown = np.sort(np.append(before.truth, without(after, before.truth)))
    return {
        "old": before,
        "grown": replace(before, truth=grown),
        "new": replace(before, truth=after),
    }


def _optima(best: Mapping[str, Mapping[str, Array]]) -> dict[str, Array]:
    """The columns of Fmax and Smin, from the summaries of the stages that have one."""
    missing = np.nan * best["old"]["fmax"] if best else np.array(np.nan)
    found = {
        column: best[stage][name] if stage in best else missing
        for column, (name, stage) in OPTIMA.items()
    }
    return found | {f"delta_{n}": found[f"{n}_grown"] - found[f"{n}_old"] for n in ("fmax", "smin")}


def _later_keys(evaluation: Evaluation, later: pl.DataFrame) -> Array:
    evaluation.vocabulary.require_match(later["term"], "new release")
    keys = evaluation.pair_keys(later)
    if not (evaluation.benchmark.is_member & (evaluation.benchmark.unit_sums(keys) > 0)).any():
        raise InputError("The two releases share no annotated protein. Check that the ids match.")
    return keys


def _change(pooled: dict[str, dict[str, Array]], n: Array) -> dict[str, Array]:
    size = {stage: counts["tp"] + counts["fn"] for stage, counts in pooled.items()}
    tp, fp, fn = (pooled["old"][name] for name in ("tp", "fp", "fn"))
    added, predicted = size["grown"] - size["old"], pooled["grown"]["tp"] - tp
    removed, lost = size["grown"] - size["new"], pooled["grown"]["tp"] - pooled["new"]["tp"]
    rho = ratio(added, size["old"])
    columns = {
        "known": size["old"],
        "added": added,
        "added_predicted": predicted,
        "removed": removed,
        "removed_predicted": lost,
        "removed_recall": ratio(lost, removed),
        "rho": rho,
        "information_rho": ratio(
            *(pooled[stage]["known_information"] for stage in ("grown", "old"))
        )
        - 1,
        "new_recall": ratio(predicted, added),
        "expected_delta_f1": formulas.delta_f1(
            formulas.precision(tp, fp), formulas.recall(tp, fn), rho
        ),
    }
    for stage, counts in pooled.items():
        columns[f"f1_{stage}"] = formulas.f1(counts["tp"], counts["fp"], counts["fn"])
        columns[f"s2_{stage}"] = formulas.s2(
            ratio(counts["remaining_uncertainty"], n), ratio(counts["misinformation"], n)
        )
    return columns
