"""Configures long-lived tf.data pipelines."""

from collections.abc import Callable

import tensorflow as tf


def without_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Turns the autotuner off.

    It has nothing to tune here, and an iterator can wait a minute for it to end.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def as_written(function: Callable) -> Callable:
    """Wraps `function` for `Dataset.map`, so that AutoGraph does not spend time rewriting it."""
    return tf.autograph.experimental.do_not_convert(function)
