"""Defines the embedding that the encoder and the decoder share."""

from typing import Any

import keras
import tensorflow as tf

from tfsumm.model.layer import NamedLayer, read
from tfsumm.text.encoding import SHAPE_COUNT, Articles, word_groups
from tfsumm.text.vocabulary import UNK

_POSITION_BUCKETS, _COUNTS = 24, 6


class Embedding(NamedLayer):
    """Ids [...] -> [..., E]. An id past the vocabulary is read as UNK."""

    def build(self, _: Any = None) -> None:
        width = self.options.emb_dim
        start = keras.initializers.RandomNormal(stddev=0.1)
        words = self.options.vocab_size
        self.table = self.weight("embedding/words", words, width, initializer=start)
        if self.options.word_features:
            # Zero, so that a feature which training never saw changes nothing.
            rows = 2 * SHAPE_COUNT + _POSITION_BUCKETS + 2 * _COUNTS
            self.feature_table = self.weight("embedding/features", rows, width, initializer="zeros")
        if self.options.style_vector:
            self.style = self.weight("style/article", width)

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(read(self.table), tf.where(ids < self.options.vocab_size, ids, UNK))

    def features(self, articles: Articles) -> tf.Tensor:
        """Embeds each token's case, position and count in its article, as [batch, positions, E].

        These describe a word that the vocabulary lacks as well as one that it has (after
        Nallapati et al. 2016).
        """
        positions = tf.range(tf.shape(articles.ids)[1])
        first, count = word_groups(articles.ids)
        bucket = tf.cast(5 * tf.math.log1p(tf.cast(positions, tf.float32) / 4), tf.int32)
        repeats = 2 * (tf.minimum(count, _COUNTS) - 1) + tf.cast(first == positions, tf.int32)
        table = read(self.feature_table)
        shapes, position_rows, counts = tf.split(
            table, [2 * SHAPE_COUNT, _POSITION_BUCKETS, 2 * _COUNTS]
        )
        by_position = tf.gather(position_rows, tf.minimum(bucket, _POSITION_BUCKETS - 1))
        return tf.gather(shapes, articles.tags) + tf.gather(counts, repeats) + by_position
