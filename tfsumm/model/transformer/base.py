"""Defines the config and the base class of the transformer's layers."""

from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tfsumm.model.compute import ComputeOptions
from tfsumm.model.layer import NamedLayer
from tfsumm.model.pretrained.architecture import ArchitectureConfig
from tfsumm.options.model import ModelOptions


@dataclass(frozen=True, eq=False)
class LayerConfig:
    options: ModelOptions
    compute: ComputeOptions
    architecture: ArchitectureConfig
    frozen: dict[str, keras.Variable]
    has_adapters: bool = True

    def for_products(self, name: str) -> keras.Variable:
        """Returns a frozen matrix in the precision of `compute`, so that no step has to cast it."""
        weight = self.frozen[name]
        if not self.compute.bfloat16:
            return weight
        values = weight.numpy().astype(tf.bfloat16.as_numpy_dtype)
        return keras.Variable(values, dtype="bfloat16", trainable=False, name=f"{weight.name}16")


class TransformerLayer(NamedLayer):
    """The base class of the layers.

    Its constructor makes its weights, whose names start with `prefix`.
    """

    def __init__(self, config: LayerConfig, prefix: str) -> None:
        super().__init__(config.options, config.compute, name=prefix.split("/")[-1])
        self.architecture, self.prefix, self.built = config.architecture, prefix, True

    def build(self, _: Any = None) -> None:
        pass
