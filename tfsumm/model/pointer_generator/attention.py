"""Additive attention with coverage (Bahdanau et al. 2015; See, Liu and Manning 2017)."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfsumm.model.arithmetic import Arithmetic
from tfsumm.model.layer import NamedLayer, read
from tfsumm.model.pointer_generator import energies


class Memory(NamedTuple):
    """What the decoder reads of a batch of articles. An article's hypotheses share it."""

    values: tf.Tensor  # [batch, positions, 2H]
    features: tf.Tensor  # [batch, positions, A]
    real: tf.Tensor  # [batch, 1, positions]; false at padding


class AttentionWeights(NamedTuple):
    query_kernel: tf.Tensor  # [2H, A]
    query_bias: tf.Tensor  # [A]
    v: tf.Tensor  # [A]
    coverage: tf.Tensor | None  # [A]; None while coverage is off


class Attention(NamedLayer):
    """Holds attention's weights and prepares the memory; `attend` takes a step."""

    def build(self, _: Any = None) -> None:
        states = 2 * self.options.hidden_dim
        width = self.options.attention_dim or states
        self.memory_kernel = self.weight("attention/memory/kernel", states, width)
        self.query_kernel = self.weight("attention/query/kernel", states, width)
        self.query_bias = self.weight("attention/query/bias", width)
        limit = (3 / width) ** 0.5
        start = keras.initializers.RandomUniform(-limit, limit)
        self.v = self.weight("attention/v", width, initializer=start)
        if self.options.coverage:
            # Zero, so that turning coverage on leaves a trained model as it was.
            self.coverage = self.weight("attention/coverage", width)

    def call(self, outputs: tf.Tensor, lengths: tf.Tensor) -> Memory:
        real = tf.sequence_mask(lengths, tf.shape(outputs)[1])[:, None, :]
        return Memory(outputs, self.arithmetic.dense(outputs, read(self.memory_kernel)), real)

    def step_weights(self, use_coverage: bool) -> AttentionWeights:
        coverage = read(self.coverage) if use_coverage else None
        query = read(self.query_kernel), read(self.query_bias)
        return AttentionWeights(*query, read(self.v), coverage)


def by_article(rows: tf.Tensor, memory: Memory) -> tf.Tensor:
    """[rows, width] -> [batch, hypotheses, width]."""
    return tf.reshape(rows, [tf.shape(memory.real)[0], -1, tf.shape(rows)[1]])


def attend(
    weights: AttentionWeights,
    memory: Memory,
    state: tf.Tensor,
    coverage: tf.Tensor,
    bias: tf.Tensor,
    arithmetic: Arithmetic,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """From the decoder's [cell, hidden] `state` [rows, 2H] and `coverage` [rows, positions].

    `bias` is added to the energies.

    Returns:
      The query [rows, A], attention [rows, positions] and the context [rows, 2H].
    """
    query = tf.nn.bias_add(tf.matmul(state, weights.query_kernel), weights.query_bias)
    vectors = (weights.v, weights.coverage)
    energy = energies.forward(memory.features, query, coverage, *vectors, arithmetic)
    logits = tf.where(memory.real, by_article(energy + bias, memory), float("-inf"))
    attention = tf.nn.softmax(logits)
    context = tf.reshape(tf.matmul(attention, memory.values), [-1, memory.values.shape[-1]])
    return query, tf.reshape(attention, tf.shape(coverage)), context
