"""Frames, Arrow streams and files as one kind of input."""

import os
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, Literal, Protocol, TypeAlias, cast

import polars as pl

from loc_metrics.core.threads import Cluster
from loc_metrics.errors import InputError, listed, require_choice
from loc_metrics.sources.base import Frame, Source
from loc_metrics.sources.data_file import ENDINGS, DataFile, titles
from loc_metrics.sources.file_source import FileSource
from loc_metrics.sources.formats.base import Options
from loc_metrics.sources.frames import FrameSource, frame_of
from loc_metrics.sources.locations import Path, find_files
from loc_metrics.sources.stores import StorageOptions
from loc_metrics.sources.streams import StreamSource

__all__ = ["Cluster", "Data", "Frame", "StorageOptions", "files", "open_source"]


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


EagerData: TypeAlias = (
    pl.DataFrame | Mapping[str, Any] | Path | Sequence[Path] | ArrowStream | Source
)
Data: TypeAlias = pl.LazyFrame | EagerData


def files(
    paths: Path | Sequence[Path],
    *,
    format: Literal["csv", "tsv", "json", "jsonl", "parquet", "arrow", "xlsx"] | None = None,
    columns: Sequence[str] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal_comma: bool = False,
    escape: str | None = None,
    nulls: Mapping[str, Sequence[str]] | None = None,
    file_column: str | None = None,
    storage_options: StorageOptions | None = None,
) -> FileSource:
    """Files with the options that they need, to pass as the data of any function.

    The files are listed now, and read when a function runs.

    Args:
        paths: Files, folders, globs or URLs.
        format: That of the files, if their names do not end in it.
        columns: The names of all the columns, in order, for text files that have no header.
        separator: The character between the columns of a text file, if it is not a comma, a
            semicolon or a tab.
        encoding: That of text files, if it is not UTF-8, such as cp1252 or utf-16.
        decimal_comma: Numbers in text files are written like 0,5.
        escape: The character before a quote inside a quoted field, such as Spark's backslash.
        nulls: For each column, the values that stand for "no value" in it, as in
            `{"prediction": ["unknown"]}`. With `[""]`, markers such as NA are labels.
        file_column: Add a column of this name, which holds each file's name without its ending.
        storage_options: Arguments for PyArrow's S3 or GCS file system.

    >>> import loc_metrics as lm
    >>> _ = open("calls.txt", "w").write("truth|prediction\\na|a\\nb|?\\n")
    >>> lm.summary(files("calls.txt", separator="|", nulls={"prediction": ["?"]}))["coverage"][0]
    0.5
    """
    separator = "\t" if separator in ("\\t", "tab") else separator
    escape = None if escape == '"' else escape
    for name, mark in (("separator", separator), ("escape", escape)):
        if mark is not None and (len(mark) != 1 or mark in '"\r\n\0' or not mark.isascii()):
            raise InputError(f"{name}= takes one ASCII character, not {mark!r}.")
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"encoding= does not know {encoding!r}.") from None
    if not isinstance(nulls, Mapping | None):
        raise InputError('nulls= maps columns to values, as in {"prediction": ["unknown"]}.')
    spellings = {
        name: list(map(str, [values] if isinstance(values, str | int | float) else values))
        for name, values in (nulls or {}).items()
    }
    found = find_files([paths] if isinstance(paths, str | os.PathLike) else paths, storage_options)
    if format is not None:
        require_choice("format", format, [ending.removeprefix(".") for ending in ENDINGS])
        found = [file._replace(given_ending=f".{format}") for file in found]
    if file_column is not None:
        found = [file._replace(title=name) for file, name in zip(found, titles(found), strict=True)]
    header = () if columns is None else _given_header(columns, found)
    options = Options(separator, encoding, decimal_comma, escape, spellings, header)
    return FileSource(found, options, file_column)


def _given_header(columns: Sequence[str], found: Sequence[DataFile]) -> tuple[str, ...]:
    names = (columns,) if isinstance(columns, str) else tuple(columns)
    is_ordered = not isinstance(columns, Set | Mapping)
    if not (names and is_ordered and all(isinstance(name, str) for name in names)):
        raise InputError(f"columns= takes a list with a name for each column, not {columns!r}.")
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"columns= names {listed(repeated)} more than once.")
    for file in found:
        if file.format not in ("delimited", "excel"):
            raise InputError(
                f"{file.name}: columns= is for text with no header. If this is such text, "
                "say so with format=."
            )
    return names


def is_paths(data: object) -> bool:
    items = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(item, str | os.PathLike) for item in items)


def open_source(
    data: Data, executor: Cluster | None = None, storage_options: StorageOptions | None = None
) -> Source:
    if is_paths(data):
        data = files(cast("Sequence[Path]", data), storage_options=storage_options)
    if isinstance(data, FileSource):
        return (data if executor is None else replace(data, executor=executor)).pinned()
    if executor is not None:
        raise InputError("executor= needs paths that the workers can read, not a table in memory.")
    if isinstance(data, Source):
        return data
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return FrameSource(data)
    if isinstance(data, Mapping):
        return FrameSource(frame_of(data))
    if hasattr(data, "__arrow_c_stream__") or hasattr(data, "scanner"):
        return StreamSource(data)
    raise InputError(
        f"Cannot read a {type(data).__name__}. Pass a Polars frame, a mapping of columns, paths, "
        "or an Arrow stream such as a PyArrow table, a DuckDB relation or a pandas frame."
    )
