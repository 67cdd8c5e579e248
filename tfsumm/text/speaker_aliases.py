"""Replaces anonymous speakers with first names, called aliases, and writes the user's labels back.

It runs in graph.

A pre-trained network learned its dialogues with names, and confuses `Speaker 1` with `Speaker 2`.
A row's `labels` are [len(NAMES)]: the label that each name stands in for, or "".
"""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.text import speakers
from tfsumm.text.encoding import characters, following, padded, previous
from tfsumm.text.word_splitter import split_by

# Each suits either sex, starts no ordinary word, and is one token to the usual tokenizers.
_NAMES = "Alex Jamie Taylor Robin Morgan Charlie Riley Terry Kelly Cameron Tracy Shannon"
NAMES = tuple(_NAMES.split())
_ANY_NAME = rf"\b(?i:{'|'.join(NAMES)})"  # whatever follows it, as in "Alexs"


class Shifts(NamedTuple):
    """Where a text's aliases are. Both fields are [batch, aliases], in characters."""

    ends: tf.Tensor  # in the text that has them; padded with the largest number
    longer_by: tf.Tensor  # how much longer each one's label is

    def in_original(self, offsets: tf.Tensor) -> tf.Tensor:
        """Maps `offsets` [batch, ...] from the text with aliases to the text with its original
        labels.
        """
        flat = tf.reshape(offsets, [tf.shape(offsets)[0], tf.reduce_prod(tf.shape(offsets)[1:])])
        passed = tf.searchsorted(self.ends, flat, side="right")
        totals = tf.pad(tf.cumsum(self.longer_by, axis=1), [[0, 0], [1, 0]])
        return offsets + tf.reshape(tf.gather(totals, passed, batch_dims=1), tf.shape(offsets))


class _Mentions(NamedTuple):
    segments: tf.RaggedTensor  # [batch, segments]; they join to the texts
    keys: tf.Tensor  # [all segments]; the same for all spellings of a label, and "" for other text


