"""Defines the one decoder step, which teacher forcing, rollouts and beam search all take."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfsumm.model.compute import ComputeOptions
from tfsumm.model.layer import NamedLayer, read
from tfsumm.model.pointer_generator.attention import CoverageAttention
from tfsumm.model.pointer_generator.fused import lstm
from tfsumm.model.pointer_generator.tensors import (
    AttentionWeights,
    Memory,
    State,
    Step,
    StepWeights,
)


class Decoder(NamedLayer):
    """Holds the step's weights, and computes the part of its input that needs no recurrence."""

    def build(self, _: Any = None) -> None:
        width, hidden = self.options.emb_dim, self.options.hidden_dim
        self.word_kernel = self.weight("decoder/input/word_kernel", width, width)
        self.context_kernel = self.weight("decoder/input/context_kernel", 2 * hidden, width)
        self.input_bias = self.weight("decoder/input/bias", width)
        self.lstm_kernel = self.weight("decoder/lstm/kernel", width + hidden, 4 * hidden)
        open_forget_gate = keras.initializers.Constant(np.repeat([0.0, 1.0, 0.0, 0.0], hidden))
        self.lstm_bias = self.weight("decoder/lstm/bias", 4 * hidden, initializer=open_forget_gate)
        if self.options.style_vector:
            self.style = self.weight("style/input", width)

    def call(self, embedded: tf.Tensor, style: tf.Tensor) -> tf.Tensor:
        """Previous words [..., rows, E] and `style` [rows, 1] -> their share of x."""
        word_input = self.compute.dense(embedded, read(self.word_kernel), read(self.input_bias))
        return word_input + style * read(self.style) if self.options.style_vector else word_input

    def step_weights(self, attention: AttentionWeights) -> StepWeights:
        decoder_weights = (self.context_kernel, self.lstm_kernel, self.lstm_bias)
        context_kernel, lstm_kernel, lstm_bias = map(read, decoder_weights)
        return StepWeights(context_kernel, lstm_kernel, lstm_bias, attention)


def decoder_step(
    weights: StepWeights,
    memory: Memory,
    state: State,
    word_input: tf.Tensor,
    bias: tf.Tensor,
    compute: ComputeOptions,
) -> tuple[State, Step, tuple[tf.Tensor, tf.Tensor]]:
    """Takes a step. Also returns the LSTM's gates and the query, for the backward pass."""
    x = word_input + tf.matmul(state.context, weights.context_kernel)
    gates = tf.matmul(tf.concat([x, state.hidden], 1), weights.lstm_kernel)
    gates = tf.nn.bias_add(gates, weights.lstm_bias)
    cell, hidden = lstm.cell(gates, state.cell)
    query, attention, context = CoverageAttention.step(
        weights.attention, memory, tf.concat([cell, hidden], 1), state.coverage, bias, compute
    )
    following = State(cell, hidden, context, state.coverage + attention, state.cues)
    return following, Step(x, cell, hidden, context, attention), (gates, query)
