"""Reads a long article as windows that are encoded apart (Izacard and Grave 2021).

The tokenizer marks where each window starts, and which tokens are a prompt. Each window is then
read after that prompt, or else after the checkpoint's own prefix.
"""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.text.encoding import Articles
from tfsumm.text.vocabulary import STOP

MOST_TOKENS = 4096  # over all of an article's windows
STARTS_WINDOW, IN_PROMPT = (
    4,
    5,
)  # these are `Articles.kinds`; the lower ones are the tokenizer's own


def starts(
    merits: tf.Tensor, prompt_lengths: tf.Tensor, lengths: tf.Tensor, size: int
) -> tf.Tensor:
    """Returns true where a window other than the first starts, as [batch, positions].

    Each has at most `size` tokens, the prompt's among them, and ends in its second half, before the
    last of the tokens that have the highest of `merits` [batch, positions].
    """
    indices, room = tf.range(tf.shape(merits)[1]), size - prompt_lengths
    ranks = merits * tf.size(indices) + indices

    def add_window(start: tf.Tensor, marks: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        low, high = (start + room // 2)[:, None], (start + room)[:, None]
        end = tf.argmax(tf.where((indices > low) & (indices <= high), ranks, -1), 1, tf.int32)
        goes_on = start + room < lengths
        marks |= goes_on[:, None] & (indices == end[:, None])
        return tf.where(goes_on, end, start), marks

    return tf.while_loop(
        lambda start, _: tf.reduce_any(start + room < lengths),
        add_window,
        (prompt_lengths, tf.zeros_like(merits, tf.bool)),
        (tf.TensorShape([None]), tf.TensorShape([None, None])),
    )[1]


class Layout(NamedTuple):
    """A batch of articles as a batch of windows. A token's number counts on through them all."""

    owners: tf.Tensor  # [windows]; each one's article
    sources: tf.Tensor  # [windows, length]; each token's place in what `framed` is given
    mask: tf.Tensor  # [windows, length]
    memory: tf.Tensor  # [batch, most tokens]; the numbers of the tokens of each article's windows
    memory_mask: tf.Tensor  # [batch, most tokens]; which of those are not padding
    positions: tf.Tensor  # [batch, positions]; the number of each of the articles' own tokens

    def framed(self, before: tf.Tensor, window_ids: tf.Tensor, after: object = STOP) -> tf.Tensor:
        """Builds [windows, length] from the prefix's values [1, prefix] and the articles'
        `window_ids`.
        """
        batch = tf.shape(window_ids)[0]
        table = tf.concat(
            [tf.tile(before, [batch, 1]), window_ids, tf.fill([batch, 1], after)], axis=1
        )
        return tf.gather(tf.gather(table, self.owners), self.sources, batch_dims=1)


def layout(articles: Articles, opening: int, prefix: int) -> Layout:
    """Lays out the windows.

    The checkpoint's task prefix has `prefix` ids, of which a prompt keeps the first `opening`.
    """
    (batch, width), lengths = tf.unstack(tf.shape(articles.ids)), articles.lengths
    indices = tf.range(width)
    prompts = tf.reduce_sum(tf.cast(articles.kinds == IN_PROMPT, tf.int32), 1)
    is_start = (articles.kinds == STARTS_WINDOW) | (indices == prompts[:, None])
    owners, first = tf.unstack(tf.cast(tf.where(is_start), tf.int32), 2, axis=1)
    has_next = tf.concat([owners[1:] == owners[:-1], [False]], 0)
    end = tf.where(has_next, tf.concat([first[1:], [0]], 0), tf.gather(lengths, owners))
    heads = tf.where(prompts > 0, opening + prompts, prefix)  # [batch]
    head = tf.gather(heads, owners)[:, None]
    sizes = head + (end - first)[:, None] + 1

    steps = tf.range(tf.reduce_max(sizes))
    is_prompt = (tf.gather(prompts, owners) > 0)[:, None] & (steps >= opening)
    sources = tf.where(is_prompt, prefix + steps - opening, steps)
    sources = tf.where(steps < head, sources, prefix + first[:, None] + steps - head)
    sources, mask = tf.where(steps < sizes - 1, sources, prefix + width), steps < sizes

    numbers = tf.cast(tf.where(tf.reshape(mask, [-1]))[:, 0], tf.int32)
    totals = tf.math.unsorted_segment_sum(sizes[:, 0], owners, batch)
    memory_mask = tf.sequence_mask(totals)
    in_order = tf.cumsum(totals, exclusive=True)[:, None] + tf.range(tf.shape(memory_mask)[1])
    memory = tf.gather(numbers, tf.where(memory_mask, in_order, 0))

    counts = tf.cumsum(tf.cast(is_start, tf.int32), axis=1)
    window = tf.cumsum(counts[:, -1], exclusive=True)[:, None] + tf.maximum(counts - 1, 0)
    after_head = heads[:, None] + indices - tf.gather(first, window)
    within = tf.where(counts > 0, after_head, opening + indices)
    positions = window * tf.size(steps) + tf.minimum(within, tf.size(steps) - 1)
    return Layout(owners, sources, mask, memory, memory_mask, positions)
