"""Sentence boundaries, for lead baselines, extracts and ROUGE-Lsum."""

import re

# The patterns that end in capitals also run in graph, so they keep to what RE2 has too.
# A full stop after one of these ends no sentence. Released tokenizers keep it with the word.
ABBREVIATIONS = (
    "mrs|mr|ms|dr|prof|st|jr|sr|vs|al|fig|inc|corp|co|ltd|lt|col|sgt|capt|gen|sen|rep|gov"
)
_GERMAN_MONTHS = (
    "januar|februar|märz|april|mai|juni|juli|august|september|oktober|november|dezember"
)
NEVER_LAST = (
    rf"(?i:{ABBREVIATIONS}|mt|ft|rev|hon|pres|maj|adm|messrs|mme|mlle|sra"
    "|bzw|vgl|ggf|cf|approx|dept|bros|ave|blvd|rd|hwy|sq|assn|univ|inst|natl|intl|mfg|pvt|pty|cie"
    "|govt|supt|cmdr|cpl|brig|insp|det|atty|asst|fr|drs|profs|sens|reps)"
)
BEFORE_A_NUMBER = (
    "(?i:jan|feb|mar|apr|jun|jul|aug|sep|sept|oct|okt|nov|dec|dez|ca|no|nos|nr|vol|pp|p|art|sec"
    "|ch|eq|figs|tab|est|abs|tel|ext|rs)"
)
AFTER_AN_ORDINAL = f"(?i:{_GERMAN_MONTHS}|jahrhundert|platz|mal)"
OTHER_STOPS = "。！？।॥؟۔։።။។"  # of other scripts; they need no space after them

_CLOSERS = "\"'”’)\\]»“」"
_END = re.compile(
    rf"(?<![.!?])[.!?]++(?:[{_CLOSERS}]++|\ (?:''|[”)])(?!\S))?\s++"
    rf"|[{OTHER_STOPS}]++[”」]?\s*+|\n\s*+"
)
_WORD_START = r"(?<![^\W_])"
_ABBREVIATED = re.compile(rf"{_WORD_START}(?:{NEVER_LAST}|[A-Z]|(?:\w\.)+[^\W\d])$")
_NUMBERING = re.compile(rf"{_WORD_START}{BEFORE_A_NUMBER}$")
_ORDINAL = re.compile(r"(?<![\w.,])\d{1,2}$")
_ARTICLED_ORDINAL = re.compile(r"(?i)\b(?:der|die|das|dem|den|des|im|zum|zur|vom|beim) \d{1,3}$")
_ORDINALS_NOUN = re.compile(rf"{AFTER_AN_ORDINAL}\b")
_ITEM = re.compile(r"[-*•–] |\d{1,3}[.)] |[^\s:]{1,20}(?: [^\s:]{1,20})?: ")  # or a speaker's turn
_WRAPPED_LINE = 50  # characters from which a line may have been broken only to fit


def ends_sentence(text: str) -> bool:
    return text.rstrip().rstrip(_CLOSERS).endswith((*".!?", *OTHER_STOPS))


def is_item(line: str) -> bool:
    """Whether a line starts as an item of a list does, or as a speaker's turn."""
    return bool(_ITEM.match(line))


def split_sentences(text: str, limit: int | None = None) -> list[str]:
    """The first `limit` sentences, each on one line."""
    sentences: list[str] = []
    start, has_marks = 0, any(mark in text for mark in f".!?{OTHER_STOPS}")
    for end in _END.finditer(text):
        if _goes_on(text, start, end, has_marks):
            continue
        if sentence := " ".join(text[start : end.end()].split()):
            sentences.append(sentence)
        start = end.end()
        if len(sentences) == limit:
            return sentences
    rest = " ".join(text[start:].split())
    return [*sentences, rest] if rest else sentences


def _goes_on(text: str, start: int, end: re.Match, has_marks: bool) -> bool:
    """Whether the sentence that began at `start` goes on past what looks like its `end`."""
    mark, after = end.group(), text[end.end() : end.end() + 48]
    before = text[max(start, end.start() - _WRAPPED_LINE) : end.start()]
    if mark.startswith("\n"):
        if mark.count("\n") > 1 or _ITEM.match(after) or not has_marks:
            return False
        is_long = len(before) == _WRAPPED_LINE and "\n" not in before
        return is_long or after[:1].islower() or before.rstrip().endswith(",")
    if mark.rstrip(" ") != "." or not before[-1:].isalnum():
        return mark[0] == "." and "\n" not in mark and bool(_ABBREVIATED.search(before[-12:]))
    last = before[-12:]
    if _ORDINAL.search(last) and (before.isdigit() or _ORDINALS_NOUN.match(after)):
        return True
    if after[:1].isdigit() and _NUMBERING.search(last):
        return True
    # In text that starts its sentences with capitals, a word in lower case starts none.
    if text[start].isupper() and after.split(" ", 1)[0].rstrip(",.").islower():
        return True
    return bool(_ABBREVIATED.search(last) or _ARTICLED_ORDINAL.search(last))
