"""Reads a JSON file that is one conversation: a day of Slack's export, or WhisperX's segments."""

import functools
import html
import json
import re
from pathlib import Path
from typing import Any

from tfsumm.data import conversations
from tfsumm.data.formats import text_lines
from tfsumm.errors import UserError

_SLACK_MARKS = (r'"ts"\s*:\s*"\d+\.\d+"', r'"type"\s*:\s*"message"')
_SLACK_LISTS = re.compile(
    r"(users|channels|groups|dms|mpims|integration_logs|canvases|lists|file_conversations"
    r"|huddle_transcripts|org_users)\.json"
)
_NOTICES = ("channel_join", "channel_leave", "group_join", "group_leave")


def is_conversation(path: Path, encoding: str) -> bool:
    if path.suffix.lower() != ".json":
        return False
    with path.open("rb") as file:
        start = file.read(1 << 16).decode(text_lines.encoding_name(encoding), errors="replace")
    is_slack = start.lstrip()[:1] == "[" and all(re.search(mark, start) for mark in _SLACK_MARKS)
    is_nested = re.search(r'"(messages|conversations?|dialogue|turns)"\s*:\s*\[', start)
    return bool((is_slack and not is_nested) or re.match(r'\s*\{\s*"segments"\s*:\s*\[', start))


def is_slack_list(path: Path) -> bool:
    """Returns whether a file is one of those that list an export's users and channels."""
    beside = (path.with_name(name).is_file() for name in ("users.json", "channels.json"))
    return bool(_SLACK_LISTS.fullmatch(path.name)) and all(beside)


def read(path: Path, encoding: str) -> str:
    try:
        contents = _loaded(path, encoding)
        if isinstance(contents, dict):
            return conversations.from_turns(contents["segments"], str(path))
        return _slack(contents, path.absolute().parent.parent / "users.json", encoding)
    except UserError:
        raise
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
        raise UserError(f"{path}: not a whole Slack or WhisperX file ({error})") from None


def _loaded(path: Path, encoding: str) -> Any:
    if (text := text_lines.whole(path, encoding, text_lines.MAX_LINE)) is None:
        raise UserError(f"{path}: one conversation may have {text_lines.MAX_LINE:,} characters")
    return json.loads(text)


@functools.lru_cache(maxsize=1)
def _users(path: Path, encoding: str, _changed_at: int) -> dict[str, str]:
    users = _loaded(path, encoding)
    return {user["id"]: _name(user.get("profile", {})) or _name(user) for user in users}


def _name(profile: dict[str, Any]) -> str:
    return next(filter(None, map(profile.get, ("real_name", "display_name", "name"))), "")


def _slack(messages: list[dict[str, Any]], users: Path, encoding: str) -> str:
    names = dict(_users(users, encoding, users.stat().st_mtime_ns)) if users.is_file() else {}
    names |= {m["user"]: _name(m["user_profile"]) for m in messages if "user_profile" in m}
    unnamed: dict[str, str] = {}

    def name_of(user: str) -> str:
        return names.get(user) or unnamed.setdefault(user, f"Speaker {len(unnamed) + 1}")

    def plain(link: re.Match[str]) -> str:
        target, _, label = link[1].partition("|")
        if target.startswith("@"):
            return f"@{label or name_of(target[1:])}"
        if target.startswith(("#", "!")):
            return "#" + (label or "channel") if target[0] == "#" else label or f"@{target[1:]}"
        return label or target.removeprefix("mailto:")

    return conversations.as_lines(
        (
            message.get("username") or name_of(message.get("user") or message.get("bot_id", "")),
            html.unescape(re.sub(r"<([^<>]+)>", plain, message.get("text") or "")),
        )
        for message in messages
        if message.get("subtype") not in _NOTICES
    )
