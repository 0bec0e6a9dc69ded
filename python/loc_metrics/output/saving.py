"""Writing results: whole or not at all, and with text that stays text."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from loc_metrics.core.arrays import is_text
from loc_metrics.core.series import column
from loc_metrics.errors import InputError, listed
from loc_metrics.sources.spelling import guard, infer_key, is_saved_result

TABLE_ENDINGS = (".parquet", ".csv", ".tsv", ".json", ".jsonl")
CHART_ENDINGS = (".png", ".svg", ".html")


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
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(
            f"{os.fspath(path)}: cannot write it: {error.strerror or error}."
        ) from None
    finally:
        draft.unlink(missing_ok=True)


def save_table(table: pl.DataFrame | pl.LazyFrame, path: str | os.PathLike[str]) -> None:
    ending, lazy = require_ending(path, TABLE_ENDINGS), table.lazy()
    with replacing(path) as draft:
        if ending == ".parquet":
            lazy.sink_parquet(draft)
        elif ending in (".csv", ".tsv"):
            _guarded(lazy).sink_csv(draft, separator="," if ending == ".csv" else "\t")
        elif ending == ".jsonl":
            lazy.sink_ndjson(draft)
        else:
            lazy.collect().write_json(draft)


def printable(value: object) -> str:
    """Text with its control characters spelt out, so that a terminal or a chart only shows it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def shown(value: object) -> str:
    """A cell as people read it: a dash for null, and four decimals or significant digits."""
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:.4g}" if 0 < abs(value) < 1e-3 or abs(value) >= 1e12 else f"{value:.4f}"
    return printable(value)


def _guarded(table: pl.LazyFrame) -> pl.LazyFrame:
    """Text that stays text, in a spreadsheet and when a saved result is read back."""
    names = table.collect_schema().names()
    texts = table.select(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String))
    ambiguous = [
        text.name
        for text in (texts.collect() if is_saved_result(names) else ())
        if not is_text(infer_key(text.unique().to_arrow()).type)
    ]
    cells = table.with_columns(
        guard(column(name).cast(pl.String), name in ambiguous) for name in texts.collect_schema()
    )
    headings = pl.select(guard(pl.lit(pl.Series(names)))).to_series()
    return cells.rename(dict(zip(names, headings, strict=True)))
