"""Reading CSV and TSV."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tfsumm.data import rows
from tfsumm.data.rows import Fields, Reading, Row
from tfsumm.data.text_lines import MAX_LINE, lines, pieces
from tfsumm.errors import UserError

_HEADER_SEARCH_LINES = 20
_QUOTED = re.compile(r' *"(?:[^"]|"")*+"')


class _Header(NamedTuple):
    first_line: int
    last_line: int
    delimiter: str
    names: list[str]


def read_table(path: Path, reading: Reading) -> Iterator[Row]:
    """The header may stand below a title."""
    csv.field_size_limit(MAX_LINE)
    header = _find_header(path, reading)
    fields = Fields.find(header.names, reading, f"{path}:{header.first_line}")
    quoted = _is_quoted(path, reading, header)
    for place, cells in _cells(path, reading, header, quoted):
        named = tuple(zip(header.names, cells, strict=False))
        yield fields.row(dict(named), place, reading, named)


def is_table(path: Path, reading: Reading) -> bool:
    """Whether a file whose name gives no format has a header, or cells between tabs."""
    top = [p for p in itertools.islice(pieces(path, reading.options.encoding), 5) if p.strip()]
    if len(top) < 2:
        return False
    cells = [line.strip().split("\t") for line in top]
    if len(cells[0]) > 1 and all(len(each) == len(cells[0]) for each in cells):
        return True
    header, wanted = _find_header(path, reading), rows.wanted_names("article", reading)
    terse = all(len(name.split()) <= 3 for name in header.names)
    return (
        terse
        and len(header.names) > 1
        and bool(rows.matching(header.names, wanted))
        and (header.delimiter == "\t" or header.first_line == 1)
    )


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
        place = f"{path}:{header.last_line + 1 + reader.line_num}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise UserError(
                f"{place}: broken quoting ({error}); if quote marks are text, pass --quotes=text"
            ) from None
        if cells is None:
            return
        if not "".join(cells).strip() or cells == names:
            continue
        if len(cells) < width or "".join(cells[len(names) :]).strip():
            raise UserError(f"{place}: {len(cells)} fields, but the header has {len(names)}")
        yield place, cells


def _is_quoted(path: Path, reading: Reading, header: _Header) -> bool:
    """Tab-separated files are often written with no quoting, so that a quote mark is just text."""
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
    top = [line[:10_000] for line in itertools.islice(every, _HEADER_SEARCH_LINES)]
    # Where nothing else decides, as with one column, the first delimiter wins.
    delimiters = ",\t;|" if ".csv" in map(str.lower, path.suffixes) else "\t,;|"
    candidates = []
    for number, delimiter in itertools.product(range(len(top)), delimiters):
        if top[number].strip():
            reader = csv.reader(top[number:], delimiter=delimiter, skipinitialspace=True)
            try:
                names = next(reader)
            except csv.Error:  # a long line that was cut short
                continue
            candidates.append(_Header(number + 1, number + reader.line_num, delimiter, names))
    if not candidates:
        raise UserError(f"{path}: no header row")
    wanted = [name for part in rows.USUAL_NAMES for name in rows.wanted_names(part, reading)]
    best = max(candidates, key=lambda each: len(rows.matching(each.names, wanted)))
    if rows.matching(best.names, wanted):
        return best
    return max(candidates[:4], key=lambda each: len(each.names))
