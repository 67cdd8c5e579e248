"""The pointer-generator's two ideas as layers for any Keras model (See, Liu and Manning 2017)."""

from typing import Any

import keras
from keras import ops

_HIDDEN = -1e9  # the energy of padding


@keras.saving.register_keras_serializable("tfsumm")
class CoverageAttention(keras.layers.Layer):
    """One step of additive attention that knows what earlier steps attended to.

    Call it with `query` [batch, any width], `memory` [batch, positions, any width], `coverage`
    [batch, positions], which starts as zeros, and `real` [batch, positions], false at padding.

    Returns:
      The context [batch, memory's width], attention [batch, positions], the next coverage
      [batch, positions] and the coverage loss [batch].
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, query_shape: Any, memory_shape: Any) -> None:
        self.query_kernel = self.add_weight((query_shape[-1], self.units), name="query_kernel")
        self.query_bias = self.add_weight((self.units,), "zeros", name="query_bias")
        self.memory_kernel = self.add_weight((memory_shape[-1], self.units), name="memory_kernel")
        # Zero, so that coverage can be turned on in a model that was trained without it.
        self.coverage_kernel = self.add_weight((self.units,), "zeros", name="coverage_kernel")
        self.v = self.add_weight((self.units,), name="v")

    def call(self, query: Any, memory: Any, coverage: Any, real: Any = None) -> tuple[Any, ...]:
        features = ops.matmul(memory, self.memory_kernel)
        features += coverage[..., None] * self.coverage_kernel
        features += (ops.matmul(query, self.query_kernel) + self.query_bias)[:, None]
        energies = ops.sum(ops.tanh(features) * self.v, axis=2)
        attention = ops.softmax(energies if real is None else ops.where(real, energies, _HIDDEN))
        context = ops.sum(attention[..., None] * memory, axis=1)
        overlap = ops.sum(ops.minimum(attention, coverage), 1)
        return context, attention, coverage + attention, overlap

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}


@keras.saving.register_keras_serializable("tfsumm")
class CopyMixture(keras.layers.Layer):
    """p_gen times the vocabulary's distribution, plus the rest by attention on the article's ids.

    Call it with `probabilities` [batch, vocabulary], `attention` [batch, positions], `article_ids`
    [batch, positions] and `p_gen` [batch, 1]. Up to `extra_ids` ids past the vocabulary can be
    copied, so the result is [batch, vocabulary + extra_ids]. Any higher one counts as `unknown_id`.
    """

    def __init__(self, extra_ids: int = 0, unknown_id: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.extra_ids, self.unknown_id = extra_ids, unknown_id

    def call(self, probabilities: Any, attention: Any, article_ids: Any, p_gen: Any) -> Any:
        batch, size = ops.shape(attention)[0], probabilities.shape[1] + self.extra_ids
        ids = ops.cast(ops.where(article_ids < size, article_ids, self.unknown_id), "int32")
        slots = ops.reshape(ids + size * ops.arange(batch, dtype="int32")[:, None], [-1])
        copied = ops.segment_sum(ops.reshape(attention, [-1]), slots, batch * size)
        generated = ops.pad(probabilities, [[0, 0], [0, self.extra_ids]])
        return p_gen * generated + (1 - p_gen) * ops.reshape(copied, [-1, size])

    def compute_output_shape(self, probabilities_shape: Any) -> tuple[Any, ...]:
        return probabilities_shape[0], probabilities_shape[1] + self.extra_ids

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"extra_ids": self.extra_ids, "unknown_id": self.unknown_id}
