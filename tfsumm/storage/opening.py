"""Finds and opens a model in a run folder, an export or a checkpoint."""

import contextlib
import dataclasses
import functools
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.errors import UserError
from tfsumm.model.pretrained.checkpoint import CONFIG_FILE, TOKENIZER_FILES, Pretrained
from tfsumm.model.roles import Role, earlier_styles, keeping, role_of
from tfsumm.options import chat
from tfsumm.storage import arrays, exports, hub
from tfsumm.storage.run_folder import RunFolder
from tfsumm.storage.trained import TrainedModel, load_best

_MODEL_NAMES = (
    *("run.json", "seen.npz", "best", "checkpoints", "prepared", "export", "pretrained.npz"),
    *("saved_model.pb", "variables", "assets.extra"),
    *(CONFIG_FILE, "generation_config.json", *TOKENIZER_FILES),
)


def run_of(model: str | Path) -> RunFolder:
    """Returns the run that `model` is, or is a best file or a checkpoint of.

    It may be no run at all.
    """
    path = Path(chat.without_address(str(model))).expanduser()
    is_a_file = path.suffix == ".npz" and path.absolute().parent.name in ("best", "checkpoints")
    return RunFolder(path.absolute().parent.parent if is_a_file else path)


def locate(model: str) -> Path:
    """Resolves `model` to a run's file, its best one, an export, or the newest of a folder of
    exports.
    """
    if chat.is_chat(model):
        raise UserError(f"{chat.without_address(model)} is a chat model, and this needs weights")
    folder = Path(model).expanduser()
    if folder.is_file() and run_of(folder).has_begun:
        run_of(folder).read_record()
        return folder.absolute()
    if RunFolder(folder).has_begun:
        return RunFolder(folder).model_file()
    if versions := exports.versions(folder):
        folder = versions[max(versions)]
    if folder.match(exports.CHECKER):
        return folder
    if not (folder / exports.METADATA).is_file():
        kinds = "a run folder, an export or a checkpoint"
        problem = f"is not {kinds}" if folder.exists() else "does not exist"
        is_like_a_name = not folder.exists() and len(folder.parts) == 2
        hint = "; for a model on the hub, write hf:NAME" * is_like_a_name
        raise UserError(f"{folder} {problem}{hint}")
    exports.read_metadata(folder)
    return folder


def check(model: str) -> None:
    """Refuses what is plainly no model, with no download and no TensorFlow."""
    if chat.is_chat(model):
        chat.parsed(model)
    elif not hub.is_checkpoint(model):
        locate(model)


def with_trained_field(given: Mapping[str, Any], model: str, style: str = "") -> dict[str, Any]:
    """Adds to the `given` options the article's field that `model` was last trained on."""
    if not model or chat.is_chat(model) or hub.is_checkpoint(model):
        return dict(given)
    path = locate(model)
    metadata = (
        arrays.load_metadata(path).get("card", {})
        if path.is_file()
        else exports.read_metadata(path)
    )
    runs = [run for run in metadata.get("history", ()) if style in ("", run["style"])]
    named = [run["article_field"] for run in runs if "article_field" in run]
    return {**given, "trained_article_field": named[-1] if named else ""}


def from_anywhere(model: str) -> str:
    """Returns a name for `model` that a process in another working folder can open."""
    return (
        model
        if model.startswith(("hf:", chat.PREFIX))
        else str(Path(model).expanduser().absolute())
    )


def model_files(model: str) -> list[Path]:
    """Returns the files and folders that are a model's own. A user's files may lie beside them."""
    folder = run_of(model).path
    if not model or not folder.is_dir():
        return []
    model_paths = [folder / name for name in _MODEL_NAMES]
    versions = exports.versions(folder).values()
    return [*filter(Path.exists, model_paths), *folder.glob("*.safetensors*"), *versions]


def load_model(model: str) -> TrainedModel:
    if hub.is_checkpoint(model):
        return hub.open_checkpoint(model)
    path = locate(model)
    if not path.is_file():
        return _load_export(path)
    return _load_checkpoint(path) if path.parent.name == "checkpoints" else load_best(path)


def _load_checkpoint(path: Path) -> TrainedModel:
    """Returns the weights that validation saw at that step, with the settings of its phase's best
    file.
    """
    state, metadata = arrays.load(path)
    best = load_best(run_of(path).best(metadata["phase"]))
    weights = {name: state.get(f"average:{name}", state[name]) for name in best.weights}
    weights = keeping(weights, best.weights, earlier_styles(weights))
    return dataclasses.replace(best, weights=weights)


class _Variables:
    """An export's variables, each read when it is asked for."""

    def __init__(self, export: Path) -> None:
        import tensorflow as tf

        self._export, stack = export, contextlib.ExitStack()
        weakref.finalize(self, stack.close)
        self._errors = (tf.errors.OpError, ValueError, RuntimeError, IndexError)
        try:
            folder = stack.enter_context(files.plain_path(export))
            self._reader = tf.train.load_checkpoint(f"{folder}/variables/variables")
        except self._errors:
            raise self._damaged() from None
        self.keys = list(self._reader.get_variable_to_shape_map())

    def read(self, key: str) -> Any:
        try:
            return self._reader.get_tensor(key)
        except self._errors:
            raise self._damaged() from None

    def _damaged(self) -> UserError:
        return files.DamagedFile(f"{self._export} is damaged: its variables cannot be read")


def _load_export(path: Path) -> TrainedModel:
    """Opens an export's model or, if `path` is its checker's folder, that checker."""
    is_checker = path.match(exports.CHECKER)
    export, extras = (path.parent.parent, path) if is_checker else (path, path / exports.EXTRAS)
    metadata, variables = exports.read_metadata(export), _Variables(export)
    stored = [(*key.split("/")[:2], key) for key in variables.keys if "/" in key]
    keys = {name.replace(".S", "/"): key for owner, name, key in stored if owner == "weights"}
    if is_checker:
        # A checker with its model's checkpoint has no frozen weights of its own.
        shares = metadata["checker"]["pretrained"] == metadata["pretrained"]
        keys = {n: key for n, key in keys.items() if shares and role_of(n) is Role.FROZEN}
        keys |= {name.replace(".S", "/"): key for owner, name, key in stored if owner == "checker"}
        metadata = metadata["checker"]
    weights, lazy = {}, {}
    for name, key in keys.items():
        if role_of(name) is Role.FROZEN:
            lazy[name.removeprefix(Role.FROZEN.value)] = functools.partial(variables.read, key)
        else:
            weights[name] = variables.read(key)
    pretrained = None
    if lazy:
        paths = [extras / name for name in TOKENIZER_FILES]
        if not (
            tokenizer_files := {
                member.name: member.read_bytes() for member in paths if member.is_file()
            }
        ):
            raise files.DamagedFile(f"{export} is damaged: its tokenizer is missing")
        pretrained = Pretrained.from_metadata(metadata["pretrained"], tokenizer_files, lazy)
    return TrainedModel.from_metadata(metadata, weights, pretrained)
