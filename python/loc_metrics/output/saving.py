"""Writing results: whole or not at all, and with text that stays text."""

import json
import os
import shutil
import signal
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import polars as pl

from loc_metrics.errors import InputError, listed
from loc_metrics.output.values import as_csv_types, as_json_types, json_values
from loc_metrics.sources import saved

PAPER_FORMATS: dict[str, Literal["markdown", "latex"]] = {".md": "markdown", ".tex": "latex"}
TABLE_ENDINGS = (".parquet", ".csv", ".tsv", ".json", ".jsonl", *PAPER_FORMATS)
CHART_ENDINGS = (".png", ".svg", ".pdf", ".html")
WRITTEN_ROWS = 100_000


def require_ending(path: str | os.PathLike[str], endings: tuple[str, ...]) -> str:
    ending = Path(path).suffix.lower()
    if ending not in endings:
        raise InputError(f"{os.fspath(path)}: the name must end in one of {listed(endings)}.")
    return ending


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A hidden file that takes the place of `path` once it is complete."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    with _ending_on_sigterm():
        try:
            draft.touch()
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(target)
        except (OSError, pl.exceptions.ComputeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"{os.fspath(path)}: cannot write it: {reason}.") from None
        finally:
            draft.unlink(missing_ok=True)


def save_table(table: pl.DataFrame | pl.LazyFrame, path: str | os.PathLike[str]) -> None:
    """A LazyFrame is streamed as it is, so it must hold no text of the user's."""
    ending = require_ending(path, TABLE_ENDINGS)
    separator = {".csv": ",", ".tsv": "\t"}.get(ending)
    with replacing(path) as draft:
        if ending == ".parquet":
            table.lazy().sink_parquet(draft)
        elif ending in PAPER_FORMATS:
            # Its library is slow to import, and every command loads this module.
            from loc_metrics.output.tables import format_table

            draft.write_text(format_table(table, PAPER_FORMATS[ending]), encoding="utf-8")
        elif isinstance(table, pl.LazyFrame) and separator:
            table.sink_csv(draft, separator=separator)
        elif isinstance(table, pl.LazyFrame) and ending == ".jsonl":
            table.sink_ndjson(draft)
        elif separator:
            _write_delimited(table.lazy().collect(), draft, separator)
        else:
            _write_json(table.lazy().collect(), draft, ending == ".json")


def _write_json(table: pl.DataFrame, path: Path, is_array: bool) -> None:
    with path.open("wb") as file:
        file.write(b"[" * is_array)
        for number, rows in enumerate(as_json_types(table).iter_slices(WRITTEN_ROWS)):
            fields = [
                f"{json.dumps(column.name)}:" + json_values(column).fill_null("null")
                for column in rows
            ]
            records = pl.select("{" + pl.concat_str(fields, separator=",") + "}").to_series()
            text = "," * bool(number) + ",".join(records) if is_array else "\n".join(records) + "\n"
            file.write(text.encode())
        file.write(b"]" * is_array)


def _write_delimited(table: pl.DataFrame, path: Path, separator: str) -> None:
    """Text stays text, in a spreadsheet and when the result is read back."""
    table = as_csv_types(table)
    texts = table.select(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)).get_columns()
    texts.append(pl.Series(table.columns))
    *columns, names = guarded = list(map(saved.guard, texts))
    header = saved.signed_header(names.to_list(), separator)
    table = table.with_columns(columns).rename(dict(zip(table.columns, names, strict=True)))
    if header is None or not any(map(saved.needs_signature, texts, guarded)):
        table.lazy().sink_csv(path, separator=separator)
        return
    with path.open("wb") as file:
        file.write(f"{header}\n".encode())
        table.write_csv(file, separator=separator, include_header=False)


@contextmanager
def _ending_on_sigterm() -> Iterator[None]:
    """SIGTERM would end the process with no cleaning up."""
    is_default = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if not is_default or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
