"""Raw strings in, strings out: the graph that both Python and the export run."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.decoding.beam import Limits
from tfsumm.decoding.by_style import search
from tfsumm.model import networks
from tfsumm.model.roles import Weights, with_offsets
from tfsumm.storage.trained import Style, TrainedModel
from tfsumm.text.casing import CASINGS
from tfsumm.text.encoding import padded
from tfsumm.text.spelling import unsupported
from tfsumm.text.tokenizer import Tokens

_TEXTS, _NUMBERS = (tf.TensorSpec([None], kind) for kind in (tf.string, tf.int32))
_NUMBER = tf.TensorSpec([], tf.int32)


class Request(NamedTuple):
    """Each [batch]."""

    article: tf.Tensor
    style: tf.Tensor  # its name
    casing: tf.Tensor  # an index into CASINGS
    min_length: tf.Tensor
    max_length: tf.Tensor
    length_penalty: tf.Tensor


def style_settings(name: str, style: Style) -> tuple[str, int, int, int, float]:
    """A row of a `Request`, without its article."""
    casing = CASINGS.index(style.casing)
    return name, casing, style.min_length, style.max_length, style.length_penalty


class SummaryGraph:
    """A model's network and codec, and the traced computations over them."""

    def __init__(self, trained: TrainedModel, with_coverage: bool = False) -> None:
        self._decode = trained.decode
        self.codec = networks.codec_for(trained.blueprint)
        self.network = networks.network_for(trained.blueprint, trained.weights, None, with_coverage)

    def assign(self, weights: Weights) -> None:
        """Offsets that `weights` lack are zero, which changes no summary."""
        self.network.assign_weights(with_offsets(weights) if self.network.offsets else weights)

    # Concrete, as a `tf.function` would be traced again for the export.
    @functools.cached_property
    def summarize(self) -> Callable[[Request, tf.Tensor], dict[str, tf.Tensor]]:
        request = Request(_TEXTS, _TEXTS, _NUMBERS, _NUMBERS, _NUMBERS, tf.TensorSpec([None]))
        return _traced(self._summarize, request, _NUMBER)

    @functools.cached_property
    def score(self) -> Callable[..., dict[str, tf.Tensor]]:
        return _traced(self._score, _TEXTS, _TEXTS, tf.TensorSpec([], tf.string), _NUMBER)

    def _summarize(self, request: Request, n_best: tf.Tensor) -> dict[str, tf.Tensor]:
        """The `n_best` summaries: each value is [batch, n_best] or [batch, n_best, steps]."""
        articles, tokens = self.codec.articles(request.article)
        empty = tokens.words.row_lengths() == 0
        max_length = tf.where(empty, 1, request.max_length)
        limits = Limits(request.min_length, max_length, request.length_penalty)
        found = search(self.network, self.codec, articles, request.style, limits, self._decode)
        found = found._replace(lengths=tf.where(empty[:, None], 0, found.lengths))
        if not self._decode.prefer_supported:  # the others need not be written out
            found = tf.nest.map_structure(lambda part: part[:, :n_best], found)
        written = self.codec.write(
            found.ids, found.lengths, found.peaks, articles, tokens, request.casing
        )
        lacking = unsupported(written.spelled, tokens.text, request.casing)
        if self._decode.prefer_supported:
            faults = [found.scores == float("-inf"), found.cut, lacking != ""]
            order = _least_faulty_first(faults)[:, :n_best]
            found, written, lacking = tf.nest.map_structure(
                lambda part: tf.gather(part, order, batch_dims=1), (found, written, lacking)
            )

        ids, peaks, p_gen, lengths, scores, cut = found
        real = tf.sequence_mask(lengths, tf.shape(ids)[2])
        start, end = (
            tf.where(real, tf.gather(offsets, peaks, batch_dims=1), 0)
            for offsets in _character_offsets(tokens)
        )
        return {
            "summary": written.text,
            "spelled": written.spelled,
            "unsupported": tf.strings.strip(lacking),
            # JSON has no infinity, so a missing hypothesis gets the lowest finite score.
            "score": tf.where(empty[:, None], 0.0, tf.maximum(scores, tf.float32.min)),
            "cut": cut & ~empty[:, None],
            "length": lengths,
            "tokens": written.tokens,
            "p_gen": tf.where(real, p_gen, 0.0),
            "span_start": start,
            "span_end": end,
        }

    def _score(
        self, article: tf.Tensor, summary: tf.Tensor, style: tf.Tensor, casing: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """Teacher-forces each `summary` in the one `style`. Every value starts [batch, ...]."""
        articles, tokens = self.codec.articles(article)
        casing = tf.fill(tf.shape(article), casing)
        ids, _, lengths = self.codec.summaries(summary, articles, tokens, casing)
        real = tf.sequence_mask(lengths, tf.shape(ids)[1], tf.float32)
        styled = self.network.in_style(style)
        forced = styled.force(styled.encode(articles), ids[:, None], real[:, None])
        overlap = tf.reduce_sum(real * forced.coverage_loss()[:, 0], axis=1)
        return {
            "log_probs": forced.log_probs[:, 0],
            "coverage_loss": overlap / tf.cast(lengths, tf.float32),
            "length": lengths,
            "attention": forced.attention[:, 0],
            "positions": tokens.words.row_lengths(),
            "spans": tf.stack(_character_offsets(tokens), axis=2),
        }


def _traced(function: Callable, *specs: Any) -> Callable:
    with tf.init_scope():
        return tf.function(function, autograph=False).get_concrete_function(*specs)


def _least_faulty_first(faults: list[tf.Tensor]) -> tf.Tensor:
    """The hypotheses' order, from `faults` [batch, hypotheses], gravest first. Ties keep theirs."""
    demerit = tf.zeros_like(faults[0], tf.int32)
    for fault in faults:
        demerit = 2 * demerit + tf.cast(fault, tf.int32)
    count = tf.shape(demerit)[1]
    return tf.math.top_k(-(demerit * count + tf.range(count)), count).indices


def _character_offsets(tokens: Tokens) -> list[tf.Tensor]:
    """Where each token starts and ends, in characters and not bytes: [batch, positions]."""
    bytes_ = tf.io.decode_raw(tf.strings.reduce_join(tokens.text), tf.uint8)
    begins = tf.cast(tf.cast(bytes_, tf.int32) // 64 != 2, tf.int32)  # not 10xxxxxx
    before = tf.concat([[0], tf.cumsum(begins)], 0)
    origins = tf.cumsum(tf.strings.length(tokens.text), exclusive=True)[:, None]
    return [
        tf.gather(before, origins + padded(part, part.values, 0)) - tf.gather(before, origins)
        for part in (tokens.start, tokens.end)
    ]
