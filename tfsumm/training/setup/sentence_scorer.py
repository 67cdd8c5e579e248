"""Learns from a style's pairs which sentences of a long document to read."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfsumm.data import named_rows
from tfsumm.data.rows import Row, chunks
from tfsumm.decoding.reading import selection
from tfsumm.decoding.search.rollouts import as_named
from tfsumm.evaluation import metrics
from tfsumm.model.families import family_of
from tfsumm.model.model_config import ModelConfig
from tfsumm.storage.style import Style
from tfsumm.text import excerpts
from tfsumm.text.excerpts import SCORER_SIZE
from tfsumm.text.tracing import traced

MOST_PAIRS = 300
_MOST_BYTES = 20_000  # about what all windows hold
_MOST_SENTENCES = 2000  # of one document; they are drawn evenly
_TRAIT_PENALTY, _CUE_PENALTY = 1e-2, 0.3  # against one document's squared error
_LEAST_GAIN = 0.02  # as a share of the references' words and pairs of words


@functools.cache
def _sentences() -> Callable[[tf.Tensor], excerpts.Sentences]:
    return traced(excerpts.sentences, tf.TensorSpec([], tf.string))


def fit(rows: Iterable[Row]) -> tuple[float, ...]:
    """Fits a ridge regression on how much of its reference each sentence holds, within its
    document.
    """
    size = SCORER_SIZE
    squares, products = np.zeros((size, size)), np.zeros(size)
    for row in rows:
        document_sentences = _sentences()(tf.constant(row.article))
        text, traits, cues, owners, shares = (part.numpy() for part in document_sentences)
        stride = -(-len(text) // _MOST_SENTENCES)
        labels = np.array(
            [_overlap(sentence_text.decode(), row.summary) for sentence_text in text[::stride]]
        )
        if labels.min() < labels.max():
            features = np.pad(traits[::stride], [(0, 0), (0, excerpts.CUES)])
            drawn = owners % stride == 0
            indices = (owners[drawn] // stride, excerpts.TRAITS + cues[drawn])
            np.add.at(features, indices, shares[drawn])
            features -= features.mean(axis=0)
            squares += features.T @ features / len(labels)
            products += features.T @ (labels - labels.mean()) / len(labels)
    if not products.any():
        return ()
    penalties = np.repeat([_TRAIT_PENALTY, _CUE_PENALTY], [excerpts.TRAITS, excerpts.CUES])
    weights = np.linalg.solve(squares + np.diag(penalties), products)
    return tuple(np.round(weights / abs(weights).max(), 5).tolist())


def _grams(text: str) -> set[tuple[str, ...]]:
    """Returns a text's longer words and its bigrams."""
    words = metrics.stems(text)
    singles = {
        (word,) for word in words if len(word.encode()) > 2 and word not in ("the", "and", "for")
    }
    return singles | set(itertools.pairwise(words))


def _overlap(sentence: str, reference: str) -> float:
    """Returns the squared cosine of their n-grams, so that the best few sentences count most."""
    ours, theirs = _grams(sentence), _grams(reference)
    return len(ours & theirs) ** 2 / max(len(ours) * len(theirs), 1)


def _chosen(rows: Sequence[Row], model_config: ModelConfig, style: Style) -> selection.Chosen:
    scorers = np.tile(np.array(style.reading.scorer, np.float32), (len(rows), 1))
    texts = tf.constant([row.article for row in rows])
    in_windows = tf.fill([len(rows)], style.reading.in_windows)
    return selection.chooser(model_config)(texts, tf.constant(scorers), in_windows)


def as_read(rows: Iterable[Row], model_config: ModelConfig, style: Style) -> Iterator[Row]:
    """Yields each row with its excerpt filled in."""
    for chunk in chunks(rows, 64):
        read = list(as_named(chunk, style))
        texts = chosen = _chosen(read, model_config, style).text
        if style.reading.reads_aliases:
            texts = named_rows.labelled(chosen[:, None], chunk)[:, 0]
        for row, read_row, text, shown in zip(
            chunk, read, chosen.numpy(), texts.numpy(), strict=True
        ):
            is_whole = text.decode() == read_row.article
            yield dataclasses.replace(row, excerpt=row.article if is_whole else shown.decode())


def strategy_to_train(rows: Sequence[Row], model_config: ModelConfig, style: Style) -> str:
    """Returns the cheapest strategy for long documents that no other clearly beats at covering the
    references.
    """
    scorer = style.reading.scorer or (0.0,) * SCORER_SIZE
    style = style.replace(scorer=scorer, strategy="select")
    chosen, totals = _chosen(rows, model_config, style), np.zeros(3)
    for row, text, room in zip(rows, chosen.text.numpy(), chosen.room.numpy(), strict=True):
        wanted, whole = _grams(row.summary), row.article.encode()
        parts = (whole[: room or None], text[: room or None], whole[:_MOST_BYTES])
        read = (_grams(part.decode(errors="ignore")) for part in parts)
        totals += [len(wanted & grams) / max(len(wanted), 1) / len(rows) for grams in read]
    strategies = ("truncate", "select", "windows")[: 2 + family_of(model_config).reads_windows]
    least = totals[: len(strategies)].max() - _LEAST_GAIN
    return next(
        strategy for strategy, total in zip(strategies, totals, strict=False) if total > least
    )
