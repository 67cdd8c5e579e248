"""Cuts a document into passages, each of which is summarized by itself. It runs in graph."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfsumm.text import excerpts, speakers
from tfsumm.text.encoding import characters
from tfsumm.text.excerpts import SCORER_SIZE
from tfsumm.text.sentence_splitter import in_parts
from tfsumm.text.tracing import traced
from tfsumm.text.word_splitter import split_by, valid_start

# About 60 words. A small network writes a sentence or two of a passage, however long that is.
USUAL_BYTES = 300
NOTHING = "None."  # the summary of a passage that has nothing to add
PASSAGE_START = "\n---\n"
# The lead ends by saying which fifth of the document follows, as that hints at the heading. These
# are words, because a number would count as one of the document's amounts.
_LEAD_ENDS = [f"\n... {part} ...\n" for part in ("start", "early", "midway", "late", "end")]
# These are shares of a passage's size: the lead, the start that it is chosen from, what is
# repeated of the passage before, and how far a cut moves to be at the start of a turn.
_LEAD, _OPENING, _BEFORE, _TO_A_TURN = 0.4, 3.3, 0.25, 0.3
_NEARLY_BEST = 0.7  # of the best score, which any other sentence of the lead must have
_MANY_WORDS = r"(?:\S+\s+){50}"  # a transcript may have no full stops
_LONGEST_SEGMENT = 500  # characters


class Passages(NamedTuple):
    """One document's passages. Each field is [passages]."""

    text: tf.Tensor  # what the network reads: the document's lead, and then the source
    source: tf.Tensor  # the passage itself, after the turn or the sentence before it
    start: tf.Tensor  # of the source, in the document's characters
    end: tf.Tensor
    share: tf.Tensor  # of the document


@functools.cache
def cutter() -> Callable[..., Passages]:
    """Returns a traced function of one document, its style's scorer, a passage's size in bytes, and
    the most passages to read.
    """
    number = tf.TensorSpec([], tf.int32)
    return traced(_cut, tf.TensorSpec([], tf.string), tf.TensorSpec([SCORER_SIZE]), number, number)


def _cut(document: tf.Tensor, scorer: tf.Tensor, size: tf.Tensor, most: tf.Tensor) -> Passages:
    document = tf.strings.regex_replace(valid_start(document, excerpts.MOST_BYTES), r"\x00", " ")
    sentences, scores = excerpts.scored(document, scorer)
    segments = in_parts(split_by(sentences, _MANY_WORDS, keep=r"\C+")[0].values, _LONGEST_SEGMENT)
    segments = tf.concat([segments, [""]], 0)[: tf.maximum(tf.size(segments), 1)]
    size, sizes = tf.cast(size, tf.float64), tf.cast(tf.strings.length(segments), tf.float64)
    offsets, total = tf.cumsum(sizes, exclusive=True), tf.maximum(tf.reduce_sum(sizes), 1)
    sentence_starts = tf.cast(tf.cumsum(tf.strings.length(sentences), exclusive=True), tf.float64)
    scores = tf.gather(scores, tf.searchsorted(sentence_starts, offsets, side="right") - 1)
    opens_turn, speaker = speakers.of_sentences(segments)

    # The cuts would be evenly spaced, and each moves to the nearest start of a turn or a segment.
    step = total / tf.maximum(tf.round(total / size), 1)
    nearest = tf.cast(tf.round(tf.minimum(offsets, total - 0.51 * step) / step), tf.int32)
    nearest = tf.maximum(nearest, 0)
    cost = tf.abs(offsets - tf.cast(nearest, tf.float64) * step)
    cost += _TO_A_TURN * size * tf.cast(~opens_turn, tf.float64)
    least = tf.math.unsorted_segment_min(cost, nearest, nearest[-1] + 1)
    is_first = (cost == tf.gather(least, nearest)) & (nearest > 0) | (offsets == 0)
    passage = tf.cumsum(tf.cast(is_first, tf.int32)) - 1
    first = tf.cast(tf.where(is_first)[:, 0], tf.int32)
    last = tf.concat([first[1:], [tf.size(segments)]], 0)

    # Of a very long document, only the passages that have the best sentences are read.
    merits = tf.math.unsorted_segment_max(scores, passage, tf.size(first))
    read = tf.math.top_k(merits, tf.minimum(most, tf.size(first))).indices
    read = -tf.math.top_k(-read, tf.size(read)).values
    first, last = tf.gather(first, read), tf.gather(last, read)
    reach = tf.searchsorted(offsets, tf.gather(offsets, first) - _BEFORE * size)
    earliest = tf.maximum(tf.minimum(reach, first - 1), 0)

    def joined(starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
        indices = tf.ragged.range(starts, ends)
        passage_parts = tf.gather(segments, indices.values)
        text = tf.strings.unsorted_segment_join(
            passage_parts, indices.value_rowids(), tf.size(starts)
        )
        return tf.strings.strip(tf.gather(speaker, starts) + text)

    source = joined(earliest, first) + PASSAGE_START + joined(first, last)
    lead = _lead(speaker + segments, scores, sizes, offsets < _OPENING * size, _LEAD * size)
    part = tf.cast(tf.gather(offsets, first) / (total + 1) * len(_LEAD_ENDS), tf.int32)
    text = tf.where(first > 0, lead + tf.gather(_LEAD_ENDS, part), "") + source
    is_blank = tf.strings.regex_full_match(joined(first, last), r"[\s\p{Z}]*")
    indices = tf.concat([[0], tf.cumsum(characters(segments))], 0)
    ends = tf.concat([offsets, [total]], 0)
    share = tf.cast((tf.gather(ends, last) - tf.gather(ends, first)) / total, tf.float32)
    span = (tf.gather(indices, earliest), tf.gather(indices, last))
    return Passages(tf.where(is_blank, "", text), source, *span, share)


def _lead(
    segments: tf.Tensor, scores: tf.Tensor, sizes: tf.Tensor, is_early: tf.Tensor, room: tf.Tensor
) -> tf.Tensor:
    """Returns the best sentences of the document's opening.

    A later passage seldom says who or what it is about.
    """
    count = tf.reduce_sum(tf.cast(is_early, tf.int32))
    best = tf.math.top_k(scores[:count], count).indices
    best_sizes = tf.gather(sizes, best)
    merits = tf.gather(scores, best) - tf.reduce_min(scores[:count])
    fits = (tf.cumsum(best_sizes) - best_sizes / 2 <= room) & (merits >= _NEARLY_BEST * merits[0])
    fits |= tf.range(count) == 0
    is_chosen = tf.gather(fits, tf.math.invert_permutation(best))
    lines = tf.where(is_chosen, tf.strings.strip(segments[:count]) + "\n", "")
    return tf.strings.strip(tf.strings.reduce_join(lines))
