"""From the arguments of a CAFA function to its evaluation, now or when a plan is collected."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import polars as pl

from loc_metrics.core.series import column
from loc_metrics.counting.job import group_columns
from loc_metrics.ontology.evaluation import Evaluation, Settings, load_truth, prepare
from loc_metrics.ontology.inputs import Submission, annotation_columns
from loc_metrics.ontology.submissions import over_submissions
from loc_metrics.sources import Frame, open_source

Arguments: TypeAlias = Mapping[str, Any]


def over_evaluation(
    arguments: Arguments,
    compute: Callable[[Evaluation, list[Submission]], pl.DataFrame],
    outline: Callable[[pl.DataFrame], pl.DataFrame],
    later: Callable[[], Sequence[pl.DataFrame]] = tuple,
) -> Frame:
    """Each group column is the truth's if it has it, and else the predictions'.

    Both functions put the predictions' keys before the truth's, and here they get the order asked
    for. `outline` makes the result without rows from the keys without rows. `later` gives the
    releases whose terms a flat vocabulary needs too.
    """
    settings, groups = Settings.among(arguments), group_columns(arguments["group_by"])
    truth, order = open_source(arguments["truth"]), groups
    if "model" not in groups:
        order = ("model", *groups)
    present = annotation_columns(truth)
    split_by = [name for name in order if name in present]

    def arranged(table: pl.DataFrame) -> pl.DataFrame:
        keys = [column(name) for name in order if name in table.columns]
        if not (split_by and keys):
            return table
        rest = [column(name) for name in table.columns if name not in order]
        return table.select(*keys, *rest).sort(keys, nulls_last=True, maintain_order=True)

    def evaluate(submissions: list[Submission]) -> pl.DataFrame:
        evaluation = prepare(
            truth, arguments["ontology"], settings, submissions, later(), split_by=split_by
        )
        return arranged(compute(evaluation, submissions))

    def without_rows(keys: pl.DataFrame) -> pl.DataFrame:
        given = arguments["truth"]
        if split_by:
            rows = given.clear() if isinstance(given, pl.LazyFrame) else truth
            schema = load_truth(rows, settings.layout, split_by).schema
            keys = pl.DataFrame(schema={**keys.schema, **{name: schema[name] for name in split_by}})
        return arranged(outline(keys))

    return over_submissions(
        arguments["predictions"], settings.layout, groups, evaluate, without_rows, split_by=split_by
    )
