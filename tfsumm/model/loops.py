"""Builds graph loops over decoder steps."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def scan(
    step: Callable[[tf.Tensor, Any], tuple[Any, Sequence[tf.Tensor]]],
    state: Any,
    count: tf.Tensor,
    shapes: Sequence[Sequence[int | None]],
    reverse: bool = False,
) -> tuple[Any, list[tf.Tensor]]:
    """Runs `step(t, state) -> (state, outputs)`; stacks the outputs, which have `shapes`."""

    def body(index: tf.Tensor, state: Any, arrays: list[tf.TensorArray]) -> tuple[Any, ...]:
        t = count - 1 - index if reverse else index
        state, outputs = step(t, state)
        return index + 1, state, [a.write(t, o) for a, o in zip(arrays, outputs, strict=True)]

    arrays = [tf.TensorArray(tf.float32, count, element_shape=shape) for shape in shapes]
    loose = tf.nest.map_structure(loosen, state)
    _, state, arrays = tf.while_loop(
        lambda index, *_: index < count,
        body,
        (0, state, arrays),
        shape_invariants=(tf.TensorShape([]), loose, [tf.TensorShape(None)] * len(arrays)),
    )
    return state, [array.stack() for array in arrays]


def loosen(value: tf.Tensor) -> tf.TensorShape:
    """Returns a loop invariant that fixes the last dimension alone."""
    return tf.TensorShape([None] * (value.shape.rank - 1)).concatenate(value.shape[-1:])
