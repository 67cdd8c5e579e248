"""Defines a corpus row, and validates its raw values."""

import functools
import hashlib
import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tfsumm.data import conversations
from tfsumm.errors import UserError
from tfsumm.options.reading import ReadOptions

log = logging.getLogger(__name__)

T = TypeVar("T")
Cells = tuple[tuple[str, Any], ...]
MAX_DOCUMENT_CHARACTERS = 10_000_000
# What a spreadsheet leaves in a cell whose formula has failed. It stays when the sheet is saved
# in another format.
_SHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NULL!", "#NUM!", "#SPILL!"}


@dataclass(frozen=True)
class ShownCell:
    """A cell that its file shows otherwise than its value prints, as 0.15 is shown as 15%."""

    value: Any
    text: str
    number_format: str = ""  # Excel's code for it
    link: str = ""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Row:
    """An article and its summaries, of which training uses the first."""

    id: str | int | None
    article: str
    references: tuple[str, ...] = ()
    # What training reads of an article that is too long, if that is not its start.
    excerpt: str | None = field(default=None, compare=False, repr=False)
    # A style's prompt with its fields in it, if the row was read for a style that has one.
    prompt: str | None = None
    supported: bool | None = None  # a person's verdict on its summary, if it has one
    rejected: str = ""  # a summary that is not `supported`. It is no reference, and is not learned
    review_key: str = ""  # the same in every file that has an editor's verdict on this row
    revision: str = ""  # of that verdict, if the file names one
    supersedes: frozenset[str] = frozenset()  # the revisions that it takes the place of
    is_rewritten: bool = field(default=False, compare=False, repr=False)  # see conversations.py
    # Every column of its record, in order, where the reader was asked to keep them.
    cells: Cells = field(default=(), compare=False, repr=False)

    @property
    def summary(self) -> str:
        return self.references[0] if self.references else ""


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk


def with_prompt(row: Row) -> str:
    """Returns the prompt and the article, which is all that a summary of `row` may draw on."""
    return f"{row.prompt}\n{row.article}" if row.prompt else row.article


def article_hash(article: str, salt: int = 0) -> int:
    """Returns a 64-bit hash that ignores spacing and letter case."""
    text = "".join(article.lower().split()).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8, salt=b"%d" % salt).digest())


def example_hash(row: Row) -> int:
    """Hashes the article with its prompt.

    One article with two prompts is two examples, in the same split.
    """
    return article_hash((row.prompt or "") + row.article)


@dataclass(frozen=True)
class Reading:
    """How records are read, and which fields the reader cannot do without."""

    options: ReadOptions
    needs: tuple[str, ...] = ("article", "summary")
    keeps_cells: bool = False
    one_summary: bool = False  # an empty one stays empty, whatever references stand beside it
    may_be_turns: bool = True  # whether a record that has a speaker may be part of a conversation

    def parts(self) -> tuple[str, ...]:
        """Returns the parts that a record must have. The id is one if its field was named."""
        return (*self.needs, "id") if self.options.id_field else self.needs


def too_long(location: str) -> UserError:
    limit = f"{MAX_DOCUMENT_CHARACTERS:,} characters a document"
    return UserError(f"{location}: over the limit of {limit}")


@functools.cache
def warn_once(message: str) -> None:
    """Logs a warning once, although a corpus is read many times and many rows may cause it."""
    log.warning("warning: %s", message)


def make_row(location: str, row_id: Any, article: Any, summaries: Iterable[Any] = ()) -> Row:
    """Checks raw values. `location` names the file and line in any error."""
    references = (_text(summary, "summary", location).strip() for summary in summaries)
    if isinstance(row_id, bytes):
        row_id = _text(row_id, "id", location)
    if row_id is not None and not isinstance(row_id, str | int):
        row_id = str(row_id)
    distinct = tuple(dict.fromkeys(filter(None, references)))
    if isinstance(article, list) and article and all(isinstance(t, Mapping) for t in article):
        stored, text = "", _text(conversations.from_turns(article, location), "article", location)
    else:
        text = conversations.from_text(stored := _text(article, "article", location), location)
    return Row(None if row_id == "" else row_id, text, distinct, is_rewritten=text != stored)


def _text(value: Any, part: str, location: str, levels: int = 3) -> str:
    """Returns a value as text.

    It may be nested in `levels` of lists: sections, paragraphs and sentences.
    """
    if isinstance(value, list):
        if not levels:
            raise UserError(f"{location}: the {part} is nested too deeply; the limit is 3 lists")
        return _text(
            "\n".join(_text(item, part, location, levels - 1) for item in value), part, location
        )
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not isinstance(value, str | bytes):
        raise UserError(f"{location}: the {part} must be text, not {type(value).__name__}")
    try:
        text = value.decode() if isinstance(value, bytes) else value
        text.encode()  # JSON can spell half a surrogate pair
    except UnicodeError:
        raise UserError(f"{location}: the {part} is not valid Unicode") from None
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise too_long(location)
    return "" if text in _SHEET_ERRORS else text.replace("\r\n", "\n")
