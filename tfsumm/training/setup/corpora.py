"""Provides the rows that a run trains and validates on, as `data/splits.py` allows them."""

import collections
import contextlib
import hashlib
import itertools
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from tfsumm.data import reviews, splits
from tfsumm.data.corpus import PAIRS, Corpus, draw, is_pair, why_no_pair
from tfsumm.data.rows import Row, article_hash, example_hash
from tfsumm.data.splits import Seen, hashes_of
from tfsumm.errors import UserError
from tfsumm.options.reading import ReadOptions
from tfsumm.options.train_config import TrainConfig
from tfsumm.progress import progress
from tfsumm.storage.trained import TrainedModel
from tfsumm.text.sentence_splitter import split_sentences
from tfsumm.training.setup.teacher import GivenTeacher, PseudoLabelledRows, Teacher

log = logging.getLogger(__name__)

CORPUS_FLAGS = ("source", "target", "teacher_input", "unlabelled", "extracts")


def open_corpus(config: TrainConfig, role: str, model: TrainedModel | None = None) -> Corpus:
    """Opens the `source` or the `target`, with --prompt or else with its style's
    prompt in `model`.
    """
    style = model.styles.get(config.run.style_name(role)) if model else None
    prompt = style.reading.prompt if style else ""
    if config.limits.prompt is not None and (role == "target" or not config.run.target):
        prompt = config.limits.prompt
    return Corpus(getattr(config.run, role), config.read_options(role), role, prompt=prompt)


def input_files(config: TrainConfig) -> dict[str, list[Path]]:
    """Returns the files of each of `CORPUS_FLAGS` whose corpora are files that still exist."""
    files_by_role = {}
    for flag in CORPUS_FLAGS:
        has_pairs, value = flag in ("source", "target"), getattr(config.run, flag)
        named = [value] if has_pairs else value
        locations = [location for location in named if not location.startswith(("tfds:", "demo:"))]
        if any(locations):
            with contextlib.suppress(UserError):
                opened = (
                    [open_corpus(config, flag)]
                    if has_pairs
                    else _unlabelled(locations, config.read_options())
                )
                files_by_role[flag] = [path for corpus in opened for path in corpus.paths()]
    return files_by_role


def file_digests(config: TrainConfig) -> dict[str, str]:
    """Returns a digest of the contents of each flag's `input_files`."""
    digests = {}
    for flag, paths in input_files(config).items():
        digest = hashlib.sha256()
        for path in paths:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        digests[flag] = digest.hexdigest()
    return digests


def _unlabelled(locations: Iterable[str], read: ReadOptions) -> list[Corpus]:
    return [Corpus(location, read, as_documents=True) for location in locations]


def rows_to_test(corpus: Corpus, seen: Seen) -> list[Row]:
    """Returns the source's or the target's rows that can test a model which has `seen` these
    articles.
    """
    has_own = corpus.has("test")
    pairs = corpus.pairs("test" if has_own else "train", cells=True)
    rows = [row for row in pairs if seen.allows("test", row)]
    is_reserved = seen.uses_of(hashes_of(rows)) == splits.Use.RESERVED
    # Formats 1 and 2 did not record which of the source's rows they had reserved.
    return rows if has_own or not is_reserved.any() else list(itertools.compress(rows, is_reserved))


