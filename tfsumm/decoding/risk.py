"""How likely a summary is to be among its style's worst fifth, from signs that search leaves."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfsumm.decoding.beam import Hypotheses
from tfsumm.text.encoding import Articles

# For each sign: its weight when standardized, and its usual mean and spread.
_SIGNS = {
    "score": (-0.5, -0.7, 0.25),
    "agreement": (-0.2, 0.85, 0.1),
    "log_length": (0.0, 2.7, 0.3),
    "novel": (0.2, 0.1, 0.1),
    "lateness": (0.1, 3.0, 1.0),
    "recurrence": (-0.1, 0.6, 0.3),
    "log_article": (0.1, 5.0, 0.5),
}
_PRIOR, _MEANS, _SPREADS = np.array(list(_SIGNS.values())).T
_PRIOR_ROWS = 100  # what the usual weights count for, against a style's validation rows
_FEWEST_ROWS = 20
_WORST_SHARE, _SLOPE = 0.2, 1.7  # about the logistic curve of a normal one
_FLAW = 1.0  # what an unsupported name or a cut adds to the log-odds; ROUGE hardly sees either


def signs(found: Hypotheses, articles: Articles) -> tf.Tensor:
    """[batch, beam, signs], in the order of `_SIGNS`."""
    real = tf.sequence_mask(found.lengths, tf.shape(found.ids)[2], tf.float32)
    length = tf.maximum(tf.reduce_sum(real, axis=2), 1)

    def mean(by_step: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(real * tf.cast(by_step, tf.float32), axis=2) / length

    # [batch, beam, steps, beam]: whether each hypothesis has this id too.
    shared = tf.reduce_any(found.ids[..., None, None] == found.ids[:, None, None], axis=4)
    holds = found.ids[..., None] == articles.ids[:, None, None]
    counts = tf.reduce_sum(tf.cast(holds, tf.float32), axis=3)
    by_name = {
        "score": tf.maximum(found.scores, -20.0),
        "agreement": mean(tf.reduce_mean(tf.cast(shared, tf.float32), axis=3)),
        "log_length": tf.math.log(length),
        "novel": mean(counts == 0),
        "lateness": mean(tf.math.log1p(tf.cast(found.peaks, tf.float32))),
        "recurrence": mean(tf.math.log(tf.clip_by_value(counts, 1, 4))),
        "log_article": tf.math.log(tf.cast(articles.lengths, tf.float32))[:, None] + 0 * length,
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
