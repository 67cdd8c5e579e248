"""Reads Windows line ends as plain ones, so that they change no summary."""

import tensorflow as tf

from tfsumm.decoding.request import Request
from tfsumm.text.encoding import characters, padded
from tfsumm.text.speaker_aliases import Shifts


def read(request: Request) -> tuple[Request, Shifts]:
    """Returns `request` with plain line ends, and the shifts that map its offsets back to the text
    as sent.
    """
    count = tf.size(request.document)
    indices, lines, _ = tf.raw_ops.StringSplitV2(input=request.document, sep="\r\n")
    owners, sizes = tf.cast(indices[:, 0], tf.int32), characters(lines) + 1
    totals = tf.math.unsorted_segment_sum(sizes, owners, count)
    ends = tf.cumsum(sizes) - tf.gather(tf.cumsum(totals, exclusive=True), owners)
    rows = tf.RaggedTensor.from_value_rowids(ends, owners, count, validate=False)
    shifts = Shifts(padded(rows, ends, tf.int32.max), padded(rows, tf.ones_like(ends), 0))
    text, prompt = (
        tf.strings.regex_replace(x, "\r\n", "\n") for x in (request.document, request.prompt)
    )
    return request._replace(article=text, document=text, prompt=prompt), shifts
