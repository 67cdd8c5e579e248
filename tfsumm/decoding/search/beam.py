"""Batched beam search, in graph. An article's result does not depend on its neighbours."""

from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.decoding.search import repeats
from tfsumm.decoding.search.budget import CharacterBudget
from tfsumm.decoding.search.loop_detection import RepeatedBans
from tfsumm.model.arithmetic import top_k, wide
from tfsumm.model.seam.codec import Codec
from tfsumm.model.seam.styled import Encoded, State, Styled
from tfsumm.options.model import DecodeOptions
from tfsumm.text.layout import LONG_REPEAT_WORDS
from tfsumm.text.vocabulary import PAD, START, STOP

_VOID = float("-inf")
_SPARE_CANDIDATES = 2  # for each hypothesis, in place of any that would loop
_CUT_PENALTY = 1e6  # a summary that was cut ranks below every whole one


class Limits(NamedTuple):
    """Each [batch]."""

    min_length: tf.Tensor
    max_length: tf.Tensor  # most steps, that of STOP included
    length_penalty: tf.Tensor
    # Both are empty tuples where no row has a limit in characters.
    max_chars: Any = ()
    widths: Any = ()  # [batch, ids], as `Codec.widths` gives them
    allowed: Any = ()  # a `repeats.AllowedRepeats`; with none, nothing may be repeated
    banned: Any = ()  # [batch, n]; ids that the article's summary may not have, or PAD


class Hypotheses(NamedTuple):
    """Each article's best summaries, best first. A missing one has score -inf and length 0."""

    ids: tf.Tensor  # [batch, beam, steps]
    peaks: tf.Tensor  # [batch, beam, steps]; the position attended to most
    p_gen: tf.Tensor  # [batch, beam, steps]
    forced: tf.Tensor  # [batch, beam, steps]; the likeliest id was banned, deep into a loop
    lengths: tf.Tensor  # [batch, beam]; without STOP
    scores: tf.Tensor  # [batch, beam]; log-probability / steps ** length_penalty
    cut: tf.Tensor  # [batch, beam]; ended by the length limit or by a loop, not by STOP


class _Articles(NamedTuple):
    """The articles that are still being searched."""

    number: tf.Tensor  # [batch]; place in the caller's batch
    encoded: Encoded
    limits: Limits


class _Beams(NamedTuple):
    """A trail is [batch, beam, most steps, 4]: each step's id, peak, p_gen and `forced`."""

    state: State
    log_probs: tf.Tensor  # [batch, beam]
    trails: tf.Tensor
    ended_ranks: tf.Tensor  # [batch, beam] float64; the score, less any cut penalty
    ended_trails: tf.Tensor
    endings: tf.Tensor  # [batch]; how many hypotheses have ended
    closings: tf.Tensor  # [batch]; at how many steps STOP has been the likeliest way on
    loop_bans: RepeatedBans
    done: tf.Tensor  # [batch]


