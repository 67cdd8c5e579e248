"""Writes a comparison's summary as CSV and as LaTeX, with one number in each cell."""

import itertools
import re
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.data.formats.table_output import write_delimited
from tfsumm.evaluation import metrics

_COLUMNS = {"rouge1": "R-1", "rouge1_sd": "SD", "rouge2": "R-2", "rouge2_sd": "SD"}
_COLUMNS |= {"rougeLsum": "R-L", "rougeLsum_sd": "SD", "rouge1_difference": r"$\Delta$R-1"}
_SPELLED = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum"}
_SPELLED |= {"<": "textless", ">": "textgreater", "|": "textbar"}


def write_csv(path: Path, lines: list[dict[str, Any]]) -> None:
    with files.replacing(path) as file:
        write_delimited(file, list(lines[0]), (list(line.values()) for line in lines), ",")


def write_latex(path: Path, lines: list[dict[str, Any]], against: str, split: str) -> None:
    """Writes a table for each corpus. The tables need the booktabs package."""
    parts = []
    for (corpus, role), group_rows in itertools.groupby(
        lines, lambda line: (line["corpus"], line["role"])
    ):
        rows = [["System", *_COLUMNS.values(), "$p$"], *map(_cells, group_rows)]
        header, *body = (" & ".join(cells) + r" \\" for cells in rows)
        caption = (
            f"ROUGE on the {split} rows of {_escaped(corpus)} ({role}): "
            "the mean and standard deviation over seeds, "
            f"and a paired permutation test of R-1 against {_escaped(against)}. "
            + _escaped(metrics.signature())
        )
        columns = "l" + "r" * (len(_COLUMNS) + 1)
        parts += [r"\begin{table}", r"\centering", rf"\begin{{tabular}}{{{columns}}}"]
        parts += [r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        parts += [rf"\caption{{{caption}}}", r"\end{table}", ""]
    files.write_text(path, "\n".join(parts))


def label(line: dict[str, Any]) -> str:
    return line["system"] + ", reversed" * (line["experiment"] == "reverse")


def _cells(line: dict[str, Any]) -> list[str]:
    numbers = [(line[key], ".2f") for key in _COLUMNS] + [(line["rouge1_p"], ".4f")]
    # The braces keep a name that starts with [ or * from being read as part of the line break.
    cells = ("--" if v is None else f"${v:{form}}$" for v, form in numbers)
    return [f"{{{_escaped(label(line))}}}", *cells]


def _escaped(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return rf"\{_SPELLED[match[0]]}{{}}" if match[0] in _SPELLED else "\\" + match[0]

    return re.sub(r"[\\~^<>|&%$#_{}]", escape, " ".join(text.split()))
