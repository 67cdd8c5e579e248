"""Manages an export's folder, and the folder of numbered versions around it."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfsumm import files, runtime
from tfsumm.files import DamagedFile
from tfsumm.storage.formats import read_versioned

METADATA = "assets.extra/tfsumm.json"
EXTRAS = "assets.extra"
CHECKER = "assets.extra/checker"  # it holds the tokenizer of the export's checker, and names it
_PARTIAL = ".partial-"
_NEEDED = ("saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001")


def versions(folder: Path) -> dict[int, Path]:
    """Returns each version's folder, in order.

    A name may have leading zeros, and a link may dangle.
    """
    children = sorted(folder.iterdir()) if folder.is_dir() else []
    numbered = (c for c in children if c.name.isascii() and c.name.isdigit() and not c.is_file())
    return dict(sorted((int(child.name), child) for child in numbered))


def file_sizes(export: Path) -> dict[str, int]:
    """Returns each file's size.

    The metadata records them, so that a truncated copy is recognized.
    """
    paths = [export / "saved_model.pb", *sorted((export / "variables").iterdir())]
    return {path.relative_to(export).as_posix(): path.stat().st_size for path in paths}


def variable_key(weight: str) -> str:
    """Returns the name under which an export's checkpoint holds one of its model's weights."""
    return f"weights/{weight.replace('/', '.S')}/.ATTRIBUTES/VARIABLE_VALUE"


def read_metadata(export: Path) -> dict[str, Any]:
    """Reads an export's metadata, and refuses an export that is incomplete."""
    metadata = read_versioned(export / METADATA)
    for name in metadata.get("files", _NEEDED):
        size = (export / name).stat().st_size if (export / name).is_file() else 0
        if not size or size != metadata.get("files", {}).get(name, size):
            raise DamagedFile(f"{export} is damaged: {name} is missing or cut short")
    return metadata


def is_leftover(path: Path) -> bool:
    """Returns whether `staging` made the folder. A user's own folder may have such a name too."""
    is_named_so = path.name.startswith(_PARTIAL) and path.is_dir()
    return is_named_so and [child.name for child in path.iterdir()] == ["model"]


@contextlib.contextmanager
def staging(export_dir: Path) -> Iterator[Path]:
    """Yields an empty folder to write a version in, after removing what killed
    exports have left.
    """
    export_dir.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        stack.enter_context(runtime.sigterm_as_exception())
        with files.locked(export_dir):  # or another export could remove ours before it is locked
            for left in export_dir.glob(f"{_PARTIAL}*"):
                with contextlib.suppress(OSError, files.Busy), files.locked(left, "It is in use"):
                    if is_leftover(left):
                        shutil.rmtree(left)
            partial = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=export_dir))
            stack.enter_context(files.locked(partial))
            stack.callback(shutil.rmtree, partial, ignore_errors=True)
            (partial / "model").mkdir()  # unlike `partial`, it is readable by a server's user
        yield partial / "model"


def publish(staged: Path, export_dir: Path) -> Path:
    with files.locked(export_dir):
        return staged.rename(export_dir / str(max(versions(export_dir), default=0) + 1))
