"""Whether a sentence's own passage could have said it, by their words alone. In graph.

A network that learned from few pairs writes some sentences from habit. It denies a symptom because
most notes do, takes a question for a fact, and gives the patient what the doctor said. The words
that show this are English.
"""

import functools
from collections.abc import Callable

import tensorflow as tf

from tfsumm.decoding.reading.passages import PASSAGE_START
from tfsumm.text import excerpts, speakers
from tfsumm.text.tokenizer import UNSPACED, split_by, valid_start
from tfsumm.text.tracing import traced

# Two sentences that differ only in these say the same, or else one denies the other.
_NOT_COMPARED = (
    "the|and|for|with|that|this|his|her|she|they|has|have|had|was|were|are|also|any|some|will"
    "|not|never|without|deni\\w*|deny|report\\w*|endors\\w*|state\\w*|note[sd]?"
)
_STEM = 5
_NEGATION = (
    r"(?i:\b(?:no|not|never|none|nope|nothing|without|negative|den(?:y|ies|ied))\b|n['’]t\b)"
)
# A negation reaches a few words back, and further on, within its sentence.
_AFTER = r"[^\s.?!]*(?: +[^\s.?!]+){0,8}"
_NEGATED = rf"(?:[^\s.,?!]+ +){{0,3}}\w*{_NEGATION}{_AFTER}"
# A turn that opens with a no or a yes answers the end of the turn before it.
_ANSWERED = rf"(?:\S+ +){{0,25}}\S*(?:{PASSAGE_START}|\n)(?:\S+ +){{1,4}}?"
_ANSWERED_NO = _ANSWERED + _NEGATION
_ANSWERED_YES = _ANSWERED + r"(?i:y(?:es|eah|ep|up)|correct|right|sure|okay|ok|mm-hmm|uh-huh)\b"
_ASKS = "(?:do|does|did|is|are|was|were|have|has)"
_OPEN_QUESTION = rf"(?i)\b(?:how|what|where|when|why) {_ASKS}\b"
_QUESTION = rf"(?i)\b(?:any|{_ASKS} (?:you|it|there|he|she|they))\b[^.?!\n]*\?"
_REPORTS = "(?:reports|states|notes|says)"
_SUBJECT = r"(?i)^(?:the )?((?:\S+ )??\S+) (?:also )?"
_ATTRIBUTION = rf"{_SUBJECT}(?:{_REPORTS}|reported|stated|noted|said)\b"
_QUOTATION = rf"{_SUBJECT}(?:{_REPORTS}|reported|stated|noted|said|denies|denied)\b"
# Shares of a sentence's words.
_LEAST_SHARED, _LEAST_STATED, _LEAST_DENIED, _LEAST_OWN = 1 / 2, 1 / 2, 1 / 2, 1 / 3


@functools.cache
def tester() -> Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]:
    """From claims [sentences], each one's source, and their document, to [sentences]."""
    texts = tf.TensorSpec([None], tf.string)
    return traced(_are_grounded, texts, texts, tf.TensorSpec([], tf.string))


def _are_grounded(claims: tf.Tensor, sources: tf.Tensor, document: tf.Tensor) -> tf.Tensor:
    said = tf.strings.regex_replace(claims, _ATTRIBUTION, "")
    own, in_source, _ = words(said, sources)
    shared = tf.reduce_sum(own * in_source, axis=1)
    is_said = shared >= _LEAST_SHARED * tf.reduce_sum(own, axis=1)

    name = _quoted(claims, _lower(speakers.in_order(valid_start(document, excerpts.MOST_BYTES))))
    # One speaker may report another's words, as a doctor who dictates does.
    is_quoted = (name != "") & ~tf.strings.regex_full_match(sources, rf"\C*\b{_REPORTS}\b\C*")
    turns = tf.where(is_quoted, _turns_of(name, sources), sources)
    # What someone denies is mostly in another's question, and only the "no" is theirs.
    is_theirs = (_shared(said, turns) >= _LEAST_OWN * shared) | (said == claims)
    is_stated = _shared(said, _stated(sources)) >= _LEAST_STATED * shared
    is_stated |= tf.strings.regex_full_match(claims, rf"\C*{_NEGATION}\C*")
    return is_said & is_theirs & is_stated & _denies_as_source(claims, sources, turns)


