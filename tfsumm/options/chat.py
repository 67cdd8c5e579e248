"""Parses the name of a chat model, `chat:MODEL@URL`, and declares the options that only such a
model takes.
"""

import re
import urllib.parse
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfsumm.errors import UserError
from tfsumm.options.declaration import Options, option
from tfsumm.options.model import DecodeOptions

PREFIX = "chat:"


class ChatName(NamedTuple):
    model: str
    url: str

    @property
    def host(self) -> str:
        return urllib.parse.urlsplit(self.url).netloc


@dataclass(frozen=True)
class ChatOptions(Options):
    """What a chat model is shown."""

    examples: str = option("", "Pairs, of which a chat model sees the few most like each document.")


def is_chat(name: object) -> bool:
    return isinstance(name, str) and name.startswith(PREFIX)


def without_address(name: str) -> str:
    """Strips the URL for storing, so that a run folder can never send a document anywhere by
    itself.
    """
    return re.sub(r"(?i)@[a-z]+://.*", "", name) if is_chat(name) else name


def parsed(name: str) -> ChatName:
    stored = without_address(name)
    chat_name = ChatName(stored.removeprefix(PREFIX), name[len(stored) + 1 :])
    try:
        parts = urllib.parse.urlsplit(chat_name.url)
        is_whole = chat_name.model and parts.scheme in ("http", "https") and parts.hostname
        _ = parts.port  # it raises if that is no number
    except ValueError:
        is_whole = False
    if not is_whole:
        raise UserError(
            f"{stored} needs its address, which has no default and is never stored: "
            "write chat:MODEL@URL, such as chat:qwen3:8b@http://127.0.0.1:11434/v1"
        )
    if "@" in parts.netloc or parts.query:
        raise UserError(f"{stored}: a key goes in TFSUMM_CHAT_KEY, and the URL ends with its path")
    return chat_name


def refuse_unused(given: Mapping[str, Any], *models: str) -> None:
    """Refuses an option that none of the `models` would follow."""
    if given.get("examples") and not any(map(is_chat, (*models, given.get("fallback")))):
        raise UserError("--examples is for a chat model; a trained one has learned its style")
    unused = [name for name in (*DecodeOptions.names(), "long_documents") if name in given]
    if unused and all(map(is_chat, filter(None, models))) and any(models):
        raise UserError(f"--{unused[0]} cannot apply to a chat model")
