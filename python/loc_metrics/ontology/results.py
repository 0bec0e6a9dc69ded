"""From the arguments of a CAFA function to its result, now or when a plan is collected."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import polars as pl

from loc_metrics.core.groups import require_free_names
from loc_metrics.core.series import column
from loc_metrics.counting.job import group_columns
from loc_metrics.ontology.evaluation import (
    GAINED_COLUMNS,
    Evaluation,
    Settings,
    load_truth,
    prepare,
)
from loc_metrics.ontology.inputs import annotation_columns, load_annotations
from loc_metrics.ontology.layouts import PLAIN, Layout
from loc_metrics.ontology.submissions import Submission, over_submissions
from loc_metrics.sources import Data, Frame, open_source

Arguments: TypeAlias = Mapping[str, Any]

COUNT_COLUMNS = (
    *("n", "support", "unknown_terms", "tp", "fp", "fn"),
    *("known", "added", "added_predicted", "removed", "removed_predicted"),
)


def outline_of(
    names: Sequence[str], layout: Layout = PLAIN, **ids_from: Data | None
) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """The result without rows, after the groups. Ids are text unless they came as integers."""

    def outline(groups: pl.DataFrame) -> pl.DataFrame:
        require_free_names(groups.columns, names)
        types: dict[str, pl.DataType] = dict.fromkeys(GAINED_COLUMNS, pl.String())
        types |= dict.fromkeys(COUNT_COLUMNS, pl.Int64())
        for name, data in ids_from.items():
            if data is not None:
                rows = data.clear() if isinstance(data, pl.LazyFrame) else data
                if (dtype := load_annotations(rows, layout).schema[name]).is_integer():
                    types[name] = dtype
        return pl.DataFrame(
            schema=groups.schema | {name: types.get(name, pl.Float64) for name in names}
        )

    return outline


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
