"""The tags with which public corpora mark sentences and line breaks."""

import re

_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
# Alone, as in "head -n <n>", it is text; it is a tag after a sentence, or between two words.
_SEPARATOR = re.compile(r"""(?:(?<=[.!?"'”])|(?<=[.!?"'”] )|(?<=\w)(?=<[qn]>\w))<[qn]>""")
_CUT = "\0"


def without_tags(text: str) -> str:
    """`text` with a line break for each tag."""
    if "<" not in text or _CUT in text:
        return text
    marked = _LINE_BREAK.sub(_CUT, text)
    if "</q>" not in text:  # else it is HTML's quotation
        marked = _SEPARATOR.sub(_CUT, marked)
    for name in "ts":
        if text.lstrip().startswith(f"<{name}>") and text.rstrip().endswith(f"</{name}>"):
            marked = re.sub(f"</?{name}>", _CUT, marked)
    if _CUT not in marked:
        return text
    return "\n".join(filter(None, map(str.strip, marked.split(_CUT))))
