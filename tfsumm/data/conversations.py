"""Turns a conversation, however it is stored, into lines of `Name: text`."""

import ast
import collections
import json
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from tfsumm.errors import UserError

# In each list, the first key that a turn has is used.
_SPEAKER_KEYS = (
    *("speaker_name", "speaker", "speaker_label", "speaker_id", "name", "author", "sender"),
    *("sender_name", "from", "username", "user", "participant", "role"),
)
_TEXT_KEYS = ("text", "content", "utterance", "message", "value", "body", "transcript", "sentence")
_TIME_KEYS = ("ts", "timestamp_ms", "timestamp")
_ROLES = {"user": "User", "human": "User", "assistant": "Assistant", "gpt": "Assistant"}
_PRINTED_LIST = re.compile(r"""\s*\[\s*\{\s*["']""")
_PRINTED_TEXT_KEY = re.compile(rf"""(?i)["'](?:{"|".join(_TEXT_KEYS)})["']\s*:""")

_DATE = r"\d{1,4}[./-]\d\d?[./-]\d{1,4}\.?"
_HALF_OF_DAY = r"(?:\s?[AaPp]\.?\s?[Mm]\.?)"
# WhatsApp writes "3/11/25, 9:00 AM - " on Android, and "[11.03.25, 09:00:12] " on an iPhone.
_DATED = re.compile(
    rf"\u200e?(?:{_DATE},? \d\d?[:.]\d\d{_HALF_OF_DAY}? [-–] "
    rf"|\[(?:{_DATE},? \d\d?[:.]\d\d(?:[:.]\d\d)?{_HALF_OF_DAY}?"
    rf"|\d\d?:\d\d{_HALF_OF_DAY}?, {_DATE})\] )\u200e?"
)
_LOG_LEVELS = {"TRACE", "DEBUG", "INFO", "NOTICE", "WARN", "WARNING", "ERROR", "CRITICAL", "FATAL"}
_TIMING = re.compile(r"\s*[\d:.,]{3,16} --> [\d:.,]{3,16}\s*")
_CLOCK = re.compile(rf"(\s*)\[?(?:(?:Today|Yesterday) at )?\d\d?:\d\d({_HALF_OF_DAY})?\]?\s*")
_NAME = re.compile(r"[^\W\d_][\w'’.-]{0,24}(?:,? [\w'’.()-]{1,25}){0,3}(?<![.])")


def from_turns(turns: list[Mapping[str, Any]], location: str) -> str:
    """Joins objects such as {"speaker": "Ann", "text": "Hi"}. `location` is for an error."""
    records = [{str(key).lower(): value for key, value in turn.items()} for turn in turns]
    has_text = any(key in values for values in records for key in _TEXT_KEYS)
    spoken = []
    for values in reversed(records) if _is_newest_first(records) else records:
        text_keys = [key for key in _TEXT_KEYS if key in values]
        others = (value for key, value in values.items() if key not in _SPEAKER_KEYS)
        # A turn may be only a picture. One with a string under another key may hold speech.
        if not text_keys and (not has_text or any(isinstance(value, str) for value in others)):
            raise UserError(
                f"{location}: the article is a list of objects, and one has no `text` among its "
                f"keys ({', '.join(values)[:200]}); name the text with --article_field=FIELD.KEY"
            )
        if text_keys and values.get("role", values.get("from")) not in ("system", "developer"):
            names = (values[key] for key in _SPEAKER_KEYS if values.get(key) not in (None, ""))
            spoken.append((_speaker(next(names, "")), _said(values[text_keys[0]])))
    return as_lines(spoken)


def _is_newest_first(turns: list[dict[str, Any]]) -> bool:
    """Returns whether the turns' timestamps only fall, as in Slack's API and Messenger's export."""
    try:
        times = [float(next(turn[key] for key in _TIME_KEYS if key in turn)) for turn in turns]
    except (StopIteration, TypeError, ValueError):
        return False
    return times == sorted(times, reverse=True) != sorted(times)


def as_lines(turns: Iterable[tuple[str, str]]) -> str:
    """Writes each (speaker, text) on one line. A turn with no text is left out."""
    lines = (
        f"{name}: " * bool(name) + " ".join(text.split()) for name, text in turns if text.strip()
    )
    return "\n".join(lines)


