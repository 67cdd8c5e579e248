"""Names the chosen candidates' tensors as the export does. This is the last stage."""

from typing import Any

import tensorflow as tf

from tfsumm.decoding.ranking.scorers import Scores
from tfsumm.decoding.reading.windows import Windows
from tfsumm.decoding.search.candidates import Candidates
from tfsumm.text.speaker_aliases import Shifts

Outputs = dict[str, tf.Tensor]  # each [batch, n_best] or [batch, n_best, steps]
# Each sentence of a summary that was written by passages, and its source's characters, padded so.
NO_SOURCES: dict[str, Any] = {"sentences": "", "starts": -1, "ends": -1}


def named(chosen: Candidates, scores: Scores, windows: Windows) -> Outputs:
    hypotheses, written = chosen
    mask = tf.sequence_mask(hypotheses.lengths, tf.shape(hypotheses.ids)[2])
    offsets = (
        tf.gather(offset_tensor, hypotheses.peaks, batch_dims=1)
        for offset_tensor in windows.character_offsets()
    )
    start, end = (tf.where(mask, offset_tensor, 0) for offset_tensor in offsets)
    # JSON has no infinity, so a missing hypothesis gets the lowest finite score.
    score = tf.where(windows.is_empty[:, None], 0.0, tf.maximum(hypotheses.scores, tf.float32.min))
    return {
        "summary": written.text,
        "spelled": written.spelled,
        "score": score,
        "cut": hypotheses.cut,
        "read_share": windows.share[:, None] + tf.zeros_like(score),
        "unsupported": scores.unsupported,
        "signs": scores.signs,
        "risk": scores.risk,
        "length": hypotheses.lengths,
        "tokens": written.tokens,
        "p_gen": tf.where(mask, hypotheses.p_gen, 0.0),
        "span_start": start,
        "span_end": end,
    }


def without_sources(outputs: Outputs) -> Outputs:
    shape = tf.concat([tf.shape(outputs["summary"]), [1]], 0)
    return outputs | {
        key: tf.ensure_shape(tf.fill(shape, none), [None] * 3) for key, none in NO_SOURCES.items()
    }


def as_first_of(outputs: Outputs, count: int) -> Outputs:
    """Pads outputs that have one summary of each row to `count`, as when a beam finds too few."""
    missing = NO_SOURCES | {"score": tf.float32.min, "risk": 1.0}
    result = {}
    for key, first in outputs.items():
        other = tf.fill(tf.shape(first), missing[key]) if key in missing else tf.zeros_like(first)
        result[key] = tf.concat(
            [first, *[first if key == "read_share" else other] * (count - 1)], 1
        )
    return result


def shifted(outputs: Outputs, shifts: Shifts) -> Outputs:
    """Maps the offsets in `outputs` back to the text as it was before a stage rewrote it."""
    keys = outputs.keys() & {"span_start", "span_end", "starts", "ends"}
    return outputs | {key: shifts.in_original(outputs[key]) for key in sorted(keys)}
