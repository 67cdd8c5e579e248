"""Handles the tags in a field: HTML, and public corpora's marks for sentences and line breaks."""

import re

from tfsumm.data.formats import html_format

# Between quote marks, or spaced like a word within a sentence, a tag is text that speaks of it.
_LINE_BREAK = re.compile(r"""(?!(?<=["'`“])<[^>]*>["'`”]|(?<=\w )<[^>]*> [a-z])(?i:<br ?/?>)""")
# These two are tags after a sentence's end or between two words, and text in "head -n <n>".
_SEPARATOR = re.compile(r"""([.!?]["'”]* ?|\w(?=<[qn]>\w))<[qn]>""")
_BLOCK = "p|div|html|body|h[1-6]|ul|ol|li|table|span|blockquote"
_BLOCK_END = re.compile(rf"(?i)</(?:{_BLOCK})>$")
_CUT = "\0"


def is_html(text: str) -> bool:
    """Returns whether a text is HTML.

    A text that only mentions tags neither starts nor ends with one.
    """
    bare = text.strip()
    at_an_edge = re.match(rf"(?i)<(?:{_BLOCK}|!doctype)\b", bare) or _BLOCK_END.search(bare[-20:])
    return bool(at_an_edge and re.search(rf"(?i)</(?:{_BLOCK})>", bare))


def without_tags(text: str) -> str:
    """Returns `text` with a line break for each tag."""
    if "<" not in text or _CUT in text:
        return text
    if is_html(text):
        return "\n".join(html_format.all_lines(text))
    marked = _LINE_BREAK.sub(_CUT, text)
    if "</q>" not in text:  # else it is HTML's quotation
        marked = _SEPARATOR.sub(lambda match: match[1] + _CUT, marked)
    for name in "tsTS":
        if text.lstrip().startswith(f"<{name}>") and text.rstrip().endswith(f"</{name}>"):
            marked = re.sub(f"</?{name}>", _CUT, marked)
    if _CUT not in marked:
        return text
    return "\n".join(filter(None, map(str.strip, marked.split(_CUT))))
