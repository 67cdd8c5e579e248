"""Splits text into sentences. It runs in graph, as exports need it, and Python calls that."""

import functools
from collections.abc import Callable

import tensorflow as tf

from tfsumm.text import sentences as rules
from tfsumm.text.encoding import characters, previous
from tfsumm.text.tracing import traced
from tfsumm.text.word_splitter import split_by

_SPACE = r"[\s\v\x{1C}-\x{1F}\x{85}\p{Z}]"
_END = (
    rf"[.!?]+(?:[{rules.CLOSERS}]+| (?:''|[”)]))?{_SPACE}+"
    rf"|[{rules.OTHER_STOPS}]+[”」]?{_SPACE}*|\n{_SPACE}*"
)
_CONTEXT_BYTES = 64  # on each side of an end. They may cut a character, so \C takes any byte
_WORD_START = r"(?:\C*[^\pL\pN])?"
_ABBREVIATED = rf"{_WORD_START}(?:{rules.NEVER_LAST}|[A-Zv]|(?:[\pL\pN_]\.)+[\pL_])"
_ORDINAL = r"(?:\C*[^\pL\pN_.,])?\d{1,2}"
_ARTICLED_ORDINAL = rf"{_WORD_START}(?i:der|die|das|dem|den|des|im|zum|zur|vom|beim) \d{{1,3}}"
_LOWER_CASE_WORD = r"[^ \p{Lu}]*\p{Ll}[^ \p{Lu}]*(?: \C*)?"
# The rest of a legal citation, after "9th Cir.", "412 F. Supp." or "Fed.".
_CITATION = r"(?:(?:[A-Z][A-Za-z'’]{0,5}\. ?)+[\d§]|§|\d+(?:d|th) \d|\d+(?:[,;] |\)| \(|\.$))\C*"
_WRAPPED_LINE = 50  # characters from which a line may have been broken only to fit


def split_sentences(text: str, limit: int | None = None) -> list[str]:
    """Returns the first `limit` sentences, each on one line."""
    sentences = (
        " ".join(sentence.decode().split())
        for sentence in _traced_split()(tf.constant(text)).numpy()
    )
    return list(filter(None, sentences))[:limit]


@functools.cache
def _traced_split() -> Callable[[tf.Tensor], tf.Tensor]:
    return traced(split, tf.TensorSpec([], tf.string))


def split(text: tf.Tensor) -> tf.Tensor:
    """Splits one text into [sentences].

    Each keeps the space that follows it, so they join back to the text.
    """
    parts, starts, ends = (part.values for part in split_by(text[None], _END, keep=_END))
    size = tf.strings.length(text)
    starts, ends = tf.cast(starts, tf.int32), tf.cast(ends, tf.int32)
    indices = tf.where(tf.strings.regex_full_match(parts, _END) & (ends < size))[:, 0]
    starts, ends = tf.gather(starts, indices), tf.gather(ends, indices)
    inner = tf.gather(ends, tf.where(~_goes_on(text, starts, ends))[:, 0])
    return _between(text, tf.concat([[0], inner], 0), tf.concat([inner, [size]], 0))


def in_parts(sentences: tf.Tensor, most: int) -> tf.Tensor:
    """Returns `sentences` [n], with each that has over `most` characters cut into equal parts."""
    sizes = characters(sentences)
    counts = tf.maximum(-(-sizes // most), 1)
    parts = tf.ragged.range(counts)
    width = tf.gather(-(-sizes // counts), parts.value_rowids())
    whole = tf.gather(sentences, parts.value_rowids())
    return tf.strings.substr(whole, parts.values * width, width, unit="UTF8_CHAR")


def _goes_on(text: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    """Returns whether a sentence goes on past each apparent end, which lies between those bytes."""
    matches = tf.strings.regex_full_match
    mark, stretch = _between(text, starts, ends), _between(text, previous(ends), starts)
    before = _between(text, tf.maximum(starts - _CONTEXT_BYTES, 0), starts)
    after = _between(text, ends, ends + _CONTEXT_BYTES)

    is_break = matches(mark, r"\n[^\n]*") & ~matches(after, rf"(?:{rules.ITEM})\C*")
    is_break &= matches(text, rf"\C*[.!?{rules.OTHER_STOPS}]\C*")  # or lines are all that it has
    is_wrapped = (characters(stretch) >= _WRAPPED_LINE) | matches(after, r"\p{Ll}\C*")
    goes_on = is_break & (is_wrapped | matches(before, r"\C*,\s*"))
    goes_on |= matches(mark, r"\.[^\n]*") & matches(before, _ABBREVIATED)

    is_stop = matches(mark, r"\. +") & matches(before, r"\C*[\pL\pN]")
    numbered = matches(before, _WORD_START + rules.BEFORE_A_NUMBER) & matches(after, r"\d\C*")
    dated = matches(before, _ORDINAL) & matches(after, rf"{rules.AFTER_AN_ORDINAL}\b\C*")
    cited = matches(before, rf"{_WORD_START}[A-Z][a-z]{{1,5}}") & matches(after, _CITATION)
    goes_on |= is_stop & (numbered | dated | cited | matches(before, _ARTICLED_ORDINAL))

    # In a sentence that starts with a capital, a word in lower case starts no other.
    is_lower = is_stop & matches(after, _LOWER_CASE_WORD)
    opens = ~previous(goes_on | is_lower)
    has_capital = tf.gather(matches(stretch, r"\p{Lu}\C*"), tf.where(opens)[:, 0])
    goes_on |= is_lower & tf.gather(has_capital, tf.cumsum(tf.cast(opens, tf.int32)) - 1)
    numbers_an_item = is_stop & ~previous(goes_on) & matches(stretch, r"\d{1,2}")
    return goes_on | numbers_an_item


def _between(text: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    # One string is broadcast over the places, and not copied for each.
    padding = [[0, 1]]
    starts, sizes = tf.pad(starts, padding), tf.pad(ends - starts, padding)
    return tf.strings.substr(text[None], starts, sizes)[:-1]
