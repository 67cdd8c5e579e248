"""Reads e-mail: one message in an `.eml`, or many in an `.mbox`."""

import contextlib
import email.policy
import mailbox
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfsumm.data.formats import html_format, text_lines
from tfsumm.data.formats.document_formats import MAX_MARKUP_BYTES, refuse_past
from tfsumm.data.rows import Reading, Row, make_row, warn_once
from tfsumm.errors import UserError


def read(path: Path, encoding: str) -> list[str]:
    headers, body = _message(path.read_bytes(), encoding, path)
    if not body:
        raise UserError(f"{path} has no text")
    return [*headers, *body]


def read_mailbox(path: Path, reading: Reading) -> Iterator[Row]:
    """Yields each message as an article, whose id is the file's name and the message's number."""
    if "summary" in reading.needs:
        raise UserError(f"{path}: a mailbox has no summaries, so only summarize reads it")
    with path.open("rb") as file:
        if file.read(5) != b"From ":
            raise UserError(f"{path}: not a mailbox, which starts with `From `; unpack any .gz")
    with contextlib.closing(mailbox.mbox(path, create=False)) as box:
        for number, key in enumerate(box.iterkeys(), 1):
            location = f"{path}, message {number}"
            # A mailbox puts a > before a line that would start a new message.
            raw = re.sub(rb"(?m)^>(>*From )", rb"\1", box.get_bytes(key))
            try:
                headers, body = _message(raw, reading.options.encoding, path)
            except (LookupError, ValueError) as error:
                raise UserError(f"{location} cannot be read ({error})") from None
            yield make_row(location, f"{path.name}#{number}", [*headers, *body])


def _message(raw: bytes, encoding: str, path: Path) -> tuple[list[str], list[str]]:
    """Returns the lines that say who wrote to whom about what, and those of the body."""
    message = email.message_from_bytes(raw, policy=email.policy.default)
    headers = [f"{name}: {message[name]}" for name in ("From", "To", "Subject") if message[name]]
    return headers, [line.rstrip() for line in _body(message, encoding, path) if line.strip()]


def _body(part: Any, encoding: str, path: Path) -> list[str]:
    """Returns the text parts of a message. Of alternative versions only one is read."""
    kind = part.get_content_type()
    if kind == "multipart/alternative":
        plain_first = sorted(part.iter_parts(), key=lambda p: p.get_content_type() != "text/plain")
        versions = (_body(version, encoding, path) for version in plain_first)
        return next((lines for lines in versions if "".join(lines).strip()), [])
    if kind.startswith("multipart/"):
        return [line for inner in part.iter_parts() for line in _body(inner, encoding, path)]
    if part.is_attachment() or kind not in ("text/plain", "text/html"):
        warn_once(f"{path}: attachments and pictures are not read")
        return []
    charset = text_lines.declared_encoding(part.get_content_charset(encoding))
    content = part.get_payload(decode=True).decode(charset)
    refuse_past(len(content), MAX_MARKUP_BYTES, path)
    return content.splitlines() if kind == "text/plain" else html_format.all_lines(content)
