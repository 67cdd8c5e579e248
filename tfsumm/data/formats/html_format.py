"""Extracts the text that a reader sees in HTML: a web page's article, or all of a Word file or an
e-mail.
"""

import collections
import copy
import re
from pathlib import Path
from typing import Any

import lxml.html

from tfsumm.data.formats import text_lines
from tfsumm.errors import UserError

_BLOCKS = (
    *("p", "div", "li", "tr", "td", "br", "hr", "pre", "blockquote", "dt", "dd", "caption"),
    *("figcaption", "section", "article", "header", "footer", "aside", "address", "summary"),
    *("table", "ul", "ol", "h1", "h2", "h3", "h4", "h5", "h6"),
)
_UNSEEN = ("title", "script", "style", "template", "noscript", "del", "s", "strike", "nav")
_HIDING = re.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden")
_MENU_ROLES = ("navigation", "dialog", "alertdialog")
_LINKS_OF_A_SITE = 15  # a page with fewer has no menus to take its article out of
_WIDEST_CELL = 50  # columns


def read(path: Path, encoding: str) -> list[str]:
    page = _as_seen(_decoded(path, encoding))
    if main := page.xpath("(//main | //*[@role='main'])[normalize-space()]"):
        return _lines(main[0])
    article = None
    if len(page.xpath("//a[@href]")) >= _LINKS_OF_A_SITE:
        import trafilatura

        spare = copy.deepcopy(page)
        article = trafilatura.extract(spare, favor_recall=True, include_comments=False)
    # It drops short lines inside an article too, so it only tells where that starts and ends.
    lines, kept = _lines(page), {"".join(line.split()) for line in (article or "").split("\n")}
    indices = [n for n, line in enumerate(lines) if "".join(line.split()) in kept]
    return lines[indices[0] : indices[-1] + 1] if indices else lines


def all_lines(markup: str) -> list[str]:
    return _lines(_as_seen(markup))


def _decoded(path: Path, encoding: str) -> str:
    """Decodes a page.

    One that was saved again may still declare its old encoding, so --encoding is tried first.
    """
    try:
        return "".join(text_lines.lines(path, encoding))
    except UserError:
        from bs4.dammit import EncodingDetector

        if not (declared := EncodingDetector.find_declared_encoding(path.read_bytes(), True)):
            raise
    return "".join(text_lines.lines(path, text_lines.declared_encoding(declared)))


def _as_seen(markup: str) -> Any:
    """Returns the page without what is hidden, and with what its layout says written
    out as text.
    """
    markup = re.sub(r"(?i)</(?:body|html)\s*>", "", markup)  # a browser shows what follows them
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    page = lxml.html.document_fromstring(f"{markup} <p>".encode(), parser)
    if fatal := parser.error_log.filter_from_fatals():  # the rest of the page would be missing
        raise ValueError(fatal[0].message)
    hidden, elements = _hidden_names(page), list(page.iter("*"))
    verbatim = {inner for block in page.iter("pre") for inner in block.iter("*")}
    for element in elements:
        if element not in verbatim:
            element.text = re.sub(r"\s+", " ", element.text or "")
        if element.getparent() not in verbatim:
            element.tail = re.sub(r"\s+", " ", element.tail or "")
        names = {f".{name}" for name in element.classes} | {f"#{element.get('id')}"}
        is_styled_away = _HIDING.search(element.get("style", ""))
        signs = ("hidden" in element.attrib, is_styled_away, names & hidden)
        # A whole page is hidden only until its script has run.
        is_hidden = any(signs) and element.tag not in ("html", "body")
        if is_hidden or element.tag in _UNSEEN or element.get("role") in _MENU_ROLES:
            element.clear(keep_tail=True)
    for element in reversed(list(page.iter("sup", "input", "ol", "table"))):  # the inner ones first
        _WRITERS[element.tag](element)
    return page


