"""Detects the usual casing of a corpus's summaries."""

import collections
import re
from collections.abc import Iterable

# "plain" adds no capitals: it is for summaries that start in lower case, or in a caseless script.
CASINGS = ("lower", "plain", "sentence", "title", "capitals")
MINOR_WORDS = "a|an|and|as|at|but|by|for|from|in|into|nor|of|on|or|per|the|to|via|vs\\.?|with"
_MINOR = re.compile(MINOR_WORDS)
_WORD = re.compile(r"[^\W\d_]{2,}")


def usual_casing(summaries: Iterable[str]) -> str:
    texts = list(summaries)
    if " ".join(texts).islower():
        return "lower"
    votes = collections.Counter(map(_casing, texts))
    return max(CASINGS[1:], key=votes.__getitem__)


def _casing(summary: str) -> str:
    words = _WORD.findall(summary)
    if summary.isupper():
        return "capitals"
    if not summary.lstrip("\"'“‘([")[:1].isupper():
        return "plain"
    major = [word for word in words[1:] if not _MINOR.fullmatch(word)]
    capitalized = sum(word[0].isupper() for word in major)
    return "title" if len(major) > 1 and capitalized >= 0.8 * len(major) else "sentence"