class RunCorpora:
    """A run's corpora by role.

    A role is `source`, `target`, `extract`, `taught` (pseudo-labelled) or `unlabelled`.

    The last three are articles paired with their lead sentences, with a teacher's summaries, and
    with the starting model's. Those are not learned: a reward holds samples to their length.
    """

    def __init__(
        self, config: TrainConfig, known: Seen | None = None, parent: TrainedModel | None = None
    ) -> None:
        """`known` are the rows that the starting model and the teacher have seen."""
        self._config, run = config, config.run
        given = [role for role in ("source", "target") if getattr(run, role)]
        self.corpora = {role: open_corpus(config, role, parent) for role in given}
        self.prompts = {role: corpus.prompt for role, corpus in self.corpora.items()}
        # A rejection in one corpus holds in the others, and against a teacher.
        self._rejected = set().union(*(corpus.rejected for corpus in self.corpora.values()))
        for corpus in self.corpora.values():
            corpus.rejected = self._rejected
        self.splits = {role: self._hashed(corpus) for role, corpus in self.corpora.items()}
        # `seen` adds the rows that this run keeps for validation and for testing.
        by_flag = {
            f"--{role}={getattr(run, role)}": role_splits
            for role, role_splits in self.splits.items()
        }
        holds_test = run.report_split == "test"
        assigned, self.seen = splits.assign(known or Seen(), by_flag, holds_test=holds_test)
        self.assigned = dict(zip(self.corpora, assigned.values(), strict=True))
        self._summarized: dict[str, Iterable[Row]] = {}
        self._few: list[Row] = []
        if run.target_size:
            self._few = draw(self.training_rows("target"), run.target_size, run.seed)
            if len(self._few) < run.target_size:
                raise UserError(
                    f"--target_size={run.target_size}, "
                    f"but {run.target} has {len(self._few)} training rows"
                )
        extracts = ["extract"] if config.schedule.extract_steps and not run.init_from else []
        self.roles = [*self.corpora, *extracts]

    def add_summarized(self, role: str, teacher: Teacher, folder: Path, allowed: int) -> None:
        """Has `teacher` summarize each of the role's articles that is not one of the target's."""
        flag = "teacher_input" if role == "taught" else role
        target_hashes = set(hashes_of(self.training_rows("target")).tolist())
        needs = PAIRS if isinstance(teacher, GivenTeacher) else ("article",)

        def articles() -> Iterator[Row]:
            met = set()
            for row in self._articles(
                getattr(self._config.run, flag), self.prompts["target"], needs
            ):
                is_new = (
                    article_hash(row.article) not in target_hashes and example_hash(row) not in met
                )
                if row.article.strip() and is_new and (row.references or needs != PAIRS):
                    met.add(example_hash(row))
                    yield row

        if not next(articles(), None):
            raise UserError(f"--{flag} holds no article but the target's own, and held-out ones")
        address = self._config.operation.ray_address
        self._summarized[role] = PseudoLabelledRows(teacher, articles, folder, allowed, address)
        self.roles.append(role)

    def training_rows(self, role: str) -> Iterable[Row]:
        if role in self._summarized:
            rows = (reviews.without_rejected(row, self._rejected) for row in self._summarized[role])
            return progress(filter(is_pair, rows), f"reading the {role} rows")
        if role == "extract":
            return progress(self._extracts(self.extract_articles()), "reading extracts")
        if role == "target" and self._few:
            return self._few
        return self._pairs(role, "train", self.assigned[role].train)

    def validation_rows(self, role: str) -> list[Row]:
        run, most = self._config.run, self._config.schedule.eval_size
        if role == "extract":
            return list(self._extracts(self.validation_rows("source")))
        _, hashes, is_drawn = self.assigned[role]
        rows = self._pairs(role, "train" if is_drawn else "validation", hashes)
        if role == "target" and run.target_size:
            return draw(rows, min(most, run.target_size // 4), run.seed)
        return draw(rows, most, 0)

    def extract_articles(self) -> Iterator[Row]:
        if locations := self._config.run.extracts:
            return self._articles(locations)
        return itertools.chain.from_iterable(map(self.training_rows, self.corpora))

    def report(self) -> None:
        """Counts the rows that are not used as their own splits have them."""
        for role, corpus in self.corpora.items():
            role_splits, (train, validation, is_drawn) = self.splits[role], self.assigned[role]
            if role_splits.validation is not None and (
                count := len(role_splits.validation) - len(validation) * (not is_drawn)
            ):
                message = "%s: left out %d of %d validation rows, which are training or test rows"
                log.info(message, corpus.name, count, len(role_splits.validation))
            if is_drawn:
                message = "%s has no validation split to use: holding out %d articles by hash"
                log.info(message, corpus.name, len(validation))
            if count := len(role_splits.train) - len(train) - len(validation) * is_drawn:
                message = "%s: left out %d training rows, which are kept for validation or testing"
                log.info(message, corpus.name, count)

    def _hashed(self, corpus: Corpus) -> splits.Splits:
        """Reads every row, so that a bad one stops the run now and not hours in."""

        def hashed(split: str) -> np.ndarray:
            unused = collections.Counter[str]()

            def of_row(row: Row) -> int:
                if not is_pair(row):
                    unused[why_no_pair(row)] += 1
                return article_hash(row.article) * is_pair(row)

            rows = progress(corpus.rows(split), f"reading {corpus.name}")
            every = np.fromiter(map(of_row, rows), np.uint64)
            for reason, count in unused.items():
                log.info("%s: skipped %d %s rows %s", corpus.name, count, split, reason)
            return np.unique(every[every != 0])

        if not (train := hashed("train")).size:
            raise UserError(
                f"{corpus.location} has no train row with both an article and a summary"
            )
        others = (hashed(split) if corpus.has(split) else None for split in ("validation", "test"))
        return splits.Splits(train, *others)

    def _pairs(self, role: str, split: str, wanted: np.ndarray) -> Iterator[Row]:
        """Yields the pairs of `split` whose hashes are among the sorted `wanted`."""
        corpus = self.corpora[role]
        for row in progress(corpus.pairs(split), f"reading {corpus.name}"):
            key = np.uint64(article_hash(row.article))
            if wanted[min(int(wanted.searchsorted(key)), len(wanted) - 1)] == key:
                yield row

    def _articles(
        self, locations: Iterable[str], prompt: str = "", needs: tuple[str, ...] = ("article",)
    ) -> Iterator[Row]:
        for corpus in _unlabelled(locations, self._config.read_options()):
            corpus.prompt = prompt
            rows = corpus.rows("train", needs, cells=True)  # a teacher has its own prompt
            yield from (row for row in rows if self.seen.allows("train", row))

    def _extracts(self, rows: Iterable[Row]) -> Iterator[Row]:
        count, has_extracts = self._config.run.extract_sentences, False
        for row in rows:
            if lead := split_sentences(row.article, count):
                has_extracts = True
                yield Row(row.id, row.article, ("\n".join(lead),))
        if not has_extracts:
            raise UserError("--extracts holds no article that may be trained on")
