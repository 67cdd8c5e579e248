"""Summarizing and scoring from Python, in length-sorted batches."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from tfsumm.data.fields import filled_prompt
from tfsumm.data.prepared import chunks
from tfsumm.data.rows import Row
from tfsumm.decoding import selection
from tfsumm.decoding.graph import SummaryGraph
from tfsumm.decoding.request import Request, request_for, style_settings
from tfsumm.model.roles import earlier_styles, has_coverage, has_offsets
from tfsumm.storage.trained import Style, TrainedModel
from tfsumm.text.layout import as_learned

_SORTED_BATCHES = 16
_CHARACTERS_A_ROW, _MOST_CHARACTERS_READ = 2500, 20_000
T = TypeVar("T")


@dataclass(frozen=True)
class Decoded:
    text: str
    spelled: str  # the text before the style's casing, as the network wrote it
    unsupported: list[str]  # its names and numbers that the article lacks
    score: float
    cut: bool
    read_share: float
    risk: float
    signs: list[float]  # what `risk` was made from
    tokens: list[str]
    p_gen: list[float]
    spans: list[tuple[int, int]]  # for each token, the characters that it attended to most


@dataclass(frozen=True)
class Scored:
    log_probs: list[float]
    coverage_loss: float
    attention: np.ndarray  # [summary tokens, article tokens]
    spans: list[tuple[int, int]]  # the characters of each article token


class Summarizer:
    def __init__(
        self, trained: TrainedModel, batch_size: int = 0, graph: SummaryGraph | None = None
    ) -> None:
        self.trained = trained
        self._batch_size = batch_size or trained.family.search_batch
        self.graph = graph or SummaryGraph(trained)

    def summarize(
        self, articles: Iterable[str | Row], style: str | None = None, settings: Style | None = None
    ) -> Iterator[Decoded]:
        """A summary for each article, in order. `settings` stands in for the style's own.

        A `Row` brings the style's prompt with its fields in it.
        """
        name = style if settings and style else self.trained.style_named(style)
        settings = settings or self.trained.styles[name]
        row = style_settings(self.trained.known_as(name), settings)
        # As in the export, so that the two share a trace.
        styles = [
            settings,
            *(s for n, s in self.trained.styles.items() if n != name and s.max_chars),
        ]

        def run(batch: list[Row]) -> Iterator[Decoded]:
            found = self.graph.summarize(_request(batch, row), 1, styles)
            out = {key: value.numpy()[:, 0] for key, value in found.items()}
            for i, n in enumerate(out["length"]):
                starts, ends = (out[key][i, :n].tolist() for key in ("span_start", "span_end"))
                yield Decoded(
                    out["summary"][i].decode(),
                    out["spelled"][i].decode(),
                    out["unsupported"][i].decode().split(),
                    float(out["score"][i]),
                    bool(out["cut"][i]),
                    float(out["read_share"][i]),
                    float(out["risk"][i]),
                    out["signs"][i].tolist(),
                    [token.decode() for token in out["tokens"][i, :n]],
                    out["p_gen"][i, :n].tolist(),
                    list(zip(starts, ends, strict=True)),
                )

        return self._in_batches((_as_row(each, settings) for each in articles), settings, run)

    def score(self, pairs: Iterable[tuple[str | Row, str]], style: str) -> Iterator[Scored]:
        """Teacher-forces the summary of each (article, summary)."""
        settings = self.trained.styles[style]
        own = style_settings(self.trained.known_as(style), settings)
        rows = (
            dataclasses.replace(_as_row(article, settings), references=(summary,))
            for article, summary in pairs
        )

        def run(batch: list[Row]) -> Iterator[Scored]:
            request = _request(batch, own)
            summaries = tf.constant([as_learned(row.summary, settings.symbols) for row in batch])
            if settings.selects:
                choose = selection.chooser(self.trained.blueprint)
                chosen = choose(request.article, request.scorer, request.in_windows)
                scored = self.graph.score(request._replace(article=chosen.text), summaries)
                spans = scored["spans"]
                scored["spans"] = chosen.in_document(spans, spans[..., :1])
            else:
                scored = self.graph.score(request, summaries)
            out = {key: value.numpy() for key, value in scored.items()}
            for i, (steps, positions) in enumerate(
                zip(out["length"], out["positions"], strict=True)
            ):
                yield Scored(
                    out["log_probs"][i, :steps].tolist(),
                    float(out["coverage_loss"][i]),
                    out["attention"][i, :steps, :positions],
                    [(start, end) for start, end in out["spans"][i, :positions].tolist()],
                )

        return self._in_batches(rows, settings, run)

    def _in_batches(
        self, rows: Iterable[Row], settings: Style, run: Callable[[list[Row]], Iterator[T]]
    ) -> Iterator[T]:
        for stretch in chunks(rows, self._batch_size * _SORTED_BATCHES):
            sizes = [len(row.article) for row in stretch]
            order = np.argsort(sizes, kind="stable").tolist()
            results: dict[int, T] = {}
            while order:
                count = self._batch_size
                if settings.windows:  # memory grows with the windows, and not with the rows
                    longest = min(sizes[order[:count][-1]], _MOST_CHARACTERS_READ)
                    count = max(1, min(count, count * _CHARACTERS_A_ROW // max(longest, 1)))
                batch, order = order[:count], order[count:]
                results.update(zip(batch, run([stretch[i] for i in batch]), strict=True))
            yield from (results[i] for i in range(len(stretch)))


def _as_row(article: str | Row, style: Style) -> Row:
    row = article if isinstance(article, Row) else Row(None, article)
    if row.prompt is None:  # it was not read with this style's prompt
        place = "the article" if row.id is None else f"article {row.id}"
        row = dataclasses.replace(row, prompt=filled_prompt(style.prompt, row.cells, place))
    return row


def _request(rows: list[Row], settings: tuple[Any, ...]) -> Request:
    articles, prompts = (
        tf.constant([getattr(r, part) for r in rows]) for part in ("article", "prompt")
    )
    return request_for(articles, [settings], tf.zeros(len(rows), tf.int32), prompts)


class SummarizerPool:
    """Lends a summarizer for a model. Models that differ in weights alone share a traced graph."""

    def __init__(self) -> None:
        self._traced: dict[tuple[Any, ...], SummaryGraph] = {}

    def get(
        self, trained: TrainedModel, with_coverage: bool = False, exact: bool = False
    ) -> Summarizer:
        """It serves `trained` until the next call.

        Unless it must be `exact`, its graph may have coverage or offsets that stay at zero.
        """
        covers, offsets = (
            with_coverage or has_coverage(trained.weights),
            has_offsets(trained.weights),
        )
        kind = (
            trained.blueprint,
            trained.decode,
            bool(trained.weights),
            earlier_styles(trained.weights),
        )
        wanted = (*kind, covers, offsets)
        larger = [(*kind, True, offsets), (*kind, covers, True), (*kind, True, True)]
        for key in [wanted] if exact else [wanted, *larger]:
            if key in self._traced:
                self._traced[key].assign(trained.weights)
                return Summarizer(trained, graph=self._traced[key])
        self._traced[wanted] = SummaryGraph(trained, covers)
        return Summarizer(trained, graph=self._traced[wanted])
