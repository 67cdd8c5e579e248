"""Defines the compute options: precision, XLA and fused ops.

None of them changes the weights' layout.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfsumm.model.frozen_outputs import FrozenOutputs

GPU_SCALE = 4  # how many times more rows a GPU is given at once than a CPU


@dataclass(frozen=True)
class ComputeOptions:
    """How a network computes. The defaults use only plain float32 ops, as an export must."""

    jit: bool = False
    gpu: bool = False
    bfloat16: bool = False
    forward_only: bool = False  # it has no written gradients, and any is taken the ordinary way
    fuses: bool = True  # with `forward_only`, whether it may use an op whose gradient is wrong
    skips_adapters: bool = False  # they are zero, and will stay so
    frozen_outputs: FrozenOutputs | None = None  # it calls Python, so no export may have it

    def matmul(self, a: tf.Tensor, b: tf.Tensor, **transposes: bool) -> tf.Tensor:
        """Multiplies large matrices in the chosen precision, and returns float32."""
        if not self.bfloat16:
            return tf.matmul(a, b, **transposes)
        product = tf.matmul(tf.cast(a, tf.bfloat16), tf.cast(b, tf.bfloat16), **transposes)
        return tf.cast(product, tf.float32)

    def custom_gradient(self, function: Callable) -> Callable:
        """Applies `tf.custom_gradient` only if gradients are wanted, because it never frees its
        graph.
        """
        if self.forward_only:
            return lambda *inputs: function(*inputs)[0]
        return tf.custom_gradient(function)

    def dense(
        self, inputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Applies a dense layer as one matrix product, from [..., in] to [..., out]."""
        outputs = self.matmul(flatten(inputs), kernel)
        if bias is not None:
            outputs = tf.nn.bias_add(outputs, bias)
        if inputs.shape.rank == 2:
            return outputs
        outputs = tf.reshape(outputs, tf.concat([tf.shape(inputs)[:-1], [kernel.shape[1]]], 0))
        return tf.ensure_shape(outputs, [*inputs.shape[:-1], kernel.shape[1]])


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def flatten(values: tf.Tensor) -> tf.Tensor:
    """Reshapes [..., width] to [rows, width]."""
    return tf.reshape(values, [-1, values.shape[-1]])


def compiled(function: Callable) -> Callable:
    """Compiles `function` with XLA. MirroredStrategy would ignore compilation of the whole step."""
    return tf.function(function, jit_compile=True, autograph=False)


def wide(integers: Any) -> tf.Tensor:
    """Casts to int64.

    TensorFlow keeps int32 on the host, so a GPU would wait for a copy at each use.
    """
    return tf.cast(integers, tf.int64)


def top_k(values: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the highest values along the last axis, and their indices as int64."""
    best, indices = tf.math.top_k(values, count)
    return best, wide(indices)
