"""Implements sequence-level distillation (Kim and Rush 2016): a teacher summarizes
articles, once.
"""

import dataclasses
import functools
import hashlib
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from tfsumm import files
from tfsumm.chat import traffic
from tfsumm.chat.examples import Examples
from tfsumm.checking.checker import Checked, Checker
from tfsumm.checking.opening import open_checker
from tfsumm.checking.unsupported import unsupported_in
from tfsumm.data import workers
from tfsumm.data.journal import Journal
from tfsumm.data.rows import Row, article_hash, chunks, example_hash, with_prompt
from tfsumm.decoding.chat_summarizer import ChatSummarizer
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.decoding.writers import Writer
from tfsumm.errors import UserError
from tfsumm.options.chat import without_address
from tfsumm.options.checking import CheckerOptions
from tfsumm.options.training import GIVEN_TEACHER
from tfsumm.progress import progress
from tfsumm.storage import opening
from tfsumm.storage.trained import TrainedModel
from tfsumm.text.sentence_splitter import split_sentences

log = logging.getLogger(__name__)

_ROWS_TOGETHER = 32
_LONG_SUMMARY = 8  # sentences


def style_of(teacher: TrainedModel, wanted: str) -> str:
    return wanted if wanted in teacher.styles else teacher.style_named(None)


class Teacher(workers.Worker, Protocol):
    """A source of pseudo-labels.

    Its `work` gives each row's summary, and whether that is fit to be learned.
    """

    name: str  # it changes with anything that `work` depends on

    def key(self, row: Row) -> int: ...

    @property
    def recipients(self) -> Sequence[traffic.Recipient]: ...


class ModelTeacher:
    """A trained model or a chat model."""

    key = staticmethod(example_hash)

    def __init__(
        self,
        writer: Writer,
        style: str,
        tag: str,
        opener: Callable[[], "ModelTeacher"],
        filters: bool = True,
    ) -> None:
        self._writer, self._style, self._opener, self._filters = writer, style, opener, filters
        self.name, self.recipients = f"{tag}{'' if filters else '-all'}", writer.recipients

    @classmethod
    def trained(
        cls, name: str, style: str, checker: str = "", filters: bool = True
    ) -> "ModelTeacher":
        opener = functools.partial(
            cls.trained, opening.from_anywhere(name), style, checker, filters
        )
        model = opening.load_model(name)
        style_settings = style_of(model, style)
        writer = Summarizer.of_style(model, style_settings, checker=open_checker(checker, model))
        return cls(
            writer,
            style_settings,
            f"{model.fingerprint()[:16]}-{style_settings}{_tag(checker)}",
            opener,
            filters,
        )

    @classmethod
    def chat(cls, name: str, pairs: Iterable[Row], max_chars: int, checker: str) -> "ModelTeacher":
        examples = Examples(pairs)
        opener = functools.partial(cls.chat, name, examples.rows, max_chars, checker)
        writer = ChatSummarizer(name, examples, {"max_chars": max_chars}, open_checker(checker))
        return cls(writer, "", f"chat-{writer.fingerprint()[:16]}{_tag(checker)}", opener)

    def work(self, rows: list[Row]) -> list[tuple[str, bool]]:
        # A teacher with no prompt of its own takes the student's as an instruction.
        if self._writer.prompt_of(self._style):
            rows = [dataclasses.replace(row, prompt=None) for row in rows]
        return [
            _pseudo_label(
                summary.text, [*summary.unsupported, *_doubted(summary.checked)], summary.cut
            )
            if self._filters
            else (summary.text, True)
            for summary in self._writer.summarize(rows, self._style)
        ]

    def identity(self) -> dict[str, Any]:
        return {"the teacher": self.name}

    def parameter_count(self) -> int:
        return self._writer.parameter_count()

    def opener(self) -> Callable[[], "ModelTeacher"]:
        return self._opener


class GivenTeacher:
    """Stands for whatever wrote the summaries that the articles have already."""

    def __init__(self, checker: str) -> None:
        self._checker_name, self.name = checker, f"{GIVEN_TEACHER}{_tag(checker)}"

    def key(self, row: Row) -> int:
        return article_hash(with_prompt(row) + row.summary)

    @functools.cached_property
    def _checker(self) -> Checker | None:
        return open_checker(self._checker_name)

    @property
    def recipients(self) -> Sequence[traffic.Recipient]:
        return self._checker.recipients if self._checker else ()

    def work(self, rows: list[Row]) -> list[tuple[str, bool]]:
        sources, texts = list(map(with_prompt, rows)), [row.summary for row in rows]
        labelled = list(map(_pseudo_label, texts, unsupported_in(sources, texts)))
        if not self._checker:
            return labelled
        # What is ruled out already need not be checked.
        verdicts = self._checker.check(
            zip(sources, (text * fits for text, fits in labelled), strict=True)
        )
        return [
            _pseudo_label(text, _doubted(verdict), not fits)
            for (text, fits), verdict in zip(labelled, verdicts, strict=True)
        ]

    def identity(self) -> dict[str, Any]:
        return {"the teacher": self.name}

    def parameter_count(self) -> int:
        return self._checker.parameter_count() if self._checker else 0

    def opener(self) -> Callable[[], "GivenTeacher"]:
        return functools.partial(GivenTeacher, self._checker_name)


