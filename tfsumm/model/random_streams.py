"""Provides random numbers that depend on the step and the global row, and not on how a batch is
sharded.
"""

import zlib
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfsumm.text.vocabulary import STOP, UNK


@dataclass(frozen=True)
class RandomStreams:
    seed: tf.Tensor  # [2]
    rows: tf.Tensor  # [batch]; places in the global batch
    global_batch: int
    longest: int  # no summary or window is longer, however a shard is padded
    dropout: float = 0.0
    word_dropout: float = 0.0

    def uniform(self, purpose: str, *shape: Any) -> tf.Tensor:
        """Returns [batch, *shape] numbers in [0, 1), which are the same for the same `purpose`."""
        seed = self.seed + tf.constant([zlib.crc32(purpose.encode()) << 31, 0], tf.int64)
        return tf.gather(tf.random.stateless_uniform([self.global_batch, *shape], seed), self.rows)

    def drop(self, purpose: str, values: tf.Tensor, batch_axis: int = 0) -> tf.Tensor:
        """Drops the same features at every step of a row (Gal and Ghahramani 2016)."""
        if not self.dropout:
            return values
        keep = self.uniform(purpose, values.shape[-1]) >= self.dropout
        shape = [1] * values.shape.rank
        shape[batch_axis], shape[-1] = -1, values.shape[-1]
        return values * tf.reshape(tf.cast(keep, tf.float32) / (1 - self.dropout), shape)

    def drop_words(self, purpose: str, ids: tf.Tensor) -> tf.Tensor:
        """Turns some of `ids` [batch, steps] into UNK, which teaches copying unseen words."""
        if not self.word_dropout:
            return ids
        indices = tf.range(tf.shape(ids)[1]) % self.longest
        dropped = (
            tf.gather(self.uniform(purpose, self.longest), indices, axis=1) < self.word_dropout
        )
        return tf.where(dropped & (ids > STOP), UNK, ids)
