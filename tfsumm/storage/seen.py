"""Which articles a model was trained on, as hashes, so that no test score includes them."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfsumm import files
from tfsumm.data.rows import Row, article_hash
from tfsumm.errors import UserError
from tfsumm.storage import hub, opening

log = logging.getLogger(__name__)

INHERITED = "prepared/inherited/hashes"  # in a run folder: those of the model it started from
IN_EXPORT = "assets.extra/trained_on"


def read(model: str | Path) -> np.ndarray:
    folder = Path(model).expanduser()
    paths = list(folder.glob("prepared/*/hashes"))
    if not paths and not hub.is_checkpoint(str(model)):
        export = opening.locate(str(model))
        # An export of format 1 has none, and its run folder may lie round it.
        paths = list(export.glob(IN_EXPORT))
        if not paths and export.parent.name == "export":
            paths = list(export.parent.parent.glob("prepared/*/hashes"))
    return np.unique(np.concatenate([np.zeros(0, "<u8"), *(np.fromfile(p, "<u8") for p in paths)]))


def write(path: Path, hashes: np.ndarray) -> None:
    with files.replacing(path) as file:
        file.write(hashes.astype("<u8").tobytes())


def among(hashes: np.ndarray, rows: Sequence[Row]) -> np.ndarray:
    return np.isin(np.array([article_hash(row.article) for row in rows], np.uint64), hashes)


def unseen(hashes: np.ndarray, name: str, rows: Sequence[Row], advice: str) -> list[Row]:
    """The `rows` of corpus `name` that can be a test. If there is none, `advice` ends the error."""
    seen = among(hashes, rows)
    if seen.all():
        raise UserError(f"The model was trained on all {len(rows)} test rows of {name}; {advice}")
    if seen.any():
        log.warning(
            "warning: %d of %d test articles of %s are also in the training data; not scored",
            *(seen.sum(), len(rows), name),
        )
    return [row for row, was_seen in zip(rows, seen, strict=True) if not was_seen]
