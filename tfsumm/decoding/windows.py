"""The first stage: what the network reads of each article."""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.model.seam.codec import Codec
from tfsumm.text.encoding import Articles, padded
from tfsumm.text.tokenizer import Tokens, bytes_read


class Windows(NamedTuple):
    articles: Articles
    tokens: Tokens
    share: tf.Tensor  # [batch]; of the article's bytes

    @property
    def is_empty(self) -> tf.Tensor:
        """[batch]"""
        return self.tokens.words.row_lengths() == 0

    def character_offsets(self) -> list[tf.Tensor]:
        """Where each token starts and ends, in characters and not bytes: [batch, positions]."""
        tokens = self.tokens
        bytes_ = tf.io.decode_raw(tf.strings.reduce_join(tokens.text), tf.uint8)
        begins = tf.cast(tf.cast(bytes_, tf.int32) // 64 != 2, tf.int32)  # not 10xxxxxx
        before = tf.concat([[0], tf.cumsum(begins)], 0)
        origins = tf.cumsum(tf.strings.length(tokens.text), exclusive=True)[:, None]
        return [
            tf.gather(before, origins + padded(part, part.values, 0)) - tf.gather(before, origins)
            for part in (tokens.start, tokens.end)
        ]


def read(codec: Codec, text: tf.Tensor) -> Windows:
    articles, tokens = codec.articles(text)
    size, is_long = bytes_read(text, tokens)
    share = tf.cast(size / tf.maximum(tf.strings.length(text), 1), tf.float32)
    return Windows(articles, tokens, tf.where(is_long, share, 1.0))
