"""Defines the logits processors, which decide which tokens may come next in beam search.

The distribution over the vocabulary and the article is never built whole. So a processor has two
hooks: it bans ids before each hypothesis's best few are taken, or it edits those candidates after.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.decoding.search import repeats
from tfsumm.decoding.search.hypotheses import Limits
from tfsumm.model.base.bound_network import Next
from tfsumm.model.base.tokenizer import Tokenizer
from tfsumm.model.compute import wide
from tfsumm.text.layout import LONG_REPEAT_WORDS
from tfsumm.text.vocabulary import PAD, STOP, UNK

_PLAUSIBLE = 0.1  # the least probability of a word, as a share of the likeliest one's


class Prefixes(NamedTuple):
    """The living hypotheses before a step."""

    ids: tf.Tensor  # [batch, beam, steps so far]
    log_probs: tf.Tensor  # [batch, beam]
    distribution: Next  # of each one's next id


class NextTokens(NamedTuple):
    """Each hypothesis's candidates, the likeliest first. A probability of 0 makes one void."""

    probs: tf.Tensor  # [batch, beam, count]
    ids: tf.Tensor  # [batch, beam, count]
    # Each of these is None unless a processor has set it.
    diverted: Any = None  # [batch, beam]; the likeliest id was banned, deep into a loop
    reserved: Any = None  # [batch, beam, count]; it keeps a place, however unlikely it is
    any_stop_counts: Any = None  # [batch, 1]; even one that ranks below the beam
    stop_is_cut: Any = None  # [batch, beam]; the network did not mean to end here


class Processor:
    """A rule for one step. The default does nothing."""

    spare_candidates = 0  # that it needs for each hypothesis, in place of any that it makes void

    def banned(self, prefixes: Prefixes) -> list[tf.Tensor]:
        """Returns tensors [batch, n] of ids that may not come next. PAD fills a row."""
        return []

    def process(self, prefixes: Prefixes, tokens: NextTokens) -> NextTokens:
        return tokens


class BannedIds(Processor):
    """Bans `always`, such as UNK, and each article's own `by_article` [batch, n], if it has any."""

    def __init__(self, always: tuple[int, ...], by_article: Any) -> None:
        self._always, self._by_article = always, by_article

    def banned(self, prefixes: Prefixes) -> list[tf.Tensor]:
        always = tf.tile(wide([self._always]), [tf.shape(prefixes.ids)[0], 1])
        return [always, self._by_article] if tf.is_tensor(self._by_article) else [always]


class MinimumLength(Processor):
    """Bans STOP for the articles whose summaries are still `too_short` [batch]."""

    def __init__(self, too_short: tf.Tensor) -> None:
        self._too_short = too_short

    def banned(self, prefixes: Prefixes) -> list[tf.Tensor]:
        return [tf.where(self._too_short, wide(STOP), PAD)[:, None]]


class NoLoops(Processor):
    """Voids a token that would repeat `size` words, unless that is `allowed`: see repeats.py."""

    spare_candidates = 2

    def __init__(self, tokenizer: Tokenizer, size: int, allowed: Any) -> None:
        self._tokenizer, self._size, self._allowed = tokenizer, size, allowed

    def process(self, prefixes: Prefixes, tokens: NextTokens) -> NextTokens:
        loops = repeats.loops(self._tokenizer, prefixes.ids, tokens.ids, self._size, self._allowed)
        if self._allowed:  # after only a few words, the next likeliest is no worse a guess
            bans_only_long = self._allowed.banned_repeat >= LONG_REPEAT_WORDS
            tokens = tokens._replace(diverted=loops[..., 0] & bans_only_long[:, None])
        return tokens._replace(probs=tf.where(loops, 0.0, tokens.probs))


