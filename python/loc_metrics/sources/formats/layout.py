"""Where the table is in delimited text: its header, its dialect, and rows that are not data."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, takewhile

from loc_metrics.errors import InputError, listed
from loc_metrics.sources import saved
from loc_metrics.sources.formats.base import Options
from loc_metrics.sources.spelling import MARKERS, TOTAL

SEPARATORS = ",\t;"
HEADER_WITHIN_RECORDS = 100
SAMPLE_RECORDS = 100
FOOTER_WITHIN_LINES = 20
LINE = re.compile(rb"[^\r\n]+(\r\n?|\n)?|\r\n?|\n")
AMOUNT = re.compile(r"[\d.,%eE+\s-]+")
NUMBER_OR_BOOLEAN = re.compile(r"(?i)[+-]?(\d+([.,]\d*)?|\.\d+)(e[+-]?\d+)?|[+-]?inf|true|false")
NOTE = re.compile(r"(?i)(sources?|notes?)\s*:.*|[#*] .*")
QUOTED = re.compile(r'"[^"]*"')
NOT_TEXT = re.compile("|".join([*map(re.escape, MARKERS), r"(?i:true|false|inf)|(?<=\d)[eETZ]"]))


@dataclass(frozen=True)
class Header:
    """The header is `text[start:end]`. Its `fields` are as typed, and its `names` as asked for.

    With `columns=`, that part of the text is empty.
    """

    text: bytes
    start: int
    end: int
    separator: str
    fields: list[str]
    expected: Sequence[str]

    @cached_property
    def names(self) -> list[str]:
        """A name in another letter case takes the expected spelling."""
        names = [field.strip() for field in self.fields]
        if self.is_saved:
            names = list(map(saved.unguarded_name, self.fields))
        by_lower_case = {name.lower(): name for name in self.expected if name not in names}
        names = [
            name if name in self.expected else by_lower_case.get(name.lower(), name)
            for name in names
        ]
        if repeated := [name for name in self.expected if names.count(name) > 1]:
            raise InputError(f"The header names {listed(repeated)} more than once. Rename one.")
        return names

    @cached_property
    def line(self) -> str:
        return self.text[self.start : self.end].decode().rstrip("\r\n")

    @cached_property
    def sample(self) -> list[list[str]]:
        """The first rows."""
        rows = (row for *_, row in _records(self.text, self.end, self.separator, False))
        return [row for row in islice(rows, SAMPLE_RECORDS) if any(map(str.strip, row))]

    @cached_property
    def is_saved(self) -> bool:
        """Whether this is a result that we saved, whose text is guarded."""
        if self.start or not self.line or self.separator not in ",\t":
            return False
        is_alike = saved.has_unsigned_shape(self.fields, self.expected)
        return self._is_signed or (is_alike and saved.is_guarded(self.sample))

    @cached_property
    def is_surely_saved(self) -> bool:
        """Counts from a warehouse have our columns too, and may hold markers or a total."""
        return self.is_saved and (
            self._is_signed
            or self.fields[-1] != "n"
            or bool(saved.guarded_as_text(self.names, self.sample))
            or saved.sorts_markers_as_text(self.sample)
        )

    @property
    def _is_signed(self) -> bool:
        return '"' in self.line and self.line == saved.signed_header(self.fields, self.separator)

    @cached_property
    def quotes_text(self) -> bool:
        """Whether all text is in quotes, as R writes it, so that a bare NA is not text."""
        if not (self.line.startswith('"') and self.line.endswith('"')):
            return False
        ends = [end for _, end, _ in islice(self._rows(), SAMPLE_RECORDS)][:-1] or [len(self.text)]
        bare = QUOTED.sub("", self.text[self.start : ends[-1]].decode(errors="ignore"))
        return not any(map(str.isalpha, NOT_TEXT.sub("", bare.partition('"')[0])))

    @cached_property
    def columns(self) -> list[str]:
        """The name of each field of a row. R names no field for the row's own name."""
        first_rows = (row for *_, row in islice(self._rows(), 3) if any(map(str.strip, row)))
        width = len(self.names) + 1
        if not self.line or len(next(first_rows, ())) != width:
            return self.names
        if any(len(row) != width for row in self.sample[:-1]):
            return self.names
        firsts, ends_empty = [row[0] for row in self.sample], not any(r[-1] for r in self.sample)
        if len(set(firsts)) < len(firsts):
            return [*self.names, ""] if ends_empty else self.names
        if self.quotes_text:
            return ["", *self.names]
        has_row_names = all(map(str.isdigit, firsts)) and self.names[0] in self.expected
        return ["", *self.names] if has_row_names else self.names

    def _rows(self) -> Iterator[tuple[int, int, list[str]]]:
        return _records(self.text, self.end, self.separator, False)


def find_header(text: bytes, options: Options, expected: Sequence[str]) -> Header:
    """The header is the first record that names the most of the expected columns."""
    if options.columns:
        return _given_header(text, options, expected)
    if not re.search(rb"\S", text):
        raise InputError("The file is empty.")
    wanted = {name.lower() for name in expected}
    header, best = Header(text, 0, 0, ",", [], expected), (-1, False, 0)
    for candidate in options.separator or SEPARATORS:
        for start, end, fields in islice(_records(text, 0, candidate, True), HEADER_WITHIN_RECORDS):
            names = [field.strip().lower() for field in fields]
            fit = (len(wanted.intersection(names)), len(names) > 1 and all(names[1:]), -start)
            if fit > best and any(names):
                header, best = Header(text, start, end, candidate, fields, expected), fit
            if best[:2] == (len(wanted), True) and -best[2] <= start:
                break
    if not header.fields:
        raise InputError("No header is among the first lines.")
    return header


