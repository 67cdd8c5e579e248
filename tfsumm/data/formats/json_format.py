"""Reads JSON: one record a line, an array of records, or an object that holds them."""

import contextlib
import decimal
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ijson

from tfsumm.data import fields as field_rules
from tfsumm.data import rows
from tfsumm.data.fields import Fields
from tfsumm.data.formats import text_lines
from tfsumm.data.formats.records import is_nested_record, rows_of
from tfsumm.data.formats.text_lines import MAX_LINE
from tfsumm.data.rows import Reading, Row
from tfsumm.errors import UserError

MAX_DEPTH = 64
_FLOAT_DIGITS = 17
Records = Iterator[tuple[str, Any]]  # each with its place in the file


def read_json(path: Path, reading: Reading) -> Iterator[Row]:
    return rows_of(_records(path, reading), reading)


def _number(text: str | decimal.Decimal) -> float | decimal.Decimal:
    """Parses a number as a float, or as a decimal if a float would lose digits."""
    exact = decimal.Decimal(text)
    return exact if len(exact.as_tuple().digits) > _FLOAT_DIGITS else float(text)


_DECODER = json.JSONDecoder(parse_float=_number)


def _records(path: Path, reading: Reading) -> Records:
    encoding = reading.options.encoding
    start = next((p.strip()[0] for p in text_lines.chunks(path, encoding) if p.strip()), "")
    if start == "[":
        return _in_array(path, encoding)
    top = list(itertools.islice(_filled_lines(path, encoding), 2))
    if len(top) == 1:
        location, line = top[0]
        return _in_object(_parsed(line, location), location, reading, _is_line_format(path))
    if (
        not top
        or _is_whole_value(top[0][1])
        or (_is_line_format(path) and top[0][1].strip() != "{")
    ):
        return (
            (location, _parsed(line, location)) for location, line in _filled_lines(path, encoding)
        )
    if (text := text_lines.whole(path, encoding, MAX_LINE)) is None:
        raise UserError(
            f"{path}: one JSON object may have {MAX_LINE:,} characters; save it as JSON Lines"
        )
    return _in_object(_parsed(text, str(path), whole_file=True), str(path), reading, False)


def _is_line_format(path: Path) -> bool:
    return bool({".jsonl", ".ndjson"} & set(map(str.lower, path.suffixes)))


def _filled_lines(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    numbered = enumerate(text_lines.lines(path, encoding), 1)
    return ((f"{path}:{number}", line) for number, line in numbered if line.strip())


def _is_whole_value(line: str) -> bool:
    try:
        _parsed(line, "")
    except UserError:
        return False
    return True


def _parsed(text: str, location: str, whole_file: bool = False) -> Any:
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise _too_deep(location) from None
    except ValueError as error:
        cause = getattr(error, "msg", error)
        if whole_file:
            location = f"{location}:{getattr(error, 'lineno', 1)}"
        kind = "JSON, nor one JSON object a line" if whole_file else "one JSON object a line"
        raise UserError(f"{location}: not {kind} ({cause})") from None


def _too_deep(location: str) -> UserError:
    return UserError(f"{location}: nested too deeply; the limit is {MAX_DEPTH} levels")


def _in_object(value: Any, location: str, reading: Reading, is_line: bool) -> Records:
    """Returns the records of a file that is one value: columns, records by id, a wrapped list, or
    one.
    """
    records: list[Any] = [value]
    if isinstance(value, dict) and value and not is_nested_record(value, reading):
        fields = Fields.find(value, reading, location, may_lack=True)
        field_values = [value[name] for name in (fields.article, fields.summary) if name]
        lists = [v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        if field_values and all(
            isinstance(column, dict) for column in field_values
        ):  # as pandas writes them
            columns = {name: c for name, c in value.items() if isinstance(c, dict)}
            records = [{name: c.get(key) for name, c in columns.items()} for key in field_values[0]]
        elif (
            field_values
            and not is_line
            and _are_columns(field_values)
            and not isinstance(value.get(fields.id), str | int)
        ):
            columns = {n: c for n, c in value.items() if _are_columns([c, field_values[0]])}
            by_row = zip(*columns.values(), strict=True)
            records = [dict(zip(columns, row, strict=True)) for row in by_row]
        elif not field_values and len(lists) == 1:
            records = lists[0]
        elif not field_values and lists:
            raise UserError(
                f"{location}: holds {len(lists)} lists of rows; save each in its own file"
            )
        elif not field_values and all(isinstance(record, dict) for record in value.values()):
            ids = field_rules.wanted_names("id", reading)
            keyed = value.items()
            records = [r if field_rules.matching(r, ids) else {**r, "id": k} for k, r in keyed]
    if len(records) == 1:
        return iter([(location, records[0])])
    return ((f"{location}, record {number}", record) for number, record in enumerate(records, 1))


def _are_columns(values: list[Any]) -> bool:
    return all(isinstance(element, list) and len(element) == len(values[0]) for element in values)


def _in_array(path: Path, encoding: str) -> Records:
    """Streams it. ijson's own `items` takes memory that grows with the square of the depth."""
    events, builder = ijson.sendable_list(), ijson.ObjectBuilder()
    parser = ijson.basic_parse_coro(events)
    line, pending, depth = 1, 0, 0
    try:
        for chunk in text_lines.chunks(path, encoding):
            parser.send(chunk.encode())
            pending += len(chunk)
            for event, value in events:
                depth -= event.startswith("end_")
                if depth:
                    is_decimal = isinstance(value, decimal.Decimal)
                    builder.event(event, _number(value) if is_decimal else value)
                if event.startswith("start_"):
                    depth += 1
                elif depth == 1:
                    yield f"{path}:{line}", builder.value
                    builder, pending = ijson.ObjectBuilder(), 0
                if depth > MAX_DEPTH:
                    raise _too_deep(f"{path}:{line}")
            if pending > MAX_LINE:
                raise rows.too_long(f"{path}:{line}")
            events.clear()
            line += chunk.endswith("\n")
        parser.close()
    except (ijson.JSONError, UnicodeError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{path}:{line}: not a JSON array ({cause})") from None
    finally:
        with contextlib.suppress(ijson.JSONError):  # the reader may stop half way
            parser.close()
