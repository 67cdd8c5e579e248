"""Parses amounts: a number's sign, value and unit, however an English text writes them.

It runs in graph.

Two amounts differ only if every reading of the one differs from every reading of the other.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.text import dates, speakers
from tfsumm.text.encoding import following, previous
from tfsumm.text.number_words import SPELLED, as_digits
from tfsumm.text.tracing import traced
from tfsumm.text.word_splitter import split_by, valid_start

_SCALE_NAMES = {
    **{"k|thousand": 1e3, "lakh": 1e5, "m|mn|mln|million": 1e6, "crore": 1e7},
    **{"b|bn|bln|billion": 1e9, "t|tn|trillion": 1e12},
}
_SCALES = {name: size for names, size in _SCALE_NAMES.items() for name in names.split("|")}
# For each kind of quantity, its units' names and their size. A pound may be money or a weight.
_KINDS: tuple[dict[str, float], ...] = (
    {"%|percent|per cent|pct": 1},
    {"percentage point|pp": 1, "basis point|bp": 0.01},
    {"$|dollar|dlr|usd|buck": 1, "cent|ct": 0.01},
    {"€|euro|eur": 1},
    {"£|pound|lb|gbp": 1},
    {"mcg|ug|microgram": 1e-6, "mg|milligram": 1e-3, "g|gram": 1, "kg|kilogram|kilo": 1e3},
    {"ml|milliliter|millilitre|cc": 1e-3, "l|liter|litre": 1},
    {"mm|millimeter|millimetre": 1e-3, "cm|centimeter|centimetre": 0.01, "meter|metre": 1}
    | {"km|kilometer|kilometre": 1e3, "inch|inche": 0.0254, "foot|feet|ft": 0.3048, "mile": 1609.3},
    {"seconds|sec": 1 / 60, "minute|min": 1, "hour|hr": 60, "day": 1440, "week|wk": 10080}
    | {"month": 43800, "year|yr": 525600, "decade": 5256000},
)
_UNITS = {
    name: (kind, size)
    for kind, sizes in enumerate(_KINDS, 1)
    for names, size in sizes.items()
    for name in names.split("|")
}
_UNITS |= dict.fromkeys(("µg", "μg"), _UNITS["ug"])  # the micro sign, and the Greek letter
_UNIT = "|".join(sorted(filter(lambda name: name[0].isalpha(), _UNITS), key=len, reverse=True))
_DECIMAL_COMMA = r"(?:\d{1,3}(?:\.\d{3}){1,4}|\d{1,15}),\d\d?\b|\d{1,3}(?:\.\d{3}){2,4}\b|0,\d+"
_NUMBER = rf"{_DECIMAL_COMMA}|\d{{1,15}}(?:(?:,\d\d){{0,4}}(?:,\d{{3}}){{1,5}})?(?:\.\d+)?|\B\.\d+"
_GROUPED = r"[1-9]\d?(?:,\d\d){1,4},\d{3}\b"  # in India; its start looks like a decimal comma
_AMOUNT = (
    rf"{dates.TOKEN}|(?i:(?:([$€£]) ?([-−])?)?({SPELLED})?({_GROUPED}|{_NUMBER})"
    rf"(?: ?({'|'.join(_SCALES)})\b)?(?:[ -]?(?:(%)|({_UNIT})s?\b))?)"
)
# These make one form of what is written in several. They apply before words become digits.
_SAME_MEANING = (
    (rf"(?m)^ *\d{{1,2}}[.)] |{speakers.ANONYMOUS}|[\x00{SPELLED}{dates.MARK}]", " "),
    (r"(?i)(\d) thousand\b", r"\1k"),
    (rf"(?i)\ban? ((?:{_UNIT}|million|billion)\b)", r"one \1"),
    (r"(?i)\b(?:a couple(?: of)?|twice|both)\b", "two"),
    (r"(?i)\ba dozen\b", "twelve"),
    (r"(?i)\bonce\b", "one"),
    (r"(?i)\b(?:noon|midday|midnight)\b", "at zero ;"),  # as an hour, it is 12 or 24 too
)
# Numbers that `find` would misread: 1 200, a list such as 1,2,3, powers, and fractions in words.
UNREAD = (
    rf"(?i)\C*(?:\b\d{{1,3}},?\p{{Zs}}\d{{3}}\b|\d,\d\d?,\d\d?(?:[^\d,]|$)|\d(?:e|\^| ?[x×] ?)-?\d"
    rf"|[^\PN0-9]|\bhalf (?:of|an?|{SPELLED}1)\b|and a half|\b(?:quarters|thirds)\b"
    rf"|\b(?:quarter|{SPELLED}\d+) of {SPELLED}1 )\C*"
)
_HEDGES = "about|around|approximately|approx|roughly|some|nearly|almost|over|under|than|least|most"
_HEDGED_BY, _ROUNDED_BY = 0.1, 0.15  # the most that either changes an amount, as a share of it
_MOST_OVER_FLOOR = 1.5
_LARGEST_PLAIN_WORD = 10  # "one of them" and "the two" are no amounts, and "two weeks" is
_LARGEST_DAY = 31  # "3/11" may be a date, a fraction or a score
_SCALE_NOTE = r"(?i)\C*(?:(?:in |[$€£(] ?)(?:[mb]illion|thousand)|['’]000|[$€£](?:[km]|bn)\b)\C*"
_MINUS = r"(?i)(?:\C*(?:[\pL:,] +|[(\[=]))[-–−]|\C*\b(?:minus|negative) "
_DECREASE = (
    r"(?i)\C*\b(?:below|under|down|less|low|minus|negative|los[est]|f[ae]ll|drop|cut|de[cf]|shr"
    r"|contract|reduc|short)\C*"
)


class Amounts(NamedTuple):
    """The amounts of some texts. Each field is [amounts, ...]."""

    owners: tf.Tensor  # each one's text
    figures: tf.Tensor  # as written, such as 1.2
    steps: tf.Tensor  # the worth of the figure's last digit, such as 0.1
    scales: tf.Tensor  # [amounts, 2 readings]; "5m" is 5 or 5 million, and "1.500" is 1.5 or 1,500
    signs: tf.Tensor  # -1 or 1; 0 where a word may hold the sign, as in "it fell 4%"
    kinds: tf.Tensor  # of quantity; 0 if it has no unit, -1 for a date and -2 for a time
    sizes: tf.Tensor  # of its unit
    moments: dates.Moments
    is_claimed: tf.Tensor  # false for "one of them", "COVID-19" and "3/11"
    is_bare: tf.Tensor  # nothing says what it counts, so it may be a day, an hour or a table's cell
    lacks_scale: tf.Tensor  # its scale may stand elsewhere, as above a table
    is_hedged: tf.Tensor
    is_floor: tf.Tensor  # as after "more than"
    in_range: tf.Tensor  # it is one end of "40 to 55"
    before: tf.Tensor  # the text since the amount before
    written: tf.Tensor

    def only(self, wanted: tf.Tensor) -> "Amounts":
        indices = tf.where(wanted)[:, 0]
        return tf.nest.map_structure(lambda part: tf.gather(part, indices), self)

    @property
    def is_year(self) -> tf.Tensor:
        return (self.kinds == 0) & (self.figures >= 1800) & (self.figures < 2200)


def in_digits(texts: tf.Tensor) -> tf.Tensor:
    """Rewrites the numbers in `texts` [batch] in digits, as `find` needs them."""
    for pattern, rewrite in _SAME_MEANING:
        texts = tf.strings.regex_replace(texts, pattern, rewrite)
    texts = dates.as_tokens(as_digits(texts))
    texts = tf.strings.regex_replace(texts, r"(\d) and a half\b", r"\1.5")
    texts = tf.strings.regex_replace(texts, rf"\bpoint {SPELLED}(\d)", r"0.\1")
    return tf.strings.regex_replace(texts, rf"(?i)\bbetween ({_AMOUNT}) and ", r"\1 to ")


def without(texts: tf.Tensor) -> tf.Tensor:
    """Returns `texts` without their amounts."""
    return tf.strings.regex_replace(texts, _AMOUNT, " ")


def find(texts: tf.Tensor) -> Amounts:
    """Returns the amounts, dates and times of `texts` [batch], which are `in_digits`."""
    matches = tf.strings.regex_full_match
    parts = split_by(texts, _AMOUNT, keep=r"\C+")[0]
    is_amount, rows = matches(parts.values, _AMOUNT), parts.value_rowids()
    indices, between = tf.where(is_amount)[:, 0], tf.where(is_amount, "", parts.values)
    before = tf.where(previous(rows) == rows, previous(between), "")
    after = tf.where(following(rows) == rows, following(between), "")
    amounts, owners, before, after = (
        tf.gather(x, indices) for x in (parts.values, rows, before, after)
    )

    def group(numbers: str) -> tf.Tensor:
        return tf.strings.lower(
            tf.strings.regex_replace(amounts, f"^(?:{_AMOUNT})$", numbers), "utf-8"
        )

    currency, is_spelled, number, scale = (
        group(r"\1"),
        group(r"\3") != "",
        group(r"\4"),
        group(r"\5"),
    )
    figures, steps = _figures(number)
    unit, moments = tf.where(currency == "", group(r"\6\7"), currency), dates.read(amounts)
    kinds, sizes = (_looked_up(unit, {k: v[n] for k, v in _UNITS.items()}, n) for n in (0, 1))
    kinds -= tf.cast(moments.is_date, tf.float64) + 2 * tf.cast(moments.is_time, tf.float64)
    is_bare = (kinds == 0) & (scale == "")
    is_bare &= (
        is_spelled
        | matches(before, r"(?i)\C*\b(?:at|by|until|till|before|after|on|the|may|march) ")
        | matches(before, r"(?i)\C*\b(?:jan|feb|apr|ju[nl]|aug|sep|oct|nov|dec)\w*\.? ")
        | ~matches(after, r" \pL\C*")
        | matches(after, rf"(?i) (?:{dates.FUNCTION_WORD}|may\b|march\b)\C*")
    )

    # "From 4 to 9" is a change, of which a summary may give either end alone.
    is_next = previous(owners + 1) == owners + 1
    is_high = is_next & matches(before, r" ?(?:-|–|to|or) ?") & (figures > previous(figures))
    is_high &= ~previous(matches(before, r"(?i)\C*\bfrom ?")) & (previous(kinds) >= 0)
    is_high &= (previous(kinds) == 0) | (previous(kinds) == kinds)
    is_low = following(is_high)
    kinds, sizes = (tf.where(is_low & (kinds == 0), following(x), x) for x in (kinds, sizes))

    worth = _looked_up(scale, _SCALES, 1)
    is_numerator = following(is_next & (before == "/"))
    other = tf.where(matches(number, r"[1-9]\d{0,2}\.\d{3}"), 1000 * worth, worth)
    other = tf.where(is_numerator, tf.math.divide_no_nan(worth, following(figures)), other)
    shares_scale = following(is_next & (scale != "") & matches(before, r" ?(?:-|–|to|or|and) ?"))
    other = tf.where(shares_scale & (scale == ""), following(worth), other)
    is_unsure = matches(scale, ".") & (unit == "")
    scales = tf.stack([tf.where(is_unsure, tf.ones_like(worth), worth), other], axis=1)
    has_note = matches(texts, _SCALE_NOTE)
    lacks_scale = (scale == "") & (is_bare | tf.reduce_any(has_note))

    is_stated = matches(before, r"(?i)\C*(?:\+|\b(?:at|to|of|is|was|are|were|be|reached) )")
    is_stated &= ~tf.gather(matches(texts, _DECREASE), owners)
    is_negative = matches(before, _MINUS) | (group(r"\2") != "") | (~is_next & (before == "−"))
    signs = tf.where(is_negative, -1, tf.cast(is_stated, tf.int32))

    is_claimed = ~is_spelled | (figures * worth > _LARGEST_PLAIN_WORD)
    is_claimed |= (kinds > 0) & (figures != 1)  # "twice a day" may be written "daily"
    is_claimed &= ~matches(before, r"\C*[A-Za-z]-?") | (currency != "")
    is_small_pair = is_numerator & (tf.maximum(figures, following(figures)) <= _LARGEST_DAY)
    is_claimed &= ~(is_small_pair | previous(is_small_pair))
    is_hedged = matches(before, rf"(?i)\C*\b(?:{_HEDGES}|up to|as)\.? ?")
    is_floor = matches(before, r"(?i)\C*\b(?:more than|over|at least) ?")
    marks = (is_claimed, is_bare, lacks_scale, is_hedged, is_floor, is_low | is_high)
    return Amounts(
        owners, figures, steps, scales, signs, kinds, sizes, moments, *marks, before, amounts
    )


def _figures(numbers: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the value of each of `numbers` [n], and the place value of its last digit."""
    with_point = tf.strings.regex_replace(tf.strings.regex_replace(numbers, r"\.", ""), ",", ".")
    digits = tf.where(tf.strings.regex_full_match(numbers, _DECIMAL_COMMA), with_point, numbers)
    digits = tf.strings.substr("0" + tf.strings.regex_replace(digits, ",", ""), 0, 30)
    decimals = tf.strings.length(tf.strings.regex_replace(digits, r"^\d+\.?", ""))
    steps = tf.constant(0.1, tf.float64) ** tf.cast(decimals, tf.float64)
    return tf.strings.to_number(digits, tf.float64), steps


