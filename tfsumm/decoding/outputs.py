"""The last stage: the chosen candidates, under the names that the export gives them."""

import tensorflow as tf

from tfsumm.decoding.candidates import Candidates
from tfsumm.decoding.scorers import Scores
from tfsumm.decoding.windows import Windows

Outputs = dict[str, tf.Tensor]  # each [batch, n_best] or [batch, n_best, steps]


def named(chosen: Candidates, scores: Scores, windows: Windows) -> Outputs:
    found, written = chosen
    real = tf.sequence_mask(found.lengths, tf.shape(found.ids)[2])
    start, end = (
        tf.where(real, tf.gather(offsets, found.peaks, batch_dims=1), 0)
        for offsets in windows.character_offsets()
    )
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
