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
from loc_metrics.ontology.files.columns import parse_annotations, parse_columns
from loc_metrics.ontology.files.obo import parse_obo
from loc_metrics.ontology.vocabulary import (
    ONTOLOGY_COLUMNS,
    Vocabulary,
    build_vocabulary,
    flat_vocabulary,
)
from loc_metrics.sources import Data, open_source
from loc_metrics.sources.base import Source
from loc_metrics.sources.file_source import FileSource
from loc_metrics.sources.layout import find_header, open_text
from loc_metrics.sources.locations import DataFile
from loc_metrics.sources.reader import blaming

PAIR = ("protein", "term")
TABLE_ENDING = re.compile(r"\.(parquet|parq|pq|csv|json|jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
SHARD_NAME = re.compile(r"(part[-._]|data_)?([0-9]+|[0-9a-f]{8,})[-._]")
MODEL_ENDING = re.compile(r"(\.(tsv|txt|csv|tab))?(\.gz)?$", re.IGNORECASE)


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
    if not isinstance(source, FileSource) or TABLE_ENDING.search(source.files[0].path):
        return None
    file = source.files[0]
    with blaming(file):
        with file.open_stream() as stream:
            start = stream.read(4)
        if start == b"PAR1":
            return None
        is_table = start and file.format == "delimited"
        if is_table and set(expected) <= set(find_header(file, source.reader.form, expected).names):
            return None
    return source


def holds_scores(source: FileSource) -> bool:
    """Whether text in the field's formats is a submission and not annotations."""
    file = source.files[0]
    with blaming(file), open_text(file, source.reader.form.encoding) as text:
        start = text.read(1 << 16).replace(source.reader.form.separator or "\t", "\t")
    return bool(re.search(r"(?m)^[^!#\s]+[ \t]+[^\t\n]+[ \t]+[-+.,0-9eE]+\s*$", start))


def load_annotations(data: Data, evidence: str | Collection[str] | None = None) -> pl.DataFrame:
    source = open_source(data)
    if (text := field_files(source, PAIR)) is None:
        return require_filled(source.read(PAIR))
    form = text.reader.form
    return pl.concat(b for file in text.files for b in parse_annotations(file, form, evidence))


def load_information(data: Data) -> pl.DataFrame:
    source, names = open_source(data), ("term", "information")
    if (text := field_files(source, names)) is None:
        return require_filled(source.read(names[:1], names[1:]))
    form = text.reader.form
    return pl.concat(b for file in text.files for b in parse_columns(file, form, names))


def load_terms(data: Data | Collection[str]) -> pl.Series:
    if isinstance(data, list | tuple | set | frozenset | pl.Series):
        return data if isinstance(data, pl.Series) else pl.Series(list(data))
    source = open_source(data)  # type: ignore[arg-type]
    if (text := field_files(source, ["term"])) is None:
        return source.read(["term"]).to_series()
    form = text.reader.form
    return pl.concat(b for f in text.files for b in parse_columns(f, form, ["term"])).to_series()


def load_vocabulary(ontology: Data | None, terms: Callable[[], Iterable[pl.Series]]) -> Vocabulary:
    """Without an ontology, the terms in use are flat labels."""
    if ontology is None:
        return flat_vocabulary(*terms())
    source = open_source(ontology)
    if (text := field_files(source, ONTOLOGY_COLUMNS)) is None:
        return build_vocabulary(source.read(ONTOLOGY_COLUMNS))
    return build_vocabulary(load_obo(text))


def load_obo(source: FileSource) -> pl.DataFrame:
    return pl.concat(parse_obo(file, source.reader.form.encoding) for file in source.files)


def require_shards(source: FileSource) -> None:
    """Files that score the same pair are two submissions, unless a writer numbered them."""
    if all(SHARD_NAME.match(os.path.basename(file.path)) for file in source.files):
        return
    tables = (replace(source, files=[file]).read(PAIR).cast(pl.String) for file in source.files)
    hashes = pl.concat(table.hash_rows().unique() for table in tables)
    if hashes.n_unique() < len(hashes):
        raise InputError(
            f"{source.files[0].name} and the files beside it score some of the same pairs. "
            "If they are several submissions, give them a model column or model=NAME folders."
        )


def file_submissions(source: Source, groups: tuple[str, ...]) -> list[Submission] | None:
    """A submission for each text file, unless the files are the shards of a table."""
    if not isinstance(source, FileSource):
        return None
    files = source.files
    is_folder = len(files) > 1 or files[0].is_from_listing
    if field_files(source, PAIR) is None and (
        not is_folder
        or files[0].format != "delimited"
        or {"model", *groups} & set(source.names(PAIR))
    ):
        return None
    if extra := [name for name in groups if name != "model"]:
        raise InputError(f"There is no column {extra[0]!r}: submission files have only a model.")
    named = sorted(zip(_model_names(files), files, strict=True), key=lambda pair: pair[0])
    return [
        Submission(
            pl.DataFrame({"model": [name]} if is_folder or groups else None),
            partial(_prediction_blocks, replace(source, files=[file])),
            partial(source.progress, position / len(files)),
        )
        for position, (name, file) in enumerate(named, 1)
    ]


def _prediction_blocks(source: FileSource) -> Iterator[pl.DataFrame]:
    if field_files(source, PAIR) is None:
        with blaming(source.files[0]):
            table = require_filled(source.read_as_typed(PAIR, ["score"]))
        yield table.cast({"score": pl.Float64})
    else:
        yield from parse_columns(source.files[0], source.reader.form, (*PAIR, "score"))


def _model_names(files: list[DataFile]) -> list[str]:
    """The paths below the common folder, without their endings unless those tell them apart."""
    paths = [os.path.abspath(file.path) for file in files]
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    names = [os.path.relpath(path, root).replace(os.sep, "/") for path in paths]
    stems = [MODEL_ENDING.sub("", name, count=1) for name in names]
    return stems if len(set(stems)) == len(stems) else names
