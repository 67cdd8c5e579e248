"""Settings for long-lived tf.data pipelines."""

from collections.abc import Callable

import tensorflow as tf


def without_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Nothing here is left to tune, and an iterator can wait a minute for the tuner to end."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def as_written(function: Callable) -> Callable:
    """`function` for `map`, spared AutoGraph's slow rewriting."""
    return tf.autograph.experimental.do_not_convert(function)
