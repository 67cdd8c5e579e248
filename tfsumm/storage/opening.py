"""Finding and opening a model in a run folder or an export. docs/formats.md describes both."""

import functools
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.config import PHASES
from tfsumm.errors import UserError
from tfsumm.model.pretrained import CONFIG_FILE, PIECES_FILE, WEIGHTS_FILE
from tfsumm.model.roles import Role, role_of
from tfsumm.storage import frozen, hub
from tfsumm.storage.trained import FORMAT_VERSION, TrainedModel, load_best

INITIAL = "initial"  # stands before the phases: the model that a run was given
FINAL = "final"  # stands after them: the model that a run ended with
EXPORT_CARD = "assets.extra/tfsumm.json"
EXPORT_PIECES = "assets.extra/spiece.model"
_MODEL_NAMES = (
    *("run.json", "best", "checkpoints", "prepared", "export", "pretrained.npz"),
    *("saved_model.pb", "variables", "assets.extra"),
    *(CONFIG_FILE, PIECES_FILE, WEIGHTS_FILE),
)


def read_versioned(path: Path) -> dict[str, Any]:
    """A run folder's or an export's JSON file, if this version of tfsumm can read it."""
    try:
        contents = files.read_json(path)
        version = int(contents["format_version"])
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged") from None
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path.parent} has format version {version}, and this tfsumm reads up to "
            f"{FORMAT_VERSION}; upgrade tfsumm"
        )
    return contents


def best_path(run_dir: Path, phase: str) -> Path:
    return run_dir / "best" / f"{phase}.npz"


def export_versions(folder: Path) -> dict[int, Path]:
    """Each version's folder, in order. A name may have leading zeros, and a link may dangle."""
    children = sorted(folder.iterdir()) if folder.is_dir() else []
    numbered = (c for c in children if c.name.isascii() and c.name.isdigit() and not c.is_file())
    return dict(sorted((int(child.name), child) for child in numbered))


def locate(model: str) -> Path:
    """The best checkpoint of a run folder, an export, or the newest of a folder of exports."""
    folder = Path(model).expanduser()
    if (folder / "run.json").is_file():
        read_versioned(folder / "run.json")
        found = [best_path(folder, phase) for phase in (INITIAL, *PHASES, FINAL)]
        if not (found := [path for path in found if path.is_file()]):
            raise UserError(f"{folder} has no checkpoint yet")
        return found[-1]
    if versions := export_versions(folder):
        folder = versions[max(versions)]
    if not (folder / EXPORT_CARD).is_file():
        problem = (
            "is not a run folder, an export or a checkpoint"
            if folder.exists()
            else "does not exist"
        )
        hint = "; for a model on the hub, write hf:NAME" if "t5" in model.lower() else ""
        raise UserError(f"{folder} {problem}{hint}")
    read_versioned(folder / EXPORT_CARD)
    return folder


def check(model: str) -> None:
    """Refuses what is plainly no model, with no download and no TensorFlow."""
    if not hub.is_checkpoint(model):
        locate(model)


def model_files(model: str) -> list[Path]:
    """The files and folders that are a model's own. A user's files may lie beside them."""
    folder = Path(model).expanduser()
    if not model or not folder.is_dir():
        return []
    own = [folder / name for name in _MODEL_NAMES]
    return [*filter(Path.exists, own), *export_versions(folder).values()]


def load_model(model: str) -> TrainedModel:
    if hub.is_checkpoint(model):
        return hub.open_checkpoint(model)
    path = locate(model)
    return load_best(path) if path.is_file() else _load_export(path)


def _load_export(path: Path) -> TrainedModel:
    import tensorflow as tf

    card = read_versioned(path / EXPORT_CARD)
    weights, lazy = {}, {}
    try:
        reader = tf.train.load_checkpoint(str(path / "variables" / "variables"))
        for key in filter(lambda k: k.startswith("weights/"), reader.get_variable_to_shape_map()):
            name = key.split("/")[1].replace(".S", "/")
            if role_of(name) is Role.FROZEN:
                lazy[name.removeprefix(Role.FROZEN.value)] = functools.partial(
                    reader.get_tensor, key
                )
            else:
                weights[name] = reader.get_tensor(key)
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError):
        raise UserError(f"{path} is damaged: its variables cannot be read") from None
    pretrained = None
    if lazy:
        pieces = (path / EXPORT_PIECES).read_bytes()
        pretrained = frozen.described_by(card["pretrained"], pieces, lazy)
    return TrainedModel.from_card(card, weights, pretrained)
