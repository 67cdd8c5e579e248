"""Stores a run's record of the articles that its model has seen. An export holds no such record.

With the record, anyone who has a document could tell whether it was trained on.
"""

import dataclasses
from pathlib import Path

import numpy as np

from tfsumm import files
from tfsumm.data.splits import Seen, Use, hashes_of
from tfsumm.options.chat import is_chat
from tfsumm.storage import arrays, exports, hub, opening
from tfsumm.storage.run_folder import RunFolder, stored_row

_FILE = "seen.npz"


def write(folder: RunFolder, seen: Seen, allowed: int = files.EVERYONE) -> None:
    contents = {"hashes": seen.hashes, "uses": seen.uses}
    metadata = {"complete": seen.complete, "reader_version": seen.reader_version}
    arrays.save(folder.path / _FILE, contents, metadata, allowed)


def read(model: str | Path) -> Seen:
    folder = opening.run_of(model)
    if folder.has_begun:
        return _of_run(folder)
    if is_chat(model) or hub.is_checkpoint(str(model)):
        return Seen()
    return _of_export(opening.locate(str(model)))


def _of_run(folder: RunFolder) -> Seen:
    record = folder.read_record()
    if record["options"] is None:  # an imported model
        return Seen()
    if record["format_version"] < 3 and not (folder.path / _FILE).is_file():
        return _of_earlier_run(folder, record["options"]["report_split"] == "test")
    contents, metadata = arrays.load(folder.path / _FILE)
    reader_version = metadata.get("reader_version", 4 * metadata.get("knows_documents", False))
    return Seen(contents["hashes"], contents["uses"], metadata["complete"], reader_version)


def _of_earlier_run(folder: RunFolder, holds_test: bool) -> Seen:
    """Formats 1 and 2 kept the hashes among the prepared examples."""
    validation = files.read_json(folder.prepared / "validation.json")
    rows = (
        stored_row(values)
        for validation_hashes in validation.values()
        for values in validation_hashes
    )
    seen = Seen(reader_version=4).marking(hashes_of(rows), Use.VALIDATED)
    # They did not record which of the rows that they held out had validated an earlier run.
    held_use = Use.RESERVED if holds_test else Use.VALIDATED
    seen = seen.marking(_hashes(folder.prepared / "held_out"), held_use)
    seen = seen.marking(_hashes(folder.prepared / "inherited" / "hashes"), Use.TRAINED)
    for role in validation:
        hashes, index = (folder.prepared / role / name for name in ("hashes", "index"))
        if not (hashes.is_file() and index.is_file()) or (
            2 * hashes.stat().st_size != index.stat().st_size
        ):
            raise files.DamagedFile(f"{hashes.parent} is missing or cut short")
        seen = seen.marking(_hashes(hashes), Use.TRAINED)
    return seen


def _of_export(export: Path) -> Seen:
    """Returns the record of the run that an export lies in.

    It is complete if that run wrote the export.
    """
    # An export of format 2 holds hashes of its own.
    held, trained = (_hashes(export / "assets.extra" / name) for name in ("held_out", "trained_on"))
    export_seen = Seen(complete=bool(trained.size)).marking(held, Use.VALIDATED)
    export_seen = export_seen.marking(trained, Use.TRAINED)
    folder = RunFolder(export.resolve().parent.parent)
    if not (folder.has_begun and folder.has_learned()):
        return export_seen
    theirs = arrays.load_metadata(folder.model_file())["card"].get("history", [])
    ours = exports.read_metadata(export).get("history", [])
    if theirs == ours:
        return _of_run(folder)
    return dataclasses.replace(export_seen.merged(_of_run(folder)), complete=export_seen.complete)


def _hashes(path: Path) -> np.ndarray:
    return np.frombuffer(path.read_bytes() if path.is_file() else b"", "<u8")
