"""Computes the LSTM, forward and backward. Gates are ordered as Keras orders them.

The backward pass is written out so that each weight's gradient is one matrix product after the
loop, where automatic differentiation would add up a small one at every step.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.model.compute import ComputeOptions, compiled, flatten
from tfsumm.model.loops import scan


def cell(gates: tf.Tensor, previous: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Gates [rows, 4H] before activation and the previous cell -> cell and hidden state."""
    input_gate, forget_gate, candidate, output_gate = tf.split(gates, 4, axis=-1)
    new = tf.sigmoid(forget_gate) * previous + tf.sigmoid(input_gate) * tf.tanh(candidate)
    return new, tf.sigmoid(output_gate) * tf.tanh(new)


def cell_backward(
    gates: tf.Tensor, previous: tf.Tensor, new: tf.Tensor, d_new: tf.Tensor, d_hidden: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the gradients of `cell`'s two arguments, from those of its results."""
    input_gate, forget_gate, candidate, output_gate = tf.split(gates, 4, axis=-1)
    input_gate, forget_gate, output_gate = map(tf.sigmoid, (input_gate, forget_gate, output_gate))
    candidate, activated_cell = tf.tanh(candidate), tf.tanh(new)
    d_new += tf.raw_ops.TanhGrad(y=activated_cell, dy=d_hidden * output_gate)
    d_gates = [
        tf.raw_ops.SigmoidGrad(y=input_gate, dy=d_new * candidate),
        tf.raw_ops.SigmoidGrad(y=forget_gate, dy=d_new * previous),
        tf.raw_ops.TanhGrad(y=candidate, dy=d_new * input_gate),
        tf.raw_ops.SigmoidGrad(y=output_gate, dy=d_hidden * activated_cell),
    ]
    return tf.concat(d_gates, axis=-1), d_new * forget_gate


class Weights(NamedTuple):
    kernel: tf.Tensor  # [inputs, 4H]
    recurrent_kernel: tf.Tensor  # [H, 4H]
    bias: tf.Tensor  # [4H]


def _recur(projected: tf.Tensor, recurrent: tf.Tensor) -> list[tf.Tensor]:
    """Returns each step's gates, cell and hidden state."""
    width = recurrent.shape[0]
    zeros = tf.zeros([tf.shape(projected)[1], width])

    def step(t: tf.Tensor, state: Any) -> Any:
        gates = tf.matmul(state[1], recurrent) + projected[t]
        state = cell(gates, state[0])
        return state, (gates, *state)

    shapes = [[projected.shape[1], n * width] for n in (4, 1, 1)]
    return scan(step, (zeros, zeros), tf.shape(projected)[0], shapes)[1]


def _recur_backward(
    gates: tf.Tensor,
    cells: tf.Tensor,
    d_cells: tf.Tensor,
    d_hiddens: tf.Tensor,
    transposed: tf.Tensor,
) -> tf.Tensor:
    """Returns the gradient of each step's gates."""
    zeros = tf.zeros_like(cells[0])
    previous = shifted(cells, zeros)

    def step_back(t: tf.Tensor, carried: Any) -> Any:
        d_cell, d_hidden = carried[0] + d_cells[t], carried[1] + d_hiddens[t]
        d_gates, d_cell = cell_backward(gates[t], previous[t], cells[t], d_cell, d_hidden)
        return (d_cell, tf.matmul(d_gates, transposed)), [d_gates]

    steps, shapes = tf.shape(gates)[0], [gates.shape[1:]]
    return scan(step_back, (zeros, zeros), steps, shapes, reverse=True)[1][0]


_COMPILED = compiled(_recur), compiled(_recur_backward)


def run(
    inputs: tf.Tensor, weights: Weights, compute: ComputeOptions
) -> tuple[tf.Tensor, tf.Tensor]:
    """Inputs [steps, batch, width] -> cells and hidden states [steps, batch, H], from zero."""
    if compute.forward_only and compute.fuses:
        return _run_fused(inputs, weights)
    forward, backward = _COMPILED if compute.jit else (_recur, _recur_backward)

    @compute.custom_gradient
    def differentiable(projected: tf.Tensor, recurrent: tf.Tensor) -> tuple[Any, Any]:
        gates, cells, hiddens = forward(projected, recurrent)

        def gradient(*upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            d_cells, d_hiddens = map(tf.convert_to_tensor, upstream)
            d_gates = backward(gates, cells, d_cells, d_hiddens, tf.transpose(recurrent))
            return d_gates, kernel_gradient(hiddens[:-1], d_gates[1:], compute)

        return (cells, hiddens), gradient

    projected = compute.dense(inputs, weights.kernel, weights.bias)
    return differentiable(projected, weights.recurrent_kernel)


def _run_fused(inputs: tf.Tensor, weights: Weights) -> tuple[tf.Tensor, tf.Tensor]:
    """Runs TensorFlow's single op for the whole loop. On one article, a loop takes twice as long.

    The gradient that TensorFlow gives for it is not that of this use.
    """
    width = weights.recurrent_kernel.shape[0]
    start, no_peephole = tf.zeros([tf.shape(inputs)[1], width]), tf.zeros([width])
    done = tf.raw_ops.BlockLSTMV2(
        seq_len_max=tf.shape(inputs, tf.int64)[0],
        x=inputs,
        w=tf.concat([weights.kernel, weights.recurrent_kernel], axis=0),
        b=weights.bias,
        **dict.fromkeys(("cs_prev", "h_prev"), start),
        **dict.fromkeys(("wci", "wcf", "wco"), no_peephole),
    )
    return done.cs, done.h


def shifted(values: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
    """Returns the previous step's value for each step of `values` [steps, ...]."""
    return tf.concat([first[None], values[:-1]], axis=0)


def kernel_gradient(inputs: tf.Tensor, d_outputs: tf.Tensor, compute: ComputeOptions) -> tf.Tensor:
    """Returns the gradient of a kernel that was applied at every step."""
    return compute.matmul(flatten(inputs), flatten(d_outputs), transpose_a=True)
