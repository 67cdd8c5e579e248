"""Reads captions (.vtt and .srt) as a line for each turn of a speaker."""

import html
import io
import re
from collections.abc import Iterator
from pathlib import Path

import webvtt

from tfsumm.data.formats import text_lines

_VOICE = re.compile(r"<v(?:\.\S+)? +([^>]+)>")
# Only the formats' own tags, as a < in speech opens none.
_TAG = re.compile(
    r"(?i)</?(?:[ibucsv]|font|lang|ruby|rt|span)(?:[ .][^<>]*)?>|<[\d:.]{9,}>|\{\\.*?\}"
)
# A recognizer's label, a name of a few words, or a longer one in which the words have capitals.
_NAMED = re.compile(
    r"(?i:[(\[](speaker[ _]?\w{1,2})[)\]]:?) "
    r"|((?:[^\s:]{1,30} ){0,3}[^\s:]{1,30}): "
    r"|((?:(?:[^\s:a-z][^\s:]{0,29}|de[lnr]?|la|v[ao]n|bin|al|d[aio]s?|y) ){4,8}[^\s:]{1,30}): "
)
_SOUND = re.compile(r"(?i)[\[(][\w ]*(?:blank_audio|music|silence|applause|noise)[\w ]*[\])]")
_NEW_TURN = ("- ", ">> ")


def read(path: Path, encoding: str) -> Iterator[str]:
    turn: list[str] = []
    speaker = ""
    for now, text in _speech(path, encoding):
        if now != speaker or text.startswith(_NEW_TURN):
            yield " ".join(turn)
            turn, speaker = [f"{now}:"] * bool(now), now
        turn.append(text)
    yield " ".join(turn)


def _mended(markup: str, path: Path) -> str:
    """Repairs captions that have no header, or a blank line between a cue's timing and its text."""
    lacks_header = path.suffix.lower() == ".vtt" and not markup.startswith("WEBVTT")
    if lacks_header and "-->" in markup[:200]:
        markup = f"WEBVTT\n\n{markup}"
    return re.sub(r"(-->[^\n]*\n)\n++(?!NOTE\b|(?:[^\n]+\n)?[^\n]*-->)", r"\1", markup)


def _speech(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    """Yields each speaker and their words.

    Rolling captions repeat a line in many cues, and it is read once.
    """
    markup = io.StringIO(_mended("".join(text_lines.lines(path, encoding)).lstrip(), path))
    speaker, shown, shown_until = "", list[tuple[str, str]](), ""
    for cue in webvtt.from_buffer(markup, path.suffix.lower().lstrip(".")).captions:
        before, shown = shown if cue.start <= shown_until else [], []
        for line in cue.lines:
            parts = ["", *_VOICE.split(line)]
            for voice, marked in zip(parts[::2], parts[1::2], strict=True):
                text = html.unescape(_TAG.sub("", marked)).strip()
                speaker = html.unescape(voice).strip() or speaker
                if not voice and (named := _NAMED.match(text)):
                    speaker, text = named[named.lastindex or 0], text[named.end() :]
                shown.append((speaker, text))
                starts = (old for who, old in before if who == speaker and old)
                known = max((s for s in starts if f"{text} ".startswith(f"{s} ")), default="")
                if new := _SOUND.sub("", text.removeprefix(known)).strip():
                    yield speaker, new
        shown_until = cue.end
