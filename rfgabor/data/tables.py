"""CSV, TSV and Excel files as people save them. Every cell is text, and rows keep the numbers that the user sees."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from rfgabor.errors import InputError
from rfgabor.files import unescape

MAX_MEGABYTES = 500  # of the file; for .xlsx, once unpacked
HEADER_WITHIN = 50  # rows, so that titles and notes may come first
SEPARATORS = ",;\t|"
_BLANKS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "-", "–", "—", "."}
_XLSX, _XLS = b"PK\3\4", b"\xd0\xcf\x11\xe0"  # how the files start
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')

Row = tuple[int, list[str]]


def fold(text: str) -> str:
    """Text without its letter case, and with one form for each letter: macOS stores é as two characters."""
    return unicodedata.normalize("NFKC", text).casefold()


def name_key(name: str) -> str:
    """What is left of a name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", fold(name))


def is_blank(cell: str) -> bool:
    """Empty, or one of the ways in which people and programs write "no value"."""
    return cell.casefold() in _BLANKS


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[Row]  # none is empty, and none is shorter than the header
    problems: list[str]  # about rows that were left out

    def find(self, patterns: Iterable[str]) -> int | None:
        """The column of the first regular expression that matches a header's `name_key`."""
        for pattern in patterns:
            if found := [i for i, name in enumerate(self.header) if re.fullmatch(pattern, name_key(name))]:
                return self._only(found)
        return None

    def column(self, name: str) -> int:
        """The column with this header. An exact match wins, which keeps ER+ and ER- apart."""
        exact = [i for i, header in enumerate(self.header) if header == name.strip()]
        index = self._only(exact) if exact else self.find([re.escape(name_key(name))] if name_key(name) else [])
        if index is None:
            raise InputError(f"{self.path} has no column {name!r}. Its columns are {self.describe_header()}.")
        return index

    def describe_header(self) -> str:
        return ", ".join(repr(name[:40]) for name in self.header[:30] if name)

    def origin(self, number: int) -> str:
        return f"{self.path.name} row {number}"

    def _only(self, found: list[int]) -> int:
        if any(cells[other] != cells[found[0]] for other in found[1:] for _, cells in self.rows):
            names = " and ".join(repr(self.header[i]) for i in found)
            raise InputError(f"{self.path}: the columns {names} could each be meant, and they differ. Rename one.")
        return found[0]


def read_table(path: Path, expected: Sequence[str], sheet: str | None = None) -> Table:
    """The separator, sheet and header row are those where most of `expected` (patterns, as in `Table.find`) appear."""
    wanted = re.compile("|".join(expected))
    try:
        with path.open("rb") as file:
            start = file.read(4)
        _check_size(path, path.stat().st_size)
        if start == _XLSX:
            rows = _choose_sheet(path, _xlsx_sheets(path), wanted, sheet)
        elif start == _XLS:
            rows = _choose_sheet(path, _xls_sheets(path), wanted, sheet)
        else:
            rows = _text_rows(path, wanted)
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.') from error
    except OSError as error:
        raise InputError(f"Cannot read the table {path}: {error.strerror or error}.") from error
    except Exception as error:  # the spreadsheet libraries raise all kinds of exception on a damaged file
        raise InputError(f"Cannot read the table {path} ({error}). Save it again as CSV or .xlsx.") from error
    if not rows:
        raise InputError(f"{path} is empty. It needs a header, then a row for each image.")

    first = _header(rows, wanted)[1]
    table = Table(path, rows[first][1], [], [])
    for number, cells in rows[first + 1 :]:
        if any(cells[len(table.header) :]) and start not in (_XLSX, _XLS):
            table.problems.append(
                f"{table.origin(number)}: it has more cells than the header. Put quotes around a cell that holds the "
                "separator."
            )
        elif not _repeats(cells, table.header, wanted):
            table.rows.append((number, cells + [""] * (len(table.header) - len(cells))))
    return table


def _repeats(cells: list[str], header: list[str], wanted: re.Pattern[str]) -> bool:
    """Files joined end to end repeat their header, and so does a header whose cells are merged over two rows."""
    same = (cell for cell, title in zip(cells, header, strict=False) if cell == title)
    return cells == header or sum(bool(wanted.fullmatch(name_key(cell))) for cell in same) > 1


def _check_size(path: Path, size: int) -> None:
    if size > MAX_MEGABYTES * 10**6:
        raise InputError(f"{path} is past the limit of {MAX_MEGABYTES} MB for a table. Remove the unused columns.")


def _numbered(records: Iterable[Iterable[str]]) -> Iterator[Row]:
    for number, record in enumerate(records, 1):
        if any(cells := [cell.strip() for cell in record]):
            yield number, cells


