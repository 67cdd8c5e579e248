"""Learns the form of long references, their headings and lines, so that gathering
can restore it.
"""

import collections
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfsumm.data.rows import Row
from tfsumm.decoding.reading import passages
from tfsumm.storage.style import Style
from tfsumm.text.headings import MOST_HEADINGS, RUN_IN, is_heading
from tfsumm.text.layout import heading_form, heading_hash, unwrapped
from tfsumm.text.sentence_splitter import split_sentences
from tfsumm.text.sentences import LIST_MARK, ends_sentence
from tfsumm.text.tracing import traced

_FEWEST_USES = 3  # a rarer heading is one document's own
_RUN_IN_SHARE = 0.1  # of the references; a rarer run-in heading may be a name
_LONGEST_LABEL = 3  # words; a line of so few, with no full stop, only names what is below it
_FEWEST_PASSAGES, _PASSAGES_A_SENTENCE = 16, 3
_BYTES_A_TOKEN = 2  # of a window, for a passage; the rest is for the lead and the turn before


class ReferenceSentence(NamedTuple):
    text: str
    heading: str  # as its style writes it, or ""
    line: int
    mark: str  # its line's bullet or number, or ""
    lead_in: str  # the line that it depends on, such as "Patient denies:", or ""


def by_passages(style: Style, rows: Sequence[Row], window: int) -> Style:
    """Returns `style`, to be written passage by passage in the form of the references of `rows`."""
    references = [unwrapped(row.summary) for row in rows]
    headings = _headings(references)
    sentences = [sentences_of(reference, headings) for reference in references]
    most = _PASSAGES_A_SENTENCE * int(np.percentile(list(map(len, sentences)), 90))
    return style.with_headings(headings, _run_in_headings(rows, sentences)).replace(
        strategy="passages",
        passage_bytes=min(passages.USUAL_BYTES, _BYTES_A_TOKEN * window),
        most_passages=max(most, _FEWEST_PASSAGES),
        gaps=_gaps(references, sentences),
    )


def headings_of(style: Style, rows: Sequence[Row]) -> list[str]:
    """Returns the text of those of the style's headings that the references of `rows` have."""
    known = set(zip(style.format.heading_hashes, style.format.heading_forms, strict=True))
    every = (line for row in rows for line, heads in _lines(unwrapped(row.summary)) if heads)
    return [h for h in dict.fromkeys(every) if (heading_hash(h), heading_form(h)) in known]


def sentences_of(reference: str, headings: Sequence[str]) -> list[ReferenceSentence]:
    result, heading, lead_in = [], "", ""
    for number, (line, heads) in enumerate(_lines(unwrapped(reference))):
        mark = match[0] if (match := re.match(LIST_MARK, line)) else ""
        is_label = len(line.split()) <= _LONGEST_LABEL and not re.search(r"\d", line)
        known = _matching_heading(line, headings) if heads else ""
        heading, is_lead_in = known or heading, line.endswith(":") and not known
        texts = [] if heads else split_sentences(line.removeprefix(mark))
        if mark or ends_sentence(line) or not is_label:
            # An item is never taught without its lead-in, which may turn its meaning round.
            line_sentences = texts[: len(texts) - is_lead_in]
            result += [
                ReferenceSentence(t, heading, number, mark, lead_in * bool(mark))
                for t in line_sentences
            ]
        lead_in = (texts or [line])[-1] if is_lead_in else lead_in * bool(mark)
    return result


def as_target(sentences: Sequence[ReferenceSentence], reference: str) -> str:
    """Returns what the network learns to write of one passage, in the casing of its whole
    `reference`.
    """
    lines = []
    for heading, under in itertools.groupby(sentences, lambda sentence: sentence.heading):
        words = heading.strip("#*: ")
        # Capitals would take several times as many tokens. The heading's form puts them back.
        words = words if "sentence" in heading_form(heading) else words.capitalize()
        lines += [f"{words}:"] * bool(heading)
        for lead_in, led in itertools.groupby(under, lambda sentence: sentence.lead_in):
            lines += [lead_in] * bool(lead_in)
            for (_, mark), line_sentences in itertools.groupby(
                led, lambda sentence: (sentence.line, sentence.mark)
            ):
                lines.append(mark + " ".join(sentence.text for sentence in line_sentences))
    text = "\n".join(lines) or passages.NOTHING
    return text.upper() if reference.isupper() else text.lower() if reference.islower() else text


