"""Amounts: a number's value and unit, however an English text writes them. In graph."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.text import speakers
from tfsumm.text.encoding import following, previous
from tfsumm.text.number_words import SPELLED, as_digits
from tfsumm.text.tokenizer import split_by, valid_start
from tfsumm.text.tracing import traced

_SCALES = {"k": 1e3, "million": 1e6, "mln": 1e6, "billion": 1e9, "bln": 1e9, "bn": 1e9}
_SCALES |= {"trillion": 1e12}
# For each kind of quantity, its units' names and their size. A pound may be money or a weight.
_KINDS: tuple[dict[str, float], ...] = (
    {"%|percent|per cent|pct": 1},
    {"$|dollar|dlr|usd|buck": 1, "cent|ct": 0.01},
    {"€|euro|eur": 1},
    {"£|pound|lb|gbp": 1},
    {"mcg|µg|microgram": 1e-6, "mg|milligram": 1e-3, "g|gram": 1, "kg|kilogram|kilo": 1e3},
    {"ml|milliliter|millilitre|cc": 1e-3, "liter|litre": 1},
    {"mm|millimeter|millimetre": 1e-3, "cm|centimeter|centimetre": 0.01, "meter|metre": 1}
    | {"km|kilometer|kilometre": 1e3},
    {"inch|inche": 1, "foot|feet|ft": 12, "mile": 63360},
    {"minute|min": 1, "hour|hr": 60, "day": 1440, "week|wk": 10080, "month": 43800}
    | {"year|yr": 525600, "decade": 5256000},
)
_UNITS = {
    name: (kind, size)
    for kind, sizes in enumerate(_KINDS, 1)
    for names, size in sizes.items()
    for name in names.split("|")
}
_UNIT = "|".join(sorted(filter(lambda name: name[0].isalpha(), _UNITS), key=len, reverse=True))
_NUMBER = r"\d{1,15}(?:,\d{3})*(?:\.\d+)?"
_AMOUNT = (
    rf"(?i:([$€£])? ?({SPELLED})?\b({_NUMBER})(?: ?({'|'.join(_SCALES)})\b)?"
    rf"(?:[ -]?(?:(%)|({_UNIT})s?\b))?)"
)
_MONTHS = "january february march april may june july august september october november december"
# These make one form of what is written in several. They apply before words become digits.
_SAME_MEANING = (
    (rf"(?m)^ *\d{{1,2}}[.)] |{speakers.ANONYMOUS}|\x00", " "),
    (r"\b(\d{1,3}), (\d{3})(?:(,) (\d{3}))?\b", r"\1,\2\3\4"),  # as tokenized text has it
    (r"(?i)(\d) thousand\b", r"\1k"),
    (r"([$€£] ?[\d.,]+) ?[mM]\b", r"\1 million"),
    (rf"(?i)\ban? ((?:{_UNIT}|million|billion)\b)", r"one \1"),
    (r"(?i)\b(?:a couple(?: of)?|twice|both)\b", "two"),
    (r"(?i)\ba dozen\b", "twelve"),
    (r"(?i)\bonce\b", "one"),
)
_HEDGES = "about|around|approximately|approx|roughly|some|nearly|almost|over|under|than|least|most"
_HEDGED_BY = 0.1  # how far a hedged amount may be from the true one, as a share of it
_MOST_OVER_FLOOR = 1.5
_LARGEST_PLAIN_WORD = 10  # "one of them" and "the two" are no amounts, and "two weeks" is


class Amounts(NamedTuple):
    """Each is [amounts]."""

    owners: tf.Tensor  # each one's text
    figures: tf.Tensor  # as written, such as 1.2
    scales: tf.Tensor  # such as a billion
    steps: tf.Tensor  # the worth of the figure's last digit, such as 0.1
    kinds: tf.Tensor  # of quantity; 0 if it has no unit
    sizes: tf.Tensor  # of its unit
    is_claimed: tf.Tensor  # false for a small number in words that has no unit
    is_hedged: tf.Tensor
    is_floor: tf.Tensor  # as after "more than"
    in_range: tf.Tensor  # it is one end of "40 to 55"
    before: tf.Tensor  # the text since the amount before
    written: tf.Tensor  # as its text has it, with any space before it

    def only(self, wanted: tf.Tensor) -> "Amounts":
        return Amounts(*(tf.gather(part, tf.where(wanted)[:, 0]) for part in self))


def in_digits(texts: tf.Tensor) -> tf.Tensor:
    """`texts` [batch], as `find` takes them."""
    for pattern, rewrite in _SAME_MEANING:
        texts = tf.strings.regex_replace(texts, pattern, rewrite)
    texts = as_digits(texts)
    texts = tf.strings.regex_replace(texts, r"(\d) and a half\b", r"\1.5")
    texts = tf.strings.regex_replace(texts, rf"\bpoint {SPELLED}(\d)", r"0.\1")
    return tf.strings.regex_replace(texts, rf"(?i)\bbetween ({_AMOUNT}) and ", r"\1 to ")


def without(texts: tf.Tensor) -> tf.Tensor:
    """The other words of `texts`."""
    return tf.strings.regex_replace(texts, _AMOUNT, " ")


def find(texts: tf.Tensor) -> Amounts:
    """Those of `texts` [batch], which are `in_digits`."""
    pieces = split_by(texts, _AMOUNT, keep=r"\C+")[0]
    is_amount = tf.strings.regex_full_match(pieces.values, _AMOUNT)
    places, rows = tf.where(is_amount)[:, 0], pieces.value_rowids()
    between = tf.where(is_amount | (following(rows) != rows), "", pieces.values)
    found, owners, before = (tf.gather(x, places) for x in (pieces.values, rows, previous(between)))

    def group(numbers: str) -> tf.Tensor:
        return tf.strings.lower(tf.strings.regex_replace(found, f"^{_AMOUNT}$", numbers))

    digits = tf.strings.regex_replace(group(r"\3"), ",", "")
    figures = tf.strings.to_number(digits, tf.float64)
    decimals = tf.strings.length(tf.strings.regex_replace(digits, r"^\d+\.?", ""))
    steps = tf.constant(0.1, tf.float64) ** tf.cast(decimals, tf.float64)
    scales = _looked_up(group(r"\4"), _SCALES, 1)
    unit = tf.where(group(r"\1") == "", group(r"\5\6"), group(r"\1"))
    kinds, sizes = (_looked_up(unit, {k: v[n] for k, v in _UNITS.items()}, n) for n in (0, 1))

    # "From 4 to 9" is a change, of which a summary may give either end alone.
    matches = tf.strings.regex_full_match
    is_high = matches(before, r" ?(?:-|–|to|or) ?") & (previous(owners + 1) == owners + 1)
    is_high &= (figures > previous(figures)) & ~previous(matches(before, r"(?i)\C*\bfrom ?"))
    is_high &= (previous(kinds) == 0) | (previous(kinds) == kinds)
    is_low = following(is_high)
    scales = tf.where(is_low & (scales == 1), following(scales), scales)
    kinds, sizes = (tf.where(is_low & (kinds == 0), following(x), x) for x in (kinds, sizes))
    is_claimed = (group(r"\2") == "") | (figures * scales > _LARGEST_PLAIN_WORD)
    is_claimed |= (kinds > 0) & (figures != 1)  # "twice a day" may be written "daily"
    is_hedged = matches(before, rf"(?i)\C*\b(?:{_HEDGES}|up to|as)\.? ?")
    is_floor = matches(before, r"(?i)\C*\b(?:more than|over|at least) ?")
    marks = (is_claimed, is_hedged, is_floor, is_low | is_high)
    return Amounts(owners, figures, scales, steps, kinds, sizes, *marks, before, found)


def are_equal(ours: Amounts, theirs: Amounts) -> tf.Tensor:
    """[ours, theirs]: whether a summary may write theirs as ours, to the digits that it gives."""
    own = Amounts(*(part[:, None] for part in ours))
    slack = tf.maximum(own.steps / 2, _HEDGED_BY * own.figures * tf.cast(own.is_hedged, tf.float64))
    lacks_unit = (own.kinds == 0) | (theirs.kinds == 0)
    in_our_unit = tf.where(lacks_unit, tf.ones_like(own.sizes), theirs.sizes / own.sizes)
    value = theirs.figures * theirs.scales / own.scales * in_our_unit
    # A table may say only once that its figures are millions.
    lacks_scale = (own.scales == 1) | (theirs.scales == 1)
    has_figure = lacks_scale & (own.figures == theirs.figures * in_our_unit)
    is_near = tf.abs(value - own.figures) <= slack * 1.001
    is_near |= own.is_floor & (value >= own.figures) & (value <= _MOST_OVER_FLOOR * own.figures)
    return (is_near | has_figure) & (lacks_unit | (own.kinds == theirs.kinds))


def are_in(ours: Amounts, document: tf.Tensor) -> tf.Tensor:
    """[ours]: whether one document, `in_digits`, has each. A month's name is its number too."""
    is_named = [
        tf.strings.regex_full_match(document, rf"(?i)\C*\b{m}\b\C*") for m in _MONTHS.split()
    ]
    is_month = (ours.figures[:, None] == range(1, 13)) & is_named & (ours.kinds == 0)[:, None]
    return tf.reduce_any(tf.concat([are_equal(ours, find(document[None])), is_month], 1), axis=1)


