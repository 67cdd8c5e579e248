"""Writes a job's results, as a table with the input's columns or as JSON Lines."""

import contextlib
import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from tfsumm import files
from tfsumm.data.formats.table_output import KINDS, Table
from tfsumm.data.rows import Row

Result = tuple[Row, dict[str, Any]]
CHECKED_COLUMNS = {"support": float, "doubtful": str}
# A column's key in a result, if that is not its name, and what joins a list in its cell.
_KEYS = {"model_summary": "summary", "model_score": "score"}
_SEPARATORS = {"unsupported": " ", "doubtful": "\n", "evidence": "\n\n"}


class Output:
    """A job's output.

    It sees every row through `note` first, so that it can refuse before the work is done.
    """

    def __init__(self, path: str, columns: Mapping[str, type], inputs: list[Path]) -> None:
        """An empty `path` is standard output. `inputs` are the files that the results quote."""
        self._path, self._columns, self._inputs = path, columns, inputs
        self.is_table = Path(path).suffix.lower() in KINDS
        self._table = Table(Path(path), columns, inputs) if self.is_table else None

    def note(self, row: Row) -> None:
        if self._table:
            self._table.note(row)

    def write(self, results: Iterable[Result]) -> None:
        with self.opened() as file:
            if self._table:
                self._table.write(file, ((row, self._cells(result)) for row, result in results))
                return
            for row, result in results:
                line = json.dumps({"id": row.id, **result}, ensure_ascii=False)
                file.write(files.encoded(line + "\n"))

    @property
    def file(self) -> Path | None:
        """Returns the output's path, or None for standard output, a pipe or a device."""
        path = Path(self._path).expanduser()
        is_special = path.parts[:2] in (("/", "dev"), ("/", "proc")) and path.is_symlink()
        is_special |= path.exists() and not path.is_file()
        return None if is_special or not self._path else path.resolve()

    def opened(self) -> contextlib.AbstractContextManager[BinaryIO]:
        if path := self.file:
            return files.replacing(path, files.permissions_to_quote(self._inputs, path))
        if self._path:
            return Path(self._path).expanduser().open("ab")
        return contextlib.nullcontext(sys.stdout.buffer)

    def _cells(self, result: dict[str, Any]) -> list[Any]:
        cells = {name: result[_KEYS.get(name, name)] for name in self._columns}
        return [
            _SEPARATORS[name].join(value) if name in _SEPARATORS and value is not None else value
            for name, value in cells.items()
        ]