@functools.cache
def _heading_test() -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    return traced(is_heading, tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.string))


def _lines(reference: str) -> list[tuple[str, bool]]:
    """Returns each line that is not blank, and whether it is a heading."""
    lines = [line.strip() for line in reference.split("\n") if line.strip()]
    heads = _heading_test()(tf.constant(lines, tf.string), tf.constant(reference))
    return list(zip(lines, heads.numpy().tolist(), strict=True))


def _headings(references: Sequence[str]) -> tuple[str, ...]:
    """Returns the usual headings, in their usual order.

    Of two names for one section, the commoner stays.
    """
    positions: dict[str, dict[int, float]] = collections.defaultdict(dict)
    for number, reference in enumerate(references):
        heading_lines = [line for line, heads in _lines(reference) if heads]
        for position, line in enumerate(heading_lines):
            positions[line].setdefault(number, (position + 0.5) / len(heading_lines))
    kept: list[str] = []
    for line in sorted(positions, key=lambda heading: -len(positions[heading])):
        apart = [other for other in kept if not positions[other].keys() & positions[line].keys()]
        if len(positions[line]) >= _FEWEST_USES and not _matching_heading(line, apart):
            kept.append(line)
    return tuple(sorted(kept[:MOST_HEADINGS], key=lambda h: np.mean(list(positions[h].values()))))


def _run_in_headings(
    rows: Sequence[Row], sentences: list[list[ReferenceSentence]]
) -> tuple[str, ...]:
    """Returns the usual run-in headings that documents do not say.

    Any other, such as "Pulse: ", is part of a fact.
    """
    counts: collections.Counter[str] = collections.Counter()
    for row, row_sentences in zip(rows, sentences, strict=True):
        used = {
            match[0] for sentence in row_sentences if (match := re.match(RUN_IN, sentence.text))
        }
        counts.update(
            heading for heading in sorted(used) if heading[:-2].lower() not in row.article.lower()
        )
    least = max(_RUN_IN_SHARE * len(rows), _FEWEST_USES)
    return tuple(text for text, count in counts.most_common(MOST_HEADINGS) if count >= least)


def _matching_heading(line: str, headings: Sequence[str]) -> str:
    """Returns the heading that has the words of `line`, more or fewer, or its
    initials; or else "".
    """

    def words(text: str) -> set[str]:
        return {word[:4] for word in re.findall(r"\w+", text.lower())}

    line_words = words(line)
    alike = [
        heading
        for heading in headings
        if line_words <= words(heading) or words(heading) <= line_words
    ]
    alike += [
        heading
        for heading in headings
        if line_words == {"".join(re.findall(r"\b(\w)\w\w", heading.lower()))}
    ]
    return min(
        alike,
        key=lambda sentence: (sentence != line, len(line_words ^ words(sentence))),
        default="",
    )


def _gaps(references: Sequence[str], sentences: list[list[ReferenceSentence]]) -> tuple[str, ...]:
    """Returns what most references have before a heading, after one, and between sentences of
    prose.
    """
    before, after = [], []
    for reference in references:
        for line in (re.escape(line) for line, heads in _lines(reference) if heads):
            before += re.findall(rf"(\n?\n)[ \t]*{line}[ \t]*\n", reference)
            after += re.findall(rf"(?m)^[ \t]*{line}[ \t]*(\n\n?)", reference)
    pairs = (pair for row_sentences in sentences for pair in itertools.pairwise(row_sentences))
    prose = [(a, b) for a, b in pairs if a.heading == b.heading and not (a.mark or b.mark)]
    between = [" " if a.line == b.line else "\n" for a, b in prose]
    return tuple(
        max(sorted(set(part)), key=part.count, default="\n") for part in (before, after, between)
    )
