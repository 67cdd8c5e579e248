"""Reads CSV and TSV."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tfsumm.data import fields as field_rules
from tfsumm.data.fields import Fields
from tfsumm.data.formats import headers
from tfsumm.data.formats.text_lines import MAX_LINE, chunks, lines
from tfsumm.data.rows import Reading, Row
from tfsumm.errors import UserError

_TEXT_MARK = re.compile(r"^'(?='*\s*[=+@-])")  # it keeps a spreadsheet from running the cell
_DELIMITERS = "\t,;|"
_LONGEST_SEARCHED_LINE = 10_000
_QUOTED = re.compile(r' *"(?:[^"]|"")*+"')


class _Header(NamedTuple):
    first_line: int
    last_line: int
    delimiter: str
    names: list[str]


def read_table(path: Path, reading: Reading) -> Iterator[Row]:
    """Yields a table's rows. The header may stand below a title."""
    csv.field_size_limit(MAX_LINE)
    header = _find_header(path, reading)
    fields = Fields.find(header.names, reading, f"{path}:{header.first_line}")
    quoted = _is_quoted(path, reading, header)
    for location, cells in _cells(path, reading, header, quoted):
        texts = (_TEXT_MARK.sub("", cell) for cell in cells)
        named = tuple(zip(header.names, texts, strict=False))
        record = dict(named)
        record |= {name: headers.cell_value(record[name]) for name in fields.names()}
        yield fields.row(record, location, reading, named)


def is_table(path: Path, reading: Reading) -> bool:
    """Returns whether the first line of a file whose name gives no format names the article's
    field.
    """
    line = next(filter(str.strip, chunks(path, reading.options.encoding)), "")
    splits = (next(csv.reader([line], delimiter=candidate)) for candidate in _DELIMITERS)
    plausible = (names for names in splits if all(len(name.split()) <= 3 for name in names))
    return any(field_rules.candidates(names, reading.needs[0], reading) for names in plausible)


def _body(path: Path, reading: Reading, header: _Header) -> Iterator[str]:
    every = lines(path, reading.options.encoding, newline="")
    return itertools.islice(every, header.last_line, None)


def _cells(
    path: Path, reading: Reading, header: _Header, quoted: bool
) -> Iterator[tuple[str, list[str]]]:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    dialect = {"delimiter": header.delimiter, "quoting": quoting, "skipinitialspace": quoted}
    reader, names = csv.reader(_body(path, reading, header), strict=True, **dialect), header.names
    width = max(index for index, name in enumerate(names) if name.strip()) + 1
    while True:
        location = f"{path}:{header.last_line + 1 + reader.line_num}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise UserError(
                f"{location}: broken quoting ({error}); if quote marks are text, pass --quotes=text"
            ) from None
        if cells is None:
            return
        if not "".join(cells).strip() or _repeats_header(cells, names):
            continue
        if len(cells) < width or "".join(cells[len(names) :]).strip():
            raise UserError(f"{location}: {len(cells)} fields, but the header has {len(names)}")
        yield location, cells


def _repeats_header(cells: list[str], names: list[str]) -> bool:
    """Recognizes a repeated header, as in files that were concatenated, perhaps with its byte-order
    mark.
    """
    return cells[1:] == names[1:] and cells[0].strip('\ufeff"') == names[0]


def _is_quoted(path: Path, reading: Reading, header: _Header) -> bool:
    """Decides whether quote marks are CSV quoting.

    In many tab-separated files they are just text.
    """
    if reading.options.quotes != "auto" or header.delimiter != "\t":
        return reading.options.quotes != "text"
    odd_line = 0  # the first with a cell that opens with a quote mark and is not a quoted whole
    for number, line in enumerate(_body(path, reading, header), header.last_line + 1):
        cells = line.rstrip("\r\n").split("\t")
        if len(cells) != len(header.names) and line.strip():
            return True
        if any(cell.startswith('"') and not _QUOTED.fullmatch(cell) for cell in cells):
            odd_line = odd_line or number
    if not odd_line:
        return True
    try:
        sum(1 for _ in _cells(path, reading, header, quoted=True))
    except UserError:
        return False
    if len(header.names) == 1:  # a cell of several lines looks just so, and is far more common
        return True
    raise UserError(
        f"{path}:{odd_line}: this quote mark may be text, or may open a cell of several lines; "
        "say which with --quotes=text or --quotes=csv"
    )


def _find_header(path: Path, reading: Reading) -> _Header:
    every = lines(path, reading.options.encoding, newline="")
    top = [
        line if len(line) < _LONGEST_SEARCHED_LINE else line[:_LONGEST_SEARCHED_LINE] + "\n"
        for line in itertools.islice(every, 2 * headers.SEARCHED_ROWS)
    ]
    # Where nothing else decides, as with one column, the first delimiter wins.
    delimiters = "," * (".csv" in map(str.lower, path.suffixes)) + _DELIMITERS
    first_records = []
    for delimiter in delimiters:
        reader, records = csv.reader(top, delimiter=delimiter, skipinitialspace=True), []
        first_line = 1
        for cells in reader:
            if "".join(cells).strip():
                records.append(_Header(first_line, reader.line_num, delimiter, cells))
            first_line = reader.line_num + 1
        if records:
            first_records.append(
                records[headers.header_index([candidate.names for candidate in records], reading)]
            )
    if not first_records:
        raise UserError(f"{path}: no header row")

    def merit(header: _Header) -> tuple[int, int]:
        named = (field_rules.candidates(header.names, part, reading) for part in reading.needs)
        return sum(map(bool, named)), len(header.names)

    return max(first_records, key=merit)
