"""Formats tables that read well in a terminal and are valid Markdown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfsumm.evaluation.metrics import REPORTED, ROUGES

_FORM = {
    "length_ratio": "length",
    "repeated_trigrams": "repeated 3-grams",
    "novel_bigrams": "novel 2-grams",
    "cut_share": "cut off",
    "unsupported_share": "unsupported",
    "number_precision": "right amounts",
    "reference_number_precision": "in references",
    "p_gen": "p_gen",
}


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    plot: str = ""  # a base64 SVG

    def as_markdown(self) -> str:
        return f"## {self.title}\n\n{self.note}\n\n{table(self.header, self.rows)}\n"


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


def evaluation_sections(results: dict[str, Any]) -> list[Section]:
    corpora = results["corpora"]
    form = _FORM | ({"supported_share": "supported"} if "supported_share" in corpora[0] else {})
    header = ["corpus", "style", "rows", "ROUGE-1", "ROUGE-2", "ROUGE-L", "ROUGE-Lsum"]
    header += form.values()
    rows = []
    for corpus in corpora:
        rows.append([corpus[key] for key in ("name", "style", "count", *ROUGES, *form)])
        if lead := corpus.get("lead"):
            name = f"{corpus['name']}, {lead['baseline']}"
            rows.append([name, None, corpus["count"], *(lead[kind] for kind in ROUGES)])
    if len(corpora) > 1:
        for key in ("average", "weighted_average"):
            rows.append([key.replace("_", " "), None, None, *results[key].values()])
    rows = [row + [None] * (len(header) - len(row)) for row in rows]
    note = f"Signature: {corpora[0]['signature']}"
    sections = [Section(f"Scores of {results['system']}", note, header, rows)]
    if "difference" in corpora[0]:
        rows = [
            [c["name"], c["against"]["style"], kind, *_tested(difference)]
            for c in corpora
            for kind, difference in c["difference"].items()
        ]
        header = ["corpus", "its style", "", "less --against", "95% interval", "p"]
        title = f"Against {corpora[0]['against']['name']}"
        sections.append(Section(title, "A paired test over the rows.", header, rows))
    return sections


def _tested(difference: dict[str, Any]) -> list[Any]:
    interval = "{:.2f} to {:.2f}".format(*difference["interval"])
    return [difference["mean"], interval, f"{difference['p_value']:.4f}"]
