"""Raw strings in, strings out: the graph that both Python and the export run."""

import functools
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfsumm.decoding import reading, risk
from tfsumm.decoding.beam import Hypotheses, Limits
from tfsumm.decoding.budget import again_where_over, cut_to
from tfsumm.decoding.reading import traced
from tfsumm.decoding.turns import search
from tfsumm.model import networks
from tfsumm.model.arithmetic import Arithmetic, wide
from tfsumm.model.roles import Weights, with_offsets
from tfsumm.model.seam import Written
from tfsumm.storage.trained import Style, TrainedModel
from tfsumm.text.casing import CASINGS
from tfsumm.text.encoding import Articles, characters, padded
from tfsumm.text.spelling import unsupported
from tfsumm.text.tokenizer import Tokens, bytes_read

_TEXTS, _NUMBERS = (tf.TensorSpec([None], kind) for kind in (tf.string, tf.int32))
_NUMBER = tf.TensorSpec([], tf.int32)
_TRACING = threading.RLock()  # threads that make their first call together wait for one trace


class Request(NamedTuple):
    """Each starts [batch]."""

    article: tf.Tensor
    style: tf.Tensor  # its name in the network
    casing: tf.Tensor  # an index into CASINGS
    min_length: tf.Tensor
    max_length: tf.Tensor
    length_penalty: tf.Tensor
    max_chars: tf.Tensor
    risk_weights: tf.Tensor
    scorer: tf.Tensor  # zeros, to truncate


def style_settings(known_as: str, style: Style) -> tuple[Any, ...]:
    """A row of a `Request`, without its article."""
    lengths = (style.min_length, style.max_length, style.length_penalty, style.max_chars)
    scorer = style.scorer if style.selects else (0.0,) * reading.SCORER_SIZE
    weights = (np.array(each, np.float32) for each in (style.risk or risk.usual_weights(), scorer))
    return known_as, CASINGS.index(style.casing), *lengths, *weights


def request_for(article: tf.Tensor, rows: list[tuple[Any, ...]], chosen: tf.Tensor) -> Request:
    """Each of `article` [batch] with its `chosen` one of those `style_settings`."""
    columns = (tf.stack(column) for column in zip(*rows, strict=True))
    return Request(article, *(tf.gather(column, chosen) for column in columns))


