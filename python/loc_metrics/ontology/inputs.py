"""The tables that the ontology functions take, from frames or from the field's files."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from loc_metrics.core.checks import require_filled
from loc_metrics.measures.positions import read_positions
from loc_metrics.ontology.arguments import Ids
from loc_metrics.ontology.files.columns import parse_columns
from loc_metrics.ontology.files.gaf import is_gaf, parse_gaf
from loc_metrics.ontology.files.lines import first_lines
from loc_metrics.ontology.files.obo import parse_obo
from loc_metrics.ontology.layouts import PAIR, PLAIN, Layout, protein_column
from loc_metrics.ontology.vocabulary import (
    ONTOLOGY_COLUMNS,
    Vocabulary,
    build_vocabulary,
    flat_vocabulary,
)
from loc_metrics.sources import Data, Frame, open_source
from loc_metrics.sources.base import Source
from loc_metrics.sources.data_file import blaming
from loc_metrics.sources.file_source import FileSource
from loc_metrics.sources.formats.base import Request
from loc_metrics.sources.formats.delimited import Delimited
from loc_metrics.sources.formats.parquet import is_parquet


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
        start = "".join(first_lines(file, source.options.encoding))
        # The search for a header can take longer than reading the file, so a quick look is first.
        lacks_header = file.ending != ".csv" and not all(name in start for name in expected)
        if lacks_header or not start.strip():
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


def read_layout(separators: str | None, positions: Ids | None) -> Layout:
    if positions is None:
        return Layout(separators)
    is_listed = isinstance(positions, Mapping | Set)
    terms: Any = positions if is_listed else load_ids(positions, "term")["term"].drop_nulls()
    return Layout(separators, pl.Series("term", read_positions(terms).labels))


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


def over_annotations(
    data: Data,
    layout: Layout,
    compute: Callable[[pl.DataFrame], pl.DataFrame],
    outline: Callable[[pl.DataFrame], pl.DataFrame],
) -> Frame:
    """Compute now, or when a LazyFrame is collected."""
    if not isinstance(data, pl.LazyFrame):
        return compute(load_annotations(data, layout))
    source = open_source(data)
    return source.compute(
        lambda rows: compute(load_annotations(rows, layout)),
        list(layout.columns(source, (), scored=False)),
        outline=lambda _: outline(pl.DataFrame()),
    )


def load_information(data: Data) -> pl.DataFrame:
    source, names = open_source(data), ("term", "information")
    if (text := field_files(source, names)) is None:
        return require_filled(source.read(names[:1], names[1:]))
    return pl.concat(parse_files(text, names))


def load_ids(data: Ids, name: str) -> pl.DataFrame:
    """A list of terms or of proteins, as the column `name`, with a table's `namespace` if any."""
    if isinstance(data, list | tuple | set | frozenset | range | np.ndarray | pl.Series):
        return pl.Series(name, data if isinstance(data, pl.Series) else list(data)).to_frame()
    source = open_source(data)  # type: ignore[arg-type]
    if (text := field_files(source, [name])) is not None:
        return pl.concat(parse_files(text, [name]))
    present = source.names([name])
    stored = protein_column(present) if name == "protein" else name
    return source.read([stored, *{"namespace"}.intersection(present)]).rename({stored: name})


def load_vocabulary(ontology: Data | None, terms: Callable[[], Iterable[pl.Series]]) -> Vocabulary:
    """Without an ontology, the terms in use are flat labels."""
    if ontology is None:
        return flat_vocabulary(*terms())
    return build_vocabulary(load_ontology(ontology))


def load_ontology(ontology: Data) -> pl.DataFrame:
    source = open_source(ontology)
    if (text := field_files(source, ONTOLOGY_COLUMNS)) is not None:
        return load_obo(text)
    return source.read([*ONTOLOGY_COLUMNS, *{"name"}.intersection(source.names(ONTOLOGY_COLUMNS))])


def load_obo(source: FileSource) -> pl.DataFrame:
    return pl.concat(parse_obo(file, source.options.encoding) for file in source.files)


def parse_files(source: FileSource, names: Sequence[str]) -> Iterator[pl.DataFrame]:
    for file in source.files:
        yield from parse_columns(file, source.options, names)
