"""Decides when the search for an article is over: nothing better can come, or the network loops."""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.decoding.search.hypotheses import CUT_PENALTY, Finished, void_unless
from tfsumm.model.base.tokenizer import Tokenizer
from tfsumm.model.compute import has_gpu, wide
from tfsumm.text.vocabulary import STOP

_MOST_BANS = 3
_LEAST_GAP = 8  # in steps; the beam's hypotheses meet one loop at nearly one time, which is one ban
_RECOVERY_STEPS = 64  # a network that goes this long without a ban has left its loop


class RepeatedBans(NamedTuple):
    """Each article's latest run of bans. The fields with no comment are [batch].

    A ban leaves the beam to the hypotheses that say the same with one word changed, and that word
    is often a fact: "female" becomes "male". So when the likeliest token is banned again and again,
    search gives up, and keeps what the network had written before the first of those bans.
    """

    count: tf.Tensor
    latest: tf.Tensor  # the step of the last ban
    first: tf.Tensor  # that of the first
    history: tf.Tensor  # [batch, most steps, 4]; the likeliest hypothesis at that step
    log_prob: tf.Tensor  # that hypothesis's

    @classmethod
    def none(cls, histories: tf.Tensor) -> "RepeatedBans":
        zeros = tf.zeros(tf.shape(histories)[:1], tf.int64)
        return cls(zeros, zeros, zeros, histories[:, 0], tf.cast(zeros, tf.float32))

    @property
    def are_too_many(self) -> tf.Tensor:
        return self.count >= _MOST_BANS

    def before_loop(self, finished: Finished, length_penalty: tf.Tensor) -> Finished:
        """Where search gave up, replaces the hypotheses that ended after the first ban with the
        text before it.
        """
        gave_up = self.are_too_many[:, None]
        lengths = tf.reduce_sum(wide(finished.history[..., 0] > STOP), axis=2)
        ranks = void_unless(~gave_up | (lengths <= self.first[:, None]), finished.ranks)
        score = self.log_prob / tf.cast(self.first, tf.float32) ** length_penalty
        rank = void_unless(gave_up, tf.cast(score, tf.float64)[:, None] - CUT_PENALTY)
        return Finished(ranks, finished.history).joined(Finished(rank, self.history[:, None]))

    def noted(
        self,
        tokenizer: Tokenizer,
        t: tf.Tensor,
        histories: tf.Tensor,
        log_probs: tf.Tensor,
        best_probs: tf.Tensor,
        banned: tf.Tensor,
    ) -> "RepeatedBans":
        """Updates the record after step `t`.

        `histories` [batch, beam, most steps, 4] are the hypotheses before it.

        The others are [batch, beam]: their log-probabilities, the probability of each one's
        likeliest next id, and whether that id is banned.
        """

        def with_bans() -> RepeatedBans:
            leader = tf.argmax(log_probs + tf.math.log(best_probs), axis=1)
            by_hypothesis = (histories, log_probs, banned)
            history, log_prob, is_banned = (
                tf.gather(x, leader, batch_dims=1) for x in by_hypothesis
            )
            # With no whole sentence yet there is nothing to keep, so the ban is all that helps.
            ends, breaks = tokenizer.sentence_ends(wide(history[:, None, :t, 0]))
            is_banned &= tf.reduce_any(ends | breaks, axis=[1, 2])
            now = wide(t)
            gap = tf.where(self.count > 0, now - self.latest, tf.int64.max)
            is_banned &= gap >= _LEAST_GAP
            begins = is_banned & (gap > _RECOVERY_STEPS)
            return RepeatedBans(
                tf.where(begins, wide(1), self.count + wide(is_banned)),
                tf.where(is_banned, now, self.latest),
                tf.where(begins, now, self.first),
                tf.where(begins[:, None, None], history, self.history),
                tf.where(begins, log_prob, self.log_prob),
            )

        if has_gpu():  # it would wait longer for the host to decide than these few ops take
            return with_bans()
        return tf.cond(tf.reduce_any(banned), with_bans, lambda: self)


class Endings(NamedTuple):
    """Counts the ways in which each article's hypotheses have ended. Both are [batch]."""

    whole: tf.Tensor  # hypotheses that have ended with STOP
    eos_first: tf.Tensor  # steps at which STOP ranked first

    def are_enough(self, stop_after: int) -> tf.Tensor:
        """Returns whether EOS has ranked first often enough.

        Unlikely endings do not count, or they would cut a long summary short.
        """
        return (self.eos_first > 0) & (self.whole >= stop_after) & (stop_after > 0)


def cannot_improve(finished: Finished, log_probs: tf.Tensor, normalizer: tf.Tensor) -> tf.Tensor:
    """Returns whether the best living hypothesis, as it stands, would not make the list, as
    [batch].
    """
    best_reachable = tf.reduce_max(log_probs, axis=1) / normalizer[:, 0]
    return finished.ranks[:, -1] >= tf.cast(best_reachable, tf.float64)
