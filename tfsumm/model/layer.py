"""The base of the model's layers."""

from typing import Any, Self

import keras
import tensorflow as tf

from tfsumm.config import ModelOptions
from tfsumm.model.compute import Compute


class Part(keras.layers.Layer):
    """A layer whose sizes all follow from `ModelOptions`, and whose weights have stable names."""

    def __init__(
        self, options: ModelOptions, compute: Compute | None = None, **kwargs: Any
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.options, self.compute = options, compute or Compute()

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "options": self.options.as_dict()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(ModelOptions(**config["options"]), name=config["name"])

    def weight(self, name: str, *shape: int, initializer: Any = None) -> keras.Variable:
        """Makes the weight that checkpoints call `name`. Vectors start at zero by default."""
        initializer = initializer or ("glorot_uniform" if len(shape) > 1 else "zeros")
        return self.add_weight(shape=shape, initializer=initializer, name=name.replace("/", "."))

    def named_weights(self) -> dict[str, keras.Variable]:
        return {weight.name.replace(".", "/"): weight for weight in self.weights}

    def named_variables(self) -> dict[str, tf.Variable]:
        """The raw TensorFlow variables, which checkpoints and exports track."""
        return {name: weight.value for name, weight in self.named_weights().items()}


def read(weight: keras.Variable) -> tf.Tensor:
    """A weight as a plain tensor, read once, before any loop."""
    return tf.convert_to_tensor(weight.value)
