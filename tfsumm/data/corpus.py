"""A CORPUS as the commands take it: a file, a glob, a folder, `tfds:NAME` or `demo:NAME`."""

import contextlib
import heapq
import itertools
import logging
import re
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path

from tfsumm.config import PER_CORPUS, ReadOptions
from tfsumm.data import demo, file_corpus, text_formats, tfds_corpus
from tfsumm.data.file_corpus import WHOLE
from tfsumm.data.markup import without_tags
from tfsumm.data.rows import Reading, Row, article_hash
from tfsumm.errors import UserError
from tfsumm.progress import progress

log = logging.getLogger(__name__)

PAIRS = ("article", "summary")
_MOST_HELD_OUT = 1000


def draw(rows: Iterable[Row], count: int, seed: int) -> list[Row]:
    """`count` rows at random. A smaller draw with the same seed lies inside a larger one."""
    return heapq.nsmallest(count, rows, key=lambda row: article_hash(row.article, seed + 1))


def is_pair(row: Row) -> bool:
    return bool(row.article.strip() and row.references)


class Corpus:
    """Streams the rows of a corpus, split by split."""

    def __init__(self, spec: str, options: ReadOptions, role: str = "") -> None:
        """With a `role`, errors name that corpus's own flags, such as --target_encoding."""
        self.spec, self._options, self._role = spec, options, role
        self.files: dict[str, list[Path]] = {}
        self.has_ids = False  # whether any row read so far came with one
        self._held_out: dict[str, tuple[str, Callable[[int], bool]]] = {}
        kind, _, name = spec.partition(":")
        if kind == "tfds":
            self._builder = tfds_corpus.open_builder(name, options.data_dir)
            self._splits = list(self._builder.info.splits)
        else:
            place = str(demo.demo_folder(name)) if kind == "demo" else spec
            with self._naming_own_flags():
                self.files = file_corpus.find_files(place, Reading(options))
            self._splits = list(self.files)
        self.name = spec if kind in ("tfds", "demo") else Path(spec).name or spec

    def paths(self) -> list[Path]:
        """Every file that may be read."""
        own = list(itertools.chain(*self.files.values()))
        return [*own, *itertools.chain(*map(text_formats.summary_files, own))]

    def has(self, split: str) -> bool:
        return self.has_own(split) or split in self._held_out

    def has_own(self, split: str) -> bool:
        return split in self._splits

    @property
    def is_whole(self) -> bool:
        """Whether the corpus names no splits."""
        return self._splits == [WHOLE]

    def rows(
        self, split: str, needs: tuple[str, ...] = PAIRS, cells: bool = False
    ) -> Iterator[Row]:
        """A split's rows. A corpus that names no splits is read whole, unless some is held out."""
        if split in self._held_out:
            parent, belongs = self._held_out[split]
            return (r for r in self._read(parent, needs) if belongs(article_hash(r.article)))
        if not self.has(split) and not self.is_whole:
            raise UserError(f"{self.spec} has no {split} split, only {', '.join(self._splits)}")
        return self._read(WHOLE if self.is_whole else split, needs, cells)

    def pairs(self, split: str) -> Iterator[Row]:
        """The rows that have both an article and a summary."""
        return filter(is_pair, self.rows(split))

    def hold_out(self, *splits: str) -> None:
        """Takes those of `splits` that the corpus lacks out of its training rows, by hash."""
        missing = [split for split in splits if not self.has(split)]
        parent = WHOLE if self.is_whole else "train"
        if not self.has(parent):
            raise UserError(f"{self.spec} has no train split, only {', '.join(self._splits)}")
        if not missing:
            return
        # Only the lowest hashes matter, so that memory does not grow with the corpus.
        most = 10 * _MOST_HELD_OUT
        rows = progress(self._read(parent, PAIRS), f"splitting {self.name}")
        hashes = (article_hash(row.article) for row in rows if is_pair(row))
        lowest = sorted(set(heapq.nsmallest(most, hashes)))
        if len(lowest) <= len(missing):
            raise UserError(
                f"{self.spec} has {len(lowest)} different articles with a summary; "
                f"it needs at least {len(missing) + 1}"
            )
        # A fifth of a small corpus, a tenth of a larger one, and never more than the limit.
        count = max(1, min(len(lowest) // 5, 50), len(lowest) // 10)
        edges = [0, *(lowest[count * (index + 1)] for index in range(len(missing)))]
        for split, low, high in zip(missing, edges, edges[1:], strict=False):
            self._held_out[split] = (parent, range(low, high).__contains__)
            log.info("%s has no %s split: holding out %d articles by hash", self.name, split, count)
        self._held_out["train"] = (parent, edges[-1].__le__)

    def keep_apart(self, held_before: Container[int], trained_on: Container[int]) -> None:
        """Mends a validation split made by `hold_out`, for a model that has met these rows.

        What it held out stays out of training, and what it was trained on is not validated on.
        """
        if "validation" not in self._held_out:
            return
        parent, drawn = self._held_out["validation"]
        is_test = self._held_out["test"][1] if "test" in self._held_out else ().__contains__

        def validates(key: int) -> bool:
            return not is_test(key) and (
                key in held_before or (drawn(key) and key not in trained_on)
            )

        if any(validates(article_hash(r.article)) for r in self._read(parent, PAIRS) if is_pair(r)):
            self._held_out["validation"] = (parent, validates)
            self._held_out["train"] = (parent, lambda key: not (is_test(key) or validates(key)))

    def held_out_hashes(self, own_too: bool = False) -> Iterator[int]:
        """Those of the articles that `hold_out` took, and with `own_too` the corpus's own."""
        for split in ("validation", "test"):
            if split in self._held_out or (own_too and self.has(split)):
                yield from (article_hash(row.article) for row in self.rows(split))

    def _read(self, split: str, needs: tuple[str, ...], cells: bool = False) -> Iterator[Row]:
        reading = Reading(self._options, needs, cells)
        if self.files:
            rows = file_corpus.read_files(self.files[split], reading)
        else:
            rows = tfds_corpus.read_split(self._builder, split, reading)
        with self._naming_own_flags():
            for number, row in enumerate(rows):
                self.has_ids |= row.id is not None
                references = tuple(filter(None, map(without_tags, row.references)))
                row_id = number if row.id is None else row.id
                yield Row(row_id, without_tags(row.article), references, cells=row.cells)

    @contextlib.contextmanager
    def _naming_own_flags(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            if not self._role:
                raise
            flags = f"--({'|'.join(PER_CORPUS)})"
            raise UserError(re.sub(flags, rf"--{self._role}_\1", str(error))) from None
