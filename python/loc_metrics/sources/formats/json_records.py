"""JSON records: one to a line, one after another, or in an array."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from loc_metrics.errors import InputError
from loc_metrics.sources.data_file import DataFile
from loc_metrics.sources.formats.base import Format, Request, Shard

BATCH_CHARACTERS = 1 << 20
TYPING_RECORDS = 10_000
BETWEEN = re.compile(r"[\s,\ufeff]*")
AS_RECORDS = 'JSON must hold an object for each row, as pandas writes with orient="records".'

Record = dict[str, Any]


class Json(Format):
    omits_nulls = True

    def schema(self, file: DataFile, request: Request) -> pa.Schema:
        """The fields of the first records, and of as many more as it takes to see those wanted."""
        values: dict[str, list[Any]] = {}
        for records in _records(file, request.options.encoding):
            for name in dict.fromkeys(chain.from_iterable(records)):
                if not values.get(name):
                    found = (record[name] for record in records if record.get(name) is not None)
                    values[name] = list(islice(found, TYPING_RECORDS))
            if all(values.get(name) or name in file.partitions for name in request.columns):
                break
        return pa.schema({name: _array(own).type for name, own in values.items()})

    def read(self, shard: Shard, request: Request) -> Iterator[pa.Table]:
        file, names = shard.file, request.columns
        if file.partitions.keys() & names:
            stored = self.schema(file, request).names
            names = [name for name in names if name in stored or name not in file.partitions]
        for records in _records(file, request.options.encoding):
            columns = {name: _array([record.get(name) for record in records]) for name in names}
            for name in set(request.coded).intersection(names):
                if pa.types.is_struct(columns[name].type):
                    raise InputError(f"Column {name!r} holds objects, not labels. {AS_RECORDS}")
            yield pa.table(columns or {"": pa.nulls(len(records))})


def _records(file: DataFile, encoding: str | None) -> Iterator[list[Record]]:
    """Batches of records. A file without any is a part that its writer had no rows for."""
    with file.stream() as stream:
        source = io.TextIOWrapper(stream, encoding or "utf-8-sig")
        text = source.read(BATCH_CHARACTERS).lstrip("\ufeff \t\r\n")
        is_array, done = text.startswith("["), 0
        text = text.removeprefix("[")
        # Reading as much again keeps the work linear when a record is long.
        while following := source.read(max(BATCH_CHARACTERS, len(text))):
            records, text = _whole_records(text)
            done += len(records)
            yield records
            text += following
        is_closed = text.rstrip().endswith("]")
        records, text = _whole_records(text.rstrip().removesuffix("]") if is_array else text)
    if text or (is_array and not is_closed):
        number = done + len(records) + 1
        raise InputError(f"Record {number:,} is malformed or cut short: {text[:200]!r}.")
    is_by_column = not (is_array or done) and len(records) == 1 and records[0]
    if is_by_column and (
        all(isinstance(value, dict) for value in records[0].values())
        or ("data" in records[0] and {"columns", "schema"} & set(records[0]))
    ):
        raise InputError(f"The file is one object that holds the whole table. {AS_RECORDS}")
    yield records


def _whole_records(text: str) -> tuple[list[Record], str]:
    """The records at the start of the text, and what is left of it."""
    decode, skip = json.JSONDecoder().raw_decode, BETWEEN.match
    records, position = [], 0
    # All in one call is twice as fast. It fails if the last brace but one is not a record's end.
    with suppress(ValueError, RecursionError):
        end = text.rindex("}", 0, max(0, text.rfind("{"))) + 1
        records, position = json.loads("[" + text[:end].replace("}\n{", "},{") + "]"), end
    try:
        while True:
            position = skip(text, position).end()  # type: ignore[union-attr]
            record, position = decode(text, position)
            records.append(record)
    except (ValueError, RecursionError):
        if set(map(type, records)) - {dict}:
            raise InputError(AS_RECORDS) from None
        return records, text[position:]


def _array(values: Sequence[Any]) -> pa.Array:
    """Values of several kinds become text, among which Python's bare NaN is a null."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) > 1 and kinds != {int, float}:
        values = [None if value != value else value for value in values]
        kinds = set(map(type, values)) - {type(None)}
    if kinds == {int} and max(filter(None, values), default=0) >= 2**63:
        return pa.array(values, pa.decimal128(38, 0))
    if len(kinds) < 2 or kinds == {int, float}:
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError):
            if kinds == {list}:
                return pa.array([value and list(map(_text, value)) for value in values])
    return pa.array(map(_text, values), pa.string())


def _text(value: Any) -> str | None:
    if value is None or value != value:
        return None
    return value if isinstance(value, str) else json.dumps(value)
