"""JSON records: one to a line, one after another, or in an array.

Polars parses them. It takes only standard JSON with a record on each line, so other text is first
brought into that form.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, pairwise

import numpy as np
import polars as pl
import pyarrow as pa
from polars.exceptions import PolarsError

from loc_metrics.core.arrays import Array, is_text
from loc_metrics.core.series import frame_to_arrow
from loc_metrics.core.threads import run_tasks
from loc_metrics.errors import InputError
from loc_metrics.sources.data_file import DataFile
from loc_metrics.sources.formats.base import Format, Request, Shard
from loc_metrics.sources.formats.text import (
    read_chunks,
    require_short_record,
    require_utf8,
    whole_lines,
)

AS_RECORDS = 'JSON must hold an object for each row, as pandas writes with orient="records".'
FEW_RECORDS = 200
NAMING_RECORDS = 5_000
# Python writes NaN and Infinity, and a saved result has 1e999. Each gets a stand-in that leaves
# its column's type alone. Records with nothing between them get a line each.
STANDARD = {b"NaN": b"null", b"Infinity": b"1e308", b"1e999": b"1e308", b"}{": b"}\n{"}
NOT_FINITE = ("NaN", "Infinity", "-Infinity", "1e999", "-1e999")
QUOTED = STANDARD | {word.encode(): f'"{word}"'.encode() for word in NOT_FINITE}
# Half of a surrogate pair, as a text that was cut short in JavaScript has.
LONE_SURROGATE = re.compile(rb"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..")
LINE_ENDS_AS_SPACES = bytes.maketrans(b"\r\n", b"  ")


class Json(Format):
    omits_nulls = True

    def schema(self, file: DataFile, request: Request) -> pa.Schema:
        """The fields of the first records, and of as many more as it takes to see those wanted."""
        types: dict[str, pl.DataType] = {}
        for number, lines in enumerate(_batches(file, request.options.encoding)):
            if number == 0:
                first = b"\n".join(lines.split(b"\n", NAMING_RECORDS)[:NAMING_RECORDS])
                types |= _parsed(first, None).schema
            names = (name for name in request.columns if name not in file.partitions)
            if not (unseen := [name for name in names if types.get(name, pl.Null) == pl.Null]):
                break
            types |= {c.name: c.dtype for c in _parsed(lines, unseen) if c.dtype != pl.Null}
        return frame_to_arrow(pl.DataFrame(schema=types)).schema

    def read(self, shard: Shard, request: Request) -> Iterator[pa.Table]:
        file, names = shard.file, request.columns
        if file.partitions.keys() & names:
            stored = self.schema(file, request).names
            names = [name for name in names if name in stored or name not in file.partitions]

        def table(lines: bytes) -> pa.Table:
            rows = frame_to_arrow(_parsed(lines, names or [""]))
            # Numbers in quotes are parsed later, by kernels that take no views.
            quoted = [f.name for f in rows.schema if f.name in request.numbers and is_text(f.type)]
            for name in quoted:
                rows = rows.drop_columns(name).append_column(name, rows[name].cast(pa.string()))
            return rows

        batches, holds_text = _batches(file, request.options.encoding), dict[str, bool]()
        for rows in run_tasks(table, batches, threads=request.threads):
            for key in (f for f in rows.schema if f.name in request.coded and f.type != pa.null()):
                if holds_text.setdefault(key.name, is_text(key.type)) != is_text(key.type):
                    raise InputError(
                        f"Field {key.name!r} holds text in some records and none in thousands of "
                        "others. Put all its values in quotes, or write null for no value."
                    )
            yield rows


def _batches(file: DataFile, encoding: str | None) -> Iterator[bytes]:
    """At least one batch, with a record on each line."""
    chunks = read_chunks(file, encoding)
    first = next(chunks).lstrip()
    has_lines = re.match(rb"\{[^\n]*\}[ \r]*\n", first)
    batches = (whole_lines if has_lines else _cut_into_records)(chain([first], chunks))
    lines = next(batches)
    # Spark may write a part with one row, and a name such as .jsonl says what a line is.
    is_rows = file.ending != ".json" or "/part-" in f"/{file.location}" or first.startswith(b"[")
    if not (is_rows or re.search(rb"\n\s*\S", lines)):
        _refuse_whole_table(_parsed(lines, None))
    return chain([lines], batches)


def _cut_into_records(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A record ends where its braces balance. An array's brackets and commas are dropped."""
    first, rest = next(chunks), b""
    closing = b"]" if first.startswith(b"[") else b""
    for chunk in chain([first.removeprefix(b"[")], chunks):
        text = rest + chunk.translate(LINE_ENDS_AS_SPACES)
        codes, is_syntax = np.frombuffer(text, np.uint8), ~_in_strings(text)
        braces = np.flatnonzero(((codes == ord("{")) | (codes == ord("}"))) & is_syntax)
        depth = np.where(codes[braces] == ord("{"), 1, -1).cumsum()
        bounds = [0, *(braces[depth == 0] + 1).tolist()]
        if records := [text[start:end].lstrip(b", \t") for start, end in pairwise(bounds)]:
            yield b"\n".join(records)
        rest = text[bounds[-1] :]
        if rest.lstrip(b", \t")[:1] not in (b"", b"{", closing):
            raise InputError(AS_RECORDS)
        require_short_record(rest)
    if rest.strip(b", \t") != closing:
        shown = rest[:200].decode(errors="replace")
        raise InputError(f"The last record is malformed or cut short: {shown!r}.")
    yield b""


