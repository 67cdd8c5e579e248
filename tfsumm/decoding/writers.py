"""Opens what writes summaries in this process: a trained model, a chat model, or one with a
fallback.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from tfsumm.chat.examples import Examples
from tfsumm.chat.traffic import Recipient
from tfsumm.checking.checker import Checker
from tfsumm.checking.opening import checker_for
from tfsumm.data.corpus import Corpus
from tfsumm.data.fields import with_own_prompt
from tfsumm.data.rows import Row, chunks
from tfsumm.decoding.chat_summarizer import ChatSummarizer
from tfsumm.decoding.summarizer import Decoded, Summarizer
from tfsumm.errors import UserError
from tfsumm.options.chat import is_chat
from tfsumm.options.reading import ReadOptions
from tfsumm.storage import opening


class Writer(Protocol):
    checker: Checker | None
    batch_size: int

    @property
    def recipients(self) -> Sequence[Recipient]:
        """Returns the chat models that see the documents.

        Summarize within `traffic.sending` of these.
        """

    def style_named(self, name: str | None) -> str:
        """Checks a style's name, or gives the default."""

    def prompt_of(self, style: str) -> str: ...

    def summarize(
        self,
        articles: Iterable[Row],
        style: str | None = None,
        *,
        on_batch: Callable[[int], Any] | None = None,
    ) -> Iterator[Decoded]: ...

    def fingerprint(self) -> str:
        """Returns a hash of all that a summary depends on, except for the checker."""

    def parameter_count(self) -> int: ...


def open_writer(
    name: str, given: Mapping[str, Any], style: str | None = None, never_shown: Iterable[Row] = ()
) -> Writer:
    """Opens a model with the `given` overrides, checker, examples and fallback.

    If a `style` is given, or "" for the default, the writer may have no other.
    """
    fallback = given.get("fallback")
    if is_chat(name):
        checker = checker_for(given)
        writer: Writer = _chat_summarizer(name, given, checker, never_shown)
        limit = given.get("max_chars")
    else:
        model = opening.load_model(name).with_overrides(given)
        checker = checker_for(given, name, model)
        limit = model.styles[model.style_named(style)].generation.max_chars
        if style is None:
            writer = Summarizer(model, checker=checker)
        else:
            writer = Summarizer.of_style(
                model, model.style_named(style), given.get("batch_size", 0), checker
            )
    if not fallback:
        return writer
    writer_style = writer.style_named(style)
    limits: dict[str, Any] = {"max_chars": limit} if limit else {}
    if is_chat(fallback):
        reading = {key: given[key] for key in ("examples", *ReadOptions.names()) if key in given}
        limits |= reading | {"prompt": writer.prompt_of(writer_style)}
        return WithFallback(writer, _chat_summarizer(fallback, limits, checker, never_shown), ())
    larger = opening.load_model(fallback).with_overrides(limits)
    return WithFallback(writer, Summarizer(larger, checker=checker), tuple(larger.styles))


def _chat_summarizer(
    name: str, given: Mapping[str, Any], checker: Checker | None, never_shown: Iterable[Row]
) -> ChatSummarizer:
    examples = Examples()
    if location := given.get("examples"):
        corpus = Corpus(str(location), ReadOptions.pick(given), prompt=given.get("prompt") or "")
        if not (examples := Examples(corpus.pairs("train"), never_shown)).rows:
            raise UserError(f"--examples={location} has no pair but those that are being scored")
    return ChatSummarizer(name, examples, dict(given), checker)


class WithFallback:
    """A `Writer` that hands the doubtful and the cut summaries on to another."""

    def __init__(self, first: Writer, second: Writer, second_styles: tuple[str, ...]) -> None:
        self.first, self._second, self._second_styles = first, second, second_styles
        self.checker, self.batch_size = first.checker, first.batch_size
        self.style_named, self.prompt_of = first.style_named, first.prompt_of
        others = (recipient for recipient in second.recipients if recipient not in first.recipients)
        self.recipients = (*first.recipients, *(other._replace(gets_all=False) for other in others))

    def fingerprint(self) -> str:
        return f"{self.first.fingerprint()}, then {self._second.fingerprint()}"

    def parameter_count(self) -> int:
        return self.first.parameter_count() + self._second.parameter_count()

    def summarize(
        self,
        articles: Iterable[Row],
        style: str | None = None,
        *,
        on_batch: Callable[[int], Any] | None = None,
    ) -> Iterator[Decoded]:
        style = self.style_named(style)
        theirs = self._second.style_named(style if style in self._second_styles else None)
        template = self._second.prompt_of(theirs) or self.prompt_of(style)
        for rows in chunks(articles, self.batch_size):
            summaries = list(self.first.summarize(rows, style, on_batch=on_batch))
            indices = [
                n for n, row in enumerate(rows) if row.article.strip() and _is_faulty(summaries[n])
            ]
            # A fallback with no prompt of its own takes the first model's as an instruction.
            handed = [with_own_prompt(rows[n], template) for n in indices]
            again = dict(zip(indices, self._second.summarize(handed, theirs), strict=True))
            for n, summary in enumerate(summaries):
                is_better = n in again and _merit(again[n]) > _merit(summary)
                kept, author = (again[n], "fallback") if is_better else (summary, "model")
                yield dataclasses.replace(kept, written_by=author, was_handed_on=n in again)


def _is_faulty(summary: Decoded) -> bool:
    return bool(summary.cut or summary.doubtful or not summary.text)


def _merit(summary: Decoded) -> tuple[bool, bool, bool, float]:
    return bool(summary.text), not summary.doubtful, not summary.cut, summary.support or 0.0
