"""Keeping beam search within a number of characters, so that summaries end and are not cut.

A word that would pass the limit is void. That alone would end summaries mid-phrase, as the better
places to end have been passed by then. So from half of the limit on, the likeliest STOP is always
noted, and the likeliest full stop always goes on, to offer its own STOP a step later.

When the words that the model wants no longer fit, what is left is seldom language. So a word far
less likely than the best one is void too, and a summary that such a STOP ends counts as cut.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfsumm.decoding.merging import Found, with_rows
from tfsumm.model.arithmetic import top_k, wide
from tfsumm.model.seam.styled import Next
from tfsumm.text.encoding import characters
from tfsumm.text.vocabulary import STOP, UNK

_FAVOUR = 1e4  # lifts a candidate over any other that is not void
_PLAUSIBLE = 0.1  # the least probability of a word, as a share of the likeliest one's


class CharacterBudget:
    """For one step. `history` is [batch, beam, steps so far]; a limit of 0 is none."""

    def __init__(self, max_chars: tf.Tensor, widths: tf.Tensor, history: tf.Tensor) -> None:
        max_chars = wide(max_chars)
        self._widths, self._limited = widths, max_chars > 0
        spent = tf.reduce_sum(self._width(history), axis=2) - 1  # the first word has no space
        self._left = tf.where(self._limited[:, None], max_chars[:, None] - spent, tf.int32.max)
        most = tf.reduce_max(spent, axis=1)
        self._closing = self._limited & (2 * most >= max_chars)
        self.mostly_spent = self._limited & (3 * most >= 2 * max_chars)  # no minimum holds then
        self.may_close = self._closing[:, None]

    def candidates(
        self,
        following: Next,
        probs: tf.Tensor,
        ids: tf.Tensor,
        full_stop: int,
        too_short: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Those of `probs` and `ids` [batch, beam, count] that fit, then a full stop and STOP."""
        closing, limited = self.may_close, self._limited[:, None, None]
        likeliest = tf.reduce_max(probs, 2, keepdims=True)
        least = tf.where(limited, _PLAUSIBLE * likeliest, 0.0)
        probs = tf.where(self._fits(ids) & (probs >= least), probs, 0.0)
        stuck = self._limited[:, None] & (tf.reduce_max(probs, axis=2) == 0)
        may_stop = (closing & ~too_short[:, None]) | stuck
        endings = tf.stack([following.probability(each) for each in (full_stop, STOP)], axis=2)
        may_close, may_end = tf.unstack(endings >= least, 2, axis=2)
        self.stop_is_forced = ~may_end  # [batch, beam]
        may_close &= closing & (full_stop != UNK) & (self._left > 0)
        offered = tf.stack([may_close, may_stop], axis=2)
        ending_ids = tf.broadcast_to(wide([full_stop, STOP]), tf.shape(endings))
        twice = tf.reduce_any(offered[:, :, None] & (ids[..., None] == [full_stop, STOP]), axis=3)
        probs = tf.where(limited & twice, 0.0, probs)
        endings = tf.where(offered, tf.maximum(endings, 1e-30), 0.0)
        self._count = tf.shape(probs)[2] + 2
        return tf.concat([probs, endings], axis=2), tf.concat([ids, ending_ids], axis=2)

    def ranked(self, totals: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
        """`top_k` of the candidates' `totals` [batch, all], with the best of each ending in it."""
        by_kind = tf.reshape(totals, [tf.shape(totals)[0], -1, self._count])
        is_best = by_kind == tf.reduce_max(by_kind, axis=1, keepdims=True)
        kind = tf.range(self._count) - self._count + 2  # 0 is the full stop, and 1 is STOP
        favoured = tf.reshape(is_best & (kind >= 0), tf.shape(totals))
        full_stop = tf.reshape(is_best & (kind == 0), tf.shape(totals))
        _, places = top_k(tf.where(favoured, totals + _FAVOUR, totals), count)
        self._is_full_stop = tf.gather(full_stop, places, batch_dims=1)
        return tf.gather(totals, places, batch_dims=1), places

    def going(self, totals: tf.Tensor, count: int) -> tf.Tensor:
        """The places of the best that `ranked` gave, and of its full stop if the beam has room."""
        favoured = self._is_full_stop & (count > 1)
        return top_k(tf.where(favoured, totals + _FAVOUR, totals), count)[1]

    def _fits(self, ids: tf.Tensor) -> tf.Tensor:
        return self._width(ids) <= self._left[..., None]

    def _width(self, ids: tf.Tensor) -> tf.Tensor:
        return wide(ids > STOP) * tf.gather(self._widths, ids, batch_dims=1)


def again_where_over(run: Callable[[Any], Found], request: Any) -> Found:
    """Searches freely, and again within the limit for the rows that passed it.

    So a limit changes no summary that fits. `request` is a `Request`.
    """
    most = request.max_chars[:, None]
    free = run(request._replace(max_chars=0 * request.max_chars))
    over = (most > 0) & (characters(free["summary"]) > most)  # [batch, n_best]
    rows = tf.where(tf.reduce_any(over, axis=1))

    def merged() -> Found:
        again = run(request.rows(rows[:, 0]))
        # A best summary that fits stays so, whatever the number of others that were asked for.
        stays = ~tf.gather(over, rows[:, 0]) & (tf.range(tf.shape(over)[1]) == 0)
        return with_rows(free, rows, again, stays)

    return tf.cond(tf.size(rows) > 0, merged, lambda: free)


def cut_to(text: tf.Tensor, max_chars: tf.Tensor) -> tf.Tensor:
    """The last resort, where rendering took more than search counted. All are [batch, n]."""
    start = tf.strings.substr(text, 0 * max_chars, max_chars + 1, unit="UTF8_CHAR")
    words = tf.strings.regex_replace(start, r"\s+\S*$", "")
    return tf.strings.substr(words, 0 * max_chars, max_chars, unit="UTF8_CHAR")
