"""Excel workbooks. A sheet is read by calamine, as the delimited text that it would be saved as."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

from loc_metrics.errors import InputError, import_extra, listed
from loc_metrics.sources.data_file import DataFile
from loc_metrics.sources.formats.base import Options, Request
from loc_metrics.sources.formats.delimited import Delimited
from loc_metrics.sources.formats.layout import Header, find_header

MOST_CELLS = 50_000_000
FILLED_CELL = re.compile(rb'<c r="(?P<column>[A-Z]+)(?P<row>\d+)"[^>]*(?<!/)>')
FORMULA_CELL = re.compile(
    rb'<c r="(?P<cell>\w+)"(?P<attributes>[^>]*)(?<!/)><f[^>]*>(?P<formula>[^<]*)(?:</f>)?'
    rb"(?:<v>(?P<stored>[^<]*)</v>|<v ?/>)?</c>"
)
# What stands in a cell, before its address, if its formula was never worked out or sums a table.
NO_RESULT, TABLE_TOTAL = "\ue000no result in ", "\ue000total in "


class Excel(Delimited):
    def options(self, given: Options) -> Options:
        return Options(separator=",", nulls=given.nulls, columns=given.columns)

    def texts(self, file: DataFile, request: Request) -> Iterator[bytes]:
        """The sheet whose header names the most of the columns."""
        with file.seekable() as stored:
            sheets = _sheets(stored.read())
        if not sheets:
            raise InputError("The file is empty.")
        options, wanted = self.options(request.options), set(request.columns)
        headers = {
            name: find_header(text, options, request.columns) for name, text in sheets.items()
        }
        fits = {name: len(wanted.intersection(header.names)) for name, header in headers.items()}
        best = [name for name, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1 and fits[best[0]]:
            raise InputError(
                f"The sheets {listed(best)} all have the columns. Save each as a file of its own."
            )
        header = headers[best[0]]
        # Names that are merged down over two rows are in both.
        if (below := header.text[header.end :]).strip() and fits[best[0]] > 1:
            lower = find_header(below, options, request.columns)
            if header.line and lower.start == 0 and wanted & set(header.names) <= set(lower.names):
                header = lower
        _refuse_marked_cells(header)
        yield header.text


@lru_cache(1)
def _sheets(workbook: bytes) -> dict[str, bytes]:
    """The sheets that hold anything. They are kept, since the header and rows are read apart."""
    calamine = import_extra("python_calamine", "excel")
    try:
        book = calamine.CalamineWorkbook.from_filelike(_with_marked_formulas(workbook))
        sheets = {
            name: _text(book.get_sheet_by_name(name, load_merged_cells=True), calamine.CellError)
            for name in (
                s.name for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet
            )
        }
    except calamine.CalamineError as error:
        raise InputError(f"the file is damaged or cannot be read: {error}") from None
    return {name: text for name, text in sheets.items() if text.strip(b',"\r\n')}


def _with_marked_formulas(workbook: bytes) -> io.BytesIO:
    """A copy with text in the cells that must not be scored, since calamine shows no formulas."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook)) as stored, zipfile.ZipFile(copy, "w") as marked:
        parts = {name: stored.read(name) for name in stored.namelist()}
        # XlsxWriter, and so Polars, stores a 0 for each formula and asks Excel to work them out.
        doubts_zeros = b'fullCalcOnLoad="1"' in parts.get("xl/workbook.xml", b"")
        for name, part in parts.items():
            if name.startswith("xl/worksheets/"):
                _require_small_sheet(part)
                part = FORMULA_CELL.sub(partial(_marked, doubts_zeros), part)
            marked.writestr(name, part)
    copy.seek(0)
    return copy


def _marked(doubts_zeros: bool, cell: re.Match[bytes]) -> bytes:
    is_empty = not cell["stored"] and b't="str"' not in cell["attributes"]
    if cell["formula"].startswith(b"SUBTOTAL(") and b"[" in cell["formula"]:
        mark = TABLE_TOTAL
    elif is_empty or (doubts_zeros and cell["stored"] == b"0"):
        mark = NO_RESULT
    else:
        return cell[0]
    return b'<c r="%b" t="str"><v>%b%b</v></c>' % (cell["cell"], mark.encode(), cell["cell"])


def _require_small_sheet(sheet: bytes) -> None:
    """calamine holds every cell up to the last value, the empty ones too."""
    rows, last_column = 0, b""
    for cell in FILLED_CELL.finditer(sheet):
        rows, last_column = int(cell["row"]), max(last_column, cell["column"].rjust(3))
    columns = 0
    for letter in last_column.strip():
        columns = 26 * columns + letter - ord("A") + 1
    if rows * columns > MOST_CELLS:
        raise InputError(
            f"A sheet's values span {rows:,} rows and {columns:,} columns, which is more than "
            f"{MOST_CELLS:,} cells. Clear the stray ones, or save it as CSV."
        )


def _refuse_marked_cells(header: Header) -> None:
    """A formula with no result matters in a column that is read, or if it alone makes a row."""
    if NO_RESULT[0].encode() not in header.text:
        return
    for row in csv.reader(io.StringIO(header.text[header.end :].decode())):
        for name, field in zip(header.names, row, strict=False):
            if field.startswith(TABLE_TOTAL):
                cell = field.removeprefix(TABLE_TOTAL)
                raise InputError(f"{cell} is in the table's totals row. Switch that row off.")
            if field.startswith(NO_RESULT) and (
                name in header.expected or all(f.startswith(NO_RESULT) for f in row if f)
            ):
                raise InputError(
                    f"The formula in {field.removeprefix(NO_RESULT)} has no stored result. "
                    "Open the workbook in a spreadsheet program, and save it."
                )


def _text(sheet: Any, error_type: type) -> bytes:
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        # A title or a note is alone in its row, and is known by that.
        if top < len(rows) and (bottom > top or rows[top].count("") < len(rows[top]) - 1):
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])

    def shown(value: object) -> object:
        """Excel has only floats."""
        if isinstance(value, float) and value.is_integer():
            return int(value)
        return "#N/A" if isinstance(value, error_type) else value

    csv.writer(text := io.StringIO()).writerows(map(shown, row) for row in rows)
    return text.getvalue().encode()
