"""Resampling the proteins of a CAFA evaluation, with the optima found anew each time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import find_cells
from loc_metrics.core.study import Sample, Study, summing
from loc_metrics.errors import InputError, require_choice
from loc_metrics.ontology.evaluation import Settings, prepare, read_grid
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.inputs import Submission
from loc_metrics.ontology.measures import (
    NORMALIZATIONS,
    curve_measures,
    optima,
    stack_columns,
    unit_changes,
)
from loc_metrics.ontology.submissions import over_submissions
from loc_metrics.ontology.truth import Benchmark, UnitSteps
from loc_metrics.sources import Frame


def over_cafa(
    options: Mapping[str, Any],
    groups: tuple[str, ...],
    unit: str | None,
    model: str | None,
    finish: Callable[[Study], pl.DataFrame],
) -> Frame:
    """If `model` is given, it becomes the last group column, and the models share resamples."""
    if unit not in (None, "protein"):
        raise InputError(f"CAFA measures are resampled by protein, so unit= cannot be {unit!r}.")
    if options["executor"] is not None:
        raise InputError("Resampling cafa_summary runs on this machine, and takes no executor=.")
    require_choice("normalization", options["normalization"], NORMALIZATIONS)
    settings = Settings(**{field.name: options[field.name] for field in fields(Settings)})
    grid = read_grid(options["thresholds"])

    def columns(keys: pl.DataFrame, namespace: pl.Series) -> list[pl.Series]:
        every = [*keys, namespace.alias("namespace")]
        return sorted(every, key=lambda column: column.name == model)

    def compute(submissions: list[Submission]) -> pl.DataFrame:
        evaluation = prepare(options["truth"], options["ontology"], settings, submissions)
        spaces = np.unique(evaluation.benchmark.members[0])
        namespace = evaluation.vocabulary.namespaces.gather(spaces).to_frame("namespace")
        keys = pl.concat(own.beside(namespace) for own in submissions)
        rest = keys.select(column for column in keys if column.name != model)
        strata = iter(rest.to_struct().rank("dense").to_list())

        def samples() -> Iterator[Sample]:
            for scored in evaluation.score_each(submissions):
                predictions, levels = scored.at(grid)
                changes = _changes(evaluation.benchmark, predictions)
                thresholds = None if isinstance(grid, str) else len(levels)
                for space in spaces:
                    yield _sample(
                        evaluation.benchmark,
                        changes,
                        space,
                        thresholds,
                        options["normalization"],
                        next(strata),
                    )
                scored.submission.done()

        return finish(Study(columns(keys.drop("namespace"), keys["namespace"]), None, samples()))

    def outline(keys: pl.DataFrame) -> pl.DataFrame:
        return finish(Study(columns(keys, pl.Series(dtype=pl.String)), None, ()))

    return over_submissions(options["predictions"], groups, compute, outline)


def _changes(benchmark: Benchmark, predictions: Annotations) -> dict[str, Array]:
    def describe(steps: UnitSteps) -> dict[str, Array]:
        return {"unit": steps.unit, "level": steps.level, **unit_changes(benchmark, steps)}

    return stack_columns(list(benchmark.map_steps(predictions, describe)))


def _sample(
    benchmark: Benchmark,
    changes: dict[str, Array],
    space: int,
    thresholds: int | None,
    normalization: str,
    stratum: int,
) -> Sample:
    namespace, members = benchmark.members
    members = members[namespace == space]
    own = np.flatnonzero(changes["unit"] % benchmark.graph.namespaces == space)
    place = np.zeros(benchmark.units, np.intp)
    place[members] = np.arange(len(members))
    unit, level = place[changes["unit"][own]], changes["level"][own]
    # The highest threshold counts even if nothing passes it, and level 0 passes none.
    top = int(level.max(initial=1)) if thresholds is None else thresholds
    (depths,), column = find_cells([np.append(top - level, [0, top])], [top + 1])
    shape = (len(members), len(depths))
    sums_of = {
        name: summing(unit, column[:-2], values[own], shape)
        for name, values in changes.items()
        if name not in ("unit", "level")
    }
    totals = np.stack(
        [np.ones(len(members)), benchmark.known[members], benchmark.known_information[members]], 1
    )

    def evaluate(times: Array) -> dict[str, Array]:
        times = times.astype(float)
        sums = {name: total(times).cumsum(axis=1) for name, total in sums_of.items()}
        n, known, information = (times @ totals).T[:, :, None]
        measures = curve_measures(sums, n, known, information, normalization)
        best = optima(depths[:-1].astype(float), {name: v[:, :-1] for name, v in measures.items()})
        best["coverage"] = measures["coverage"][:, -1]
        names = ("fmax", "coverage", "information_fmax", "smin")
        return {name: best[name] for name in names[: 2 if benchmark.information is None else 4]}

    ones = np.ones(len(members), np.int64)
    return Sample(stratum, ones, np.zeros(1, np.intp), 16 * len(depths), evaluate)
