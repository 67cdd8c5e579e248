"""A pre-trained network's frozen weights, which a run folder holds once."""

import contextlib
import functools
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from tfsumm import files
from tfsumm.model.pretrained.checkpoint import TOKENIZER_FILES, Pretrained
from tfsumm.storage import arrays

_FILE = "pretrained.npz"


def save(run_dir: Path, pretrained: Pretrained) -> None:
    """One weight is in memory at a time. Runs that start from one another share the file."""
    path = run_dir / _FILE
    path.unlink(missing_ok=True)  # that of a start which failed
    if pretrained.file:
        with contextlib.suppress(OSError):  # another file system, or one with no links
            return os.link(pretrained.file, path)
    tokenizer: dict[str, Any] = {
        name: functools.partial(np.frombuffer, contents, np.uint8)
        for name, contents in pretrained.tokenizer.items()
    }
    with files.replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, load in {**tokenizer, **pretrained.weights}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, load())
    return None


def load(run_dir: Path, card: dict[str, Any]) -> Pretrained:
    path = (run_dir / _FILE).absolute()

    def read(name: str) -> np.ndarray:
        with arrays.opened(path) as archive:
            return archive[name]

    with arrays.opened(path) as archive:
        names = list(archive)
    tokenizer = {name: read(name).tobytes() for name in names if name in TOKENIZER_FILES}
    weights = {name: functools.partial(read, name) for name in names if name not in tokenizer}
    return Pretrained.from_card(card, tokenizer, weights, path)
