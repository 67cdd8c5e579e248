"""Gathers the sentences that were written from a document's passages into one summary.

It runs in graph.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfsumm.decoding.ranking import grounding
from tfsumm.decoding.reading.passages import NOTHING
from tfsumm.decoding.request import Format, request_signature
from tfsumm.text import headings, outline
from tfsumm.text.encoding import characters, following, previous
from tfsumm.text.headings import RUN_IN
from tfsumm.text.outline import Outline, letters
from tfsumm.text.tracing import traced

_ARTICLE = r"(?:^A|(^| )(?:a|(?i:an|the))) "  # the A of "vitamin A deficiency" is none
_TEXTS = tf.TensorSpec([None], tf.string)


class Sentences(NamedTuple):
    """The sentences that were written from one document's passages, in order.

    Each field is [sentences, ...].
    """

    outline: Outline  # its letters are counted from the start of its passage's summary
    labels: tf.Tensor  # as `outline.labels_above` gives them
    lead_in: tf.Tensor
    claim: tf.Tensor  # the text, without a run-in heading of its style's
    passage: tf.Tensor
    title: tf.Tensor  # its section's heading, in the style's form, or ""
    section: tf.Tensor  # sections are numbered in the order in which they are written out
    share: tf.Tensor  # of its words that its passage has
    is_wanted: tf.Tensor  # it is grounded, and is no heading, bare lead-in or repeat


@functools.cache
def splitter() -> Callable[[tf.Tensor, tf.Tensor, Format], Sentences]:
    """Returns a traced function from one document's drafts [passages], their sources and its format
    to `Sentences`.
    """
    one_row = (tf.TensorSpec(part.shape[1:], part.dtype) for part in request_signature().format)
    return traced(_sentences, _TEXTS, _TEXTS, Format(*one_row))


def _sentences(summaries: tf.Tensor, sources: tf.Tensor, form: Format) -> Sentences:
    # A last sentence closes each passage's lists, so that no lead-in reaches into the next one.
    summaries = tf.where(headings.key(summaries) == NOTHING[:-1].lower(), "", summaries)
    summaries = tf.strings.regex_replace(summaries + f"\n{NOTHING}\n", r"\s*\n\s*", "\n\n")
    structure, ends = (
        outline.parse(tf.strings.reduce_join(summaries)),
        tf.cumsum(letters(summaries)),
    )
    passage = tf.searchsorted(ends, structure.last_letter)
    is_last = structure.last_letter == tf.gather(ends, passage)
    start = tf.gather(previous(ends), passage)

    has_colon = tf.strings.regex_full_match(structure.text, outline.ENDS_IN_COLON)
    index = headings.index_among(structure.text, form.heading_hashes)
    is_heading = has_colon & (index >= 0) & structure.opens_line & (structure.mark == "")
    titles = headings.in_form(structure.text, tf.gather(form.heading_forms, tf.maximum(index, 0)))
    under = outline.last_marked(is_heading | is_last) + 1
    title = tf.gather(tf.concat([[""], tf.where(is_heading, titles, "")], 0), under)
    index = tf.gather(tf.concat([[-1], tf.where(is_heading, index, -1)], 0), under)
    # Two headings may share a hash, so their text tells them apart.
    section = (index + 1) * tf.size(index) + tf.unique(headings.key(title)).idx

    structure = structure._replace(
        text=tf.strings.regex_replace(structure.text, r":\.$", ":"),
        is_label=structure.is_label & ~is_heading,
        first_letter=structure.first_letter - start,
        last_letter=structure.last_letter - start,
    )
    labels = outline.labels_above(structure)
    lead_in, source = outline.lead_ins(structure, labels), tf.gather(sources, passage)
    claim = _without_run_in(structure.text, form)
    share = grounding.shared_share(claim, source)
    is_wanted = (share >= grounding.LEAST_SHARED) & ~(has_colon | is_last)
    is_wanted &= ~grounding.are_contradicted(claim, source) | (lead_in != "")
    is_wanted &= _are_first(
        tf.as_string(section) + " " + _key(lead_in) + _key(structure.text), is_wanted
    )
    return Sentences(structure, labels, lead_in, claim, passage, title, section, share, is_wanted)


def _without_run_in(texts: tf.Tensor, form: Format) -> tf.Tensor:
    """Removes run-in headings, except where a word or two would be left, as in "Heart exam:
    Normal."
    """
    heading = tf.strings.regex_replace(texts, rf"^({RUN_IN})(?:\S+ ){{2}}\C*|\C*", r"\1")
    is_usual = headings.index_among(heading, form.run_in_hashes) >= 0
    return tf.where(is_usual, tf.strings.regex_replace(texts, f"^{RUN_IN}", ""), texts)


def _key(texts: tf.Tensor) -> tf.Tensor:
    """Returns a key that is equal for sentences that differ only in case, articles and the final
    stop.
    """
    texts = tf.strings.regex_replace(tf.strings.regex_replace(texts, _ARTICLE, r"\1"), "[.。]$", "")
    return tf.strings.lower(texts, "utf-8")


def _are_first(keys: tf.Tensor, is_counted: tf.Tensor) -> tf.Tensor:
    indices, groups = tf.range(tf.size(keys)), tf.where(is_counted, tf.unique(keys).idx, -1)
    first = tf.math.unsorted_segment_min(indices, groups, tf.size(keys))
    return tf.gather(first, tf.maximum(groups, 0)) == indices


def gather(
    sentences: Sentences, tokens: tf.Tensor, most_characters: tf.Tensor, most_tokens: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Chooses the sentences to write, within the user's limits. A limit of 0 is none.

    Args:
      sentences: One document's sentences.
      tokens: [sentences], the length of each.
      most_characters: The limit on the whole text.
      most_tokens: The limit on the sum of `tokens`.

    Returns:
      The indices [kept] of the sentences and lead-ins in their order, and whether a limit cost any.
    """
    count = tf.size(sentences.claim)
    # The sentences with the fewest of their passage's words go first. `count` stands for never.
    rank = tf.math.invert_permutation(tf.math.top_k(sentences.share, count).indices)
    rank = tf.where(sentences.is_wanted, rank, count)
    # A lead-in or a heading is written, and paid for, with the best sentence under it.
    led = tf.broadcast_to(rank[:, None], tf.shape(sentences.labels))
    rank = tf.minimum(rank, tf.math.unsorted_segment_min(led, sentences.labels, count))
    section = tf.unique(sentences.section).idx
    opens = _are_first(
        section, rank == tf.gather(tf.math.unsorted_segment_min(rank, section, count), section)
    )
    sizes = (
        characters(sentences.outline.mark + sentences.outline.text) + 3
    )  # with a gap and a longer number
    sizes += tf.where(opens & (sentences.title != ""), characters(sentences.title) + 2, 0)

    def fits(costs: tf.Tensor, most: tf.Tensor) -> tf.Tensor:
        spent = tf.cumsum(tf.math.unsorted_segment_sum(costs, rank, count + 1))
        return (most == 0) | (tf.gather(spent, rank) <= most)

    is_kept = (rank < count) & fits(sizes, most_characters) & fits(tokens, most_tokens)
    kept = tf.cast(tf.where(is_kept)[:, 0], tf.int32)
    order = tf.gather(
        kept, tf.math.top_k(-tf.gather(sentences.section, kept), tf.size(kept)).indices
    )
    # Two passages' lists under the same lead-in become one.
    lead_in, section = tf.gather(sentences.lead_in, order), tf.gather(sentences.section, order)
    is_item, is_label = (
        tf.gather(x, order) for x in (sentences.outline.level > 0, sentences.outline.is_label)
    )
    goes_on = is_label & previous(is_item) & following(is_item) & (previous(section) == section)
    goes_on &= (previous(lead_in) == following(lead_in)) & (previous(lead_in) != "")
    return tf.gather(order, tf.where(~goes_on)[:, 0]), tf.reduce_any((rank < count) & ~is_kept)


