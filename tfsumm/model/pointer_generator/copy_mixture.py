"""Implements the pointer-generator's mixture of generating and copying (See, Liu and
Manning 2017).
"""

from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import ops

from tfsumm.model.compute import ComputeOptions, wide
from tfsumm.model.distribution import IMPOSSIBLE, ArticleWords, Mixture
from tfsumm.model.pointer_generator.fused.likelihood import weighted_likelihood
from tfsumm.model.pointer_generator.vocabulary_softmax import Unlisted, VocabularySoftmax


class Prediction(NamedTuple):
    """A step's outputs, or with a first axis of steps, a whole pass's."""

    readout: tf.Tensor  # [rows, D]
    gate: tf.Tensor  # [rows]; the logit of p_gen
    attention: tf.Tensor  # [rows, positions]


@keras.saving.register_keras_serializable("tfsumm")
class CopyMixture(keras.layers.Layer):
    """Mixes the vocabulary's distribution with attention over the article's words.

    p(w) = p_gen p_vocab(w) + (1 - p_gen) (attention summed where w stands)  (equation 9)

    `call` builds that whole distribution. The pointer-generator never needs all of it, so it
    searches through `next_token`, and trains through `likelihood`.

    Args:
      extra_ids: How many ids past the vocabulary an article may have, for its unknown words.
      unknown_id: The id that any higher one counts as.

    Call arguments:
      probabilities: [batch, vocabulary], p_vocab.
      attention: [batch, positions].
      article_ids: [batch, positions].
      p_gen: [batch, 1].

    Returns:
      The distribution, [batch, vocabulary + extra_ids].
    """

    def __init__(self, extra_ids: int = 0, unknown_id: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.extra_ids, self.unknown_id = extra_ids, unknown_id

    def call(self, probabilities: Any, attention: Any, article_ids: Any, p_gen: Any) -> Any:
        batch, size = ops.shape(attention)[0], probabilities.shape[1] + self.extra_ids
        ids = ops.cast(ops.where(article_ids < size, article_ids, self.unknown_id), "int32")
        slots = ops.reshape(ids + size * ops.arange(batch, dtype="int32")[:, None], [-1])
        copied = ops.segment_sum(ops.reshape(attention, [-1]), slots, batch * size)
        generated = ops.pad(probabilities, [[0, 0], [0, self.extra_ids]])
        return p_gen * generated + (1 - p_gen) * ops.reshape(copied, [-1, size])

    def next_token(
        self, step: Prediction, softmax: VocabularySoftmax, words: ArticleWords, unlisted: Unlisted
    ) -> Mixture:
        """Returns one step's distribution, with its two parts kept apart."""
        batch, positions = tf.unstack(tf.shape(words.ids))
        attention = tf.reshape(step.attention, [batch, -1, positions])
        p_gen = tf.reshape(tf.sigmoid(step.gate), [batch, -1])
        probs, beyond = softmax(step.readout, unlisted)
        beyond = tf.zeros_like(attention) if beyond is None else beyond
        return Mixture(p_gen, probs, attention, beyond, words, softmax.searched)

    def likelihood(
        self,
        steps: Prediction,
        softmax: VocabularySoftmax,
        article_ids: tf.Tensor,
        ids: tf.Tensor,
        weights: tf.Tensor,
        compute: ComputeOptions,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns sum(weights * log p(ids)), and those log-probabilities. All are [rows, steps].

        A token of weight 0 is not computed, and its log-probability is given as 0.
        """
        tokens = tf.cast(tf.where(weights != 0), tf.int32)  # [tokens, 2]: row, step
        readout, gate, attention = (tf.gather_nd(part, tokens[:, ::-1]) for part in steps)
        targets = tf.gather_nd(ids, tokens)
        hypotheses = tf.shape(ids)[0] // tf.shape(article_ids)[0]
        holds = tf.gather(article_ids, tokens[:, 0] // hypotheses) == wide(targets)[:, None]
        copied = tf.reduce_sum(tf.where(holds, attention, 0.0), axis=1)
        log_copied = tf.math.log_sigmoid(-gate) + tf.math.log(tf.maximum(copied, 1e-20))
        in_vocabulary = targets < softmax.layer[1].shape[0]
        total, log_probs = weighted_likelihood(
            readout,
            *softmax.layer,
            tf.where(in_vocabulary, targets, 0),
            tf.where(in_vocabulary, tf.math.log_sigmoid(gate), IMPOSSIBLE),
            tf.where(tf.reduce_any(holds, axis=1), log_copied, IMPOSSIBLE),
            tf.gather_nd(weights, tokens),
            compute,
        )
        return total, tf.scatter_nd(tokens, log_probs, tf.shape(ids))

    def compute_output_shape(self, probabilities_shape: Any) -> tuple[Any, ...]:
        return probabilities_shape[0], probabilities_shape[1] + self.extra_ids

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"extra_ids": self.extra_ids, "unknown_id": self.unknown_id}
