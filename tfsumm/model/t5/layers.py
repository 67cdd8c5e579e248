"""T5's layers. Activations are flat, [tokens, width], with each sequence's tokens together."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfsumm.config import ModelOptions
from tfsumm.model.arithmetic import Arithmetic
from tfsumm.model.layer import NamedLayer, read
from tfsumm.model.noise import Noise
from tfsumm.model.pretrained import T5Sizes

MASKED = -1e9


@dataclass(frozen=True, eq=False)
class Materials:
    """What every layer is made from."""

    options: ModelOptions
    arithmetic: Arithmetic
    sizes: T5Sizes
    frozen: dict[str, keras.Variable]


class KeyValues(NamedTuple):
    """Each [sequences, heads, length, head width]."""

    keys: tf.Tensor
    values: tf.Tensor


class T5Layer(NamedLayer):
    """Its weights are made by its constructor, and their names start with `place`."""

    def __init__(self, materials: Materials, place: str) -> None:
        super().__init__(materials.options, materials.arithmetic, name=place.split("/")[-1])
        self.sizes, self.built = materials.sizes, True

    def build(self, _: Any = None) -> None:
        pass


def rms_normalized(x: tf.Tensor, epsilon: float) -> tf.Tensor:
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), axis=-1, keepdims=True) + epsilon)


def dropped(x: tf.Tensor, noise: Noise | None, purpose: str) -> tf.Tensor:
    """`Noise.drop` for flat `x` [tokens, width]."""
    if not (noise and noise.dropout):
        return x
    by_row = tf.reshape(x, [tf.size(noise.rows), -1, x.shape[1]])
    return tf.reshape(noise.drop(purpose, by_row), [-1, x.shape[1]])


class LowRankDense(T5Layer):
    """x W + (x A) B, where W is frozen and B starts at zero (Hu et al. 2021)."""

    def __init__(self, materials: Materials, place: str) -> None:
        super().__init__(materials, place)
        self.kernel = materials.frozen[f"{place}/kernel"]
        (inputs, outputs), rank = self.kernel.shape, self.options.rank
        start = keras.initializers.RandomUniform(-(inputs**-0.5), inputs**-0.5)
        self.down = self.weight(f"{place}/down", inputs, rank, initializer=start)
        self.up = self.weight(f"{place}/up", rank, outputs, initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        change = tf.matmul(tf.matmul(x, read(self.down)), read(self.up))
        return self.arithmetic.matmul(x, read(self.kernel)) + change


class Sublayer(T5Layer):
    """Normalizes, projects in, does its own work, projects out, and adds its input."""

    def __init__(self, materials: Materials, place: str) -> None:
        super().__init__(materials, place)
        self.place, self.scale = place, materials.frozen[f"{place}/norm"]
        self.inward = LowRankDense(materials, f"{place}/in")
        self.outward = LowRankDense(materials, f"{place}/out")

    def projected(self, x: tf.Tensor) -> tf.Tensor:
        return self.inward(rms_normalized(x, self.sizes.epsilon) * read(self.scale))

    def added(self, x: tf.Tensor, inner: tf.Tensor, noise: Noise | None) -> tf.Tensor:
        """`x` plus the sublayer's own work, `inner`, projected out."""
        inner = dropped(inner, noise, f"{self.place}/inner")
        return x + dropped(self.outward(inner), noise, self.place)


class Attention(Sublayer):
    """Self-attention, with or without a cache, or attention to the article."""

    def __init__(self, materials: Materials, place: str) -> None:
        super().__init__(materials, place)
        self.crosses = f"{place}/memory/kernel" in materials.frozen
        if self.crosses:
            self.memory = LowRankDense(materials, f"{place}/memory")

    def remember(self, encoded: tf.Tensor, batch: tf.Tensor) -> KeyValues:
        """The article's keys and values, which all its hypotheses share.

        The keys are transposed here, once: [batch, heads, head width, length].
        """
        keys, values = self._heads(self.memory(encoded), batch, 2)
        return KeyValues(tf.transpose(keys, [0, 1, 3, 2]), values)

    def call(
        self,
        x: tf.Tensor,
        bias: tf.Tensor,
        sequences: tf.Tensor,
        known: KeyValues | None = None,
        noise: Noise | None = None,
    ) -> tuple[tf.Tensor, KeyValues]:
        """Attends to `known`, and if it does not cross, to `x` after it. Returns those too.

        `bias` broadcasts to [sequences, heads, queries, keys]. T5 does not scale the scores.
        """
        queries, *new = self._heads(self.projected(x), sequences, 1 if self.crosses else 3)
        if known is None:
            known = KeyValues(*new)
        elif new:
            known = KeyValues(*(tf.concat(pair, 2) for pair in zip(known, new, strict=True)))
        weights = tf.nn.softmax(tf.matmul(queries, known.keys, transpose_b=not self.crosses) + bias)
        mixed = tf.transpose(tf.matmul(weights, known.values), [0, 2, 1, 3])
        return self.added(x, tf.reshape(mixed, [-1, self.outward.kernel.shape[0]]), noise), known

    def _heads(self, x: tf.Tensor, sequences: tf.Tensor, count: int) -> list[tf.Tensor]:
        """[tokens, count * heads * head width] -> `count` of [sequences, heads, length, width]."""
        x = tf.reshape(x, [sequences, -1, count, self.sizes.heads, self.sizes.head_width])
        return tf.unstack(tf.transpose(x, [2, 0, 3, 1, 4]), count)


class FeedForward(Sublayer):
    def call(self, x: tf.Tensor, noise: Noise | None = None) -> tf.Tensor:
        wide = self.projected(x)
        activate = self.arithmetic.custom_gradient(_gated_gelu) if self.sizes.gated else tf.nn.relu
        return self.added(x, activate(wide), noise)


def _gated_gelu(wide: tf.Tensor) -> tuple[tf.Tensor, Any]:
    """GELU's tanh form of one half, times the other. Autodiff would keep twice the tensors."""
    linear, cubic = 2 * (2 / np.pi) ** 0.5, 0.044715 * 2 * (2 / np.pi) ** 0.5
    x, other = tf.split(wide, 2, axis=1)
    share = tf.sigmoid(x * (linear + cubic * tf.square(x)))

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        d_share = upstream * x * (linear + 3 * cubic * tf.square(x))
        shared = upstream * share
        d_x = (shared + tf.raw_ops.SigmoidGrad(y=share, dy=d_share)) * other
        return tf.concat([d_x, shared * x], axis=1)

    return x * share * other, gradient