def _stated(sources: tf.Tensor) -> tf.Tensor:
    """Without the questions that ask for a yes and get none. "How is your knee?" implies a knee."""
    opened = tf.strings.regex_replace(sources, _OPEN_QUESTION, "")
    return tf.strings.regex_replace(opened, _QUESTION, "") + "\n" + _matches(sources, _ANSWERED_YES)


def _quoted(claims: tf.Tensor, known: tf.Tensor) -> tf.Tensor:
    """The `known` speaker whom each quotes, or "". If only one is named, he or she is that one."""
    name = _lower(tf.strings.regex_replace(claims, rf"{_QUOTATION}\C*|\C*", r"\1"))
    is_named = name[:, None] == known  # [sentences, speakers]
    named = tf.gather(known, tf.where(tf.reduce_any(is_named, axis=0))[:, 0])
    only = tf.where(tf.size(named) == 1, tf.strings.reduce_join(named), "")
    is_pronoun = (name == "he") | (name == "she")
    return tf.where(tf.reduce_any(is_named, axis=1), name, tf.where(is_pronoun, only, ""))


def _denies_as_source(claims: tf.Tensor, sources: tf.Tensor, turns: tf.Tensor) -> tf.Tensor:
    """`turns` are the parts of `sources` in which a negation counts."""
    denied = _matches(claims, _NEGATION + _AFTER)
    in_source = _matches(turns, _NEGATED) + _matches(sources, _ANSWERED_NO)
    least = _LEAST_DENIED * tf.maximum(_shared(denied, sources), 1)
    return (_shared(denied, in_source) >= least) | (_shared(denied, denied) == 0)


def _turns_of(names: tf.Tensor, sources: tf.Tensor) -> tf.Tensor:
    """Each source's lines that its name spoke, or may have, as they name nobody."""
    lines = split_by(sources, r"\n")[0]
    rows, speaker = lines.value_rowids(), _lower(speakers.of_turns(lines.values + "\n"))
    own = tf.where((speaker == tf.gather(names, rows)) | (speaker == ""), lines.values, "")
    return tf.strings.unsorted_segment_join(own + "\n", rows, tf.size(sources))


def _matches(texts: tf.Tensor, pattern: str) -> tf.Tensor:
    """The parts of each text that match, one a line."""
    pieces = split_by(texts, pattern, keep=r"\C+")[0]
    kept = tf.where(tf.strings.regex_full_match(pieces.values, pattern), pieces.values + "\n", "")
    return tf.strings.unsorted_segment_join(kept, pieces.value_rowids(), tf.size(texts))


def _shared(texts: tf.Tensor, sources: tf.Tensor) -> tf.Tensor:
    own, in_source, _ = words(texts, sources)
    return tf.reduce_sum(own * in_source, axis=1)


def _lower(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.lower(texts, "utf-8")


def words(texts: tf.Tensor, sources: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The stems that `texts` and `sources` have, [sentences, stems], and which are numbers."""
    both, count = tf.concat([texts, sources], 0), tf.size(texts)
    spaced = tf.strings.regex_replace(_lower(both), f"[{UNSPACED}]", r" \0 ")
    found = split_by(spaced, rf"[^\p{{L}}\p{{M}}\p{{N}}]+|\b(?:{_NOT_COMPARED}|[a-z]{{1,2}})\b")[0]
    stems, stem = tf.unique(tf.strings.substr(found.values, 0, _STEM, unit="UTF8_CHAR"))
    # The texts come first, so their stems have the lowest numbers.
    size = tf.reduce_max(tf.concat([stem[: found.row_splits[count]] + 1, [0]], 0))
    places = tf.stack([found.value_rowids(), tf.minimum(stem, size)], axis=1)
    has = tf.scatter_nd(places, tf.ones_like(stem, tf.float32), [2 * count + 1, size + 1])
    has = tf.minimum(has[:-1, :size], 1.0)
    is_number = tf.strings.regex_full_match(stems[:size], r"\d+")
    return has[:count], has[count:], tf.cast(is_number, tf.float32)
