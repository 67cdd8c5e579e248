"""A batch of rows to summarize, each with its style's settings."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfsumm.decoding import risk
from tfsumm.decoding.selection import SCORER_SIZE
from tfsumm.storage.trained import Style
from tfsumm.text.casing import CASINGS


class Request(NamedTuple):
    """Each starts [batch]."""

    article: tf.Tensor
    style: tf.Tensor  # its name in the network
    casing: tf.Tensor  # an index into CASINGS
    min_length: tf.Tensor
    max_length: tf.Tensor
    length_penalty: tf.Tensor
    max_chars: tf.Tensor
    risk_weights: tf.Tensor
    scorer: tf.Tensor  # zeros, to truncate


def request_spec() -> Request:
    texts, numbers = (tf.TensorSpec([None], kind) for kind in (tf.string, tf.int32))
    lengths = (numbers, numbers, tf.TensorSpec([None]), numbers)
    return Request(texts, texts, numbers, *lengths, *[tf.TensorSpec([None, None])] * 2)


def style_settings(known_as: str, style: Style) -> tuple[Any, ...]:
    """A row of a `Request`, without its article."""
    lengths = (style.min_length, style.max_length, style.length_penalty, style.max_chars)
    scorer = style.scorer if style.selects else (0.0,) * SCORER_SIZE
    weights = (np.array(each, np.float32) for each in (style.risk or risk.usual_weights(), scorer))
    return known_as, CASINGS.index(style.casing), *lengths, *weights


def request_for(article: tf.Tensor, rows: list[tuple[Any, ...]], chosen: tf.Tensor) -> Request:
    """Each of `article` [batch] with its `chosen` one of those `style_settings`."""
    columns = (tf.stack(column) for column in zip(*rows, strict=True))
    return Request(article, *(tf.gather(column, chosen) for column in columns))