def in_units_of(claim: tf.Tensor, evidence: tf.Tensor) -> tf.Tensor:
    """One claim, with each amount that its evidence has only in another unit written as there."""
    every = find(tf.stack([claim, evidence]))
    ours, theirs = every.only(every.owners == 0), every.only(every.owners == 1)
    equal = are_equal(ours, theirs)
    is_alike = (ours.scales * ours.sizes)[:, None] == theirs.scales * theirs.sizes
    is_alike |= (ours.figures[:, None] == theirs.figures) | (ours.kinds[:, None] != theirs.kinds)
    converts = tf.reduce_any(equal, 1) & ~tf.reduce_any(equal & is_alike, 1) & ~ours.in_range
    first = tf.argmax(tf.pad(tf.cast(equal, tf.int32), [[0, 0], [0, 1]]), 1)
    new = tf.strings.strip(tf.gather(tf.concat([theirs.written, [""]], 0), first))
    space = tf.strings.regex_replace(ours.written, r"\S\C*", "")
    last = tf.reduce_sum(tf.strings.length(ours.before + ours.written))
    start = tf.strings.reduce_join(ours.before + tf.where(converts, space + new, ours.written))
    return start + tf.strings.substr(claim, last, -1)


def counts(summary: str, document: str) -> tuple[int, int]:
    """How many of a summary's amounts its document has, and how many it claims."""
    held = _traced_presence()(tf.constant([summary, document])).numpy()
    return int(held.sum()), len(held)


@functools.cache
def _traced_presence() -> Callable[[tf.Tensor], tf.Tensor]:
    def presence(pair: tf.Tensor) -> tf.Tensor:
        summary, document = tf.unstack(in_digits(valid_start(pair, tf.int32.max)))
        ours = find(summary[None])
        return are_in(ours.only(ours.is_claimed), document)

    return traced(presence, tf.TensorSpec([2], tf.string))


def _looked_up(names: tf.Tensor, table: dict[str, Any], default: float) -> tf.Tensor:
    place = tf.argmax(tf.pad(tf.cast(names[:, None] == list(table), tf.int32), [[0, 0], [1, 0]]), 1)
    return tf.gather(tf.constant([default, *table.values()], tf.float64), place)
