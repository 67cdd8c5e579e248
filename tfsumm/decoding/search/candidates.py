"""The only stage that runs the network: each article's candidate summaries."""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.decoding.reading.windows import Windows
from tfsumm.decoding.request import Request
from tfsumm.decoding.search.batch_search import search
from tfsumm.decoding.search.beam import Hypotheses, Limits
from tfsumm.decoding.search.budget import cut_to
from tfsumm.decoding.search.repeats import AllowedRepeats
from tfsumm.decoding.search.whole_sentences import only_whole
from tfsumm.model.arithmetic import wide
from tfsumm.model.seam.codec import Codec, Written
from tfsumm.model.seam.network import Network
from tfsumm.options.model import DecodeOptions
from tfsumm.text.encoding import characters
from tfsumm.text.headings import without_last_headings


class Candidates(NamedTuple):
    """Every tensor starts [batch, candidates]. The likeliest come first."""

    hypotheses: Hypotheses
    written: Written


def find(
    network: Network,
    codec: Codec,
    options: DecodeOptions,
    request: Request,
    windows: Windows,
    count: tf.Tensor,
    limits_characters: bool,
    keeps_whole_sentences: bool,
) -> Candidates:
    """At most `count` for each article."""
    articles, tokens, is_empty = windows.articles, windows.tokens, windows.is_empty
    max_length = tf.where(is_empty, 1, request.max_length)
    by_article = tf.cast(request.min_share * tf.cast(articles.lengths, tf.float32), tf.int32)
    by_article = tf.clip_by_value(by_article, 1, request.min_length)
    min_length = tf.where(request.min_share > 0, by_article, request.min_length)
    limits = Limits(min_length, max_length, request.length_penalty, variety=request.variety)
    if options.block_ngram:
        limits = limits._replace(allowed=AllowedRepeats.of(codec, articles, request.banned_repeat))
    if limits_characters:
        widths = wide(codec.widths(articles, tokens))
        limits = limits._replace(max_chars=request.max_chars, widths=widths)
    found = search(network, codec, articles, request.style, limits, options)
    found = tf.nest.map_structure(lambda part: part[:, :count], found)
    if keeps_whole_sentences:
        found = only_whole(codec, found, articles)
    lengths = tf.where(is_empty[:, None], 0, found.lengths)
    form = (request.casing, request.symbols)
    written = codec.write(found.ids, lengths, found.peaks, articles, tokens, *form)
    cut = found.cut & ~is_empty[:, None]
    if limits_characters:
        most = request.max_chars[:, None] + tf.zeros_like(lengths)
        over = (most > 0) & (characters(written.text) > most)
        text = tf.where(over, cut_to(written.text, most), written.text)
        written, cut = written._replace(text=text), cut | over
    if keeps_whole_sentences:
        text = tf.where(cut, without_last_headings(written.text), written.text)
        written = written._replace(text=text)
    return Candidates(found._replace(lengths=lengths, cut=cut), written)
