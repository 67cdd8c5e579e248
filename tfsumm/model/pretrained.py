"""A pre-trained T5's frozen part, and its conversion from a Hugging Face checkpoint.

It needs no TensorFlow, and reads a weight only when asked for it.
"""

import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tfsumm.errors import UserError

CONFIG_FILE, PIECES_FILE, WEIGHTS_FILE = "config.json", "spiece.model", "model.safetensors"
# The checkpoint's ids for UNK, PAD, START and STOP. Each other piece's id is one higher here.
SPECIAL_PIECES = (2, 0, 0, 1)
_ROW_MULTIPLE = 100  # search takes the vocabulary in blocks
T = TypeVar("T")


@dataclass(frozen=True)
class T5Sizes:
    pieces: int  # rows of the checkpoint's embedding
    width: int
    heads: int
    head_width: int
    encoder_layers: int
    decoder_layers: int
    gated: bool  # v1.1 and Flan-T5; v1.0 has ReLU
    tied: bool
    buckets: int
    max_distance: int
    epsilon: float
    prefix: str

    @property
    def rows(self) -> int:
        """Those of the converted embedding."""
        return -(-(self.pieces + 1) // _ROW_MULTIPLE) * _ROW_MULTIPLE


@dataclass(frozen=True)
class Pretrained:
    """Two are equal if their `digest` is."""

    digest: str
    name: str = field(compare=False)
    sizes: T5Sizes = field(compare=False)
    piece_model: bytes = field(compare=False, repr=False)  # SentencePiece's
    weights: Mapping[str, Callable[[], np.ndarray]] = field(compare=False, repr=False)
    file: Path | None = field(default=None, compare=False)  # if they lie in a run folder

    def card(self) -> dict[str, Any]:
        return {"digest": self.digest, "name": self.name, "sizes": dataclasses.asdict(self.sizes)}


def read_sizes(name: str, path: Path) -> T5Sizes:
    """From a checkpoint's `config.json`. Another architecture is refused."""
    advice = "tfsumm reads T5 and Flan-T5 checkpoints, such as hf:google/flan-t5-small"
    try:
        config = json.loads(path.read_bytes())
        kind, activation = config.get("model_type"), config.get("feed_forward_proj", "relu")
        if kind != "t5" or activation not in ("relu", "gated-gelu"):
            found = f"a T5 with {activation}" if kind == "t5" else f"a model of type {kind}"
            raise UserError(f"{name} is {found}; {advice}")
        task = (config.get("task_specific_params") or {}).get("summarization", {})
        return T5Sizes(
            config["vocab_size"],
            config["d_model"],
            config["num_heads"],
            config["d_kv"],
            config["num_layers"],
            config.get("num_decoder_layers") or config["num_layers"],
            activation == "gated-gelu",
            config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True)),
            config.get("relative_attention_num_buckets", 32),
            config.get("relative_attention_max_distance", 128),
            config.get("layer_norm_epsilon", 1e-6),
            task.get("prefix", "summarize: "),
        )
    except (json.JSONDecodeError, UnicodeError, KeyError, AttributeError) as error:
        raise UserError(f"{name}: {CONFIG_FILE} is not a T5's ({error!r}); {advice}") from None


