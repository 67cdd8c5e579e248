"""Merges the results of a second search of some rows into the first results."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

Results = dict[str, tf.Tensor]  # each [batch, n] or [batch, n, steps]


def with_rows(
    results: Results,
    rows: tf.Tensor,
    again: Results,
    stays: tf.Tensor,
    fillers: Mapping[str, Any] | None = None,
) -> Results:
    """Returns `results` with its `rows` [rows, 1] taken from `again`, except where `stays` [rows,
    n].

    Steps are padded with their key's `fillers`, or else with zeros.
    """
    result = {}
    for key, old in results.items():
        new, keeps = again[key], stays
        if old.shape.rank == 3:
            steps = tf.maximum(tf.shape(old)[2], tf.shape(new)[2])
            filler = (fillers or {}).get(key, tf.zeros([], old.dtype))
            old, new = (_widened(tensor, steps, filler) for tensor in (old, new))
            keeps = stays[..., None]
        new = tf.where(keeps, tf.gather(old, rows[:, 0]), new)
        result[key] = tf.tensor_scatter_nd_update(old, rows, new)
    return result


def _widened(values: tf.Tensor, steps: tf.Tensor, filler: Any) -> tf.Tensor:
    padding = [[0, 0], [0, 0], [0, steps - tf.shape(values)[2]]]
    return tf.pad(values, padding, constant_values=filler)
