"""Learns a style's form from its references: their line breaks, and what they repeat."""

import collections
import itertools
import operator
import re
from collections.abc import Iterable

import numpy as np

from tfsumm.text.casing import MINOR_WORDS
from tfsumm.text.sentences import ends_sentence, is_item

MOST_SYMBOLS = 16
LINE_BREAKS = ("\n", "\n\n")  # the first symbols of a style that has its own layout
MOST_REPEAT_WORDS = 12
# A pre-trained network repeats "Ann tells Bob that she" on purpose, and more words by fault.
LONG_REPEAT_WORDS = 6
HEADING_MARKS = r"^[#*\s]+|[\s:.*]+$"
HASH_VALUES = 1021
HASH_WEIGHTS = [pow(263, index, HASH_VALUES) for index in range(64)]  # one for each byte
_NARROWEST_PAGE = 40  # characters
_RARE_SHARE = 0.05


def all_slots(symbols: tuple[str, ...]) -> list[str]:
    return [*symbols, *[""] * (MOST_SYMBOLS - len(symbols))]


def as_learned(summary: str, symbols: tuple[str, ...]) -> str:
    return unwrapped(summary) if symbols else summary


def unwrapped(text: str) -> str:
    """Returns `text` without the line breaks that are only there to fit a page."""
    lines = [line.rstrip() for line in text.split("\n")]
    width, pairs = max(map(len, lines)), list(itertools.pairwise(lines))
    # A line was wrapped if the next one's first word would not have fitted on it.
    is_full = [
        bool(after.strip() and line) and not is_item(after.lstrip()) and not line.endswith(":")
        and len(line) + 1 + len(after.split()[0]) > width
        for line, after in pairs
    ]  # fmt: skip
    breaks_a_sentence = any(
        not ends_sentence(line) and (after.lstrip()[0].islower() or ends_sentence(text))
        for line, after in itertools.compress(pairs, is_full)
    )
    if width < _NARROWEST_PAGE or not breaks_a_sentence:
        return "\n".join(lines)
    rest = (
        f" {after.lstrip()}" if full else f"\n{after}"
        for (_, after), full in zip(pairs, is_full, strict=True)
    )
    return lines[0] + "".join(rest)


def banned_repeat(pairs: Iterable[tuple[str, str]]) -> int:
    """Returns the fewest words in a row that hardly any reference repeats more often than its
    article.
    """
    longest = [_longest_repeat(article, summary) for article, summary in pairs]
    return min(int(np.quantile(longest, 1 - _RARE_SHARE, method="lower")) + 1, MOST_REPEAT_WORDS)


def _longest_repeat(article: str, summary: str) -> int:
    ours = summary.split()
    for size in range(1, MOST_REPEAT_WORDS):
        repeated = {gram: n for gram, n in _counts(ours, size).items() if n > 1}
        if not repeated:
            return size - 1
        if size > 2 and all(article.count(" ".join(gram)) >= n for gram, n in repeated.items()):
            return size - 1
    return MOST_REPEAT_WORDS


def _counts(words: list[str], size: int) -> collections.Counter[tuple[str, ...]]:
    return collections.Counter(zip(*(words[n:] for n in range(size)), strict=False))


def heading_hash(heading: str) -> int:
    """Hashes a heading to one of about a thousand values, which orders a style's few headings and
    identifies no name.
    """
    key = re.sub(HEADING_MARKS, "", heading.lower()).encode()
    return sum(map(operator.mul, key, HASH_WEIGHTS)) % HASH_VALUES


def heading_form(heading: str) -> str:
    """Returns how a heading is written, without its words: "## {title}:" for "## Next Steps:"."""
    words = re.sub(HEADING_MARKS, "", heading)
    prefix, _, suffix = heading.partition(words) if words else ("", "", "")
    is_title = all(w == w.capitalize() or re.fullmatch(MINOR_WORDS, w) for w in words.split())
    casing = "capitals" if words.isupper() else "lower" if words.islower() else "sentence"
    return f"{prefix}{{{'title' if is_title and casing == 'sentence' else casing}}}{suffix}"
