"""Writing files so that a crash leaves the old one or the new one, never half of one."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from tfsumm.errors import UserError


def refuse_overwriting(flag: str, output: Path, reads: Iterable[str | Path]) -> None:
    """Refuses an `output` that is one of the files that are read, or lies in such a folder.

    Every command that writes where it is told asks here first.
    """
    if not output.is_file():
        return
    for read in (Path(each).expanduser() for each in reads if each):
        if (read.is_file() and output.samefile(read)) or read.resolve() in output.resolve().parents:
            raise UserError(f"--{flag}: writing {output} would overwrite an input, {read}")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` once it is whole and on disk.

    A link stays, and leads to the new file, which keeps the old one's permissions.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=1) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
