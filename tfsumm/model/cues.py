"""Computes copy cues: what the summary so far says about each article position, by exact word
matches.

A position's cue is the number of summary words just written that also stand just before it (up
to three), and whether its own word has been written. Attention gets a bias for each of the eight
kinds. A small model then copies a phrase whole, and once, without first having to learn to track
its place in the article, and an unknown word is as good a guide as a known one.
"""

from typing import Any

import tensorflow as tf

from tfsumm.model.compute import wide
from tfsumm.model.loops import scan

RUNS = 4  # run lengths 0 to 3
KINDS = 2 * RUNS


def advance(cues: tf.Tensor, written: tf.Tensor, article_ids: tf.Tensor) -> tf.Tensor:
    """Updates `cues` [rows, positions], which are whole numbers held as floats, for the words
    `written` [rows].
    """
    same = tf.reshape(wide(written), [tf.shape(article_ids)[0], -1, 1]) == article_ids[:, None, :]
    same = tf.cast(tf.reshape(same, tf.shape(cues)), tf.float32)
    used = tf.cast(cues >= RUNS, tf.float32)
    run = same * tf.minimum(cues - RUNS * used + 1, RUNS - 1)
    return tf.pad(run[:, :-1], [[0, 0], [1, 0]]) + RUNS * tf.maximum(used, same)


def advance_all(cues: tf.Tensor, written: tf.Tensor, article_ids: tf.Tensor) -> tf.Tensor:
    """Returns the cues after each of `written` [steps, rows]: [steps, rows, positions]."""

    def step(t: tf.Tensor, cues: tf.Tensor) -> Any:
        cues = advance(cues, written[t], article_ids)
        return cues, [cues]

    return scan(step, cues, tf.shape(written)[0], [[None, None]])[1][0]


def biases_of(cues: tf.Tensor, by_kind: tf.Tensor) -> tf.Tensor:
    """Looks up each of `cues` [..., positions] in `by_kind` [..., KINDS]."""
    first = tf.range(0, tf.size(by_kind), KINDS)
    indices = wide(tf.reshape(first, tf.shape(cues[..., :1]))) + wide(cues)
    return tf.gather(tf.reshape(by_kind, [-1]), indices)
