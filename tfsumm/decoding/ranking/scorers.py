"""Scores the faults of each candidate, and orders the candidates by them."""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.decoding.ranking import risk
from tfsumm.decoding.reading.windows import Windows
from tfsumm.decoding.request import Request
from tfsumm.decoding.search.candidates import Candidates
from tfsumm.decoding.search.hypotheses import Hypotheses
from tfsumm.decoding.search.repeats import said_again
from tfsumm.text.excerpts import MOST_BYTES
from tfsumm.text.spelling import unsupported
from tfsumm.text.word_splitter import valid_start

_MOST_REPEATS = 1000


class Scores(NamedTuple):
    """The faults of each candidate. Each field is [batch, candidates, ...]."""

    unsupported: tf.Tensor  # the names and numbers that the article lacks, with spaces between
    repeats: tf.Tensor  # see `said_again`; 0 if they are not counted
    signs: tf.Tensor  # [batch, candidates, signs]; what `risk` is made from
    risk: tf.Tensor


def score(
    candidates: Candidates, windows: Windows, request: Request, counts_repeats: bool
) -> Scores:
    hypotheses, written = candidates
    document = valid_start(request.sources, MOST_BYTES)
    lacking = unsupported(written.spelled, document, request.format.casing)
    signs = risk.signs(hypotheses, windows.articles)
    risks = risk.risk(
        signs, hypotheses.cut | _was_diverted(hypotheses) | (lacking != ""), request.risk_weights
    )
    repeats = said_again(written.spelled, document) if counts_repeats else 0 * hypotheses.lengths
    risks = tf.where(hypotheses.lengths > 0, risks, 1.0)
    return Scores(tf.strings.strip(lacking), repeats, signs, risks)


def best(
    candidates: Candidates, scores: Scores, count: tf.Tensor, prefer_supported: bool
) -> tuple[Candidates, Scores]:
    """Returns the `count` least faulty candidates. Among equals, the more probable stays first."""
    hypotheses = candidates.hypotheses
    gravest_first = [hypotheses.scores == float("-inf"), _was_diverted(hypotheses), hypotheses.cut]
    gravest_first += [scores.unsupported != ""] * prefer_supported
    demerit = tf.zeros_like(hypotheses.lengths)
    for fault in gravest_first:
        demerit = 2 * demerit + tf.cast(fault, tf.int32)
    demerit = demerit * _MOST_REPEATS + tf.minimum(scores.repeats, _MOST_REPEATS - 1)
    size = tf.shape(demerit)[1]
    order = tf.math.top_k(-(demerit * size + tf.range(size)), count).indices
    return tf.nest.map_structure(lambda x: tf.gather(x, order, batch_dims=1), (candidates, scores))


def _was_diverted(hypotheses: Hypotheses) -> tf.Tensor:
    return tf.reduce_any(hypotheses.diverted, axis=2)
