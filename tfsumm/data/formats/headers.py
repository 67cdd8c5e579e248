"""Finds a table's header and parses lists saved into a cell, for both CSV files and workbooks."""

import ast
import re
import warnings
from collections.abc import Sequence
from typing import Any

from tfsumm.data import fields
from tfsumm.data.rows import Reading

SEARCHED_ROWS = 20
_LONGEST_NAME = 3  # words; a cell with more is prose
_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_LIST_LITERAL = re.compile(rf"\[\s*+(?:(?:{_STRING})[,\s]*+)++\]")


def header_index(top: Sequence[list[str]], reading: Reading) -> int:
    """Returns which of a table's first rows, none of them blank, is its header.

    A title above the header, and a row of data below it, may each hold a field's usual name.
    """
    part = reading.needs[0]
    columns = {
        index: top[index].index(names[0])
        for index in range(min(len(top), SEARCHED_ROWS))
        if (names := fields.candidates(top[index], part, reading)) and not _is_data(top, index)
    }
    if not columns:  # the error will list this row's names, so take the likeliest one
        return max(range(min(len(top), 4)), key=lambda index: _width(top[index]), default=0)

    def column(header: int, start: int, end: int | None = None) -> list[str]:
        return ["".join(row[columns[header] :][:1]) for row in top[start:end]]

    header, *later = columns
    for index in later:
        below = [sum(map(len, column(part, index + 1))) for part in (header, index)]
        has_rows = any(map(_is_prose, column(header, header + 1, index)))
        is_wider = _width(top[index]) > _width(top[header])
        if is_wider or (not has_rows and below[1] > below[0]):
            header = index
    return header


def _is_data(top: Sequence[list[str]], index: int) -> bool:
    """Returns whether a row has prose, and stands below a row of names that is as wide."""
    row = top[index]
    return any(map(_is_prose, row)) and any(
        _width(above) >= _width(row) and not any(map(_is_prose, above)) for above in top[:index]
    )


def _width(row: list[str]) -> int:
    return max((location for location, cell in enumerate(row, 1) if cell.strip()), default=0)


def _is_prose(cell: str) -> bool:
    return len(cell) > 40 or len(cell.split()) > _LONGEST_NAME


def cell_value(text: Any) -> Any:
    """Parses `text` as a list of strings if Python, NumPy or JSON printed it as one, or else
    returns it.
    """
    if not (isinstance(text, str) and _LIST_LITERAL.fullmatch(text)):
        return text
    try:
        with warnings.catch_warnings(action="ignore"):  # of backslashes that escape nothing
            items = [ast.literal_eval(item) for item in re.findall(_STRING, text)]
        # JSON spells an emoji as two halves, which Python's parser leaves apart.
        return [item.encode("utf-16", "surrogatepass").decode("utf-16") for item in items]
    except (SyntaxError, ValueError):
        return text
