"""Reads and writes files of named arrays that have JSON metadata inside.

`tf.train.Checkpoint` silently skips some Keras weights, and reading one needs TensorFlow.
"""

import contextlib
import json
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfsumm import files
from tfsumm.files import DamagedFile

_METADATA = "__facts__"
_DAMAGE: tuple = (
    zipfile.BadZipFile,
    zlib.error,
    ValueError,
    EOFError,
    KeyError,
    NotImplementedError,
)
_DAMAGE += (struct.error,)


def save(
    path: Path,
    arrays: Mapping[str, Any],
    metadata: Mapping[str, Any],
    allowed: int = files.EVERYONE,
) -> None:
    """Writes an `.npz`, whose members each carry a checksum, with `metadata` as JSON inside."""
    as_bytes = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
    contents: dict[str, Any] = {**arrays, _METADATA: as_bytes}
    with files.replacing(path, allowed) as file:
        np.savez(file, **contents)


def load(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    with opened(path) as archive:
        arrays = dict(archive)
        return arrays, json.loads(arrays.pop(_METADATA).tobytes())


def load_metadata(path: Path) -> dict[str, Any]:
    with opened(path) as archive:
        return json.loads(archive[_METADATA].tobytes())


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Opens the archive, which reads an array only when asked for it."""
    try:
        with path.open("rb") as file, np.load(file) as archive:
            yield archive
    except FileNotFoundError:
        raise DamagedFile(f"{path} is missing") from None
    except _DAMAGE as error:
        raise DamagedFile(f"{path} is damaged ({error})") from None
