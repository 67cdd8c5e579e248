"""How many summaries have a name or a number that their article lacks."""

import re
from collections.abc import Sequence

from tfsumm.data.rows import Row, with_prompt
from tfsumm.evaluation.metrics import Output
from tfsumm.text.casing import CASINGS, usual_casing

_BATCH = 64


def unsupported_share(rows: Sequence[Row], outputs: Sequence[Output]) -> float | None:
    """None where the summaries' casing does not tell their names from other words."""
    found = [output.unsupported for output in outputs]
    if None in found:
        texts = [output.text for output in outputs]
        if usual_casing(texts) in ("capitals", "title", "lower"):
            return None
        found = list(unsupported_in([row.article for row in rows], texts))
    return sum(map(bool, found)) / len(found)


def number_precision(rows: Sequence[Row], texts: Sequence[str]) -> float | None:
    """The share of all the amounts in `texts` that their documents have. None if they have none."""
    from tfsumm.text import amounts

    counts = map(amounts.counts, texts, map(with_prompt, rows))
    held, claimed = map(sum, zip(*counts, strict=True))
    return held / claimed if claimed else None


def unsupported_in(articles: Sequence[str], texts: Sequence[str]) -> list[list[str]]:
    """For finished summaries. Where their casing gives every word a capital, it finds numbers."""
    import tensorflow as tf

    from tfsumm.text.spelling import unsupported

    habit = usual_casing(texts)
    if habit == "title":
        texts = [re.sub(r"\b\w", lambda start: start[0].lower(), text) for text in texts]
    texts = [text.lower() if habit == "capitals" or text.isupper() else text for text in texts]
    found = []
    for start in range(0, len(texts), _BATCH):
        ours, theirs = (tf.constant(each[start : start + _BATCH]) for each in (texts, articles))
        casing = tf.fill(tf.shape(ours), CASINGS.index("sentence"))
        found += unsupported(ours[:, None], theirs, casing).numpy()[:, 0].tolist()
    return [words.decode().split() for words in found]
