"""What counts as a heading in a summary. In graph."""

import tensorflow as tf

from tfsumm.text.encoding import has_lower_case

MOST_HEADINGS = 32  # that a style keeps
# A line of a few words and no number, after a #, before a colon, or in capitals.
_MARKED = r"#+ [^\n\d]{1,50}|(?:[^\s\d.]+ ){0,3}[^\s\d.]+:"
_IN_CAPITALS = r"\p{Lu}[\p{Lu}&/-]*(?: [\p{Lu}&/-]+){0,3}"
RUN_IN = r"(?:[^\s\d.:]+ ){0,3}[^\s\d.:]+: "  # the same, with its text on the same line


def is_heading(lines: tf.Tensor, text: tf.Tensor) -> tf.Tensor:
    """Which of the `lines` of one `text` look like headings."""
    in_capitals = tf.strings.regex_full_match(lines, rf"{_IN_CAPITALS}\s*") & has_lower_case(text)
    return in_capitals | tf.strings.regex_full_match(lines, rf"(?:{_MARKED})\s*")


def without_headings(text: tf.Tensor) -> tf.Tensor:
    """`text`, with a blank line for each heading that has a line below it."""
    return _without(text, r"(?m)^(?:{})[ \t]*\n", "\n")


def without_last_headings(text: tf.Tensor) -> tf.Tensor:
    """`text`, without headings that have nothing under them, as they read as empty sections."""
    return _without(text, r"(?:\n+(?:{}))+$", "")


def _without(text: tf.Tensor, place: str, rewrite: str) -> tf.Tensor:
    every = tf.strings.regex_replace(text, place.format(f"{_MARKED}|{_IN_CAPITALS}"), rewrite)
    marked = tf.strings.regex_replace(text, place.format(_MARKED), rewrite)
    # Where all is in capitals, as headlines are, capitals mark no heading.
    return tf.where(has_lower_case(every), every, marked)
