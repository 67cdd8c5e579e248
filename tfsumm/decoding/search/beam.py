"""Runs batched beam search in graph.

An article's result does not depend on the others in its batch.

This is the loop alone. processors.py decides what may come next, and stopping.py when to end.
"""

import functools
from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.decoding.search import processors
from tfsumm.decoding.search.hypotheses import (
    CUT_PENALTY,
    VOID,
    Finished,
    Hypotheses,
    Limits,
    pick,
    void_unless,
)
from tfsumm.decoding.search.processors import NextTokens, Prefixes
from tfsumm.decoding.search.stopping import Endings, RepeatedBans, cannot_improve
from tfsumm.model.base.bound_network import BoundNetwork, Encoded, Next, State
from tfsumm.model.base.tokenizer import Tokenizer
from tfsumm.model.compute import top_k, wide
from tfsumm.model.loops import not_lowered
from tfsumm.options.model import DecodeOptions
from tfsumm.text.vocabulary import PAD, START, STOP

_FAVOUR = 1e4  # lifts a reserved candidate over any other that is not void


class _Articles(NamedTuple):
    """The articles that are still being searched."""

    number: tf.Tensor  # [batch]; the index in the caller's batch
    encoded: Encoded
    limits: Limits


class _Beams(NamedTuple):
    """What search keeps from step to step."""

    state: State
    log_probs: tf.Tensor  # [batch, beam]
    history: tf.Tensor  # the living hypotheses' tokens, as `Finished` has them
    finished: Finished
    endings: Endings
    loop_bans: RepeatedBans
    done: tf.Tensor  # [batch]


class _Expansions(NamedTuple):
    """The best ways to extend an article's hypotheses. Each field is [batch, 2 * beam, ...]."""

    log_probs: tf.Tensor
    parents: tf.Tensor
    stops: tf.Tensor  # the new token is STOP
    history: tf.Tensor
    reserved: Any  # as in `NextTokens`


def beam_search(
    network: BoundNetwork,
    tokenizer: Tokenizer,
    encoded: Encoded,
    limits: Limits,
    options: DecodeOptions,
) -> Hypotheses:
    """Returns each article's `options.beam_size` best summaries."""
    size, batch = options.beam_size, tf.size(limits.max_length)
    history = tf.fill([batch, size, tf.reduce_max(limits.max_length), 4], float(PAD))
    results = Finished(tf.fill([batch, size], tf.constant(VOID, tf.float64)), history)
    beams = _Beams(
        network.start(encoded, size),
        tf.tile([[0.0] + [VOID] * (size - 1)], [batch, 1]),
        history,
        results,
        Endings(*[tf.zeros([batch], tf.int64)] * 2),
        RepeatedBans.none(history),
        tf.fill([batch], False),
    )
    step = functools.partial(_step, network, tokenizer, options)

    def until_one_is_done(t: Any, articles: _Articles, beams: _Beams, results: Finished) -> Any:
        """Takes steps until an article is done.

        That article then leaves the batch, and costs nothing more.
        """
        t, beams = _loop(
            lambda _, beams: ~tf.reduce_any(beams.done),
            lambda t, beams: (t + 1, step(t, articles, beams)),
            (t, beams),
        )
        finished = beams.loop_bans.before_loop(beams.finished, articles.limits.length_penalty)
        indices = [articles.number[:, None]] * 2
        results = Finished(*map(tf.tensor_scatter_nd_update, results, indices, finished))
        left = tf.cast(tf.where(~beams.done), tf.int32)[:, 0]
        rows = tf.reshape(left[:, None] * size + tf.range(size), [-1])
        state = network.select(beams.state, rows, left)
        articles, beams = tf.nest.map_structure(
            lambda values: tf.gather(values, left), (articles, beams._replace(state=()))
        )
        return t, articles, beams._replace(state=state), results

    start = (tf.constant(0), _Articles(tf.range(batch), encoded, limits), beams, results)
    *_, results = not_lowered(
        _loop(lambda _, articles, *__: tf.size(articles.number) > 0, until_one_is_done, start)
    )
    return results.as_hypotheses()


