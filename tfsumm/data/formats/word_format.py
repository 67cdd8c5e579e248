"""Reading Word files. mammoth makes HTML of one, once we have put right what it would get wrong."""

import io
import re
import zipfile
from pathlib import Path
from typing import Any

import mammoth
from lxml import etree

from tfsumm.data.formats import html_format
from tfsumm.data.formats.document_formats import MAX_FILE_BYTES, MAX_MARKUP_BYTES, refuse_past

_W = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_IS_HIDDEN = "w:rPr/*[self::w:vanish or self::w:dstrike][not(@w:val='0' or @w:val='false')]"
_MARKS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}


def read(path: Path, encoding: str) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        every = archive.infolist()
        markup = [part for part in every if part.filename.endswith((".xml", ".rels"))]
        # The sizes that a zip states are binding: reading stops at them.
        refuse_past(sum(part.file_size for part in every), MAX_FILE_BYTES, path)
        refuse_past(sum(part.file_size for part in markup), MAX_MARKUP_BYTES, path)
        parser = etree.XMLParser(resolve_entities=False, recover=True)
        parts = {part.filename: etree.fromstring(archive.read(part), parser) for part in markup}
    styles = parts.get("word/styles.xml", etree.Element("none"))
    numbering = parts.get("word/numbering.xml", etree.Element("none"))
    hidden = " ".join(_find(styles, f"w:style[{_IS_HIDDEN}]/@w:styleId"))
    by_style = "(w:rPr/w:rStyle | ../w:pPr/w:pStyle)[contains($hidden, concat(' ', @w:val, ' '))]"
    mended = io.BytesIO()
    with zipfile.ZipFile(mended, "w") as archive:
        for name, part in parts.items():
            for run in _find(part, f"//w:r[{_IS_HIDDEN} or {by_style}]", hidden=f" {hidden} "):
                run.clear()
            _write_numbers(part, numbering)
            archive.writestr(name, etree.tostring(part))
    found = mammoth.convert_to_html(
        mended, convert_image=lambda _: [], include_embedded_style_map=False
    )
    # A footnote ends with a link back to its place.
    return html_format.all_lines(re.sub(r'<a href="#\w+note-ref-\d+">↑</a>', "", found.value))


def _find(element: Any, path: str, **values: str) -> list[Any]:
    return element.xpath(path, namespaces={"w": _W}, **values)


def _write_numbers(part: Any, numbering: Any) -> None:
    """Puts each automatic number into its paragraph. mammoth would count from 1 after any gap."""
    counts: dict[str, list[int]] = {}  # by list: the items so far on each level
    for place in _find(part, "//w:p[.//w:t]/w:pPr/w:numPr[w:numId]"):
        (name,), depth = _find(place, "w:numId/@w:val"), int(_value(place, "ilvl", "0"))
        kind = "w:abstractNum[@w:abstractNumId=../w:num[@w:numId=$name]/w:abstractNumId/@w:val]"
        levels = _find(numbering, f"{kind}/w:lvl", name=name)[: depth + 1]
        if len(levels) <= depth or _value(levels[depth], "numFmt") in ("bullet", "none"):
            continue
        own = [*counts.get(name, []), *[0] * len(levels)][: len(levels)]
        counts[name] = own = [*(max(count, 1) for count in own[:-1]), own[-1] + 1]
        label = _value(levels[depth], "lvlText", f"%{depth + 1}.")  # as in "%1.%2"
        for number, (level, count) in enumerate(zip(levels, own, strict=True), 1):
            shown = int(_value(level, "start", "1")) + count - 1
            mark = html_format.list_mark(shown, _MARKS.get(_value(level, "numFmt"), "1"))
            label = label.replace(f"%{number}", mark)
        run = etree.Element(f"{{{_W}}}r")
        etree.SubElement(run, f"{{{_W}}}t").text = f"{label} "
        place.getparent().addnext(run)
        place.getparent().clear()


def _value(element: Any, name: str, usual: str = "") -> str:
    return next(iter(_find(element, f"w:{name}/@w:val")), usual)
