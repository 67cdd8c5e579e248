"""Summaries that need no model: `leadN`, the first N sentences, and `firstN`, the first N words."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from tfsumm.data.rows import Row
from tfsumm.errors import UserError
from tfsumm.text.sentences import split_sentences


def baseline(name: str) -> Callable[[str], str]:
    match = re.fullmatch(r"(lead|first)([1-9]\d*)", name)
    if not match:
        raise UserError(f"--baseline={name}: use leadN for N sentences or firstN for N words")
    count = int(match[2])
    if match[1] == "lead":
        return lambda article: "\n".join(split_sentences(article, count))
    return lambda article: " ".join(article.split(maxsplit=count)[:count])


def fitting_lead(rows: Sequence[Row]) -> str:
    """The lead baseline with as many sentences as the references usually have, up to three."""
    counts = [max(row.summary.count("\n") + 1, len(split_sentences(row.summary))) for row in rows]
    return f"lead{min(int(np.median(counts)), 3)}"


def fitting_first(rows: Sequence[Row]) -> str:
    """The first-words baseline that is as long as the references."""
    return f"first{max(1, round(np.mean([len(row.summary.split()) for row in rows])))}"
