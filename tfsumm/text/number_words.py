"""Parses English numbers that are written in words, as in a transcript. It runs in graph."""

from collections.abc import Callable

import tensorflow as tf

from tfsumm.text.word_splitter import split_by

SPELLED = "\ue001"  # a private character, which no text has
_CARDINALS = """zero one two three four five six seven eight nine ten eleven twelve thirteen
fourteen fifteen sixteen seventeen eighteen nineteen"""
_ORDINALS = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth
thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth"""
_TENS = "twent thirt fort fift sixt sevent eight ninet"
_DIGITS = (
    {word: str(n) for n, word in enumerate(_CARDINALS.split())}
    | {word: str(n) for n, word in enumerate(_ORDINALS.split(), 1)}
    | {s + end: f"{n}0" for n, s in enumerate(_TENS.split(), 2) for end in ("y", "ies", "ieth")}
    | {"hundred": "H", "thousand": "T"}
)
_WORD = rf"(?:{'|'.join(_DIGITS)})\b"
_PHRASE = rf"(?i:\b{_WORD}(?:[ -](?:and |point |oh[ -])?{_WORD})*)"
# In this order, they put a phrase's parts together.
_JOINS = (
    (r"^([HT])", r"1 \1"),
    (r"\b([2-9])0 ([1-9])\b", r"\1\2"),
    (r" H (?:and )?(\d\d)\b", r"\1"),
    (r" (?:H|H and|oh) (\d)($| [^H])", r"0\1\2"),
    (r" H", "00"),
    (r" T (?:and )?(\d\d\d)\b", r"\1"),
    (r" T (?:and )?(\d\d)\b", r"0\1"),
    (r" T (?:and )?(\d)($| [^T])", r"00\1\2"),
    (r" T", "000"),
    (r" point (\d)(?: (\d)\b)?", r".\1\2"),
    (r"^([1-9]\d?) (\d\d)\b", r"\1\2"),  # "nineteen sixty one", and a pulse of "one twenty"
)


def with_digits(texts: tf.Tensor) -> tf.Tensor:
    """Returns `texts` [batch], with "fifty seven" as "fifty seven (57)"."""
    return _rewritten(texts, lambda phrases, numbers: phrases + " (" + numbers + ")")


def as_digits(texts: tf.Tensor) -> tf.Tensor:
    """Returns `texts` [batch], with "fifty seven" as "57".

    `SPELLED` stands before each such number.
    """
    return _rewritten(texts, lambda _, n: tf.strings.regex_replace(n, r"[\d.]+", SPELLED + r"\0"))


def _rewritten(texts: tf.Tensor, form: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]) -> tf.Tensor:
    segments = split_by(texts, _PHRASE, keep=_PHRASE)[0]
    indices = tf.where(tf.strings.regex_full_match(segments.values, _PHRASE))  # [phrases, 1]
    phrases = tf.gather(segments.values, indices[:, 0])
    words = split_by(tf.strings.lower(phrases), "[ -]")[0]
    is_named = words.values[:, None] == list(_DIGITS)  # [words, names]
    digits = tf.gather(list(_DIGITS.values()), tf.argmax(is_named, axis=1))
    parts = tf.where(tf.reduce_any(is_named, axis=1), digits, words.values)
    numbers = tf.strings.unsorted_segment_join(parts, words.value_rowids(), tf.size(phrases), " ")
    for pattern, rewrite in _JOINS:
        numbers = tf.strings.regex_replace(numbers, pattern, rewrite)
    marked = tf.tensor_scatter_nd_update(segments.values, indices, form(phrases, numbers))
    return tf.strings.unsorted_segment_join(marked, segments.value_rowids(), tf.size(texts))