def _header(rows: Sequence[Row], wanted: re.Pattern[str]) -> tuple[tuple[int, int], int]:
    """How much the likeliest row looks like the header (known names, then whether it has several cells), and where."""
    filled = ([cell for cell in cells if cell] for _, cells in rows[:HEADER_WITHIN])
    scores = [
        (sum(bool(wanted.fullmatch(name_key(cell))) for cell in cells), 1) if len(cells) > 1 else (0, 0)
        for cells in filled
    ] or [(0, 0)]
    return max(scores), scores.index(max(scores))


def _text_rows(path: Path, wanted: re.Pattern[str]) -> list[Row]:
    text = path.read_text(encoding="utf-8-sig")
    if "\0" in text:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.')

    def parse(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
        for record in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict):
            yield [_plain(cell) if cell.startswith(("'", "=")) else cell for cell in record]

    def score(separator: str) -> tuple[int, int]:
        head = text[: csv.field_size_limit()]
        return _header(list(islice(_numbered(parse(head, separator, False)), HEADER_WITHIN)), wanted)[0]

    rows: list[Row] = []
    try:  # strictly, or a quote that is never closed would swallow the rows after it
        for row in _numbered(parse(text, max(SEPARATORS, key=score), True)):
            rows.append(row)
    except csv.Error as error:
        number = rows[-1][0] + 1 if rows else 1
        raise InputError(f"{path} row {number}: the quotes around a cell do not pair up ({error}).") from error
    return rows


def _plain(cell: str) -> str:
    """Undo the two ways of keeping a cell as text in a spreadsheet: ="007", and our own apostrophe."""
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else unescape(cell)


def _choose_sheet(path: Path, sheets: Mapping[str, list[Row]], wanted: re.Pattern[str], name: str | None) -> list[Row]:
    if name is None:
        scores = {title: _header(rows, wanted)[0] for title, rows in sheets.items()}
        fitting = [title for title, score in scores.items() if score == max(scores.values())]
        if len(fitting) == 1 or not any(scores[title][0] for title in fitting):
            return sheets[fitting[0]] if fitting else []
        raise InputError(f"{path}: the sheets {fitting} each look like the table. Choose one with data.sheet.")
    for title, rows in sheets.items():
        if title.strip().casefold() == str(name).strip().casefold():
            return rows
    raise InputError(f"data.sheet: {path} has no visible sheet {name!r}, only {list(sheets)}.")


def _cell_text(value: Any, number_format: str | None) -> str:
    """A number as the sheet shows it: 7.0 is 7, or 007 under the format 000."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and float(value).is_integer():
        return str(int(value)).zfill(len(number_format) if number_format and not number_format.strip("0") else 0)
    return "" if value is None else str(value)


def _filled(rows: list[Row], merged: Iterable[tuple[int, int, int]]) -> list[Row]:
    """A merged cell (column, first row, last row) shows one value for all its rows, but stores it in the first."""
    numbers = [number for number, _ in rows]
    for column, top, bottom in merged:
        covered = rows[bisect_left(numbers, top) : bisect_right(numbers, bottom)]
        for _, cells in covered if covered and covered[0][0] == top else ():
            cells += [""] * (column + 1 - len(cells))
            cells[column] = covered[0][1][column]
    return rows


def _xlsx_sheets(path: Path) -> dict[str, list[Row]]:
    from openpyxl import load_workbook
    from openpyxl.utils import range_boundaries

    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    sheets = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles
        for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # the declared extent may be too small, or a million empty rows
                cells = ((_cell_text(cell.value, cell.number_format) for cell in row) for row in sheet.iter_rows())
                with sheet._get_source() as source:  # a workbook that is only read does not list them
                    merged = [range_boundaries(ref.decode()) for ref in _MERGED.findall(source.read())]
                sheets[sheet.title] = _filled(list(_numbered(cells)), ((a - 1, top, end) for a, top, _, end in merged))
    return sheets


def _xls_sheets(path: Path) -> dict[str, list[Row]]:
    import xlrd

    book = xlrd.open_workbook(path, formatting_info=True, logfile=io.StringIO())

    def text(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        value = bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value
        style = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        return _cell_text(value, style and style.format_str)

    def rows(sheet: Any) -> list[Row]:
        merged = ((left, top + 1, bottom) for top, bottom, left, _ in sheet.merged_cells)
        return _filled(list(_numbered(map(text, row) for row in sheet.get_rows())), merged)

    return {sheet.name: rows(sheet) for sheet in book.sheets() if not sheet.visibility}
