"""Adds a bias to attention for each copy cue."""

from typing import Any

import keras
import tensorflow as tf

from tfsumm.model.cues import KINDS, RUNS, biases_of
from tfsumm.model.layer import NamedLayer, read

_SCALE = 3.0  # a useful bias is several units, far more than other weights need


class CueBias(NamedLayer):
    """A layer that gives each kind of cue a bias, from the previous word and the style."""

    def build(self, _: Any = None) -> None:
        width = self.options.emb_dim
        self.kernel = self.weight("attention/cues/kernel", width, KINDS, initializer="zeros")
        follow = keras.initializers.Constant([run / _SCALE for run in range(RUNS)] * 2)
        self.bias = self.weight("attention/cues/bias", KINDS, initializer=follow)
        if self.options.style_vector:
            self.style = self.weight("style/cues", KINDS)

    def call(self, cues: tf.Tensor, embedded: tf.Tensor, style: tf.Tensor) -> tf.Tensor:
        """Returns the bias [..., rows, positions] for `cues` of that shape and the previous words
        [..., rows, E].
        """
        biases = self.compute.dense(embedded, read(self.kernel), read(self.bias))
        if self.options.style_vector:
            biases += style * read(self.style)
        return biases_of(cues, _SCALE * biases)
