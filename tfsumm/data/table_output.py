"""Writing summaries beside the input's columns, as CSV, TSV, Excel or Parquet, a row at a time."""

import collections
import csv
import datetime
import decimal
import io
import itertools
import json
import logging
import math
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from tfsumm.data.rows import Row
from tfsumm.errors import UserError

log = logging.getLogger(__name__)

KINDS = (".csv", ".tsv", ".xlsx", ".parquet")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
_EXACT_IN_A_SHEET = 10**15
_PARQUET_ROWS = 1000
_FORMULA = re.compile(r"\s*[=+@-]")
_SIGNED_NUMBER = re.compile(r"\s*[+-]([\d.,]+([eE][+-]?\d+)?%?)?\s*")
_Key = tuple[str, int]  # a column's name, and how many before it have that name


class Table:
    """It is shown every row before it writes any, so that it can refuse before the work is done."""

    def __init__(self, path: Path, added: Mapping[str, type], inputs: Sequence[Path]) -> None:
        """`added` are the columns that follow the input's."""
        self._path, self._kind, self._added = path, path.suffix.lower(), added
        self._types: dict[_Key, set[type]] = {}
        self._inputs, self._count = inputs, 0

    def note(self, row: Row) -> None:
        self._count += 1
        for key, value in _keyed(row).items():
            too_large = type(value) is int and abs(value) >= 2**63
            self._types.setdefault(key, set()).add(str if too_large else type(value))
            if self._kind == ".xlsx" and len(_as_text(value)) > _CELL_CHARACTERS:
                self._refuse(
                    f"{key[0]!r} of row {self._count} has over {_CELL_CHARACTERS:,} characters"
                )
        wide = len(self._types) + len(self._added) > _SHEET_COLUMNS
        if self._kind == ".xlsx" and (self._count > _SHEET_ROWS or wide):
            self._refuse(f"the input has over {_SHEET_ROWS:,} rows or {_SHEET_COLUMNS:,} columns")

    def write(self, file: BinaryIO, results: Iterable[tuple[Row, Sequence[Any]]]) -> None:
        names = [name for name, _ in self._types]
        for name in self._added:
            names.append(_unused(name, names))
            if names[-1] != name:
                log.warning("warning: the input has a column %s, so ours is %s", name, names[-1])
        lines = ([*map(_keyed(row).get, self._types), *values] for row, values in results)
        if self._kind == ".xlsx":
            _write_workbook(file, names, lines)
        elif self._kind == ".parquet":
            _write_parquet(file, names, self._arrow_types(), lines)
        else:
            _write_delimited(file, names, lines, "," if self._kind == ".csv" else "\t")

    def _refuse(self, cause: str) -> None:
        raise UserError(f"--output={self._path}: {cause}, which a sheet cannot hold; use .csv")

    def _arrow_types(self) -> list[Any]:
        """A Parquet input keeps its own. Elsewhere, a column of mixed kinds is text."""
        import pyarrow as pa
        import pyarrow.parquet

        own = collections.defaultdict(set)
        if all(path.suffix.lower() == ".parquet" for path in self._inputs):
            for field in itertools.chain(*map(pyarrow.parquet.read_schema, self._inputs)):
                own[field.name].add(field.type)
        plain = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
        plain[datetime.datetime] = pa.timestamp("us")

        def of(name: str, kinds: set[type]) -> Any:
            kinds = kinds - {type(None)}
            if len(own[name]) == 1:
                return next(iter(own[name]))
            if kinds == {int, float}:
                return pa.float64()
            return plain.get(kinds.pop(), pa.string()) if len(kinds) == 1 else pa.string()

        theirs = [of(name, kinds) for (name, _), kinds in self._types.items()]
        return theirs + [plain.get(kind, pa.string()) for kind in self._added.values()]


def _keyed(row: Row) -> dict[_Key, Any]:
    """A format that has no columns gives its row's own parts."""
    own = [
        ("id", row.id),
        ("article", row.article),
        *[("summary", row.summary)] * bool(row.summary),
    ]
    counts: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
    return {(name, next(counts[name])): value for name, value in row.cells or own}


def _unused(name: str, taken: Sequence[str]) -> str:
    numbered = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(each for each in numbered if each not in taken)


def _as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def _write_delimited(
    file: BinaryIO, names: list[str], lines: Iterable[list[Any]], delimiter: str
) -> None:
    # Without the byte-order mark, Excel reads the file in the system's old code page.
    text = io.TextIOWrapper(file, "utf-8-sig", "backslashreplace", newline="")
    # Quotes are the only sign that a CSV has for text, such as 007.
    quoting: Any = csv.QUOTE_NONNUMERIC if delimiter == "," else csv.QUOTE_MINIMAL
    writer, marked = csv.writer(text, delimiter=delimiter, quoting=quoting), 0
    for line in itertools.chain([names], lines):
        cells = [value if isinstance(value, int | float) else _as_text(value) for value in line]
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


def _write_workbook(file: BinaryIO, names: list[str], lines: Iterable[list[Any]]) -> None:
    import xlsxwriter

    with tempfile.TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "use_zip64": True, "tmpdir": scratch}
        options["default_date_format"] = "yyyy-mm-dd hh:mm:ss"
        workbook = xlsxwriter.Workbook(file, options)
        sheet = workbook.add_worksheet("summaries")
        sheet.freeze_panes(1, 0)
        for number, line in enumerate(itertools.chain([names], lines)):
            for column, value in enumerate(line):
                if _is_exact_in_a_sheet(value):
                    sheet.write(number, column, value)
                elif text := _as_text(value):
                    sheet.write_string(number, column, text)
        workbook.close()


def _is_exact_in_a_sheet(value: Any) -> bool:
    if isinstance(value, datetime.date):
        return value.year >= 1900 and getattr(value, "tzinfo", None) is None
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
            columns = [
                [v if v is None or kind != pa.string() else _as_text(v) for v in column]
                for kind, column in zip(types, zip(*chunk, strict=True), strict=True)
            ]
            writer.write_table(pa.table(columns, schema=schema))
