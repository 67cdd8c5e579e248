"""The transformer's layers. Activations are flat, [tokens, width], a sequence after another."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfsumm.model.arithmetic import Arithmetic
from tfsumm.model.layer import NamedLayer, read
from tfsumm.model.noise import Noise
from tfsumm.model.pretrained.spec import Spec
from tfsumm.options.model import ModelOptions

MASKED = -1e9


@dataclass(frozen=True, eq=False)
class LayerConfig:
    options: ModelOptions
    arithmetic: Arithmetic
    spec: Spec
    frozen: dict[str, keras.Variable]
    has_adapters: bool = True

    def for_products(self, name: str) -> keras.Variable:
        """A frozen matrix in the precision of `arithmetic`, so that no step has to cast it."""
        weight = self.frozen[name]
        if not self.arithmetic.bfloat16:
            return weight
        values = weight.numpy().astype(tf.bfloat16.as_numpy_dtype)
        return keras.Variable(values, dtype="bfloat16", trainable=False, name=f"{weight.name}16")


class KeyValues(NamedTuple):
    """Each [sequences, heads, length, head width]."""

    keys: tf.Tensor
    values: tf.Tensor


class CacheSlots(NamedTuple):
    """Where a step's keys and values go in each layer's cache."""

    growth: tf.Tensor  # [4, 2]; the padding that makes room for them, which is mostly none
    places: tf.Tensor  # [batch, heads, hypotheses, 3]

    def written(self, cache: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        """Nothing else holds `cache`, so TensorFlow writes in place."""
        return tf.tensor_scatter_nd_update(tf.pad(cache, self.growth), self.places, new)


class TransformerLayer(NamedLayer):
    """Its weights are made by its constructor, and their names start with `place`."""

    def __init__(self, config: LayerConfig, place: str) -> None:
        super().__init__(config.options, config.arithmetic, name=place.split("/")[-1])
        self.spec, self.place, self.built = config.spec, place, True

    def build(self, _: Any = None) -> None:
        pass


class NormalizingLayer(TransformerLayer):
    def __init__(self, config: LayerConfig, place: str) -> None:
        super().__init__(config, place)
        self.scale, self.shift = config.frozen[f"{place}/norm"], config.frozen.get(f"{place}/shift")

    def normalized(self, x: tf.Tensor) -> tf.Tensor:
        """LayerNorm if the checkpoint has a shift, and else RMSNorm."""
        if self.shift is None:
            return rms_normalized(x, self.spec.epsilon) * read(self.scale)
        centred = x - tf.reduce_mean(x, axis=-1, keepdims=True)
        return rms_normalized(centred, self.spec.epsilon) * read(self.scale) + read(self.shift)


def rms_normalized(x: tf.Tensor, epsilon: float) -> tf.Tensor:
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), axis=-1, keepdims=True) + epsilon)


def dropped(x: tf.Tensor, noise: Noise | None, purpose: str) -> tf.Tensor:
    """`Noise.drop` for flat `x` [tokens, width]."""
    if not (noise and noise.dropout):
        return x
    by_row = tf.reshape(x, [tf.size(noise.rows), -1, x.shape[1]])
    return tf.reshape(noise.drop(purpose, by_row), [-1, x.shape[1]])


class AdaptedDense(TransformerLayer):
    """x W + (x A) B, where W is frozen and B starts at zero (Hu et al. 2021).

    W may be several `projections` side by side, such as q, k and v. Each has its own A and B.
    """

    def __init__(self, config: LayerConfig, place: str, projections: int = 1) -> None:
        super().__init__(config, place)
        self.kernel = config.for_products(f"{place}/kernel")
        self.bias = config.frozen.get(f"{place}/bias")
        self._adds_adapter = config.has_adapters and not self.arithmetic.skips_adapters
        if not config.has_adapters:
            return
        (inputs, outputs), rank = self.kernel.shape, self.options.rank
        self._adapters = 1 if self.options.shares_adapters else projections
        start = keras.initializers.RandomUniform(-(inputs**-0.5), inputs**-0.5)
        self.down = self.weight(f"{place}/down", inputs, self._adapters * rank, initializer=start)
        self.up = self.weight(f"{place}/up", rank, outputs, initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        y = self.arithmetic.matmul(x, read(self.kernel))
        y = y if self.bias is None else tf.nn.bias_add(y, read(self.bias))
        if not self._adds_adapter:
            return y
        up, count = read(self.up), self._adapters
        if count > 1:  # as one matrix, with each adapter's B in a block on the diagonal
            blocks = np.eye(count, dtype=np.float32)[:, None, :, None]
            up = blocks * tf.reshape(up, [self.options.rank, count, -1])
            up = tf.reshape(up, [count * self.options.rank, -1])
        return y + tf.matmul(tf.matmul(x, read(self.down)), up)


class Sublayer(NormalizingLayer):
    """Projects in, does its own work, projects out and adds its input, with one normalization."""

    def __init__(self, config: LayerConfig, place: str, projections: int) -> None:
        super().__init__(config, place)
        self.inward = AdaptedDense(config, f"{place}/in", projections)
        self.outward = AdaptedDense(config, f"{place}/out")

    def projected(self, x: tf.Tensor) -> tf.Tensor:
        return self.inward(x if self.spec.post_norm else self.normalized(x))

    def added(self, x: tf.Tensor, inner: tf.Tensor, noise: Noise | None) -> tf.Tensor:
        """`x` plus the sublayer's own work, `inner`, projected out."""
        inner = dropped(inner, noise, f"{self.place}/inner")
        x += dropped(self.outward(inner), noise, self.place)
        return self.normalized(x) if self.spec.post_norm else x


