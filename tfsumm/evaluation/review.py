"""The page of `evaluate --report`: article, reference and summary side by side, riskiest first."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfsumm.data.rows import Row
from tfsumm.evaluation import metrics, pages, tables
from tfsumm.evaluation.metrics import Output
from tfsumm.evaluation.support import unsupported_in

_ARTICLE_CHARACTERS = 6000


class Reviewed(NamedTuple):
    scores: dict[str, Any]
    rows: Sequence[Row]
    outputs: Sequence[Output]


def write(path: Path, corpora: Sequence[Reviewed], allowed: int) -> None:
    header = ["corpus", "style", "rows", "ROUGE-1 / 2 / Lsum", "with an unsupported word"]
    lines = [
        [
            s["name"],
            s["style"] or "",
            s["count"],
            tables.rouge_triple(s),
            "unknown" if s["unsupported_share"] is None else f"{s['unsupported_share']:.1%}",
        ]
        for s, _, _ in corpora
    ]
    note = (
        "Below, the riskiest summaries come first, or where no model gave a risk, the lowest in "
        "ROUGE-L. A marked word is a name or a number that the article lacks."
    )
    pages.write_page(
        path,
        "review.html",
        allowed,
        title="Summaries to check",
        sections=[pages.Section("Scores", note, header, lines)],
        corpora=[(each.scores["name"], _entries(each.rows, each.outputs)) for each in corpora],
    )


def _entries(rows: Sequence[Row], outputs: Sequence[Output]) -> list[dict[str, Any]]:
    texts = [output.text for output in outputs]
    lacking: list[Any] = [output.unsupported for output in outputs]
    if None in lacking:
        lacking = unsupported_in([row.article for row in rows], texts)
    rouge = metrics.rouge_by_row(rows, texts, ["rougeL"])["rougeL"]
    entries = [
        {
            "row": row,
            "output": output,
            "rouge": score,
            "article": row.article[:_ARTICLE_CHARACTERS],
            "left_out": max(len(row.article) - _ARTICLE_CHARACTERS, 0),
            "parts": _split_at(output.text, words),
        }
        for row, output, words, score in zip(rows, outputs, lacking, rouge, strict=True)
    ]
    return sorted(entries, key=lambda each: (-(each["output"].risk or 0), each["rouge"]))


def _split_at(text: str, words: Sequence[str]) -> list[str]:
    """`text` in parts, of which every second is one of `words`, in any casing."""
    edges = {True: r"\d", False: r"[^\W\d_]"}  # 5 is a word of "5th", and not of "15"
    patterns = [
        f"(?<!{edges[word[0].isdigit()]}){re.escape(word)}(?!{edges[word[0].isdigit()]})"
        for word in sorted(words, key=len, reverse=True)
    ]
    return re.split(f"({'|'.join(patterns)})", text, flags=re.IGNORECASE) if words else [text]