class CharacterBudget(Processor):
    """Keeps summaries within `limits.max_chars`, so that they end there and are not cut.

    A word that would pass the limit is void. That alone would end summaries mid-phrase, as the
    better places to end have been passed by then. So from half of the limit on, the likeliest STOP
    is always noted, and the likeliest full stop always goes on, to offer its own STOP a step later.

    When the words that the model wants no longer fit, what is left is seldom language. So a word
    far less likely than the best one is void too. A summary that such a STOP ends counts as cut.
    """

    def __init__(
        self, limits: Limits, ids: tf.Tensor, full_stop: int, too_short: tf.Tensor
    ) -> None:
        """`ids` [batch, beam, steps] are those written so far. A limit of 0 is none."""
        max_chars = wide(limits.max_chars)
        self._widths, self._full_stop, self._limited = limits.widths, full_stop, max_chars > 0
        spent = tf.reduce_sum(self._width(ids), axis=2) - 1  # the first word has no space
        self._left = tf.where(self._limited[:, None], max_chars[:, None] - spent, tf.int32.max)
        most = tf.reduce_max(spent, axis=1)
        self._closing = (self._limited & (2 * most >= max_chars))[:, None]
        # The minimum length gives way once two thirds of the characters are spent.
        self.too_short = too_short & ~(self._limited & (3 * most >= 2 * max_chars))

    def process(self, prefixes: Prefixes, tokens: NextTokens) -> NextTokens:
        """Voids the tokens that do not fit, and adds two candidates: a full stop and STOP."""
        limited, ending_ids = self._limited[:, None, None], [self._full_stop, STOP]
        least = tf.where(limited, _PLAUSIBLE * tf.reduce_max(tokens.probs, 2, keepdims=True), 0.0)
        fits = (self._width(tokens.ids) <= self._left[..., None]) & (tokens.probs >= least)
        probs = tf.where(fits, tokens.probs, 0.0)

        endings = tf.stack(list(map(prefixes.distribution.probability, ending_ids)), axis=2)
        wants_full_stop, wants_stop = tf.unstack(endings >= least, 2, axis=2)
        may_close = self._closing & (self._full_stop != UNK) & (self._left > 0)
        is_stuck = self._limited[:, None] & (tf.reduce_max(probs, axis=2) == 0)
        may_stop = (self._closing & ~self.too_short[:, None]) | is_stuck
        offered = tf.stack([wants_full_stop & may_close, may_stop], axis=2)
        twice = tf.reduce_any(offered[:, :, None] & (tokens.ids[..., None] == ending_ids), axis=3)
        endings = tf.where(offered, tf.maximum(endings, 1e-30), 0.0)
        totals = prefixes.log_probs[..., None] + tf.math.log(endings)
        is_best = totals == tf.reduce_max(totals, axis=1, keepdims=True)
        return tokens._replace(
            probs=tf.concat([tf.where(limited & twice, 0.0, probs), endings], axis=2),
            ids=tf.concat([tokens.ids, tf.broadcast_to(wide(ending_ids), tf.shape(endings))], 2),
            reserved=tf.concat([tf.zeros_like(fits), is_best], axis=2),
            any_stop_counts=self._closing,
            stop_is_cut=~wants_stop,
        )

    def _width(self, ids: tf.Tensor) -> tf.Tensor:
        return wide(ids > STOP) * tf.gather(self._widths, ids, batch_dims=1)


def for_step(
    tokenizer: Tokenizer, limits: Limits, block_ngram: int, ids: tf.Tensor
) -> list[Processor]:
    """Returns the processors, in order, for the step after `ids` [batch, beam, steps so far]."""
    processors: list[Processor] = [BannedIds(tokenizer.never_written, limits.banned)]
    if block_ngram:
        processors.append(NoLoops(tokenizer, block_ngram, limits.allowed))
    too_short = tf.shape(ids)[2] < limits.min_length
    if tf.is_tensor(limits.max_chars):
        processors.append(budget := CharacterBudget(limits, ids, tokenizer.full_stop, too_short))
        too_short = budget.too_short
    return [*processors, MinimumLength(too_short)]


def next_tokens(
    processors: list[Processor], prefixes: Prefixes, count: int
) -> tuple[NextTokens, tf.Tensor]:
    """Takes at least `count` candidates for each hypothesis, and runs `processors` over them.

    Also returns the probability [batch, beam] of each one's likeliest id that was not banned.
    """
    banned = tf.concat([ids for rule in processors for ids in rule.banned(prefixes)], axis=1)
    count += sum(rule.spare_candidates for rule in processors)
    tokens = likeliest = NextTokens(*prefixes.distribution.best(count, banned))
    for rule in processors:
        tokens = rule.process(prefixes, tokens)
    return tokens, likeliest.probs[..., 0]
