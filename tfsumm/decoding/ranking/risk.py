"""How likely a summary is to be among its style's worst fifth, from signs that search leaves."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfsumm.decoding.search.beam import Hypotheses
from tfsumm.text.encoding import Articles

# Each sign's weight when standardized, its mean and its spread, from validation rows of
# headlines and of titles.
_SIGNS = {
    "score": (-0.22, -0.55, 0.2),
    "log_probability": (-0.18, -7.0, 3.5),
    "novel": (-0.06, 0.06, 0.08),  # the share of its tokens that the article lacks
    "attended_place": (0.08, 3.0, 0.7),
    "first_place": (0.13, 2.8, 0.6),  # where the article first has its tokens
    "recurrence": (0.0, 0.65, 0.25),
    "covered": (-0.16, 0.18, 0.1),  # the share of the article's tokens that it has
    "log_article": (-0.1, 5.0, 0.5),
}
_PRIOR, _MEANS, _SPREADS = np.array(list(_SIGNS.values())).T
_PRIOR_ROWS = 150  # what the usual weights count for, against a style's validation rows
_FEWEST_ROWS = 20
_ABSENT_PLACE = 100.0
_WORST_SHARE, _SLOPE = 0.2, 1.7  # about the logistic curve of a normal one
_FLAW = 1.0  # what an unsupported name or a cut adds to the log-odds; ROUGE hardly sees either


def signs(found: Hypotheses, articles: Articles) -> tf.Tensor:
    """[batch, beam, signs], in the order of `_SIGNS`."""
    real = tf.sequence_mask(found.lengths, tf.shape(found.ids)[2], tf.float32)
    length = tf.maximum(tf.reduce_sum(real, axis=2), 1)

    def mean(by_step: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(real * tf.cast(by_step, tf.float32), axis=2) / length

    holds = found.ids[..., None] == articles.ids[:, None, None]  # [batch, beam, steps, positions]
    holds = tf.cast(holds, tf.float32) * real[..., None]
    counts, read = tf.reduce_sum(holds, axis=3), tf.cast(articles.lengths, tf.float32)[:, None]
    first = tf.where(counts > 0, tf.cast(tf.argmax(holds, axis=3), tf.float32), _ABSENT_PLACE)
    score = tf.maximum(found.scores, -20.0)
    by_name = {
        "score": score,
        "log_probability": score * length,
        "novel": mean(counts == 0),
        "attended_place": mean(tf.math.log1p(tf.cast(found.peaks, tf.float32))),
        "first_place": mean(tf.math.log1p(first)),
        "recurrence": mean(tf.math.log(tf.clip_by_value(counts, 1, 4))),
        "covered": tf.reduce_sum(tf.reduce_max(holds, axis=2), axis=2) / read,
        "log_article": tf.math.log(read) + tf.zeros_like(length),
    }
    return tf.stack([by_name[name] for name in _SIGNS], axis=2)


def risk(signs: tf.Tensor, flawed: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """[batch, hypotheses], from `weights` [batch, signs + 1], whose last is the bias."""
    odds = tf.reduce_sum(signs * weights[:, None, :-1], axis=2) + weights[:, -1:]
    return tf.sigmoid(odds + _FLAW * tf.cast(flawed, tf.float32))


def usual_weights() -> tuple[float, ...]:
    return _raw(_PRIOR, _MEANS, _SPREADS)


def fit(signs: Sequence[Sequence[float]], rouge: np.ndarray) -> tuple[float, ...]:
    """Ridge regression on each summary's rank, drawn towards the usual weights."""
    if len(rouge) < _FEWEST_ROWS or rouge.min() == rouge.max():
        return ()
    values = np.array(signs)
    means, spreads = values.mean(axis=0), np.maximum(values.std(axis=0), _SPREADS / 4)
    values = (values - means) / spreads
    better = (rouge[:, None] < rouge).mean(axis=1) + (rouge[:, None] == rouge).mean(axis=1) / 2
    badness = (better - better.mean()) / better.std()
    squares = values.T @ values + _PRIOR_ROWS * np.eye(len(_SIGNS))
    weights = np.linalg.solve(squares, values.T @ badness + _PRIOR_ROWS * _PRIOR)
    return _raw(weights, means, spreads)


def _raw(standardized: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> tuple[float, ...]:
    weights = _SLOPE * standardized / spreads
    bias = np.log(_WORST_SHARE / (1 - _WORST_SHARE)) - weights @ means
    return tuple(np.round([*weights, bias], 5).tolist())
