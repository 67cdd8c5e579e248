"""Keeps results in an append-only file, so that a killed job can resume."""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfsumm import files

_SYNC_SECONDS = 10  # a killed process loses nothing that was appended, and a power cut this much


class Journal(contextlib.ExitStack):
    """A file with one line of JSON for each entry.

    Read all of `entries` before the first `append`.
    """

    def __init__(self, path: Path, allowed: int = files.EVERYONE, refusal: str = "") -> None:
        """`refusal` is the error's message if another process has it open."""
        path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__()
        self.enter_context(files.locked(path, refusal or f"Another process is writing {path}"))
        self.path, self._synced = path, time.monotonic()
        self._file = self.enter_context(path.open("a+b"))
        files.restrict(path, allowed)

    def entries(self) -> Iterator[Any]:
        """Yields the entries, without one that a kill left half written."""
        whole = 0
        self._file.seek(0)
        for line in self._file:
            if not line.endswith(b"\n") or b"\0" in line:
                break
            whole += len(line)
            yield json.loads(line)
        self._file.truncate(whole)

    def append(self, entry: Any) -> None:
        self._file.write(files.encoded(json.dumps(entry, ensure_ascii=False) + "\n"))
        self._file.flush()
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def clear(self) -> None:
        self._file.truncate(0)
