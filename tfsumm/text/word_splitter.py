"""Splits text into word tokens, in graph. Training and the export share it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_text
from tensorflow_text.python.ops import regex_split_ops

from tfsumm.text.sentences import ABBREVIATIONS

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"  # scripts in which each character is a token
UNSPACED_SINCE_2 = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_SPACE = r"\s\p{Z}\p{Cc}\x{200B}\x{FEFF}"
_LIGATURES = {"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl"}  # text taken from PDFs is full of them
# Only so much text can matter; the rest is dropped before any work is done on it.
_BYTES_PER_TOKEN, _SPARE_BYTES = 24, 1024
# What the Penn Treebank splits from a word. Text that is split so already stays as it is.
_TREEBANK = (
    rf"\b(?i:{ABBREVIATIONS})\.|\b(?:[A-Za-z]\.)+|(?i:n['’]t|['’](?:s|re|ve|ll|d|m))\b"
    r"""|\.\.+|[,:.]\B|[;!?]+|[“”"()\[\]$%]"""
)
TREEBANK_BRACKETS = {"-lrb-": "(", "-rrb-": ")"}  # some of its vocabularies have only these names
_TREEBANK_SPELLINGS = {"“": "``", '[”"]': "''", "’": "'"}
SENTENCE_END = r"[.!?。！？]"


class Tokens(NamedTuple):
    """The tokens of a batch of texts. Each field is ragged, [batch, (tokens)], except `text`."""

    text: tf.Tensor  # [batch]: what was read, as valid UTF-8
    surface: tf.RaggedTensor  # as written
    words: tf.RaggedTensor  # normalized and lower-cased: what a vocabulary holds
    start: tf.RaggedTensor  # byte offsets into `text`
    end: tf.RaggedTensor


@dataclass(frozen=True)
class WordSplitter:
    """Splits text into words.

    Version 1 normalizes to NFKC, for which TF-Serving 2.20 lacks the data, and later ones to NFC.
    """

    mode: str = "words"
    version: int = 2

    def split(self, text: tf.Tensor, limit: int) -> Tokens:
        """Returns the first `limit` tokens of each string in `text` [batch]."""
        text = readable_start(text, limit)
        spaces = r"\s+" if self.mode == "whitespace" else rf"[{_SPACE}]+"
        runs, offsets, _ = first_of_each(limit, *split_by(text, spaces))
        # The costly patterns run once for each different run of characters between spaces.
        distinct, index = tf.unique(runs.values)
        surface, start, end = split_by(distinct, self._token_pattern(), keep=".+")
        words = surface.with_values(self.normalize(surface.values))

        # For each token of each text, its place among the tokens of the distinct runs.
        first = tf.gather(surface.row_starts(), index)
        last = tf.gather(surface.row_limits(), index)
        token_ranges = tf.ragged.range(first, last, row_splits_dtype=tf.int32)
        splits = tf.gather(token_ranges.row_splits, runs.row_splits)
        every = tf.RaggedTensor.from_row_splits(tf.range(splits[-1]), splits, validate=False)
        (kept,) = first_of_each(limit, every)
        indices = tf.gather(token_ranges.values, kept.values)
        origins = tf.gather(offsets.values, tf.gather(token_ranges.value_rowids(), kept.values))
        parts = (surface, words, start, end)
        surface, words, start, end = (tf.gather(part.values, indices) for part in parts)
        start, end = (tf.cast(origins + offset, tf.int32) for offset in (start, end))
        return Tokens(text, *map(kept.with_values, (surface, words, start, end)))

    def _token_pattern(self) -> str:
        if self.mode == "whitespace":
            return r"\s+"
        if self.mode == "treebank":
            return _TREEBANK
        unspaced = UNSPACED + UNSPACED_SINCE_2 * (self.version > 1)
        letter = rf"(?:[^\P{{L}}{unspaced}]|[\p{{M}}\p{{N}}_\x{{AD}}\x{{200C}}\x{{200D}}])"
        kinds = [
            r"(?:[A-Za-z]\.){2,}",  # U.S.
            rf"(?i:{ABBREVIATIONS})\.",
            r"\d+(?:[,.:]\d+)+[A-Za-z]*",  # 1,000.5m
            rf"{letter}+(?:\.{letter}+)*",  # words, tf.data
            r"['’](?i:s|t|re|ve|ll|d|m)\b",
            r"\.\.+|--+|``|''",
            r".\p{M}*",
        ]
        return "|".join(kinds)

    def normalize(self, tokens: tf.Tensor) -> tf.Tensor:
        if self.mode == "words":
            tokens = tensorflow_text.normalize_utf8(tokens, "NFC" if self.version > 1 else "NFKC")
            plain = {"[‘’]": "'", "[“”]|``|''": '"'}
            if self.version > 1:
                plain |= {**_LIGATURES, "İ": "i"}
            for pattern, replacement in plain.items():
                tokens = tf.strings.regex_replace(tokens, pattern, replacement)
        for pattern, replacement in _TREEBANK_SPELLINGS.items() if self.mode == "treebank" else ():
            tokens = tf.strings.regex_replace(tokens, pattern, replacement)
        return tf.strings.lower(tokens, encoding="utf-8")

    def end_lines(self, summaries: tf.Tensor, stop: str = " .") -> tf.Tensor:
        """Gives a full stop to each line but the last that has no sentence end."""
        if self.mode != "words":
            return summaries
        unfinished = r"""([^.!?。！？"'”’\s][ \t]*["'”’]?)[ \t]*\n"""
        return tf.strings.regex_replace(summaries, unfinished, f"\\1{stop}\n")


