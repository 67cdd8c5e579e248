"""Splits texts into words and stems for comparing them.

A stem is simply a word's first letters. It runs in graph.
"""

import tensorflow as tf

from tfsumm.text.word_splitter import UNSPACED, split_by

NOT_A_WORD = r"[^\p{L}\p{M}\p{N}]+"
_STEM_CHARACTERS = 5


def words_of(texts: tf.Tensor, between: str = NOT_A_WORD, spaces: bool = True) -> tf.RaggedTensor:
    """Splits `texts` [batch] at the pattern `between`, in lower case: [batch, (words)].

    With `spaces`, each character of a script that has no spaces, such as Chinese, is a word.
    """
    texts = tf.strings.lower(texts, "utf-8")
    texts = tf.strings.regex_replace(texts, f"[{UNSPACED}]", r" \0 ") if spaces else texts
    return split_by(texts, between)[0]


def stems_of(texts: tf.Tensor, between: str = NOT_A_WORD, spaces: bool = True) -> tf.RaggedTensor:
    """Returns the stems of `words_of`, so that "approved" matches "approval"."""
    words = words_of(texts, between, spaces)
    return words.with_values(tf.strings.substr(words.values, 0, _STEM_CHARACTERS, unit="UTF8_CHAR"))
