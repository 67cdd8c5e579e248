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


def not_lowered(results: Any) -> Any:
    """Keeps the `tf.while_loop` that gave `results` as a functional op, and returns them.

    Use it for an outer loop whose inner loop calls a `_noinline` function. Grappler may optimize
    the outer loop's body first and inline it afterwards. It then gives the calls a control input
    from the wrong frame, and the graph fails to run. This also saves optimizing that body twice.
    """
    if tf.inside_function():
        op = tf.nest.flatten(results)[0].op
        while op.type == "Identity":
            op = op.inputs[0].op
        op._set_attr("_lower_using_switch_merge", tf.compat.v1.AttrValue(b=False))
    return results
