"""A trained model as plain data, and the folders that hold one. docs/formats.md describes them."""

import dataclasses
import hashlib
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfsumm import files
from tfsumm.config import PHASES, DecodeOptions, ModelOptions
from tfsumm.data.vocabulary import Vocabulary
from tfsumm.errors import UserError
from tfsumm.options import show

FORMAT_VERSION = 1
INITIAL = "initial"  # stands before the phases: the model that a run was given
EXPORT_CARD = "assets.extra/tfsumm.json"
_FACTS = "__facts__"


@dataclass(frozen=True)
class Style:
    """How summaries in one corpus's style are searched for and written."""

    casing: str
    min_length: int
    max_length: int
    length_penalty: float


@dataclass(frozen=True)
class TrainedModel:
    options: ModelOptions
    decode: DecodeOptions
    styles: dict[str, Style]
    vocabulary: Vocabulary
    weights: dict[str, np.ndarray]
    # The --vocab_size asked for. A small corpus falls short of it, and an extension passes it.
    vocab_limit: int = 0

    def card(self) -> dict[str, Any]:
        """Everything but the weights, as JSON."""
        return {
            "format_version": FORMAT_VERSION,
            "model": self.options.as_dict(),
            "decode": self.decode.as_dict(),
            "styles": {name: dataclasses.asdict(style) for name, style in self.styles.items()},
            "vocab_limit": self.vocab_limit,
            "vocabulary": self.vocabulary.to_json(),
        }

    @classmethod
    def from_card(cls, card: dict[str, Any], weights: dict[str, np.ndarray]) -> "TrainedModel":
        styles = {name: Style(**style) for name, style in card["styles"].items()}
        options, decode = ModelOptions(**card["model"]), DecodeOptions(**card["decode"])
        vocabulary = Vocabulary.from_json(card["vocabulary"])
        return cls(options, decode, styles, vocabulary, weights, card["vocab_limit"])

    def style_named(self, name: str | None) -> str:
        """Checks a style's name. The default is the target, where the model has one."""
        if name and name not in self.styles:
            raise UserError(f"--style={name}: this model's styles are {', '.join(self.styles)}")
        return name or list(self.styles)[-1]

    def with_overrides(self, given: Mapping[str, Any]) -> "TrainedModel":
        """Applies decoding options. One that contradicts the network is an error."""
        free = {name: given[name] for name in ("max_enc_steps", "max_dec_steps") if name in given}
        self.refuse_contradictions(given, free=tuple(free))
        decode = DecodeOptions.only(given)
        if "beam_size" in decode and self.decode.n_best > decode["beam_size"]:
            decode.setdefault("n_best", 0)
        sources = {"min_length": "min_dec_steps", "max_length": "max_dec_steps"}
        sources["length_penalty"] = "length_penalty"
        lengths = {field: given[flag] for field, flag in sources.items() if flag in given}
        return dataclasses.replace(
            self,
            options=dataclasses.replace(self.options, **free),
            decode=dataclasses.replace(self.decode, **decode),
            styles={name: dataclasses.replace(s, **lengths) for name, s in self.styles.items()},
        )

    def refuse_contradictions(self, given: Mapping[str, Any], free: tuple[str, ...]) -> None:
        for name, value in ModelOptions.only(given).items():
            actual = getattr(self.options, name)
            agrees = value == actual or (name, value) == ("vocab_size", self.vocab_limit)
            if not agrees and name not in free:
                raise UserError(
                    f"{show(name, value)} contradicts the model, which has {show(name, actual)}"
                )

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps(self.card(), sort_keys=True).encode())
        for name in sorted(self.weights):
            digest.update(self.weights[name].tobytes())
        return digest.hexdigest()


class DamagedFile(UserError):
    """A file of arrays that is cut short or fails its checksums."""


def save_arrays(path: Path, arrays: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
    """Writes an `.npz`, whose members each carry a checksum, with `facts` as JSON inside."""
    contents: dict[str, Any] = {
        **arrays,
        _FACTS: np.frombuffer(json.dumps(facts).encode(), np.uint8),
    }
    with files.replacing(path) as file:
        np.savez(file, **contents)


def load_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
        return arrays, json.loads(arrays.pop(_FACTS).tobytes())
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        KeyError,
        NotImplementedError,
    ) as error:
        raise DamagedFile(f"{path} is damaged ({error})") from None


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


def save_best(path: Path, model: TrainedModel, **facts: Any) -> None:
    save_arrays(path, model.weights, {**facts, "card": model.card()})


def load_best(path: Path) -> TrainedModel:
    weights, facts = load_arrays(path)
    return TrainedModel.from_card(facts["card"], weights)


def export_versions(folder: Path) -> list[int]:
    names = (child.name for child in folder.iterdir() if child.is_dir()) if folder.is_dir() else ()
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


def locate(model: str) -> Path:
    """The best checkpoint of a run folder, an export, or the newest of a folder of exports."""
    folder = Path(model).expanduser()
    if (folder / "run.json").is_file():
        read_versioned(folder / "run.json")
        found = [best_path(folder, phase) for phase in (INITIAL, *PHASES)]
        if not (found := [path for path in found if path.is_file()]):
            raise UserError(f"{folder} has no checkpoint yet")
        return found[-1]
    if versions := export_versions(folder):
        folder /= str(versions[-1])
    if not (folder / EXPORT_CARD).is_file():
        problem = "is not a run folder or an export" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {problem}")
    read_versioned(folder / EXPORT_CARD)
    return folder


def load_model(model: str) -> TrainedModel:
    path = locate(model)
    if path.is_file():
        return load_best(path)
    import tensorflow as tf

    card = read_versioned(path / EXPORT_CARD)
    try:
        reader = tf.train.load_checkpoint(str(path / "variables" / "variables"))
        weights = {
            key.split("/")[1].replace(".S", "/"): reader.get_tensor(key)
            for key in reader.get_variable_to_shape_map()
            if key.startswith("weights/")
        }
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError):
        raise UserError(f"{path} is damaged: its variables cannot be read") from None
    return TrainedModel.from_card(card, weights)
