"""Reading Excel workbooks."""

import contextlib
import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfsumm.data import rows
from tfsumm.data.rows import Fields, Reading, Row
from tfsumm.errors import UserError

MAX_SHARED_TEXT = 500 * 2**20  # bytes; Excel keeps all text in one part, which is read whole
_HEADER_SEARCH_ROWS = 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, ValueError, EOFError, IndexError)


def read_workbook(path: Path, reading: Reading) -> Iterator[Row]:
    """Every visible sheet that has the wanted columns. A formula gives its last value."""
    with _opened(path) as workbook:
        refusals, sheets = [], [s for s in workbook.worksheets if s.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs record a wrong size
            place, lines = f"{path}, sheet {sheet.title!r}", _lines(sheet, path)
            top = list(itertools.islice(lines, _HEADER_SEARCH_ROWS))
            header = _header_index(top, reading)
            names = [_name(value) for value in top[header][1]] if top else []
            try:
                fields = Fields.find(names, reading, place)
            except UserError as error:
                refusals.append((bool(top), error))
                continue
            for number, values in itertools.chain(top[header + 1 :], lines):
                cells = tuple((n or "", v) for n, v in itertools.zip_longest(names, values))
                record = {n: v if v is None or n == fields.id else str(v) for n, v in cells}
                yield fields.row(record, f"{place}, row {number}", reading, cells)
        if refusals and len(refusals) == len(sheets):
            raise max(refusals, key=lambda refusal: refusal[0])[1]
        for has_cells, refusal in refusals:
            if has_cells:
                rows.warn_once(f"passed over {refusal}")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import openpyxl

    with _naming_damage(path), warnings.catch_warnings(action="ignore"):  # of styles that it drops
        with zipfile.ZipFile(path) as archive:
            parts = [part for part in archive.infolist() if "worksheets/" not in part.filename]
        if any(part.file_size > MAX_SHARED_TEXT for part in parts):
            raise UserError(f"{path}: over {MAX_SHARED_TEXT >> 20} MB of text; save it as CSV")
        workbook = openpyxl.load_workbook(path, read_only=True, data_only=True)
    with contextlib.closing(workbook):
        yield workbook


@contextlib.contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except _DAMAGE as error:
        raise UserError(f"{path}: not a whole .xlsx file, or has a password ({error})") from None


def _lines(sheet: Any, path: Path) -> Iterator[tuple[int, list[Any]]]:
    """The number and the values of each row that has any."""
    with _naming_damage(path):
        for number, cells in enumerate(sheet.iter_rows(), 1):
            values = list(map(_value, cells))
            while values and values[-1] is None:
                values.pop()
            if values:
                yield number, values


def _value(cell: Any) -> Any:
    from openpyxl.utils.escape import unescape

    if isinstance(cell.value, str):
        return unescape(cell.value)
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):  # it is shown as 007
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _name(value: Any) -> str:
    return "" if value is None else str(value)


def _header_index(top: list[tuple[int, list[Any]]], reading: Reading) -> int:
    """The header may stand below a title."""
    wanted = [name for part in rows.USUAL_NAMES for name in rows.wanted_names(part, reading)]
    matches = [len(rows.matching(map(_name, values), wanted)) for _, values in top]
    return matches.index(max(matches)) if top else 0
