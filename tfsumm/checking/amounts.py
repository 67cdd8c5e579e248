"""Checks that a claim's amounts are those that its evidence gives for the same things.

It runs in graph.

A network often passes a real number that belongs to another measure, period or column.
"""

import tensorflow as tf

from tfsumm.text import amounts
from tfsumm.text.amounts import Amounts
from tfsumm.text.encoding import previous
from tfsumm.text.stems import stems_of
from tfsumm.text.word_splitter import split_by

_CLAUSE_END = r"[,;.!?]\s+|\n|\s(?i:and|but|while|whereas|against|versus|compared)\s"
_CELL_END = r" *[|\t] *"
_EMPTY_WORDS = "that|this|with|from|were|have|been|will|would|they|their|there|about|than|said|also"
_FEWEST_TIES = 2  # the words that a claim must share with another amount's clause to be about it


def are_wrong(claim: tf.Tensor, evidence: tf.Tensor) -> tf.Tensor:
    """Returns whether one claim has an amount that its evidence lacks, or ties to something else.

    If either has a number in a form that is not understood, the verdict is left to the checker.
    """
    both = amounts.in_digits(tf.stack([claim, evidence]))
    is_understood = ~tf.reduce_any(tf.strings.regex_full_match(both, amounts.UNREAD))
    claim, evidence = tf.unstack(both)
    our_clauses, their_clauses = _clauses(claim), _clauses(_with_tables_spelled_out(evidence))
    ours, theirs = amounts.find(our_clauses), amounts.find(their_clauses)
    ours = ours.only(ours.is_claimed)
    equal = amounts.are_equal(ours, theirs)  # [ours, theirs]
    is_lacking = ~tf.reduce_any(equal, axis=1)
    is_one_end = _all_of(equal, theirs.in_range) & ~(ours.in_range | ours.is_hedged)
    is_one_end &= ~tf.strings.regex_full_match(ours.before, r"\C*/")  # "7/10" is on a scale to 10

    # A rival is another amount of its kind, which the same clause of the claim does not give.
    is_given = tf.reduce_any((ours.owners[:, None] == ours.owners)[..., None] & equal, axis=1)
    rivals = ~is_given & (ours.kinds[:, None] == theirs.kinds) & (theirs.kinds >= 0)
    rivals &= ours.is_year[:, None] == theirs.is_year
    our_labels, their_labels = _label(ours)[:, None], _label(theirs)
    has_label = (our_labels == their_labels) & (our_labels != "")
    is_mislabelled = tf.reduce_any(has_label & rivals, 1) & _all_of(equal, ~has_label)

    wanted, held, says_more = _contexts(ours, our_clauses, theirs, their_clauses, equal)
    shared = wanted[:, None] * held  # [ours, theirs, words]
    # [ours, theirs, theirs]: the claim's words that one amount's clause has and another's lacks.
    alone = tf.matmul(shared, 1 - held, transpose_b=True)
    fits = rivals & (tf.reduce_sum(shared, axis=2) >= _FEWEST_TIES)
    is_beaten = (alone == 0) & (tf.transpose(alone, [0, 2, 1]) > 0) & fits[:, None]
    is_misplaced = _all_of(equal, tf.reduce_any(is_beaten, axis=2) & says_more)
    return is_understood & tf.reduce_any(is_lacking | is_one_end | is_mislabelled | is_misplaced)


def _all_of(equal: tf.Tensor, holds: tf.Tensor) -> tf.Tensor:
    """Returns, for each of our amounts, whether it has equals and `holds` is true of them all."""
    return tf.reduce_any(equal, axis=1) & tf.reduce_all(~equal | holds, axis=1)


def _label(parsed_amounts: Amounts) -> tf.Tensor:
    """Returns the word that makes each number a label, as "Room" does in "Room 12", or ""."""
    return tf.strings.regex_replace(
        parsed_amounts.before, r"^(?:\C*\b(\p{Lu}\p{Ll}{2,}) ?$|\C*)", r"\1"
    )


def _clauses(text: tf.Tensor) -> tf.Tensor:
    text = tf.strings.regex_replace(text, r"(\pL)\. (\d)", r"\1 \2")  # as in "Sec. 12"
    return split_by(text[None], _CLAUSE_END)[0].values


def _with_tables_spelled_out(text: tf.Tensor) -> tf.Tensor:
    """Puts each cell of a table on a line of its own, with the names of its row and its column."""
    lines = split_by(text[None], r"\n")[0].values
    cells = split_by(lines, _CELL_END)[0]
    is_row = cells.row_lengths() > 1
    opens = ~(is_row & previous(is_row))
    header = tf.gather(tf.where(opens)[:, 0], tf.cumsum(tf.cast(opens, tf.int32)) - 1)
    line, starts = cells.value_rowids(), cells.row_starts()
    first, header = tf.gather(starts, line), tf.gather(header, line)
    # A header may lack the cell above the rows' names, so columns are counted from the right.
    from_right = tf.gather(cells.row_limits(), line) - tf.range(tf.size(line))
    above = tf.maximum(
        tf.gather(cells.row_limits(), header) - from_right, tf.gather(starts, header)
    )
    names = tf.gather(cells.values, first) + " : " + tf.gather(cells.values, above) + " : "
    in_body = ~tf.gather(opens, line) & (first != tf.range(tf.size(line)))
    return tf.strings.reduce_join(tf.where(in_body, names, "") + cells.values, separator="\n")


def _contexts(
    ours: Amounts,
    our_clauses: tf.Tensor,
    theirs: Amounts,
    their_clauses: tf.Tensor,
    equal: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Marks the words that stand near each amount with 1: [ours, words] and [theirs, words].

    The claim's other amounts count as words, since a year says which period is meant. The third
    result, [theirs], is whether its clause has anything that the claim lacks.
    """
    clauses, count = tf.concat([our_clauses, their_clauses], 0), tf.size(our_clauses)
    words = stems_of(amounts.without(clauses), r"\PL+", spaces=False)
    tells = tf.strings.regex_full_match(words.values, ".{4,}")
    tells &= ~tf.strings.regex_full_match(words.values, _EMPTY_WORDS)
    stems, stem = tf.unique(words.values)
    marks = tf.one_hot(stem, tf.size(stems)) * tf.cast(tells, tf.float32)[:, None]
    has = tf.math.unsorted_segment_sum(marks, words.value_rowids(), tf.size(clauses))
    in_claim, in_evidence = has[:count], tf.gather(has[count:], theirs.owners)

    # An amount's context is its own clause, and those clauses that have no amount of their own.
    is_own = ours.owners[:, None] == tf.range(count)
    context = tf.cast(is_own | ~tf.reduce_any(is_own, axis=0), tf.float32)
    beside = tf.cast(ours.owners[:, None] == ours.owners, tf.float32) - tf.eye(tf.size(ours.owners))
    together = tf.cast(theirs.owners[:, None] == theirs.owners, tf.float32)
    equals_beside = tf.matmul(together, tf.cast(equal, tf.float32), transpose_b=True)
    wanted = tf.concat([tf.matmul(context, in_claim), beside], 1)
    held = tf.concat([in_evidence, equals_beside], 1)
    other_words = (in_evidence > 0) & (tf.reduce_sum(in_claim, axis=0) == 0)
    other_amounts = (together > 0) & ~tf.reduce_any(equal, axis=0)
    says_more = tf.reduce_any(tf.concat([other_words, other_amounts], 1), axis=1)
    return tf.minimum(wanted, 1.0), tf.minimum(held, 1.0), says_more
