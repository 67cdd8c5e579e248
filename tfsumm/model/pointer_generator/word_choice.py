"""From a step's readout, gate and attention to the next word's distribution, or its likelihood."""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.model.arithmetic import Arithmetic, wide
from tfsumm.model.distribution import BLOCK, IMPOSSIBLE, ArticleWords, Mixture
from tfsumm.model.pointer_generator.output import weighted_likelihood


class Prediction(NamedTuple):
    """A step's outputs, or with a first axis of steps, a whole pass's."""

    readout: tf.Tensor  # [rows, D]
    gate: tf.Tensor  # [rows]; the logit of p_gen
    attention: tf.Tensor  # [rows, positions]


class Unlisted(NamedTuple):
    """The output weights of an article's words outside the shortlist. With none, both are empty."""

    kernel: tf.Tensor  # [batch, positions, D]
    bias: tf.Tensor  # [batch, 1, positions]


class WordChoice:
    """Over the vocabulary's `kernel` [D, vocabulary] and `bias`."""

    def __init__(
        self, kernel: tf.Tensor, bias: tf.Tensor, shortlist: int, arithmetic: Arithmetic
    ) -> None:
        self._whole, self._size, self._arithmetic = (kernel, bias), bias.shape[0], arithmetic
        self._searched = min(shortlist or self._size, self._size)
        self._shortened = self._searched < self._size
        if self._shortened:
            kernel, bias = kernel[:, : self._searched], bias[: self._searched]
        if padding := -self._searched % BLOCK:
            kernel = tf.pad(kernel, [[0, 0], [0, padding]])
            bias = tf.pad(bias, [[0, padding]], constant_values=IMPOSSIBLE)
        self._kernel, self._bias, self._width = kernel, bias, self._searched + padding

    def unlisted(self, words: ArticleWords) -> Unlisted:
        if not self._shortened:
            nothing = tf.zeros([tf.shape(words.ids)[0], 0, 0])
            return Unlisted(nothing, nothing)
        beyond = words.leads & (words.ids >= self._searched) & (words.ids < self._size)
        columns = tf.where(beyond, words.ids, 0)
        kernel = tf.transpose(tf.gather(self._whole[0], columns, axis=1), [1, 2, 0])
        bias = tf.where(beyond, tf.gather(self._whole[1], columns), IMPOSSIBLE)
        return Unlisted(kernel, bias[:, None, :])

    def mixture(self, prediction: Prediction, words: ArticleWords, unlisted: Unlisted) -> Mixture:
        batch, positions = tf.unstack(tf.shape(words.ids))
        logits = self._arithmetic.dense(prediction.readout, self._kernel, self._bias)
        attention = tf.reshape(prediction.attention, [batch, -1, positions])
        p_gen = tf.reshape(tf.sigmoid(prediction.gate), [batch, -1])
        if not self._shortened:
            probs = tf.reshape(tf.nn.softmax(logits), [batch, -1, self._width])
            beyond = tf.zeros_like(attention)
        else:
            readout = tf.reshape(prediction.readout, [batch, -1, prediction.readout.shape[-1]])
            own = tf.matmul(readout, unlisted.kernel, transpose_b=True) + unlisted.bias
            logits = tf.concat([tf.reshape(logits, [batch, -1, self._width]), own], 2)
            probs = tf.nn.softmax(logits)
            probs, beyond = probs[..., : self._width], probs[..., self._width :]
            probs = tf.ensure_shape(probs, [None, None, self._width])
        return Mixture(p_gen, probs, attention, beyond, words, self._searched)

    def likelihood(
        self, forced: Prediction, article_ids: tf.Tensor, ids: tf.Tensor, weights: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """sum(weights * log p(ids)), and those log-probabilities; all [rows, steps].

        A token of weight 0 is not computed, and its log-probability is given as 0. Each other
        token's probability is taken directly, with no distribution over the article's words.
        """
        tokens = tf.cast(tf.where(weights != 0), tf.int32)  # [tokens, 2]: row, step
        readout, gate, attention = (tf.gather_nd(part, tokens[:, ::-1]) for part in forced)
        targets = tf.gather_nd(ids, tokens)
        hypotheses = tf.shape(ids)[0] // tf.shape(article_ids)[0]
        holds = tf.gather(article_ids, tokens[:, 0] // hypotheses) == wide(targets)[:, None]
        copied = tf.reduce_sum(tf.where(holds, attention, 0.0), axis=1)
        log_copied = tf.math.log_sigmoid(-gate) + tf.math.log(tf.maximum(copied, 1e-20))
        known = targets < self._size
        total, log_probs = weighted_likelihood(
            readout,
            *self._whole,
            tf.where(known, targets, 0),
            tf.where(known, tf.math.log_sigmoid(gate), IMPOSSIBLE),
            tf.where(tf.reduce_any(holds, axis=1), log_copied, IMPOSSIBLE),
            tf.gather_nd(weights, tokens),
            self._arithmetic,
        )
        return total, tf.scatter_nd(tokens, log_probs, tf.shape(ids))