class SummaryGraph:
    """A model's network and codec, and the traced computations over them."""

    def __init__(self, trained: TrainedModel, with_coverage: bool = False) -> None:
        self._decode, self._blueprint = trained.decode, trained.blueprint
        self._traced: dict[bool, Callable[..., dict[str, tf.Tensor]]] = {}
        self.codec = networks.codec_for(trained.blueprint)
        self.network = networks.network_for(
            trained.blueprint, trained.weights, Arithmetic(forward_only=True), with_coverage
        )

    def assign(self, weights: Weights) -> None:
        """Offsets that `weights` lack are zero, which changes no summary."""
        self.network.assign_weights(with_offsets(weights) if self.network.offsets else weights)

    def summarize(
        self, request: Request, n_best: int, styles: Iterable[Style]
    ) -> dict[str, tf.Tensor]:
        """The `n_best` summaries: each value is [batch, n_best] or [batch, n_best, steps].

        `styles` are all that the rows may have. What none of them needs is never traced.
        """
        styles = list(styles)
        limited = any(style.max_chars for style in styles)
        with _TRACING:
            if limited not in self._traced:
                vectors = [tf.TensorSpec([None, None])] * 2
                lengths = (_NUMBERS, _NUMBERS, tf.TensorSpec([None]), _NUMBERS)
                spec = Request(_TEXTS, _TEXTS, _NUMBERS, *lengths, *vectors)
                self._traced[limited] = traced(
                    functools.partial(self._summarize, limited), spec, _NUMBER
                )
            if any(style.selects for style in styles):
                reading.chooser(self._blueprint)

        def run(request: Request) -> dict[str, tf.Tensor]:
            return self._traced[limited](request, tf.constant(n_best))

        search_all = functools.partial(again_where_over, run) if limited else run
        if not any(style.selects for style in styles):
            return search_all(request)
        chosen = reading.chooser(self._blueprint)(request.article, request.scorer)
        found = search_all(request._replace(article=chosen.text))
        starts, real = found["span_start"], found["span_end"] > 0
        spans = {
            key: tf.where(real, chosen.in_document(found[key], starts), 0)
            for key in ("span_start", "span_end")
        }
        return found | spans | {"read_share": found["read_share"] * chosen.share[:, None]}

    @functools.cached_property
    def score(self) -> Callable[..., dict[str, tf.Tensor]]:
        return traced(self._score, _TEXTS, _TEXTS, tf.TensorSpec([], tf.string), _NUMBER)

    def _summarize(
        self, limited: bool, request: Request, n_best: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        articles, tokens = self.codec.articles(request.article)
        empty = tokens.words.row_lengths() == 0
        max_length = tf.where(empty, 1, request.max_length)
        limits = Limits(request.min_length, max_length, request.length_penalty)
        if limited:
            widths = wide(self.codec.widths(articles, tokens))
            limits = limits._replace(max_chars=request.max_chars, widths=widths)
        found = search(self.network, self.codec, articles, request.style, limits, self._decode)
        found = found._replace(lengths=tf.where(empty[:, None], 0, found.lengths))
        found, written, lacking = self._written(found, articles, tokens, request, n_best, limited)

        ids, peaks, p_gen, lengths, scores, cut = found
        real, cut = tf.sequence_mask(lengths, tf.shape(ids)[2]), cut & ~empty[:, None]
        start, end = (
            tf.where(real, tf.gather(offsets, peaks, batch_dims=1), 0)
            for offsets in _character_offsets(tokens)
        )
        signs = risk.signs(found, articles)
        read, is_long = bytes_read(request.article, tokens)
        share = tf.cast(read / tf.maximum(tf.strings.length(request.article), 1), tf.float32)
        return {
            "summary": written.text,
            "spelled": written.spelled,
            "unsupported": tf.strings.strip(lacking),
            # JSON has no infinity, so a missing hypothesis gets the lowest finite score.
            "score": tf.where(empty[:, None], 0.0, tf.maximum(scores, tf.float32.min)),
            "cut": cut,
            "read_share": tf.where(is_long[:, None], share[:, None], tf.ones_like(scores)),
            "signs": signs,
            "risk": tf.where(
                lengths > 0, risk.risk(signs, cut | (lacking != ""), request.risk_weights), 1.0
            ),
            "length": lengths,
            "tokens": written.tokens,
            "p_gen": tf.where(real, p_gen, 0.0),
            "span_start": start,
            "span_end": end,
        }

    def _written(
        self,
        found: Hypotheses,
        articles: Articles,
        tokens: Tokens,
        request: Request,
        n_best: tf.Tensor,
        limited: bool,
    ) -> tuple[Hypotheses, Written, tf.Tensor]:
        """The `n_best` of `found`, their text, and their unsupported words."""
        reorders = limited or self._decode.prefer_supported
        if not reorders:  # the others need not be written out
            found = tf.nest.map_structure(lambda part: part[:, :n_best], found)
        written = self.codec.write(
            found.ids, found.lengths, found.peaks, articles, tokens, request.casing
        )
        lacking = unsupported(written.spelled, tokens.text, request.casing)
        if not reorders:
            return found, written, lacking
        if limited:
            most = request.max_chars[:, None] + tf.zeros_like(found.lengths)
            over = (most > 0) & (characters(written.text) > most)
            written = written._replace(
                text=tf.where(over, cut_to(written.text, most), written.text)
            )
            found = found._replace(cut=found.cut | over)
        faults = [found.scores == float("-inf"), found.cut]
        faults += [lacking != ""] * self._decode.prefer_supported
        order = _least_faulty_first(faults)[:, :n_best]
        return tf.nest.map_structure(
            lambda part: tf.gather(part, order, batch_dims=1), (found, written, lacking)
        )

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
