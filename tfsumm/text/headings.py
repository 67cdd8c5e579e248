"""Recognizes the headings in a summary. It runs in graph."""

import tensorflow as tf

from tfsumm.text.casing import MINOR_WORDS
from tfsumm.text.encoding import has_lower_case
from tfsumm.text.layout import HASH_VALUES, HASH_WEIGHTS, HEADING_MARKS
from tfsumm.text.word_splitter import split_by

MOST_HEADINGS = 32  # that a style keeps
# A line of a few words and no number, after a #, before a colon, or in capitals.
_MARKED = r"#+ [^\n\d]{1,50}|(?:[^\s\d.]+ ){0,3}[^\s\d.]+:"
_IN_CAPITALS = r"\p{Lu}[\p{Lu}&/-]*(?: [\p{Lu}&/-]+){0,3}"
RUN_IN = r"(?:[^\s\d.:]+ ){0,3}[^\s\d.:]+: "  # the same, with its text on the same line


def is_heading(lines: tf.Tensor, text: tf.Tensor) -> tf.Tensor:
    """Returns which of the `lines` of one `text` look like headings."""
    in_capitals = tf.strings.regex_full_match(lines, rf"{_IN_CAPITALS}\s*") & has_lower_case(text)
    return in_capitals | tf.strings.regex_full_match(lines, rf"(?:{_MARKED})\s*")


def key(headings: tf.Tensor) -> tf.Tensor:
    """Returns `headings` [n], without their casing and marks."""
    return tf.strings.regex_replace(tf.strings.lower(headings, "utf-8"), HEADING_MARKS, "")


def index_among(headings: tf.Tensor, hashes: tf.Tensor) -> tf.Tensor:
    """Returns the index in `hashes` of the `layout.heading_hash` of each of
    `headings` [n], or -1.
    """
    values = tf.io.decode_raw(key(headings), tf.uint8, fixed_length=len(HASH_WEIGHTS))
    hashed = tf.reduce_sum(tf.cast(values, tf.int32) * HASH_WEIGHTS, axis=1) % HASH_VALUES
    is_equal = (hashed[:, None] == hashes) & (headings != "")[:, None]
    return tf.reduce_max(tf.where(is_equal, tf.range(tf.size(hashes)), -1), axis=1)


def in_form(headings: tf.Tensor, forms: tf.Tensor) -> tf.Tensor:
    """Returns `headings` [n] as the network wrote them, each in its `layout.heading_form` [n]."""
    replace = tf.strings.regex_replace
    texts, casing = replace(headings, HEADING_MARKS, ""), replace(forms, r".*{|}.*", "")
    words = split_by(texts, " ", keep=" ")[0]
    raised = tf.strings.upper(replace(words.values, "^(.).*", r"\1"), "utf-8")
    raised += replace(words.values, "^.(.*)", r"\1")
    raised = tf.where(tf.strings.regex_full_match(words.values, MINOR_WORDS), words.values, raised)
    title = tf.strings.unsorted_segment_join(raised, words.value_rowids(), tf.size(texts))
    texts = tf.where(casing == "title", title, tf.where(casing == "lower", key(texts), texts))
    texts = tf.where(casing == "capitals", tf.strings.upper(texts, "utf-8"), texts)
    return replace(forms, "{.*", "") + texts + replace(forms, ".*}", "")


def without_headings(text: tf.Tensor) -> tf.Tensor:
    """Returns `text`, with a blank line for each heading that has a line below it."""
    return _without(text, r"(?m)^(?:{})[ \t]*\n", "\n")


def without_last_headings(text: tf.Tensor) -> tf.Tensor:
    """Returns `text`, without headings that have nothing under them, as they read as empty
    sections.
    """
    return _without(text, r"(?:\n+(?:{}))+$", "")


def _without(text: tf.Tensor, pattern: str, rewrite: str) -> tf.Tensor:
    every = tf.strings.regex_replace(text, pattern.format(f"{_MARKED}|{_IN_CAPITALS}"), rewrite)
    marked = tf.strings.regex_replace(text, pattern.format(_MARKED), rewrite)
    # Where all is in capitals, as headlines are, capitals mark no heading.
    return tf.where(has_lower_case(every), every, marked)
