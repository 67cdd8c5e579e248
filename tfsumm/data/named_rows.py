"""Applies speaker aliases to rows, for Python code that works on rows and not on tensors."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import tensorflow as tf

from tfsumm.data.rows import Row, chunks
from tfsumm.text import speaker_aliases
from tfsumm.text.tracing import traced

_CHUNK = 64
_TEXTS = tf.TensorSpec([None], tf.string)
_LABELS = tf.TensorSpec([None, len(speaker_aliases.NAMES)], tf.string)


@functools.cache
def _traced(function: Callable, *tensor_specs: tf.TensorSpec) -> Callable:
    return traced(function, *tensor_specs)


def labels_of(rows: Sequence[Row]) -> tf.Tensor:
    """Returns each row's speaker labels, [rows, names], as
    `speaker_aliases.labels_of` gives them.
    """
    articles = tf.constant([row.article for row in rows])
    prompts = tf.constant([row.prompt or "" for row in rows])
    return _traced(speaker_aliases.labels_of, _TEXTS, _TEXTS)(articles, prompts)


def named(rows: Iterable[Row]) -> Iterator[Row]:
    """Yields each row with its speaker aliases.

    A row with no anonymous speaker is yielded unchanged.
    """
    for chunk in chunks(rows, _CHUNK):
        for row, labels in zip(chunk, labels_of(chunk).numpy(), strict=True):
            if not any(labels):
                yield row
                continue
            texts = [row.article, row.excerpt or "", row.prompt or "", *row.references]
            label_tensor = tf.constant([labels] * len(texts), tf.string)
            renamed, _ = _traced(speaker_aliases.named, _TEXTS, _LABELS)(
                tf.constant(texts), label_tensor
            )
            article, excerpt, prompt, *references = (text.decode() for text in renamed.numpy())
            read = {"article": article, "excerpt": row.excerpt and excerpt}
            yield dataclasses.replace(
                row, **read, prompt=row.prompt and prompt, references=tuple(references)
            )


def labelled(texts: tf.Tensor, rows: Sequence[Row]) -> tf.Tensor:
    """Replaces the aliases in `texts` [rows, n] with the speaker labels of `rows`."""
    tensor_spec = tf.TensorSpec([None, None], tf.string)
    return _traced(speaker_aliases.labelled, tensor_spec, _LABELS)(texts, labels_of(rows))
