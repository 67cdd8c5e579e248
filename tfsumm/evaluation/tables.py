"""Tables that read well in a terminal and are valid Markdown."""

import re
from collections.abc import Sequence
from typing import Any

from tfsumm.evaluation.metrics import REPORTED, ROUGES

_FORM = {
    "length_ratio": "length",
    "repeated_trigrams": "repeated 3-grams",
    "novel_bigrams": "novel 2-grams",
    "cut_share": "cut off",
    "unsupported_share": "unsupported",
    "p_gen": "p_gen",
}


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    cells = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(3, *(len(row[i]) for row in cells)) for i in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    lines = (" | ".join(map(str.ljust, row, widths)) for row in cells)
    return "\n".join(f"| {line} |" for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2f}"
    # A corpus's name is the user's text.
    return "" if value is None else re.sub(r"([|<\[`*\\])", r"\\\1", " ".join(str(value).split()))


def rouge_triple(scores: dict[str, Any]) -> str:
    return " / ".join(f"{scores[kind]:.1f}" for kind in REPORTED)


def evaluation_table(results: dict[str, Any]) -> str:
    form = _FORM | (
        {"supported_share": "supported"} if "supported_share" in results["corpora"][0] else {}
    )
    header = [
        "corpus",
        "style",
        "rows",
        "ROUGE-1",
        "ROUGE-2",
        "ROUGE-L",
        "ROUGE-Lsum",
        *form.values(),
    ]
    rows = []
    for corpus in results["corpora"]:
        rows.append([corpus[key] for key in ("name", "style", "count", *ROUGES, *form)])
        if lead := corpus.get("lead"):
            name = f"{corpus['name']}, {lead['baseline']}"
            rows.append([name, None, corpus["count"], *(lead[kind] for kind in ROUGES)])
    if len(results["corpora"]) > 1:
        for key in ("average", "weighted_average"):
            rows.append([key.replace("_", " "), None, None, *results[key].values()])
    parts = [table(header, [row + [None] * (len(header) - len(row)) for row in rows])]
    if "difference" in results["corpora"][0]:
        lines = [
            [
                c["name"],
                kind,
                d["mean"],
                "{:.2f} to {:.2f}".format(*d["interval"]),
                f"{d['p_value']:.4f}",
            ]
            for c in results["corpora"]
            for kind, d in c["difference"].items()
        ]
        parts.append(table(["corpus", "", "less --against", "95% interval", "p"], lines))
    return "\n\n".join([*parts, f"Signature: {results['corpora'][0]['signature']}"])
