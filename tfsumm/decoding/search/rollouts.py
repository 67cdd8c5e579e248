"""Generates greedy and sampled summaries for self-critic training."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.data import named_rows
from tfsumm.data.rows import Row
from tfsumm.model.base.bound_network import BoundNetwork, Encoded, Next
from tfsumm.model.base.tokenizer import Tokenizer
from tfsumm.model.compute import wide
from tfsumm.model.loops import loosen
from tfsumm.storage.style import Style
from tfsumm.text.casing import CASINGS
from tfsumm.text.layout import all_slots, as_learned
from tfsumm.text.tracing import traced
from tfsumm.text.vocabulary import PAD, START, STOP


class Rollouts(NamedTuple):
    ids: tf.Tensor  # [batch, hypotheses, steps]; PAD after STOP
    lengths: tf.Tensor  # [batch, hypotheses]; STOP counts


def roll_out(bound: BoundNetwork, encoded: Encoded, uniform: tf.Tensor) -> Rollouts:
    """Decodes the greedy summary, as hypothesis 0, and the samples, in one batch.

    `uniform` [batch, samples, most steps, 3] decides the samples.
    """

    def choose(t: tf.Tensor, following: Next) -> tf.Tensor:
        _, greedy = following.of_first().best(1)
        samples = following.sample(tf.pad(uniform[:, :, t], [[0, 0], [1, 0], [0, 0]]))
        return tf.concat([greedy[:, :, 0], samples[:, 1:]], axis=1)

    shape = [tf.shape(uniform)[0], uniform.shape[1] + 1]
    return _run(bound, encoded, choose, shape, tf.shape(uniform)[2], ends_at_stop=True)


def as_texts(
    tokenizer: Tokenizer, rows: Sequence[Row], style: Style, ids: tf.Tensor, often: bool = False
) -> list[list[str]]:
    """Detokenizes `ids` [batch, hypotheses, steps]. If it will be called `often`, it is traced."""
    write = _traced_writer(tokenizer) if often else functools.partial(_write, tokenizer)
    texts = write(ids, *_tensors(as_named(rows, style), style))
    texts = named_rows.labelled(texts, rows) if style.reading.reads_aliases else texts
    return [[text.decode() for text in row_texts] for row_texts in texts.numpy()]


def read_rows(tokenizer: Tokenizer, rows: Sequence[Row], style: Style) -> tuple[Any, ...]:
    """Tokenizes rows into `Articles` and `Summaries`, as training does."""
    rows = list(as_named(rows, style))
    *texts, casing, symbols = _tensors(rows, style)
    articles, tokens = tokenizer.articles(*tokenizer.prompted(*texts))
    summaries = [as_learned(row.summary, style.format.symbols) for row in rows]
    return articles, tokenizer.summaries(tf.constant(summaries), articles, tokens, casing, symbols)


def as_named(rows: Iterable[Row], style: Style) -> Iterable[Row]:
    """Returns the rows with speaker aliases, if the style uses them."""
    return named_rows.named(rows) if style.reading.reads_aliases else rows


def _tensors(rows: Iterable[Row], style: Style) -> list[tf.Tensor]:
    """Returns each row's article, prompt, whether it is read in windows, casing and symbols."""
    row_tensors = (
        style.reading.in_windows,
        CASINGS.index(style.format.casing),
        all_slots(style.format.symbols),
    )
    every = ((row.excerpt or row.article, row.prompt or "", *row_tensors) for row in rows)
    return list(map(tf.constant, zip(*every, strict=True)))


def _write(tokenizer: Tokenizer, ids: tf.Tensor, *row_parts: tf.Tensor) -> tf.Tensor:
    *texts, casing, symbols = row_parts
    articles, tokens = tokenizer.articles(*tokenizer.prompted(*texts))
    lengths = tf.reduce_sum(tf.math.cumprod(tf.cast(ids != STOP, tf.int32), axis=2), axis=2)
    ids = tf.where(tf.sequence_mask(lengths, tf.shape(ids)[2]), ids, PAD)
    peaks = tf.argmax(tf.cast(ids[..., None] == articles.ids[:, None, None], tf.int32), 3, tf.int32)
    return tokenizer.write(ids, lengths, peaks, articles, tokens, casing, symbols).text


@functools.lru_cache(maxsize=2)
def _traced_writer(tokenizer: Tokenizer) -> Callable:
    one = _tensors([Row(None, "")], Style())
    tensor_specs = (tf.TensorSpec([None, *part.shape[1:]], part.dtype) for part in one)
    return traced(
        functools.partial(_write, tokenizer), tf.TensorSpec([None] * 3, tf.int32), *tensor_specs
    )


def mix_in_samples(
    bound: BoundNetwork, encoded: Encoded, ids: tf.Tensor, uniform: tf.Tensor, rate: tf.Tensor
) -> tf.Tensor:
    """Returns the decoder's inputs under scheduled sampling (Bengio et al. 2015).

    With probability `rate`, each of `ids` [batch, steps] gives way to a word drawn from the model,
    given the mixed words before it. `uniform` is [batch, at least steps, 4].
    """

    def choose(t: tf.Tensor, following: Next) -> tf.Tensor:
        sample = following.sample(uniform[:, None, t, :3])
        return tf.where(uniform[:, t, 3:] < rate, sample, given[:, t, None])

    given, (batch, steps) = wide(ids), tf.unstack(tf.shape(ids))
    return _run(bound, encoded, choose, [batch, 1], steps, ends_at_stop=False).ids[:, 0]


def _run(
    bound: BoundNetwork,
    encoded: Encoded,
    choose: Callable[[tf.Tensor, Next], tf.Tensor],
    shape: list[Any],
    limit: tf.Tensor,
    ends_at_stop: bool,
) -> Rollouts:
    """Generates summaries with the ids that `choose` picks. `shape` is [batch, hypotheses]."""

    def step(t: Any, state: Any, history: Any, alive: Any, lengths: Any) -> Any:
        state, following = bound.step(encoded, state, history[:, :, -1])
        ids = tf.where(alive, choose(t, following), PAD)
        lengths += wide(alive)
        if ends_at_stop:
            alive &= ids != STOP
        return t + 1, state, tf.concat([history, ids[..., None]], axis=2), alive, lengths

    state = bound.start(encoded, shape[1])
    scalar, matrix, growing = (tf.TensorShape([None] * rank) for rank in (0, 2, 3))
    *_, history, _, lengths = tf.while_loop(
        lambda t, _, __, alive, ___: (t < limit) & tf.reduce_any(alive),
        step,
        (
            0,
            state,
            tf.fill([*shape, 1], wide(START)),
            tf.fill(shape, True),
            tf.zeros(shape, tf.int64),
        ),
        shape_invariants=(scalar, tf.nest.map_structure(loosen, state), growing, matrix, matrix),
    )
    return Rollouts(tf.cast(history[:, :, 1:], tf.int32), tf.cast(lengths, tf.int32))