def _step(
    network: BoundNetwork,
    tokenizer: Tokenizer,
    options: DecodeOptions,
    t: tf.Tensor,
    articles: _Articles,
    beams: _Beams,
) -> _Beams:
    size, limits, loop_bans = options.beam_size, articles.limits, beams.loop_bans
    written = wide(beams.history[:, :, :t, 0])  # [batch, beam, t]
    previous = tf.where(t > 0, wide(beams.history[:, :, tf.maximum(t - 1, 0), 0]), START)
    state, distribution = network.step(articles.encoded, beams.state, previous)
    rules = processors.for_step(tokenizer, limits, options.block_ngram, written)
    prefixes = Prefixes(written, beams.log_probs, distribution)
    tokens, best_probs = processors.next_tokens(rules, prefixes, size + 1)
    if tokens.diverted is not None:
        # Once the likeliest hypothesis has ended, the loops of the others do not matter.
        bans = tokens.diverted & (beams.endings.eos_first == 0)[:, None]
        loop_bans = loop_bans.noted(tokenizer, t, beams.history, beams.log_probs, best_probs, bans)

    # Twice the beam, so that a whole beam goes on even if every hypothesis may also stop.
    expansions = _expand(t, beams, tokens, distribution, 2 * size)
    normalizer = (tf.cast(t + 1, tf.float32) ** limits.length_penalty)[:, None]
    is_last = t + 1 >= limits.max_length
    ranks, is_whole = _end(expansions, tokens, normalizer, is_last[:, None], size)
    finished = beams.finished.joined(Finished(ranks, expansions.history))
    endings = Endings(
        beams.endings.whole + tf.reduce_sum(wide(is_whole), axis=1),
        beams.endings.eos_first + wide(expansions.stops[:, 0]),
    )

    living = void_unless(~expansions.stops, expansions.log_probs)
    going = _best(living, size, expansions.reserved if size > 1 else None)
    log_probs = pick(living, going)
    rows = pick(expansions.parents, going) + wide(size * tf.range(tf.size(is_last))[:, None])
    state = network.select(state, tf.reshape(rows, [-1]))
    done = is_last | loop_bans.are_too_many | cannot_improve(finished, log_probs, normalizer)
    done |= endings.are_enough(options.stop_after)
    history = pick(expansions.history, going)
    return _Beams(state, log_probs, history, finished, endings, loop_bans, done)


def _expand(
    t: tf.Tensor, beams: _Beams, tokens: NextTokens, distribution: Next, count: int
) -> _Expansions:
    """Takes each article's `count` best (hypothesis, token) pairs, and writes those tokens down."""
    flat = [tf.shape(tokens.probs)[0], -1]
    totals = tf.reshape(beams.log_probs[..., None] + tf.math.log(tokens.probs), flat)
    reserved = None if tokens.reserved is None else tf.reshape(tokens.reserved, flat)
    best = _best(totals, count, reserved)
    parents, ids = best // wide(tf.shape(tokens.probs)[2]), pick(tf.reshape(tokens.ids, flat), best)
    zeros = tf.zeros_like(beams.log_probs)
    peak, p_gen = distribution.pointing or (zeros, zeros + 1)  # no pointer: every id is generated
    diverted = zeros if tokens.diverted is None else tokens.diverted
    marks = [ids, *(pick(part, parents) for part in (peak, p_gen, diverted))]
    mark = tf.stack([tf.cast(part, tf.float32) for part in marks], axis=2)[:, :, None]
    is_now = (tf.range(tf.shape(beams.history)[2]) == t)[:, None]
    history = tf.where(is_now, mark, pick(beams.history, parents))
    reserved = None if reserved is None else pick(reserved, best)
    return _Expansions(pick(totals, best), parents, ids == STOP, history, reserved)


def _end(
    expansions: _Expansions, tokens: NextTokens, normalizer: tf.Tensor, is_last: Any, size: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the rank of each expansion that ends here, or else VOID, and which end whole."""
    scores = tf.cast(expansions.log_probs / normalizer, tf.float64)
    counts = (tf.range(2 * size) < size) | is_last  # a STOP that ranks below the beam is ignored
    if tokens.any_stop_counts is not None:
        counts |= tokens.any_stop_counts
    stops, is_cut = expansions.stops & counts & (scores > VOID), ~expansions.stops & is_last
    if tokens.stop_is_cut is not None:
        is_cut |= stops & pick(tokens.stop_is_cut, expansions.parents)
    return tf.where(is_cut, scores - CUT_PENALTY, void_unless(stops, scores)), stops & ~is_cut


def _best(log_probs: tf.Tensor, count: int, reserved: tf.Tensor | None) -> tf.Tensor:
    """Returns the indices of each article's `count` best, with any `reserved` ones first."""
    if reserved is not None:
        log_probs = tf.where(reserved, log_probs + _FAVOUR, log_probs)
    return top_k(log_probs, count)[1]


def _loop(condition: Any, body: Any, start: Any) -> Any:
    """Runs a loop whose tensors may lose articles, so that only a last dimension that is a width is
    fixed.
    """

    def invariant(value: tf.Tensor) -> tf.TensorShape:
        rank = value.shape.rank
        fixed = value.shape[-1:] if rank > 1 and value.dtype == tf.float32 else [None][:rank]
        return tf.TensorShape([None] * (rank - 1)).concatenate(fixed)

    shapes = tf.nest.map_structure(invariant, start)

    def shaped(value: tf.Tensor, shape: tf.TensorShape) -> tf.Tensor:
        # The op has no GPU kernel for booleans, so it stands only where it tells something.
        return value if value.shape.is_subtype_of(shape) else tf.ensure_shape(value, shape)

    def shaped_body(*values: Any) -> Any:
        return tf.nest.map_structure(shaped, body(*values), shapes)

    return tf.while_loop(condition, shaped_body, start, shapes, parallel_iterations=1)
