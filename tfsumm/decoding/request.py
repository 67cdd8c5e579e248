"""Holds a batch of rows to summarize, as tensors. Each row carries its own style's settings.

The three groups of settings mirror the configs of storage/style.py, which explain the fields.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfsumm.decoding.calibration import usual_weights
from tfsumm.storage.style import Style
from tfsumm.text import excerpts, layout, speaker_aliases
from tfsumm.text.casing import CASINGS
from tfsumm.text.headings import MOST_HEADINGS


class Generation(NamedTuple):
    """Each row's `GenerationConfig`. Every field is [batch]."""

    min_length: tf.Tensor
    max_length: tf.Tensor
    length_penalty: tf.Tensor
    min_share: tf.Tensor
    max_chars: tf.Tensor
    most_gathered: tf.Tensor
    banned_repeat: tf.Tensor


class Reading(NamedTuple):
    """Each row's `ReadingConfig`. Each field is [batch, ...]."""

    in_windows: tf.Tensor
    by_passages: tf.Tensor
    scorer: tf.Tensor  # zeros, to truncate
    passage_bytes: tf.Tensor
    most_passages: tf.Tensor
    reads_aliases: tf.Tensor
    has_learned_aliases: tf.Tensor


class Format(NamedTuple):
    """Each row's `FormatConfig`. Each field is [batch, ...], and each list is padded."""

    casing: tf.Tensor  # an index into CASINGS
    symbols: tf.Tensor
    heading_hashes: tf.Tensor
    heading_forms: tf.Tensor
    run_in_hashes: tf.Tensor
    gaps: tf.Tensor


class Request(NamedTuple):
    """The input of every stage. Each tensor is [batch, ...]."""

    article: tf.Tensor  # what is to be read: the document, or its best sentences
    document: tf.Tensor
    prompt: tf.Tensor  # with the row's fields in it
    labels: tf.Tensor  # [batch, names]; those that the three texts have aliases for
    style: tf.Tensor  # its name in the network
    generation: Generation
    reading: Reading
    format: Format
    risk_weights: tf.Tensor

    @property
    def sources(self) -> tf.Tensor:
        """Returns each row's prompt and document, which is all that its summary may draw on."""
        return tf.where(self.prompt == "", self.document, self.prompt + "\n" + self.document)

    def rows(self, numbers: tf.Tensor) -> "Request":
        return tf.nest.map_structure(lambda part: tf.gather(part, numbers), self)

    def generating(self, **changes: tf.Tensor) -> "Request":
        """Returns a copy with `changes` to its `generation`."""
        return self._replace(generation=self.generation._replace(**changes))


def request_for(
    article: tf.Tensor,
    styles: Sequence[tuple[str, Style]],
    chosen: Any,
    prompt: tf.Tensor | None = None,
) -> Request:
    """Gives each of `article` [batch] its `chosen` [batch] one of `styles`.

    Each style comes with the name that the network has for it.
    """

    def column(values: list[Any]) -> tf.Tensor:
        return tf.gather(tf.stack(values), chosen)

    def group(kind: Any, configs: list[Any]) -> Any:
        return kind(*(column([_as_value(c, field) for c in configs]) for field in kind._fields))

    return Request(
        article=article,
        document=article,
        prompt=tf.zeros_like(article) if prompt is None else prompt,
        labels=tf.fill([tf.size(article), len(speaker_aliases.NAMES)], ""),
        style=column([name for name, _ in styles]),
        generation=group(Generation, [style.generation for _, style in styles]),
        reading=group(Reading, [style.reading for _, style in styles]),
        format=group(Format, [style.format for _, style in styles]),
        risk_weights=column([np.array(s.risk or usual_weights(), "f4") for _, s in styles]),
    )


def request_signature() -> Request:
    one = request_for(tf.constant([""]), [("", Style())], [0])
    return tf.nest.map_structure(lambda x: tf.TensorSpec([None, *x.shape[1:]], x.dtype), one)


def _as_value(config: Any, field: str) -> Any:
    """Returns a config's field with one shape and type for every style."""
    value = getattr(config, field)
    match field:
        case "length_penalty" | "min_share":
            return float(value)
        case "scorer":
            ranks_sentences = value and (config.selects or config.by_passages)
            return np.array(value if ranks_sentences else [0] * excerpts.SCORER_SIZE, "f4")
        case "casing":
            return CASINGS.index(value)
        case "symbols":
            return layout.all_slots(value)
        case "heading_hashes" | "heading_forms" | "run_in_hashes":
            return [
                *value,
                *["" if field == "heading_forms" else -1] * (MOST_HEADINGS - len(value)),
            ]
        case "gaps":
            return list(value or ["\n"] * 3)
    return value
