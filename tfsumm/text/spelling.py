"""Compares a summary's words with its article's, in graph: how the article spells them, and which
it lacks.
"""

from collections.abc import Callable

import tensorflow as tf

from tfsumm.text.casing import CASINGS
from tfsumm.text.headings import without_headings
from tfsumm.text.number_words import with_digits
from tfsumm.text.sentences import TITLES
from tfsumm.text.word_splitter import SENTENCE_END, split_by

_INITIALS = r"(?:\p{L}\.){2,}"
_WORD = _INITIALS + r"|['’][sS]\b|\p{N}+(?:[.,]\p{N}+)*|[\p{L}\p{M}]+"

_LIST_NUMBER = r"(?m)^ *\d{1,2}[.)] "
_TITLE = rf"\b({TITLES})\."
_PLAIN_RUN = r"""[^\s.,;:!?()\[\]"“”'’%$-]+"""


def _segments(text: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """Returns the words of `text` [batch] and what lies between them, and which open a sentence."""
    segments = split_by(text, _WORD, keep=_WORD)[0]
    flat = segments.values
    first = tf.range(tf.size(flat)) == tf.gather(segments.row_starts(), segments.value_rowids())
    ends = tf.strings.regex_full_match(flat, rf'(?s).*(?:{SENTENCE_END}|[:\n"“]).*')
    ends &= ~tf.strings.regex_full_match(flat, _WORD)
    return segments, first | tf.concat([[False], ends], 0)[:-1]


def _best_match(
    words: tf.Tensor, rows: tf.Tensor, theirs: tf.RaggedTensor, merit: tf.Tensor
) -> tf.Tensor:
    """Returns, for each of `words`, the highest `merit` of its equals in that row of `theirs`, or
    less than 0.
    """
    _, number = tf.unique(tf.concat([theirs.values, words], 0), tf.int64)
    owner = tf.cast(tf.concat([theirs.value_rowids(), rows], 0), tf.int64)
    groups, group = tf.unique(owner * 2**32 + number)
    count = tf.size(theirs.values)
    best = tf.math.unsorted_segment_max(merit, group[:count], tf.size(groups))
    return tf.gather(best, group[count:])


def _lower(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.lower(text, encoding="utf-8")


def respell(
    summaries: tf.Tensor,
    articles: tf.Tensor,
    casing: tf.Tensor,
    usual: Callable[[tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    """Undoes each summary's `casing`, so that its words can be copied. All are [batch].

    A word is spelled as its article spells it, or else as `usual` spells its lower-cased form.
    Sentence case is how articles are written, and is left alone.
    """
    (ours, _), (theirs, opens) = _segments(summaries), _segments(articles)
    count, rows, lower = tf.size(theirs.values), ours.value_rowids(), _lower(ours.values)
    # A capital that opens a sentence says nothing about the word, so other places come first.
    merit = tf.where(opens, count, 2 * count) - 1 - tf.range(count)
    best = _best_match(lower, rows, theirs.with_values(_lower(theirs.values)), merit)
    match_index = tf.where(best < 0, count, count - 1 - best % tf.maximum(count, 1))
    casing = tf.gather(casing, rows)
    own_form = tf.strings.regex_full_match(ours.values, r".+\p{Lu}.*")  # BERT, iPhone
    own_form &= casing != CASINGS.index("capitals")
    own_form |= tf.strings.regex_full_match(ours.values, _INITIALS)
    unseen = tf.where(own_form, ours.values, usual(lower))
    words = tf.where(best < 0, unseen, tf.gather(tf.concat([theirs.values, [""]], 0), match_index))
    # Title Case cannot put back the capitals of US, so it is not spelled as the article's "us".
    words = tf.where(own_form & (casing == CASINGS.index("title")), ours.values, words)
    words = tf.where(casing == CASINGS.index("sentence"), ours.values, words)
    return tf.strings.unsorted_segment_join(words, rows, tf.size(summaries))


def unsupported(summaries: tf.Tensor, articles: tf.Tensor, casing: tf.Tensor) -> tf.Tensor:
    """Returns the names and numbers of `summaries` [batch, hypotheses] that their article lacks.

    The summaries have no casing of their own but, where `casing` [batch] is sentence case, a
    capital at each sentence's start. Any other capital marks a name. Each result is those words
    with a space after each.
    """

    def key(words: tf.Tensor) -> tf.Tensor:  # U.S. is US, 1,000 is 1000, and CNNs is CNN
        words = tf.strings.regex_replace(_lower(words), r"(\p{L})\.|,", r"\1")
        return tf.strings.regex_replace(words, "(..)s$", r"\1")

    claims = without_headings(tf.reshape(summaries, [-1]))
    claims = tf.strings.regex_replace(claims, _TITLE, r"\1 ")  # its full stop ends no sentence
    ours, opens = _segments(tf.strings.regex_replace(claims, _LIST_NUMBER, "\n"))
    rows = ours.value_rowids() // tf.shape(summaries)[1]
    owed = opens & (tf.gather(casing, rows) == CASINGS.index("sentence"))
    checked = tf.strings.regex_full_match(ours.values, r"\p{N}.*|\p{L}.*\p{Lu}.*")
    checked |= tf.strings.regex_full_match(ours.values, r"\p{Lu}.+") & ~owed
    theirs, _ = _segments(with_digits(articles))
    distinct, index = tf.unique(theirs.values)
    theirs = theirs.with_values(tf.gather(key(distinct), index))
    lacking = checked & (_best_match(key(ours.values), rows, theirs, tf.zeros_like(index)) < 0)
    lacking_words = tf.where(lacking, ours.values + " ", "")
    joined = tf.strings.unsorted_segment_join(
        lacking_words, ours.value_rowids(), tf.size(summaries)
    )
    return tf.reshape(joined, tf.shape(summaries))


def as_in_article(
    summaries: tf.Tensor, articles: tf.Tensor, normalized: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Puts back what a tokenizer's normalizer changed, as when it makes 11/2 of 1½, or 104 of 10⁴.

    `summaries` are [batch, hypotheses], and `normalized` gives words as the tokens spell them.
    """
    theirs = split_by(articles, _PLAIN_RUN, keep=_PLAIN_RUN)[0]
    ours = split_by(tf.reshape(summaries, [-1]), _PLAIN_RUN, keep=_PLAIN_RUN)[0]
    distinct, index = tf.unique(theirs.values)
    unusual = tf.where(~tf.strings.regex_full_match(distinct, r"[[:ascii:]]*|[\s\p{Z}\p{P}\p{C}]*"))
    changed = normalized(tf.gather(distinct, unusual[:, 0]))
    spelled = tf.tensor_scatter_nd_update(tf.concat([distinct, [""]], 0), unusual, changed)
    spelled, count = tf.gather(spelled, index), tf.size(index)
    # A word that the article has just as the summary spells it is left alone.
    merit = tf.where(spelled == theirs.values, count, tf.range(count))
    rows = ours.value_rowids() // tf.shape(summaries)[1]
    match_index = _best_match(ours.values, rows, theirs.with_values(spelled), merit)
    is_changed = (match_index >= 0) & (match_index < count)
    raw = tf.gather(tf.concat([theirs.values, [""]], 0), tf.where(is_changed, match_index, count))
    words = tf.where(is_changed, raw, ours.values)
    joined = tf.strings.unsorted_segment_join(words, ours.value_rowids(), tf.size(summaries))
    return tf.reshape(joined, tf.shape(summaries))
