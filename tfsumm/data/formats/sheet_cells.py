"""Reads a sheet's cells as a person sees them, a row at a time.

openpyxl streams a sheet only without its merged cells, its links and its formulas, so one more
pass over the sheet's XML finds those.
"""

import collections
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from openpyxl.cell.text import Text
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import REL_NS, SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from tfsumm.data.formats import number_formats
from tfsumm.data.rows import ShownCell

_Location = tuple[int, int]  # a row and a column, each from 1
_TAG = f"{{{SHEET_MAIN_NS}}}"


class Uncalculated(str):
    """The text of a formula whose value the workbook does not hold."""


class _Reader(ExcelReader):
    def read_strings(self) -> None:
        """Reads the shared strings unchanged. openpyxl would undo one of Excel's escapes, which
        makes the rest ambiguous.
        """
        if part := self.package.find(SHARED_STRINGS):
            with self.archive.open(part.PartName[1:]) as source:
                for _, node in iterparse(source):
                    if node.tag == f"{_TAG}si":
                        self.shared_strings.append(Text.from_tree(node).content)
                        node.clear()


def open_workbook(path: Path) -> Any:
    reader = _Reader(path, read_only=True, data_only=True, keep_links=False)
    reader.read()
    return reader.wb


@dataclass
class _Extras:
    merged_down_to: dict[_Location, int] = field(
        default_factory=dict
    )  # by each merger's first cell
    links: dict[_Location, str] = field(default_factory=dict)
    uncalculated: dict[_Location, str] = field(default_factory=dict)


def filled_rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """Yields the number and the values of each row that has any.

    A merged cell's value is on all of its rows.
    """
    sheet.reset_dimensions()  # some programs record a wrong size
    extras = _extras(sheet)
    merged: dict[int, tuple[int, Any]] = {}  # by column: the merger's last row, and its value
    for number, cells in enumerate(sheet.iter_rows(), 1):
        cell_values = {n: _value(cell, (number, n), extras) for n, cell in enumerate(cells, 1)}
        cell_values = {column: value for column, value in cell_values.items() if value is not None}
        if not cell_values:
            continue
        carried = {column: value for column, (last, value) in merged.items() if number <= last}
        for column, value in cell_values.items():
            if last := extras.merged_down_to.get((number, column)):
                merged[column] = last, value
        values = collections.ChainMap(cell_values, carried)
        yield number, [values.get(column) for column in range(1, max(values) + 1)]


def _value(cell: Any, location: _Location, extras: _Extras) -> Any:
    if location in extras.uncalculated:
        return Uncalculated(extras.uncalculated[location])
    if cell.value is None:
        return None
    link = extras.links.get(location, "")
    if isinstance(cell.value, str):
        text = unescape(cell.value)
        return ShownCell(text, text, link=link) if link else text
    if cell.number_format == "General":
        return cell.value
    text = number_formats.shown(cell.value, cell.number_format)
    return ShownCell(cell.value, text, cell.number_format)


def _extras(sheet: Any) -> _Extras:
    archive, extras = sheet.parent._archive, _Extras()
    relations, targets = get_rels_path(sheet._worksheet_path), {}
    if relations in archive.namelist():
        targets = {relation.Id: relation.Target for relation in get_dependents(archive, relations)}
    with archive.open(sheet._worksheet_path) as source:
        for _, node in iterparse(source):
            kind = node.tag.removeprefix(_TAG)
            if kind == "c" and node.get("r") and _is_uncalculated(node):
                extras.uncalculated[_corners(node.get("r"))[0]] = f"={node.findtext(f'{_TAG}f')}"
            elif kind == "mergeCell":
                first, (last_row, _) = _corners(node.get("ref"))
                extras.merged_down_to[first] = last_row
            elif kind == "hyperlink":
                target = targets.get(node.get(f"{{{REL_NS}}}id"), "")
                extras.links[_corners(node.get("ref"))[0]] = target
            elif kind == "row":
                node.clear()
    return extras


def _is_uncalculated(cell: Any) -> bool:
    """Libraries that write formulas leave the value out, or put 0 for a formula that makes text."""
    formula, value = cell.findtext(f"{_TAG}f"), cell.findtext(f"{_TAG}v")
    if formula is None or cell.get("t") in ("str", "inlineStr"):
        return False
    return not value or (value == "0" and ("&" in formula or "CONCAT" in formula.upper()))


def _corners(reference: str) -> tuple[_Location, _Location]:
    left, top, right, bottom = range_boundaries(reference)
    return (top, left), (bottom, right)
