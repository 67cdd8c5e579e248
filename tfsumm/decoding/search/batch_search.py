"""Searches a batch: one style's rows at a time, and its short and long halves side by side."""

from collections.abc import Callable

import tensorflow as tf

from tfsumm.decoding.search.beam import beam_search
from tfsumm.decoding.search.hypotheses import Hypotheses, Limits
from tfsumm.model.base.network import Network
from tfsumm.model.base.tokenizer import Tokenizer
from tfsumm.model.loops import not_lowered
from tfsumm.options.model import DecodeOptions
from tfsumm.text.encoding import Articles

_HALVED_FROM = 16  # articles; each half reads every weight, which fewer do not repay


def search(
    network: Network,
    tokenizer: Tokenizer,
    articles: Articles,
    style: tf.Tensor,
    limits: Limits,
    options: DecodeOptions,
) -> Hypotheses:
    """Searches a batch.

    Styles with weight deltas differ in every weight, so their rows are searched apart.
    """

    def search_in(style: tf.Tensor, articles: Articles, limits: Limits) -> Hypotheses:
        bound = network.bind_style(style, options.shortlist)
        return beam_search(bound, tokenizer, bound.encode(articles), limits, options)

    if network.deltas is None and not network.searches_halves:
        return search_in(style, articles, limits)
    most, beams = tf.reduce_max(limits.max_length), [tf.size(style), options.beam_size]

    def search_next_style(
        waiting: tf.Tensor, hypotheses_so_far: Hypotheses
    ) -> tuple[tf.Tensor, Hypotheses]:
        name = style[tf.argmax(waiting)]
        chosen = waiting & (style == name)
        rows = tf.where(chosen)  # [rows, 1]
        ids, tags, lengths = (tf.gather(part, rows[:, 0]) for part in articles)
        own_limits = tf.nest.map_structure(lambda part: tf.gather(part, rows[:, 0]), limits)
        longest = tf.reduce_max(lengths)
        style_hypotheses = search_in(
            name, Articles(ids[:, :longest], tags[:, :longest], lengths), own_limits
        )
        padding = [[0, 0], [0, 0], [0, most - tf.shape(style_hypotheses.ids)[2]]]
        parts = [
            tf.pad(part, padding) if part.shape.rank == 3 else part for part in style_hypotheses
        ]
        placed = map(tf.tensor_scatter_nd_update, hypotheses_so_far, [rows] * len(parts), parts)
        return waiting & ~chosen, Hypotheses(*placed)

    def search_rows(wanted: tf.Tensor) -> Hypotheses:
        """Rows that are not `wanted` [batch] are zeros."""
        nothing = Hypotheses(
            *(tf.zeros([*beams, most], kind) for kind in (tf.int32, tf.int32, tf.float32, tf.bool)),
            *(tf.zeros(beams, kind) for kind in (tf.int32, tf.float32, tf.bool)),
        )
        start = (wanted, nothing)
        results = tf.while_loop(
            lambda waiting, _: tf.reduce_any(waiting),
            search_next_style,
            start,
            parallel_iterations=1,
        )
        return not_lowered(results)[1]

    if network.searches_halves:
        hypotheses = _side_by_side(search_rows, articles.lengths)
    else:
        hypotheses = search_rows(tf.fill(tf.shape(style), True))
    steps = tf.maximum(tf.reduce_max(hypotheses.lengths), 1)
    return Hypotheses(
        *(part[:, :, :steps] if part.shape.rank == 3 else part for part in hypotheses)
    )


def _side_by_side(search_rows: Callable[[tf.Tensor], Hypotheses], lengths: tf.Tensor) -> Hypotheses:
    """Searches two halves of the batch in parallel, because one step's ops are too small for two
    cores to share.
    """
    batch = tf.size(lengths)
    ranks = tf.math.invert_permutation(tf.math.top_k(lengths, batch).indices)
    is_short = (ranks >= batch // 2) & (batch >= _HALVED_FROM)
    # The rounds of one loop wait for each other, and two calls do not. Inlined, it compiles twice.
    call = tf.function(search_rows, autograph=False, experimental_attributes={"_noinline": True})
    return tf.nest.map_structure(
        lambda short, long: tf.raw_ops.Select(condition=is_short, x=short, y=long),
        call(is_short),
        call(~is_short),
    )
