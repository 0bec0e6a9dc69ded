"""The tables that the ontology functions take, from frames or from the field's files."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from loc_metrics.core.checks import require_filled
from loc_metrics.core.groups import require_free_names
from loc_metrics.errors import InputError
from loc_metrics.ontology.files.columns import declared_model, parse_columns, share_a_pair
from loc_metrics.ontology.files.gaf import is_gaf, parse_gaf
from loc_metrics.ontology.files.lines import first_lines
from loc_metrics.ontology.files.obo import parse_obo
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

PAIR = ("protein", "term")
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


def load_annotations(data: Data, evidence: str | Collection[str] | None = None) -> pl.DataFrame:
    source = open_source(data)
    if (text := field_files(source, PAIR)) is None:
        return require_filled(source.read(PAIR))
    encoding = text.options.encoding
    gafs = [file for file in text.files if is_gaf(file, encoding)]
    tables = [parse_gaf(gafs, encoding, evidence)] if gafs else []
    others = [file for file in text.files if file not in gafs]
    return pl.concat([*tables, *_parse_all(replace(text, files=others), PAIR)])


def load_information(data: Data) -> pl.DataFrame:
    source, names = open_source(data), ("term", "information")
    if (text := field_files(source, names)) is None:
        return require_filled(source.read(names[:1], names[1:]))
    return pl.concat(_parse_all(text, names))


def load_terms(data: Data | Collection[str], name: str = "term") -> pl.Series:
    """A list of terms or, under another column's `name`, of other ids."""
    if isinstance(data, list | tuple | set | frozenset | pl.Series):
        return data if isinstance(data, pl.Series) else pl.Series(list(data))
    source = open_source(data)  # type: ignore[arg-type]
    if (text := field_files(source, [name])) is None:
        return source.read([name]).to_series()
    return pl.concat(_parse_all(text, [name])).to_series()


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


def require_shards(source: FileSource, keys: Sequence[str] = ()) -> None:
    """Files that score a pair under the same `keys` are two submissions, unless numbered."""
    if all(SHARD_NAME.match(os.path.basename(file.location)) for file in source.files):
        return
    tables = (
        replace(source, files=[file]).read_as_typed([*PAIR, *keys]).cast(pl.String)
        for file in source.files
    )
    if share_a_pair(tables):
        raise InputError(
            f"{source.files[0].name} and the files beside it score some of the same pairs. If they "
            "are several submissions, set file_column= to model, or give them a model column."
        )


def file_submissions(source: Source, groups: tuple[str, ...]) -> list[Submission] | None:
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
            partial(_predictions, replace(source, files=own)),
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


def _predictions(source: FileSource) -> Iterator[pl.DataFrame]:
    for file in source.files:
        own = replace(source, files=[file])
        if (text := field_files(own, PAIR)) is None:
            with blaming(file):
                table = require_filled(own.read_as_typed(PAIR, ["score"]))
            yield table.cast({"score": pl.Float64})
        else:
            yield from _parse_all(text, (*PAIR, "score"))


def _parse_all(source: FileSource, names: Sequence[str]) -> Iterator[pl.DataFrame]:
    for file in source.files:
        yield from parse_columns(file, source.options, names)
