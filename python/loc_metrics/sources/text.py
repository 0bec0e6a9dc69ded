"""Delimited text and JSON, read by DuckDB with every cell left as it was typed."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import pyarrow as pa

from loc_metrics.errors import InputError, listed, require_columns
from loc_metrics.sources.base import BATCH_ROWS
from loc_metrics.sources.layout import Header, TextFormat, open_text, refuse_totals
from loc_metrics.sources.locations import DataFile
from loc_metrics.sources.streams import batches_of, columns_of, quote_name

# Asking for this column gives the distinct rows, and how often each occurs.
ROW_COUNT = "\0rows"
JSON_TYPES = ("BIGINT", "UBIGINT", "HUGEINT", "DOUBLE", "BOOLEAN")


def read_delimited(
    files: Sequence[DataFile], form: TextFormat, header: Header, columns: Sequence[str]
) -> Iterator[dict[str, pa.Array]]:
    """The files share the header, and the partitions."""
    file, is_counted = files[0], ROW_COUNT in columns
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
    # One look at one cell clears nearly every row.
    looked_at = header.names.index(stored[0])
    is_plain = f"c{looked_at} >= '!' AND c{looked_at} <> $header[{looked_at + 1}]"
    with _opened(files, form) as (connection, paths):
        for path in paths:
            refuse_totals(path, header)
        reader = connection.sql(
            f"""SELECT {", ".join(chosen)} FROM read_csv($paths, auto_detect = false, header = true,
                    skip = $skip, delim = $separator, quote = '"', escape = '"', columns = $columns,
                    compression = 'none', hive_partitioning = false, store_rejects = true,
                    rejects_limit = 100000)
                WHERE CASE WHEN {is_plain} THEN true WHEN {is_header}
                    THEN error('The header occurs again among the rows. Pass the files apart.')
                    ELSE {is_filled} END {"GROUP BY ALL" if is_counted else ""}""",
            params={
                "paths": list(map(glob.escape, paths)),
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
    with _opened([file], form) as (connection, (path,)):
        return list(_json_types(connection, path))


def read_json(
    file: DataFile, form: TextFormat, columns: Sequence[str]
) -> Iterator[dict[str, pa.Array]]:
    with _opened([file], form) as (connection, (path,)):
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


def connect() -> AbstractContextManager[Any]:
    """Connections share a database for as long as one is open, since starting one takes 10 ms."""
    import duckdb

    return duckdb.connect(f":memory:loc_metrics_{os.getpid()}")


@contextmanager
def _opened(files: Sequence[DataFile], form: TextFormat) -> Iterator[tuple[Any, list[str]]]:
    """A connection, and the paths of the files as plain UTF-8 on a local disk."""
    import duckdb

    with ExitStack() as copies, connect() as connection:
        paths = [copies.enter_context(_plain_path(file, form)) for file in files]
        connection.execute("SET enable_progress_bar = false")
        try:
            yield connection, paths
        except duckdb.Error as error:
            reason = str(error).partition("\n")[0]
            raise InputError(reason.replace(paths[0], files[0].name)) from None


@contextmanager
def _plain_path(file: DataFile, form: TextFormat) -> Iterator[str]:
    """DuckDB refuses mixed line ends, so a file with a carriage return is copied too."""
    if not (file.scheme or file.is_gzipped or form.encoding) and file.format == "delimited":
        with open(file.path, "rb") as raw:
            is_plain = not any(b"\r" in block for block in iter(lambda: raw.read(1 << 18), b""))
        if is_plain:
            yield os.path.abspath(file.path)
            return
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "table")
        with (
            open_text(file, form.encoding) as text,
            open(path, "w", encoding="utf-8", newline="\n") as copy,
        ):
            shutil.copyfileobj(text, copy, 1 << 20)
        yield path


def _refuse_rejected_lines(connection: Any) -> None:
    """Lines of nothing but spaces and separators are blank. Any other must be read whole."""
    rejected, line, text, reason = connection.execute(
        r"""SELECT count(*), min(line) FILTER (is_data),
                   arg_min(csv_line, line) FILTER (is_data),
                   arg_min(error_type, line) FILTER (is_data)
            FROM (SELECT *, regexp_matches(csv_line, '[^\s,;]') AS is_data FROM reject_errors)"""
    ).fetchone()
    if reason == "INVALID ENCODING":
        raise UnicodeError
    if line is not None:
        raise InputError(
            f"Line {line} does not fit the header ({reason.lower()}): {text.strip()[:200]!r}. "
            "Mend the line, or name the separator with separator=."
        )
    if rejected >= 100_000:
        raise InputError("There are too many lines of spaces to tell them from faults. Drop them.")
