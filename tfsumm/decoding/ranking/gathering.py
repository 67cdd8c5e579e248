"""Making one summary of the sentences that were written from a document's passages. In graph."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfsumm.decoding.ranking import grounding
from tfsumm.decoding.reading.passages import NOTHING
from tfsumm.text import sentence_splitter
from tfsumm.text.encoding import characters, previous
from tfsumm.text.headings import MOST_HEADINGS, RUN_IN
from tfsumm.text.sentences import LIST_MARK
from tfsumm.text.tokenizer import split_by
from tfsumm.text.tracing import traced

_REPEAT_SHARE = 0.75  # of a sentence's words; with that many in another, it adds nothing
_CLEARLY_BETTER = 0.3  # in merit
_MOST_SENTENCES = 2000  # they are compared in pairs


class Sentences(NamedTuple):
    """What was written from one document's passages, in its order. Each is [sentences]."""

    text: tf.Tensor
    claim: tf.Tensor  # the text, without a run-in heading of its style's
    passage: tf.Tensor
    heading: tf.Tensor  # its place among the style's, counted from 1; 0 if it stands under none
    line: tf.Tensor  # the same for the sentences that were written on one line
    mark: tf.Tensor  # that line's bullet or number, or ""
    # Where it starts and ends in its passage's summary, counting no spaces.
    first_letter: tf.Tensor
    last_letter: tf.Tensor

    def at(self, places: tf.Tensor) -> "Sentences":
        return Sentences(*(tf.gather(part, places) for part in self))

    def only(self, is_kept: tf.Tensor) -> "Sentences":
        return self.at(tf.where(is_kept)[:, 0])


class Form(NamedTuple):
    """A style's, as `Style` has them."""

    headings: tf.Tensor  # [MOST_HEADINGS]
    run_in_headings: tf.Tensor  # the same
    gaps: tf.Tensor  # [3]


_TEXTS, _NUMBERS = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32)
_SENTENCES = Sentences(_TEXTS, _TEXTS, _NUMBERS, _NUMBERS, _NUMBERS, _TEXTS, _NUMBERS, _NUMBERS)
_HEADINGS = tf.TensorSpec([MOST_HEADINGS], tf.string)
_FORM = Form(_HEADINGS, _HEADINGS, tf.TensorSpec([3], tf.string))


def letters(texts: tf.Tensor) -> tf.Tensor:
    return characters(tf.strings.regex_replace(texts, r"\s", ""))


@functools.cache
def splitter() -> Callable[[tf.Tensor, Form], Sentences]:
    """From the summaries of one document's passages, and their style's form."""
    return traced(_sentences, _TEXTS, _FORM)


def _sentences(summaries: tf.Tensor, form: Form) -> Sentences:
    by_passage = split_by(summaries, r"\s*\n\s*")[0]
    lines, owners = by_passage.values, by_passage.value_rowids()
    is_named = (_key(lines)[:, None] == _key(form.headings)) & (form.headings != "")
    is_named &= ~tf.strings.regex_full_match(lines, r".*[^:]\.")[:, None]
    named = tf.reduce_max(tf.where(is_named, tf.range(MOST_HEADINGS) + 1, 0), axis=1)
    opens = (named > 0) | (owners + 1 != previous(owners + 1))
    under = tf.gather(
        tf.gather(named, tf.where(opens)[:, 0]), tf.cumsum(tf.cast(opens, tf.int32)) - 1
    )
    marks = tf.strings.regex_replace(lines, rf"^({LIST_MARK})?\C*", r"\1")

    # A blank line ends any sentence, so each piece is from one line.
    pieces = sentence_splitter.split(tf.strings.reduce_join(lines + "\n\n"))
    pieces = tf.gather(pieces, tf.where(pieces != "")[:, 0])
    ends_line = tf.strings.regex_full_match(pieces, r"\C*\n")
    line = tf.cumsum(tf.cast(ends_line, tf.int32), exclusive=True)
    passage, sizes = tf.gather(owners, line), letters(pieces)
    before = tf.gather(tf.cumsum(letters(summaries), exclusive=True), passage)
    last = tf.cumsum(sizes) - before
    text = tf.strings.strip(tf.strings.regex_replace(pieces, rf"^{LIST_MARK}", ""))
    heading, mark = tf.gather(under, line), tf.gather(marks, line)
    # What a line such as "Patient reports:" leads to may be dropped, or gathered elsewhere.
    says_something = tf.strings.regex_full_match(text, r".*[\p{L}\p{N}](?:.*[^:])?")
    says_something &= (tf.gather(named, line) == 0) & (_key(text) != NOTHING[:-1].lower())
    kept = tf.where(says_something)[:_MOST_SENTENCES, 0]
    every = (text, _claims(text, form), passage, heading, line, mark, last - sizes, last)
    return Sentences(*every).at(kept)


def _claims(texts: tf.Tensor, form: Form) -> tf.Tensor:
    """A word or two, as in "Heart exam: Normal.", would say nothing without their heading."""
    heading = tf.strings.regex_replace(texts, rf"^({RUN_IN})(?:\S+ ){{2}}\C*|\C*", r"\1")
    is_usual = tf.reduce_any(heading[:, None] == form.run_in_headings, axis=1) & (heading != "")
    return tf.where(is_usual, tf.strings.regex_replace(texts, f"^{RUN_IN}", ""), texts)