def readable_start(text: tf.Tensor, limit: Any) -> tf.Tensor:
    """Returns as much of each of `text` as `limit` tokens can need, as valid UTF-8.

    `limit` is one number, or one for each text.
    """
    return valid_start(text, limit * _BYTES_PER_TOKEN + _SPARE_BYTES)


def valid_start(text: tf.Tensor, size: Any) -> tf.Tensor:
    """Returns the first `size` bytes of each of `text`, as valid UTF-8."""
    text = tf.strings.substr(text, 0 * size, size)
    return tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", errors="replace")


def split_by(text: tf.Tensor, pattern: Any, keep: str = "") -> list[tf.RaggedTensor]:
    """Splits `text` [batch] by a pattern, and returns the parts with their start and end offsets.

    The op's wrapper checks its results in graph, which takes ten times as long to trace.
    """
    op = regex_split_ops.gen_regex_split_ops.regex_split_with_offsets
    *parts, splits = op(text, "(" + pattern + ")", f"({keep})")
    rows = tf.RaggedTensor.from_row_splits(parts[0], tf.cast(splits, tf.int32), validate=False)
    return list(map(rows.with_values, parts))


def first_of_each(limit: Any, *parts: tf.RaggedTensor) -> list[tf.RaggedTensor]:
    """Computes `part[:, :limit]` for `parts` of one shape, in a tenth of the ops."""
    starts, ends = (tf.cast(x, tf.int32) for x in (parts[0].row_starts(), parts[0].row_limits()))
    kept = tf.ragged.range(starts, tf.minimum(ends, starts + limit), row_splits_dtype=tf.int32)
    return [kept.with_values(tf.gather(part.values, kept.values)) for part in parts]


def is_word(tokens: tf.Tensor) -> tf.Tensor:
    """Returns whether each token is a word, and not punctuation."""
    return tf.strings.regex_full_match(tokens, r".*[\p{L}\p{N}].*")


def opens_sentence(words: tf.RaggedTensor) -> tf.Tensor:
    """Returns, for each of `words.values`, whether its position alone could explain a capital
    letter.
    """
    distinct, index = tf.unique(words.values)
    closes = tf.gather(tf.strings.regex_full_match(distinct, rf'{SENTENCE_END}|[:"]'), index)
    first = tf.range(tf.size(index)) == tf.gather(words.row_starts(), words.value_rowids())
    return first | tf.concat([[True], closes], 0)[:-1]


def bytes_read(text: tf.Tensor, tokens: Tokens) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns where the last of `tokens` ends, and whether anything of `text` [batch] comes after
    it.
    """
    size = tf.strings.length(text)
    ends = tf.math.unsorted_segment_max(tokens.end.values, tokens.end.value_rowids(), tf.size(text))
    ends = tf.clip_by_value(ends, 0, size)
    rest = tf.strings.substr(text, ends, size - ends)
    return ends, ~tf.strings.regex_full_match(rest, r"[\s\p{Z}\p{C}]*")
