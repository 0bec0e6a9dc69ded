"""Predictions as submissions: one for each model, read block by block from files or a table."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from loc_metrics.core.groups import require_free_names
from loc_metrics.core.series import column
from loc_metrics.counting.job import group_columns
from loc_metrics.errors import InputError
from loc_metrics.ontology.files.columns import declared_model, share_a_pair
from loc_metrics.ontology.files.lines import first_lines
from loc_metrics.ontology.inputs import field_files, parse_files
from loc_metrics.ontology.layouts import PAIR, PLAIN, Layout
from loc_metrics.sources import Data, Frame, open_source
from loc_metrics.sources.base import Source
from loc_metrics.sources.data_file import DataFile, blaming, titles
from loc_metrics.sources.file_source import FileSource

SHARD_NAME = re.compile(r"(part[-._]|data_)?([0-9]+|[0-9a-f]{8,})[-._]")


@dataclass(frozen=True)
class Submission:
    """The predictions of one group: its keys as a row, and a way to read them in blocks."""

    keys: pl.DataFrame
    blocks: Callable[[], Iterable[pl.DataFrame]]
    done: Callable[[], None] = lambda: None

    @property
    def name(self) -> str:
        return ", ".join(map(str, self.keys.row(0))) if self.keys.width else "the predictions"

    def beside(self, table: pl.DataFrame) -> pl.DataFrame:
        require_free_names(self.keys.columns, table.columns)
        keys = [key.new_from_index(0, table.height) for key in self.keys]
        return pl.DataFrame([*keys, *table])


def over_submissions(
    predictions: Data,
    layout: Layout,
    group_by: str | Sequence[str],
    compute: Callable[[list[Submission]], pl.DataFrame],
    outline: Callable[[pl.DataFrame], pl.DataFrame],
    scored: bool = True,
    split_by: Sequence[str] = (),
) -> Frame:
    """Compute on each group's predictions. A `model` column always sets groups apart.

    For a LazyFrame, `outline` gives the result's schema from the group columns without rows.

    The columns `split_by` are the truth's to tell apart. The predictions need not have them, and
    keep those that they have in their blocks.
    """
    source = open_source(predictions)
    names = source.names(PAIR) if field_files(source, PAIR) is None else []
    shared = [name for name in split_by if name in names]
    groups = tuple(name for name in group_columns(group_by) if name not in split_by)
    if (submissions := _file_submissions(source, (*groups, *shared), layout)) is not None:
        return compute([_pooled(submissions)] if "model" in split_by else submissions)
    if "model" in names and "model" not in (*groups, *shared):
        groups = ("model", *groups)
    require_free_names(groups, [*PAIR, "score"])
    if scored and not groups and isinstance(source, FileSource) and len(source.files) > 1:
        _require_shards(source, layout, shared)
    stored = layout.columns(source, [*groups, *shared], scored)

    def blocks(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        return layout.blocks(rows.rename(stored), [*groups, *shared], scored)

    def split(rows: pl.DataFrame) -> pl.DataFrame:
        keys = rows.select(map(column, groups))
        if not groups or rows.is_empty():
            return compute([Submission(keys.clear(1) if groups else keys, partial(blocks, rows))])
        parts = [part for _, part in rows.group_by(map(column, groups))]
        keys = pl.concat(part.head(1).select(map(column, groups)) for part in parts)
        order = keys.select(pl.arg_sort_by(list(keys), nulls_last=True)).to_series()
        return compute([Submission(keys[i], partial(blocks, parts[i])) for i in order])

    return source.compute(
        split,
        list(stored),
        _number_columns(stored) if scored else [],
        outline=lambda rows: outline(rows.select(map(column, groups))),
    )


def _pooled(submissions: list[Submission]) -> Submission:
    """All models as one, whose rows name their model, for a truth that has a `model` column."""
    return Submission(
        pl.DataFrame(),
        lambda: (each.beside(rows) for each in submissions for rows in each.blocks()),
    )


def holds_scores(source: FileSource) -> bool:
    """Whether text in the field's formats is a submission and not annotations."""
    start = "\n".join(first_lines(source.files[0], source.options.encoding))
    start = start.replace(source.options.separator or "\t", "\t").replace('"', "")
    return bool(re.search(r"(?m)^[^!#\s]+[ \t]+[^\t\n]+[ \t]+[-+.,0-9eE]+\s*$", start))


def _require_shards(source: FileSource, layout: Layout, keys: Sequence[str]) -> None:
    """Files that score a pair under the same `keys` are two submissions, unless numbered."""
    if all(SHARD_NAME.match(os.path.basename(file.location)) for file in source.files):
        return
    tables = (
        pl.concat(_predictions(replace(source, files=[file]), layout, keys))
        .drop("score")
        .cast(pl.String)
        for file in source.files
    )
    if share_a_pair(tables):
        raise InputError(
            f"{source.files[0].name} and the files beside it score some of the same pairs. If they "
            "are several submissions, set file_column= to model, or give them a model column."
        )


def _file_submissions(
    source: Source, groups: tuple[str, ...], layout: Layout
) -> list[Submission] | None:
    """A submission for each text file or declared model, unless they are the shards of a table."""
    if not isinstance(source, FileSource):
        return None
    files = source.files
    is_folder = len(files) > 1 or files[0].is_from_listing or source.file_column == "model"
    if field_files(source, PAIR) is None and (
        not is_folder
        or files[0].format != "delimited"
        or {"model", *groups} & set(source.names(PAIR))
    ):
        return None
    if extra := [name for name in groups if name != "model"]:
        raise InputError(f"There is no column {extra[0]!r}: submission files have only a model.")
    models = sorted(_models(source).items())
    return [
        Submission(
            pl.DataFrame({"model": [name]} if is_folder or groups else None),
            partial(_predictions, replace(source, files=model_files), layout),
            partial(source.progress, position / len(models)),
        )
        for position, (name, model_files) in enumerate(models, 1)
    ]


def _models(source: FileSource) -> dict[str, list[DataFile]]:
    """CAFA takes a file for each species, and those of one author and model are one submission."""
    names = titles(source.files, keeps_folders=True)
    models = {name: [file] for name, file in zip(names, source.files, strict=True)}
    declared: dict[str | None, list[str]] = {}
    for name, (file,) in models.items() if len(models) > 1 else ():
        is_text = field_files(replace(source, files=[file]), PAIR) is not None
        declared.setdefault(declared_model(file, source.options) if is_text else None, []).append(
            name
        )
    for model, members in declared.items():
        if model is None or len(members) < 2:
            continue
        parts = (pl.concat(_predictions(replace(source, files=models[name]))) for name in members)
        if not share_a_pair(part.select(PAIR) for part in parts):
            merged = [file for name in members for file in models.pop(name)]
            models[members[0] if model in models else model] = merged
    return models


def _predictions(
    source: FileSource, layout: Layout = PLAIN, keys: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    for file in source.files:
        single = replace(source, files=[file])
        if (text := field_files(single, PAIR)) is None:
            with blaming(file):
                names = layout.columns(single, keys, scored=True)
                rows = single.read_as_typed(list(names), _number_columns(names)).rename(names)
                blocks = layout.blocks(rows, keys, scored=True)
                yield from (block.cast({"score": pl.Float64}) for block in blocks)
        else:
            for rows in parse_files(text, (*PAIR, "score")):
                yield from layout.blocks(rows, scored=True)


def _number_columns(names: Mapping[str, str]) -> list[str]:
    """Vectors are read as they are stored, and so may be text."""
    return ["score"] if {"term", "score"} <= set(names) else []
