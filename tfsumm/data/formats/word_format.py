"""Reads Word files. mammoth converts one to HTML, after we have rewritten what it
would get wrong.
"""

import io
import re
import zipfile
from pathlib import Path
from typing import Any

import mammoth
from lxml import etree

from tfsumm.data.formats import html_format
from tfsumm.data.formats.document_formats import MAX_FILE_BYTES, MAX_MARKUP_BYTES, refuse_past
from tfsumm.data.rows import warn_once

_W = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_M = "http://schemas.openxmlformats.org/officeDocument/2006/math"
_EQUATION_MARKS = {"num": "", "den": "/", "sup": "^", "sub": "_"}
_UNREAD = {"altChunk": "embedded documents", "subDoc": "embedded documents", "chart": "charts"}
_UNREAD |= {"OLEObject": "embedded objects", "relIds": "SmartArt diagrams"}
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
        parts = {
            p.filename: etree.fromstring(_transitional(archive.read(p)), parser) for p in markup
        }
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
            _as_plain_runs(part)
            archive.writestr(name, etree.tostring(part))
    conversion = mammoth.convert_to_html(
        mended, convert_image=lambda _: [], include_embedded_style_map=False
    )
    _warn_of_unread(path, parts.get("word/document.xml", styles), conversion.messages)
    # A footnote ends with a link back to its place.
    return html_format.all_lines(re.sub(r'<a href="#\w+note-ref-\d+">↑</a>', "", conversion.value))


def _transitional(markup: bytes) -> bytes:
    """Converts Strict Open XML, which has the usual elements under other namespaces."""
    strict = rb"http://purl\.oclc\.org/ooxml/(wordprocessingml|officeDocument|drawingml)/"
    return re.sub(strict, rb"http://schemas.openxmlformats.org/\1/2006/", markup)


def _as_plain_runs(part: Any) -> None:
    """Rewrites simple fields, equations and breaks as plain text, because mammoth
    would drop them.
    """
    etree.strip_tags(part, f"{{{_W}}}fldSimple", f"{{{_M}}}oMathPara")
    for gap in _find(part, "//w:cr | //w:br[@w:type] | //w:ptab"):
        gap.tag = f"{{{_W}}}br"
        gap.attrib.clear()
    for equation in _find(part, "//m:oMath[not(ancestor::m:oMath)]"):
        text = _equation(equation)
        equation.clear()
        equation.tag = f"{{{_W}}}r"
        etree.SubElement(equation, f"{{{_W}}}t").text = text


def _equation(element: Any) -> str:
    """Writes an equation on one line, as in (a+b)/2 or 10^6."""
    kind = etree.QName(element).localname
    if kind in ("t", "del"):
        return (element.text or "") * (kind == "t")
    texts = [_equation(child) for child in element.iterchildren("*")]
    text = "".join(texts)

    def mark(name: str, usual: str) -> str:
        return next(iter(_find(element, f"*/m:{name}/@m:val")), usual)

    if kind == "d":
        return (
            mark("begChr", "(")
            + mark("sepChr", "|").join(filter(None, texts))
            + mark("endChr", ")")
        )
    if kind == "nary":
        return mark("chr", "∫") + " ".join(filter(None, texts))
    if kind in ("m", "mr", "eqArr", "func"):
        return " ".join(filter(None, texts))
    is_rooted = kind == "e" and etree.QName(element.getparent()).localname == "rad"
    before = "√" if is_rooted else _EQUATION_MARKS.get(kind)
    if before is None or not text:
        return text
    return before + (text if re.fullmatch(r"[-−]?[\w.]+", text) else f"({text})")


def _warn_of_unread(path: Path, document: Any, messages: list[Any]) -> None:
    """Warns of each kind of element that mammoth passed over, if it holds any text."""
    ignored = (re.search(r"was ignored: .*?(\w+)$", entry.message) for entry in messages)
    names = {match[1]: f"<{match[1]}> elements" for match in ignored if match}
    with_text = "//*[local-name()=$name][normalize-space()]"
    unread = [what for name, what in names.items() if _find(document, with_text, name=name)]
    present = {etree.QName(element).localname for element in document.iter("*")}
    if unread := sorted({*unread, *(_UNREAD[name] for name in present & _UNREAD.keys())}):
        warn_once(f"{path}: its {' and '.join(unread)} are not read")


def _find(element: Any, path: str, **values: str) -> list[Any]:
    return element.xpath(path, namespaces={"w": _W, "m": _M}, **values)


def _write_numbers(part: Any, numbering: Any) -> None:
    """Puts each automatic number into its paragraph. mammoth would count from 1 after any gap."""
    counts: dict[str, list[int]] = {}  # by list: the items so far on each level
    for location in _find(part, "//w:p[.//w:t]/w:pPr/w:numPr[w:numId]"):
        (name,), depth = _find(location, "w:numId/@w:val"), int(_value(location, "ilvl", "0"))
        kind = "w:abstractNum[@w:abstractNumId=../w:num[@w:numId=$name]/w:abstractNumId/@w:val]"
        levels = _find(numbering, f"{kind}/w:lvl", name=name)[: depth + 1]
        if len(levels) <= depth or _value(levels[depth], "numFmt") in ("bullet", "none"):
            continue
        counters = [*counts.get(name, []), *[0] * len(levels)][: len(levels)]
        counts[name] = counters = [*(max(count, 1) for count in counters[:-1]), counters[-1] + 1]
        label = _value(levels[depth], "lvlText", f"%{depth + 1}.")  # as in "%1.%2"
        for number, (level, count) in enumerate(zip(levels, counters, strict=True), 1):
            shown = int(_value(level, "start", "1")) + count - 1
            mark = html_format.list_mark(shown, _MARKS.get(_value(level, "numFmt"), "1"))
            label = label.replace(f"%{number}", mark)
        run = etree.Element(f"{{{_W}}}r")
        etree.SubElement(run, f"{{{_W}}}t").text = f"{label} "
        location.getparent().addnext(run)
        location.getparent().clear()


def _value(element: Any, name: str, usual: str = "") -> str:
    return next(iter(_find(element, f"w:{name}/@w:val")), usual)
