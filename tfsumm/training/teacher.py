"""Sequence-level distillation (Kim and Rush 2016): a teacher summarizes articles, once."""

import dataclasses
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tfsumm import files
from tfsumm.data.prepared import chunks
from tfsumm.data.rows import Row, example_hash
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.errors import UserError
from tfsumm.progress import progress
from tfsumm.storage.trained import TrainedModel

log = logging.getLogger(__name__)

_SAVE_EVERY = 128  # articles


def style_of(teacher: TrainedModel, wanted: str) -> str:
    return wanted if wanted in teacher.styles else teacher.style_named(None)


class TaughtRows:
    """The articles, each with the teacher's summary. The summaries are kept in `folder`."""

    def __init__(
        self,
        teacher: TrainedModel,
        style: str,
        articles: Callable[[], Iterable[Row]],
        folder: Path,
        allowed: int = files.EVERYONE,
    ) -> None:
        self._articles, self._allowed, style = articles, allowed, style_of(teacher, style)
        self._path = folder / f"teacher-{teacher.fingerprint()[:16]}-{style}.jsonl"
        self._summaries = _read(self._path)  # by article; empty where it is not to be taught
        keys = [example_hash(row) for row in articles()]
        if not keys:
            raise UserError(
                "--teacher_input holds no article but the target's own, and held-out ones"
            )
        if done := sum(key in self._summaries for key in keys):
            log.info("The teacher has summarized %d of %d articles already", done, len(keys))
        if done < len(keys):
            self._summarize(teacher, style, done, len(keys))
        taught = sum(bool(self._summary(key)) for key in keys)
        faults = "are cut off, or have a name or a number that their article lacks"
        if not taught:
            raise UserError(f"Nothing to teach: all of the teacher's summaries {faults}")
        log.info(
            "Teaching %d of the teacher's summaries; %d %s", taught, len(keys) - taught, faults
        )

    def __iter__(self) -> Iterator[Row]:
        for row in self._articles():
            if summary := self._summary(example_hash(row)):
                yield Row(row.id, row.article, (summary,), prompt=row.prompt)

    def _summary(self, key: int) -> str:
        if key not in self._summaries:
            raise UserError("--teacher_input changed while it was being read; train again")
        return self._summaries[key]

    def _summarize(self, teacher: TrainedModel, style: str, done: int, total: int) -> None:
        summarizer, has_prompt = Summarizer(teacher), bool(teacher.styles[style].prompt)
        left = (row for row in self._articles() if example_hash(row) not in self._summaries)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with (
            self._path.open("ab") as file,
            progress(None, "teacher", total=total, initial=done) as bar,
        ):
            files.restrict(self._path, self._allowed)
            for chunk in chunks(left, _SAVE_EVERY):
                # A teacher with no prompt of its own takes the student's as an instruction.
                asked = [dataclasses.replace(r, prompt=None) if has_prompt else r for r in chunk]
                for row, found in zip(chunk, summarizer.summarize(asked, style), strict=True):
                    key, sound = example_hash(row), not (found.unsupported or found.cut)
                    self._summaries[key] = found.text if sound else ""
                    entry = {"article_hash": key, "summary": found.text, "taught": sound}
                    file.write(json.dumps(entry, ensure_ascii=False).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
                bar.update(len(chunk))


def _read(path: Path) -> dict[int, str]:
    """What a kill left half written is dropped."""
    summaries, whole = {}, 0
    if path.is_file():
        with path.open("r+b") as file:
            for line in file:
                if not line.endswith(b"}\n") or b"\0" in line:
                    break
                entry, whole = json.loads(line), whole + len(line)
                summaries[entry["article_hash"]] = entry["summary"] if entry["taught"] else ""
            file.truncate(whole)
    return summaries