class Attention(Sublayer):
    """Self-attention, with or without a cache, or attention to the article."""

    def __init__(self, config: LayerConfig, place: str) -> None:
        crosses = f"{place}/memory/kernel" in config.frozen
        super().__init__(config, place, 1 if crosses else 3)
        self.crosses = crosses
        if crosses:
            self.memory = AdaptedDense(config, f"{place}/memory", 2)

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
        slots: CacheSlots | None = None,
        noise: Noise | None = None,
    ) -> tuple[tf.Tensor, KeyValues]:
        """Attends to `known`, with `x` in its `slots`, or else to `x` alone. Returns those too.

        `bias` broadcasts to [sequences, heads, queries, keys].
        """
        queries, *new = self._heads(self.projected(x), sequences, 1 if self.crosses else 3)
        if self.spec.post_norm:
            queries *= self.spec.head_width**-0.5
        if known is None:
            known = KeyValues(*new)
        elif slots:
            known = KeyValues(*map(slots.written, known, new))
        weights = tf.nn.softmax(tf.matmul(queries, known.keys, transpose_b=not self.crosses) + bias)
        mixed = tf.transpose(tf.matmul(weights, known.values), [0, 2, 1, 3])
        return self.added(x, tf.reshape(mixed, [-1, self.outward.kernel.shape[0]]), noise), known

    def _heads(self, x: tf.Tensor, sequences: tf.Tensor, count: int) -> list[tf.Tensor]:
        """[tokens, count * heads * head width] -> `count` of [sequences, heads, length, width]."""
        x = tf.reshape(x, [sequences, -1, count, self.spec.heads, self.spec.head_width])
        return tf.unstack(tf.transpose(x, [2, 0, 3, 1, 4]), count)


class FeedForward(Sublayer):
    def __init__(self, config: LayerConfig, place: str) -> None:
        super().__init__(config, place, 2 if config.spec.activation == "gated-gelu" else 1)

    def call(self, x: tf.Tensor, noise: Noise | None = None) -> tf.Tensor:
        activations = {"relu": tf.nn.relu, "gelu": _gelu}
        activations["gated-gelu"] = self.arithmetic.custom_gradient(_gated_gelu)
        return self.added(x, activations[self.spec.activation](self.projected(x)), noise)


def _gelu(x: tf.Tensor) -> tf.Tensor:
    return x * (0.5 + 0.5 * tf.math.erf(x * 0.5**0.5))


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
