"""Reads Excel workbooks."""

import contextlib
import itertools
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tfsumm.data import rows
from tfsumm.data.fields import Fields, MissingField
from tfsumm.data.formats import headers
from tfsumm.data.rows import Reading, Row, ShownCell
from tfsumm.errors import UserError

MAX_SHARED_TEXT = 500 * 2**20  # bytes; Excel keeps all text in one part, which is read whole
_SHEET_COLUMN = "sheet"
_STRICT_NAMESPACE = b"purl.oclc.org/ooxml/spreadsheetml"
_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, ValueError, EOFError, IndexError)
_Line = tuple[int, list[Any]]  # a row's number and its values


class _Sheet(NamedTuple):
    title: str
    location: str
    names: list[str]
    fields: Fields
    lines: Iterator[_Line]  # those below the header


def read_workbook(path: Path, reading: Reading) -> Iterator[Row]:
    """Reads every visible sheet that has the wanted columns.

    A formula gives its last calculated value.
    """
    with _opened(path) as workbook:
        sheets = _wanted_sheets(workbook, path, reading)
        for sheet in sheets:
            origin = ((_SHEET_COLUMN, sheet.title),) if len(sheets) > 1 else ()
            for number, values in sheet.lines:
                cells = tuple((n or "", v) for n, v in itertools.zip_longest(sheet.names, values))
                location = f"{sheet.location}, row {number}"
                record = _record(dict(cells), sheet.fields, reading, location)
                yield sheet.fields.row(record, location, reading, cells + origin)


def _wanted_sheets(workbook: Any, path: Path, reading: Reading) -> list[_Sheet]:
    wanted, refusals = [], []
    for sheet in (
        worksheet for worksheet in workbook.worksheets if worksheet.sheet_state == "visible"
    ):
        location, lines = f"{path}, sheet {sheet.title!r}", _lines(sheet, path)
        top = list(itertools.islice(lines, 2 * headers.SEARCHED_ROWS))
        if not top:
            continue
        texts = [["" if value is None else str(value) for value in values] for _, values in top]
        header = headers.header_index(texts, reading)
        try:
            fields = Fields.find(texts[header], reading, location)
        except MissingField as error:
            refusals.append(error)
        else:
            below = itertools.chain(top[header + 1 :], lines)
            wanted.append(_Sheet(sheet.title, location, texts[header], fields, below))
    if refusals and not wanted:
        raise refusals[0]
    for refusal in refusals:
        rows.warn_once(f"passed over {refusal}")
    return wanted


def _record(
    cells: dict[str, Any], fields: Fields, reading: Reading, location: str
) -> dict[str, Any]:
    from tfsumm.data.formats.sheet_cells import Uncalculated

    record = {}
    for name in fields.names():
        value = cells[name]
        is_needed = ("article" if name == fields.article else "summary") in reading.needs
        if isinstance(value, Uncalculated) and is_needed and name != fields.id:
            raise UserError(
                f"{location}: {name!r} is a formula with no stored value; "
                "open the workbook in Excel or LibreOffice, and save it"
            )
        is_plain = value is None or (name == fields.id and not isinstance(value, ShownCell))
        record[name] = value if is_plain else headers.cell_value(str(value))
    return record


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from tfsumm.data.formats import sheet_cells

    with _naming_damage(path), warnings.catch_warnings(action="ignore"):  # of styles that it drops
        with zipfile.ZipFile(path) as archive:
            parts = [part for part in archive.infolist() if "worksheets/" not in part.filename]
            if any(part.file_size > MAX_SHARED_TEXT for part in parts):
                raise UserError(f"{path}: over {MAX_SHARED_TEXT >> 20} MB of text; save it as CSV")
            books = (part for part in parts if part.filename.endswith("workbook.xml"))
            if any(_STRICT_NAMESPACE in archive.read(part) for part in books):
                raise UserError(f'{path} is Strict Open XML; save it as an "Excel Workbook"')
        workbook = sheet_cells.open_workbook(path)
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


def _lines(sheet: Any, path: Path) -> Iterator[_Line]:
    from tfsumm.data.formats import sheet_cells

    with _naming_damage(path):
        yield from sheet_cells.filled_rows(sheet)
