"""Writes summaries beside the input's columns, as CSV, TSV, Excel or Parquet, a row at a time."""

import collections
import csv
import datetime
import decimal
import functools
import io
import itertools
import json
import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from tfsumm import files
from tfsumm.data.fields import folded
from tfsumm.data.rows import Row, ShownCell
from tfsumm.errors import UserError

log = logging.getLogger(__name__)

KINDS = (".csv", ".tsv", ".xlsx", ".parquet")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
_EXACT_IN_A_SHEET = 10**15
_PARQUET_ROWS = 1000
# Reading takes one ' off such a cell, so a cell that has its own gets another.
_FORMULA = re.compile(r"'*\s*[=+@-]")
_SIGNED_NUMBER = re.compile(r"\s*[+-]([$€£]?[\d.,:]+([eE][+-]?\d+)?%?)?\s*")
_WEB_LINK = re.compile(r"(?i)(https?://|mailto:).{1,2000}")
_MOST_LINKS = 65_530  # in one sheet
_Key = tuple[str, int]  # a column's folded name, and how many before it have that name


class _InexactInteger:
    """Stands for the type of an integer that a float would round."""


class _ExactFloat(float):
    """A float that prints exactly. XlsxWriter uses 16 digits, and a float can need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


class Table:
    """An output table.

    It sees every row before it writes any, so that it can refuse before the work is done.
    """

    def __init__(self, path: Path, added: Mapping[str, type], inputs: Sequence[Path]) -> None:
        """`added` are the columns that follow the input's."""
        self._path, self._kind, self._added = path, path.suffix.lower(), added
        self._types: dict[_Key, set[type]] = {}
        self._names: dict[_Key, str] = {}  # each as it was first spelled
        self._inputs, self._count = inputs, 0

    def note(self, row: Row) -> None:
        self._count += 1
        for key, (name, value) in _keyed(row).items():
            self._names.setdefault(key, name)
            self._types.setdefault(key, set()).add(_kind(_unformatted(value)))
            if self._kind == ".xlsx" and _sheet_length(_as_text(value)) > _CELL_CHARACTERS:
                cell = f"{name!r} of row {self._count}"
                self._refuse(f"{cell} has over {_CELL_CHARACTERS:,} characters")
        wide = len(self._types) + len(self._added) > _SHEET_COLUMNS
        if self._kind == ".xlsx" and (self._count > _SHEET_ROWS or wide):
            self._refuse(f"the input has over {_SHEET_ROWS:,} rows or {_SHEET_COLUMNS:,} columns")

    def write(self, file: BinaryIO, results: Iterable[tuple[Row, Sequence[Any]]]) -> None:
        names = list(map(_as_text, self._names.values()))
        for name in self._added:
            names.append(_unused(name, names))
            if names[-1] != name:
                log.warning("warning: the input has a column %s, so ours is %s", name, names[-1])
        lines = ([*self._cells(row), *values] for row, values in results)
        if self._kind == ".xlsx":
            _write_workbook(file, names, lines, self._path.expanduser())
        elif self._kind == ".parquet":
            _write_parquet(file, names, self._arrow_types(), lines)
        else:
            write_delimited(file, names, lines, "," if self._kind == ".csv" else "\t")

    def _cells(self, row: Row) -> list[Any]:
        standard_cells = _keyed(row)
        return [standard_cells[key][1] if key in standard_cells else None for key in self._names]

    def _refuse(self, cause: str) -> None:
        raise UserError(f"--output={self._path}: {cause}, which a sheet cannot hold; use .csv")

    def _arrow_types(self) -> list[Any]:
        """Returns the columns' types.

        A Parquet input keeps its own, and elsewhere a column of mixed kinds is text.
        """
        import pyarrow as pa
        import pyarrow.parquet

        types_by_column = collections.defaultdict(set)
        if all(path.suffix.lower() == ".parquet" for path in self._inputs):
            for path in self._inputs:
                with path.open("rb") as file:
                    for field in pyarrow.parquet.read_schema(file):
                        types_by_column[field.name].add(field.type)
        plain = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
        plain |= {datetime.datetime: pa.timestamp("us"), datetime.date: pa.date32()}

        def of(name: str, kinds: set[type]) -> Any:
            kinds = kinds - {type(None)}
            if len(types_by_column[name]) == 1:
                return next(iter(types_by_column[name]))
            if kinds == {int, float}:
                return pa.float64()
            if kinds <= {int, _InexactInteger} and kinds:
                return pa.int64()
            return plain.get(kinds.pop(), pa.string()) if len(kinds) == 1 else pa.string()

        theirs = [of(self._names[key], kinds) for key, kinds in self._types.items()]
        return theirs + [plain.get(kind, pa.string()) for kind in self._added.values()]


def _keyed(row: Row) -> dict[_Key, tuple[str, Any]]:
    """Returns each cell's column name and value.

    A format that has no columns gives the row's parts.
    """
    keyed_cells = [("id", row.id), ("article", row.article)]
    keyed_cells += [("summary", row.summary)] if row.summary else []
    counts: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
    return {
        (folded(cell[0]), next(counts[folded(cell[0])])): cell for cell in row.cells or keyed_cells
    }


def _unformatted(value: Any) -> Any:
    """Returns a cell's value for a typed format. A code such as 00501 stays text."""
    if not isinstance(value, ShownCell):
        return value
    if isinstance(value.value, datetime.datetime) and " " not in value.text:
        return value.value.date()
    is_code = value.number_format.startswith("00") or isinstance(value.value, datetime.timedelta)
    return value.text if is_code else value.value


def _kind(value: Any) -> type:
    if type(value) is int and abs(value) > 2**53:
        return _InexactInteger if abs(value) < 2**63 else str
    return type(value)


