"""Delimited text and JSON, read by DuckDB with every cell left as it was typed."""

import csv
import glob
import io
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pyarrow as pa

from loc_metrics.errors import InputError, listed, require_columns
from loc_metrics.sources.base import BATCH_ROWS
from loc_metrics.sources.locations import DataFile
from loc_metrics.sources.streams import batches_of, columns_of, quote_name

SEPARATORS = ",\t;"
# Asking for this column gives the distinct rows, and how often each occurs.
ROW_COUNT = "\0rows"
HEADER_WITHIN_LINES = 100
JSON_TYPES = ("BIGINT", "UBIGINT", "HUGEINT", "DOUBLE", "BOOLEAN")


@dataclass(frozen=True)
class TextFormat:
    separator: str | None = None
    encoding: str | None = None
    decimal_comma: bool = False


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]
    names: list[str]


def open_text(file: DataFile, encoding: str | None) -> io.TextIOWrapper:
    try:
        return io.TextIOWrapper(file.open_stream(), encoding or "utf-8-sig")
    except LookupError:
        raise InputError(f"encoding= does not know {encoding!r}.") from None


def find_header(file: DataFile, form: TextFormat, expected: Sequence[str]) -> Header:
    """The header is the first line that names the most of the expected columns.

    A name in another letter case takes the expected spelling.
    """
    with open_text(file, form.encoding) as text:
        lines = [line.lstrip("\ufeff") for line in islice(text, HEADER_WITHIN_LINES)]
    if not any(map(str.strip, lines)):
        raise InputError("The file is empty.")
    if "\0" in lines[0]:
        raise UnicodeError
    spelling = {name.lower(): name for name in expected}
    candidates = [
        Header(number, separator, cells, [cell.strip() for cell in cells])
        for number, line in enumerate(lines)
        for separator in form.separator or SEPARATORS
        for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
    ]
    header = max(
        candidates,
        key=lambda h: (
            len(spelling.keys() & map(str.lower, h.names)),
            -h.line if len(h.names) > 1 and all(h.names[1:]) else -len(lines) - h.line,
        ),
    )
    respelt = {low: name for low, name in spelling.items() if name not in header.names}
    names = [name if name in expected else respelt.get(name.lower(), name) for name in header.names]
    if repeated := [name for name in expected if names.count(name) > 1]:
        raise InputError(f"The header names {listed(repeated)} more than once. Rename one.")
    return replace(header, names=names)


def read_delimited(
    file: DataFile, form: TextFormat, header: Header, columns: Sequence[str]
) -> Iterator[dict[str, pa.Array]]:
    is_counted = ROW_COUNT in columns
    columns = [name for name in columns if name != ROW_COUNT]
    if len(header.names) == 1 and not set(columns) <= {*header.names, *file.partitions}:
        raise InputError(
            f"The header reads as the one column {header.names[0]!r}, not {listed(columns)}. "
            "If another character separates the columns, name it with separator=."
        )
    require_columns(columns, [*header.names, *file.partitions])
    stored = [name for name in columns if name in header.names] or header.names[:1]
    cells = [f"c{position}" for position in range(len(header.names))]
    chosen = [cells[header.names.index(name)] for name in stored]
    if is_counted:
        stored, chosen = [*stored, ROW_COUNT], [*chosen, "count(*)"]
    is_header = " AND ".join(
        f"{cell} = $header[{i}]" for i, cell in enumerate(cells, 1) if header.cells[i - 1]
    )
    is_filled = " OR ".join(f"({cell} >= '!' OR ltrim({cell}) <> '')" for cell in cells)
    with _opened(file, form) as (connection, path):
        reader = connection.sql(
            f"""SELECT {", ".join(chosen)} FROM read_csv($path, auto_detect = false, header = true,
                    skip = $skip, delim = $separator, quote = '"', escape = '"', columns = $columns,
                    compression = 'none', hive_partitioning = false, store_rejects = true,
                    rejects_limit = 100000, buffer_size = 8000000)
                WHERE CASE WHEN {is_header}
                    THEN error('The header occurs again among the rows. Pass the files apart.')
                    ELSE {is_filled} END {"GROUP BY ALL" if is_counted else ""}""",
            params={
                "path": glob.escape(path),
                "skip": header.line,
                "separator": header.separator,
                "columns": dict.fromkeys(cells, "VARCHAR"),
                "header": header.cells,
            },
        ).to_arrow_reader(BATCH_ROWS)
        for batch in batches_of(reader):
            yield dict(zip(stored, batch.columns, strict=True))
        _refuse_rejected_lines(connection)


def json_names(file: DataFile, form: TextFormat) -> list[str]:
    with _opened(file, form) as (connection, path):
        return list(_json_types(connection, path))


def read_json(
    file: DataFile, form: TextFormat, columns: Sequence[str]
) -> Iterator[dict[str, pa.Array]]:
    with _opened(file, form) as (connection, path):
        types = _json_types(connection, path)
        require_columns(columns, [*types, *file.partitions])
        stored = [name for name in columns if name in types] or list(types)[:1]
        reader = connection.sql(
            f"""SELECT {", ".join(map(quote_name, stored))}
                FROM read_json(?, columns = ?, compression = 'uncompressed',
                               hive_partitioning = false)""",
            params=[glob.escape(path), types],
        ).to_arrow_reader(BATCH_ROWS)
        yield from map(columns_of, batches_of(reader))


def _json_types(connection: Any, path: str) -> dict[str, str]:
    """Types from every record, with text that looks like a date left as text."""
    if os.path.getsize(path) == 0:
        raise InputError("The file is empty.")
    described = connection.execute(
        """DESCRIBE FROM read_json(?, sample_size = -1, compression = 'uncompressed',
                                   hive_partitioning = false)""",
        [glob.escape(path)],
    ).fetchall()
    return {
        name: kind if kind.removesuffix("[]") in JSON_TYPES else "VARCHAR" + "[]" * ("[]" in kind)
        for name, kind, *_ in described
    }


@contextmanager
def _opened(file: DataFile, form: TextFormat) -> Iterator[tuple[Any, str]]:
    """A connection, and the path of the file as plain UTF-8 on a local disk."""
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        path = os.path.join(folder, "table")
        with (
            open_text(file, form.encoding) as text,
            open(path, "w", encoding="utf-8", newline="\n") as copy,
        ):
            shutil.copyfileobj(text, copy, 1 << 20)
        try:
            yield connection, path
        except duckdb.Error as error:
            raise InputError(str(error).partition("\n")[0].replace(path, file.name)) from None


def _refuse_rejected_lines(connection: Any) -> None:
    """Lines of nothing but spaces and separators are blank. Any other must be read whole."""
    rejected, line, text, reason = connection.execute(
        r"""SELECT count(*), min(line) FILTER (is_data),
                   arg_min(csv_line, line) FILTER (is_data),
                   arg_min(error_type, line) FILTER (is_data)
            FROM (SELECT *, regexp_matches(csv_line, '[^\s,;]') AS is_data FROM reject_errors)"""
    ).fetchone()
    if line is not None:
        raise InputError(
            f"Line {line} does not fit the header ({reason.lower()}): {text.strip()[:200]!r}. "
            "Mend the line, or name the separator with separator=."
        )
    if rejected >= 100_000:
        raise InputError("There are too many lines of spaces to tell them from faults. Drop them.")