def are_equal(ours: Amounts, theirs: Amounts) -> tf.Tensor:
    """Returns whether a summary may write theirs as ours, to the digits that it gives, as [ours,
    theirs].
    """
    expanded_ours = tf.nest.map_structure(lambda part: part[:, None], ours)
    slack = tf.minimum(expanded_ours.steps / 2, _ROUNDED_BY * expanded_ours.figures)
    slack = tf.maximum(
        slack, _HEDGED_BY * expanded_ours.figures * tf.cast(expanded_ours.is_hedged, tf.float64)
    )
    above = tf.maximum(
        slack,
        (_MOST_OVER_FLOOR - 1)
        * expanded_ours.figures
        * tf.cast(expanded_ours.is_floor, tf.float64),
    )
    lacks_unit = (expanded_ours.kinds == 0) | (theirs.kinds == 0)
    converted = theirs.figures * tf.where(
        lacks_unit, tf.ones_like(expanded_ours.sizes), theirs.sizes / expanded_ours.sizes
    )
    # [ours, theirs, our readings, their readings]
    values = converted[..., None, None] * theirs.scales[:, None] / expanded_ours.scales[..., None]
    low, high = (
        x[..., None, None]
        for x in (expanded_ours.figures - 1.001 * slack, expanded_ours.figures + 1.001 * above)
    )
    is_near = tf.reduce_any((low <= values) & (values <= high), axis=[2, 3])
    is_near |= (expanded_ours.figures == converted) & (expanded_ours.is_bare | theirs.lacks_scale)
    is_near &= (lacks_unit | (expanded_ours.kinds == theirs.kinds)) & (
        expanded_ours.signs * theirs.signs >= 0
    )
    is_near &= (expanded_ours.kinds >= 0) & (theirs.kinds >= 0)
    # The year alone is too little to stand for a claim's day.
    has_day = expanded_ours.moments.readings[..., 0, 2] > 0
    is_named = tf.transpose(_may_name(theirs, ours)) & ~(has_day & theirs.is_year)
    return (
        is_near | dates.are_equal(ours.moments, theirs.moments) | is_named | _may_name(ours, theirs)
    )


