"""Holds a pre-trained network's frozen part, and the files of the checkpoint that it comes from.

It needs no TensorFlow, and reads a weight only when asked for it.
"""

import abc
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tfsumm.errors import UserError
from tfsumm.model.pretrained.architecture import ArchitectureConfig

CONFIG_FILE, GENERATION_FILE = "config.json", "generation_config.json"
TOKENIZER_FILES = ("tokenizer.json", "spiece.model", "vocab.json", "merges.txt")


@dataclass(frozen=True)
class Pretrained:
    """A checkpoint's frozen weights and tokenizer. Two are equal if their `digest` is."""

    digest: str
    name: str = field(compare=False)
    architecture: ArchitectureConfig = field(compare=False)
    tokenizer_files: Mapping[str, bytes] = field(compare=False, repr=False)  # its `TOKENIZER_FILES`
    weights: Mapping[str, Callable[[], np.ndarray]] = field(compare=False, repr=False)
    file: Path | None = field(default=None, compare=False)  # if they lie in a run folder

    def metadata(self) -> dict[str, Any]:
        return {"digest": self.digest, "name": self.name, "spec": self.architecture.metadata()}

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any], *contents: Any) -> "Pretrained":
        """Rebuilds it from stored metadata. `contents` are the fields that the metadata lacks."""
        architecture = (
            ArchitectureConfig.from_metadata(metadata["spec"])
            if "spec" in metadata
            else ArchitectureConfig.of_format_2(metadata["sizes"])
        )
        return cls(metadata["digest"], metadata["name"], architecture, *contents)


class CheckpointFiles(abc.ABC):
    """A checkpoint as Hugging Face lays one out, in a folder or on the hub."""

    name: str  # it goes into exports, so it holds no path

    @abc.abstractmethod
    def find(self, file: str) -> Path | None: ...

    def lacks(self, what: str) -> UserError:
        return UserError(f"{self.name} has no {what}")

    def needed(self, file: str) -> Path:
        if not (path := self.find(file)):
            raise self.lacks(file)
        return path
