"""Lists the words and marks that tell where a sentence ends.

The patterns also run in graph, so they suit RE2.
"""

import re

# A full stop after one of these ends no sentence. Released tokenizers keep it with the word.
ABBREVIATIONS = (
    "mrs|mr|ms|dr|prof|st|jr|sr|vs|al|fig|inc|corp|co|ltd|lt|col|sgt|capt|gen|sen|rep|gov"
)
TITLES = "Dr|Mrs?|Ms|Prof"  # they come before a name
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

CLOSERS = "\"'”’)\\]»“」"
LIST_MARK = r"(?:\d{1,2}[.)]|[-*•–●]) +"
ITEM = r"[-*•–] |\d{1,3}[.)] |[^\s:]{1,20}(?: [^\s:]{1,20})?: "  # or a speaker's turn


def ends_sentence(text: str) -> bool:
    return text.rstrip().rstrip(CLOSERS).endswith((*".!?", *OTHER_STOPS))


def is_item(line: str) -> bool:
    """Returns whether a line starts as an item of a list does, or as a speaker's turn."""
    return bool(re.match(ITEM, line))
