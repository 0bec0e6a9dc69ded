"""The tables that the ontology functions take, from frames or from the field's files."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from loc_metrics.core.checks import require_filled
from loc_metrics.core.groups import require_free_names
from loc_metrics.errors import InputError
from loc_metrics.ontology.arguments import Ids
from loc_metrics.ontology.files.columns import declared_model, parse_columns, share_a_pair
from loc_metrics.ontology.files.gaf import is_gaf, parse_gaf
from loc_metrics.ontology.files.lines import first_lines
from loc_metrics.ontology.files.obo import parse_obo
from loc_metrics.ontology.layouts import PAIR as PAIR
from loc_metrics.ontology.layouts import PLAIN, Layout, protein_column
from loc_metrics.ontology.vocabulary import (
    ONTOLOGY_COLUMNS,
    Vocabulary,
    build_vocabulary,
    flat_vocabulary,
)
from loc_metrics.sources import Data, open_source
from loc_metrics.sources.base import Source
from loc_metrics.sources.data_file import DataFile, blaming, titles
from loc_metrics.sources.file_source import FileSource
from loc_metrics.sources.formats.base import Request
from loc_metrics.sources.formats.delimited import Delimited
from loc_metrics.sources.formats.parquet import is_parquet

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


def field_files(source: Source, expected: Sequence[str]) -> FileSource | None:
    """The source, if it is text in one of the field's formats and not a table with a header."""
    if not isinstance(source, FileSource):
        return None
    file = source.files[0]
    with blaming(file):
        if not file.ending and file.format == "parquet":
            return None if is_parquet(file) else source
        if file.format != "delimited":
            return None
        if not any(map(str.strip, first_lines(file, source.options.encoding))):
            return source
        header = Delimited().header(file, Request(source.options, expected))
    if set(expected) <= set(header.names):
        return None
    if file.ending != ".csv":
        return source
    # Kaggle's `EntryID,term,aspect`: the first column is the protein, whatever it is called.
    is_positional = tuple(expected) == PAIR and header.names[1:2] == ["term"]
    if not is_positional or header.start or "model" in header.names:
        return None
    return replace(source, options=replace(source.options, separator=header.separator))


def holds_scores(source: FileSource) -> bool:
    """Whether text in the field's formats is a submission and not annotations."""
    start = "\n".join(first_lines(source.files[0], source.options.encoding))
    start = start.replace(source.options.separator or "\t", "\t").replace('"', "")
    return bool(re.search(r"(?m)^[^!#\s]+[ \t]+[^\t\n]+[ \t]+[-+.,0-9eE]+\s*$", start))


def read_layout(separators: str | None, positions: Ids | None) -> Layout:
    if isinstance(positions, set | frozenset):
        raise InputError("positions= needs the terms in their order, and a set has none.")
    if isinstance(positions, Mapping):
        positions = _in_order_of_place(positions)
    return Layout(separators, None if positions is None else load_ids(positions, "term")["term"])


def _in_order_of_place(mapping: Mapping[Any, Any]) -> list[Any]:
    """From places to terms, or from terms to places."""
    for by_place in (mapping, {place: term for term, place in mapping.items()}):
        if set(by_place) == set(range(len(mapping))):
            return [by_place[place] for place in range(len(mapping))]
    raise InputError("positions= as a mapping needs each place from 0 up, once.")


def annotation_columns(source: Source) -> list[str]:
    """The named columns. Text in the field's formats has some only under a header like Kaggle's."""
    if (text := field_files(source, PAIR)) is None:
        return source.names(PAIR)
    first = first_lines(text.files[0], text.options.encoding)[0].replace('"', "")
    separators = re.escape(text.options.separator or "\t")
    return source.names(["term"]) if re.split(separators, first)[1:2] == ["term"] else []


