"""Parses a summary into sentences, and the headings and lead-ins that each one stands under.

It runs in graph.
"""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.text.encoding import characters, following, previous
from tfsumm.text.headings import is_heading
from tfsumm.text.sentence_splitter import in_parts, split
from tfsumm.text.sentences import CLOSERS, LIST_MARK, OTHER_STOPS

# A tokenizer that has no line break teaches its network a full stop at the end of every line.
ENDS_IN_COLON = r".*[:：][*.]*"
_DEEPEST = 3  # labels above one sentence


class Outline(NamedTuple):
    """The sentences and labels of one text, in order. Each field is [sentences]."""

    text: tf.Tensor  # on one line, without its mark
    mark: tf.Tensor  # its line's bullet or number, or ""
    line: tf.Tensor
    level: tf.Tensor  # 0 in prose, 1 in a list item, and 2 in an indented one
    is_label: tf.Tensor  # it is a heading, or a lead-in such as "Patient denies:"
    # Where it starts and ends in the text, counting no white space.
    first_letter: tf.Tensor
    last_letter: tf.Tensor

    @property
    def opens_line(self) -> tf.Tensor:
        return self.line + 1 != previous(self.line + 1)

    def at(self, indices: tf.Tensor) -> "Outline":
        return Outline(*(tf.gather(part, indices) for part in self))


def letters(texts: tf.Tensor) -> tf.Tensor:
    return characters(tf.strings.regex_replace(texts, r"\s", ""))


def parse(text: tf.Tensor, most_characters: int = tf.int32.max) -> Outline:
    """Splits one text. A sentence of over `most_characters` is cut into parts."""
    matches = tf.strings.regex_full_match
    text = tf.strings.strip(tf.strings.regex_replace(text, r"\x00", " "))
    # A summary's lines are not wrapped to fit a page, unless they go on in lower case.
    spaced = tf.strings.regex_replace(text, r"\n([ \t]*[^\s\p{Ll}])", "\n\n\\1")
    parts = in_parts(split(spaced), most_characters)
    opens = previous(matches(parts, r"\C*\n\s*")) | (tf.range(tf.size(parts)) == 0)
    line, firsts = tf.cumsum(tf.cast(opens, tf.int32)) - 1, tf.where(opens)[:, 0]
    mark = tf.strings.regex_replace(parts, rf"^({LIST_MARK})?\C*", r"\1")
    is_indented = previous(matches(parts, r"\C*\n(?:  |\t)[ \t]*"))
    level = tf.where(mark == "", 0, tf.where(is_indented, 2, 1))
    mark, level = (tf.gather(tf.gather(tensor, firsts), line) for tensor in (mark, level))
    plain = tf.where(opens, tf.strings.regex_replace(parts, rf"^(?:{LIST_MARK}|#+ )", ""), parts)
    plain = tf.strings.strip(tf.strings.regex_replace(plain, r"\s+", " "))
    looks_like_heading = opens & (level == 0) & is_heading(parts, text)
    last = tf.cumsum(letters(parts))
    structure = Outline(plain, mark, line, level, looks_like_heading, last - letters(parts), last)
    structure = structure.at(tf.where(matches(plain, r".*[\p{L}\p{N}].*"))[:, 0])

    has_colon = matches(structure.text, ENDS_IN_COLON)
    has_stop = matches(structure.text, rf".*[.!?{OTHER_STOPS}][{CLOSERS}]*")
    is_above_deeper = following(structure.level) > structure.level
    introduces = is_above_deeper | ((structure.level == 0) & following(has_stop))
    is_label = structure.is_label | has_colon | (structure.opens_line & ~has_stop & introduces)
    is_label &= following(structure.opens_line)
    # An item such as "- Denies:" leads the items after it, even if they are not indented.
    level = tf.where(is_label & ~is_above_deeper, 0, structure.level)
    return structure._replace(level=level, is_label=is_label)


def labels_above(outline: Outline) -> tf.Tensor:
    """Returns the indices of each sentence's labels, outermost first, or -1, as [sentences, depth].

    A label leads the line below it or, if that is an item, the whole list.
    """

    def label_among(indices: tf.Tensor) -> tf.Tensor:
        return tf.where(tf.gather(tf.pad(outline.is_label, [[1, 0]]), indices + 1), indices, -1)

    above_line = last_marked(outline.opens_line) - 1
    top, middle = (
        label_among(tf.gather(tf.pad(positions, [[1, 0]], constant_values=-1), above_line + 1))
        for positions in (last_marked(outline.level == 0), last_marked(outline.level <= 1))
    )
    parents = tf.where((outline.level == 2) & (middle >= 0), middle, top)
    chain = [tf.where(outline.level == 0, label_among(above_line), parents)]
    for _ in range(_DEEPEST - 1):
        chain.append(tf.gather(tf.pad(chain[0], [[1, 0]], constant_values=-1), chain[-1] + 1))
    return tf.stack(chain[::-1], axis=1)


def lead_ins(outline: Outline, labels: tf.Tensor) -> tf.Tensor:
    """Returns the text of each one's `labels`, as in "Plan: Stop taking: ", or "",
    as [sentences].
    """
    texts = tf.strings.regex_replace(outline.text, r"^\*+|[:：*][:*.]*$", "") + ": "
    return tf.strings.reduce_join(tf.gather(tf.concat([[""], texts], 0), labels + 1), axis=1)


def last_marked(marks: tf.Tensor) -> tf.Tensor:
    """Returns, for each index, the nearest one at or before it where `marks` [n] is true, or -1."""
    indices = tf.concat([[-1], tf.cast(tf.where(marks)[:, 0], tf.int32)], 0)
    return tf.gather(indices, tf.cumsum(tf.cast(marks, tf.int32)))
