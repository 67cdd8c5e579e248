"""Sentence boundaries, for lead baselines and extracts."""

import re

# A full stop after one of these ends no sentence. The tokenizer keeps it with the word.
ABBREVIATIONS = (
    "mrs|mr|ms|dr|prof|st|jr|sr|vs|al|fig|inc|corp|co|ltd|lt|col|sgt|capt|gen|sen|rep|gov"
)
_END = re.compile(r"""[.!?]+(?:["'”’)\]]+|\ (?:''|[”)])(?!\S))?\s+|[。！？]+[”」]?|\n\s*\n""")
_ABBREVIATED = re.compile(rf"(?<![^\W_])(?:(?i:{ABBREVIATIONS})|[A-Z]|(?:\w\.)+\w)$")


def split_sentences(text: str, limit: int | None = None) -> list[str]:
    """The first `limit` sentences, each on one line."""
    sentences: list[str] = []
    start = 0
    for end in _END.finditer(text):
        before = text[max(start, end.start() - 12) : end.start()]
        abbreviated = end.group().startswith(".") and _ABBREVIATED.search(before)
        if abbreviated and "\n" not in end.group() and not before[-1].isdigit():
            continue
        if sentence := " ".join(text[start : end.end()].split()):
            sentences.append(sentence)
        start = end.end()
        if len(sentences) == limit:
            return sentences
    rest = " ".join(text[start:].split())
    return [*sentences, rest] if rest else sentences
