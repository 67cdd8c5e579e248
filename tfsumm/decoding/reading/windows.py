"""Tokenizes each article, and lays out the windows that the network reads."""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.model.base.tokenizer import Tokenizer
from tfsumm.text.encoding import Articles, characters, padded
from tfsumm.text.word_splitter import Tokens, bytes_read


class Windows(NamedTuple):
    articles: Articles
    tokens: Tokens
    share: tf.Tensor  # [batch]; of the article's bytes
    prompt_characters: tf.Tensor  # [batch]; those that stand before the article in `tokens.text`

    @property
    def is_empty(self) -> tf.Tensor:
        return self.tokens.words.row_lengths() == 0

    def character_offsets(self) -> list[tf.Tensor]:
        """Returns where each token starts and ends, in the article's characters: [batch,
        positions].
        """
        tokens = self.tokens
        bytes_ = tf.io.decode_raw(tf.strings.reduce_join(tokens.text), tf.uint8)
        begins = tf.cast(tf.cast(bytes_, tf.int32) // 64 != 2, tf.int32)  # not 10xxxxxx
        before = tf.concat([[0], tf.cumsum(begins)], 0)
        origins = tf.cumsum(tf.strings.length(tokens.text), exclusive=True)[:, None]
        first = tf.gather(before, origins) + self.prompt_characters[:, None]
        indices = (origins + padded(part, part.values, 0) for part in (tokens.start, tokens.end))
        return [
            tf.maximum(tf.gather(before, position_tensor) - first, 0) for position_tensor in indices
        ]


def read(
    tokenizer: Tokenizer, article: tf.Tensor, prompt: tf.Tensor, in_windows: tf.Tensor
) -> Windows:
    text, reading = tokenizer.prompted(article, prompt, in_windows)
    articles, tokens = tokenizer.articles(text, reading)
    size, is_long = bytes_read(text, tokens)
    size, whole = tf.maximum(size - reading.prompt_bytes, 0), tf.strings.length(article)
    share = tf.where(is_long, tf.cast(size / tf.maximum(whole, 1), tf.float32), 1.0)
    before = tf.strings.substr(text, 0 * size, reading.prompt_bytes)
    return Windows(articles, tokens, share, characters(before))
