"""Finds the names and numbers in summaries that their articles lack."""

import re
from collections.abc import Sequence

from tfsumm.text.casing import CASINGS, usual_casing

_BATCH = 64


def unsupported_in(articles: Sequence[str], texts: Sequence[str]) -> list[list[str]]:
    """Lists each summary's unsupported words.

    If a summary's casing capitalizes every word, only numbers are found.
    """
    import tensorflow as tf

    from tfsumm.text.spelling import unsupported

    habit = usual_casing(texts)
    if habit == "title":
        texts = [re.sub(r"\b\w", lambda start: start[0].lower(), text) for text in texts]
    texts = [text.lower() if habit == "capitals" or text.isupper() else text for text in texts]
    unsupported_words = []
    for start in range(0, len(texts), _BATCH):
        ours, theirs = (
            tf.constant(strings[start : start + _BATCH]) for strings in (texts, articles)
        )
        casing = tf.fill(tf.shape(ours), CASINGS.index("sentence"))
        unsupported_words += unsupported(ours[:, None], theirs, casing).numpy()[:, 0].tolist()
    return [words.decode().split() for words in unsupported_words]
