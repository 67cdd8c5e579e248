"""A corpus row, and how one is found in a record with named fields."""

import functools
import hashlib
import logging
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tfsumm.config import ReadOptions
from tfsumm.errors import UserError
from tfsumm.text.sentences import ends_sentence

log = logging.getLogger(__name__)

Cells = tuple[tuple[str, Any], ...]
MAX_DOCUMENT_CHARACTERS = 10_000_000
USUAL_NAMES = {
    "article": ("article", "text", "document", "dialogue"),
    "summary": ("summary", "highlights", "abstract", "target"),
    "references": ("references", "summaries"),
    "id": ("id",),
}


@dataclass(frozen=True)
class Row:
    """An article and its summaries, of which training uses the first."""

    id: str | int | None
    article: str
    references: tuple[str, ...] = ()
    # What training reads of an article that is too long, if that is not its start.
    passage: str | None = field(default=None, compare=False, repr=False)
    # Every column of its record, in order, where the reader was asked to keep them.
    cells: Cells = field(default=(), compare=False, repr=False)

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
    keeps_cells: bool = False

    def parts(self) -> tuple[str, ...]:
        """Those that must be found: an id too, if its field was named."""
        return (*self.needs, "id") if self.options.id_field else self.needs


def too_long(place: str) -> UserError:
    return UserError(
        f"{place}: over the limit of {MAX_DOCUMENT_CHARACTERS:,} characters a document"
    )


@functools.cache
def warn_once(message: str) -> None:
    """A corpus is read several times over, and each row may have the same thing to say."""
    log.warning("warning: %s", message)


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
    references: tuple[str, ...]  # each holds one more summary, or a list of them
    id: str | None

    @classmethod
    def find(
        cls, names: Iterable[str], reading: Reading, place: str, may_lack: bool = False
    ) -> "Fields":
        names = list(names)
        article, summary = (_choose(names, part, reading, place) for part in ("article", "summary"))
        references = matching(names, USUAL_NAMES["references"])
        stems = [summary] if summary else wanted_names("summary", reading)
        references += _numbered(names, [*stems, "reference", "ref"])
        if summary in references:
            summary = None
        row_id = next(iter(matching(names, wanted_names("id", reading))), None)
        fields = cls(
            article, summary, tuple(name for name in references if name != article), row_id
        )
        if not may_lack and (
            lacking := [part for part in reading.parts() if part not in fields.parts()]
        ):
            raise UserError(
                f"{place}: no {lacking[0]} among the fields {_listed(names)}; "
                f"name it with --{lacking[0]}_field"
            )
        return fields

    def parts(self) -> set[str]:
        found = {"article": self.article, "summary": self.summary or self.references, "id": self.id}
        return {part for part, name in found.items() if name}

    def names(self) -> list[str]:
        return [name for name in (self.article, self.summary, *self.references, self.id) if name]

    def row(
        self, record: Mapping[Any, Any], place: str, reading: Reading, cells: Cells = ()
    ) -> Row:
        """`cells` are the record's, where a mapping cannot hold them: names may repeat."""
        summaries = []
        if self.summary:
            value = record[self.summary]
            several = isinstance(value, list) and _are_alternatives(
                value, self.summary, reading, place
            )
            summaries = list(value) if several else [value]
        for name in self.references:
            is_list = isinstance(record[name], list) and not name.strip()[-1].isdigit()
            summaries += record[name] if is_list else [record[name]]
        row_id = record[self.id] if self.id else None
        row = make_row(place, row_id, record[self.article] if self.article else "", summaries)
        return replace(row, cells=cells or tuple(record.items())) if reading.keeps_cells else row


def _are_alternatives(items: list[Any], name: str, reading: Reading, place: str) -> bool:
    """Whether a list in the summary's field holds whole summaries, and not one's sentences."""
    if reading.options.summary_list != "auto" or len(items) < 2 or "summary" not in reading.needs:
        return reading.options.summary_list == "alternatives"
    choice = "--summary_list=sentences or --summary_list=alternatives"
    # SciTLDR and its kin keep alternatives under this name, and others keep sentences there.
    if _folded(name) == "target" and all(isinstance(s, str) and ends_sentence(s) for s in items):
        raise UserError(f"{place}: {name!r} is a list; say how to read it with {choice}")
    if _folded(name) != "highlights":
        warn_once(f"lists in {name!r} are read as one summary's sentences; choose with {choice}")
    return False


def _folded(name: str) -> str:
    return " ".join(name.split()).casefold()


def matching(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """The names that are among `wanted`, whatever their letter case or spacing."""
    folded = set(map(_folded, wanted))
    return [name for name in names if _folded(name) in folded]


def _numbered(names: list[str], stems: list[str]) -> list[str]:
    """Names such as summary1 and summary_2, in their numbers' order."""
    pattern = re.compile(rf"(?:{'|'.join(re.escape(_folded(s)) for s in stems)})[ _.-]?(\d{{1,2}})")
    numbers = {name: int(m[1]) for name in names if (m := pattern.fullmatch(_folded(name)))}
    return sorted(numbers, key=numbers.__getitem__)


def wanted_names(part: str, reading: Reading) -> tuple[str, ...]:
    named = getattr(reading.options, f"{part}_field", "")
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


def _text(value: Any, part: str, place: str, levels: int = 3) -> str:
    """`levels` of lists may hold it: sections, paragraphs and sentences."""
    if isinstance(value, list):
        if not levels:
            raise UserError(f"{place}: the {part} is nested too deeply; the limit is 3 lists")
        return _text("\n".join(_text(item, part, place, levels - 1) for item in value), part, place)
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