def _speaker(value: Any) -> str:
    if isinstance(value, Mapping):
        return _speaker(next((value[key] for key in (*_SPEAKER_KEYS, "id") if key in value), ""))
    name = " ".join(str(value).split()).removesuffix(":")
    return f"Speaker {name}" if name.isdecimal() else _ROLES.get(name, name)


def _said(value: Any) -> str:
    """Returns a message's text. It may be stored as a list of parts, such as pictures."""
    if isinstance(value, list):
        return " ".join(map(_said, value))
    if isinstance(value, Mapping):
        return _said(value.get("text", value.get("parts")))
    return "" if value is None else str(value)


def from_text(text: str, location: str) -> str:
    """Rewrites a printed list of turns, or a chat that was pasted. Other text stays as it is."""
    if _PRINTED_LIST.match(text) and _PRINTED_TEXT_KEY.search(text, 0, 2000):
        return from_turns(_parsed(text, location), location)
    first = text[:200].lstrip("\ufeff\n").partition("\n")[0]
    if _DATED.match(first):
        return _without_dates(text)
    if _TIMING.fullmatch(first) or _NAME.fullmatch(first.strip()):
        return _with_names_joined(text)
    return text


def _parsed(text: str, location: str) -> list[Mapping[str, Any]]:
    """Reads a list of objects as JSON, Python or NumPy prints it. NumPy leaves out the commas."""
    for parse in (json.loads, lambda t: ast.literal_eval(re.sub(r"\}\r?\n \{", "}, {", t.strip()))):
        try:
            with warnings.catch_warnings(action="ignore"):  # of backslashes that escape nothing
                turns = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns):
            return turns
    raise UserError(
        f"{location}: the article starts as a list of turns, but is cut short or damaged"
    )


def _without_dates(text: str) -> str:
    """Removes a chat's timestamps.

    A log has dated lines too, but its times are facts, so it is left alone.
    """
    messages: list[list[str]] = []
    for line in text.lstrip("\ufeff\n").split("\n"):
        if date := _DATED.match(line):
            messages.append([line[date.end() :]])
        else:
            messages[-1].append(line)
    names = {lines[0].partition(": ")[0] for lines in messages if ": " in lines[0][:60]}
    if len(names) < 2 or names & _LOG_LEVELS:
        return text
    return as_lines(("", " ".join(lines).replace("\u200e", "")) for lines in messages)


def _with_names_joined(text: str) -> str:
    """Joins each name that stands on a line of its own to the lines under it.

    Teams puts a timing above the name, and Slack a time below it. Headings look like names too, so
    the text stays as it is unless two people speak and one of them speaks again.
    """
    lines = [line for line in text.lstrip("\ufeff").split("\n") if line.strip()]
    clocks = [_CLOCK.fullmatch(line) for line in [*lines, ""]]
    is_name = [bool(_NAME.fullmatch(line.strip())) for line in lines]
    if _TIMING.fullmatch(lines[0]):
        times = {n for n, line in enumerate(lines) if _TIMING.fullmatch(line)}
        opens = {n + 1 for n in times if n + 1 < len(lines)}
    elif first_clock := clocks[1]:
        # A speaker's further messages have a time in a shorter form, and no name.
        times, form = {n for n, m in enumerate(clocks) if m}, list(map(bool, first_clock.groups()))
        opens = {n - 1 for n, m in enumerate(clocks) if m and list(map(bool, m.groups())) == form}
        opens = {n for n in opens if is_name[n]}
    else:
        times, opens = set(), set()
        for n, line in enumerate(lines[:-1]):
            if is_name[n] and line.istitle() and n - 1 not in opens:
                opens.add(n)
    counts = collections.Counter(lines[n].strip() for n in sorted(opens))
    is_whole = all(is_name[n] for n in opens) and opens & {0, 1 if times else 0}
    if not is_whole or len(counts) < 2 or max(counts.values()) < 2:
        return text
    if not times and (counts[lines[0].strip()] < 2 or 3 * len(opens) < len(lines)):
        return text
    turns: list[tuple[str, list[str]]] = []
    for n, line in enumerate(lines):
        if n in opens:
            turns.append((line.strip(), []))
        elif n not in times:
            turns[-1][1].append(line)
    return as_lines((name, " ".join(said)) for name, said in turns)
