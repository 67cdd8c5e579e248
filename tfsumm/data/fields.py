"""Decides which of a record's fields hold the article, the summaries and the id."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tfsumm.data.rows import Cells, Reading, Row, make_row
from tfsumm.errors import UserError
from tfsumm.options import prompts

USUAL_NAMES = {
    "article": ("article", "text", "document", "dialogue", "article_text"),
    "summary": ("summary", "highlights", "abstract", "target", "abstract_text"),
    "references": ("references", "summaries"),
    "id": ("id",),
    "supported": ("supported",),
}
_REVIEW_NAMES = ("review_key", "revision", "supersedes")
# These count only where no field has a usual name.
_TUNING_NAMES = {"article": "prompt", "summary": "completion"}
_CONVERSATION_NAMES = ("conversation", "dialog", "transcript", "turns", "utterances", "utterance")
CHAT_NAMES = ("messages", "conversations")
_SPEAKER_NAMES = ("speaker", "speaker_name", "speaker_id", "speaker_label", "role")
_YES = "true t yes y 1 1.0 accept accepted supported correct ok"
_NO = "false f no n 0 0.0 reject rejected unsupported incorrect wrong"
_VERDICTS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(
    [*_NO.split(), "not supported"], False
)
# The public corpora that use these names keep one summary's sentences in a list.
_LISTS_OF_SENTENCES = ("highlights", "abstract", "abstract_text")


class MissingField(UserError):
    """No record has a field that is needed."""


@dataclass(frozen=True)
class Fields:
    """The names under which a record holds each part of a row."""

    article: str | None
    summary: str | None
    references: tuple[str, ...]  # each holds one more summary, or a list of them
    id: str | None
    supported: str | None
    review_key: str | None
    revision: str | None
    supersedes: str | None

    @classmethod
    def find(
        cls, names: Iterable[str], reading: Reading, location: str, may_lack: bool = False
    ) -> "Fields":
        names = list(names)
        article, summary = (
            _choose(names, part, reading, location) for part in ("article", "summary")
        )
        _refuse_turns(names, article, reading, location)
        references = matching(names, USUAL_NAMES["references"])
        stems = [summary] if summary else wanted_names("summary", reading)
        references += _numbered(names, [*stems, "reference", "ref"])
        if reading.one_summary:
            references = []
        if summary in references:
            summary = None
        row_id = next(iter(matching(names, wanted_names("id", reading))), None)
        verdict = next(iter(matching(names, USUAL_NAMES["supported"])), None)
        others = tuple(name for name in references if name != article)
        # An editor's verdicts are on the column `summary`, and on none that was added later.
        is_reviewed = verdict and "summary" in reading.needs and folded(summary or "") == "summary"
        review = (
            next(iter(matching(names, [n] if is_reviewed else [])), None) for n in _REVIEW_NAMES
        )
        fields = cls(article, summary, others, row_id, verdict, *review)
        lacking = [part for part in reading.parts() if part not in fields.parts()]
        if lacking and not may_lack:
            raise no_such_field(lacking[0], names, location)
        return fields

    def parts(self) -> set[str]:
        columns = {
            "article": self.article,
            "summary": self.summary or self.references,
            "id": self.id,
        }
        return {part for part, name in columns.items() if name}

    def names(self) -> list[str]:
        names = (
            self.article,
            self.summary,
            *self.references,
            self.id,
            self.supported,
            self.review_key,
            self.revision,
            self.supersedes,
        )
        return list(filter(None, names))

    def row(
        self, record: Mapping[Any, Any], location: str, reading: Reading, cells: Cells = ()
    ) -> Row:
        """Builds a row from a record.

        `cells` are its columns as the file has them, where names may repeat.
        """
        summaries = []
        if self.summary:
            value = record[self.summary]
            several = isinstance(value, list) and _are_alternatives(
                value, self.summary, reading, location
            )
            summaries = list(value) if several else [value]
        for name in self.references:
            is_list = isinstance(record[name], list) and not name.strip()[-1].isdigit()
            summaries += record[name] if is_list else [record[name]]
        row_id = record[self.id] if self.id else None
        row = make_row(location, row_id, record[self.article] if self.article else "", summaries)
        if self.supported:
            row = replace(row, supported=_verdict(record[self.supported], location, reading))
        if self.review_key:
            key, revision, supersedes = (
                str(record[name] or "").strip() if name else ""
                for name in (self.review_key, self.revision, self.supersedes)
            )
            earlier = frozenset(supersedes.split())
            row = replace(row, review_key=key, revision=revision, supersedes=earlier)
        return replace(row, cells=cells or tuple(record.items())) if reading.keeps_cells else row


def _refuse_turns(names: list[str], article: str | None, reading: Reading, location: str) -> None:
    options, speakers = reading.options, matching(names, _SPEAKER_NAMES)
    is_told = options.article_field or options.speaker_field or "article" not in reading.needs
    if (
        speakers
        and folded(article or "") in ("text", "utterance")
        and reading.may_be_turns
        and not is_told
    ):
        raise UserError(
            f"{location}: each row may be one turn of a conversation, or a whole document. For "
            f"turns, give --speaker_field={speakers[0]}; for documents, --article_field={article}"
        )


def _verdict(value: Any, location: str, reading: Reading) -> bool | None:
    """Parses a `supported` value. An unknown one is refused, as it may mean a rejection."""
    text = "" if value is None or value != value else folded(str(value))  # NaN is an empty cell
    if text and text not in _VERDICTS and "summary" in reading.needs:
        raise UserError(
            f"{location}: supported is {str(value)[:40]!r}; write true or false, or leave it "
            "empty. If the column is no verdict on the summary, rename it"
        )
    return _VERDICTS.get(text)


def field_text(value: Any) -> str:
    """Returns a field's value as text for a prompt."""
    items = value if isinstance(value, list) else [] if value is None else [value]
    return "\n".join(map(str, items))


