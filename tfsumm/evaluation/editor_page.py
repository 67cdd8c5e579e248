"""The page of `summarize --report` and `check --report`, in which an editor reviews summaries."""

import hashlib
import itertools
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.checking.checker import THRESHOLD
from tfsumm.data.fields import USUAL_NAMES, folded
from tfsumm.data.rows import Row
from tfsumm.evaluation import pages

# In the editor's CSV, a column of such a name would be taken for the article or for a reference.
_NAMES = "|".join([*(name for own in USUAL_NAMES.values() for name in own), "reference", "ref"])
_TAKEN = re.compile(rf"({_NAMES}|model_summary|model_score|support|doubtful|evidence)[ _.-]?\d*")


class EditorPage:
    def __init__(self) -> None:
        self._entries: list[dict[str, Any]] = []

    def add(self, row: Row, result: Mapping[str, Any], read: list[tuple[int, int]] | None) -> None:
        """`read` are the article's characters that the summarizer read, if that is known."""
        # A server gives the doubtful sentences without their evidence.
        both = (result.get(key) or () for key in ("doubtful", "evidence"))
        doubts = list(itertools.zip_longest(*both, fillvalue=""))
        own = (row.article, row.rejected, *row.references)
        self._entries.append(
            {
                "id": str(row.id),
                "prompt": row.prompt,
                "parts": _read_and_unread(row.article, read),
                "doubts": doubts,
                # A prompt's fields must be in the CSV that `train` is given.
                "fields": {
                    name: str(value)
                    for name, value in row.cells
                    if name and not _TAKEN.fullmatch(folded(name))
                    if value is not None and not isinstance(value, list | dict) and value not in own
                },
                **{
                    key: result.get(key)
                    for key in ("summary", "support", "risk", "unsupported", "cut")
                },
            }
        )

    def write(self, path: Path, allowed: int) -> None:
        entries = sorted(
            self._entries, key=lambda each: (each["support"] or 0, -(each["risk"] or 0))
        )
        for each in entries:  # the browser keeps an editor's work on a summary under this key
            texts = json.dumps(
                [each["id"], each["prompt"], "".join(each["parts"]), each["summary"]]
            )
            each["key"] = hashlib.sha256(files.encoded(texts)).hexdigest()[:20]
        pages.write_page(path, "editor.html", allowed, entries=entries, threshold=THRESHOLD)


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
