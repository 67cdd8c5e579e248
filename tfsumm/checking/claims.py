"""What a summary claims: its sentences, without headings or a list's marks. In graph."""

import tensorflow as tf

from tfsumm.text import sentence_splitter, spelling
from tfsumm.text.casing import CASINGS
from tfsumm.text.encoding import characters
from tfsumm.text.headings import without_headings
from tfsumm.text.tokenizer import valid_start

MOST_CHARACTERS = 500  # a longer sentence is checked in parts
_MOST_SUMMARY_BYTES = 1_000_000
_LIST_MARK = r"(?m)^[ \t]*(?:\d{1,2}[.)]|[-*•–●]) +"


def of(summary: tf.Tensor) -> tf.Tensor:
    """[claims], from one summary."""
    text = without_headings(tf.strings.strip(valid_start(summary, _MOST_SUMMARY_BYTES)))
    # A summary's lines are not wrapped to fit a page, unless they go on in lower case.
    text = tf.strings.regex_replace(text, r"\n(\P{Ll})", "\n\n\\1")
    sentences = short_sentences(tf.strings.regex_replace(text, _LIST_MARK, "\n"), MOST_CHARACTERS)
    sentences = tf.strings.strip(tf.strings.regex_replace(sentences, r"\s+", " "))
    says_something = tf.strings.regex_full_match(sentences, r".*[\p{L}\p{N}].*")
    return tf.gather(sentences, tf.where(says_something)[:, 0])


def short_sentences(text: tf.Tensor, most: int) -> tf.Tensor:
    """The sentences of one text. One of over `most` characters is cut into equal parts."""
    sentences = sentence_splitter.split(text)
    sizes = characters(sentences)
    counts = tf.maximum(-(-sizes // most), 1)
    parts = tf.ragged.range(counts)
    width = tf.gather(-(-sizes // counts), parts.value_rowids())
    whole = tf.gather(sentences, parts.value_rowids())
    return tf.strings.substr(whole, parts.values * width, width, unit="UTF8_CHAR")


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