def beam_search(
    styled: Styled, codec: Codec, encoded: Encoded, limits: Limits, options: DecodeOptions
) -> Hypotheses:
    search = _Search(styled, codec, options)
    size, batch = options.beam_size, tf.size(limits.max_length)
    articles = _Articles(tf.range(batch), encoded, limits)
    trails = tf.fill([batch, size, tf.reduce_max(limits.max_length), 4], float(PAD))
    ranks = tf.fill([batch, size], tf.constant(_VOID, tf.float64))
    beams = _Beams(
        styled.start(encoded, size),
        tf.tile([[0.0] + [_VOID] * (size - 1)], [batch, 1]),
        trails,
        ranks,
        trails,
        tf.zeros([batch], tf.int64),
        tf.zeros([batch], tf.int64),
        RepeatedBans.none(trails),
        tf.fill([batch], False),
    )

    def until_one_is_done(
        t: Any, articles: _Articles, beams: _Beams, ranks: Any, trails: Any
    ) -> Any:
        t, beams = _loop(
            lambda _, beams: ~tf.reduce_any(beams.done),
            lambda t, beams: (t + 1, search.step(t, articles, beams)),
            (t, beams),
        )
        ended_ranks, ended_trails = _before_any_loop(beams, articles.limits, size)
        ranks = tf.tensor_scatter_nd_update(ranks, articles.number[:, None], ended_ranks)
        trails = tf.tensor_scatter_nd_update(trails, articles.number[:, None], ended_trails)
        left = tf.cast(tf.where(~beams.done), tf.int32)  # [articles, 1]
        rows = tf.reshape(left * size + tf.range(size), [-1])
        state = styled.select(beams.state, rows, left[:, 0])
        articles, beams = _rows_of((articles, beams._replace(state=())), left)
        return t, articles, beams._replace(state=state), ranks, trails

    *_, ranks, trails = _loop(
        lambda _, articles, *__: tf.size(articles.number) > 0,
        until_one_is_done,
        (tf.constant(0), articles, beams, ranks, trails),
    )
    found = ranks > _VOID
    cut = found & (ranks < -_CUT_PENALTY)
    scores = tf.cast(tf.where(cut, ranks + _CUT_PENALTY, ranks), tf.float32)
    ids = tf.cast(trails[..., 0], tf.int32)
    lengths = tf.where(found, tf.reduce_sum(tf.cast(ids > STOP, tf.int32), axis=2), 0)
    steps = tf.maximum(tf.reduce_max(lengths), 1)
    peaks, p_gen = tf.cast(trails[:, :, :steps, 1], tf.int32), trails[:, :, :steps, 2]
    real = tf.sequence_mask(lengths, steps)
    ids, peaks = tf.where(real, ids[:, :, :steps], PAD), tf.where(real, peaks, 0)
    forced = real & (trails[:, :, :steps, 3] > 0)
    return Hypotheses(ids, peaks, tf.where(real, p_gen, 0.0), forced, lengths, scores, cut)


