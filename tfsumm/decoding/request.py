"""A batch of rows to summarize, each with its style's settings."""

from typing import NamedTuple

import tensorflow as tf


class Request(NamedTuple):
    """Each starts [batch]. After the first four, they are a `Style`'s."""

    article: tf.Tensor  # what is to be read: the document, or its best sentences
    document: tf.Tensor
    prompt: tf.Tensor  # with the row's fields in it
    labels: tf.Tensor  # [batch, names]; those that the three texts have stand-ins for
    style: tf.Tensor  # its name in the network
    casing: tf.Tensor  # an index into CASINGS
    min_length: tf.Tensor
    min_share: tf.Tensor
    max_length: tf.Tensor
    length_penalty: tf.Tensor
    max_chars: tf.Tensor
    banned_repeat: tf.Tensor
    in_windows: tf.Tensor
    reads_stand_ins: tf.Tensor
    has_learned_stand_ins: tf.Tensor
    symbols: tf.Tensor
    risk_weights: tf.Tensor
    scorer: tf.Tensor  # zeros, to truncate
    passage_bytes: tf.Tensor
    most_passages: tf.Tensor
    heading_hashes: tf.Tensor
    heading_forms: tf.Tensor
    run_in_hashes: tf.Tensor
    gaps: tf.Tensor
    most_gathered: tf.Tensor

    @property
    def sources(self) -> tf.Tensor:
        """All that each row's summary may draw on."""
        return tf.where(self.prompt == "", self.document, self.prompt + "\n" + self.document)

    def rows(self, numbers: tf.Tensor) -> "Request":
        return Request(*(tf.gather(part, numbers) for part in self))
