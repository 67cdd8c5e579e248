"""Encoding and searching a batch whose rows may ask for different styles."""

import tensorflow as tf

from tfsumm.config import DecodeOptions
from tfsumm.decoding.beam import Hypotheses, Limits, beam_search
from tfsumm.model.seam import Codec, Network
from tfsumm.text.encoding import Articles


def search(
    network: Network,
    codec: Codec,
    articles: Articles,
    style: tf.Tensor,
    limits: Limits,
    options: DecodeOptions,
) -> Hypotheses:
    """With offsets the styles differ in every weight, so the rows of each take a turn."""

    def search_in(style: tf.Tensor, articles: Articles, limits: Limits) -> Hypotheses:
        styled = network.in_style(style, options.shortlist)
        return beam_search(styled, codec, styled.encode(articles), limits, options)

    if network.offsets is None:
        return search_in(style, articles, limits)
    styles, _ = tf.unique(style)
    most = tf.reduce_max(limits.max_length)

    def add_style(index: tf.Tensor, found: Hypotheses) -> tuple[tf.Tensor, Hypotheses]:
        rows = tf.where(style == styles[index])  # [rows, 1]
        chosen = tf.nest.map_structure(lambda x: tf.gather(x, rows[:, 0]), (articles, limits))
        own = search_in(styles[index], *chosen)
        padding = [[0, 0], [0, 0], [0, most - tf.shape(own.ids)[2]]]
        parts = [tf.pad(part, padding) if part.shape.rank == 3 else part for part in own]
        placed = map(tf.tensor_scatter_nd_update, found, [rows] * len(parts), parts)
        return index + 1, Hypotheses(*placed)

    beams = [tf.size(style), options.beam_size]
    nothing = Hypotheses(
        *(tf.zeros([*beams, most], kind) for kind in (tf.int32, tf.int32, tf.float32)),
        *(tf.zeros(beams, kind) for kind in (tf.int32, tf.float32, tf.bool)),
    )
    _, found = tf.while_loop(
        lambda index, _: index < tf.size(styles), add_style, (0, nothing), parallel_iterations=1
    )
    steps = tf.maximum(tf.reduce_max(found.lengths), 1)
    return Hypotheses(*(part[:, :, :steps] if part.shape.rank == 3 else part for part in found))
