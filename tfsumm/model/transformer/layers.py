"""Defines the transformer's layers.

Activations are flat, [tokens, width], one sequence after another.
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfsumm.model.layer import read
from tfsumm.model.random_streams import RandomStreams
from tfsumm.model.transformer.base import LayerConfig, TransformerLayer
from tfsumm.model.transformer.lora import LoRADense

MASKED = -1e9


class KeyValues(NamedTuple):
    """Attention's keys and values. Each is [sequences, heads, length, head width]."""

    keys: tf.Tensor
    values: tf.Tensor


class CacheSlots(NamedTuple):
    """Where a step's keys and values go in each layer's cache."""

    growth: tf.Tensor  # [4, 2]; the padding that makes room for them, which is mostly none
    indices: tf.Tensor  # [batch, heads, hypotheses, 3]

    def written(self, cache: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        """Writes `new` into the KV cache.

        Nothing else holds `cache`, so TensorFlow does so in place.
        """
        return tf.tensor_scatter_nd_update(tf.pad(cache, self.growth), self.indices, new)


class NormalizingLayer(TransformerLayer):
    def __init__(self, config: LayerConfig, prefix: str) -> None:
        super().__init__(config, prefix)
        self.scale, self.shift = (
            config.frozen[f"{prefix}/norm"],
            config.frozen.get(f"{prefix}/shift"),
        )

    def normalized(self, x: tf.Tensor) -> tf.Tensor:
        """Applies LayerNorm to `x` [tokens, width] if the checkpoint has a shift, and otherwise
        RMSNorm.
        """
        if self.shift is None:
            return rms_normalized(x, self.architecture.epsilon) * read(self.scale)
        centred = x - tf.reduce_mean(x, axis=-1, keepdims=True)
        return rms_normalized(centred, self.architecture.epsilon) * read(self.scale) + read(
            self.shift
        )


def rms_normalized(x: tf.Tensor, epsilon: float) -> tf.Tensor:
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), axis=-1, keepdims=True) + epsilon)


def dropped(x: tf.Tensor, streams: RandomStreams | None, purpose: str) -> tf.Tensor:
    """Applies dropout to flat `x` [tokens, width]."""
    if not (streams and streams.dropout):
        return x
    by_row = tf.reshape(x, [tf.size(streams.rows), -1, x.shape[1]])
    return tf.reshape(streams.drop(purpose, by_row), [-1, x.shape[1]])


class Sublayer(NormalizingLayer):
    """Projects in, does its own work, projects out and adds its input, with one normalization."""

    def __init__(self, config: LayerConfig, prefix: str, projections: int) -> None:
        super().__init__(config, prefix)
        self.input_projection = LoRADense(config, f"{prefix}/in", projections)
        self.output_projection = LoRADense(config, f"{prefix}/out")

    def projected(self, x: tf.Tensor) -> tf.Tensor:
        return self.input_projection(x if self.architecture.post_norm else self.normalized(x))

    def added(self, x: tf.Tensor, inner: tf.Tensor, streams: RandomStreams | None) -> tf.Tensor:
        """Projects the sublayer's result `inner` out, and adds the residual `x` [tokens, width]."""
        inner = dropped(inner, streams, f"{self.prefix}/inner")
        x += dropped(self.output_projection(inner), streams, self.prefix)
        return self.normalized(x) if self.architecture.post_norm else x


class Attention(Sublayer):
    """Self-attention, with or without a cache, or attention to the article."""

    def __init__(self, config: LayerConfig, prefix: str) -> None:
        crosses = f"{prefix}/memory/kernel" in config.frozen
        super().__init__(config, prefix, 1 if crosses else 3)
        self.crosses = crosses
        if crosses:
            self.memory = LoRADense(config, f"{prefix}/memory", 2)

    def cross_key_values(self, encoded: tf.Tensor, batch: tf.Tensor) -> KeyValues:
        """Computes the cross-attention keys and values, which all of an article's hypotheses share.

        The keys are transposed here, once: [batch, heads, head width, length].
        """
        keys, values = self._heads(self.memory(encoded), batch, 2)
        return KeyValues(tf.transpose(keys, [0, 1, 3, 2]), values)

    def call(
        self,
        x: tf.Tensor,
        bias: tf.Tensor,
        sequences: tf.Tensor,
        memory: KeyValues | None = None,
        streams: RandomStreams | None = None,
    ) -> tf.Tensor:
        """Attends from `x` [tokens, width] to `memory`, or else to `x` itself.

        `bias` broadcasts to [sequences, heads, queries, keys]. The result is [tokens, width].
        """
        queries, *key_values = self.project(x, sequences)
        return self.attend(x, queries, memory or KeyValues(*key_values), bias, streams)

    def project(self, x: tf.Tensor, sequences: tf.Tensor) -> list[tf.Tensor]:
        """Returns the queries and, for self-attention, the keys and values of `x`."""
        queries, *others = self._heads(self.projected(x), sequences, 1 if self.crosses else 3)
        if self.architecture.scales_attention:
            queries *= self.architecture.head_width**-0.5
        return [queries, *others]

    def attend(
        self,
        x: tf.Tensor,
        queries: tf.Tensor,
        key_values: KeyValues,
        bias: tf.Tensor,
        streams: RandomStreams | None = None,
    ) -> tf.Tensor:
        """Finishes `call`. A step of search writes to its cache between `project` and this."""
        keys, values = key_values
        weights = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=not self.crosses) + bias)
        mixed = tf.transpose(tf.matmul(weights, values), [0, 2, 1, 3])
        return self.added(
            x, tf.reshape(mixed, [-1, self.output_projection.kernel.shape[0]]), streams
        )

    def _heads(self, x: tf.Tensor, sequences: tf.Tensor, count: int) -> list[tf.Tensor]:
        """Splits [tokens, count * heads * head width] into `count` tensors of [sequences, heads,
        length, width].
        """
        x = tf.reshape(
            x, [sequences, -1, count, self.architecture.heads, self.architecture.head_width]
        )
        return tf.unstack(tf.transpose(x, [2, 0, 3, 1, 4]), count)


class FeedForward(Sublayer):
    def __init__(self, config: LayerConfig, prefix: str) -> None:
        super().__init__(config, prefix, 2 if config.architecture.activation == "gated-gelu" else 1)

    def call(self, x: tf.Tensor, streams: RandomStreams | None = None) -> tf.Tensor:
        activations = {"relu": tf.nn.relu, "gelu": _gelu}
        activations["gated-gelu"] = self.compute.custom_gradient(_gated_gelu)
        return self.added(x, activations[self.architecture.activation](self.projected(x)), streams)


def _gelu(x: tf.Tensor) -> tf.Tensor:
    return x * (0.5 + 0.5 * tf.math.erf(x * 0.5**0.5))


def _gated_gelu(wide: tf.Tensor) -> tuple[tf.Tensor, Any]:
    """Multiplies the tanh GELU of one half by the other half.

    Autodiff would keep twice as many tensors.
    """
    linear, cubic = 2 * (2 / np.pi) ** 0.5, 0.044715 * 2 * (2 / np.pi) ** 0.5
    x, other = tf.split(wide, 2, axis=1)
    share = tf.sigmoid(x * (linear + cubic * tf.square(x)))

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        d_share = upstream * x * (linear + 3 * cubic * tf.square(x))
        shared = upstream * share
        d_x = (shared + tf.raw_ops.SigmoidGrad(y=share, dy=d_share)) * other
        return tf.concat([d_x, shared * x], axis=1)

    return x * share * other, gradient
