"""What really changed between two releases of annotations."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.rates import ratio
from loc_metrics.counting.job import group_columns
from loc_metrics.errors import InputError
from loc_metrics.measures.declaration import measure
from loc_metrics.ontology.arguments import ARGUMENTS, Ids
from loc_metrics.ontology.cafa import protein_counts
from loc_metrics.ontology.evaluation import (
    Evaluation,
    Settings,
    namespace_thresholds,
    prepare,
    table_of,
    without,
)
from loc_metrics.ontology.inputs import load_annotations, over_annotations
from loc_metrics.ontology.results import outline_of, over_evaluation
from loc_metrics.ontology.submissions import Submission
from loc_metrics.ontology.vocabulary import index_of
from loc_metrics.sources import Data, Frame

GROWTH_COLUMNS = (
    *("namespace", "protein", "known", "added", "removed", "rho"),
    *("known_information", "added_information"),
)
CHANGE_COLUMNS = (
    *("namespace", "known", "added", "added_predicted", "removed", "rho", "new_recall"),
    *("f1_old", "f1_grown", "f1_new", "s2_old", "s2_grown", "s2_new", "expected_delta_f1"),
    *("removed_predicted", "removed_recall"),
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


@measure(keys=["namespace"], arguments=ARGUMENTS)
def observed_change(
    predictions: Data,
    old: Data,
    new: Data,
    ontology: Data | None,
    *,
    threshold: float | Data,
    information: Data | None = None,
    group_by: str | Sequence[str] = (),
    include_roots: bool = False,
    separators: str | None = None,
    positions: Ids | None = None,
) -> Frame:
    """How F1 and S2 moved between two releases, beside the change that the closed form expects.

    Counts are pooled over the old benchmark's proteins. "Grown" is the old release plus what was
    added, which is what `expected_delta_f1` forecasts; "new" also lacks what was removed.
    `new_recall` and `removed_recall` are the shares of the added and of the removed terms that had
    been predicted, and null if there are none. S2 is null without `information`.

    Args:
        threshold: The score from which a term counts as predicted, or a result of `cafa_summary`.
        group_by: Columns to score apart, beside `model`. One that the releases have splits them.

    >>> old = pl.DataFrame({"protein": ["P"], "term": ["A"]})
    >>> new = pl.DataFrame({"protein": ["P", "P"], "term": ["A", "B"]})
    >>> predictions = new.with_columns(score=0.9)
    >>> observed_change(predictions, old, new, None, threshold=0.5)["f1_grown"].item()
    1.0
    """
    arguments = {**locals(), "truth": old}

    @cache
    def later() -> pl.DataFrame:
        """With the group columns that it has, so that each part meets its own later rows."""
        layout = Settings.among(arguments).layout
        return load_annotations(new, layout, ["model", *group_columns(group_by)])

    def evaluate(evaluation: Evaluation, submissions: list[Submission]) -> pl.DataFrame:
        before, after = evaluation.benchmark, _later_keys(evaluation, later())
        grown = np.sort(np.append(before.truth, without(after, before.truth)))
        segment, units = before.members
        segments, place, n = np.unique(segment, return_inverse=True, return_counts=True)
        stages = {
            stage: replace(before, truth=keys, fixed_members=before.is_member)
            for stage, keys in {"old": before.truth, "grown": grown, "new": after}.items()
        }
        tables = []
        for scored in evaluation.score_each(submissions):
            chosen = namespace_thresholds(threshold, scored.submission, evaluation)
            pooled = {
                stage: {
                    name: sum_by(place, values[units], len(segments))
                    for name, values in protein_counts(benchmark, scored, chosen).items()
                }
                for stage, benchmark in stages.items()
            }
            tables.append(
                evaluation.table(scored.submission, segments, CHANGE_COLUMNS, _change(pooled, n))
            )
            scored.submission.done()
        return pl.concat(tables)

    def outline(groups: pl.DataFrame) -> pl.DataFrame:
        return outline_of(CHANGE_COLUMNS)(groups).cast({"removed_predicted": pl.Int64})

    return over_evaluation(arguments, evaluate, outline, lambda: [later()])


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
        "new_recall": ratio(predicted, added),
        "expected_delta_f1": formulas.delta_f1(
            formulas.precision(tp, fp), formulas.recall(tp, fn), rho
        ),
    }
    for stage, counts in pooled.items():
        columns[f"f1_{stage}"] = formulas.f1(counts["tp"], counts["fp"], counts["fn"])
        columns[f"s2_{stage}"] = formulas.s2(
            counts["remaining_uncertainty"] / n, counts["misinformation"] / n
        )
    return columns
