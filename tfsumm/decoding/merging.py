"""Putting the results of a second search in the place of some rows' first ones."""

import tensorflow as tf

Found = dict[str, tf.Tensor]  # each [batch, n] or [batch, n, steps]


def with_rows(found: Found, rows: tf.Tensor, again: Found, stays: tf.Tensor) -> Found:
    """`found`, with its `rows` [rows, 1] taken from `again`, except where `stays` [rows, n]."""
    result = {}
    for key, old in found.items():
        new, keeps = again[key], stays
        if old.shape.rank == 3:
            steps = tf.maximum(tf.shape(old)[2], tf.shape(new)[2])
            old, new, keeps = _widened(old, steps), _widened(new, steps), stays[..., None]
        new = tf.where(keeps, tf.gather(old, rows[:, 0]), new)
        result[key] = tf.tensor_scatter_nd_update(old, rows, new)
    return result


def _widened(values: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    padding = [[0, 0], [0, 0], [0, steps - tf.shape(values)[2]]]
    return tf.pad(values, padding, constant_values=tf.zeros([], values.dtype))
