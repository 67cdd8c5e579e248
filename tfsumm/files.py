"""Writes files atomically, and with no wider permissions than the inputs that they quote."""

import contextlib
import fcntl
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from tfsumm.errors import UserError
from tfsumm.options import chat

EVERYONE = 0o777
_GROUP, _OTHERS = 0o070, 0o007


class DamagedFile(UserError):
    """A file that tfsumm wrote is missing, is cut short or fails its checksums."""


class Busy(UserError):
    """Another process holds a lock."""


@contextlib.contextmanager
def locked(path: Path, refusal: str = "") -> Iterator[None]:
    """Holds a file or a folder, until this process leaves it or is killed.

    If another process has it, this raises `Busy` with the `refusal`, or waits if there is none.
    """
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (fcntl.LOCK_NB if refusal else 0))
        except BlockingIOError:
            raise Busy(refusal) from None
        if not os.fstat(descriptor).st_nlink:  # its holder has just finished, and removed it
            raise Busy(refusal)
        yield
    finally:
        os.close(descriptor)


def refuse_overwriting(flag: str, output: Path, reads: Iterable[str | Path]) -> None:
    """Refuses an `output` that is one of the files that are read, or lies in such a folder.

    Every command that writes where it is told asks here first.
    """
    destination = (
        output.resolve()
    )  # as `replacing` does, which passes through folders that do not exist
    if not destination.is_file():
        return
    for read in (Path(read_path).expanduser() for read_path in reads if read_path):
        if (read.is_file() and destination.samefile(read)) or read.resolve() in destination.parents:
            raise UserError(f"--{flag}: writing {output} would overwrite an input, {read}")


def permissions_to_quote(quoted: Iterable[Path], destination: Path) -> int:
    """Returns the permissions that a file at `destination` may have, if it quotes the `quoted`
    files.

    The group and others get none, unless they can read every one of those files.
    """
    destination, allowed = destination.resolve(), EVERYONE
    home = next(
        ancestor for ancestor in (destination, *destination.parents) if ancestor.is_dir()
    ).stat()
    group = home.st_gid if home.st_mode & stat.S_ISGID else os.getegid()
    paths = {path.resolve() for path in quoted if path.exists()}
    # A closed folder hides its files too, but one that holds both hides the copy as well.
    folders = {folder for path in paths for folder in path.parents} - {
        destination,
        *destination.parents,
    }
    for path in paths | folders:
        status, needed = path.stat(), (0o111 if path in folders else 0o444)
        if not status.st_mode & needed & _OTHERS:
            group_reads = status.st_mode & needed & _GROUP and status.st_gid == group
            allowed &= ~_OTHERS if group_reads else ~(_GROUP | _OTHERS)
    return allowed


def restrict(path: Path, allowed: int) -> None:
    """Takes any permission that is not `allowed` from a file, or from a folder and all in it."""
    for member in (path, *path.rglob("*")) if allowed != EVERYONE and path.exists() else ():
        member.chmod(member.stat().st_mode & (allowed | ~EVERYONE))


@contextlib.contextmanager
def replacing(path: Path, allowed: int = EVERYONE) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` once it is whole and on disk.

    A link stays, and leads to the new file. That keeps the old one's permissions, as far as they
    are `allowed`.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            restrict(partial, allowed)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Makes a private folder in which to build `path`.

    If a kill leaves it behind, the next try removes it.
    """
    folder = path.with_name(f".{path.name}.scratch")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def encoded(text: str) -> bytes:
    """Encodes text as UTF-8.

    A file name's invalid byte becomes an escape, which JSON reads back.
    """
    return text.encode(errors="backslashreplace")


def public_name(name: str) -> str:
    """Returns a corpus's or a model's name without its folders, for what may be passed on to
    others.
    """
    is_named = name.startswith(("hf:", "tfds:", "demo:", chat.PREFIX))
    name = (
        chat.without_address(name)
        if is_named or not name
        else Path(name).expanduser().resolve().name
    )
    return encoded(name).decode()


def write_text(path: Path, text: str, allowed: int = EVERYONE) -> None:
    with replacing(path, allowed) as file:
        file.write(encoded(text))


def write_json(path: Path, value: Any, allowed: int = EVERYONE) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=1) + "\n", allowed)


def read_json(path: Path) -> Any:
    """Reads a JSON file that tfsumm wrote."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise DamagedFile(f"{path} is missing") from None
    except ValueError as error:
        raise DamagedFile(f"{path} is damaged ({error})") from None


@contextlib.contextmanager
def plain_path(path: Path) -> Iterator[str]:
    """Yields a safe alias for `path`.

    TensorFlow takes `[2026]` for a pattern, and refuses names that are not UTF-8.
    """
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "link")
        link.symlink_to(path.absolute())
        yield str(link)
