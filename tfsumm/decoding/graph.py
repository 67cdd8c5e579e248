"""Raw strings in, strings out: the graph that both Python and the export run."""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.data.casing import CASINGS
from tfsumm.data.encoding import TextEncoder, padded
from tfsumm.data.rendering import render
from tfsumm.decoding.beam import Limits
from tfsumm.decoding.by_style import search
from tfsumm.model.attention import coverage_loss
from tfsumm.model.compute import Compute
from tfsumm.model.pointer_generator import PointerGenerator
from tfsumm.model.trained import Style, TrainedModel


class Request(NamedTuple):
    """Each [batch]."""

    article: tf.Tensor
    style: tf.Tensor  # 1 for the target
    casing: tf.Tensor  # an index into CASINGS
    min_length: tf.Tensor
    max_length: tf.Tensor
    length_penalty: tf.Tensor


def style_settings(name: str, style: Style) -> tuple[int, int, int, int, float]:
    """A row of a `Request`, without its article."""
    casing = CASINGS.index(style.casing)
    return int(name == "target"), casing, style.min_length, style.max_length, style.length_penalty


class SummaryGraph:
    """A trained model's variables and tables, and the computations over them."""

    def __init__(self, trained: TrainedModel, compute: Compute | None = None) -> None:
        self.trained = trained
        self.text = TextEncoder(trained.vocabulary, trained.options)
        self.model = PointerGenerator.of(trained.options, trained.weights, compute)

    def summarize(self, request: Request, n_best: int) -> dict[str, tf.Tensor]:
        """The `n_best` summaries: each value is [batch, n_best] or [batch, n_best, steps]."""
        articles, tokens = self.text.articles(request.article)
        empty = tokens.words.row_lengths() == 0
        max_length = tf.where(empty, 1, request.max_length)
        limits = Limits(request.min_length, max_length, request.length_penalty)
        found = search(self.model, articles, request.style, limits, self.trained.decode)
        ids, peaks, p_gen, lengths, scores, cut = (part[:, :n_best] for part in found)
        lengths = tf.where(empty[:, None], 0, lengths)
        spellings = tf.constant(self.trained.vocabulary.spellings)
        mode = self.trained.options.tokenizer
        text, words = render(ids, lengths, peaks, articles, tokens, spellings, request.casing, mode)

        real = tf.sequence_mask(lengths, tf.shape(ids)[2])
        start, end = (
            tf.where(real, tf.gather(offsets, peaks, batch_dims=1), 0)
            for offsets in _character_offsets(tokens.text, tokens.start, tokens.end)
        )
        return {
            "summary": text,
            # JSON has no infinity, so a missing hypothesis gets the lowest finite score.
            "score": tf.where(empty[:, None], 0.0, tf.maximum(scores, tf.float32.min)),
            "cut": cut & ~empty[:, None],
            "length": lengths,
            "tokens": words,
            "p_gen": tf.where(real, p_gen, 0.0),
            "span_start": start,
            "span_end": end,
        }

    def score(
        self, article: tf.Tensor, summary: tf.Tensor, style: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """Teacher-forces each `summary` in the one `style`. Every value starts [batch, ...]."""
        articles, tokens = self.text.articles(article)
        summaries = self.text.summaries(summary, articles, tokens)
        real = tf.sequence_mask(summaries.lengths, tf.shape(summaries.ids)[1], tf.float32)
        with self.model.in_style(style):
            encoded = self.model.call(articles, tf.fill(tf.shape(article), style))
            forced = self.model.teacher_force(encoded, summaries.ids)
            _, log_probs = self.model.likelihood(encoded, forced, summaries.ids, real)
        overlap = tf.reduce_sum(real * tf.transpose(coverage_loss(forced.attention)), axis=1)
        start, end = _character_offsets(tokens.text, tokens.start, tokens.end)
        return {
            "log_probs": log_probs,
            "coverage_loss": overlap / tf.cast(summaries.lengths, tf.float32),
            "length": summaries.lengths,
            "attention": tf.transpose(forced.attention, [1, 0, 2]),
            "positions": tokens.words.row_lengths(),
            "spans": tf.stack([start, end], axis=2),
        }


def _character_offsets(text: tf.Tensor, *offsets: tf.RaggedTensor) -> list[tf.Tensor]:
    """Byte offsets into `text` [batch] -> offsets in characters, padded [batch, positions]."""
    bytes_ = tf.io.decode_raw(tf.strings.reduce_join(text), tf.uint8)
    begins = tf.cast(tf.cast(bytes_, tf.int32) // 64 != 2, tf.int32)  # not 10xxxxxx
    before = tf.concat([[0], tf.cumsum(begins)], 0)
    origins = tf.cumsum(tf.strings.length(text), exclusive=True)[:, None]
    return [
        tf.gather(before, origins + padded(part, part.values, 0)) - tf.gather(before, origins)
        for part in offsets
    ]
