"""Examples encoded once and kept on disk, to be read back in any order."""

import array
import collections
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from tfsumm import files
from tfsumm.config import ModelOptions
from tfsumm.data import tokenizer
from tfsumm.data.casing import casing_habit
from tfsumm.data.encoding import TextEncoder
from tfsumm.data.pipelines import without_autotuning
from tfsumm.data.rows import Row, article_hash
from tfsumm.data.vocabulary import STOP, UNK, WordCounts

_CHUNK = 256
_CASING_SAMPLE = 2000
_TAG_BITS = 4  # each stored number is an id, and below it a shape or an is-word flag
_INDEX = np.dtype([("offset", "<i8"), ("article", "<i4"), ("summary", "<i4")])
T = TypeVar("T")


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk


def _mapped(rows: Iterable[Row], function: Any) -> Iterator[Any]:
    """Runs `function(articles, summaries)` on chunks of rows, on several cores, in order."""
    failures: list[BaseException] = []

    def texts() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        try:
            for chunk in chunks(rows, _CHUNK):
                articles, summaries = zip(*((r.article, r.summary) for r in chunk), strict=True)
                yield np.array(articles, object), np.array(summaries, object)
        except Exception as error:  # tf.data would wrap it in an error of its own
            failures.append(error)

    strings = tf.TensorSpec([None], tf.string)
    dataset = tf.data.Dataset.from_generator(texts, output_signature=(strings, strings))
    as_written = tf.autograph.experimental.do_not_convert(function)
    dataset = dataset.map(as_written, num_parallel_calls=min(os.cpu_count() or 1, 8))
    yield from without_autotuning(dataset).as_numpy_iterator()
    if failures:
        raise failures[0]


def count_words(rows: Iterable[Row], options: ModelOptions, counts: WordCounts) -> None:
    """Counts the words that a model would see, and how articles spell them mid-sentence."""

    def count(articles: tf.Tensor, summaries: tf.Tensor) -> tuple[tf.Tensor, ...]:
        read = tokenizer.tokenize(articles, options.tokenizer, options.max_enc_steps)
        written = tokenizer.tokenize_summaries(summaries, options.tokenizer, options.max_dec_steps)
        both = tf.concat([read.words.values, written.words.values], 0)
        words, _, word_counts = tf.unique_with_counts(both)
        inner = tf.boolean_mask(read.surface.values, ~tokenizer.opens_sentence(read.words))
        spelled, _, spelled_counts = tf.unique_with_counts(inner)
        owners = tokenizer.normalize(spelled, options.tokenizer)
        return words, word_counts, owners, spelled, spelled_counts

    for words, word_counts, owners, spelled, spelled_counts in _mapped(rows, count):
        pairs = zip(map(bytes.decode, owners), map(bytes.decode, spelled), strict=True)
        counts.add(
            dict(zip(map(bytes.decode, words), word_counts.tolist(), strict=True)),
            dict(zip(pairs, spelled_counts.tolist(), strict=True)),
        )


def prepare(rows: Iterable[Row], encoder: TextEncoder, folder: Path, origin: str) -> None:
    """Encodes `rows` into `folder`, which appears only when whole. `origin` identifies them."""

    def encode(article_text: tf.Tensor, summary_text: tf.Tensor) -> tuple[Any, ...]:
        articles, tokens = encoder.articles(article_text)
        return articles, encoder.summaries(summary_text, articles, tokens)

    sample: list[str] = []
    hashes = array.array("Q")  # to warn later of test articles that were trained on

    def sampling() -> Iterator[Row]:
        for row in rows:
            if len(sample) < _CASING_SAMPLE:
                sample.append(row.summary)
            hashes.append(article_hash(row.article))
            yield row

    partial = folder.with_name(f".{folder.name}.partial")
    partial.mkdir(parents=True, exist_ok=True)
    totals: collections.Counter[str] = collections.Counter()
    with files.replacing(partial / "tokens") as tokens, files.replacing(partial / "index") as index:
        for articles, summaries in _mapped(sampling(), encode):
            ids = np.concatenate([articles.ids, summaries.ids], axis=1)
            tags = np.concatenate([articles.shapes, summaries.is_word], axis=1)
            in_article = np.arange(articles.ids.shape[1]) < articles.lengths[:, None]
            in_summary = np.arange(summaries.ids.shape[1]) < summaries.lengths[:, None]
            entries = np.empty(len(ids), _INDEX)
            entries["article"], entries["summary"] = articles.lengths, summaries.lengths
            sizes = 4 * (articles.lengths + summaries.lengths).astype(np.int64)
            entries["offset"] = tokens.tell() + np.cumsum(sizes) - sizes
            packed = (ids << _TAG_BITS | tags).astype("<i4")
            tokens.write(packed[np.concatenate([in_article, in_summary], axis=1)].tobytes())
            index.write(entries.tobytes())
            totals.update(
                article_tokens=int(in_article.sum()),
                article_unknown=int((articles.ids >= encoder.size).sum()),
                summary_tokens=int(in_summary.sum()),
                summary_unknown=int((summaries.ids == UNK).sum()),
                truncated=int((summaries.ids != STOP).all(axis=1).sum()),
            )
    with files.replacing(partial / "hashes") as file:
        file.write(np.asarray(hashes, "<u8").tobytes())
    facts = {"origin": origin, "casing": casing_habit(sample), **totals}
    files.write_json(partial / "facts.json", facts)
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


class Example(NamedTuple):
    article_ids: np.ndarray
    article_shapes: np.ndarray
    summary_ids: np.ndarray
    summary_is_word: np.ndarray


class PreparedExamples:
    """A prepared folder. Only its index, 16 bytes an example, is held in memory."""

    def __init__(self, folder: Path) -> None:
        self.facts: dict[str, Any] = files.read_json(folder / "facts.json")
        self.index = np.fromfile(folder / "index", _INDEX)
        self._tokens = folder / "tokens"

    def __len__(self) -> int:
        return len(self.index)

    def read(self, number: int) -> Example:
        offset, article, summary = self.index[number].item()
        with self._tokens.open("rb", buffering=0) as file:
            packed = np.frombuffer(os.pread(file.fileno(), 4 * (article + summary), offset), "<i4")
        ids, tags = packed >> _TAG_BITS, packed & (1 << _TAG_BITS) - 1
        return Example(ids[:article], tags[:article], ids[article:], tags[article:] > 0)
