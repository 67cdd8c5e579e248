"""Tokens -> ids, in graph. Each article numbers its own unknown words after the vocabulary."""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.config import ModelOptions
from tfsumm.data import tokenizer
from tfsumm.data.tokenizer import Tokens
from tfsumm.data.vocabulary import PAD, STOP, UNK, Vocabulary

# A token's shape is the index of the first pattern that it matches, or the count if none.
_SHAPES = (r"[^\p{L}\p{N}]*", r".*\p{N}.*", r"\P{Lu}*", r"\p{Lu}\P{Lu}*", r"\P{Ll}*")
PUNCTUATION, CAPITALIZED = 0, 3
SHAPE_COUNT = len(_SHAPES) + 1


class Articles(NamedTuple):
    """A padded batch of articles, as the model reads them."""

    ids: tf.Tensor  # [batch, positions]; an id past the vocabulary is this article's own word
    shapes: tf.Tensor  # [batch, positions]; twice the shape, plus 1 if it opens a sentence
    lengths: tf.Tensor  # [batch], each at least 1


class Summaries(NamedTuple):
    """A padded batch of summaries. Each ends with STOP unless it was truncated."""

    ids: tf.Tensor  # [batch, steps]
    is_word: tf.Tensor  # [batch, steps]; false for punctuation, STOP and padding
    lengths: tf.Tensor  # [batch]


def word_groups(ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For each of `ids` [batch, positions]: its first position in its row, and its count there."""
    batch, width = tf.unstack(tf.shape(ids))
    keys = tf.cast(ids, tf.int64) + tf.range(tf.cast(batch, tf.int64))[:, None] * 2**32
    _, group, counts = tf.unique_with_counts(tf.reshape(keys, [-1]))
    positions = tf.tile(tf.range(width), [batch])
    first = tf.math.unsorted_segment_min(positions, group, tf.size(counts))
    group = tf.reshape(group, [batch, width])
    return tf.gather(first, group), tf.gather(counts, group)


class TextEncoder(tf.Module):
    """Turns raw strings into what the model reads."""

    def __init__(self, vocabulary: Vocabulary, options: ModelOptions) -> None:
        super().__init__()
        self.size = len(vocabulary)
        self._mode, self._copies = options.tokenizer, options.pointer_gen
        self._max_in, self._max_out = options.max_enc_steps, options.max_dec_steps
        entries = tf.lookup.KeyValueTensorInitializer(
            tf.constant(vocabulary.words), tf.range(self.size, dtype=tf.int64)
        )
        self._table = tf.lookup.StaticHashTable(entries, default_value=UNK)

    def articles(self, text: tf.Tensor) -> tuple[Articles, Tokens]:
        """Encodes `text` [batch]. An empty article becomes one PAD."""
        tokens = tokenizer.tokenize(text, self._mode, self._max_in)
        words = tokens.words
        lengths = tf.maximum(words.row_lengths(), 1)
        ids = padded(words, self._lookup(words.values), PAD)
        first, _ = word_groups(padded(words, tf.unique(words.values)[1], -1))
        unknown = ids == UNK
        introduces = unknown & (first == tf.range(tf.shape(ids)[1]))
        number = tf.cumsum(tf.cast(introduces, tf.int32), axis=1) - 1
        ids = tf.where(unknown, self.size + tf.gather(number, first, batch_dims=1), ids)

        distinct, index = tf.unique(tokens.surface.values)
        shape = tf.fill(tf.shape(distinct), len(_SHAPES))
        for value, pattern in reversed(list(enumerate(_SHAPES))):
            shape = tf.where(tf.strings.regex_full_match(distinct, pattern), value, shape)
        shapes = 2 * tf.gather(shape, index) + tf.cast(tokenizer.opens_sentence(words), tf.int32)
        return Articles(ids, padded(words, shapes, 0), lengths), tokens

    def summaries(self, text: tf.Tensor, articles: Articles, article_tokens: Tokens) -> Summaries:
        """Encodes each summary of `text` [batch] with its own article's unknown words."""
        words = tokenizer.tokenize_summaries(text, self._mode, self._max_out).words
        ids = padded(words, self._lookup(words.values), PAD)  # [batch, steps]
        if self._copies:
            source = article_tokens.words
            _, numbered = tf.unique(tf.concat([words.values, source.values], 0))
            ours = padded(words, numbered[: tf.size(words.values)], -1)
            theirs = padded(source, numbered[tf.size(words.values) :], -2)
            same = ours[:, :, None] == theirs[:, None, :]  # [batch, steps, positions]
            copied = tf.reduce_max(tf.where(same, articles.ids[:, None, :], UNK), axis=2)
            ids = tf.where(ids == UNK, copied, ids)
        count = words.row_lengths()
        ids = tf.pad(ids, [[0, 0], [0, 1]], constant_values=PAD)
        ids = tf.where(tf.range(tf.shape(ids)[1]) == count[:, None], STOP, ids)
        is_word = tf.pad(padded(words, tokenizer.is_word(words.values), False), [[0, 0], [0, 1]])
        limit = self._max_out
        return Summaries(ids[:, :limit], is_word[:, :limit], tf.minimum(count + 1, limit))

    def _lookup(self, words: tf.Tensor) -> tf.Tensor:
        return tf.cast(self._table.lookup(words), tf.int32)


def padded(rows: tf.RaggedTensor, values: tf.Tensor, filler: object) -> tf.Tensor:
    """Flat `values` laid out as `rows` are: [batch, longest row], and at least one wide."""
    lengths = rows.row_lengths()
    steps = tf.range(tf.reduce_max(tf.concat([lengths, [1]], 0)))
    index = tf.where(steps < lengths[:, None], rows.row_starts()[:, None] + steps, tf.size(values))
    return tf.gather(tf.concat([values, tf.constant([filler], values.dtype)], 0), index)
