"""Files of named arrays with JSON inside.

`tf.train.Checkpoint` silently skips some Keras weights, and reading one needs TensorFlow.
"""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfsumm import files
from tfsumm.errors import UserError

_FACTS = "__facts__"


class DamagedFile(UserError):
    """A file of arrays that is cut short or fails its checksums."""


def save(path: Path, arrays: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
    """Writes an `.npz`, whose members each carry a checksum, with `facts` as JSON inside."""
    contents: dict[str, Any] = {
        **arrays,
        _FACTS: np.frombuffer(json.dumps(facts).encode(), np.uint8),
    }
    with files.replacing(path) as file:
        np.savez(file, **contents)


def load(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
        return arrays, json.loads(arrays.pop(_FACTS).tobytes())
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        KeyError,
        NotImplementedError,
    ) as error:
        raise DamagedFile(f"{path} is damaged ({error})") from None
