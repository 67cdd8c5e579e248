"""Chooses the user's pairs that are most like a document."""

import collections
import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Iterable

from tfsumm.data.corpus import draw
from tfsumm.data.rows import Row, article_hash, with_prompt

_SHOWN, _MOST_KEPT = 3, 2000
MOST_CHARACTERS = 8000  # of all that are shown; with a document, that fits Ollama's usual context


class Examples:
    def __init__(self, pairs: Iterable[Row] = (), never: Iterable[Row] = ()) -> None:
        """Indexes `pairs`, leaving out any that has the same article as a row of `never`."""
        unwanted = {_key(row) for row in never}
        self.rows = draw((r for r in pairs if _key(r) not in unwanted), _MOST_KEPT, 0)
        self._hashes = [_key(row) for row in self.rows]
        self._words = [_words(with_prompt(row)) for row in self.rows]
        counts = collections.Counter(word for row_words in self._words for word in row_words)
        self._rarity = {word: math.log(1 + len(self.rows) / n) ** 2 for word, n in counts.items()}
        self._norms = [
            math.sqrt(sum(map(self._rarity.__getitem__, row_words))) or 1
            for row_words in self._words
        ]

    def like(self, row: Row, room: int) -> list[Row]:
        """Returns the most similar pairs that fit in `room` characters.

        One with the row's own prompt goes first.
        """
        words, row_key = _words(with_prompt(row)), _key(row)

        def likeness(n: int) -> tuple[bool, float]:
            shared = math.fsum(self._rarity[word] for word in words & self._words[n])
            return self.rows[n].prompt == row.prompt, shared / self._norms[n]

        similar: list[Row] = []
        for n in sorted(range(len(self.rows)), key=likeness, reverse=True):
            if self._hashes[n] != row_key and _size(self.rows[n]) <= room and len(similar) < _SHOWN:
                similar.append(self.rows[n])
                room -= _size(self.rows[n])
        return similar

    def room(self) -> int:
        """Pairs that are longer than the usual room are still shown, one at a time."""
        sizes = sorted(map(_size, self.rows)) or [0]
        return max(MOST_CHARACTERS, sizes[len(sizes) // 2])

    def usual_characters(self) -> int:
        return min(self.room(), _SHOWN * sum(map(_size, self.rows)) // max(len(self.rows), 1))

    def digest(self) -> str:
        texts = [(row.prompt, row.article, row.summary) for row in self.rows]
        return hashlib.sha256(json.dumps(texts).encode()).hexdigest()


def _key(row: Row) -> int:
    """Hashes an article so that copies with other quote marks, dashes or accents are equal."""
    return article_hash(re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", row.article)))


def _words(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w+", text.lower())}


def _size(row: Row) -> int:
    return len(with_prompt(row)) + len(row.summary)
