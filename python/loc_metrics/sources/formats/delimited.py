"""Delimited text, parsed by Arrow with every field left as it was typed."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from loc_metrics.core.arrays import Array, to_arrow, to_numpy, validity
from loc_metrics.core.threads import run_tasks
from loc_metrics.errors import InputError
from loc_metrics.sources import saved, spelling
from loc_metrics.sources.data_file import DataFile
from loc_metrics.sources.formats.base import Format, Options, Request, Shard, stored_of
from loc_metrics.sources.formats.layout import Header, find_header, refuse_footer, refuse_units
from loc_metrics.sources.formats.text import (
    LONGEST_RECORD_BYTES,
    count_lines,
    read_lines,
    require_utf8,
)

CODED = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class Fault:
    """What is wrong at this byte of a batch. An open quote may yet be closed by the next one."""

    position: int
    problem: str
    is_open: bool = False


class Delimited(Format):
    is_spelt = True

    def options(self, given: Options) -> Options:
        return given

    def texts(self, file: DataFile, request: Request) -> Iterator[bytes]:
        """Escaped quotes are doubled here. Arrow would drop the escapes before other letters."""
        escape = (request.options.escape or "").encode()
        for text in read_lines(file, request.options.encoding):
            if escape and escape in text:
                parts = text.split(escape * 2)
                text = escape.join(part.replace(escape + b'"', b'""') for part in parts)
            yield text

    def header(self, file: DataFile, request: Request) -> Header:
        with closing(self.texts(file, request)) as texts:  # type: ignore[type-var]
            return find_header(next(texts), self.options(request.options), request.columns)

    def schema(self, file: DataFile, request: Request) -> pa.Schema:
        names = self.header(file, request).names
        return pa.schema(dict.fromkeys(filter(None, names), pa.string()))

    def read(self, shard: Shard, request: Request) -> Iterator[pa.Table]:
        """Batches are parsed side by side, as if each began with a record, which few do not."""
        options, texts = self.options(request.options), self.texts(shard.file, request)
        first = next(texts)
        header = find_header(first, options, request.columns)
        refuse_units(header, options)
        parse = _Parser(header, request, options)
        batches = chain([first[header.end :]], texts)
        done, waiting, tail = header.end, b"", b""
        for text, table in run_tasks(lambda t: (t, parse(t)), batches, threads=request.threads):
            if waiting:
                text = waiting + text
                table = parse(text)
            if isinstance(table, pa.Table):
                done, waiting = done + len(text), b""
                tail = text if len(text) > 1 << 16 else tail[-(1 << 16) :] + text
                yield table
            elif table.is_open and len(text) < LONGEST_RECORD_BYTES:
                waiting = text
            else:
                break
        if isinstance(table, Fault):
            line = self._line_at(shard.file, request, done + table.position)
            shown = text[table.position :][:200].splitlines()[0].decode(errors="replace")
            raise InputError(f"Line {line} {table.problem.replace('{}', repr(shown))}")
        refuse_footer(tail, header)

    def _line_at(self, file: DataFile, request: Request, position: int) -> int:
        """Lines are counted only for a message."""
        line = 1
        for text in self.texts(file, request):
            line += count_lines(text[:position])
            if (position := position - len(text)) <= 0:
                break
        return line


@dataclass(frozen=True)
class _Parser:
    header: Header
    request: Request
    options: Options

    def __call__(self, text: bytes) -> pa.Table | Fault:
        require_utf8(text)
        if fault := self._fault_in_quotes(text):
            return fault
        header = self.header
        # A bare marker is a null where text would be in quotes, but no row of markers is blank.
        nulls = ["", *(spelling.MARKERS if header.quotes_text else ())]
        columns = self._columns(text, self._types, nulls)
        if isinstance(columns, Fault):
            return columns
        if len(doubtful := self._doubtful_rows(columns)):
            every = self._columns(text, dict.fromkeys(range(len(header.columns)), pa.string()), [])
            assert not isinstance(every, Fault)
            is_data = np.ones(len(columns[0]), bool)
            is_data[doubtful] = self._is_data([c.take(to_arrow(doubtful)) for c in every])
            columns = [column.filter(to_arrow(is_data)) for column in columns]
        return pa.table(list(map(self._meaning, self._names, columns)), self._names)

    @cached_property
    def _types(self) -> dict[int, pa.DataType]:
        """By position. One more column mostly shows that a row of nulls is not a blank line."""
        positions = range(len(self.header.columns))
        types = {
            self.header.columns.index(name): pa.string() if name in self.request.numbers else CODED
            for name in self._names
        }
        return types | dict.fromkeys([i for i in positions if i not in types][:1], pa.string())

    @cached_property
    def _names(self) -> list[str]:
        return stored_of(self.request.columns, list(filter(None, self.header.names)))

    def _columns(
        self, text: bytes, types: dict[int, pa.DataType], nulls: list[str]
    ) -> list[pa.Array] | Fault:
        misfits: list[str] = []

        def judge(row: csv.InvalidRow) -> str:
            """Lines of nothing but spaces and separators are blank."""
            if not row.text.strip(f" \t,;{self.header.separator}"):
                return "skip"
            misfits.append(row.text)
            return "error"

        try:
            table = csv.read_csv(
                # Arrow refuses text without a line.
                pa.BufferReader(text or b"\n"),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=len(text) + 16,
                    column_names=list(map(str, range(len(self.header.columns)))),
                ),
                csv.ParseOptions(
                    delimiter=self.header.separator,
                    quote_char=b'"' in text and '"',
                    newlines_in_values=True,
                    invalid_row_handler=judge,
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types={str(position): dtype for position, dtype in types.items()},
                    include_columns=list(map(str, types)),
                    null_values=nulls,
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid:
            if not misfits:
                raise
            lines = b"\n%b\n" % text.replace(b"\r", b"\n")
            return Fault(
                max(0, lines.find(b"\n%b\n" % misfits[0].encode().replace(b"\r", b"\n"))),
                f"does not have the header's {len(self.header.columns)} fields: {{}}. "
                "Mend the line or the header, or name the separator with separator=.",
            )
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def _fault_in_quotes(self, text: bytes) -> Fault | None:
        """Arrow would let a stray quote swallow the rows up to the next one."""
        if b'"' not in text:
            return None
        ends = rf"\r\n\x{ord(self.header.separator):02x}"
        opened = r'"(?:[^"]|"")*'
        field = rf'(?:{opened}" *|[^"{ends}][^{ends}]*|)'
        fields, whole = f"(?:{field}[{ends}])*", _one_value(text)
        if pc.match_substring_regex(whole, f"^{fields}{field}$")[0].as_py():
            return None
        sound = pc.extract_regex(whole, f"^(?P<sound>{fields})").field(0)[0].as_py()
        start = max(sound.rfind(b"\n"), sound.rfind(b"\r")) + 1
        is_open = pc.match_substring_regex(_one_value(text[len(sound) :]), f"^{opened}$")[0].as_py()
        return Fault(
            start,
            "has a quote that is not closed at the end of its field: {}. Double the quotes inside "
            "a field or, if a backslash marks them, name it with escape=.",
            is_open,
        )

    def _doubtful_rows(self, columns: Sequence[pa.Array]) -> Array:
        """Those that are blank, or like the header, in the columns that were read."""
        rows = None
        for column in sorted(columns, key=lambda column: column.type != CODED):
            column = column if rows is None else column.take(to_arrow(rows))
            values = column.dictionary if column.type == CODED else column
            is_idle = self._is_among(values, ["", *self._header_fields])
            if column.type == CODED:
                codes = to_numpy(column.indices)
                is_idle = (
                    is_idle.take(codes, mode="clip")
                    if is_idle.any()
                    else np.zeros(len(codes), bool)
                )
            found = np.flatnonzero(is_idle | ~validity(column) if column.null_count else is_idle)
            rows = found if rows is None else rows[found]
            if len(rows) == 0:
                break
        assert rows is not None
        return rows

    def _is_data(self, columns: Sequence[pa.Array]) -> Array:
        is_blank = np.array([self._is_among(column, [""]) for column in columns])
        has_name = [
            np.any([self._is_among(column, [name]) for column in columns], axis=0)
            for name in self._header_fields[:8]
        ]
        if np.all(has_name, axis=0).any():
            if not self.header.line:
                raise InputError("The file has a header. Leave out columns=.")
            raise InputError("The header occurs again among the rows. Pass the files apart.")
        return np.asarray(~is_blank.all(axis=0))

    @cached_property
    def _header_fields(self) -> list[str]:
        return list(filter(None, map(str.strip, self.header.fields)))

    def _is_among(self, values: pa.Array, texts: Sequence[str]) -> Array:
        trimmed = pc.utf8_trim(values, ' \t\xa0\ufeff"')
        return to_numpy(pc.is_in(trimmed, spelling.text_array(texts)))

    def _meaning(self, name: str, column: pa.Array) -> pa.Array:
        if name in self.request.numbers:
            nulls = self.options.nulls.get(name, ())
            return spelling.parse_numbers(column, name, self.options.decimal_comma, nulls)
        typed = column.dictionary
        values = spelling.clean_text(typed, keeps_empty=self._has_empty_sets(name, column))
        values = saved.unguarded(typed, values) if self.header.is_saved else values
        return pa.DictionaryArray.from_arrays(column.indices, values, safe=False)

    def _has_empty_sets(self, name: str, column: pa.Array) -> bool:
        """Some writers quote every field, and then a null looks like a row without labels."""
        nulls = self.options.nulls.get(name, ())
        if name not in self.request.sets or "" in nulls:
            return False
        is_doubtful = self.header.quotes_text and not nulls and not column.null_count
        if is_doubtful and "" in column.dictionary.to_pylist():
            raise InputError(
                f'Column {name!r} holds "", in a file that quotes all its text. If those rows are '
                "unlabelled, give '' for the column in lm.files(nulls=). "
                "If they have no label, give any other marker there, such as NA."
            )
        return True


def _one_value(text: bytes) -> pa.Array:
    offsets = pa.py_buffer(np.array([0, len(text)], np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(text)])
