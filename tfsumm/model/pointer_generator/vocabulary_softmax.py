"""Computes the vocabulary's distribution at one step of search, over every word or over a
shortlist.
"""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.model.compute import ComputeOptions
from tfsumm.model.distribution import BLOCK, IMPOSSIBLE, ArticleWords


class Unlisted(NamedTuple):
    """The output weights of an article's words outside the shortlist. With none, both are empty."""

    kernel: tf.Tensor  # [batch, positions, D]
    bias: tf.Tensor  # [batch, 1, positions]


class VocabularySoftmax:
    """Applies the output layer's `kernel` [D, vocabulary] and `bias`, and then a softmax."""

    def __init__(
        self, kernel: tf.Tensor, bias: tf.Tensor, shortlist: int, compute: ComputeOptions
    ) -> None:
        self.layer, self._size, self._compute = (kernel, bias), bias.shape[0], compute
        self.searched = min(shortlist or self._size, self._size)
        self._shortened = self.searched < self._size
        if self._shortened:
            kernel, bias = kernel[:, : self.searched], bias[: self.searched]
        if padding := -self.searched % BLOCK:
            kernel = tf.pad(kernel, [[0, 0], [0, padding]])
            bias = tf.pad(bias, [[0, padding]], constant_values=IMPOSSIBLE)
        self._kernel, self._bias, self._width = kernel, bias, self.searched + padding

    def unlisted(self, words: ArticleWords) -> Unlisted:
        if not self._shortened:
            nothing = tf.zeros([tf.shape(words.ids)[0], 0, 0])
            return Unlisted(nothing, nothing)
        beyond = words.leads & (words.ids >= self.searched) & (words.ids < self._size)
        columns = tf.where(beyond, words.ids, 0)
        kernel = tf.transpose(tf.gather(self.layer[0], columns, axis=1), [1, 2, 0])
        bias = tf.where(beyond, tf.gather(self.layer[1], columns), IMPOSSIBLE)
        return Unlisted(kernel, bias[:, None, :])

    def __call__(
        self, readout: tf.Tensor, unlisted: Unlisted
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Turns `readout` [rows, D] into probabilities [batch, hypotheses, searched words].

        With a shortlist, it also returns those of the `unlisted` words at each article position.
        """
        batch = tf.shape(unlisted.bias)[0]
        logits = self._compute.dense(readout, self._kernel, self._bias)
        if not self._shortened:
            return tf.reshape(tf.nn.softmax(logits), [batch, -1, self._width]), None
        readout = tf.reshape(readout, [batch, -1, readout.shape[-1]])
        beyond = tf.matmul(readout, unlisted.kernel, transpose_b=True) + unlisted.bias
        probs = tf.nn.softmax(tf.concat([tf.reshape(logits, [batch, -1, self._width]), beyond], 2))
        listed = tf.ensure_shape(probs[..., : self._width], [None, None, self._width])
        return listed, probs[..., self._width :]
