"""A batch of rows to summarize, each with its style's settings."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfsumm.decoding import risk
from tfsumm.decoding.selection import SCORER_SIZE
from tfsumm.storage.trained import Style
from tfsumm.text import layout
from tfsumm.text.casing import CASINGS


class Request(NamedTuple):
    """Each starts [batch]. After the first three, they are a `Style`'s."""

    article: tf.Tensor  # what is to be read: the document, or its best sentences
    document: tf.Tensor
    prompt: tf.Tensor  # with the row's fields in it
    style: tf.Tensor  # its name in the network
    casing: tf.Tensor  # an index into CASINGS
    min_length: tf.Tensor
    min_share: tf.Tensor
    max_length: tf.Tensor
    length_penalty: tf.Tensor
    max_chars: tf.Tensor
    form_words: tf.Tensor
    in_windows: tf.Tensor
    symbols: tf.Tensor
    risk_weights: tf.Tensor
    scorer: tf.Tensor  # zeros, to truncate
    variety: tf.Tensor  # as in `beam.Limits`; 0 in every style

    @property
    def sources(self) -> tf.Tensor:
        """All that each row's summary may draw on."""
        return tf.where(self.prompt == "", self.document, self.prompt + "\n" + self.document)

    def rows(self, numbers: tf.Tensor) -> "Request":
        return Request(*(tf.gather(part, numbers) for part in self))


def request_spec() -> Request:
    one = request_for(tf.constant([""]), [style_settings("", Style("plain", 0, 0, 0.0))], [0])
    return Request(*(tf.TensorSpec([None, *part.shape[1:]], part.dtype) for part in one))


def style_settings(known_as: str, style: Style) -> tuple[Any, ...]:
    """A row of a `Request`, without its texts."""
    lengths = (
        style.min_length,
        float(style.min_share),
        style.max_length,
        float(style.length_penalty),
    )
    habits = (style.max_chars, style.form_words, style.windows, layout.all_slots(style.symbols))
    scorer = style.scorer if style.selects else (0.0,) * SCORER_SIZE
    weights = (np.array(each, np.float32) for each in (style.risk or risk.usual_weights(), scorer))
    return known_as, CASINGS.index(style.casing), *lengths, *habits, *weights, 0.0


def request_for(
    article: tf.Tensor, rows: list[tuple[Any, ...]], chosen: Any, prompt: tf.Tensor | None = None
) -> Request:
    """Each of `article` [batch] with its `chosen` one of those `style_settings`."""
    columns = (tf.gather(tf.stack(column), chosen) for column in zip(*rows, strict=True))
    return Request(article, article, tf.zeros_like(article) if prompt is None else prompt, *columns)
