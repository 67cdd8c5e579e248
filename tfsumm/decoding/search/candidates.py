"""Finds each article's candidate summaries. This is the only stage that runs the network."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfsumm.decoding.reading.windows import Windows
from tfsumm.decoding.request import Request
from tfsumm.decoding.search.batch_search import search
from tfsumm.decoding.search.hypotheses import Hypotheses, Limits
from tfsumm.decoding.search.max_chars import cut_to
from tfsumm.decoding.search.repeats import AllowedRepeats
from tfsumm.decoding.search.whole_sentences import only_whole
from tfsumm.model.base.network import Network
from tfsumm.model.base.tokenizer import Tokenizer, Written
from tfsumm.model.compute import wide
from tfsumm.options.model import DecodeOptions
from tfsumm.text import speaker_aliases
from tfsumm.text.encoding import Articles, characters
from tfsumm.text.headings import without_last_headings
from tfsumm.text.vocabulary import PAD


class Candidates(NamedTuple):
    """The candidate summaries, most probable first. Each field is [batch, candidates, ...]."""

    hypotheses: Hypotheses
    written: Written


class Steps(NamedTuple):
    """The optional steps that are traced around the search."""

    limits_characters: bool
    keeps_whole_sentences: bool
    writes_labels: bool


def find(
    network: Network,
    tokenizer: Tokenizer,
    options: DecodeOptions,
    request: Request,
    windows: Windows,
    count: tf.Tensor,
    steps: Steps,
) -> Candidates:
    """Returns at most `count` candidates for each article."""
    limits_characters, keeps_whole_sentences, writes_labels = steps
    articles, tokens, is_empty = windows.articles, windows.tokens, windows.is_empty
    max_length = tf.where(is_empty, 1, request.generation.max_length)
    by_article = tf.cast(
        request.generation.min_share * tf.cast(articles.lengths, tf.float32), tf.int32
    )
    by_article = tf.clip_by_value(by_article, 1, request.generation.min_length)
    min_length = tf.where(
        request.generation.min_share > 0, by_article, request.generation.min_length
    )
    limits = Limits(min_length, max_length, request.generation.length_penalty)
    if options.block_ngram:
        limits = limits._replace(
            allowed=AllowedRepeats.of(tokenizer, articles, request.generation.banned_repeat)
        )
    if limits_characters:
        widths = wide(tokenizer.widths(articles, tokens))
        limits = limits._replace(max_chars=request.generation.max_chars, widths=widths)
    if tokenizer.alias_ids:
        limits = _for_aliases(limits, tokenizer, request, articles)
    hypotheses = search(network, tokenizer, articles, request.style, limits, options)
    hypotheses = tf.nest.map_structure(lambda part: part[:, :count], hypotheses)
    if keeps_whole_sentences:
        hypotheses = only_whole(tokenizer, hypotheses, articles)
    lengths = tf.where(is_empty[:, None], 0, hypotheses.lengths)
    form = (request.format.casing, request.format.symbols)
    written = tokenizer.write(hypotheses.ids, lengths, hypotheses.peaks, articles, tokens, *form)
    if writes_labels:  # `spelled` keeps the aliases, as the scorers compare it with what was read
        text, shown = (speaker_aliases.labelled(tensor, request.labels) for tensor in written[:2])
        written = written._replace(text=text, tokens=shown)
    cut = hypotheses.cut & ~is_empty[:, None]
    if limits_characters:
        most = request.generation.max_chars[:, None] + tf.zeros_like(lengths)
        over = (most > 0) & (characters(written.text) > most)
        text = tf.where(over, cut_to(written.text, most), written.text)
        written, cut = written._replace(text=text), cut | over
    if keeps_whole_sentences:
        text = tf.where(cut, without_last_headings(written.text), written.text)
        written = written._replace(text=text)
    return Candidates(hypotheses._replace(lengths=lengths, cut=cut), written)


def _for_aliases(
    limits: Limits, tokenizer: Tokenizer, request: Request, articles: Articles
) -> Limits:
    """Bans an alias that stands for nobody, and gives any other the width of its
    speaker's label.
    """
    ids, indices = map(list, zip(*tokenizer.alias_ids, strict=True))
    labels = tf.gather(request.labels, indices, axis=1)  # [batch, ids]
    is_read = tf.reduce_any(articles.ids[..., None] == ids, axis=1)
    is_read = tf.reduce_any(is_read[:, None] & (np.c_[indices] == indices), axis=2)  # by any id
    might_stray = request.reading.has_learned_aliases | tf.reduce_any(labels != "", axis=1)
    is_stray = might_stray[:, None] & ~is_read & (labels == "")
    limits = limits._replace(banned=tf.where(is_stray, wide(ids), PAD))
    if not tf.is_tensor(limits.widths):
        return limits
    longer_by = characters(labels) - [len(speaker_aliases.NAMES[index]) for index in indices]
    longer_by = wide(tf.where(labels == "", 0, longer_by))
    widths = tf.tensor_scatter_nd_add(
        tf.transpose(limits.widths), np.c_[ids], tf.transpose(longer_by)
    )
    return limits._replace(widths=tf.transpose(widths))