def filled_prompt(template: str, cells: Cells, location: str) -> str:
    """Fills in the template. A field's text is inserted as it is, and never read as a template."""
    values, texts = {folded(name): value for name, value in reversed(cells)}, []
    for text, name in prompts.parts(template):
        value = field_text(values.get(folded(name))) if name else ""
        if name and not value.strip():
            raise UserError(
                f"{location}: the prompt needs the field {name!r}, which is missing or empty"
            )
        texts += [text, value]
    return make_row(location, None, "".join(texts)).article


def with_own_prompt(row: Row, template: str) -> Row:
    """Returns `row`, with `template` filled from its cells. An empty article needs no fields."""
    location = "the article" if row.id is None else f"article {row.id}"
    prompt = filled_prompt(template, row.cells, location) if row.article.strip() else ""
    return replace(row, prompt=prompt)


def no_such_field(part: str, names: list[str], location: str) -> UserError:
    advice = f"name it with --{part}_field"
    return MissingField(f"{location}: no {part} among the fields {_listed(names)}; {advice}")


def _are_alternatives(items: list[Any], name: str, reading: Reading, location: str) -> bool:
    """Returns whether a list in the summary's field holds whole summaries, and not
    one's sentences.
    """
    if reading.options.summary_list != "auto" or len(items) < 2 or "summary" not in reading.needs:
        return reading.options.summary_list == "alternatives"
    tagged = all(isinstance(item, str) and item.lower().startswith("<s>") for item in items)
    if tagged or folded(name) in _LISTS_OF_SENTENCES:
        return False
    raise UserError(
        f"{location}: {name!r} is a list; say how to read it with "
        "--summary_list=sentences or --summary_list=alternatives"
    )


def folded(name: str) -> str:
    """Normalizes a field's name, removing the differences that people do not see or do not mean."""
    return " ".join(name.replace("\ufeff", "").split()).casefold()


def matching(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """Returns the names that are among `wanted`, whatever their letter case or spacing."""
    plain = set(map(folded, wanted))
    return [name for name in names if folded(name) in plain]


def _numbered(names: list[str], stems: list[str]) -> list[str]:
    """Names such as summary1 and summary_2, in their numbers' order."""
    pattern = re.compile(rf"(?:{'|'.join(re.escape(folded(s)) for s in stems)})[ _.-]?(\d{{1,2}})")
    numbers = {name: int(m[1]) for name in names if (m := pattern.fullmatch(folded(name)))}
    return sorted(numbers, key=numbers.__getitem__)


def wanted_names(part: str, reading: Reading) -> tuple[str, ...]:
    named = getattr(reading.options, f"{part}_field", "")
    return (named,) if named else USUAL_NAMES[part]


def candidates(names: list[str], part: str, reading: Reading) -> list[str]:
    """Returns the `names` that could hold the `article` or the `summary`."""
    options = reading.options
    wanted = wanted_names(part, reading)
    if not getattr(options, f"{part}_field"):
        if _is_instruction_data(names):
            wanted = ("input",) if part == "article" else ("output",)
        elif not matching(names, wanted) and len(matching(names, _TUNING_NAMES.values())) == 2:
            wanted = (_TUNING_NAMES[part],)
        elif not matching(names, wanted) and part == "article":
            # With no summary beside them, messages may be a pair: see formats/records.py.
            has_summary = matching(names, wanted_names("summary", reading))
            wanted = (*_CONVERSATION_NAMES, *(CHAT_NAMES if has_summary else ()))
    if part == "article" and not options.article_field and options.trained_article_field:
        wanted = tuple(matching(names, [options.trained_article_field])) or wanted
    other = options.summary_field if part == "article" else options.article_field
    taken = matching(names, [other]) if other else []
    return [name for name in matching(names, wanted) if name not in taken]


def _is_instruction_data(names: list[str]) -> bool:
    """Recognizes Alpaca's layout, whose `text` is the prompt and the answer together, and so no
    article.
    """
    plain = set(map(folded, names))
    usual = {*USUAL_NAMES["article"], *USUAL_NAMES["summary"]} - {"text"}
    return "input" in plain and bool(plain & {"output", "instruction"}) and not plain & usual


def _choose(names: list[str], part: str, reading: Reading, location: str) -> str | None:
    matching_names = candidates(names, part, reading)
    if len(matching_names) > 1 and part in reading.needs:
        raise UserError(
            f"{location}: the {part} could be any of {_listed(matching_names)} "
            f"(all fields: {_listed(names)}); choose with --{part}_field"
        )
    return matching_names[0] if len(matching_names) == 1 else None


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:60]) for name in names[:30]) or "(none)"