def labels_of(documents: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    """Returns the label for each alias, [batch, names].

    Speakers take names that neither text has, in speaking order.

    So what is read does not depend on how the labels are spelled. Speakers for whom no name is left
    keep their labels.
    """
    segments, keys = _mentions(documents)
    rows = segments.value_rowids()
    opens_turn = tf.strings.regex_full_match(
        following(segments.values), rf"(?:{speakers.AFTER_LABEL})\C*"
    )
    turns = tf.where((keys != "") & opens_turn & (following(rows + 1) == rows + 1))[:, 0]
    distinct, speaker = tf.unique(tf.gather(tf.as_string(rows) + " " + keys, turns))
    first = tf.math.unsorted_segment_min(turns, speaker, tf.size(distinct))
    by_row = tf.RaggedTensor.from_value_rowids(
        tf.gather(segments.values, first),
        tf.gather(rows, first),
        tf.size(documents),
        validate=False,
    )
    in_order = tf.pad(padded(by_row, by_row.values, ""), [[0, 0], [0, len(NAMES)]], "CONSTANT", "")

    text = tf.where(in_order[:, 0] == "", "", documents + "\n" + others)
    patterns = (rf"\C*\b(?i:{name})\C*" for name in NAMES)  # "Alexander" rules out "Alex" too
    is_free = ~tf.stack(
        [tf.strings.regex_full_match(text, pattern) for pattern in patterns], axis=1
    )
    indices = tf.cumsum(tf.cast(is_free, tf.int32), axis=1, exclusive=True)
    return tf.where(is_free, tf.gather(in_order, indices, batch_dims=1), "")


def named(texts: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, Shifts]:
    """Replaces each mention of one of `labels` in `texts` [batch] with its alias."""
    segments, slots = _slots(texts, labels)
    names = tf.where(slots < 0, segments.values, tf.gather(NAMES, tf.maximum(slots, 0)))
    rows, batch, sizes = segments.value_rowids(), tf.size(texts), characters(names)
    totals = tf.math.unsorted_segment_sum(sizes, rows, batch)
    ends = tf.cumsum(sizes) - tf.gather(tf.cumsum(totals, exclusive=True), rows)
    indices = tf.where(slots >= 0)[:, 0]
    row_indices = tf.RaggedTensor.from_value_rowids(
        indices, tf.gather(rows, indices), batch, validate=False
    )
    longer_by = characters(segments.values) - sizes
    shifts = Shifts(
        padded(row_indices, tf.gather(ends, indices), tf.int32.max),
        padded(row_indices, tf.gather(longer_by, indices), 0),
    )
    joined = tf.strings.unsorted_segment_join(names, rows, batch)
    return tf.where(_has_any(labels), joined, texts), shifts


def as_spelled_in(texts: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Returns `labels`, each as its row of `texts` [batch] spells it, such as `Person1` for
    `#Person1#`.
    """
    segments, slots = _slots(texts, labels)
    indices = tf.where(slots >= 0)[:, 0]
    cells = tf.gather(tf.stack([segments.value_rowids(), slots], axis=1), indices)
    return tf.tensor_scatter_nd_update(labels, cells, tf.gather(segments.values, indices))


def labelled(texts: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Replaces the aliases in `texts` [batch, ...] with `labels`, in whatever casing a style wrote
    them.
    """
    flat = tf.reshape(texts, [-1])
    owners = tf.range(tf.size(flat)) // tf.reduce_prod(tf.shape(texts)[1:])
    has_any = tf.gather(_has_any(labels), owners)
    segments = split_by(_splittable(tf.where(has_any, flat, "")), _ANY_NAME, keep=r"\C+")[0]
    rows, words = segments.value_rowids(), segments.values
    lower, upper = tf.strings.lower(words), tf.strings.upper(words)
    is_name = lower[:, None] == [name.lower() for name in NAMES]  # [segments, names]
    row_labels = tf.gather(labels, tf.gather(owners, rows))
    label = tf.strings.reduce_join(tf.where(is_name, row_labels, ""), axis=1)
    label = tf.where(words == lower, tf.strings.lower(label), label)
    label = tf.where(words == upper, tf.strings.upper(label), label)
    written = tf.where(label == "", words, label)
    joined = tf.strings.unsorted_segment_join(written, rows, tf.size(flat))
    result = tf.reshape(tf.where(has_any, joined, flat), tf.shape(texts))
    return tf.ensure_shape(result, texts.shape)


def _has_any(labels: tf.Tensor) -> tf.Tensor:
    return tf.reduce_any(labels != "", axis=1)


def _splittable(texts: tf.Tensor) -> tf.Tensor:
    """Replaces NULs, at which the splitting op would stop. No character moves."""
    valid = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="replace")
    return tf.strings.regex_replace(valid, r"\x00", " ")


def _key(labels: tf.Tensor) -> tf.Tensor:
    return tf.strings.lower(tf.strings.regex_replace(labels, r"[^A-Za-z0-9]", ""))


def _mentions(texts: tf.Tensor) -> _Mentions:
    texts = _splittable(texts)
    segments = split_by(texts, speakers.ANONYMOUS, keep=r"\C+")[0]
    is_label = tf.strings.regex_full_match(segments.values, speakers.ANONYMOUS)
    # "Ask the speaker a question" names nobody, unless the text has no capitals at all.
    has_capitals = tf.strings.regex_full_match(texts, r"\C*\p{Lu}\C*")
    is_prose = tf.strings.regex_full_match(segments.values, r".* [a-z]")
    is_label &= ~(is_prose & tf.gather(has_capitals, segments.value_rowids()))
    # In "/home/user1/photos" or "user1@example.com", it is part of a longer name.
    rows, matches = segments.value_rowids(), tf.strings.regex_full_match
    is_inside = matches(previous(segments.values), r"\C*(?:[/\\@=]|\w[.:-])") & (
        previous(rows) == rows
    )
    after = tf.where(following(rows) == rows, following(segments.values), "")
    is_inside |= matches(after, r"(?:[/\\@=]|[.-]\w)\C*")
    is_label &= ~is_inside | matches(segments.values, ".*[ #].*") | matches(after, r":\s\C*")
    return _Mentions(segments, _key(tf.where(is_label, segments.values, "")))


def _slots(texts: tf.Tensor, labels: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """Splits `texts` into segments, and returns the index of each segment in `labels`, or -1."""
    segments, keys = _mentions(tf.where(_has_any(labels), texts, ""))
    part_keys = tf.gather(_key(labels), segments.value_rowids())  # [segments, names]
    matches = (keys[:, None] == part_keys) & (part_keys != "")
    # The login "user1" is not the speaker "User 1", and must not be written back as that.
    is_login = tf.strings.regex_full_match(segments.values, r"[a-z]+[_-]?\d+")
    spelled = tf.gather(
        tf.strings.lower(tf.strings.regex_replace(labels, "#", "")), segments.value_rowids()
    )
    matches &= ~is_login[:, None] | (segments.values[:, None] == spelled)
    return segments, tf.reduce_max(tf.where(matches, tf.range(len(NAMES)), -1), axis=1)
