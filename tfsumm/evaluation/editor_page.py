"""Writes the review page of --report, in which an editor reviews summaries."""

import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfsumm.checking.unsupported import unsupported_in
from tfsumm.data.fields import field_text
from tfsumm.data.rows import Row
from tfsumm.evaluation import metrics, pages
from tfsumm.evaluation.metrics import Output
from tfsumm.evaluation.sentence_spans import sentences_of
from tfsumm.evaluation.tables import Section
from tfsumm.options.prompts import input_name
from tfsumm.text.sentences import NEVER_LAST

_SHOWN = ("summary", "support", "risk", "unsupported", "cut", "read_share", "written_by")
_SHOWN_IF_SCORED = ("corpus", "references", "rouge")
_OWN_COLUMNS = ("id", "article", "summary", "supported", "review_key", "revision", "supersedes")
_VERDICTS = {True: "accepted", False: "rejected", None: ""}


class EditorPage:
    """The review page.

    It is passed on to others, so it holds only what it shows, the ids and the prompt's fields.
    """

    def __init__(self, prompt_fields: Sequence[str]) -> None:
        # `train` needs these in the editor's CSV.
        self._fields = {
            input_name(name): name for name in prompt_fields if input_name(name) not in _OWN_COLUMNS
        }
        self._entries: list[dict[str, Any]] = []

    def add(self, row: Row, result: Mapping[str, Any], read: list[tuple[int, int]] | None) -> None:
        """`read` are the article's characters that the summarizer read, if that is known."""
        cells = {input_name(name): (name, value) for name, value in reversed(row.cells)}
        for key in self._fields.keys() & cells.keys():  # a server knows only an input's name
            self._fields[key] = cells[key][0]
        # A file's verdict is on the file's own summary, which may not be this one.
        is_judged = result["summary"] == (row.summary or row.rejected)
        entry = {
            "id": str(row.id),
            "prompt": row.prompt,
            "article": row.article,
            "unread": [_span(row.article, *span) for span in _unread(row.article, read)],
            "sentences": _sentences(row.article, result),
            "is_doubtful": bool(result.get("doubtful")),
            "fields": [field_text(cells.get(key, ("", None))[1]) for key in self._fields],
            "verdict": _VERDICTS[result.get("supported", row.supported if is_judged else None)],
            **{key: result.get(key) for key in _SHOWN + _SHOWN_IF_SCORED},
        }
        # No CSV can hold a NUL, and a space moves no offset.
        entry |= {key: str(entry[key]).replace("\0", " ") for key in ("article", "summary")}
        # A row with no id of its own is numbered, and its number changes with the input's order.
        is_numbered = isinstance(row.id, int) and row.id not in (value for _, value in row.cells)
        identity = [entry[key] for key in ("id", "fields", "article", "summary")[is_numbered:]]
        # A spreadsheet would take some digests for numbers, were it not for the letter.
        entry["key"] = "r" + _digest(identity)
        # A verdict that the input had is downloaded again, in the place of those it came from.
        entry["supersedes"] = sorted(row.supersedes) if is_judged else []
        entry["revision"] = "v" + _digest([entry[k] for k in ("key", "verdict", "supersedes")])
        self._entries.append(entry)

    def add_scored(self, corpus: str, rows: Sequence[Row], outputs: Sequence[Output]) -> None:
        """Adds each summary with its references and its ROUGE-L."""
        texts = [output.text for output in outputs]
        lacking: list[Any] = [output.unsupported for output in outputs]
        if None in lacking:
            lacking = unsupported_in([row.article for row in rows], texts)
        rouge = metrics.rouge_by_row(rows, texts, ["rougeL"])["rougeL"].tolist()
        for row, output, words, score in zip(rows, outputs, lacking, rouge, strict=True):
            result = vars(output) | {"summary": output.text, "unsupported": words}
            result |= {"corpus": corpus, "references": row.references, "rouge": score}
            if checked := output.checked:
                result |= {
                    "support": checked.support,
                    "doubtful": checked.doubtful,
                    "sentences": list(map(vars, checked.sentences)),
                }
            self.add(row, result, None)

    def write(self, path: Path, allowed: int, sections: Sequence[Section] = ()) -> None:
        """`sections` are tables to stand above the summaries."""
        # A row that stands twice in the input is reviewed once.
        distinct = {entry["key"]: entry for entry in self._entries}.values()
        entries = sorted(
            distinct, key=lambda e: (e["support"] or 0, -(e["risk"] or 0), e["rouge"] or 0)
        )
        page = {
            "key": _digest(
                sorted(entry["revision"] for entry in entries)
            ),  # for the browser's storage
            "abbreviations": NEVER_LAST.replace("(?i:", "(?:"),
            "fields": list(self._fields.values()),
            "entries": entries,
        }
        pages.write_page(path, "editor.html", allowed, page=page, sections=sections)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]


def _sentences(article: str, result: Mapping[str, Any]) -> list[dict[str, Any]]:
    sentences = sentences_of(result)
    for sentence in sentences:
        sentence |= _span(result["summary"], sentence["start"], sentence["end"])
        if "source" in sentence:
            sentence["source"] = _span(article, *sentence["source"])
    return sentences


def _unread(article: str, read: list[tuple[int, int]] | None) -> list[tuple[int, int]]:
    edges = [0, *itertools.chain(*read), len(article)] if read is not None else []
    gaps = zip(edges[::2], edges[1::2], strict=True)
    return [(start, end) for start, end in gaps if article[start:end].strip()]


def _span(text: str, start: int, end: int) -> dict[str, int]:
    """Converts a span to JavaScript's offsets, in which an emoji is two characters."""
    first, last = (len(text[:position].encode("utf-16-le")) // 2 for position in (start, end))
    return {"start": first, "end": last}