def laid_out(sentences: Sentences, gaps: tf.Tensor) -> tf.Tensor:
    """Joins `sentences`, which are in their final order, with the style's `gaps` [3]."""
    before_heading, after_heading, in_prose = tf.unstack(gaps)
    text, mark, count = sentences.outline.text, sentences.outline.mark, tf.size(sentences.claim)
    opens_section = sentences.section + 1 != previous(sentences.section + 1)
    opens_line = opens_section | sentences.outline.opens_line
    section = tf.cumsum(tf.cast(opens_section, tf.int32)) - 1
    # Another passage's item must not read as one more of the list above it.
    leaves_list = opens_line & ~opens_section & (previous(sentences.lead_in) != "")
    leaves_list &= (sentences.lead_in == "") & ~sentences.outline.is_label
    mark = tf.where(leaves_list, "", mark)
    # Each passage numbered its own items from 1.
    is_numbered = opens_line & tf.strings.regex_full_match(mark, r"\d.*")
    earlier = tf.cumsum(tf.cast(is_numbered, tf.int32), exclusive=True)
    restarts = outline.last_marked(opens_section | (sentences.outline.is_label & (mark == "")))
    number = tf.as_string(earlier + 1 - tf.gather(earlier, restarts))
    # Each passage also chose its own bullet, and a section keeps to its first.
    is_bullet = tf.strings.regex_full_match(mark, r"\D.*")
    first = tf.math.unsorted_segment_min(
        tf.where(is_bullet, tf.range(count), count), section, count
    )
    mark = tf.where(
        is_bullet, tf.gather(tf.concat([mark, [""]], 0), tf.gather(first, section)), mark
    )
    mark = tf.where(is_numbered, number + tf.strings.regex_replace(mark, r"\d", ""), mark)
    is_prose = (mark == "") & ~sentences.outline.is_label
    gap = tf.where(opens_line, tf.where(is_prose & previous(is_prose), in_prose, "\n"), " ")
    gap = tf.where(leaves_list, "\n\n", gap)
    gap = tf.where(opens_section, before_heading + sentences.title + after_heading, gap)
    return tf.strings.strip(tf.strings.reduce_join(gap + tf.where(opens_line, mark, "") + text))
