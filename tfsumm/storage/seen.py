"""Which articles a model was trained on and which were held out, as hashes.

No test score includes the first, and no later training of the model includes the second.
"""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfsumm import files
from tfsumm.data.rows import Row, article_hash
from tfsumm.errors import UserError
from tfsumm.storage import hub, opening

log = logging.getLogger(__name__)

# The places of each field of `Seen`.
_IN_RUN = ("prepared/inherited/hashes", "prepared/held_out")
_IN_EXPORT = ("assets.extra/trained_on", "assets.extra/held_out")


class Seen(NamedTuple):
    trained_on: np.ndarray = np.zeros(0, "<u8")
    held_out: np.ndarray = np.zeros(0, "<u8")

    def with_trained(self, hashes: np.ndarray) -> "Seen":
        return self._replace(trained_on=np.union1d(self.trained_on, hashes))

    def with_held_out(self, hashes: Iterable[int]) -> "Seen":
        return self._replace(held_out=np.union1d(self.held_out, np.fromiter(hashes, "<u8")))


def read(model: str | Path) -> Seen:
    folder = Path(model).expanduser()
    if not any(folder.glob("prepared/*/hashes")) and not hub.is_checkpoint(str(model)):
        export = opening.locate(str(model))
        # An export of format 1 has none, and its run folder may lie round it.
        if (export / _IN_EXPORT[0]).is_file() or export.parent.name != "export":
            return Seen(*(_hashes(export, place) for place in _IN_EXPORT))
        folder = export.parent.parent
    found = Seen(_hashes(folder, "prepared/*/hashes"), _hashes(folder, _IN_RUN[1]))
    validation = folder / "prepared" / "validation.json"  # all that format 1 recorded
    rows = files.read_json(validation).get("target", []) if validation.is_file() else []
    return found.with_held_out(article_hash(article) for _, article, _ in rows)


def _hashes(folder: Path, pattern: str) -> np.ndarray:
    parts = (np.fromfile(path, "<u8") for path in folder.glob(pattern))
    return np.unique(np.concatenate([np.zeros(0, "<u8"), *parts]))


def write(folder: Path, seen: Seen, is_export: bool = False) -> None:
    """A run's own training rows are recorded with its examples, and not here."""
    for place, hashes in zip(_IN_EXPORT if is_export else _IN_RUN, seen, strict=True):
        with files.replacing(folder / place) as file:
            file.write(hashes.astype("<u8").tobytes())


def among(known: Seen, rows: Sequence[Row]) -> np.ndarray:
    """Which of `rows` were trained on."""
    return np.isin(np.array([article_hash(r.article) for r in rows], np.uint64), known.trained_on)


def unseen(known: Seen, name: str, rows: Sequence[Row], advice: str) -> list[Row]:
    """The `rows` of corpus `name` that can be a test. If there is none, `advice` ends the error."""
    seen = among(known, rows)
    if seen.all():
        raise UserError(f"The model was trained on all {len(rows)} test rows of {name}; {advice}")
    if seen.any():
        log.warning(
            "warning: %d of %d test articles of %s are also in the training data; not scored",
            *(seen.sum(), len(rows), name),
        )
    return [row for row, was_seen in zip(rows, seen, strict=True) if not was_seen]
