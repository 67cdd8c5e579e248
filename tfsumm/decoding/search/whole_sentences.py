"""Drops the sentences of a summary that search, and not the model, has spoiled.

It runs in graph.
"""

import tensorflow as tf

from tfsumm.decoding.search.hypotheses import Hypotheses
from tfsumm.model.base.tokenizer import Tokenizer
from tfsumm.model.compute import wide
from tfsumm.text.encoding import Articles, following, previous
from tfsumm.text.vocabulary import PAD, STOP

_PRIME = 2**31 - 1
_MOST_STRETCHES = 2**20
_STUTTER_WORDS = 5  # two doublings as near as this are a loop
# Within a word, so many tokens that are each the same as the sixth before are a loop. That covers
# loops of one token, two and three.
_LOOP_PERIOD, _LOOP_TOKENS = 6, 24


def only_whole(tokenizer: Tokenizer, hypotheses: Hypotheses, articles: Articles) -> Hypotheses:
    """Drops each sentence that was cut off, was diverted out of a loop, or is a second copy.

    The first says half of something, and the second repeats another sentence with a word changed. A
    summary that has no other sentence stays as it is. Tensors here are [batch, beam, steps].
    """
    hypotheses, steps = (
        _before_any_stutter(tokenizer, hypotheses, articles),
        tf.range(tf.shape(hypotheses.ids)[2]),
    )
    mask = steps < hypotheses.lengths[..., None]
    ends, breaks = tokenizer.sentence_ends(hypotheses.ids)
    ends, breaks = (ends | breaks) & mask, breaks & mask
    is_unended = hypotheses.cut[..., None] & ~_any_within(ends, ends)
    words = mask & ~breaks & ~is_unended & ~_any_within(hypotheses.diverted & mask, ends)
    # A form may need one sentence on several lines. In a summary that never ended, that is a loop.
    scopes = breaks & ~hypotheses.cut[..., None]
    is_new = words & ~_is_copy(tokenizer, hypotheses.ids, mask & ~breaks, ends, scopes, articles)
    words = is_new | (words & _heads_any(is_new, ends, breaks))
    # A line break goes only with the whole of its line. One after another makes a paragraph.
    lines = breaks & ~following(breaks)
    kept = words | (breaks & _any_within(words, lines))
    kept = tf.where(tf.reduce_any(words, axis=2, keepdims=True), kept, mask)

    size = tf.size(steps)
    order = tf.math.top_k(-(steps + tf.where(kept, 0, size)), size).indices
    by_step = (kept, hypotheses.ids, hypotheses.peaks, hypotheses.p_gen, hypotheses.diverted)
    kept, ids, peaks, p_gen, diverted = (tf.gather(part, order, batch_dims=2) for part in by_step)
    lengths = tf.reduce_sum(tf.cast(kept, tf.int32), axis=2)
    ids, diverted = tf.where(kept, ids, PAD), diverted & kept
    return hypotheses._replace(
        ids=ids, peaks=peaks, p_gen=p_gen, diverted=diverted, lengths=lengths
    )


def _before_any_stutter(
    tokenizer: Tokenizer, hypotheses: Hypotheses, articles: Articles
) -> Hypotheses:
    """Cuts a summary where it starts to say word after word twice, as in "q2 q2 q3 q3".

    No ban sees that, as no three words come again. One word said twice is often right.
    """
    # Each sentence gets an end unlike any other, since whole sentences have a rule of their own.
    ends = tf.logical_or(*tokenizer.sentence_ends(hypotheses.ids))
    unused = tokenizer.size + tokenizer.most_tokens + tf.range(tf.shape(ends)[2])
    ids = wide(tf.where(ends, unused, hypotheses.ids))
    ours, doubled = _doubled_words(tokenizer, ids)
    theirs, doubled_there = _doubled_words(tokenizer, wide(articles.ids)[:, None])
    doubled &= ~tf.reduce_any((ours[..., None] == theirs[:, None]) & doubled_there[:, None], 3)
    counts = tf.cumsum(tf.cast(doubled, tf.int32), axis=2)
    near = tf.minimum(tf.range(tf.shape(ids)[2]) + _STUTTER_WORDS, tf.shape(ids)[2] - 1)
    loops = doubled & (tf.gather(counts, near, axis=2) > counts)
    # The words stand at the end, so the last step's word is in the last place.
    later_words = tf.cumsum(wide(tokenizer.word_starts(ids)), axis=2, exclusive=True, reverse=True)
    has_begun = tf.cumsum(tf.cast(loops, tf.int32), axis=2) > 0
    is_before = ~tf.gather(has_begun, wide(tf.shape(ids)[2] - 1) - later_words, batch_dims=2)
    is_before &= _before_any_endless_word(tokenizer, hypotheses)
    lengths = tf.minimum(hypotheses.lengths, tf.reduce_sum(tf.cast(is_before, tf.int32), axis=2))
    return hypotheses._replace(lengths=lengths, cut=hypotheses.cut | (lengths < hypotheses.lengths))


