"""Estimates from signs that search leaves how likely a summary is to be among its style's worst
fifth.
"""

import tensorflow as tf

from tfsumm.decoding.calibration import SIGNS
from tfsumm.decoding.search.hypotheses import Hypotheses
from tfsumm.text.encoding import Articles

_ABSENT_POSITION = 100.0
_FLAW = 1.0  # what an unsupported name or a cut adds to the log-odds; ROUGE hardly sees either


def signs(hypotheses: Hypotheses, articles: Articles) -> tf.Tensor:
    """Returns each hypothesis's signs of risk, [batch, beam, signs], in the order of `SIGNS`."""
    mask = tf.sequence_mask(hypotheses.lengths, tf.shape(hypotheses.ids)[2], tf.float32)
    length = tf.maximum(tf.reduce_sum(mask, axis=2), 1)

    def mean(by_step: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(mask * tf.cast(by_step, tf.float32), axis=2) / length

    holds = (
        hypotheses.ids[..., None] == articles.ids[:, None, None]
    )  # [batch, beam, steps, positions]
    holds = tf.cast(holds, tf.float32) * mask[..., None]
    counts, read = tf.reduce_sum(holds, axis=3), tf.cast(articles.lengths, tf.float32)[:, None]
    first = tf.where(counts > 0, tf.cast(tf.argmax(holds, axis=3), tf.float32), _ABSENT_POSITION)
    score = tf.maximum(hypotheses.scores, -20.0)
    by_name = {
        "score": score,
        "log_probability": score * length,
        "novel": mean(counts == 0),
        "attended_place": mean(tf.math.log1p(tf.cast(hypotheses.peaks, tf.float32))),
        "first_place": mean(tf.math.log1p(first)),
        "recurrence": mean(tf.math.log(tf.clip_by_value(counts, 1, 4))),
        "covered": tf.reduce_sum(tf.reduce_max(holds, axis=2), axis=2) / read,
        "log_article": tf.math.log(read) + tf.zeros_like(length),
    }
    return tf.stack([by_name[name] for name in SIGNS], axis=2)


def risk(signs: tf.Tensor, flawed: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Returns the risk, [batch, hypotheses].

    The last of `weights` [batch, signs + 1] is the bias.
    """
    odds = tf.reduce_sum(signs * weights[:, None, :-1], axis=2) + weights[:, -1:]
    return tf.sigmoid(odds + _FLAW * tf.cast(flawed, tf.float32))
