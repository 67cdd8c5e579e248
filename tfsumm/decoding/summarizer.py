"""Summarizes and scores from Python, in batches that are sorted by length."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from tfsumm.chat.traffic import Recipient
from tfsumm.checking.checker import Checked, Checker, as_checked, empty_verdict
from tfsumm.data.fields import with_own_prompt
from tfsumm.data.rows import Row, warn_once
from tfsumm.decoding.batch_plan import in_order, planned
from tfsumm.decoding.graph import SummaryGraph, checked, usual_ids
from tfsumm.decoding.outputs import NO_SOURCES
from tfsumm.decoding.reading import passages, selection, speakers
from tfsumm.decoding.request import Request, request_for
from tfsumm.decoding.sources import Source, as_sources
from tfsumm.model.compute import GPU_SCALE, has_gpu
from tfsumm.model.frozen_outputs import FrozenOutputs
from tfsumm.model.roles import earlier_styles, has_coverage, has_deltas
from tfsumm.storage.style import Style
from tfsumm.storage.trained import TrainedModel
from tfsumm.text import speaker_aliases
from tfsumm.text.layout import as_learned

T = TypeVar("T")


@dataclass(frozen=True)
class Decoded:
    text: str
    spelled: str  # the text before the style's casing, as the network wrote it
    unsupported: list[str]  # its names and numbers that the article lacks
    score: float  # NaN from a chat model, which gives none of what follows `risk` either
    cut: bool
    read_share: float
    risk: float | None
    signs: list[float] = field(default_factory=list)  # what `risk` was made from
    tokens: list[str] = field(default_factory=list)
    p_gen: list[float] = field(default_factory=list)
    # For each token, the characters that it attended to most.
    spans: list[tuple[int, int]] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)  # if it was written by passages
    checked: Checked | None = None
    written_by: str | None = None  # these two are for a model that has a fallback
    was_handed_on: bool = False

    @property
    def support(self) -> float | None:
        return self.checked.support if self.checked else None

    @property
    def doubtful(self) -> list[str] | None:
        return self.checked.doubtful if self.checked else None


@dataclass(frozen=True)
class Scored:
    log_probs: list[float]
    coverage_loss: float
    attention: np.ndarray  # [summary tokens, article tokens]
    spans: list[tuple[int, int]]  # the characters of each article token


class Summarizer:
    """A trained model as a `Writer`."""

    def __init__(
        self,
        trained: TrainedModel,
        batch_size: int = 0,
        graph: SummaryGraph | None = None,
        checker: Checker | None = None,
    ) -> None:
        self.trained, self.checker = trained, checker
        self.checking_seconds = 0.0  # so far
        self.batch_size = batch_size or trained.family.search_batch * (
            GPU_SCALE if has_gpu() else 1
        )
        self.graph = graph or SummaryGraph(trained)

    @classmethod
    def of_style(
        cls, trained: TrainedModel, style: str, batch_size: int = 0, checker: Checker | None = None
    ) -> "Summarizer":
        """Returns a summarizer for one style alone, which is faster because its adapters are
        merged.
        """
        if checker and trained.pretrained and checker.checkpoint == trained.pretrained:
            # The two share their frozen weights, and merging would need a second copy of them.
            return cls(trained.only(style, merges=False), batch_size, checker=checker)
        only = trained.only(style)
        graph = SummaryGraph(only, False, True) if only.pretrained else None
        return cls(only, batch_size, graph, checker)

    def parameter_count(self) -> int:
        """Counts the parameters, the checker's included."""
        checking = self.checker.parameter_count() if self.checker else 0
        return self.graph.network.count_params() + checking

    @property
    def recipients(self) -> Sequence[Recipient]:
        return self.checker.recipients if self.checker else ()

    def style_named(self, name: str | None) -> str:
        return self.trained.style_named(name)

    def prompt_of(self, style: str) -> str:
        return self.trained.styles[style].reading.prompt

    def fingerprint(self) -> str:
        return self.trained.fingerprint()

    def summarize(
        self,
        articles: Iterable[str | Row],
        style: str | None = None,
        settings: Style | None = None,
        on_batch: Callable[[int], Any] | None = None,
    ) -> Iterator[Decoded]:
        """Yields a summary of each article, in order. `settings` overrides the style's own.

        A `Row` brings the style's prompt with its fields in it. `on_batch` is told the size of each
        batch that is done, as rows are not searched in their order.
        """
        name = style if settings and style else self.trained.style_named(style)
        settings = settings or self.trained.styles[name]
        row = (self.trained.network_name(name), settings)
        # As in the export, so that the two share a trace.
        others = (s for n, s in self.trained.styles.items() if n != name and s.generation.max_chars)
        others = (s for s in others if not (s.reading.by_passages or settings.reading.by_passages))
        styles = [settings, *others]

        def run(batch: list[Row]) -> Iterator[Decoded]:
            request, verdicts = _request(batch, row), None
            texts = (request.article, request.prompt, request.reading.in_windows)
            if tf.reduce_any(self.graph.tokenizer.fitted_prompts(*texts) != request.prompt):
                warn_once("a prompt would leave its article no room, so its end is not read")
            outputs = self.graph.summarize(request, 1, styles)
            if self.checker:
                self.checker.warn_of_language([member.article for member in batch])
                began = time.perf_counter()
                outputs, in_graph = checked(request, outputs, self.checker)
                verdicts = as_checked(in_graph, self.checker.threshold)
                self.checking_seconds += time.perf_counter() - began
            out = {key: value.numpy()[:, 0] for key, value in outputs.items()}
            if on_batch:
                on_batch(len(batch))
            for i, n in enumerate(out["length"]):
                starts, ends = (out[key][i, :n].tolist() for key in ("span_start", "span_end"))
                yield Decoded(
                    text := out["summary"][i].decode(),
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
                    as_sources(*(out[key][i] for key in NO_SOURCES)),
                    verdicts[i] if verdicts else empty_verdict(batch[i].article, text),
                )

        return self._in_batches(
            (_as_row(document, settings) for document in articles), settings, run
        )

    def score(self, pairs: Iterable[tuple[str | Row, str]], style: str) -> Iterator[Scored]:
        """Teacher-forces the summary of each (article, summary)."""
        settings = self.trained.styles[style]
        style_key = (self.trained.network_name(style), settings)
        rows = (dataclasses.replace(_as_row(a, settings), references=(s,)) for a, s in pairs)

        def run(batch: list[Row]) -> Iterator[Scored]:
            request = _request(batch, style_key)
            summaries = tf.constant(
                [as_learned(row.summary, settings.format.symbols) for row in batch]
            )
            if named := settings.reading.reads_aliases and speakers.read(request):
                request = named.asked_for(request)
                summaries = speaker_aliases.named(summaries, named.labels)[0]
            if settings.reading.selects:
                choose = selection.chooser(self.trained.model_config)
                chosen = choose(request.article, request.reading.scorer, request.reading.in_windows)
                scored = self.graph.score(request._replace(article=chosen.text), summaries)
                spans = chosen.in_document(scored["spans"], scored["spans"][..., :1])
            else:
                scored = self.graph.score(request, summaries)
                spans = scored["spans"]
            scored["spans"] = named.shifts.in_original(spans) if named else spans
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

    def read_spans(self, row: Row, style: str, share: float) -> list[tuple[int, int]]:
        """Returns the character ranges that were read, given that they were that `share` of the
        article.
        """
        settings = self.trained.styles[style]
        if share >= 1:
            return [(0, len(row.article))]
        request = _request([_as_row(row, settings)], ("", settings))
        named = speakers.read(request)
        whole = named.document.numpy()[0]
        size = round(share * len(whole))
        spans = [(0, len(whole[:size].decode(errors="ignore")))]
        if settings.reading.by_passages:
            sizes = (
                request.reading.scorer,
                request.reading.passage_bytes,
                request.reading.most_passages,
            )
            cut = passages.cutter()(named.document[0], *(window_size[0] for window_size in sizes))
            ends = cut.end.numpy().tolist()
            spans = list(zip(np.maximum(cut.start, [0, *ends[:-1]]).tolist(), ends, strict=True))
        elif settings.reading.selects:
            choose = selection.chooser(self.trained.model_config)
            chosen = choose(named.document, request.reading.scorer, request.reading.in_windows)
            text, _, _, starts, skipped = (part.numpy()[0] for part in chosen)
            ends = np.minimum([*starts[1:], len(text)], len(text[:size].decode(errors="ignore")))
            kept = zip(starts.tolist(), ends.tolist(), skipped.tolist(), strict=True)
            spans = [(start + before, end + before) for start, end, before in kept if start < end]
        in_original = named.shifts.in_original(tf.constant([spans], tf.int32))
        return [(start, end) for start, end in in_original.numpy()[0].tolist()]

    def _in_batches(
        self, rows: Iterable[Row], settings: Style, run: Callable[[list[Row]], Iterator[T]]
    ) -> Iterator[T]:
        batches = planned(rows, self.batch_size, settings.reading.in_windows)
        numbered = (zip(numbers, run(batch), strict=True) for numbers, batch in batches)
        return in_order(pair for batch in numbered for pair in batch)


