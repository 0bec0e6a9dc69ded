"""Resampling the proteins of a CAFA evaluation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.study import Sample, Study, different_units
from loc_metrics.errors import InputError
from loc_metrics.ontology.evaluation import Evaluation, Settings
from loc_metrics.ontology.grid import read_grid
from loc_metrics.ontology.inputs import Submission
from loc_metrics.ontology.measures import require_measure
from loc_metrics.ontology.reweighed_curves import (
    weighable_curves,
    weighable_scores,
    weighable_summaries,
)
from loc_metrics.ontology.reweighed_terms import weighable_terms
from loc_metrics.ontology.reweighing import Weighable
from loc_metrics.ontology.running import Arguments, over_evaluation
from loc_metrics.ontology.scored import Scored
from loc_metrics.ontology.tables import outline_of
from loc_metrics.ontology.term_areas import read_term_options
from loc_metrics.sources import Frame

Finish: TypeAlias = Callable[[Study], pl.DataFrame]


@dataclass(frozen=True)
class Design:
    """How a function's result is resampled.

    `weigh` gives a submission's samples: one for each scored segment, or without `by_namespace`
    for each part of the truth. `keys` gives the values that their rows stand for, and `outline`
    those without rows.
    """

    weigh: Callable[[Evaluation, Scored], Iterator[Weighable]]
    by_namespace: bool = True
    keys: Callable[[Evaluation], list[pl.Series]] = lambda _: []
    outline: Callable[[], list[pl.Series]] = list


def summary_design(options: Arguments) -> Design:
    grid = read_grid(options["thresholds"], options["threshold_step"], is_searched=True)
    return Design(partial(weighable_summaries, grid=grid))


def score_design(options: Arguments) -> Design:
    grid = read_grid(options["thresholds"], options["threshold_step"], is_searched=True)
    require_measure(measure := options["measure"], options["information"] is not None)
    return Design(partial(weighable_scores, grid=grid, measure=measure), by_namespace=False)


def curve_design(options: Arguments) -> Design:
    grid = read_grid(options["thresholds"], options["threshold_step"])
    if grid.thresholds is None:
        raise InputError("Intervals of cafa_curve need thresholds= as numbers, or threshold_step=.")
    key = pl.Series("threshold", grid.thresholds)
    return Design(
        partial(weighable_curves, grid=grid), True, lambda _: [key], lambda: [key.clear()]
    )


def term_design(options: Arguments) -> Design:
    grid = read_term_options(support := options["min_support"], options["threshold_step"])
    outline = outline_of(
        ["term"],
        Settings.among(options).layout,
        term=options["truth"] if options["ontology"] is None else None,
    )
    return Design(
        partial(weighable_terms, grid=grid, min_support=support),
        keys=lambda evaluation: [evaluation.vocabulary.ids.ids.alias("term")],
        outline=lambda: list(outline(pl.DataFrame())),
    )


def over_cafa(
    options: Arguments,
    groups: tuple[str, ...],
    unit: str | None,
    model: str | None,
    finish: Finish,
    design_of: Callable[[Arguments], Design] = summary_design,
) -> Frame:
    """If `model` is given, it becomes the last group column, and the models share resamples."""
    if unit not in (None, "protein"):
        raise InputError(f"CAFA measures are resampled by protein, so unit= cannot be {unit!r}.")
    if options.get("executor") is not None:
        raise InputError("Resampling CAFA measures runs on this machine, and takes no executor=.")
    design = design_of(options)
    names = ["namespace"] if design.by_namespace else []

    def model_last(keys: pl.DataFrame) -> list[pl.Series]:
        return sorted(keys, key=lambda column: column.name == model)

    def compute(evaluation: Evaluation, submissions: list[Submission]) -> pl.DataFrame:
        segments = evaluation.benchmark.scored_segments
        if not design.by_namespace:
            segments = segments[evaluation.benchmark.part_starts]
        # Without the namespace, a table of no other key would have no rows.
        keys = pl.concat(evaluation.table(own, segments, ["namespace"], {}) for own in submissions)
        keys = keys if design.by_namespace else keys.drop("namespace")
        rest = [column for column in keys if column.name != model]
        strata = [1] * len(submissions) * len(segments)
        if rest:
            strata = pl.DataFrame(rest).to_struct().rank("dense").to_list()
        samples = _samples(evaluation, submissions, design, strata)
        return finish(Study(model_last(keys), design.keys(evaluation), samples))

    def outline(keys: pl.DataFrame) -> pl.DataFrame:
        return finish(Study(model_last(outline_of(names)(keys)), design.outline(), ()))

    return over_evaluation({**options, "group_by": groups}, compute, outline)


def _samples(
    evaluation: Evaluation, submissions: Sequence[Submission], design: Design, strata: list[int]
) -> Iterator[Sample]:
    each = iter(strata)
    units: dict[int, Array] = {}
    for scored in evaluation.score_each(submissions):
        for own in design.weigh(evaluation, scored):
            stratum, proteins = next(each), evaluation.targets.protein[own.targets]
            if len(odd := np.setxor1d(units.setdefault(stratum, proteins), proteins)):
                raise different_units(
                    len(odd), "protein", evaluation.targets.proteins.ids[int(odd[0])]
                )
            frequency = np.repeat([1, 0], [len(proteins), own.imagined])
            yield Sample(stratum, frequency, own.rows, own.width, own.evaluate)
        scored.submission.done()