def _before_any_endless_word(tokenizer: Tokenizer, hypotheses: Hypotheses) -> tf.Tensor:
    """Returns whether each step comes before any word that loops within itself, as "B.C.C.C.C."
    does.
    """
    steps, starts = (
        tf.range(tf.shape(hypotheses.ids)[2]),
        tokenizer.word_starts(wide(hypotheses.ids)),
    )
    again = hypotheses.ids == tf.gather(hypotheses.ids, tf.maximum(steps - _LOOP_PERIOD, 0), axis=2)
    again &= ~starts & (steps < hypotheses.lengths[..., None])
    counts = tf.cumsum(tf.cast(again, tf.int32), axis=2)
    earlier = tf.gather(counts, tf.maximum(steps - _LOOP_TOKENS, 0), axis=2)
    in_loop = _any_within(counts - earlier == _LOOP_TOKENS, following(starts))
    return tf.cumsum(tf.cast(in_loop, tf.int32), axis=2) == 0


def _doubled_words(tokenizer: Tokenizer, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns `Tokenizer.word_history`'s keys, and where one word or two are said for the second
    time.
    """
    words, starts = tokenizer.word_history(ids)
    once, twice = words == previous(words), words == previous(previous(words))
    return words, (starts > STOP) & (once | (twice & following(twice) & ~following(once)))


def _heads_any(marks: tf.Tensor, ends: tf.Tensor, breaks: tf.Tensor) -> tf.Tensor:
    """Returns whether each step is in a heading with any of `marks` under it.

    A heading has no full stop.

    Without its heading, a line would be read as a part of the section before.
    """
    in_heading = _any_within(breaks, ends) & ~breaks
    return in_heading & _any_within(marks, following(in_heading) & ~in_heading)


def _is_copy(
    tokenizer: Tokenizer,
    ids: tf.Tensor,
    mask: tf.Tensor,
    ends: tf.Tensor,
    scopes: tf.Tensor,
    articles: Articles,
) -> tf.Tensor:
    """Returns whether each step's sentence came earlier, and the article does not repeat it.

    Only what follows the last of `scopes` counts as earlier. Blocking lets a short sentence be
    written twice, as it cannot know that the sentence will end.
    """
    sentences, digests = _stretches(ends), _digests(ids, mask, ends)
    indices = tf.unique(digests * _MOST_STRETCHES + _stretches(scopes)).idx
    first = tf.math.unsorted_segment_min(sentences, indices, tf.size(indices))

    own_ids = articles.ids[:, None]
    is_read = tf.sequence_mask(articles.lengths, tf.shape(own_ids)[2])[:, None]
    own_ends = tokenizer.sentence_ends(own_ids)[0] & is_read
    ours, theirs = (
        tf.reshape(digest_tensor, [tf.shape(ids)[0], -1]) * _MOST_STRETCHES
        + wide(tf.range(tf.shape(ids)[0]))[:, None]
        for digest_tensor in (digests, _digests(own_ids, is_read, own_ends))
    )
    indices_in_both = tf.unique(tf.concat([tf.reshape(ours, [-1]), theirs[own_ends[:, 0]]], 0)).idx
    written, read = indices_in_both[: tf.size(ids)], indices_in_both[tf.size(ids) :]
    in_article = tf.math.unsorted_segment_sum(tf.ones_like(read), read, tf.size(indices_in_both))
    is_copy = (sentences > tf.gather(first, indices)) & (tf.gather(in_article, written) < 2)
    return tf.ensure_shape(tf.reshape(is_copy, tf.shape(ids)), [None] * 3)


def _digests(ids: tf.Tensor, mask: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    """Returns, flat, a hash for each step of the ids in its sentence where `mask` is true."""
    pairs = (wide(ids) * 1_000_003 + wide(previous(ids * tf.cast(~ends, ids.dtype)))) % _PRIME
    terms = tf.reshape(wide(mask) * (pairs * pairs % _PRIME), [-1])
    sentences = _stretches(ends)
    return tf.gather(tf.math.unsorted_segment_sum(terms, sentences, tf.size(ids)), sentences)


def _stretches(ends: tf.Tensor) -> tf.Tensor:
    """Returns, flat, the number of each step's segment. A segment runs up to one of `ends`."""
    opens = previous(ends) | (tf.range(tf.shape(ends)[2]) == 0)
    return tf.cumsum(wide(tf.reshape(opens, [-1]))) - 1


def _any_within(marks: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    """Returns whether any of `marks` is in each step's segment."""
    stretch = _stretches(ends)
    ones = tf.cast(tf.reshape(marks, [-1]), tf.int32)
    counts = tf.math.unsorted_segment_sum(ones, stretch, tf.size(ends))
    return tf.ensure_shape(tf.reshape(tf.gather(counts, stretch) > 0, tf.shape(ends)), [None] * 3)