def _before_any_loop(beams: _Beams, limits: Limits, size: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The ended ranks and trails. Where search gave up, they are from before its run of bans."""
    loop_bans, gave_up = beams.loop_bans, beams.loop_bans.are_too_many[:, None]
    lengths = tf.reduce_sum(wide(beams.ended_trails[..., 0] > STOP), axis=2)
    score = loop_bans.log_prob / tf.cast(loop_bans.first, tf.float32) ** limits.length_penalty
    void = tf.constant(_VOID, tf.float64)
    ranks = [
        tf.where(gave_up & (lengths > loop_bans.first[:, None]), void, beams.ended_ranks),
        tf.where(gave_up, tf.cast(score, tf.float64)[:, None] - _CUT_PENALTY, void),
    ]
    ranks, kept = top_k(tf.concat(ranks, axis=1), size)
    return ranks, _pick(tf.concat([beams.ended_trails, loop_bans.trail[:, None]], axis=1), kept)


def _loop(condition: Any, body: Any, start: Any) -> Any:
    """A loop whose tensors may lose articles: only a last dimension that is a width is fixed."""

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


def _rows_of(nest: Any, rows: tf.Tensor) -> Any:
    rows = tf.reshape(rows, [-1])
    return tf.nest.map_structure(lambda values: tf.gather(values, rows), nest)


class _Search:
    def __init__(self, styled: Styled, codec: Codec, options: DecodeOptions) -> None:
        self._styled, self._codec = styled, codec
        self._size, self._ngram = options.beam_size, options.block_ngram
        self._stop_after = options.stop_after

    def step(self, t: tf.Tensor, articles: _Articles, beams: _Beams) -> _Beams:
        size, limits = self._size, articles.limits
        history = wide(beams.trails[:, :, :t, 0])  # [batch, beam, t]
        previous = tf.where(t > 0, wide(beams.trails[:, :, tf.maximum(t - 1, 0), 0]), START)
        state, following = self._styled.step(articles.encoded, beams.state, previous)
        too_short, budget = t < limits.min_length, None
        if tf.is_tensor(limits.max_chars):
            budget = CharacterBudget(limits.max_chars, limits.widths, history)
            too_short &= ~budget.mostly_spent
        count = size + 1 + _SPARE_CANDIDATES * bool(self._ngram)
        probs, ids = following.best(count, self._banned(too_short, limits.banned))
        forced, loop_bans = tf.zeros_like(previous, tf.bool), beams.loop_bans
        if self._ngram:
            loops = repeats.loops(self._codec, history, ids, self._ngram, limits.allowed)
            if limits.allowed:  # after only a few words, the next likeliest is no worse a guess
                bans_only_long = limits.allowed.banned_repeat >= LONG_REPEAT_WORDS
                forced = loops[..., 0] & bans_only_long[:, None]
                # Once the likeliest hypothesis has ended, the loops of the others do not matter.
                so_far = (beams.trails, beams.log_probs)
                bans = forced & (beams.closings == 0)[:, None]
                loop_bans = loop_bans.noted(self._codec, t, *so_far, probs[..., 0], bans)
            probs = tf.where(loops, 0.0, probs)
        if budget:
            probs, ids = budget.candidates(following, probs, ids, self._codec.full_stop, too_short)

        # Twice the beam, so that a whole beam goes on even if every hypothesis may also stop.
        flat = [tf.shape(probs)[0], -1]
        totals = tf.reshape(beams.log_probs[..., None] + tf.math.log(probs), flat)
        if budget:
            totals, places = budget.ranked(totals, 2 * size)
        else:
            totals, places = top_k(totals, 2 * size)
        parents = places // wide(tf.shape(probs)[2])
        ids = _pick(tf.reshape(ids, flat), places)
        # With no pointer, every id is generated.
        peak, p_gen = following.pointing or (tf.zeros_like(previous), tf.ones_like(previous))
        marks = [ids, *(_pick(part, parents) for part in (peak, p_gen, forced))]
        mark = tf.stack([tf.cast(part, tf.float32) for part in marks], axis=2)[:, :, None]
        now = (tf.range(tf.shape(beams.trails)[2]) == t)[:, None]
        trails = tf.where(now, mark, _pick(beams.trails, parents))

        normalizer = (tf.cast(t + 1, tf.float32) ** limits.length_penalty)[:, None]
        scores = tf.cast(totals / normalizer, tf.float64)
        stops, last = ids == STOP, t + 1 >= limits.max_length
        void = tf.constant(_VOID, tf.float64)
        counts = (tf.range(2 * size) < size) | last[:, None]
        ranks = tf.where(stops & (counts | budget.may_close if budget else counts), scores, void)
        is_cut = ~stops & last[:, None]
        if budget:
            is_cut |= (ranks > void) & _pick(budget.stop_is_forced, parents)
        ranks = tf.where(is_cut, scores - _CUT_PENALTY, ranks)
        ended_ranks, kept = top_k(tf.concat([beams.ended_ranks, ranks], axis=1), size)
        ended_trails = _pick(tf.concat([beams.ended_trails, trails], axis=1), kept)

        living = tf.where(stops, _VOID, totals)
        going = budget.going(living, size) if budget else top_k(living, size)[1]
        log_probs = _pick(living, going)
        rows = _pick(parents, going) + wide(size * tf.range(flat[0])[:, None])
        state = self._styled.select(state, tf.reshape(rows, [-1]))
        promise = tf.cast(tf.reduce_max(log_probs, axis=1) / normalizer[:, 0], tf.float64)
        # Done once the best living hypothesis, as it stands, would not make the list.
        done = last | loop_bans.are_too_many | (ended_ranks[:, -1] >= promise)
        endings = beams.endings + tf.reduce_sum(wide((ranks > void) & ~is_cut), axis=1)
        # Each sentence of a long summary offers unlikely endings, which must not cut it short.
        closings = beams.closings + wide(stops[:, 0])
        if self._stop_after:
            done |= (closings > 0) & (endings >= self._stop_after)
        ended = (ended_ranks, ended_trails, endings, closings)
        return _Beams(state, log_probs, _pick(trails, going), *ended, loop_bans, done)

    def _banned(self, too_short: tf.Tensor, own: Any) -> tf.Tensor:
        """[batch, n]: the ids that may not come next. PAD, which is one of them, fills a row."""
        never = wide([*self._codec.never_written, STOP])
        banned = tf.where((never != STOP) | too_short[:, None], never, PAD)
        return tf.concat([banned, own], 1) if tf.is_tensor(own) else banned


def _pick(values: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    return tf.gather(values, places, batch_dims=1)