def _given_header(text: bytes, options: Options, expected: Sequence[str]) -> Header:
    """The separator is the one that gives the first row a field for each name."""
    names, candidates = list(options.columns), options.separator or SEPARATORS
    headers = [Header(text, 0, 0, separator, names, expected) for separator in candidates]
    widths = [len(header.sample[0]) if header.sample else len(names) for header in headers]
    if len(names) not in widths:
        raise InputError(
            f"columns= has {len(names)} names, but the first line has {max(widths)} fields. "
            "Name every column, or the separator with separator=."
        )
    return headers[widths.index(len(names))]


def refuse_units(header: Header, options: Options) -> None:
    """A first row such as `actual label,model output` above 0s and 1s would pass for classes.

    It is known by having text wherever the next rows have numbers, and no field that they repeat.
    """
    rows = [list(map(str.strip, row)) for row in header.sample if len(row) == len(header.columns)]
    if len(rows) < 3 or header.is_surely_saved:
        return
    heads_numbers = False
    for name, first, *others in zip(header.columns, *rows, strict=False):
        missing = {"", *MARKERS, *options.nulls.get(name, ())}
        if first in missing:
            continue
        if first in others or NUMBER_OR_BOOLEAN.fullmatch(first):
            return
        values = [field for field in others if field not in missing]
        heads_numbers |= len(values) > 1 and all(map(NUMBER_OR_BOOLEAN.fullmatch, values))
    if heads_numbers:
        raise InputError(
            f"The first row looks like units or a heading: {listed(rows[0])}. "
            "Delete it or, if it is data, move it down."
        )


def refuse_footer(text: bytes, header: Header) -> None:
    """A last line such as `Total,,120` or `Source: lab,,` would pass for a class or a group."""

    def fields(line: bytes) -> list[str]:
        return [f.strip(' "') for f in line.decode(errors="replace").split(header.separator)]

    lines = text[-(1 << 16) :].rstrip(f" \t\r\n{header.separator}".encode()).splitlines()
    rows = [fields(line) for line in reversed(lines[-FOOTER_WITHIN_LINES:])]
    filled = [list(filter(None, row)) for row in rows]
    if len(header.columns) < 2 or not filled or not filled[0] or header.is_surely_saved:
        return
    name, *others = filled[0]
    start = lines[-1].partition(header.separator.encode())[0] + header.separator.encode()
    is_new = rows[0][0] and not any(line.startswith(start) for line in lines[:-1])
    if TOTAL.fullmatch(name) and _is_total(name, list(map(fields, lines)), header):
        what = "a totals row"
    elif not others and is_new and (NOTE.fullmatch(name) or _stands_apart(filled, lines[-1])):
        what = "a note"
    else:
        return
    raise InputError(
        f"The last line looks like {what}: {lines[-1][:200].decode(errors='replace')!r}. "
        "Delete it or, if it is data, move it up."
    )


def _is_total(word: str, rows: list[list[str]], header: Header) -> bool:
    """Whether the last row, which starts with a word such as Total, adds up the others."""
    *earlier, last = rows

    def texts(row: list[str]) -> list[str]:
        return [field for field in row if field and not AMOUNT.fullmatch(field)]

    # Beside other text in an earlier row, the word is a class. Alone, it is a subtotal.
    if any(word in row and len(texts(row)) > 1 for row in chain(earlier, header.sample[:-1])):
        return False
    replaces_text = any(
        AMOUNT.fullmatch(field) and texts([above])
        for field, above in zip(last, earlier[-1] if earlier else (), strict=False)
    )
    words, filled = texts(last), list(filter(None, last))
    if len(words) > 1:
        return len(words) < len(filled) and all(map(TOTAL.fullmatch, words))
    return len(filled) < len(header.columns) or replaces_text


def _stands_apart(filled: list[list[str]], last: bytes) -> bool:
    """Whether the last rows have one field each, and a blank line parts them from close rows."""
    notes = len(list(takewhile(lambda row: len(row) == 1, filled)))
    blanks = len(list(takewhile(lambda row: not row, filled[notes:])))
    table = filled[notes + blanks :]
    ends_a_quote = last.count(b'"') % 2
    return bool(blanks and len(table) > 1 and table[1] and not ends_a_quote)


def _records(
    text: bytes, start: int, separator: str, is_heading: bool
) -> Iterator[tuple[int, int, list[str]]]:
    """Each record from `start` on, with where it starts and ends. Rows are checked elsewhere."""
    end = start

    def lines() -> Iterator[str]:
        nonlocal end
        for line in LINE.finditer(text, start):
            end = line.end()
            yield line[0].decode(errors="strict" if is_heading else "replace")

    # A quote that is never closed makes a field too long. What came before it still counts.
    with suppress(csv.Error):
        skips_spaces = is_heading and separator != " "
        for fields in csv.reader(lines(), delimiter=separator, skipinitialspace=skips_spaces):
            yield start, end, fields
            start = end