def _refuse_whole_table(record: pl.DataFrame) -> None:
    """One object of lists or of objects has columns for fields, and would pass for one row."""
    lengths = [len(column[0]) for column in record if column.dtype == pl.List]
    if (
        any(length > 1 and lengths.count(length) > 1 for length in lengths)
        or (record.width and all(dtype == pl.Struct for dtype in record.dtypes))
        or ("data" in record and {"columns", "schema"}.intersection(record.columns))
    ):
        raise InputError(
            f"The file is one object that seems to hold the whole table. {AS_RECORDS} "
            "If it is one row, put it in square brackets."
        )


def _parsed(lines: bytes, names: Sequence[str] | None) -> pl.DataFrame:
    """These fields, or all, in the types that these records have."""
    if not lines or lines.isspace():
        return pl.DataFrame(schema=dict.fromkeys(names or (), pl.Null))
    require_utf8(lines)
    if (rows := _read(lines, names, FEW_RECORDS)) is not None:
        return rows
    if rb"\u" in lines:
        lines = LONE_SURROGATE.sub(lambda match: match[1] or rb"\ufffd", lines)
    standard = _replaced_outside_strings(lines, STANDARD)
    rows = _with_types_that_fit(standard, names)
    numbers = [
        c.name for c in rows if c.dtype.is_float() or (c.dtype.is_integer() and c.has_nulls())
    ]
    if numbers and standard != lines:
        texts = pl.read_ndjson(
            _replaced_outside_strings(lines, QUOTED), schema=dict.fromkeys(numbers, pl.String)
        )
        rows = rows.with_columns(t.cast(pl.Float64) for t in texts if t.is_in(NOT_FINITE).any())
    return rows


def _with_types_that_fit(lines: bytes, names: Sequence[str] | None) -> pl.DataFrame:
    # Polars finds no types if any field, read or not, is a number here and a list there. Then
    # those of the first record may do, and text always does.
    for records in (FEW_RECORDS, None, 1):
        if (rows := _read(lines, names, records)) is not None:
            return rows
    with suppress(PolarsError):
        names = names or pl.scan_ndjson(lines, infer_schema_length=1).collect_schema().names()
        return pl.read_ndjson(lines, schema=dict.fromkeys(names, pl.String))
    texts = pl.Series(lines.splitlines()).cast(pl.String).str.strip_chars()
    is_sound = texts.str.json_path_match("$").is_not_null() & texts.str.starts_with("{")
    shown = str(texts.filter(~is_sound & (texts != "")).first() or texts[0])[:200]
    raise InputError(f"A record is malformed or cut short: {shown!r}. {AS_RECORDS}")


def _read(lines: bytes, names: Sequence[str] | None, records: int | None) -> pl.DataFrame | None:
    """The rows, if they all fit the types of so many first records. Polars narrows no value."""
    with suppress(PolarsError):
        found = pl.scan_ndjson(lines, infer_schema_length=records).collect_schema()
        types = {name: found.get(name, pl.Null()) for name in names or found}
        # But it would drop the keys that only later objects have.
        if records != FEW_RECORDS or pl.Struct not in types.values():
            return pl.read_ndjson(lines, schema=types)
    return None


def _replaced_outside_strings(text: bytes, spellings: Mapping[bytes, bytes]) -> bytes:
    if not (present := [re.escape(word) for word in spellings if word in text]):
        return text
    in_strings, words = _in_strings(text), re.compile(b"|".join(present))
    return words.sub(lambda word: word[0] if in_strings[word.start()] else spellings[word[0]], text)


def _in_strings(text: bytes) -> Array:
    """For each byte, whether a string is open there."""
    unescaped = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    return np.logical_xor.accumulate(np.frombuffer(unescaped, np.uint8) == ord('"'))
