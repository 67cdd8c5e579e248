"""Caches the output of the encoder's frozen layers for each window, so that a run
computes it once.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

MOST_BYTES = 8 * 2**30
_SHARE_OF_FREE_SPACE = 0.25  # checkpoints and the export need the rest


class FrozenOutputs:
    """The cache, which stores nothing unless it is open.

    A traced graph holds it, and may serve many runs.

    The outputs tell as much as the documents do. So they lie in a file that has no name: no other
    user can open it, and the system deletes it however the run ends. The system's cache holds as
    much of it in memory as there is room for.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._locations: dict[bytes, tuple[int, int]] = {}  # each output's offset and size
        self._used = self._room = 0

    @contextlib.contextmanager
    def opened(self, folder: Path) -> Iterator[None]:
        room = int(shutil.disk_usage(folder).free * _SHARE_OF_FREE_SPACE)
        with tempfile.TemporaryFile(dir=folder) as file:
            self._file, self._room = file, min(room, MOST_BYTES)
            try:
                yield
            finally:
                with self._lock:
                    self._file, self._locations, self._used = None, {}, 0

    def make_room(self) -> None:
        """Empties a full cache for a new phase, whose rows would otherwise find no room."""
        with self._lock:
            if self._used > self._room // 2:
                self._locations, self._used = {}, 0

    def get(self, layers: str, ids: np.ndarray) -> np.ndarray:
        """Returns the cached output, flat, or an empty array.

        `layers` names all else that it depends on.
        """
        with self._lock:
            offset, size = self._locations.get(_key(layers, ids), (0, 0))
            kept = os.pread(self._file.fileno(), size, offset) if self._file else b""
        return np.frombuffer(kept, np.float32).copy()

    def put(self, layers: str, ids: np.ndarray, output: np.ndarray) -> np.ndarray:
        """Keeps `output` if there is room for it, and returns it."""
        with self._lock, contextlib.suppress(OSError):  # a full disk only costs time here
            size, offset = output.nbytes, self._used
            has_room = offset + size <= self._room
            contents = output.tobytes()
            if self._file and has_room and os.pwrite(self._file.fileno(), contents, offset) == size:
                self._locations[_key(layers, ids)] = offset, size
                self._used += size
        return output


def _key(layers: str, ids: np.ndarray) -> bytes:
    return hashlib.sha256(layers.encode() + ids.tobytes()).digest()
