"""Readers of documents as they come: PDF, Word, HTML and subtitles. Each file is one article."""

import contextlib
import html
import importlib
import io
import logging
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tfsumm.data import rows, text_lines
from tfsumm.errors import UserError

MAX_FILE_BYTES = 200 * 2**20  # pictures and all
MAX_MARKUP_BYTES = 30 * 2**20  # a parser holds many times as much in memory
_BLOCKS = (
    *("p", "div", "li", "tr", "br", "pre", "blockquote", "dt", "dd", "caption", "figcaption"),
    *("section", "article", "header", "table", "ul", "ol", "h1", "h2", "h3", "h4", "h5", "h6"),
)
_SPEAKER = re.compile(r"(?:[^\s:]{1,30} ){0,3}[^\s:]{1,30}: ")


def read_pdf(path: Path, encoding: str) -> Iterator[str]:
    pypdf = _library("pypdf", path)
    logging.getLogger("pypdf").setLevel(logging.ERROR)  # it remarks on every flaw that it mends
    with path.open("rb") as file:
        reader, unpacked, has_text = pypdf.PdfReader(file), 0, False
        if reader.is_encrypted and not reader.decrypt(""):
            raise UserError(f"{path} has a password; save a copy without one")
        for page in reader.pages:
            contents = page.get_contents()
            unpacked += len(contents.get_data()) if contents is not None else 0
            _refuse_past(unpacked, MAX_MARKUP_BYTES, path, "unpacks to")
            text = page.extract_text()
            has_text |= bool(text.strip())
            yield text
    if not has_text:
        raise UserError(f"{path} has no text; if it is a scan, run OCR on it first")


def read_docx(path: Path, encoding: str) -> Iterator[str]:
    docx = _library("docx", path)
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
    # The sizes that a zip states are binding: reading stops at them.
    _refuse_past(sum(part.file_size for part in parts), MAX_FILE_BYTES, path, "unpacks to")
    markup = sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels")))
    _refuse_past(markup, MAX_MARKUP_BYTES, path, "unpacks to")
    with path.open("rb") as file:
        body = docx.Document(file).element.body
    # Every paragraph, those of tables too, with its tracked insertions and without its deletions.
    for block in body.xpath(".//w:p[not(ancestor::w:tr)] | .//w:tr[not(ancestor::w:tr)]"):
        cells = block.xpath(".//w:p") if block.tag.endswith("}tr") else [block]
        runs = (
            cell.xpath("./w:r | ./*[not(self::w:del or self::w:moveFrom)]//w:r") for cell in cells
        )
        yield " | ".join(filter(None, ("".join(run.text for run in own) for own in runs)))


def read_html(path: Path, encoding: str) -> Iterator[str]:
    import bs4

    page = bs4.BeautifulSoup(_markup(path, encoding), "html.parser")
    for unseen in page(["script", "style", "head", "nav", "template", "noscript"]):
        unseen.decompose()
    for text in page.find_all(string=True):
        if type(text) is bs4.NavigableString and not text.find_parent("pre"):
            text.replace_with(re.sub(r"\s+", " ", text))
    for element in page([*_BLOCKS, "td", "th"]):
        gap = "\n" if element.name in _BLOCKS else " "
        element.insert_before(gap)
        element.insert_after(gap)
    yield from map(str.strip, page.get_text().split("\n"))


def read_subtitles(path: Path, encoding: str) -> Iterator[str]:
    """A line for each turn of a speaker, however many captions it took."""
    webvtt, kind = _library("webvtt", path), path.suffix.lower().lstrip(".")
    turn: list[str] = []
    speaker = ""
    for caption in webvtt.from_buffer(io.StringIO(_markup(path, encoding).lstrip()), kind):
        for line in caption.lines:
            voice = re.match(r"\s*<v(?:\.\S+)? +([^>]+)>", line)
            text = html.unescape(re.sub(r"</?[a-z\d][^>]*>", "", line)).strip()
            named = _SPEAKER.match(text)
            now = (
                f"{html.unescape(voice[1]).strip()}: " if voice else named[0] if named else speaker
            )
            if now != speaker or text.startswith(("- ", ">> ")):
                yield " ".join(turn)
                turn, speaker = [now.strip()] * bool(now), now
            turn.append(text.removeprefix(now))
    yield " ".join(turn)


READERS: dict[str, Callable[[Path, str], Iterable[str]]] = {
    "pdf": read_pdf,
    "docx": read_docx,
    **dict.fromkeys(["html", "htm"], read_html),
    **dict.fromkeys(["vtt", "srt"], read_subtitles),
}


def text_of(path: Path, encoding: str) -> str:
    kind, lines, size = path.suffix.lower().lstrip("."), [], 0
    if kind not in READERS:
        raise UserError(f"{path}: a document cannot be read while it is gzipped; unpack it")
    _refuse_past(path.stat().st_size, MAX_FILE_BYTES, path, "has")
    with _naming_damage(path, kind):
        for line in filter(str.strip, READERS[kind](path, encoding)):
            lines.append(line.rstrip())
            if (size := size + len(line)) > rows.MAX_DOCUMENT_CHARACTERS:
                raise rows.too_long(str(path))
    return "\n".join(lines)


def _markup(path: Path, encoding: str) -> str:
    _refuse_past(path.stat().st_size, MAX_MARKUP_BYTES, path, "has")
    return "".join(text_lines.lines(path, encoding))


def _refuse_past(size: int, limit: int, path: Path, verb: str) -> None:
    if size > limit:
        raise UserError(f"{path} {verb} over {limit >> 20} MB, which is the limit")


def _library(module: str, path: Path) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UserError(f"{path}: reading it needs tfsumm's `documents` extra") from None


@contextlib.contextmanager
def _naming_damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError):
        raise
    except Exception as error:  # each library raises kinds of its own
        cause = (str(error) or type(error).__name__).splitlines()[0]
        raise UserError(f"{path}: not a .{kind} file that can be read ({cause})") from None
