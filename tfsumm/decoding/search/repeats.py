"""Tells a degenerate loop from a legitimate repeat. It runs in graph.

Banning the true word makes the model write a false one. So words may be repeated as often as the
article has them, and as many in a row as the style's form needs.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.model.base.tokenizer import Tokenizer
from tfsumm.model.compute import top_k, wide
from tfsumm.text.encoding import Articles, characters
from tfsumm.text.layout import MOST_REPEAT_WORDS
from tfsumm.text.stems import stems_of

_MOST_COUNTED = 32  # places that have the words just written
_SHORTEST_WORD = 4  # in characters


class AllowedRepeats(NamedTuple):
    """What each article's summaries may repeat."""

    banned_repeat: tf.Tensor  # [batch]; see `Style`
    words: tf.Tensor  # [batch, 1, positions]; the article's, as `Tokenizer.word_history` gives them
    starts: tf.Tensor

    @classmethod
    def of(
        cls, tokenizer: Tokenizer, articles: Articles, banned_repeat: tf.Tensor
    ) -> "AllowedRepeats":
        return cls(wide(banned_repeat), *tokenizer.word_history(wide(articles.ids)[:, None]))


def loops(
    tokenizer: Tokenizer, history: tf.Tensor, ids: tf.Tensor, size: int, allowed: Any
) -> tf.Tensor:
    """Returns which of `ids` [batch, beam, count] would start the last of `size` or more repeated
    words.

    `history` is [batch, beam, steps so far]. `allowed` is a `AllowedRepeats`, or empty.
    """
    words, starts = tokenizer.word_history(history)
    steps, most = tf.shape(history)[2], max(size, MOST_REPEAT_WORDS if allowed else 0)
    padded = _after_nothing(words, most - 1)
    # [batch, beam, steps, most - 1]: the words before each earlier one, the nearest first.
    before = tf.gather(padded, tf.range(steps + 1)[:, None] + tf.range(most - 2, -1, -1), axis=2)
    before, latest = before[:, :, :-1], before[:, :, -1]
    is_same = tf.cast((before == latest[:, :, None]) & (before >= 0), tf.float32)
    run = 1 + wide(tf.reduce_sum(tf.math.cumprod(is_same, axis=3), axis=3))
    needed = wide(size)
    if allowed:
        # Words that follow themselves at once are a loop, however few the style allows.
        distance = tf.maximum(wide(steps - tf.range(steps)), size)
        needed = tf.minimum(tf.maximum(allowed.banned_repeat, size)[:, None, None], distance)
    is_next = starts[:, :, None] == ids[..., None]  # [batch, beam, count, steps]
    repeats = tf.reduce_any(is_next & (run >= needed)[:, :, None], axis=3)
    if not allowed:
        return repeats
    written = tf.reduce_sum(wide(is_next & (run >= size)[:, :, None]), axis=3)
    return repeats & (written >= _in_article(allowed, latest[:, :, : size - 1], ids, size))


def said_again(summaries: tf.Tensor, articles: tf.Tensor) -> tf.Tensor:
    """Counts how often each of `summaries` [batch, beam] repeats a word more often than its article
    does.

    Such a summary often says a thing twice in other words, which no blocking can see.
    """
    (ours, owners), (theirs, rows) = _stems(tf.reshape(summaries, [-1])), _stems(articles)
    stems, count = tf.unique(tf.concat([ours, theirs], 0), tf.int64).idx, tf.size(ours)
    rows = tf.concat([owners // wide(tf.shape(summaries)[1]), rows], 0)
    in_row = tf.unique(rows * 2**32 + stems).idx
    read = tf.math.unsorted_segment_sum(tf.ones_like(in_row[count:]), in_row[count:], tf.size(rows))
    allowed = tf.maximum(tf.gather(read, in_row[:count]), 1)
    # Each distinct word of a summary is counted once, with all of its uses.
    distinct, index, written = tf.unique_with_counts(owners * 2**32 + stems[:count])
    excess = tf.maximum(written - tf.math.unsorted_segment_max(allowed, index, tf.size(written)), 0)
    totals = tf.math.unsorted_segment_sum(excess, distinct // 2**32, tf.size(summaries))
    return tf.reshape(totals, tf.shape(summaries))


def _stems(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the starts of the longer words of `texts`, and which text each is in."""
    stems = stems_of(texts, spaces=False)
    kept = tf.where(characters(stems.values) >= _SHORTEST_WORD)[:, 0]
    return tf.gather(stems.values, kept), wide(tf.gather(stems.value_rowids(), kept))


def _in_article(allowed: AllowedRepeats, latest: tf.Tensor, ids: tf.Tensor, size: int) -> tf.Tensor:
    """Returns how often the article has the `latest` words and then each of `ids`, as [batch, beam,
    count].
    """
    padded, count = _after_nothing(allowed.words, size - 1), tf.shape(allowed.words)[2]
    # [batch, beam, positions]
    follows = tf.ones_like(ids[..., :1], tf.bool) & (allowed.starts >= 0)
    for back in range(size - 1):
        first = size - 2 - back
        follows &= padded[:, :, first : first + count] == latest[:, :, back, None]
    top_follows, indices = top_k(tf.cast(follows, tf.float32), tf.minimum(_MOST_COUNTED, count))
    nexts = tf.gather(allowed.starts[:, 0], indices, batch_dims=1)
    return tf.reduce_sum(
        wide((nexts[:, :, None] == ids[..., None]) & (top_follows > 0)[:, :, None]), 3
    )


def _after_nothing(words: tf.Tensor, count: int) -> tf.Tensor:
    """Pads `words` [batch, beam, steps] with -1 in front. A GPU has no `pad` for int64."""
    batch, size, _ = tf.unstack(tf.shape(words))
    return tf.concat([tf.fill([batch, size, count], wide(-1)), words], axis=2)
