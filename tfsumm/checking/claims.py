"""What a summary claims: its sentences, without mere labels or a list's marks. In graph."""

import tensorflow as tf

from tfsumm.text import sentence_splitter, spelling
from tfsumm.text.casing import CASINGS
from tfsumm.text.encoding import following
from tfsumm.text.headings import is_heading
from tfsumm.text.sentence_splitter import in_parts
from tfsumm.text.sentences import LIST_MARK
from tfsumm.text.tokenizer import split_by, valid_start

MOST_CHARACTERS = 500  # a longer sentence is checked in parts
_MOST_SUMMARY_BYTES = 1_000_000
# A line with no full stop says something if a verb follows its first word. These are the commonest
# signs of one in English. In "Review of systems" and "Next steps for us", an -s marks a plural.
_VERBS = (
    "is|are|was|were|be|has|have|had|will|may|can|must|not|up|down|sold|won|lost|cut|hit|met|paid"
    "|shut|left|rose|fell|grew|(?:rise|fall|grow|drop|win|lose|die|quit|fail|close|open|end)s?"
)
_WITH_A_VERB = rf"(?i).*\w (?:(?:{_VERBS}|\w{{2,}}[^\We]ed)\b|\w+[^\Wsui]s \w).*"
_AFTER_A_PLURAL = r"(?i)s (?:of|and|for|in|on|to|from|by|at|with|or|about)\b"


def of(summary: tf.Tensor) -> tf.Tensor:
    """[claims], from one summary."""
    text = _without_labels(tf.strings.strip(valid_start(summary, _MOST_SUMMARY_BYTES)))
    # A summary's lines are not wrapped to fit a page, unless they go on in lower case.
    text = tf.strings.regex_replace(text, r"\n(\P{Ll})", "\n\n\\1")
    text = tf.strings.regex_replace(text, rf"(?m)^[ \t]*(?:{LIST_MARK}|#+ )", "\n")
    sentences = in_parts(sentence_splitter.split(text), MOST_CHARACTERS)
    sentences = tf.strings.strip(tf.strings.regex_replace(sentences, r"\s+", " "))
    says_something = tf.strings.regex_full_match(sentences, r".*[\p{L}\p{N}].*")
    return tf.gather(sentences, tf.where(says_something)[:, 0])


def _without_labels(text: tf.Tensor) -> tf.Tensor:
    """`text`, with a blank line for each that only names or introduces what is below it."""
    matches = tf.strings.regex_full_match
    lines = split_by(tf.strings.regex_replace(text, r"\x00", " ")[None], r"\n\s*", r"\C+")[0].values
    has_verb = matches(tf.strings.regex_replace(lines, _AFTER_A_PLURAL, ""), _WITH_A_VERB)
    # Every second piece is a gap between lines.
    is_item = matches(lines, rf"(?:{LIST_MARK}).*")
    introduces = following(following(is_item)) & ~is_item & matches(lines, r"[^\d\n]*[^\d\n.!?] *")
    is_label = (introduces | is_heading(lines, text)) & (matches(lines, ".*: *") | ~has_verb)
    is_label &= following(lines) != ""
    return tf.strings.reduce_join(tf.where(is_label, "\n", lines))


def in_plain_case(claims: tf.Tensor, evidence: tf.Tensor) -> tf.Tensor:
    """A claim in capitals or Title Case is spelled as its evidence is. Both are [claims].

    A pre-trained network has read little text in capitals, and splits it into other pieces.
    """
    is_capitals = ~tf.strings.regex_full_match(claims, r".*\p{Ll}.*")
    is_title = ~tf.strings.regex_full_match(claims, r"(?:.* )?\p{Ll}{4}.*")
    is_title &= tf.strings.regex_full_match(claims, r"(?:.* \p{Lu}\p{Ll}){3}.*")
    capitals, title, sentence = map(CASINGS.index, ("capitals", "title", "sentence"))
    casing = tf.where(is_capitals, capitals, tf.where(is_title, title, sentence))
    return spelling.respell(claims, evidence, casing, usual=tf.identity)