def _sheet_length(text: str) -> int:
    """Returns a text's length as Excel counts it, in UTF-16 units, so that an emoji is two."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _unused(name: str, taken: Sequence[str]) -> str:
    numbered = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(numbered_cell for numbered_cell in numbered if numbered_cell not in taken)


def _as_text(value: Any) -> str:
    """Returns a value as text.

    Half of a surrogate pair, which JSON and file names can hold, is escaped.
    """
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()


def write_delimited(
    file: BinaryIO, names: list[str], lines: Iterable[list[Any]], delimiter: str
) -> None:
    # Without the byte-order mark, Excel reads the file in the system's old code page.
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")
    # Quotes are the only sign that a CSV has for text, such as 007.
    quoting: Any = csv.QUOTE_NONNUMERIC if delimiter == "," else csv.QUOTE_MINIMAL
    writer, marked = csv.writer(text, delimiter=delimiter, quoting=quoting), 0
    for line in itertools.chain([names], lines):
        numbers = (int, float, decimal.Decimal)
        cells = [value if isinstance(value, numbers) else _as_text(value) for value in line]
        for index, cell in enumerate(cells):
            if (
                isinstance(cell, str)
                and _FORMULA.match(cell)
                and not _SIGNED_NUMBER.fullmatch(cell)
            ):
                cells[index], marked = f"'{cell}", marked + 1
        writer.writerow(cells)
    text.detach()
    if marked:
        message = "%d cell(s) that a spreadsheet would run as a formula start with ' now; %s"
        log.warning(f"warning: {message}", marked, ".xlsx and .parquet need no such mark")


def _write_workbook(
    file: BinaryIO, names: list[str], lines: Iterable[list[Any]], path: Path
) -> None:
    import xlsxwriter

    with files.scratch_beside(path) as scratch:  # XlsxWriter keeps the rows there until the end
        options = {"constant_memory": True, "use_zip64": True, "tmpdir": str(scratch)}
        options["default_date_format"] = "yyyy-mm-dd hh:mm:ss"
        workbook = xlsxwriter.Workbook(file, options)
        sheet = workbook.add_worksheet("summaries")
        sheet.freeze_panes(1, 0)
        formats = functools.cache(lambda code: workbook.add_format({"num_format": code}))
        for number, line in enumerate(itertools.chain([names], lines)):
            for column, value in enumerate(line):  # the line grows by what a cell cannot hold
                if isinstance(value, str) and _sheet_length(value) > _CELL_CHARACTERS:
                    line.append(value[_CELL_CHARACTERS // 2 :])
                    value = value[: _CELL_CHARACTERS // 2]
                    message = "warning: a text of row %d is too long for a cell; it goes on in %s"
                    last_column = xlsxwriter.utility.xl_col_to_name(len(line) - 1)
                    log.warning(message, number + 1, last_column)
                _write_cell(sheet, (number, column), value, formats)
        workbook.close()


def _write_cell(sheet: Any, location: tuple[int, int], cell: Any, formats: Callable) -> None:
    if not isinstance(cell, ShownCell):
        is_day = type(cell) is datetime.date
        cell = ShownCell(cell, _as_text(cell), "yyyy-mm-dd" if is_day else "")
    value, text = cell.value, _as_text(cell)
    if _is_exact_in_a_sheet(value, has_format=bool(cell.number_format)):
        style = formats(cell.number_format) if cell.number_format else None
        if type(value) in (float, decimal.Decimal):
            sheet.write_number(*location, _ExactFloat(value), style)
        else:
            sheet.write(*location, value, style)
    elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its XML
        sheet.write_rich_string(*location, text[0], text[1], text[2:])
    elif text:
        if _WEB_LINK.fullmatch(cell.link) and sheet.hlink_count < _MOST_LINKS:
            sheet.write_url(*location, cell.link, string=text)
        else:
            sheet.write_string(*location, text)


def _is_exact_in_a_sheet(value: Any, has_format: bool) -> bool:
    if isinstance(value, datetime.date):
        return value.year >= 1900 and getattr(value, "tzinfo", None) is None
    if isinstance(value, datetime.time | datetime.timedelta):
        return has_format
    if isinstance(value, decimal.Decimal) and len(value.normalize().as_tuple().digits) > 15:
        return False
    is_number = isinstance(value, int | float | decimal.Decimal)
    return is_number and abs(value) < _EXACT_IN_A_SHEET and math.isfinite(value)


def _write_parquet(
    file: BinaryIO, names: list[str], types: list[Any], lines: Iterator[list[Any]]
) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    distinct: list[str] = []
    for name in names:
        distinct.append(_unused(name, distinct))
    schema = pa.schema(zip(distinct, types, strict=True))
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while chunk := list(itertools.islice(lines, _PARQUET_ROWS)):
            columns = map(_arrow_column, zip(*chunk, strict=True), types)
            writer.write_table(pa.table(list(columns), schema=schema))


def _arrow_column(cells: Sequence[Any], kind: Any) -> Any:
    import pyarrow as pa

    values = list(map(_unformatted, cells))
    # The reader gives times in nanoseconds as text.
    was_text = getattr(kind, "unit", "") == "ns" and any(isinstance(v, str) for v in values)
    if kind != pa.string() and not was_text:
        return pa.array(values, kind)
    texts = pa.array([None if cell is None else _as_text(cell) for cell in cells], pa.string())
    if pa.types.is_time(kind):  # Arrow reads a time of day only as part of a timestamp
        texts = pa.array([v and f"1970-01-01 {v}" for v in values]).cast(pa.timestamp("ns"))
    return (texts.cast(pa.int64()) if pa.types.is_duration(kind) else texts).cast(kind)
