"""Records which passage each sentence of a summary was written from."""

from collections.abc import Iterable
from typing import TypedDict


class Source(TypedDict):
    text: str  # the sentence
    start: int  # of its passage, in the article's characters
    end: int


def as_sources(
    sentences: Iterable[bytes], starts: Iterable[int], ends: Iterable[int]
) -> list[Source]:
    """Builds the sources of one summary from its padded outputs."""
    every = zip(sentences, starts, ends, strict=True)
    return [Source(text=text.decode(), start=int(a), end=int(b)) for text, a, b in every if text]
