"""Splits a summary into claims: each sentence, together with its heading or lead-in.

It runs in graph.
"""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.text import outline, spelling
from tfsumm.text.casing import CASINGS
from tfsumm.text.word_splitter import valid_start

MOST_CHARACTERS = 500  # a longer sentence is checked in parts
_MOST_SUMMARY_BYTES = 1_000_000


class Claims(NamedTuple):
    """A summary's claims. Each field is [claims], and a checker is asked about the two joined."""

    lead_in: tf.Tensor  # such as "Patient denies: ", or ""
    sentence: tf.Tensor


def of(summary: tf.Tensor) -> Claims:
    """Splits one summary. Every word of it is in some claim.

    A list item is read with its lead-in, and a heading with the first sentence under it.
    """
    parsed, lead_ins, is_claim = with_labels(summary)
    kept = tf.where(is_claim)[:, 0]
    return Claims(tf.gather(lead_ins, kept), tf.gather(parsed.text, kept))


def with_labels(summary: tf.Tensor) -> tuple[outline.Outline, tf.Tensor, tf.Tensor]:
    """Returns all of a summary's sentences and labels, their lead-ins, and which are claims."""
    structure = outline.parse(valid_start(summary, _MOST_SUMMARY_BYTES), MOST_CHARACTERS)
    is_led = (structure.opens_line | (structure.level > 0)) & ~structure.is_label
    labels = tf.where(is_led[:, None], outline.labels_above(structure), -1)
    uses = tf.math.unsorted_segment_sum(tf.ones_like(labels), labels, tf.size(structure.text))
    return structure, outline.lead_ins(structure, labels), uses == 0


def in_plain_case(texts: tf.Tensor, evidence: tf.Tensor) -> tf.Tensor:
    """Respells texts that are in capitals or Title Case as their evidence does. Both are [claims].

    A pre-trained network has read little text in capitals, and splits it into other tokens.
    """
    is_capitals = ~tf.strings.regex_full_match(texts, r".*\p{Ll}.*")
    is_title = ~tf.strings.regex_full_match(texts, r"(?:.* )?\p{Ll}{4}.*")
    is_title &= tf.strings.regex_full_match(texts, r"(?:.* \p{Lu}\p{Ll}){3}.*")
    capitals, title, sentence = map(CASINGS.index, ("capitals", "title", "sentence"))
    casing = tf.where(is_capitals, capitals, tf.where(is_title, title, sentence))
    return spelling.respell(texts, evidence, casing, usual=tf.identity)
