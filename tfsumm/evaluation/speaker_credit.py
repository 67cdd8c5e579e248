"""Whether a model knows who did what: does it prefer a reference to its exchanged twin?"""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfsumm.data import named_rows
from tfsumm.data.rows import Row
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.text import speakers
from tfsumm.text.tracing import traced

FEWEST_ROWS = 10  # with fewer twins, the corpus is not one of conversations


@functools.cache
def _exchanger() -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    def twin(article: tf.Tensor, summary: tf.Tensor) -> tf.Tensor:
        return speakers.exchanged(summary[None], speakers.in_order(article))

    return traced(twin, *[tf.TensorSpec([], tf.string)] * 2)


def twins(rows: Sequence[Row]) -> dict[int, str]:
    """By its place, the twin of each row's summary that names a speaker."""
    found = {}
    for place, (row, named) in enumerate(zip(rows, named_rows.named(rows), strict=True)):
        twin = _exchanger()(tf.constant(named.article), tf.constant(named.summary))
        if twin.numpy()[0].decode() != named.summary:
            found[place] = named_rows.labelled(twin[None], [row]).numpy()[0, 0].decode()
    return found


def right_speaker_share(
    summarizer: Summarizer, rows: Sequence[Row], style: str, log_probs: Sequence[Sequence[float]]
) -> float | None:
    """The share of the references that are likelier than their twins. They have `log_probs`."""
    if len(found := twins(rows)) < FEWEST_ROWS:
        return None
    scored = summarizer.score(((rows[place], twin) for place, twin in found.items()), style)
    pairs = zip(found, scored, strict=True)
    return float(np.mean([sum(log_probs[place]) > sum(twin.log_probs) for place, twin in pairs]))
