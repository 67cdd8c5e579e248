"""Builds rows from records that may be nested, and whose fields may differ from one to the next."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

from tfsumm.data import fields as field_rules
from tfsumm.data.fields import Fields
from tfsumm.data.rows import Reading, Row
from tfsumm.errors import UserError

_MOST_WITHOUT = 1000  # records that may all lack a field before it counts as misnamed
_SPEAKERS = {"user": "article", "human": "article", "assistant": "summary", "gpt": "summary"}
_DEEPEST_PATH = 8


def rows_of(records: Iterable[tuple[str, Any]], reading: Reading) -> Iterator[Row]:
    """Yields a row for each of `records`, which come with their locations in the file.

    A record that lacks a field has null there, provided that some record has it, and that it has no
    text under a name of its own.
    """
    known: dict[tuple[str, ...], Fields] = {}
    unseen, first, renamings = set(reading.parts()), None, _Renamings(reading)
    for count, (location, record) in enumerate(records, 1):
        if not isinstance(record, dict):
            raise UserError(f"{location}: expected a JSON object, found {type(record).__name__}")
        flat = _chat(record, reading, location) | _named_paths(record, reading) | record
        names = tuple(flat)
        if names not in known:
            known = {names: Fields.find(names, reading, location, may_lack=True)}
            unseen -= known[names].parts()
        renamings.check(flat, known[names], location)
        first = first or (record, location)
        if unseen and count == _MOST_WITHOUT:
            break
        yield known[names].row(flat, location, reading, tuple(record.items()))
    if unseen and first:
        raise field_rules.no_such_field(min(unseen), list(_paths(first[0])), first[1])


class _Renamings:
    """Refuses a file in which some records name the article or the summary otherwise."""

    def __init__(self, reading: Reading) -> None:
        self._needs = reading.needs
        self._beside: dict[str, set[str]] = collections.defaultdict(set)  # by part, where it is
        self._instead: dict[tuple[str, str], str] = {}  # (part, name) -> the first such place

    def check(self, record: dict[str, Any], fields: Fields, location: str) -> None:
        for part in self._needs:
            if part in fields.parts():
                self._beside[part].update(record)
                continue
            for name, value in record.items():
                if isinstance(value, str | list) and value and name not in fields.names():
                    self._instead.setdefault((part, name), location)
        for (part, name), where in self._instead.items():
            if self._beside[part] and name not in self._beside[part]:
                raise UserError(
                    f"{where}: this row has no {part}, and has {name!r}, which the rows with one "
                    f"lack; give every row's {part} the same name"
                )


def is_nested_record(value: dict[str, Any], reading: Reading) -> bool:
    """Returns whether `value` is one chat or one record with the named paths, and no wrapper round
    rows.
    """
    return bool(_named_paths(value, reading) or _chat(value, reading, "the only record"))


def needed_columns(names: list[str], reading: Reading, location: str) -> list[str]:
    """Returns the columns that `rows_of` needs, or all of them if one that it needs is missing."""
    options = reading.options
    paths = (options.article_field, options.summary_field, options.id_field)
    nested = {*field_rules.CHAT_NAMES, "instruction", *(path.partition(".")[0] for path in paths)}
    fields = Fields.find(names, reading, location, may_lack=True)
    if reading.keeps_cells or not fields.parts() >= set(reading.parts()):
        return names
    return [name for name in names if name in fields.names() or name in nested]


def _chat(record: dict[str, Any], reading: Reading, location: str) -> dict[str, Any]:
    """Reads `messages` that have no summary beside them as a pair: a request and its answer."""
    key = next((name for name in field_rules.CHAT_NAMES if name in record), "")
    messages, names, options = record.get(key), list(record), reading.options
    if not isinstance(messages, list) or field_rules.candidates(names, "article", reading):
        return {}
    fields = Fields.find(names, reading, location, may_lack=True)
    if fields.references:
        return {"article": messages}
    pair: dict[str, Any] = {}
    for message in (message for message in messages if isinstance(message, dict)):
        part = _SPEAKERS.get(str(message.get("role", message.get("from"))))
        if part and not options.article_field:
            if part in pair:
                raise UserError(
                    f"{location}: the chat has several turns, so its {part} is unclear; give "
                    f"--article_field={key} for them all, or a path such as {key}.1.content"
                )
            content = message.get("content", message.get("value"))
            pair[part] = _at(content, ["text"]) if isinstance(content, list) else content
    return {} if options.article_field else pair or {"article": messages}


def _named_paths(record: dict[str, Any], reading: Reading) -> dict[str, Any]:
    options = reading.options
    paths = (options.article_field, options.summary_field, options.id_field)
    values = {path: _at(record, path.split(".")) for path in paths if "." in path}
    return {path: value for path, value in values.items() if value is not None}


def _at(value: Any, path: list[str]) -> Any:
    """Returns the value at `path`, or None.

    A step into a list that gives no index takes every item.
    """
    for depth, step in enumerate(path):
        if isinstance(value, dict):
            value = value.get(step)
        elif not isinstance(value, list):
            return None
        elif step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        else:
            items = (_at(item, path[depth:]) for item in value if isinstance(item, dict))
            present = [item for item in items if item is not None]
            return present[0] if len(present) == 1 else present or None
    return value


def _paths(record: dict[str, Any], depth: int = _DEEPEST_PATH) -> Iterator[str]:
    """Yields the names by which a flag could refer to `record`'s fields."""
    for name, value in record.items():
        inner = value[0] if isinstance(value, list) and value else value
        if isinstance(inner, dict) and inner and depth:
            yield from (f"{name}.{path}" for path in _paths(inner, depth - 1))
        else:
            yield name
