"""Traces a function once."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def traced(function: Callable, *tensor_specs: Any) -> Callable:
    """Traces `function` to a concrete function.

    A `tf.function` would be traced again for the export.
    """
    with tf.init_scope():
        return tf.function(function, autograph=False).get_concrete_function(*tensor_specs)
