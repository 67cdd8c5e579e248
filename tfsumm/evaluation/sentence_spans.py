"""Locates a summary's sentences as the checker splits them, and attaches each one's verdict."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfsumm.checking import claims
from tfsumm.text.sentences import LIST_MARK
from tfsumm.text.tracing import traced

Sentence = dict[str, Any]


@functools.cache
def _splitter() -> Callable:
    return traced(claims.with_labels, tf.TensorSpec([], tf.string))


def sentences_of(result: Mapping[str, Any]) -> list[Sentence]:
    """Returns each sentence or heading of a job's `result`, with its `start` and `end`.

    One that was checked has its `support`, and whether it is `doubtful`. One that was written from
    a passage has that `source`, and any other that was checked has its `evidence`.
    """
    sentences = list(_split(result["summary"]))
    for sentence, source in _paired(sentences, result.get("sources") or ()):
        sentence["source"] = (source["start"], source["end"])
    asked = [sentence for sentence in sentences if sentence["claim"]]
    for sentence, checked in _paired(asked, result.get("sentences") or ()):
        sentence |= {"support": checked["support"], "doubtful": checked["is_doubtful"]}
        sentence["evidence"] = None if "source" in sentence else checked["evidence"]
    if not result.get("sentences"):  # a server names only the doubtful claims
        doubted = set(map(_letters, result.get("doubtful") or ()))
        unmatched = doubted - {sentence["claim"] for sentence in asked}
        for sentence in asked:
            is_in_one = any(sentence["text"] in claim for claim in unmatched)
            sentence["doubtful"] = sentence["claim"] in doubted or is_in_one
    return [{k: v for k, v in s.items() if k not in ("text", "claim")} for s in sentences]


def _split(summary: str) -> Iterator[Sentence]:
    outline, lead_ins, is_claim = _splitter()(tf.constant(summary))
    # The splitter counts positions without the white space that RE2 knows.
    indices = [n for n, character in enumerate(summary) if character not in " \t\n\f\r\0"]
    columns = (outline.first_letter, outline.last_letter, outline.text, lead_ins, is_claim)
    for first, last, text, lead_in, is_asked in zip(*(c.numpy() for c in columns), strict=True):
        start, end = indices[first], indices[min(last, len(indices)) - 1] + 1
        mark = re.match(rf"{LIST_MARK}|#+ |", summary[start:end])
        start += len(mark[0]) if mark and not text.decode().startswith(mark[0]) else 0
        claim = _letters((lead_in + text).decode()) if is_asked else ""
        yield {"start": start, "end": end, "text": _letters(text.decode()), "claim": claim}


def _paired(sentences: list[Sentence], known: Sequence[Any]) -> Iterator[tuple[Sentence, Any]]:
    """Matches in order, so that a sentence that comes twice is told from its copy."""
    done = 0
    for item in known:
        text, left = _letters(item["text"]), range(done, len(sentences))
        equal = [n for n in left if sentences[n]["text"] == text][:1]
        near = (n for n in left if text in sentences[n]["text"] or sentences[n]["text"] in text)
        if (index := equal[0] if equal else next(near, None)) is not None:
            done = index + 1
            yield sentences[index], item


def _letters(text: str) -> str:
    return "".join(text.split())