def _may_name(numbers: Amounts, moments: Amounts) -> tf.Tensor:
    """Returns whether a plain number may stand for a date or a time, as [numbers, moments]."""
    parts = tf.cast(moments.moments.parts, tf.float64)
    is_part = tf.reduce_any(tf.floor(numbers.figures)[:, None, None] == parts, axis=2)
    return is_part & (numbers.is_bare | numbers.is_year)[:, None] & (moments.kinds < 0)


def in_units_of(claim: tf.Tensor, evidence: tf.Tensor) -> tf.Tensor:
    """Rewrites each amount of one claim that its evidence has only in another unit, as the evidence
    has it.
    """
    every = find(tf.stack([claim, evidence]))
    ours, theirs = every.only(every.owners == 0), every.only(every.owners == 1)
    equal = are_equal(ours, theirs)
    is_alike = (ours.scales[:, 1] * ours.sizes)[:, None] == theirs.scales[:, 1] * theirs.sizes
    is_alike |= (ours.figures[:, None] == theirs.figures) | (ours.kinds[:, None] != theirs.kinds)
    converts = tf.reduce_any(equal, 1) & ~tf.reduce_any(equal & is_alike, 1) & ~ours.in_range
    first = tf.argmax(tf.pad(tf.cast(equal, tf.int32), [[0, 0], [0, 1]]), 1)
    new = tf.gather(tf.concat([theirs.written, [""]], 0), first)
    last = tf.reduce_sum(tf.strings.length(ours.before + ours.written))
    start = tf.strings.reduce_join(ours.before + tf.where(converts, new, ours.written))
    return start + tf.strings.substr(claim, last, -1)


def counts(summary: str, document: str) -> tuple[int, int]:
    """Counts the summary's amounts that its document has, and all of the summary's amounts."""
    held = _traced_presence()(tf.constant([summary, document])).numpy()
    return int(held.sum()), len(held)


@functools.cache
def _traced_presence() -> Callable[[tf.Tensor], tf.Tensor]:
    def presence(pair: tf.Tensor) -> tf.Tensor:
        summary, document = tf.unstack(in_digits(valid_start(pair, tf.int32.max)))
        ours = find(summary[None])
        return tf.reduce_any(are_equal(ours.only(ours.is_claimed), find(document[None])), axis=1)

    return traced(presence, tf.TensorSpec([2], tf.string))


def _looked_up(names: tf.Tensor, table: dict[str, Any], default: float) -> tf.Tensor:
    index = tf.argmax(tf.pad(tf.cast(names[:, None] == list(table), tf.int32), [[0, 0], [1, 0]]), 1)
    return tf.gather(tf.constant([default, *table.values()], tf.float64), index)
