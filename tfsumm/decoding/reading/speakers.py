"""Gives anonymous speakers their aliases, before any sentence is selected."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfsumm.decoding.request import Request
from tfsumm.text import speaker_aliases
from tfsumm.text.speaker_aliases import Shifts
from tfsumm.text.tracing import traced


class Named(NamedTuple):
    """Rows with their speaker aliases. Each field is [batch, ...]."""

    document: tf.Tensor
    prompt: tf.Tensor
    labels: tf.Tensor
    shifts: Shifts  # those of the document

    def asked_for(self, request: Request) -> Request:
        texts = {"article": self.document, "document": self.document, "prompt": self.prompt}
        return request._replace(**texts, labels=self.labels)


def read(request: Request) -> Named:
    return _reader()(request.document, request.prompt, request.reading.reads_aliases)


@functools.cache
def _reader() -> Callable[..., Named]:
    def with_aliases(document: tf.Tensor, prompt: tf.Tensor, is_wanted: tf.Tensor) -> Named:
        labels = speaker_aliases.labels_of(tf.where(is_wanted, document, ""), prompt)
        document, shifts = speaker_aliases.named(document, labels)
        return Named(document, speaker_aliases.named(prompt, labels)[0], labels, shifts)

    texts = tf.TensorSpec([None], tf.string)
    return traced(with_aliases, texts, texts, tf.TensorSpec([None], tf.bool))