def convert(name: str, sizes: T5Sizes, pieces_path: Path, weights_path: Path) -> Pretrained:
    import ml_dtypes  # noqa: F401 - teaches NumPy bfloat16
    import safetensors

    def stored(key: str) -> np.ndarray:
        with safetensors.safe_open(weights_path, "np") as file:
            return file.get_tensor(key).astype(np.float32, copy=False)

    def weight(ours: str, theirs: list[str]) -> np.ndarray:
        values = np.concatenate([stored(f"{key}.weight") for key in theirs])
        if ours in ("embedding/table", "output/kernel"):
            values = values[[*SPECIAL_PIECES, *range(3, sizes.pieces)]]
            values = np.pad(values, [(0, sizes.rows - len(values)), (0, 0)])
        return np.ascontiguousarray(values.T) if ours.endswith("/kernel") else values

    try:
        with safetensors.safe_open(weights_path, "np") as file:
            present = set(file.keys())
    except safetensors.SafetensorError as error:
        raise UserError(f"{weights_path} is damaged ({error}); fetch it again") from None
    origins = _origins(sizes)
    if missing := {f"{key}.weight" for keys in origins.values() for key in keys} - present:
        raise UserError(f"{name} is not a whole T5 with a decoder: it lacks {min(missing)}")
    piece_model = pieces_path.read_bytes()
    with weights_path.open("rb") as raw:
        digest = hashlib.file_digest(raw, "sha256")
    digest.update(piece_model + repr(sizes).encode())
    weights = {ours: functools.partial(weight, ours, keys) for ours, keys in origins.items()}
    return Pretrained(digest.hexdigest(), name, sizes, piece_model, weights)


def _origins(sizes: T5Sizes) -> dict[str, list[str]]:
    """For each weight, the checkpoint's that are joined to make it. One product serves several."""
    # Tied weights are held twice: a product with the table as it lies takes twice as long.
    output = "shared" if sizes.tied else "lm_head"
    origins = {"embedding/table": ["shared"], "output/kernel": [output]}
    for stack, count in (("encoder", sizes.encoder_layers), ("decoder", sizes.decoder_layers)):
        first = f"{stack}.block.0.layer.0.SelfAttention"
        origins[f"{stack}/positions"] = [f"{first}.relative_attention_bias"]
        origins[f"{stack}/norm"] = [f"{stack}.final_layer_norm"]
        widening = ["wi_0", "wi_1"] if sizes.gated else ["wi"]
        parts = [
            ("self", "SelfAttention", {"in": ["q", "k", "v"], "out": ["o"]}),
            ("cross", "EncDecAttention", {"in": ["q"], "memory": ["k", "v"], "out": ["o"]}),
            ("feed", "DenseReluDense", {"in": widening, "out": ["wo"]}),
        ]
        for block in range(count):
            for index, (ours, theirs, kernels) in enumerate(parts[:: 1 + (stack == "encoder")]):
                place, layer = f"{stack}/{block}/{ours}", f"{stack}.block.{block}.layer.{index}"
                origins[f"{place}/norm"] = [f"{layer}.layer_norm"]
                for kernel, keys in kernels.items():
                    origins[f"{place}/{kernel}/kernel"] = [f"{layer}.{theirs}.{k}" for k in keys]
    return origins


def kept_layers(whole: Pretrained, count: int) -> list[int]:
    """Evenly spaced decoder layers, the first and the last among them (Shleifer and Rush 2020)."""
    if count > (layers := whole.sizes.decoder_layers):
        raise UserError(f"--decoder_layers={count}: {whole.name} has only {layers}")
    return np.linspace(0, layers - 1, count).round().astype(int).tolist()


def with_layers(weights: Mapping[str, T], kept: list[int]) -> dict[str, T]:
    """Frozen or learned `weights` with only the `kept` decoder layers, numbered from 0."""
    result = {}
    for name, value in weights.items():
        if not (layer := re.search(r"(?<=decoder/)\d+(?=/(self|cross|feed)/)", name)):
            result[name] = value
        elif int(layer[0]) in kept:
            result[f"{name[: layer.start()]}{kept.index(int(layer[0]))}{name[layer.end() :]}"] = (
                value
            )
    return result


def shallower(whole: Pretrained, kept: list[int]) -> Pretrained:
    digest = hashlib.sha256(f"{whole.digest}{kept}".encode()).hexdigest()
    sizes = dataclasses.replace(whole.sizes, decoder_layers=len(kept))
    return Pretrained(
        digest, whole.name, sizes, whole.piece_model, with_layers(whole.weights, kept)
    )
