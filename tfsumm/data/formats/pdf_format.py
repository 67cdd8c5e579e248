"""Reads a PDF's text, without running headers, page numbers and line-end hyphens."""

import collections
import contextlib
import re
import zlib
from pathlib import Path
from typing import Any

import pypdfium2

from tfsumm.data import rows
from tfsumm.data.formats.document_formats import MAX_MARKUP_BYTES, refuse_past
from tfsumm.errors import UserError

_BROKEN_WORD = re.compile(r"\b(\w+)[\x02\ufffe](\w+)")  # how PDFium marks a hyphen at a line's end
_EDGE_LINES = 2  # at the top and at the bottom of a page, where running headers stand


def read(path: Path, encoding: str) -> list[str]:
    data, pages, size = path.read_bytes(), [], 0
    _refuse_huge_streams(data, path)
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise UserError(f"{path} has a password; save a copy without one") from None
        raise
    with document:
        scans = 0
        for page in document:
            text = _with_powers(page.get_textpage())
            pages.append([line.strip() for line in text.splitlines() if line.strip()])
            scans += not pages[-1] and any(True for _ in page.get_objects())
            page.close()
            if (size := size + len(text)) > rows.MAX_DOCUMENT_CHARACTERS:
                raise rows.too_long(str(path))
    if not any(pages):
        raise UserError(f"{path} has no text; if it is a scan, run OCR on it first")
    if scans:
        rows.warn_once(f"{path}: {scans} of {len(pages)} pages have no text; a scan needs OCR")
    return _with_whole_words("\n".join(_without_running_lines(pages))).split("\n")


def _refuse_huge_streams(data: bytes, path: Path) -> None:
    """Refuses oversized page streams, which PDFium would unpack whole.

    It never unpacks a picture.
    """
    for stream_start in re.finditer(rb"(?<!end)stream\r?\n", data):
        if (
            b"/Image"
            not in data[max(stream_start.start() - 500, 0) : stream_start.start()].rpartition(
                b"obj"
            )[2]
        ):
            with contextlib.suppress(zlib.error):
                packed = data[stream_start.end() : data.find(b"endstream", stream_start.end())]
                size = len(zlib.decompressobj().decompress(packed, MAX_MARKUP_BYTES + 1))
                refuse_past(size, MAX_MARKUP_BYTES, path)


def _with_powers(page: Any) -> str:
    """Returns a page's text, with ^ before a number that is raised above the digit before it."""

    def marked(match: re.Match[str]) -> str:
        indices = (match.start() - 1, match.start(2))
        base, raised = (pypdfium2.raw.FPDFText_GetCharIndexFromTextIndex(page, n) for n in indices)
        (_, bottom, right, top), (left, low, _, _) = map(page.get_charbox, (base, raised))
        is_beside = -1 < left - right < 1.5 * (top - bottom)
        if not (is_beside and bottom + 0.3 * (top - bottom) < low < top):
            return match[0]
        return f"^{match[1]}{match[2]}{match[3]}".replace("\r\n", " ")

    # PDFium may take a raised number for a line of its own.
    pattern = r"(?<=\d)(?:\r\n)?([-−]?)(\d)((?:\d{0,2}\r\n(?!\d))?)"
    return re.sub(pattern, marked, page.get_text_range())


def _without_running_lines(pages: list[list[str]]) -> list[str]:
    """Removes running headers and footers: lines that many pages have at an edge, perhaps with the
    page number.
    """

    def forms(line: str, page: int) -> set[Any]:
        numbers = re.finditer(r"\d{1,6}", line[:200])
        return {line, *((line[: n.start()], int(n[0]) - page, line[n.end() :]) for n in numbers)}

    edges = [
        {n: forms(line, page) for n, line in enumerate(lines) if _is_at_edge(n, len(lines))}
        for page, lines in enumerate(pages)
    ]
    counts = collections.Counter(
        form for page_edges in edges for form in set().union(*page_edges.values())
    )
    least = max(len(pages) / 3, 3 if len(pages) > 2 else 2)
    running = {form for form, count in counts.items() if count >= least}
    # A header says what the document is, so the very first line stays.
    return [
        line
        for page, lines in enumerate(pages)
        for n, line in enumerate(lines)
        if page == n == 0 or running.isdisjoint(edges[page].get(n, ()))
    ]


def _is_at_edge(number: int, count: int) -> bool:
    return count > _EDGE_LINES and not _EDGE_LINES <= number < count - _EDGE_LINES


def _with_whole_words(text: str) -> str:
    """Rejoins hyphenated words.

    The hyphen stays beside a number or a capital, or if the word has it elsewhere.
    """
    compounds = set(re.findall(r"\b\w+-\w+", text.lower()))

    def joined(match: re.Match[str]) -> str:
        hyphenated = f"{match[1]}-{match[2]}"
        is_plain = match[1][-1].isalpha() and match[2][0].islower()
        is_one_word = is_plain and hyphenated.lower() not in compounds
        return match[1] + match[2] if is_one_word else hyphenated

    return re.sub("[\x02\ufffe]", "-", _BROKEN_WORD.sub(joined, text))
