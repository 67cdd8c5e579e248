"""Copy cues: what the summary so far says about each article position, by exact word matches.

A position's cue is the number of summary words just written that also stand just before it (up
to three), and whether its own word has been written. Attention gets a bias for each of the eight
kinds. A small model then copies a phrase whole, and once, without first having to learn to track
its place in the article, and an unknown word is as good a guide as a known one.
"""

from typing import Any

import keras
import tensorflow as tf

from tfsumm.model import lstm
from tfsumm.model.layer import Part, read

_RUNS = 4  # run lengths 0 to 3
_SCALE = 3.0  # a useful bias is several units, far more than other weights need


def advance(cues: tf.Tensor, written: tf.Tensor, article_ids: tf.Tensor) -> tf.Tensor:
    """`cues` [rows, positions], whole numbers held as floats, after the words `written` [rows]."""
    same = tf.reshape(written, [tf.shape(article_ids)[0], -1, 1]) == article_ids[:, None, :]
    same = tf.cast(tf.reshape(same, tf.shape(cues)), tf.float32)
    used = tf.cast(cues >= _RUNS, tf.float32)
    run = same * tf.minimum(cues - _RUNS * used + 1, _RUNS - 1)
    return tf.pad(run[:, :-1], [[0, 0], [1, 0]]) + _RUNS * tf.maximum(used, same)


def advance_all(cues: tf.Tensor, written: tf.Tensor, article_ids: tf.Tensor) -> tf.Tensor:
    """The cues after each of `written` [steps, rows]: [steps, rows, positions]."""

    def step(t: tf.Tensor, cues: tf.Tensor) -> Any:
        cues = advance(cues, written[t], article_ids)
        return cues, [cues]

    return lstm.scan(step, cues, tf.shape(written)[0], [[None, None]])[1][0]


class CueBias(Part):
    """The bias of each kind of cue depends on the previous word and the style."""

    def build(self, _: Any = None) -> None:
        kinds = 2 * _RUNS
        self.kernel = self.weight(
            "attention/cues/kernel", self.options.emb_dim, kinds, initializer="zeros"
        )
        follow = keras.initializers.Constant([run / _SCALE for run in range(_RUNS)] * 2)
        self.bias = self.weight("attention/cues/bias", kinds, initializer=follow)
        if self.options.style_vector:
            self.style = self.weight("style/cues", kinds)

    def call(self, cues: tf.Tensor, embedded: tf.Tensor, style: tf.Tensor) -> tf.Tensor:
        """`cues` [..., rows, positions] and previous words [..., rows, E] -> each cue's bias."""
        biases = self.compute.dense(embedded, read(self.kernel), read(self.bias))
        if self.options.style_vector:
            biases += style * read(self.style)
        first = tf.range(0, tf.size(biases), 2 * _RUNS)
        places = tf.reshape(first, tf.shape(cues[..., :1])) + tf.cast(cues, tf.int32)
        return tf.gather(tf.reshape(_SCALE * biases, [-1]), places)
