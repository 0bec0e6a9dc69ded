"""Frames, Arrow streams and files as one kind of input."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, cast, overload

import polars as pl

from loc_metrics.core.threads import Cluster
from loc_metrics.errors import InputError
from loc_metrics.sources.base import Frame, Source
from loc_metrics.sources.file_source import FileSource
from loc_metrics.sources.frames import FrameSource
from loc_metrics.sources.layout import TextFormat
from loc_metrics.sources.locations import Path, StorageOptions, find_files
from loc_metrics.sources.reader import Reader
from loc_metrics.sources.streams import StreamSource

__all__ = ["Cluster", "Data", "Frame", "StorageOptions", "files", "open_source", "table_function"]

Options = ParamSpec("Options")


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


EagerData: TypeAlias = pl.DataFrame | Path | Sequence[Path] | ArrowStream | Source
Data: TypeAlias = pl.LazyFrame | EagerData


class TableFunction(Protocol[Options]):
    """A function that gives a LazyFrame for a LazyFrame, and a DataFrame for anything else."""

    __name__: str

    @overload
    def __call__(
        self, data: pl.LazyFrame, /, *args: Options.args, **kwargs: Options.kwargs
    ) -> pl.LazyFrame: ...

    @overload
    def __call__(
        self, data: EagerData, /, *args: Options.args, **kwargs: Options.kwargs
    ) -> pl.DataFrame: ...


def table_function(function: Callable[Concatenate[Data, Options], Frame]) -> TableFunction[Options]:
    """Tell type checkers what they cannot infer. Nothing changes at run time."""
    return cast("TableFunction[Options]", function)


def files(
    paths: Path | Sequence[Path],
    *,
    separator: str | None = None,
    encoding: str | None = None,
    decimal_comma: bool = False,
    nulls: Mapping[str, Sequence[str]] | None = None,
    storage_options: StorageOptions | None = None,
) -> FileSource:
    """Files with the options that they need, to pass as the data of any function.

    `nulls` maps a column to the values that stand for "no value" in it, as in
    `{"prediction": ["unknown"]}`. Nothing is read until a function runs.

    >>> import loc_metrics as lm
    >>> _ = open("calls.txt", "w").write("truth|prediction\\na|a\\nb|?\\n")
    >>> lm.summary(files("calls.txt", separator="|", nulls={"prediction": ["?"]}))["coverage"][0]
    0.5
    """
    separator = "\t" if separator in ("\\t", "tab") else separator
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"separator= takes one character, not {separator!r}.")
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    spellings = {name: [v] if isinstance(v, str) else v for name, v in (nulls or {}).items()}
    reader = Reader(TextFormat(separator, encoding, decimal_comma), spellings)
    return FileSource(find_files(listed, storage_options), reader)


def is_paths(data: object) -> bool:
    items = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(item, str | os.PathLike) for item in items)


def open_source(
    data: Data, executor: Cluster | None = None, storage_options: StorageOptions | None = None
) -> Source:
    if is_paths(data):
        data = files(cast("Sequence[Path]", data), storage_options=storage_options)
    if isinstance(data, FileSource):
        return data if executor is None else replace(data, executor=executor)
    if executor is not None:
        raise InputError("executor= needs paths that the workers can read, not a table in memory.")
    if isinstance(data, Source):
        return data
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return FrameSource(data)
    if hasattr(data, "__arrow_c_stream__"):
        return StreamSource(data)
    raise InputError(
        f"Cannot read a {type(data).__name__}. Pass a Polars frame, a path, a list of paths, "
        "or an Arrow stream such as a PyArrow table, a DuckDB relation or a pandas frame."
    )
