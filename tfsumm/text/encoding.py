"""Turns tokens into ids, in graph.

Each article numbers its own unknown words after the vocabulary.
"""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.text import word_splitter
from tfsumm.text.vocabulary import PAD, STOP, UNK
from tfsumm.text.word_splitter import Tokens

# A token's shape is the index of the first pattern that it matches, or the count if none.
_SHAPES = (r"[^\p{L}\p{N}]*", r".*\p{N}.*", r"\P{Lu}*", r"\p{Lu}\P{Lu}*", r"\P{Ll}*")
PUNCTUATION, CAPITALIZED = 0, 3
SHAPE_COUNT = len(_SHAPES) + 1


class Articles(NamedTuple):
    """A padded batch of articles, as the model reads them."""

    ids: tf.Tensor  # [batch, positions]; an id past the vocabulary is this article's own word
    tags: tf.Tensor  # [batch, positions]; `kinds` and `opens` in one number, as they are stored
    lengths: tf.Tensor  # [batch], each at least 1

    @property
    def kinds(self) -> tf.Tensor:
        """Returns each token's kind, from 0 to 7, as [batch, positions].

        Each tokenizer defines its own kinds.
        """
        return self.tags // 2

    @property
    def opens(self) -> tf.Tensor:
        """Returns whether each token opens a sentence or a line, [batch, positions]."""
        return self.tags % 2 == 1


class Reading(NamedTuple):
    """How a tokenizer reads each text. Both are [batch]."""

    prompt_bytes: tf.Tensor  # how much of its start is a prompt
    in_windows: tf.Tensor  # whether it goes on past one window


def tags_of(kinds: tf.Tensor, opens: tf.Tensor) -> tf.Tensor:
    return 2 * kinds + tf.cast(opens, tf.int32)


class Summaries(NamedTuple):
    """A padded batch of summaries. Each ends with STOP unless it was truncated."""

    ids: tf.Tensor  # [batch, steps]
    is_word: tf.Tensor  # [batch, steps]; false for punctuation, STOP and padding
    lengths: tf.Tensor  # [batch]


def word_groups(ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns, for each of `ids` [batch, positions], its first position in its row and its count
    there.
    """
    batch, width = tf.unstack(tf.shape(ids))
    keys = tf.cast(ids, tf.int64) + tf.range(tf.cast(batch, tf.int64))[:, None] * 2**32
    _, group, counts = tf.unique_with_counts(tf.reshape(keys, [-1]))
    positions = tf.tile(tf.range(width), [batch])
    first = tf.math.unsorted_segment_min(positions, group, tf.size(counts))
    group = tf.reshape(group, [batch, width])
    return tf.gather(first, group), tf.gather(counts, group)


def with_own_ids(ids: tf.Tensor, words: tf.RaggedTensor, size: int) -> tf.Tensor:
    """Returns `ids` [batch, positions], with each article's unknown `words` numbered
    from `size`.
    """
    first, _ = word_groups(padded(words, tf.unique(words.values)[1], -1))
    unknown = ids == UNK
    introduces = unknown & (first == tf.range(tf.shape(ids)[1]))
    number = tf.cumsum(tf.cast(introduces, tf.int32), axis=1) - 1
    return tf.where(unknown, size + tf.gather(number, first, batch_dims=1), ids)


def same_words(ours: tf.RaggedTensor, theirs: tf.RaggedTensor) -> tf.Tensor:
    """Compares every pair of strings, giving [batch, our positions, their positions]."""
    _, numbered = tf.unique(tf.concat([ours.values, theirs.values], 0))
    left = padded(ours, numbered[: tf.size(ours.values)], -1)
    right = padded(theirs, numbered[tf.size(ours.values) :], -2)
    return left[:, :, None] == right[:, None, :]


def with_copied_ids(
    ids: tf.Tensor, words: tf.RaggedTensor, articles: Articles, article_words: tf.RaggedTensor
) -> tf.Tensor:
    """Returns a summary's `ids` [batch, steps], with its article's own id for each unknown word it
    has.
    """
    same = same_words(words, article_words)
    copied = tf.reduce_max(tf.where(same, articles.ids[:, None, :], UNK), axis=2)
    return tf.where(ids == UNK, copied, ids)


def ended(ids: tf.Tensor, words: tf.RaggedTensor, limit: int) -> Summaries:
    """Ends each row of `ids` [batch, steps] with STOP, if that fits in `limit`."""
    count = words.row_lengths()
    ids = tf.pad(ids, [[0, 0], [0, 1]], constant_values=PAD)
    ids = tf.where(tf.range(tf.shape(ids)[1]) == count[:, None], STOP, ids)
    is_word = tf.pad(padded(words, word_splitter.is_word(words.values), False), [[0, 0], [0, 1]])
    return Summaries(ids[:, :limit], is_word[:, :limit], tf.minimum(count + 1, limit))


def word_tags(tokens: Tokens) -> tf.Tensor:
    """Returns the tags of words, whose kind is their shape, as [batch, positions]."""
    distinct, index = tf.unique(tokens.surface.values)
    shape = tf.fill(tf.shape(distinct), len(_SHAPES))
    for value, pattern in reversed(list(enumerate(_SHAPES))):
        shape = tf.where(tf.strings.regex_full_match(distinct, pattern), value, shape)
    opens = word_splitter.opens_sentence(tokens.words)
    return padded(tokens.words, tags_of(tf.gather(shape, index), opens), 0)


def padded(rows: tf.RaggedTensor, values: tf.Tensor, filler: object) -> tf.Tensor:
    """Lays flat `values` out as `rows` are, giving [batch, longest row], at least one wide."""
    lengths = rows.row_lengths()
    steps = tf.range(tf.reduce_max(tf.concat([lengths, [1]], 0)))
    index = tf.where(steps < lengths[:, None], rows.row_starts()[:, None] + steps, tf.size(values))
    return tf.gather(tf.concat([values, tf.constant([filler], values.dtype)], 0), index)


def previous(marks: tf.Tensor) -> tf.Tensor:
    """Shifts `marks` one step later along the last axis."""
    return tf.concat([tf.zeros_like(marks[..., :1]), marks[..., :-1]], axis=-1)


def following(marks: tf.Tensor) -> tf.Tensor:
    """Shifts `marks` one step earlier along the last axis."""
    return tf.concat([marks[..., 1:], tf.zeros_like(marks[..., :1])], axis=-1)


def characters(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.length(text, unit="UTF8_CHAR")


def has_lower_case(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_full_match(text, r"(?s).*\p{Ll}.*")


def by_id(listed: tf.Tensor, by_position: tf.Tensor, articles: Articles) -> tf.Tensor:
    """Returns each id's greatest value in `listed` [size] and `by_position`, as [batch, size +
    positions].
    """
    batch, positions = tf.unstack(tf.shape(articles.ids))
    table = tf.pad(listed, [[0, positions]])
    slots = articles.ids + tf.size(table) * tf.range(batch)[:, None]
    slot_values = tf.math.unsorted_segment_max(by_position, slots, batch * tf.size(table))
    return tf.maximum(table, tf.reshape(slot_values, [batch, -1]))
