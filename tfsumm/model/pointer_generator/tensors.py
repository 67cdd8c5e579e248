"""Defines the groups of tensors that the pointer-generator's parts pass to each other.

H is the LSTM's width, E the embedding's and A attention's. A row is one hypothesis of one article,
and an article's rows are consecutive.
"""

from typing import NamedTuple

import tensorflow as tf


class Memory(NamedTuple):
    """What the decoder reads of a batch of articles. An article's hypotheses share it."""

    values: tf.Tensor  # [batch, positions, 2H]
    features: tf.Tensor  # [batch, positions, A]
    mask: tf.Tensor  # [batch, 1, positions]; false at padding


class AttentionWeights(NamedTuple):
    query_kernel: tf.Tensor  # [2H, A]
    query_bias: tf.Tensor  # [A]
    v: tf.Tensor  # [A]
    coverage: tf.Tensor | None  # [A]; None while coverage is off


class State(NamedTuple):
    cell: tf.Tensor  # [rows, H]
    hidden: tf.Tensor  # [rows, H]
    context: tf.Tensor  # [rows, 2H]
    coverage: tf.Tensor  # [rows, positions]
    cues: tf.Tensor  # [rows, positions]; they follow from the words alone, outside the step


class Step(NamedTuple):
    """What a step computes. Teacher forcing stacks these on a first axis of steps."""

    x: tf.Tensor  # [rows, E]; the LSTM's input
    cell: tf.Tensor  # [rows, H]
    hidden: tf.Tensor  # [rows, H]
    context: tf.Tensor  # [rows, 2H]
    attention: tf.Tensor  # [rows, positions]


class StepWeights(NamedTuple):
    context_kernel: tf.Tensor  # [2H, E]
    lstm_kernel: tf.Tensor  # [E + H, 4H]
    lstm_bias: tf.Tensor  # [4H]
    attention: AttentionWeights


def by_article(rows: tf.Tensor, memory: Memory) -> tf.Tensor:
    """Reshapes [rows, width] to [batch, hypotheses, width]."""
    return tf.reshape(rows, [tf.shape(memory.mask)[0], -1, tf.shape(rows)[1]])
