"""Tokenizes examples once and keeps them on disk, to be read back in any order."""

import array
import collections
import contextlib
import dataclasses
import functools
import itertools
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfsumm import files
from tfsumm.data import named_rows
from tfsumm.data.pipeline.settings import as_written
from tfsumm.data.rows import Row, article_hash, chunks
from tfsumm.options.model import ModelOptions
from tfsumm.text import layout, word_splitter
from tfsumm.text.casing import CASINGS, usual_casing
from tfsumm.text.encoding import Articles, Summaries
from tfsumm.text.tracing import traced
from tfsumm.text.vocabulary import STOP, UNK, WordCounts

_CHUNK = 256
_SAMPLE = 2000  # rows that show a style's casing, symbols and form
_MOST_USUAL_IDS = 4000
_TAG_BITS = 4  # each stored number is an id, and below it an article's tag or an is-word flag
_INDEX = np.dtype([("offset", "<i8"), ("article", "<i4"), ("summary", "<i4")])


def _traced(function: Callable, *more: tf.TensorSpec) -> Callable:
    texts = tf.TensorSpec([None], tf.string)
    return traced(function, texts, texts, texts, *more)


def _mapped(rows: Iterable[Row], function: Callable, *more: tf.Tensor) -> Iterator[Any]:
    """Runs `function(articles, summaries, prompts, *more)` on chunks of rows, in order."""

    def run(chunk: list[Row]) -> Any:
        pairs = ((row.excerpt or row.article, row.summary, row.prompt or "") for row in chunk)
        results = function(*map(tf.constant, zip(*pairs, strict=True)), *more)
        return tf.nest.map_structure(lambda tensor: tensor.numpy(), results)

    workers = min(os.cpu_count() or 1, 8)
    pending: collections.deque[Future] = collections.deque()
    with ThreadPoolExecutor(workers) as threads:
        for chunk in chunks(rows, _CHUNK):
            pending.append(threads.submit(run, chunk))
            if len(pending) > workers:
                yield pending.popleft().result()
        yield from (pending_chunk.result() for pending_chunk in pending)


