"""The last stage: the chosen candidates, under the names that the export gives them."""

import tensorflow as tf

from tfsumm.decoding.ranking.scorers import Scores
from tfsumm.decoding.reading.windows import Windows
from tfsumm.decoding.search.candidates import Candidates

Outputs = dict[str, tf.Tensor]  # each [batch, n_best] or [batch, n_best, steps]


def named(chosen: Candidates, scores: Scores, windows: Windows) -> Outputs:
    found, written = chosen
    real = tf.sequence_mask(found.lengths, tf.shape(found.ids)[2])
    offsets = (tf.gather(each, found.peaks, batch_dims=1) for each in windows.character_offsets())
    start, end = (tf.where(real, each, 0) for each in offsets)
    # JSON has no infinity, so a missing hypothesis gets the lowest finite score.
    score = tf.where(windows.is_empty[:, None], 0.0, tf.maximum(found.scores, tf.float32.min))
    return {
        "summary": written.text,
        "spelled": written.spelled,
        "score": score,
        "cut": found.cut,
        "read_share": windows.share[:, None] + tf.zeros_like(score),
        "unsupported": scores.unsupported,
        "signs": scores.signs,
        "risk": scores.risk,
        "length": found.lengths,
        "tokens": written.tokens,
        "p_gen": tf.where(real, found.p_gen, 0.0),
        "span_start": start,
        "span_end": end,
    }
