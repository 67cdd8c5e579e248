"""The tags with which public corpora mark sentences and line breaks."""

import re

# Between quote marks, or spaced like a word within a sentence, a tag is text that speaks of it.
_LINE_BREAK = re.compile(r"""(?!(?<=["'`“])<[^>]*>["'`”]|(?<=\w )<[^>]*> [a-z])(?i:<br ?/?>)""")
# These two are tags after a sentence's end or between two words, and text in "head -n <n>".
_SEPARATOR = re.compile(r"""([.!?]["'”]* ?|\w(?=<[qn]>\w))<[qn]>""")
_CUT = "\0"


def without_tags(text: str) -> str:
    """`text` with a line break for each tag."""
    if "<" not in text or _CUT in text:
        return text
    marked = _LINE_BREAK.sub(_CUT, text)
    if "</q>" not in text:  # else it is HTML's quotation
        marked = _SEPARATOR.sub(lambda found: found[1] + _CUT, marked)
    for name in "tsTS":
        if text.lstrip().startswith(f"<{name}>") and text.rstrip().endswith(f"</{name}>"):
            marked = re.sub(f"</?{name}>", _CUT, marked)
    if _CUT not in marked:
        return text
    return "\n".join(filter(None, map(str.strip, marked.split(_CUT))))
