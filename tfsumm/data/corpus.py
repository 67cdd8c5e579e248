"""Opens a corpus as the commands name one: a file, a glob, a folder, `tfds:NAME` or `demo:NAME`."""

import contextlib
import copy
import dataclasses
import functools
import heapq
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tfsumm.data import demo, file_corpus, reviews, tfds_corpus
from tfsumm.data.fields import filled_prompt
from tfsumm.data.file_corpus import WHOLE
from tfsumm.data.formats import document_formats, text_formats
from tfsumm.data.markup import is_html, without_tags
from tfsumm.data.rows import Reading, Row, article_hash, warn_once
from tfsumm.errors import UserError
from tfsumm.options.reading import PER_CORPUS, ReadOptions

PAIRS = ("article", "summary")


def draw(rows: Iterable[Row], count: int, seed: int) -> list[Row]:
    """Draws `count` rows at random.

    With the same seed, a smaller draw is a subset of a larger one.
    """
    return heapq.nsmallest(count, rows, key=lambda row: article_hash(row.article, seed + 1))


def is_pair(row: Row) -> bool:
    return bool(row.article.strip() and row.references)


def why_no_pair(row: Row) -> str:
    return (
        "that an editor rejected" if row.supported is False else "with an empty article or summary"
    )


class Corpus:
    """Streams the rows of a corpus, split by split."""

    def __init__(
        self,
        location: str,
        options: ReadOptions,
        role: str = "",
        as_documents: bool = False,
        prompt: str = "",
    ) -> None:
        """Opens the corpus.

        With a `role`, errors name that corpus's own flags, such as --target_encoding.

        `as_documents` is for a folder whose every document is wanted, unless it plainly has splits.
        Each row fills the `prompt` from its own fields.
        """
        self.location, self.options, self._role = location, options, role
        self.prompt, self._has_one_summary = prompt, False
        self.files: dict[str, list[Path]] = {}
        self._has_rewritten_rows = False
        self.has_ids = False  # whether any row read so far came with one
        kind, _, name = location.partition(":")
        if kind == "tfds":
            self._builder = tfds_corpus.open_builder(name, options.data_dir)
            self._splits = list(self._builder.info.splits)
        else:
            path = str(demo.demo_folder(name)) if kind == "demo" else location
            if kind in ("nyt-news", "nyt-opinion"):
                path, domain = name, kind.removeprefix("nyt-")
                self.options = dataclasses.replace(options, nyt_domain=domain)
            with self._naming_own_flags():
                reading = Reading(options, ("article",) if as_documents else PAIRS)
                self.files = file_corpus.find_files(path, reading, as_documents)
            self._splits = list(self.files)
        self.name = location if kind in ("tfds", "demo") else Path(location).name or location
        self.name = kind if self.options.nyt_domain else self.name

    def paths(self) -> list[Path]:
        """Returns every file that may be read."""
        data_files = list(itertools.chain(*self.files.values()))
        return [*data_files, *itertools.chain(*map(text_formats.summary_files, data_files))]

    @property
    def reader_version(self) -> int:
        """Returns the oldest format whose readers gave the same text.

        Call it after the rows are read.
        """
        kinds = set(map(document_formats.kind_of, itertools.chain(*self.files.values())))
        changed = {"md", *document_formats.READERS} - {"pdf"}
        return 5 if self._has_rewritten_rows or kinds & changed else 4 * ("pdf" in kinds)

    @functools.cached_property
    def rejected(self) -> set[int]:
        """Returns the `reviews.pair_hash` of each pair that a row of any split rejects."""
        paths = list(filter(file_corpus.has_fields, itertools.chain(*self.files.values())))
        with self._naming_own_flags():
            return reviews.rejections(file_corpus.read_files(paths, Reading(self.options)))

    def with_summaries_in(self, field: str) -> "Corpus":
        """Returns the same rows, whose only summary is in `field` or, if that is "", under a usual
        name.

        It is there to be judged, so a verdict against it does not remove it.
        """
        other = copy.copy(self)
        other.options = dataclasses.replace(self.options, summary_field=field)
        other._has_one_summary = True
        return other

    def has(self, split: str) -> bool:
        return split in self._splits

    @property
    def is_whole(self) -> bool:
        """Returns whether the corpus names no splits."""
        return self._splits == [WHOLE]

    def rows(
        self, split: str, needs: tuple[str, ...] = PAIRS, cells: bool = False
    ) -> Iterator[Row]:
        """Yields a split's rows. A corpus that names no splits is read whole."""
        if not self.has(split) and not self.is_whole:
            raise UserError(f"{self.location} has no {split} split, only {', '.join(self._splits)}")
        return self._read(WHOLE if self.is_whole else split, needs, cells)

    def refuse_missing_fields(self, split: str, needs: tuple[str, ...] = PAIRS) -> None:
        """Reads up to the first whole row, so that a wrong column is reported before a model loads.

        A record that lacks a field is only an empty row, until it turns out that all lack it.
        """
        if self.files:
            paths = self.files.get(split) or self.paths()[:1]
            with self._naming_own_flags():
                rows = file_corpus.read_files(paths, Reading(self.options, needs))
                any(row.article and (row.references or "summary" not in needs) for row in rows)

    def pairs(self, split: str, cells: bool = False) -> Iterator[Row]:
        """Yields the rows that have both an article and a summary."""
        return filter(is_pair, self.rows(split, cells=cells))

    def _read(self, split: str, needs: tuple[str, ...], cells: bool = False) -> Iterator[Row]:
        reading = Reading(self.options, needs, cells or bool(self.prompt), self._has_one_summary)
        if self.files:
            rows = reviews.merged(file_corpus.read_files(self.files[split], reading))
        else:
            rows = tfds_corpus.read_split(self._builder, split, reading)
        count = given_away = 0
        rejected = self.rejected if "summary" in needs and not self._has_one_summary else set()
        with self._naming_own_flags():
            for count, row in enumerate(rows, 1):
                self.has_ids |= row.id is not None
                self._has_rewritten_rows |= row.is_rewritten or is_html(row.article)
                references = tuple(filter(None, map(without_tags, row.references)))
                row_id = count - 1 if row.id is None else row.id
                given_away += bool(references) and row.article.rstrip().endswith(references[0])
                prompt = "" if self.prompt else None
                if self.prompt and row.article.strip():
                    prompt = filled_prompt(self.prompt, row.cells, f"{self.location}, row {count}")
                article, kept = without_tags(row.article), row.cells if cells else ()
                verdict: dict[str, Any] = {"supported": row.supported, "supersedes": row.supersedes}
                row = Row(row_id, article, references, None, prompt, **verdict, cells=kept)
                yield row if self._has_one_summary else reviews.without_rejected(row, rejected)
        if 2 * given_away > count:
            warn_once(f"most articles of {self.name} end in their own summary; check its fields")

    @contextlib.contextmanager
    def _naming_own_flags(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            if not self._role:
                raise
            flags = f"--({'|'.join(PER_CORPUS)})"
            message = re.sub(flags, rf"--{self._role}_\1", str(error))
            raise type(error)(message.replace("predictions_summary_", "predictions_")) from None
