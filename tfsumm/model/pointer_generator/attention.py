"""Implements additive attention with coverage (Bahdanau et al. 2015; See, Liu and Manning 2017)."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfsumm.model.compute import ComputeOptions
from tfsumm.model.layer import read
from tfsumm.model.pointer_generator.fused import energies
from tfsumm.model.pointer_generator.tensors import AttentionWeights, Memory, by_article

_MASKED = -1e9  # the energy of padding
_STORED_NAMES = {
    "query_kernel": "attention/query/kernel",
    "query_bias": "attention/query/bias",
    "memory_kernel": "attention/memory/kernel",
    "coverage_kernel": "attention/coverage",
    "v": "attention/v",
}


@keras.saving.register_keras_serializable("tfsumm")
class CoverageAttention(keras.layers.Layer):
    """One step of additive attention that knows what earlier steps attended to.

    energy_i = v . tanh(W_h memory_i + W_s query + w_c coverage_i + b)    (See et al., equation 11)

    `call` is that formula as it is written. The pointer-generator computes the same by
    `project_memory`, once for each article, and then by `step`, for all of its hypotheses.

    Args:
      units: The width of the tanh.
      use_coverage: If false, the layer has no w_c.

    Call arguments:
      query: [batch, any width], the decoder's state.
      memory: [batch, positions, any width], the encoder's outputs.
      coverage: [batch, positions], the sum of earlier steps' attention. It starts as zeros.
      real: [batch, positions], an optional mask that is false at padding.

    Returns:
      The context [batch, memory's width], attention [batch, positions], the next coverage
      [batch, positions] and the coverage loss [batch].
    """

    def __init__(self, units: int, use_coverage: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.use_coverage = units, use_coverage

    def build(self, query_shape: Any, memory_shape: Any) -> None:
        self.query_kernel = self.add_weight((query_shape[-1], self.units), name="query_kernel")
        self.query_bias = self.add_weight((self.units,), "zeros", name="query_bias")
        self.memory_kernel = self.add_weight((memory_shape[-1], self.units), name="memory_kernel")
        if self.use_coverage:
            # It starts at zero, so that turning coverage on leaves a trained model as it was.
            self.coverage_kernel = self.add_weight((self.units,), "zeros", name="coverage_kernel")
        self.v = self.add_weight((self.units,), name="v")

    def call(self, query: Any, memory: Any, coverage: Any, real: Any = None) -> tuple[Any, ...]:
        features = ops.matmul(memory, self.memory_kernel)
        if self.use_coverage:
            features += coverage[..., None] * self.coverage_kernel
        features += (ops.matmul(query, self.query_kernel) + self.query_bias)[:, None]
        energy = ops.sum(ops.tanh(features) * self.v, axis=2)
        attention = ops.softmax(energy if real is None else ops.where(real, energy, _MASKED))
        context = ops.sum(attention[..., None] * memory, axis=1)
        coverage_loss = ops.sum(ops.minimum(attention, coverage), 1)
        return context, attention, coverage + attention, coverage_loss

    def project_memory(
        self, memory: tf.Tensor, lengths: tf.Tensor, compute: ComputeOptions
    ) -> Memory:
        """Applies W_h to `memory` [batch, positions, 2H], whose articles have `lengths` [batch]."""
        mask = tf.sequence_mask(lengths, tf.shape(memory)[1])[:, None, :]
        return Memory(memory, compute.dense(memory, read(self.memory_kernel)), mask)

    def step_weights(self, with_coverage: bool) -> AttentionWeights:
        """Reads the weights of `step` once, outside the decoder's loop."""
        coverage = read(self.coverage_kernel) if with_coverage else None
        query = read(self.query_kernel), read(self.query_bias)
        return AttentionWeights(*query, read(self.v), coverage)

    @staticmethod
    def step(
        weights: AttentionWeights,
        memory: Memory,
        state: tf.Tensor,
        coverage: tf.Tensor,
        bias: tf.Tensor,
        compute: ComputeOptions,
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Attends from the decoder's `state` [rows, 2H], with `coverage` [rows, positions].

        `bias` is added to the energies. The weights are arguments, as `tf.custom_gradient` needs.

        Returns:
          The projected query [rows, A], attention [rows, positions] and the context [rows, 2H].
        """
        query = tf.nn.bias_add(tf.matmul(state, weights.query_kernel), weights.query_bias)
        vectors = (weights.v, weights.coverage)
        energy = energies.forward(memory.features, query, coverage, *vectors, compute)
        logits = tf.where(memory.mask, by_article(energy + bias, memory), float("-inf"))
        attention = tf.nn.softmax(logits)
        context = tf.reshape(tf.matmul(attention, memory.values), [-1, memory.values.shape[-1]])
        return query, tf.reshape(attention, tf.shape(coverage)), context

    def named_weights(self) -> dict[str, keras.Variable]:
        return {_STORED_NAMES[weight.name]: weight for weight in self.weights}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units, "use_coverage": self.use_coverage}