def load_annotations(
    data: Data,
    layout: Layout = PLAIN,
    keys: Sequence[str] = (),
    evidence: str | Collection[str] | None = None,
) -> pl.DataFrame:
    """A row for each protein and term, with those of the `keys` that the table has."""
    source = open_source(data)
    text, present = field_files(source, PAIR), annotation_columns(source)
    keys = [name for name in dict.fromkeys(keys) if name in present and name not in PAIR]
    if text is None or keys:
        names = layout.columns(source, keys, scored=False)
        if text is not None:
            del names[protein_column(present)]
            names[present[0]] = "protein"
        return pl.concat(layout.blocks(source.read(list(names)).rename(names), keys))
    encoding = text.options.encoding
    gafs = [file for file in text.files if is_gaf(file, encoding)]
    tables = [parse_gaf(gafs, encoding, evidence)] if gafs else []
    for file in (file for file in text.files if file not in gafs):
        rows = pl.concat(parse_columns(file, text.options, PAIR))
        with blaming(file):
            tables += layout.blocks(rows)
    return pl.concat(tables)


def load_information(data: Data) -> pl.DataFrame:
    source, names = open_source(data), ("term", "information")
    if (text := field_files(source, names)) is None:
        return require_filled(source.read(names[:1], names[1:]))
    return pl.concat(_parse_all(text, names))


def load_ids(data: Ids, name: str) -> pl.DataFrame:
    """A list of terms or of proteins, as the column `name`, with a table's `namespace` if any."""
    if isinstance(data, list | tuple | set | frozenset | range | np.ndarray | pl.Series):
        return pl.Series(name, data if isinstance(data, pl.Series) else list(data)).to_frame()
    source = open_source(data)  # type: ignore[arg-type]
    if (text := field_files(source, [name])) is not None:
        return pl.concat(_parse_all(text, [name]))
    present = source.names([name])
    stored = protein_column(present) if name == "protein" else name
    return source.read([stored, *{"namespace"}.intersection(present)]).rename({stored: name})


def load_vocabulary(ontology: Data | None, terms: Callable[[], Iterable[pl.Series]]) -> Vocabulary:
    """Without an ontology, the terms in use are flat labels."""
    if ontology is None:
        return flat_vocabulary(*terms())
    source = open_source(ontology)
    if (text := field_files(source, ONTOLOGY_COLUMNS)) is None:
        return build_vocabulary(source.read(ONTOLOGY_COLUMNS))
    return build_vocabulary(load_obo(text))


def load_obo(source: FileSource) -> pl.DataFrame:
    return pl.concat(parse_obo(file, source.options.encoding) for file in source.files)


def require_shards(source: FileSource, layout: Layout, keys: Sequence[str]) -> None:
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


def file_submissions(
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
            partial(_predictions, replace(source, files=own), layout),
            partial(source.progress, position / len(models)),
        )
        for position, (name, own) in enumerate(models, 1)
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
    for model, own in declared.items():
        if model is None or len(own) < 2:
            continue
        parts = (pl.concat(_predictions(replace(source, files=models[name]))) for name in own)
        if not share_a_pair(part.select(PAIR) for part in parts):
            merged = [file for name in own for file in models.pop(name)]
            models[own[0] if model in models else model] = merged
    return models


def _predictions(
    source: FileSource, layout: Layout = PLAIN, keys: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    for file in source.files:
        own = replace(source, files=[file])
        if (text := field_files(own, PAIR)) is None:
            with blaming(file):
                names = layout.columns(own, keys, scored=True)
                rows = own.read_as_typed(list(names), number_columns(names)).rename(names)
                blocks = layout.blocks(rows, keys, scored=True)
                yield from (block.cast({"score": pl.Float64}) for block in blocks)
        else:
            for rows in _parse_all(text, (*PAIR, "score")):
                yield from layout.blocks(rows, scored=True)


def number_columns(names: Mapping[str, str]) -> list[str]:
    """Vectors are read as they are stored, and so may be text."""
    return ["score"] if {"term", "score"} <= set(names) else []


def _parse_all(source: FileSource, names: Sequence[str]) -> Iterator[pl.DataFrame]:
    for file in source.files:
        yield from parse_columns(file, source.options, names)
