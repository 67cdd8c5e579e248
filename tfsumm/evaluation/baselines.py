"""Defines the baselines that need no model: `leadN`, the first N sentences, and `firstN`, the first
N words.
"""

import itertools
import re
from collections.abc import Callable, Sequence

import numpy as np
import regex

from tfsumm.data.rows import Row
from tfsumm.errors import UserError
from tfsumm.evaluation.metrics import UNSPACED
from tfsumm.text.sentence_splitter import split_sentences

# In a script that is written without spaces, each character counts as a word, as it does for ROUGE.
_WORD = regex.compile(rf"(?V1){UNSPACED}[\p{{M}}\p{{P}}]*|[\S--{UNSPACED}]+")


def baseline(name: str) -> Callable[[str], str]:
    match = re.fullmatch(r"(lead|first)([1-9]\d*)", name)
    if not match:
        raise UserError(f"--baseline={name}: use leadN for N sentences or firstN for N words")
    count = int(match[2])
    if match[1] == "lead":
        return lambda article: "\n".join(split_sentences(article, count))
    return lambda article: _first_words(article, count)


def _first_words(article: str, count: int) -> str:
    end = max((word.end() for word in itertools.islice(_WORD.finditer(article), count)), default=0)
    return " ".join(article[:end].split())


def fitting_lead(rows: Sequence[Row]) -> str:
    """Returns the lead baseline with as many sentences as the references usually
    have, up to three.
    """
    counts = [max(row.summary.count("\n") + 1, len(split_sentences(row.summary))) for row in rows]
    return f"lead{min(int(np.median(counts)), 3)}"


def fitting_first(rows: Sequence[Row]) -> str:
    """Returns the first-words baseline that is as long as the references."""
    return f"first{max(1, round(np.mean([len(_WORD.findall(row.summary)) for row in rows])))}"
