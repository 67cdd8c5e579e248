"""Decides from the words alone whether a sentence could have come from its passage.

It runs in graph.

A network that learned from few pairs writes some sentences from habit. Such a sentence is dropped
if its passage lacks half of its words, or answers it with a plain English yes or no.
"""

import tensorflow as tf

from tfsumm.decoding.reading.passages import PASSAGE_START
from tfsumm.text import speakers
from tfsumm.text.stems import NOT_A_WORD, stems_of
from tfsumm.text.word_splitter import split_by

LEAST_SHARED = 0.5
_NOT_COMPARED = (
    "the|and|for|with|that|this|his|her|she|they|has|have|had|was|were|are|also|any|some|will"
    "|not|never|without|deni\\w*|deny|report\\w*|endors\\w*|state\\w*|note[sd]?"
)
_ATTRIBUTION = r"(?i)^(?:the )?(?:\S+ )??\S+ (?:also )?(?:report|state|note|say|said)(?:s|e?d)?\b"

# These patterns read text in lower case.
_OPENS = r"(?:^|\n)(?:(?:uh|um|oh|so|and|well|okay|now|,) *)*"
_QUESTION = rf"{_OPENS}(?:any|(?:do|does|is|are|have|has) (?:you|he|she|they|there)) [^\n?]*\?"
_YES = r"(?:y(?:es|eah|ep|up)|i (?:do|am|have))"
_NO = r"(?:no|nope|never|not really|not at all|i (?:do|am|have) ?n[o'’]t)"
_STATEMENT = rf"{_OPENS}(?:i (?:do )?(?:have|feel)|there (?:is|are)) [^\n,?]*"
_SUBJECT = r"(?:he|she|they|there|(?:the )?patient|reports|endorses)\b"
_EMPTY_WORD = (
    rf"\b(?:{_SUBJECT}|i|you|do|does|is|are|have|has|having|feels?|feeling|also|any|some|an?|the"
    r"|your|his|her|their|my)\b"
)
_DENIAL = r"^ *(?:no|not|denies|do(?:es)?n['’]t)\b"


def shared_share(claims: tf.Tensor, sources: tf.Tensor) -> tf.Tensor:
    """Returns the share of each claim's words that its source has, or 1 if it has none, as
    [sentences].
    """
    said = tf.strings.regex_replace(claims, _ATTRIBUTION, "")
    matched, total = _overlap(_words(said), _words(sources))
    return tf.where(total > 0, matched / total, 1.0)


def are_contradicted(claims: tf.Tensor, sources: tf.Tensor) -> tf.Tensor:
    """Returns whether each claim's source says the opposite, in the very same words, as
    [sentences].

    "Any fever? No." contradicts "She has a fever." Both "Any fever? Yes." and "I have a fever."
    contradict "Denies fever." Any other form of claim, question or answer is left to the checker.
    """
    replace, matches = tf.strings.regex_replace, tf.strings.regex_full_match
    turns = replace(replace(sources, PASSAGE_START, "\n"), rf"(?m)^{speakers.OPENING}", "")
    lines = replace(
        replace(_lower(turns) + "\n", r" *(?:[.!]+\s|(\?)\s)", "\\1\n"), r"\s*\n\s*", "\n\n"
    )
    said_yes, said_no = (
        replace(_matches(lines, rf"{_QUESTION}\n{_OPENS}(?:{answer}[ ,]*)+\n"), r"\?\n+.*", "")
        for answer in (_YES, _NO)
    )
    # "Any fever or chills? Yes." affirms neither.
    affirmed = _phrases(said_yes + _matches(lines, rf"{_STATEMENT}\n"), r"\n| and ")
    denied = _phrases(said_no, r"\n|,| or ")

    said = replace(_lower(claims), _EMPTY_WORD, " ")
    ours = _phrases(replace(said, _DENIAL, ""), r",| and | or ")
    (yes, total), (no, _) = _overlap(ours, affirmed), _overlap(ours, denied)
    is_denial = matches(said, rf"{_DENIAL}\C*")
    against, in_favour = tf.where(is_denial, yes, no), tf.where(is_denial, no, yes)
    is_understood = is_denial | matches(_lower(claims), rf"{_SUBJECT}\C*")
    return is_understood & (total > 0) & (against == total) & (in_favour == 0)


def _phrases(texts: tf.Tensor, separator: str) -> tf.RaggedTensor:
    """Splits texts into phrases, [texts, (phrases)], each reduced to its content words without a
    final s.
    """
    parts = split_by(tf.strings.regex_replace(texts, _OPENS, "\n"), separator)[0]
    words = tf.strings.regex_replace(parts.values, rf"{_EMPTY_WORD}|s\b", "")
    words = tf.strings.strip(tf.strings.regex_replace(words, r"[^\p{L}\p{N}]+", " "))
    joined = tf.strings.unsorted_segment_join(words + "\n", parts.value_rowids(), tf.size(texts))
    return split_by(joined, r"\n")[0]


def _matches(texts: tf.Tensor, pattern: str) -> tf.Tensor:
    """Returns the parts of each text that match, joined."""
    parts = split_by(texts, pattern, keep=r"\C+")[0]
    kept = tf.where(tf.strings.regex_full_match(parts.values, pattern), parts.values, "")
    return tf.strings.unsorted_segment_join(kept, parts.value_rowids(), tf.size(texts))


def _lower(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.lower(texts, "utf-8")


def _words(texts: tf.Tensor) -> tf.RaggedTensor:
    return stems_of(texts, rf"{NOT_A_WORD}|\b(?:{_NOT_COMPARED}|[a-z]{{1,2}})\b")


def _overlap(ours: tf.RaggedTensor, theirs: tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns how many of each row's distinct strings that row of `theirs` has, and their count, as
    [rows].
    """
    keys = [tf.as_string(side.value_rowids()) + " " + side.values for side in (ours, theirs)]
    distinct, index = tf.unique(tf.concat(keys, 0))
    count, size = tf.size(ours.values), tf.size(distinct)
    rows = tf.math.unsorted_segment_max(ours.value_rowids(), index[:count], size)
    is_theirs = tf.math.unsorted_segment_max(tf.ones_like(index[count:]), index[count:], size) > 0
    return tuple(
        tf.math.unsorted_segment_sum(tensor, rows, ours.nrows())
        for tensor in (tf.cast(is_theirs, tf.float32), tf.ones([size]))
    )
