"""The page that --report writes, in which an editor reviews summaries."""

import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.checking.checker import THRESHOLD
from tfsumm.data.fields import field_text
from tfsumm.data.rows import Row
from tfsumm.evaluation import metrics, pages
from tfsumm.evaluation.metrics import Output
from tfsumm.evaluation.tables import Section
from tfsumm.evaluation.unsupported_words import unsupported_in
from tfsumm.options.prompts import input_name

_SHOWN = ("summary", "support", "risk", "unsupported", "cut", "read_share")
_SHOWN_IF_SCORED = ("corpus", "references", "rouge")


class EditorPage:
    """The page is passed on, so it holds only what it shows, the ids, and the prompt's fields."""

    def __init__(self, prompt_fields: Sequence[str]) -> None:
        self._fields = set(map(input_name, prompt_fields))
        self._entries: list[dict[str, Any]] = []

    def add(self, row: Row, result: Mapping[str, Any], read: list[tuple[int, int]] | None) -> None:
        """`read` are the article's characters that the summarizer read, if that is known."""
        # A server gives the doubtful sentences without their evidence.
        both = (result.get(key) or () for key in ("doubtful", "evidence"))
        self._entries.append(
            {
                "id": str(row.id),
                "prompt": row.prompt,
                "parts": _read_and_unread(row.article, read),
                "doubts": list(itertools.zip_longest(*both, fillvalue="")),
                # `train` needs these in the editor's CSV.
                "fields": {
                    name: field_text(value)
                    for name, value in reversed(row.cells)
                    if input_name(name) in self._fields
                },
                **{key: result.get(key) for key in _SHOWN + _SHOWN_IF_SCORED},
            }
        )

    def add_scored(self, corpus: str, rows: Sequence[Row], outputs: Sequence[Output]) -> None:
        """Each summary with its references and its ROUGE-L."""
        texts = [output.text for output in outputs]
        lacking: list[Any] = [output.unsupported for output in outputs]
        if None in lacking:
            lacking = unsupported_in([row.article for row in rows], texts)
        rouge = metrics.rouge_by_row(rows, texts, ["rougeL"])["rougeL"].tolist()
        for row, output, words, score in zip(rows, outputs, lacking, rouge, strict=True):
            result = vars(output) | {"summary": output.text, "unsupported": words}
            result |= {"corpus": corpus, "references": row.references, "rouge": score}
            for key in ("support", "doubtful", "evidence") if output.checked else ():
                result[key] = getattr(output.checked, key)
            self.add(row, result, None)

    def write(self, path: Path, allowed: int, sections: Sequence[Section] = ()) -> None:
        """`sections` are tables to stand above the summaries."""
        entries = sorted(
            self._entries, key=lambda e: (e["support"] or 0, -(e["risk"] or 0), e["rouge"] or 0)
        )
        for each in entries:  # the browser keeps an editor's work on a summary under this key
            article = "".join(each["parts"])
            texts = json.dumps([each["id"], each["prompt"], article, each["summary"]])
            each["key"] = hashlib.sha256(files.encoded(texts)).hexdigest()[:20]
        values = {"entries": entries, "sections": sections, "threshold": THRESHOLD}
        pages.write_page(path, "editor.html", allowed, **values)


def _read_and_unread(article: str, read: list[tuple[int, int]] | None) -> list[str]:
    """The article in parts, of which every second was not read."""
    parts, done = [""], 0
    for start, end in [(0, len(article))] if read is None else read:
        if article[done:start].strip():
            parts += [article[done:start], article[start:end]]
        else:
            parts[-1] += article[done:end]
        done = end
    return [*parts, article[done:]]