def _hidden_names(page: Any) -> set[str]:
    """Returns the classes and ids that the page's style sheets hide, and that no rule may show
    again.
    """
    sheet = re.sub(r"(?s)/\*.*?(\*/|$)", "", " ".join(page.xpath("//style/text()")))
    hidden, shown, depth = set[str](), set[str](), 0
    for rule in sheet.split("}"):
        *conditions, selectors, body = ["", *rule.split("{")] if "{" in rule else ["", ""]
        depth += max(len(conditions) - 1, 0) - ("{" not in rule)
        if _HIDING.search(body) and not depth:  # one within @media print hides nothing on a screen
            hidden.update(map(str.strip, selectors.split(",")))
        elif re.search("display|visibility", body) and not _HIDING.search(body):
            shown.update(re.findall(r"[.#][\w-]+", selectors))
    return hidden - shown


def _write_power(raised: Any) -> None:
    text = raised.text_content().strip()
    if re.fullmatch(r"[-+−]?(\d[\d.,]*|[a-z])", text):
        raised.text = "^" + (raised.text or "").lstrip()
    raised.tag = "span"


def _write_tick_box(box: Any) -> None:
    if box.get("type") in ("checkbox", "radio"):
        box.tag, box.text = "span", "[x] " if "checked" in box.attrib else "[ ] "


def _write_numbers(items: Any) -> None:
    number, kind = _count(items, "start") - 1, items.get("type", "1")
    for item in items.xpath("li[normalize-space()]"):
        number = _count(item, "value", number + 1)
        first = item[0] if len(item) and not (item.text or "").strip() else item
        first.text = f"{list_mark(number, kind)}. {first.text or ''}"


def list_mark(number: int, kind: str) -> str:
    """Returns a list item's number.

    `kind` is HTML's: 1, a or A for letters, and i or I for Roman numerals.
    """
    mark = str(number)
    if kind in ("a", "A") and 0 < number <= 26:
        mark = chr(ord("a") + number - 1)
    elif kind in ("i", "I") and 0 < number < 40:
        units = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
        mark = "x" * (number // 10) + units[number % 10]
    return mark.upper() if kind.isupper() else mark


def _write_rows(table: Any) -> None:
    """Turns each row into a line, in which every value keeps its column."""
    rows = [(row, row.xpath("td | th")) for row in table.xpath("tr | */tr")]
    if table.xpath(".//table | .//section") or all(
        len(cells) < 2 for _, cells in rows
    ):  # it is only layout
        return
    above: dict[int, collections.deque[str]] = {}  # by column, the values that span down
    for row, cells in rows:
        texts = {column: left.pop() for column, left in above.items() if left}
        free = (column for column in range(2**31) if column not in texts)
        for cell in cells:
            text = " ".join(_lines(cell)).strip()
            for _ in range(min(max(_count(cell, "colspan"), 1), _WIDEST_CELL)):
                texts[column := next(free)], text = text, ""
                spanned = min(_count(cell, "rowspan"), len(rows)) - 1
                above[column] = collections.deque([texts[column]] * spanned)
        line = " | ".join(texts.get(column, "") for column in range(max(texts, default=0) + 1))
        row.clear(keep_tail=True)
        row.tag, row.text = "p", line if any(texts.values()) else ""
    for part in (table, *table.xpath("thead | tbody | tfoot")):
        part.tag = "section"


def _count(element: Any, attribute: str, usual: int = 1) -> int:
    value = element.get(attribute, "").strip()
    return int(value) if value.isdecimal() else usual


_WRITERS = {"sup": _write_power, "input": _write_tick_box}
_WRITERS |= {"ol": _write_numbers, "table": _write_rows}


def _lines(part: Any) -> list[str]:
    for block in part.iter(*_BLOCKS):
        block.text, block.tail = f"\n{block.text or ''}", f"\n{block.tail or ''}"
    return [" ".join(line.split()) for line in part.text_content().split("\n") if line.strip()]
