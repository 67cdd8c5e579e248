"""Chooses the sentences to read from a document that is too long, in graph.

A linear scorer ranks the sentences by place, length, centrality and cue words. The best that fit
are read in their own order. Each function takes one document.
"""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.text.encoding import characters
from tfsumm.text.sentence_splitter import split
from tfsumm.text.stems import words_of
from tfsumm.text.word_splitter import valid_start

TRAITS = 16
CUES = 1024  # words are hashed, so that a scorer holds no text
SCORER_SIZE = TRAITS + CUES
MOST_BYTES = 10_000_000  # a graph cannot refuse a row, so it leaves the rest unread
_OPENING_SENTENCES = 8
_SHORTEST_CONTENT_BYTES = 4


class Sentences(NamedTuple):
    text: tf.Tensor  # [sentences]; joined, they are the document
    traits: tf.Tensor  # [sentences, TRAITS]
    cues: tf.Tensor  # [words]; each word's hash
    owners: tf.Tensor  # [words]; each word's sentence
    shares: tf.Tensor  # [words]; what its cue counts for in that sentence's score


class Excerpt(NamedTuple):
    text: tf.Tensor
    starts: tf.Tensor  # [kept]; where each sentence starts in `text`, in characters
    skipped: tf.Tensor  # [kept]; the document's characters that were left out before it


def sentences(document: tf.Tensor) -> Sentences:
    text = split(valid_start(document, MOST_BYTES))
    count, words = tf.size(text), words_of(text)
    owners, lengths = words.value_rowids(), tf.cast(words.row_lengths(), tf.float32)
    distinct, index, counts = tf.unique_with_counts(words.values)
    sizes = tf.maximum(lengths, 1)

    def mean(by_distinct: tf.Tensor) -> tf.Tensor:
        by_word = tf.gather(tf.cast(by_distinct, tf.float32), index)
        return tf.math.unsorted_segment_sum(by_word, owners, count) / sizes

    # Short words are mostly function words, in any language.
    content = tf.strings.length(distinct) >= _SHORTEST_CONTENT_BYTES
    frequency = tf.where(content, tf.math.log(tf.cast(counts, tf.float32)), 0.0)
    frequency /= tf.reduce_max(tf.concat([frequency, [1.0]], 0))
    first_use = tf.math.unsorted_segment_min(owners, index, tf.size(distinct))
    introduces = tf.cast(tf.gather(first_use, index) == owners, tf.float32)
    introduced = introduces * tf.gather(frequency, index)
    opens_line = tf.concat([[True], tf.strings.regex_full_match(text, r"(?s).*\n\s*")], 0)[:-1]
    line, position = tf.cumsum(tf.cast(opens_line, tf.int32)) - 1, tf.range(count)
    in_line = position - tf.gather(tf.math.unsorted_segment_min(position, line, count), line)
    along = tf.cast(position / tf.maximum(count - 1, 1), tf.float32)
    traits = [
        *(1 / (1 + n) for n in (position, in_line, line)),
        position < _OPENING_SENTENCES,
        along,
        tf.square(along),
        line == tf.reduce_max(line),
        tf.math.log(sizes) / 4,
        lengths < 6,
        lengths > 45,
        mean(frequency),
        mean(tf.square(frequency)),
        mean(content),
        mean(tf.where(first_use < _OPENING_SENTENCES, frequency, 0.0)),
        tf.math.unsorted_segment_sum(introduced, owners, count) / sizes,
        mean(tf.strings.regex_full_match(distinct, r".*\p{N}.*")),
    ]
    cues = tf.gather(tf.strings.to_hash_bucket_fast(distinct, CUES), index)
    stacked = tf.stack([tf.cast(trait, tf.float32) for trait in traits], axis=1)
    return Sentences(text, stacked, cues, owners, tf.gather(tf.math.rsqrt(sizes), owners))


def scored(document: tf.Tensor, scorer: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns a document's sentences, and the score of each. `scorer` is [TRAITS + CUES]."""
    text, traits, cues, owners, shares = sentences(document)
    scores = tf.reduce_sum(traits * scorer[:TRAITS], axis=1)
    by_word = shares * tf.gather(scorer[TRAITS:], cues)
    return text, scores + tf.math.unsorted_segment_sum(by_word, owners, tf.size(text))


def excerpt(document: tf.Tensor, scorer: tf.Tensor, room: tf.Tensor, most: int) -> Excerpt:
    """Selects up to `most` sentences that fill `room` bytes."""
    text, scores = scored(document, scorer)
    best = tf.math.top_k(scores, tf.minimum(most, tf.size(text))).indices
    # The sentence that fills the room is kept if half of it fits. The tokenizer cuts what is over.
    sizes = tf.gather(tf.strings.length(text), best)
    fits = (tf.cumsum(sizes) - sizes // 2 <= room) | (tf.range(tf.size(best)) == 0)
    chosen = tf.scatter_nd(best[:, None], tf.cast(fits, tf.int32), tf.shape(text))
    kept, widths = tf.where(chosen > 0)[:, 0], characters(text)
    starts = tf.cumsum(tf.gather(widths, kept), exclusive=True)
    skipped = tf.gather(tf.cumsum(widths, exclusive=True), kept) - starts
    return Excerpt(tf.strings.reduce_join(tf.gather(text, kept)), starts, skipped)
