"""Traces one transformer block, and calls that trace for every layer.

The time to a first summary grows with the graph, and a stack's blocks differ only in weights.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfsumm.model.layer import read
from tfsumm.model.roles import Role
from tfsumm.model.transformer.base import TransformerLayer


class SharedTraces:
    """Holds one stack's traces. A network that trains by written gradients does not use them."""

    def __init__(self) -> None:
        self._traces: dict[tuple[Callable, int], Callable] = {}

    def run(self, function: Callable, block: Sequence[TransformerLayer], *inputs: Any) -> Any:
        """Returns `function(block, *inputs)`, where `inputs` are nests of tensors."""
        compute = block[0].compute
        if not (compute.forward_only and tf.inside_function()):
            return function(block, *inputs)
        weights = [weight for layer in block for weight in layer.weights]
        if compute.skips_adapters:
            weights = [w for w in weights if w.name.startswith(Role.FROZEN.value[:-1])]

        # The weights are arguments, or Grappler would make a copy of the function for each call.
        def with_weights(values: list[tf.Tensor], *inputs: Any) -> Any:
            mapping = list(zip(weights, values, strict=True))
            with keras.StatelessScope(mapping, initialize_variables=False):
                return function(block, *inputs)

        new = tf.function(
            with_weights, autograph=False, experimental_attributes={"_noinline": True}
        )
        trace = self._traces.setdefault((function, len(weights)), new)
        return trace(list(map(read, weights)), *inputs)
