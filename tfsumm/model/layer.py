"""Defines the base of the networks' layers."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tfsumm.model.compute import ComputeOptions
from tfsumm.options.model import ModelOptions


class NamedLayer(keras.layers.Layer):
    """A layer whose sizes all follow from `ModelOptions`, and whose weights have stable names."""

    def __init__(
        self, options: ModelOptions, compute: ComputeOptions | None = None, **kwargs: Any
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.options, self.compute = options, compute or ComputeOptions()

    def weight(self, name: str, *shape: int, initializer: Any = None) -> keras.Variable:
        """Makes the weight that checkpoints call `name`. Vectors start at zero by default."""
        initializer = initializer or ("glorot_uniform" if len(shape) > 1 else "zeros")
        return self.add_weight(shape=shape, initializer=initializer, name=name.replace("/", "."))

    def named_weights(self) -> dict[str, keras.Variable]:
        return {weight.name.replace(".", "/"): weight for weight in self.weights}


def read(weight: keras.Variable) -> tf.Tensor:
    """Reads a weight as a plain tensor, with the value that it has in the current style."""
    return tf.convert_to_tensor(weight.value)


@contextlib.contextmanager
def own_randomness(seed: int) -> Iterator[None]:
    """Keras's initializers draw their seeds from `random`, which belongs to the host program."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
