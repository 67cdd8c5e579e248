"""The words that a model can write without copying them."""

import collections
import hashlib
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


@dataclass(frozen=True)
class Vocabulary:
    """`words[id]` is a normalized word, and `spellings[id]` is how it is written mid-sentence."""

    words: tuple[str, ...]
    spellings: tuple[str, ...]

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
    def from_json(cls, entries: list[list[str]]) -> "Vocabulary":
        return cls(tuple(entry[0] for entry in entries), tuple(entry[-1] for entry in entries))

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.words).encode()).hexdigest()


def read_vocab_file(path: str, size: int) -> Vocabulary:
    """See et al.'s `word count` lines, with the ids that their program gives."""
    words: dict[str, None] = {}
    skipped = 0
    with Path(path).expanduser().open("rb") as file:
        for number, line in enumerate(file, 1):
            if len(words) + len(SPECIAL_WORDS) == size:
                break
            pieces = line.split()
            if len(pieces) != 2:  # the published file has such lines, and they take no id
                skipped += bool(pieces)
                continue
            try:
                word = pieces[0].decode("utf-8-sig")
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
        self._words: collections.Counter[str] = collections.Counter()
        self._spellings: collections.Counter[tuple[str, str]] = collections.Counter()

    def add(self, words: dict[str, int], spellings: dict[tuple[str, str], int]) -> None:
        _add_within_bounds(self._words, words)
        _add_within_bounds(self._spellings, spellings)

    def extend(self, base: Vocabulary, count: int, min_count: int = 1) -> Vocabulary:
        """`base` and then the `count` most frequent words that it lacks."""
        known = set(base.words)
        ranked = sorted(self._words.items(), key=lambda item: (-item[1], item[0]))
        new = [word for word, n in ranked if n >= min_count and word not in known][:count]
        by_rising_count = sorted(self._spellings, key=lambda key: (self._spellings[key], key))
        usual = dict(by_rising_count)
        return Vocabulary((*base.words, *new), (*base.spellings, *(usual.get(w, w) for w in new)))


def _add_within_bounds(counter: collections.Counter, counts: dict) -> None:
    counter.update(counts)
    if len(counter) > _MOST_COUNTED:
        for key, _ in counter.most_common()[_MOST_COUNTED * 2 // 3 :]:
            del counter[key]
