"""Replaces a document that is too long with its best sentences. It runs in graph."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.model import networks
from tfsumm.model.model_config import ModelConfig
from tfsumm.text import excerpts
from tfsumm.text.encoding import Reading
from tfsumm.text.excerpts import SCORER_SIZE
from tfsumm.text.tracing import traced
from tfsumm.text.word_splitter import bytes_read


class Chosen(NamedTuple):
    """The selected text of each row.

    Each field is [batch, ...]. The last two fields are an `Excerpt`'s, padded.
    """

    text: tf.Tensor  # what the tokenizer is given
    room: tf.Tensor  # the bytes that the tokenizer takes of the document, or 0 if it all fits
    share: tf.Tensor  # of the document's bytes
    starts: tf.Tensor
    skipped: tf.Tensor

    def in_document(self, offsets: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
        """Maps `offsets` [batch, hypotheses, steps] from `text` to the document, given their
        tokens' `starts`.
        """
        passed = tf.cast(starts[..., None] >= self.starts[:, None, None], tf.int32)
        sentence = tf.reduce_sum(passed, axis=3) - 1
        return offsets + tf.gather(self.skipped, sentence, batch_dims=1)

    def located(self, outputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Rewrites the spans and the read share in `outputs` so that they refer to the whole
        document.
        """
        starts, mask = outputs["span_start"], outputs["span_end"] > 0
        keys = ("span_start", "span_end")
        spans = {key: tf.where(mask, self.in_document(outputs[key], starts), 0) for key in keys}
        return outputs | spans | {"read_share": outputs["read_share"] * self.share[:, None]}


@functools.lru_cache(maxsize=4)
def chooser(model_config: ModelConfig) -> Callable[[tf.Tensor, tf.Tensor, tf.Tensor], Chosen]:
    """Returns a traced function of documents [batch], scorers [batch, SCORER_SIZE] and whether each
    is read in windows.

    A scorer of zeros truncates.
    """
    tokenizer = networks.tokenizer_for(model_config)
    most = max(model_config.options.max_enc_steps, tokenizer.most_tokens // 4)  # sentences

    def filled(values: Any, filler: int) -> tf.Tensor:
        return tf.pad(values, [[0, most - tf.size(values)]], constant_values=filler)

    def one(row: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, ...]:
        document, scorer, room = row
        text, starts, skipped = tf.cond(
            (room > 0) & tf.reduce_any(scorer != 0),
            lambda: excerpts.excerpt(document, scorer, room, most),
            lambda: excerpts.Excerpt(document, tf.zeros([1], tf.int32), tf.zeros([1], tf.int32)),
        )
        return text, filled(starts, tf.int32.max), filled(skipped, 0)

    def choose(documents: tf.Tensor, scorers: tf.Tensor, in_windows: tf.Tensor) -> Chosen:
        reading = Reading(tf.zeros_like(in_windows, tf.int32), in_windows)
        ends, is_long = bytes_read(documents, tokenizer.articles(documents, reading)[1])
        room, numbers = tf.where(is_long, ends, 0), tf.TensorSpec([most], tf.int32)
        text, starts, skipped = tf.map_fn(
            one,
            (documents, scorers, room),
            parallel_iterations=1,
            fn_output_signature=(tf.TensorSpec([], tf.string), numbers, numbers),
        )
        kept, whole = (tf.maximum(tf.strings.length(strings), 1) for strings in (text, documents))
        return Chosen(text, room, tf.cast(kept / whole, tf.float32), starts, skipped)

    texts, flags = (tf.TensorSpec([None], kind) for kind in (tf.string, tf.bool))
    return traced(choose, texts, tf.TensorSpec([None, SCORER_SIZE]), flags)
