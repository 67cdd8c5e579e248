"""Encoding and searching a batch whose rows may ask for different styles."""

import tensorflow as tf

from tfsumm.config import DecodeOptions
from tfsumm.data.encoding import Articles
from tfsumm.decoding.beam import Hypotheses, Limits, beam_search
from tfsumm.model.pointer_generator import PointerGenerator


def search(
    model: PointerGenerator,
    articles: Articles,
    style: tf.Tensor,
    limits: Limits,
    options: DecodeOptions,
) -> Hypotheses:
    """With offsets the styles differ in every weight, so the rows of each take a turn."""
    if model.offsets is None:
        return beam_search(model, model.call(articles, style), limits, options)
    styles, _ = tf.unique(style)
    most = tf.reduce_max(limits.max_length)

    def add_style(index: tf.Tensor, found: Hypotheses) -> tuple[tf.Tensor, Hypotheses]:
        rows = tf.where(style == styles[index])  # [rows, 1]
        own_articles, own_style, own_limits = tf.nest.map_structure(
            lambda values: tf.gather(values, rows[:, 0]), (articles, style, limits)
        )
        with model.in_style(styles[index]):
            own = beam_search(model, model.call(own_articles, own_style), own_limits, options)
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