def _key(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(tf.strings.lower(texts, "utf-8"), r"^[#\s]+|[\s:.]+$", "")


class Gathered(NamedTuple):
    text: tf.Tensor
    order: tf.Tensor  # [kept]; the places of its sentences among all that were written
    is_over: tf.Tensor  # whether a limit cost it any


class Limits(NamedTuple):
    """0 is none."""

    usual_characters: tf.Tensor
    characters: tf.Tensor
    tokens: tf.Tensor


@functools.cache
def gatherer() -> Callable[..., Gathered]:
    """From `Sentences`, each one's source, support and tokens, and a `Form` and `Limits`."""
    limits = Limits(*[tf.TensorSpec([], tf.int32)] * 3)
    return traced(_gather, _SENTENCES, _TEXTS, tf.TensorSpec([None]), _NUMBERS, _FORM, limits)


def _gather(
    found: Sentences,
    sources: tf.Tensor,
    supports: tf.Tensor,
    tokens: tf.Tensor,
    form: Form,
    limits: Limits,
) -> Gathered:
    count = tf.size(found.text)
    words, in_source, is_number = grounding.words(found.claim, sources)
    # Without a checker, the share of its words that its source has is all that speaks for it.
    merit = supports + tf.reduce_sum(words * in_source, 1) / (tf.reduce_sum(words, 1) + 0.5)
    has_own_numbers = tf.reduce_sum(words * is_number * (1 - in_source), 1) == 0
    merit -= tf.cast(~has_own_numbers, tf.float32)
    by_merit = tf.math.top_k(merit, count).indices
    rank = tf.math.invert_permutation(by_merit)

    # Each of these is [sentences, others].
    plain, numbers = words * (1 - is_number), words * is_number
    shared = tf.matmul(plain, plain, transpose_b=True)
    is_within = (shared >= _REPEAT_SHARE * tf.reduce_sum(plain, 1)[:, None]) & (shared > 0)
    # "Sales rose 4% in May" and "Sales rose 9% in June" are two facts, if each has its source.
    adds_number = tf.matmul(numbers, 1 - numbers, transpose_b=True) > 0
    is_within &= ~(adds_number & has_own_numbers[:, None])
    is_same = (is_within & tf.transpose(is_within)) | (found.text[:, None] == found.text)
    is_part = is_within & ~is_same & (found.heading[:, None] == found.heading)
    gives_way = (is_same & (rank < rank[:, None])) | (
        is_part & (merit > merit[:, None] - _CLEARLY_BETTER)
    )
    is_new = ~tf.reduce_any(gives_way, axis=1)

    # A heading costs its characters once, with the best sentence under it.
    best_under = tf.math.unsorted_segment_min(
        tf.where(is_new, rank, count), found.heading, MOST_HEADINGS + 1
    )
    titles = tf.gather(tf.concat([[""], form.headings], 0), found.heading)
    sizes = characters(found.mark + found.text) + 3  # with its gap, and a longer number
    sizes += tf.where(rank == tf.gather(best_under, found.heading), characters(titles) + 2, 0)

    def fits(costs: tf.Tensor, most: tf.Tensor) -> tf.Tensor:
        spent = tf.gather(tf.cumsum(tf.gather(tf.where(is_new, costs, 0), by_merit)), rank)
        return (most == 0) | (spent <= most)

    is_wanted = is_new & (fits(sizes, limits.usual_characters) | (rank == 0))
    is_kept = is_wanted & fits(sizes, limits.characters) & fits(tokens, limits.tokens)
    kept = tf.cast(tf.where(is_kept)[:, 0], tf.int32)
    keys = tf.gather(found.heading, kept) * count + kept
    order = tf.gather(kept, tf.math.top_k(-keys, tf.size(kept)).indices)
    text = _laid_out(found.at(order), tf.gather(titles, order), form.gaps)
    return Gathered(text, order, tf.reduce_any(is_wanted & ~is_kept))


def _laid_out(found: Sentences, titles: tf.Tensor, gaps: tf.Tensor) -> tf.Tensor:
    before_heading, after_heading, in_prose = tf.unstack(gaps)
    opens_section = found.heading + 1 != previous(found.heading + 1)
    opens_line = opens_section | (found.line + 1 != previous(found.line + 1))
    # Each passage numbered its own items from 1.
    is_numbered = opens_line & tf.strings.regex_full_match(found.mark, r"\d.*")
    so_far = tf.cumsum(tf.cast(is_numbered, tf.int32))
    earlier = so_far - tf.cast(is_numbered, tf.int32)
    earlier = tf.math.unsorted_segment_min(earlier, found.heading, MOST_HEADINGS + 1)
    number = tf.as_string(so_far - tf.gather(earlier, found.heading))
    # Each passage also chose its own bullet, and a section keeps to its first.
    is_bullet, count = tf.strings.regex_full_match(found.mark, r"\D.*"), tf.size(found.mark)
    places = tf.where(is_bullet, tf.range(count), count)
    first = tf.math.unsorted_segment_min(places, found.heading, MOST_HEADINGS + 1)
    bullet = tf.gather(tf.concat([found.mark, [""]], 0), tf.gather(first, found.heading))
    mark = tf.where(is_bullet, bullet, found.mark)
    mark = tf.where(is_numbered, number + tf.strings.regex_replace(mark, r"\d", ""), mark)
    is_prose = (found.mark == "") & (previous(found.mark) == "")
    gap = tf.where(opens_line, tf.where(is_prose, in_prose, "\n"), " ")
    gap = tf.where(opens_section, before_heading + titles + after_heading, gap)
    lines = gap + tf.where(opens_line, mark, "") + found.text
    return tf.strings.strip(tf.strings.reduce_join(lines))
