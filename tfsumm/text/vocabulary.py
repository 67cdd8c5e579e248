"""Holds the words that a model can write without copying them."""

import collections
import hashlib
import itertools
import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tfsumm.errors import UserError

log = logging.getLogger(__name__)

UNK, PAD, START, STOP = range(4)
SPECIAL_WORDS = ("[UNK]", "[PAD]", "[START]", "[STOP]")
_MOST_COUNTED = 300_000
# An export lists its vocabulary, so a word that only one or two documents have would be published.
FEWEST_DOCUMENTS = 3


@dataclass(frozen=True)
class Vocabulary:
    """A word vocabulary.

    `words[id]` is a normalized word, and `spellings[id]` is how it is written mid-sentence.
    """

    words: tuple[str, ...]
    spellings: tuple[str, ...]
    added: int = 0  # how many words, at its end, came after the model was first trained

    @classmethod
    def of(cls, words: Iterable[str]) -> "Vocabulary":
        everything = (*SPECIAL_WORDS, *words)
        return cls(everything, everything)

    def __len__(self) -> int:
        return len(self.words)

    def to_json(self) -> list[list[str]]:
        pairs = zip(self.words, self.spellings, strict=True)
        return [[word] if word == spelling else [word, spelling] for word, spelling in pairs]

    @classmethod
    def from_json(cls, entries: list[list[str]], added: int) -> "Vocabulary":
        words, spellings = (tuple(entry[index] for entry in entries) for index in (0, -1))
        return cls(words, spellings, added)

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.words).encode()).hexdigest()


def read_vocab_file(path: str, size: int) -> Vocabulary:
    """Reads See et al.'s `word count` lines, with the ids that their program gives."""
    words: dict[str, None] = {}
    skipped = 0
    with Path(path).expanduser().open("rb") as file:
        for number, line in enumerate(file, 1):
            if len(words) + len(SPECIAL_WORDS) == size:
                break
            segments = line.split()
            if len(segments) != 2:  # the published file has such lines, and they take no id
                skipped += bool(segments)
                continue
            try:
                word = segments[0].decode("utf-8-sig")
            except UnicodeError:
                raise UserError(f"{path}:{number}: not UTF-8 text") from None
            if word in words or word in SPECIAL_WORDS:
                raise UserError(f"{path}:{number}: {word!r} is already in the vocabulary")
            words[word] = None
    if not words:
        raise UserError(f"{path}: no `word count` lines")
    if skipped:
        log.info("%s: skipped %d lines that are not `word count`", path, skipped)
    return Vocabulary.of(words)


class WordCounts:
    """Counts words and their spellings in bounded memory, by forgetting the rarest."""

    def __init__(self) -> None:
        self._uses: collections.Counter[str] = collections.Counter()
        self._documents: collections.Counter[str] = collections.Counter()
        self._spellings: collections.Counter[tuple[str, str]] = collections.Counter()

    def add(
        self,
        uses: dict[str, int],
        documents: dict[str, int],
        spellings: dict[tuple[str, str], int],
    ) -> None:
        """Adds counts.

        `documents` and `spellings` count the documents that have each word, however often.
        """
        _add_within_bounds(self._uses, uses)
        _add_within_bounds(self._documents, documents)
        _add_within_bounds(self._spellings, spellings)

    def most_frequent(self, count: int, base: Vocabulary) -> tuple[list[str], list[str]]:
        """Returns up to `count` words that several documents have and `base` lacks, and their
        spellings.
        """
        known = set(base.words)
        ranked = sorted(self._uses, key=lambda word: (-self._uses[word], word))
        shared = (w for w in ranked if self._documents[w] >= FEWEST_DOCUMENTS and w not in known)
        words = list(itertools.islice(shared, count))
        by_rising_count = sorted(self._spellings, key=lambda key: (self._spellings[key], key))
        usual = dict(key for key in by_rising_count if self._spellings[key] >= FEWEST_DOCUMENTS)
        return words, [usual.get(word, word) for word in words]

    def vocabulary(self, size: int) -> Vocabulary:
        words, spellings = self.most_frequent(size - len(SPECIAL_WORDS), Vocabulary.of(()))
        return Vocabulary((*SPECIAL_WORDS, *words), (*SPECIAL_WORDS, *spellings))

    def extend(self, base: Vocabulary, count: int) -> Vocabulary:
        words, spellings = self.most_frequent(count, base)
        added = base.added + len(words)
        return Vocabulary((*base.words, *words), (*base.spellings, *spellings), added)


def _add_within_bounds(counter: collections.Counter, counts: dict) -> None:
    counter.update(counts)
    if len(counter) > _MOST_COUNTED:
        for key, _ in counter.most_common()[_MOST_COUNTED * 2 // 3 :]:
            del counter[key]