def _as_row(article: str | Row, style: Style) -> Row:
    row = article if isinstance(article, Row) else Row(None, article)
    return with_own_prompt(row, style.reading.prompt) if row.prompt is None else row


def _request(rows: list[Row], style: tuple[str, Style]) -> Request:
    articles = tf.constant([row.article for row in rows])
    prompts = tf.constant([row.prompt for row in rows])
    return request_for(articles, [style], tf.zeros(len(rows), tf.int32), prompts)


class SummarizerPool:
    """Lends a summarizer for a model. Models that differ in weights alone share a traced graph."""

    def __init__(self, frozen_outputs: FrozenOutputs | None = None) -> None:
        self._traced: dict[tuple[Any, ...], SummaryGraph] = {}
        self._frozen_outputs = frozen_outputs

    def get(
        self, trained: TrainedModel, with_coverage: bool = False, for_export: bool = False
    ) -> Summarizer:
        """Returns a summarizer that holds `trained` until the next call.

        Unless it is `for_export`, its graph may have coverage or deltas that stay at zero, and may
        keep its frozen layers' outputs.
        """
        keeps = trained.options.frozen_layers and not (for_export or has_gpu())
        store = self._frozen_outputs if keeps else None
        covers = with_coverage or has_coverage(trained.weights)
        deltas = has_deltas(trained.weights)
        styles = (usual_ids(trained), earlier_styles(trained.weights))
        kind = (trained.model_config, trained.decode, bool(trained.weights), styles, store)
        wanted = (*kind, covers, deltas)
        larger = [(*kind, True, deltas), (*kind, covers, True), (*kind, True, True)]
        for key in [wanted] if for_export else [wanted, *larger]:
            if key in self._traced:
                self._traced[key].assign(trained.weights)
                return Summarizer(trained, graph=self._traced[key])
        self._traced[wanted] = SummaryGraph(trained, covers, False, store)
        return Summarizer(trained, graph=self._traced[wanted])