def _doubted(checked: Checked | None) -> list[str]:
    """Returns the doubtful sentences as their summary has them, without their lead-ins."""
    return [s.text for s in checked.sentences if s.is_doubtful] if checked else []


def _pseudo_label(text: str, faults: list[str], is_spoiled: bool = False) -> tuple[str, bool]:
    """Returns the part of a summary that is fit to learn, given its faulty words or sentences, and
    whether any is.

    It loses the sentences that have one. A short summary must keep most of its sentences, or it
    would teach the student to miss the point.
    """
    if is_spoiled or not faults:
        return text, bool(text.strip()) and not is_spoiled
    patterns = [rf"(?<!\w){re.escape(fault)}(?!\w)" for fault in faults]
    sentences = split_sentences(text)
    faulty = [
        sentence for sentence in sentences if any(re.search(fault, sentence) for fault in patterns)
    ]
    if not faulty or len(sentences) < min(_LONG_SUMMARY, 2 * len(faulty) + 1):
        return text, False
    for sentence in faulty:
        text = re.sub(r"\s+".join(map(re.escape, sentence.split())) + " *", "", text)
    return text.strip(), bool(text.strip())


def _tag(checker: str) -> str:
    is_on = CheckerOptions(checker).is_on
    return f"-{hashlib.sha256(files.encoded(without_address(checker))).hexdigest()[:8]}" * is_on


class PseudoLabelledRows:
    """The articles, each with the teacher's summary. The summaries are kept in `folder`."""

    def __init__(
        self,
        teacher: Teacher,
        articles: Callable[[], Iterable[Row]],
        folder: Path,
        allowed: int = files.EVERYONE,
        ray_address: str = "",
    ) -> None:
        self._teacher, self._articles, self._ray_address = teacher, articles, ray_address
        with Journal(folder / f"teacher-{teacher.name}.jsonl", allowed) as journal:
            # By article; empty where it is not to be taught.
            entries = list(journal.entries())
            self._summaries = {e["article_hash"]: e["summary"] * e["taught"] for e in entries}
            keys = list(map(teacher.key, articles()))
            if done := sum(key in self._summaries for key in keys):
                log.info("The teacher has summarized %d of %d articles already", done, len(keys))
            address = traffic.addresses(teacher.recipients)
            if done < len(keys) and any(e.get("address", address) != address for e in entries):
                raise UserError(
                    "The teacher's pass began with a chat model at another address. Give that "
                    f"one to go on, or delete {journal.path} to start again"
                )
            self._summarize(journal, allowed, done, len(keys))
        pseudo_labelled = sum(bool(self._summary(key)) for key in keys)
        faults = "are cut off, or say something that their article does not support"
        if not pseudo_labelled:
            raise UserError(f"Nothing to teach: all of the teacher's summaries {faults}")
        if pseudo_labelled < len(keys):
            left_out = len(keys) - pseudo_labelled
            log.info(
                "Teaching %d of the teacher's summaries; %d %s", pseudo_labelled, left_out, faults
            )

    def __iter__(self) -> Iterator[Row]:
        for row in self._articles():
            if summary := self._summary(self._teacher.key(row)):
                yield Row(row.id, row.article, (summary,), prompt=row.prompt)

    def _summary(self, key: int) -> str:
        if key not in self._summaries:
            raise UserError("The articles changed while they were being read; train again")
        return self._summaries[key]

    def _summarize(self, journal: Journal, allowed: int, done: int, total: int) -> None:
        teacher, begun = self._teacher, set(self._summaries)
        if done == total:
            return

        def left() -> Iterator[Row]:
            for row in self._articles():
                if (key := teacher.key(row)) not in begun:
                    begun.add(key)
                    yield row

        batches = chunks(left(), workers.batch_size(_ROWS_TOGETHER, teacher.parameter_count()))
        traffic.refuse_cluster(teacher.recipients, self._ray_address)
        unsent = (row for row in self._articles() if teacher.key(row) not in self._summaries)
        with (
            traffic.sending(teacher.recipients, unsent, journal.path, allowed),
            progress(None, "teacher", total=total, initial=done) as bar,
        ):
            faults, address = 0, {"address": traffic.addresses(teacher.recipients)}
            for rows, results in workers.results(teacher, batches, self._ray_address):
                before, faults = faults, traffic.fault_count(teacher.recipients)
                for key, (text, is_fit) in zip(map(teacher.key, rows), results, strict=True):
                    self._summaries[key] = text if is_fit else ""
                    if is_fit or faults == before:  # a failed request is made again another time
                        entry = {"article_hash": key, "summary": text, "taught": is_fit}
                        journal.append(entry | address if teacher.recipients else entry)
                bar.update(len(rows))
