"""Runs `decoder_step` over given inputs, for teacher forcing, with a hand-written backward pass.

Automatic differentiation would keep a [rows, positions, A] tensor for every step, and add to the
memory's gradients at every step. Here the loop carries the state's gradients alone.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfsumm.model.compute import ComputeOptions
from tfsumm.model.loops import scan
from tfsumm.model.pointer_generator.fused import energies, lstm
from tfsumm.model.pointer_generator.tensors import (
    AttentionWeights,
    Memory,
    State,
    Step,
    StepWeights,
    by_article,
)


def unroll(
    decoder_step: Callable,
    weights: StepWeights,
    memory: Memory,
    start: State,
    word_inputs: tf.Tensor,
    biases: tf.Tensor,
    compute: ComputeOptions,
) -> Step:
    """Runs `word_inputs` [steps, rows, E] and attention `biases` [steps, rows, positions].

    Of the `start`, only the cell and the hidden state get a gradient.
    """
    states = (memory.values, memory.features, start.cell, start.hidden)
    arguments = (weights, *states, word_inputs, biases)
    flat = tf.nest.flatten(arguments)

    @compute.custom_gradient
    def differentiable(*tensors: tf.Tensor) -> tuple[Any, Any]:
        supplied = iter(tensors)
        weights, values, features, cell, hidden, word_inputs, biases = tf.nest.pack_sequence_as(
            arguments, [None if leaf is None else next(supplied) for leaf in flat]
        )
        inner_memory = Memory(values, features, memory.mask)
        first = start._replace(cell=cell, hidden=hidden)

        def step(t: tf.Tensor, state: State) -> Any:
            following, result, internals = decoder_step(
                weights, inner_memory, state, word_inputs[t], biases[t], compute
            )
            return following, [*result, *internals, state.coverage]

        state_widths = [cell.shape[-1], cell.shape[-1], values.shape[-1], None]
        gates_width = 4 * cell.shape[-1]
        widths = [word_inputs.shape[-1], *state_widths, gates_width, features.shape[-1], None]
        _, stacked = scan(step, first, tf.shape(word_inputs)[0], [[None, w] for w in widths])
        steps, (gates, queries, coverages) = Step(*stacked[:5]), stacked[5:]

        def gradient(*upstream: tf.Tensor) -> list[tf.Tensor]:
            d_steps = Step(*map(tf.convert_to_tensor, upstream))
            gradients = _backward(
                weights, inner_memory, first, steps, gates, queries, coverages, d_steps, compute
            )
            return [leaf for leaf in tf.nest.flatten(gradients) if leaf is not None]

        return list(steps), gradient

    return Step(*differentiable(*(leaf for leaf in flat if leaf is not None)))


def _backward(
    weights: StepWeights,
    memory: Memory,
    first: State,
    steps: Step,
    gates: tf.Tensor,
    queries: tf.Tensor,
    coverages: tf.Tensor,
    upstream: Step,
    compute: ComputeOptions,
) -> tuple[Any, ...]:
    """Returns the gradients of `unroll`'s arguments, in their order."""
    v, w = weights.attention.v, weights.attention.coverage
    width, hidden = steps.x.shape[-1], steps.cell.shape[-1]
    previous_cells = lstm.shifted(steps.cell, first.cell)
    kernels = (weights.context_kernel, weights.lstm_kernel, weights.attention.query_kernel)
    to_context, to_inputs, to_state = map(tf.transpose, kernels)

    def step_back(t: tf.Tensor, carried: State) -> Any:
        attention = steps.attention[t]
        d_context = carried.context + upstream.context[t]
        d_attention = tf.matmul(by_article(d_context, memory), memory.values, transpose_b=True)
        d_attention = tf.reshape(d_attention, tf.shape(attention))
        d_attention = attention * (d_attention + upstream.attention[t] + carried.coverage)
        d_energy = d_attention - attention * tf.reduce_sum(d_attention, axis=1, keepdims=True)
        d_query, *d_vectors = energies.backward(
            memory.features, queries[t], coverages[t], d_energy, v, w, compute
        )
        d_coverage = carried.coverage if w is None else carried.coverage + d_vectors.pop()

        d_cell, d_hidden = tf.split(tf.matmul(d_query, to_state), 2, axis=1)
        d_cell += carried.cell + upstream.cell[t]
        d_hidden += carried.hidden + upstream.hidden[t]
        d_gates, d_cell = lstm.cell_backward(
            gates[t], previous_cells[t], steps.cell[t], d_cell, d_hidden
        )
        d_x, d_hidden = tf.split(tf.matmul(d_gates, to_inputs), [width, hidden], axis=1)
        d_x += upstream.x[t]
        earlier = State(d_cell, d_hidden, tf.matmul(d_x, to_context), d_coverage, carried.cues)
        return earlier, [d_x, d_gates, d_context, d_energy, d_query, *d_vectors]

    widths = [width, 4 * hidden, 2 * hidden, None, *[v.shape[0]] * (2 if w is None else 3)]
    d_first, (d_x, d_gates, d_contexts, d_energies, d_queries, *d_vectors) = scan(
        step_back,
        State(*map(tf.zeros_like, first)),
        tf.shape(gates)[0],
        [[None, w] for w in widths],
        reverse=True,
    )

    def total(per_row: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(per_row, axis=[0, 1])

    def per_article(values: tf.Tensor) -> tf.Tensor:  # -> [batch, hypotheses * steps, width]
        shape = [tf.shape(memory.mask)[0], -1, tf.shape(values)[2]]
        return tf.reshape(tf.transpose(values, [1, 0, 2]), shape)

    lstm_inputs = tf.concat([steps.x, lstm.shifted(steps.hidden, first.hidden)], axis=2)
    d_weights = StepWeights(
        lstm.kernel_gradient(lstm.shifted(steps.context, first.context), d_x, compute),
        lstm.kernel_gradient(lstm_inputs, d_gates, compute),
        total(d_gates),
        AttentionWeights(
            lstm.kernel_gradient(tf.concat([steps.cell, steps.hidden], axis=2), d_queries, compute),
            total(d_queries),
            total(d_vectors[0]),
            None if w is None else total(d_vectors[1]),
        ),
    )
    d_values = tf.matmul(per_article(steps.attention), per_article(d_contexts), transpose_a=True)
    d_features = energies.feature_gradient(
        memory.features, queries, coverages, d_energies, v, w, compute
    )
    return d_weights, d_values, d_features, d_first.cell, d_first.hidden, d_x, d_energies
