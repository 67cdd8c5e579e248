"""Finds a conversation's turns and speakers, as transcripts write them. It runs in graph.

A turn opens with `Ann:`, `**Ann:**`, `[Ann]`, `Ann (0:03):`, or `Ann 0:03` on a line of its own,
and a time may come before any of those.
"""

import tensorflow as tf

from tfsumm.text.encoding import previous
from tfsumm.text.sentences import TITLES
from tfsumm.text.word_splitter import split_by

_TIME = r"[\[(]?\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AaPp][Mm])?[\])]?"
_NAME = rf"(?:(?:{TITLES})\. )?" + r"(?:[^\s:.*\[\]]{1,20} ){0,2}?[^\s:*\[\]]{1,20}"
OPENING = (
    rf"[ \t]*(?:{_TIME}[ \t-]*)?\**(?:\[?({_NAME})\]?\**(?: +{_TIME})?\**:\**\s"
    rf"|\[([#\p{{L}}][^\n\]]{{0,40}})\] |({_NAME})\** +{_TIME}[ \t\r]*\n)"
)
OPENING_BYTES = 120  # no turn's opening is longer

# A label that tells nothing of its speaker. A letter after a role is a meeting corpus's habit.
_NUMBERED = r"(?i:speaker|person|spk|participant|talker|voice|user)[ _-]?#?\d{1,3}"
_LETTERED = r"(?i:(?:speaker|person|participant|grad|undergrad|phd|postdoc|professor)[ _-][a-z])"
ANONYMOUS = rf"#(?:{_NUMBERED}|{_LETTERED})#|\b(?:{_NUMBERED}|{_LETTERED})\b"
# What follows such a label where it opens a turn, which may be in the middle of a line.
AFTER_LABEL = rf"\]|\**(?: +{_TIME})?\**[ \t\r]*[:\n]"

_MOST_SPEAKERS = 50


def of_turns(texts: tf.Tensor) -> tf.Tensor:
    """Returns, for each of `texts`, the speaker whose turn it opens, or ""."""
    return tf.strings.regex_replace(texts, rf"^(?:{OPENING})?\C*", r"\1\2\3")


def in_order(document: tf.Tensor) -> tf.Tensor:
    """Returns one document's speakers in the order that they first speak, if it is a
    conversation.
    """
    lines = split_by(document[None], r"[^\n]+\n?", keep=r"\C+")[0].values
    speakers = of_turns(lines)
    speakers, _, turns = tf.unique_with_counts(tf.gather(speakers, tf.where(speakers != "")[:, 0]))
    # A form's fields and a text's headings look like turns, but none of them comes again.
    is_conversation = (tf.size(speakers) > 1) & tf.reduce_any(turns > 1)
    return speakers[: tf.where(is_conversation, _MOST_SPEAKERS, 0)]


def exchanged(sentences: tf.Tensor, speakers: tf.Tensor) -> tf.Tensor:
    """Returns each of `sentences` [n] with the first speaker that it names swapped for another.

    That is the next one that it names, who then takes the first one's place, or else the first of
    the other `speakers`. A sentence that names nobody, or only "Ann and Bob", is its own twin.
    """
    escaped = tf.strings.regex_replace(speakers, r"[^\p{L}\p{N} ]", r"\\\0")
    # The longest comes first, as "Ann Lee" is not "Ann".
    escaped = tf.gather(escaped, tf.math.top_k(tf.strings.length(escaped), tf.size(escaped))[1])
    either = tf.strings.reduce_join(tf.concat([escaped, [r"\x00"]], 0), separator="|")
    one = r"\b(?i:" + either + r")\b"
    pattern = one + r"(?:(?:,| and| &) (?:the )?" + one + ")*"
    segments = split_by(sentences, pattern, keep=r"\C+")[0]
    rows, keys = segments.value_rowids(), tf.strings.lower(segments.values, "utf-8")
    matches = keys[:, None] == tf.concat([[""], tf.strings.lower(speakers, "utf-8")], 0)
    who = tf.argmax(tf.cast(matches, tf.int32), axis=1, output_type=tf.int32)  # 0 is nobody

    def first_of(named: tf.Tensor) -> tf.Tensor:
        """Returns, for each segment, the first speaker `named` in its sentence, or 0."""
        count = tf.size(named)
        indices = tf.where(named > 0, tf.range(count), count)
        first = tf.math.unsorted_segment_min(indices, rows, tf.size(sentences))
        return tf.gather(tf.concat([named, [0]], 0), tf.gather(first, rows))

    one_speaker = first_of(who)
    other = first_of(tf.where(who == one_speaker, 0, who))
    other = tf.where(other > 0, other, tf.where(one_speaker == 1, 2, 1))
    instead = tf.where(who == one_speaker, other, tf.where(who == other, one_speaker, 0))
    instead = tf.where(who > 0, instead, 0)
    names = tf.gather(tf.concat([[""], speakers, [""]], 0), instead)
    # "The doctor" becomes "the patient", and "Doctor" becomes "Patient".
    is_lower = segments.values == keys
    names = tf.where(is_lower, tf.strings.lower(names, "utf-8"), names)
    changed = tf.where(instead > 0, names, segments.values)
    return tf.strings.unsorted_segment_join(changed, rows, tf.size(sentences))


def of_sentences(sentences: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns which of a document's `sentences` open a line or a turn, and the speaker label that
    each would lose alone.

    That is "Ann: " for a sentence from the middle of Ann's turn, and else "".
    """
    ends_line = tf.strings.regex_full_match(sentences, r"(?s).*\n\s*")
    names = of_turns(sentences)
    opens = previous(ends_line) | (tf.range(tf.size(names)) == 0) | (names != "")
    turn = tf.cumsum(tf.cast(opens, tf.int32)) - 1
    names = tf.gather(tf.gather(names, tf.where(opens)[:, 0]), turn)
    return opens, tf.where(opens | (names == ""), "", names + ": ")
