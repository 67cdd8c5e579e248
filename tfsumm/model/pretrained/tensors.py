"""Reads a checkpoint's safetensors files, and converts its tensors to our weights and back."""

import functools
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfsumm.errors import UserError
from tfsumm.model.pretrained.architecture import ArchitectureConfig
from tfsumm.model.pretrained.checkpoint import CheckpointFiles

WEIGHTS_FILE = "model.safetensors"
TABLE, OUTPUT, OUTPUT_BIAS = "embedding/table", "output/kernel", "output/bias"
_FLOATS = ("F64", "F32", "F16", "BF16")


class Origin(NamedTuple):
    """The checkpoint's tensors that are joined to make one weight, so one product serves all."""

    names: list[str]
    shape: tuple[int, ...]  # of each


class Tensors:
    """A checkpoint's tensors, in one file or in shards. Each is read when it is asked for."""

    def __init__(self, files: CheckpointFiles) -> None:
        import safetensors

        self._checkpoint, self._paths = files.name, _shards(files)
        self._locations: dict[str, tuple[Path, str]] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        for path in self._paths:
            try:
                with safetensors.safe_open(path, "np") as file:
                    slices = {key: file.get_slice(key) for key in file.keys()}  # noqa: SIM118
            except safetensors.SafetensorError as error:
                raise UserError(f"{path} is damaged ({error}); fetch it again") from None
            for key, tensor_slice in slices.items():
                if tensor_slice.get_dtype() not in _FLOATS:
                    raise quantized(files.name, f"{key} is {tensor_slice.get_dtype()}")
                name = key.removeprefix("model.")  # a model with a head keeps the rest under this
                self._locations[name], self.shapes[name] = (
                    (path, key),
                    tuple(tensor_slice.get_shape()),
                )

    def read(self, name: str) -> np.ndarray:
        import ml_dtypes  # noqa: F401 - teaches NumPy bfloat16
        import safetensors

        path, key = self._locations[name]
        with safetensors.safe_open(path, "np") as file:
            return file.get_tensor(key).astype(np.float32, copy=False)

    def digest(self) -> bytes:
        return b"".join(map(_sha256, self._paths))

    def embedding(self) -> str:
        """Returns the name of the embedding table, which a checkpoint may store under any of three
        names.
        """
        names = ("shared", "encoder.embed_tokens", "decoder.embed_tokens")
        present = [f"{name}.weight" for name in names if f"{name}.weight" in self.shapes]
        first, *others = present or ["shared.weight"]
        if any(not np.array_equal(self.read(first), self.read(other)) for other in others):
            raise UserError(f"{self._checkpoint} has different embeddings in its two stacks")
        return first

    def refuse_disagreement(self, origins: Mapping[str, Origin], is_layer: Callable) -> None:
        """Refuses tensors that disagree with the config.

        `is_layer` tells a layer's tensor from an unused head's.
        """
        wanted = {name: origin.shape for origin in origins.values() for name in origin.names}
        disagrees = f"{self._checkpoint}: config.json disagrees with the tensors"
        if missing := wanted.keys() - self.shapes.keys():
            raise UserError(f"{disagrees}, which lack {min(missing)}")
        if extra := set(filter(is_layer, self.shapes)) - wanted.keys():
            raise UserError(f"{disagrees}, which also have {min(extra)}")
        for name, shape in wanted.items():
            if self.shapes[name] != shape:
                raise UserError(f"{disagrees}: {name} is {self.shapes[name]}, and not {shape}")

    def weights(
        self, origins: Mapping[str, Origin], architecture: ArchitectureConfig
    ) -> dict[str, Callable]:
        def weight(ours: str) -> np.ndarray:
            parts = list(map(self.read, origins[ours].names))
            values = np.concatenate(parts) if len(parts) > 1 else parts[0]
            if ours in (TABLE, OUTPUT, OUTPUT_BIAS):
                values = (values[0] if ours == OUTPUT_BIAS else values)[
                    architecture.checkpoint_ids()
                ]
                padding = [(0, architecture.rows - len(values))] + [(0, 0)] * (values.ndim - 1)
                values = np.pad(values, padding)
            return _transposed(values) if ours.endswith("/kernel") else values

        return {ours: functools.partial(weight, ours) for ours in origins}


def _transposed(matrix: np.ndarray) -> np.ndarray:
    """Copies a few rows at a time, which stay in the cache. NumPy's own copy is far slower."""
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    for start in range(0, len(matrix), 32):
        result[:, start : start + 32] = matrix[start : start + 32].T
    return result


def as_tensors(
    ours: str, values: np.ndarray, origin: Origin, architecture: ArchitectureConfig
) -> dict[str, np.ndarray]:
    """Converts one of our weights to the checkpoint's tensors."""
    values = values.T if ours.endswith("/kernel") else values
    if ours in (TABLE, OUTPUT, OUTPUT_BIAS):
        values = values[architecture.our_ids()].reshape(origin.shape)
    parts = map(np.ascontiguousarray, np.split(values, len(origin.names)))
    return dict(zip(origin.names, parts, strict=True))


def quantized(name: str, sign: str) -> UserError:
    return UserError(f"{name} is quantized ({sign}); give the checkpoint that it was made from")


def _sha256(path: Path) -> bytes:
    """Hashes a file. The hub's cache names a large file by its SHA-256, which saves reading it."""
    blob = path.resolve()
    if blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name):
        return bytes.fromhex(blob.name)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _shards(files: CheckpointFiles) -> list[Path]:
    if whole := files.find(WEIGHTS_FILE):
        return [whole]
    if not (index := files.find(f"{WEIGHTS_FILE}.index.json")):
        raise files.lacks(
            f"{WEIGHTS_FILE}. Pickled weights, such as pytorch_model.bin, can run code and are not "
            "read; convert them with transformers' from_pretrained and save_pretrained"
        )
    try:
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        if any(Path(name).name != name for name in names):
            raise ValueError("a shard lies in another folder")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{index} is damaged ({error!r})") from None
    return list(map(files.needed, names))
