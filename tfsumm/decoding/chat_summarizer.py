"""Lets a chat model act as a `Writer`."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tfsumm.chat import prompts
from tfsumm.chat.endpoint import CHARACTERS_A_TOKEN, Endpoint, Question
from tfsumm.chat.examples import Examples
from tfsumm.chat.replies import Answer
from tfsumm.chat.traffic import Recipient
from tfsumm.checking.checker import Checker, empty_verdict
from tfsumm.checking.unsupported import unsupported_in
from tfsumm.data.fields import with_own_prompt
from tfsumm.data.rows import Row, article_hash, chunks, with_prompt
from tfsumm.decoding.summarizer import Decoded
from tfsumm.errors import UserError
from tfsumm.text.sentence_splitter import split_sentences

_SPARE_TOKENS = 1024  # beyond the longest example's; a model may think before it answers


class ChatSummarizer:
    batch_size = 16

    def __init__(
        self, name: str, examples: Examples, given: dict[str, Any], checker: Checker | None = None
    ) -> None:
        """Of the `given` options, only the prompt and the limits on length apply."""
        self._endpoint, self._examples, self.checker = Endpoint(name), examples, checker
        self._prompt, self._max_chars = given.get("prompt") or "", given.get("max_chars") or 0
        longest = max((len(row.summary) for row in examples.rows), default=0)
        self._most_tokens = given.get("max_dec_steps") or _SPARE_TOKENS + longest // 2
        self._is_limited = bool(given.get("max_dec_steps"))
        self._most_read = CHARACTERS_A_TOKEN * given.get("max_enc_steps", 0)
        recipient = Recipient(
            self._endpoint, len(prompts.SUMMARIZING) + examples.usual_characters()
        )
        self.recipients = (recipient, *(checker.recipients if checker else ()))

    def style_named(self, name: str | None) -> str:
        if name:
            raise UserError(f"--style={name}: a chat model takes its style from --examples")
        return ""

    def prompt_of(self, style: str) -> str:
        return self._prompt

    def fingerprint(self) -> str:
        settings = (self._prompt, self._max_chars, self._most_tokens, self._most_read)
        every = json.dumps([self._endpoint.name, self._examples.digest(), *settings])
        return hashlib.sha256(every.encode()).hexdigest()

    def parameter_count(self) -> int:
        return self.checker.parameter_count() if self.checker else 0

    def summarize(
        self,
        articles: Iterable[Row],
        style: str | None = None,
        *,
        on_batch: Callable[[int], Any] | None = None,
    ) -> Iterator[Decoded]:
        self.style_named(style)
        filled = (with_own_prompt(r, self._prompt) if r.prompt is None else r for r in articles)
        for rows in chunks(filled, self.batch_size):
            yield from self._of_batch(rows)
            if on_batch:
                on_batch(len(rows))

    def _of_batch(self, rows: list[Row]) -> Iterator[Decoded]:
        asked = iter(self._endpoint.answers([self._question(r) for r in rows if r.article.strip()]))
        answers = [next(asked) if row.article.strip() else Answer("") for row in rows]
        texts, sources = (
            [self._fitted(answer.text) for answer in answers],
            list(map(with_prompt, rows)),
        )
        verdicts = self.checker.check(zip(sources, texts, strict=True)) if self.checker else None
        lacking = unsupported_in(sources, texts)
        for row, answer, text, words in zip(rows, answers, texts, lacking, strict=True):
            checked = next(verdicts) if verdicts else empty_verdict(row.article, text)
            share = min(self._most_read / max(len(row.article), 1), 1) if self._most_read else 1
            yield Decoded(
                text,
                text,
                words,
                score=math.nan,
                cut=bool(answer.fault) or text != answer.text,
                read_share=share * answer.read_share,
                risk=1 - checked.support if checked else None,
                checked=checked,
            )

    def _question(self, row: Row) -> Question:
        """Builds the request.

        To fit --max_enc_steps it drops examples first, and then the document's end.
        """
        read, room = row, self._examples.room()
        if self._most_read:
            read = dataclasses.replace(row, article=row.article[: self._most_read])
            room = min(room, self._most_read - len(read.article))
        examples = self._examples.like(row, room)
        messages = prompts.for_summary(read, examples, self._max_chars)
        hashes = tuple(article_hash(example.article) for example in examples)
        sent = (article_hash(row.article), hashes)
        # A style may have wording of its own, which the examples show.
        sources = "\n".join([with_prompt(row), *(example.summary for example in examples)])
        return Question(messages, self._most_tokens, *sent, sources, self._is_limited)

    def _fitted(self, text: str) -> str:
        """Shortens an answer to --max_chars, by whole sentences or else by words.

        A model cannot count characters.
        """
        if not self._max_chars or len(text) <= self._max_chars:
            return text
        start = text[: self._max_chars + 1]
        whole = split_sentences(start)[:-1]
        kept = sum(len(is_whole.split()) for is_whole in whole) or max(len(start.split()) - 1, 1)
        rest = start.split(maxsplit=kept)[kept:]
        return start[: len(start) - sum(map(len, rest))].rstrip()[: self._max_chars]