@functools.lru_cache(maxsize=2)
def _counter(options: ModelOptions) -> Callable:
    splitter = word_splitter.WordSplitter(options.tokenizer, options.tokenizer_version)

    def count(articles: tf.Tensor, summaries: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
        read = splitter.split(articles, options.max_enc_steps)
        written = splitter.split(splitter.end_lines(summaries), options.max_dec_steps)
        both = tf.concat([read.words.values, written.words.values], 0)
        rows = tf.concat([read.words.value_rowids(), written.words.value_rowids()], 0)
        inner = ~word_splitter.opens_sentence(read.words)
        parts = (read.surface.values, read.words.value_rowids())
        spelled, _, spelled_documents = _tally(*(tf.boolean_mask(x, inner) for x in parts))
        return *_tally(both, rows), splitter.normalize(spelled), spelled, spelled_documents

    return _traced(count)


def _tally(words: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the distinct `words`, how often each is used, and in how many different `rows`."""
    distinct, index, uses = tf.unique_with_counts(words)
    pairs = tf.unique(index * _CHUNK + tf.cast(rows, tf.int32)).y
    count = tf.size(distinct)
    return distinct, uses, tf.math.unsorted_segment_sum(tf.ones_like(pairs), pairs // _CHUNK, count)


def count_words(rows: Iterable[Row], options: ModelOptions) -> WordCounts:
    """Counts the words that a model would see, and how articles spell them mid-sentence."""
    counts, met = WordCounts(), set()

    def distinct_rows() -> Iterator[Row]:
        for row in rows:
            if (key := article_hash(row.article)) not in met:
                met.add(key)
                yield row

    for words, uses, documents, owners, spelled, spelled_documents in _mapped(
        distinct_rows(), _counter(options)
    ):
        texts = list(map(bytes.decode, words))
        pairs = zip(map(bytes.decode, owners), map(bytes.decode, spelled), strict=True)
        counts.add(
            dict(zip(texts, uses.tolist(), strict=True)),
            dict(zip(texts, documents.tolist(), strict=True)),
            dict(zip(pairs, spelled_documents.tolist(), strict=True)),
        )
    return counts


@functools.lru_cache(maxsize=4)
def _encoder(tokenizer: Any) -> Callable:
    def encode(
        article: tf.Tensor, summary: tf.Tensor, prompt: tf.Tensor, *style: tf.Tensor
    ) -> tuple[Any, ...]:
        casing, in_windows, symbols = (tf.repeat(part[None], tf.size(article), 0) for part in style)
        text, reading = tokenizer.prompted(article, prompt, in_windows)
        articles, tokens = tokenizer.articles(text, reading)
        is_long = word_splitter.bytes_read(text, tokens)[1]
        return articles, tokenizer.summaries(summary, articles, tokens, casing, symbols), is_long

    numbers = (tf.TensorSpec([], kind) for kind in (tf.int32, tf.bool))
    return _traced(encode, *numbers, tf.TensorSpec([layout.MOST_SYMBOLS], tf.string))


def prepare(
    rows: Iterable[Row],
    tokenizer: Any,
    folder: Path,
    in_windows: bool = False,
    reads_aliases: bool = False,
    known_symbols: tuple[str, ...] = (),
    keeps_texts: bool = False,
    by_passages: bool = False,
    adds_symbols: bool = True,
) -> None:
    """Encodes `rows` with a `Tokenizer` into `folder`, which appears only when whole.

    The `known_symbols` of their style keep their ids. With `keeps_texts`, rows can be read back.
    """
    given, read = itertools.tee(rows)
    pairs = zip(given, named_rows.named(read) if reads_aliases else read, strict=True)
    sample = list(itertools.islice(pairs, _SAMPLE))
    first = [row for _, row in sample]
    # A label hides a sentence's first capital, and an alias that all is in one case.
    casing = usual_casing(row.summary for row, _ in sample)
    if casing not in ("lower", "capitals"):
        casing = usual_casing(row.summary for row in first)
    symbols = known_symbols
    if adds_symbols:
        symbols = tokenizer.symbols_for([row.summary for row in first], known_symbols)
    style = map(tf.constant, (CASINGS.index(casing), in_windows, layout.all_slots(symbols)))
    hashes = array.array("Q")
    selected = array.array("b")

    def hashing() -> Iterator[Row]:
        for row, named in itertools.chain(sample, pairs):
            hashes.append(article_hash(row.article))
            if keeps_texts:
                row_content = [row.article, row.references, row.excerpt, row.prompt]
                texts.write(json.dumps(row_content).encode() + b"\n")
            selected.append(row.excerpt not in (None, row.article))
            totals["with_stand_ins"] += named is not row
            learned = layout.as_learned(named.summary, symbols)
            yield dataclasses.replace(named, references=(learned,))

    partial = folder.with_name(f".{folder.name}.partial")
    partial.mkdir(parents=True, exist_ok=True)
    totals: collections.Counter[str] = collections.Counter()
    uncopied: collections.Counter[int] = collections.Counter()
    with contextlib.ExitStack() as stack:
        tokens = stack.enter_context(files.replacing(partial / "tokens"))
        index = stack.enter_context(files.replacing(partial / "index"))
        if keeps_texts:
            texts = stack.enter_context(files.replacing(partial / "texts"))
        for articles, summaries, is_long in _mapped(hashing(), _encoder(tokenizer), *style):
            ids = np.concatenate([articles.ids, summaries.ids], axis=1)
            tags = np.concatenate([articles.tags, summaries.is_word], axis=1)
            in_article = np.arange(articles.ids.shape[1]) < articles.lengths[:, None]
            in_summary = np.arange(summaries.ids.shape[1]) < summaries.lengths[:, None]
            entries = np.empty(len(ids), _INDEX)
            entries["article"], entries["summary"] = articles.lengths, summaries.lengths
            sizes = 4 * (articles.lengths + summaries.lengths).astype(np.int64)
            entries["offset"] = tokens.tell() + np.cumsum(sizes) - sizes
            packed = (ids << _TAG_BITS | tags).astype("<i4")
            tokens.write(packed[np.concatenate([in_article, in_summary], axis=1)].tobytes())
            index.write(entries.tobytes())
            done = totals["rows"]
            for read, written in (
                zip(articles.ids, summaries.ids, strict=True) if done < _SAMPLE else ()
            ):
                uncopied.update(np.setdiff1d(written, read).tolist())
            totals.update(
                rows=len(ids),
                too_long=int((is_long | np.array(selected[done : done + len(ids)], bool)).sum()),
                article_tokens=int(in_article.sum()),
                article_unknown=int((articles.ids >= tokenizer.size).sum()),
                summary_tokens=int(in_summary.sum()),
                summary_unknown=int((summaries.ids == UNK).sum()),
                truncated=int((summaries.ids != STOP).all(axis=1).sum()),
            )
    with files.replacing(partial / "hashes") as file:
        file.write(np.asarray(hashes, "<u8").tobytes())
    metadata = {"casing": casing, "symbols": symbols, "by_passages": by_passages, **totals}
    metadata["banned_repeat"] = layout.banned_repeat((row.article, row.summary) for row in first)
    metadata["usual_ids"] = [token_id for token_id, _ in uncopied.most_common(_MOST_USUAL_IDS)]
    files.write_json(partial / "facts.json", metadata)
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


class PreparedExamples:
    """A prepared folder. Only its index, 16 bytes an example, is held in memory."""

    def __init__(self, folder: Path) -> None:
        self.metadata: dict[str, Any] = files.read_json(folder / "facts.json")
        self._tokens, self._hashes = folder / "tokens", folder / "hashes"
        self._texts = folder / "texts"
        count = self.metadata["article_tokens"] + self.metadata["summary_tokens"]
        try:
            self.index = np.frombuffer((folder / "index").read_bytes(), _INDEX)
            indexed = sum(int(self.index[part].sum()) for part in ("article", "summary"))
            is_whole = 4 * indexed == 4 * count <= self._tokens.stat().st_size
        except (FileNotFoundError, ValueError):
            is_whole = False
        if not is_whole:
            raise files.DamagedFile(f"{folder} is damaged: its examples are missing or cut short")

    def hashes(self) -> np.ndarray:
        """Returns the hashes of the examples' articles."""
        return np.frombuffer(self._hashes.read_bytes(), "<u8")

    def rows(self, numbers: Iterable[int]) -> Iterator[Row]:
        """Yields the examples with those `numbers` as text, if the text was kept."""
        with self._texts.open("rb") as file:
            for number in numbers:
                file.seek(self._text_offsets[number])
                article, references, excerpt, prompt = json.loads(file.readline())
                yield Row(int(number), article, tuple(references), excerpt, prompt)

    @functools.cached_property
    def _text_offsets(self) -> np.ndarray:
        with self._texts.open("rb") as file:
            sizes = np.fromiter((len(line) for line in file if line.endswith(b"\n")), np.int64)
        if len(sizes) != len(self):
            raise files.DamagedFile(f"{self._texts} is cut short")
        return np.cumsum(sizes) - sizes

    def __len__(self) -> int:
        return len(self.index)

    def read(self, numbers: np.ndarray) -> tf.data.Dataset:
        """Returns the examples of those `numbers`, in order, each an unbatched (Articles,
        Summaries).

        They are held in memory: tf.data's readers cannot seek, and TensorFlow copies a mapped
        file whole when it folds constants.
        """
        distinct, indices = np.unique(numbers, return_inverse=True)
        index = self.index[distinct]
        sizes = index["article"].astype(np.int64) + index["summary"]
        starts, held = np.cumsum(sizes) - sizes, np.empty(sizes.sum(), "<i4")
        with self._tokens.open("rb") as file:
            for offset, start, size in zip(index["offset"], starts, sizes, strict=True):
                file.seek(offset)
                held[start : start + size] = np.frombuffer(file.read(4 * size), "<i4")

        def example(stored: tf.Tensor, entry: tuple[tf.Tensor, ...]) -> tuple[Any, ...]:
            start, article, summary = entry
            packed = tf.gather(stored, start + tf.range(tf.cast(article + summary, tf.int64)))
            ids, tags = packed // 2**_TAG_BITS, packed % 2**_TAG_BITS
            read = Articles(ids[:article], tags[:article], article)
            return read, Summaries(ids[article:], tags[article:] > 0, summary)

        entries = (starts[indices], index["article"][indices], index["summary"][indices])
        # As an element and not a capture, which would live as long as the process.
        always = tf.data.Dataset.from_tensors(held).repeat()
        paired = tf.data.Dataset.zip(always, tf.data.Dataset.from_tensor_slices(entries))
        return paired.map(as_written(example))
