"""A corpus row, and how one is found in a record with named fields."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tfsumm.config import ReadOptions
from tfsumm.errors import UserError

MAX_DOCUMENT_CHARACTERS = 10_000_000
USUAL_NAMES = {
    "article": ("article", "text", "document", "dialogue"),
    "summary": ("summary", "highlights", "abstract", "target"),
}


@dataclass(frozen=True)
class Row:
    """An article and its summaries, of which training uses the first."""

    id: str | int | None
    article: str
    references: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        return self.references[0] if self.references else ""


def article_hash(article: str, salt: int = 0) -> int:
    """A 64-bit hash that ignores spacing and letter case."""
    text = "".join(article.lower().split()).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8, salt=b"%d" % salt).digest())


@dataclass(frozen=True)
class Reading:
    """How records are read, and which fields the reader cannot do without."""

    options: ReadOptions
    needs: tuple[str, ...] = ("article", "summary")


def too_long(place: str) -> UserError:
    return UserError(
        f"{place}: over the limit of {MAX_DOCUMENT_CHARACTERS:,} characters a document"
    )


def make_row(place: str, row_id: Any, article: Any, summaries: Iterable[Any] = ()) -> Row:
    """Checks raw values. `place` names the file and line in any error."""
    references = (_text(summary, "summary", place).strip() for summary in summaries)
    if isinstance(row_id, bytes):
        row_id = _text(row_id, "id", place)
    if row_id is not None and not isinstance(row_id, str | int):
        row_id = str(row_id)
    return Row(
        None if row_id == "" else row_id,
        _text(article, "article", place),
        tuple(dict.fromkeys(filter(None, references))),
    )


@dataclass(frozen=True)
class Fields:
    """The names under which a record holds each part of a row."""

    article: str | None
    summary: str | None
    references: str | None
    id: str | None

    @classmethod
    def find(cls, names: Iterable[str], reading: Reading, place: str) -> "Fields":
        names = list(names)
        article, summary = (_choose(names, part, reading, place) for part in USUAL_NAMES)
        references, row_id = (next(iter(matching(names, [n])), None) for n in ("references", "id"))
        for part, found in (("article", article), ("summary", summary or references)):
            if part in reading.needs and not found:
                raise UserError(
                    f"{place}: no {part} among the fields {_listed(names)}; "
                    f"name it with --{part}_field"
                )
        return cls(article, summary, references, row_id)

    def row(self, record: Mapping[Any, Any], place: str) -> Row:
        summaries = [record[self.summary]] if self.summary else []
        if self.references:
            more = record[self.references]
            summaries += more if isinstance(more, list) else [more]
        row_id = record[self.id] if self.id else None
        return make_row(place, row_id, record[self.article] if self.article else "", summaries)


def matching(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """The names that are among `wanted`, whatever their letter case or surrounding spaces."""
    folded = {name.strip().casefold() for name in wanted}
    return [name for name in names if name.strip().casefold() in folded]


def wanted_names(part: str, reading: Reading) -> tuple[str, ...]:
    named = getattr(reading.options, f"{part}_field")
    return (named,) if named else USUAL_NAMES[part]


def _choose(names: list[str], part: str, reading: Reading, place: str) -> str | None:
    other = reading.options.summary_field if part == "article" else reading.options.article_field
    taken = matching(names, [other]) if other else []
    found = [name for name in matching(names, wanted_names(part, reading)) if name not in taken]
    if len(found) > 1 and part in reading.needs:
        raise UserError(
            f"{place}: the {part} could be any of {_listed(found)} (all fields: {_listed(names)}); "
            f"choose with --{part}_field"
        )
    return found[0] if len(found) == 1 else None


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:30]) or "(none)"


def _text(value: Any, part: str, place: str) -> str:
    if isinstance(value, list):
        return _text("\n".join(_text(item, part, place) for item in value), part, place)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not isinstance(value, str | bytes):
        raise UserError(f"{place}: the {part} must be text, not {type(value).__name__}")
    try:
        text = value.decode() if isinstance(value, bytes) else value
        text.encode()  # JSON can spell half a surrogate pair
    except UnicodeError:
        raise UserError(f"{place}: the {part} is not valid Unicode") from None
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise too_long(place)
    return text.replace("\r\n", "\n")
