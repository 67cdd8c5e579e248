"""Stores a pre-trained network's frozen weights, once for each run folder."""

import contextlib
import functools
import math
import os
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfsumm import files
from tfsumm.model.pretrained.checkpoint import TOKENIZER_FILES, Pretrained
from tfsumm.storage import arrays

_FILE = "pretrained.npz"
_NAME_SIZE_AT = 26  # in a zip entry's header, which ends with the sizes of its name and its extras


def save(run_dir: Path, pretrained: Pretrained) -> None:
    """Writes the weights, with one in memory at a time.

    Runs that start from one another share the file.
    """
    path = run_dir / _FILE
    path.unlink(missing_ok=True)  # that of a start which failed
    if pretrained.file:
        with contextlib.suppress(OSError):  # another file system, or one with no links
            return os.link(pretrained.file, path)
    tokenizer_files: dict[str, Any] = {
        name: functools.partial(np.frombuffer, contents, np.uint8)
        for name, contents in pretrained.tokenizer_files.items()
    }
    with files.replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, load in {**tokenizer_files, **pretrained.weights}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(load()))
    return None


class Member(NamedTuple):
    """Says where the file holds one array. The archive is not compressed."""

    start: int
    shape: tuple[int, ...]
    dtype: np.dtype
    header_checksum: int  # the archive's CRC-32 covers the array's header, and then its values
    checksum: int

    @property
    def end(self) -> int:
        return self.start + math.prod(self.shape) * self.dtype.itemsize


def members(path: Path) -> dict[str, Member]:
    """Lists the arrays of a file that `save` wrote, in the order in which they lie."""
    listed = {}
    with arrays.opened(path) as archive, path.open("rb") as file:
        for entry in archive.zip.infolist():
            file.seek(entry.header_offset + _NAME_SIZE_AT)
            first = file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            start = file.tell()
            checksums = zlib.crc32(os.pread(file.fileno(), start - first, first)), entry.CRC
            listed[entry.filename.removesuffix(".npy")] = Member(start, shape, dtype, *checksums)
    return listed


def load(run_dir: Path, metadata: dict[str, Any]) -> Pretrained:
    path = (run_dir / _FILE).absolute()

    def read(member: Member) -> np.ndarray:
        values = np.fromfile(path, member.dtype, math.prod(member.shape), offset=member.start)
        if zlib.crc32(values.data, member.header_checksum) != member.checksum:
            raise files.DamagedFile(f"{path} is damaged: a weight fails its checksum")
        return values.reshape(member.shape)

    weights = {name: functools.partial(read, member) for name, member in members(path).items()}
    tokenizer_files = {
        name: weights.pop(name)().tobytes() for name in [*weights] if name in TOKENIZER_FILES
    }
    return Pretrained.from_metadata(metadata, tokenizer_files, weights, path)
