"""Parses dates and clock times, however an English text writes them. It runs in graph."""

from typing import NamedTuple

import tensorflow as tf

MARK = "\ue002"  # a private character, which encloses each date or time that has been rewritten
# Kind, then year, month, day and a flag; or else hour, minute, nothing, and a or p.
TOKEN = rf"{MARK}[DT](?:_[0-9A-Za-z]*){{4}}{MARK}"
# After one of these words, a number counts nothing: compare "on March 5 at noon" and "5 people".
FUNCTION_WORD = (
    r"(?i:a|an|the|and|or|but|to|in|at|on|of|by|for|from|with|until|till|after|before|as|when|if"
    r"|is|was|are|were|will|this|that|next|last|it|he|she|they|we|i|you)\b"
)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_SURE_MONTH = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|apr(?:il)?|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_MONTH = rf"\b({_SURE_MONTH}|M(?:ay|AY|ar|arch|ARCH))\b"  # "may" and "march" are verbs too
_DAY, _YEAR = r"(3[01]|[12]\d|0?[1-9])(?i:st|nd|rd|th)?\b", r"((?:1[89]|2[01])\d\d)\b"
_HOUR, _SECONDS = r"\b([01]?\d|2[0-4])", r"(?::[0-5]\d(?:\.\d+)?)?"
_DAY_MONTH = rf"(^|[^\w.,$€£]){_DAY}(?: of |[ -]){_MONTH}"
# The first that matches wins. The flag `x` says that the day and the month may be exchanged.
_FORMS = (
    (rf"\b{_YEAR}[-/.](\d\d?)[-/.](\d\d?)(?:\b|T)", r"<D_\1_\2_\3_>"),
    (rf"\b(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}", r"<D_\3_\1_\2_x>"),
    (r"\b(\d\d?)/(\d\d?)/(\d\d)\b", r"<D_\3_\1_\2_x>"),
    (rf"\b(0?[1-9]|1[0-2])/{_YEAR}", r"<D_\2_\1__>"),
    (rf"{_MONTH}\.? (?:the )?{_DAY} ?,? {_YEAR}", r"<D_\3_\1_\2_>"),
    (rf"{_DAY_MONTH}\.?,?[ -]{_YEAR}", r"\1<D_\4_\3_\2_>"),
    (rf"{_MONTH}\.?(?:,| of)? {_YEAR}", r"<D_\2_\1__>"),
    (rf"{_MONTH}\.? {_DAY}($|\n| ?[.,;:!?)–-](?:\D|$)| {FUNCTION_WORD})", r"<D__\1_\2_>\3"),
    (_DAY_MONTH, r"\1<D__\3_\2_>"),
    (rf"{_HOUR}(?:[:.]([0-5]\d){_SECONDS})?\p{{Zs}}?([AaPp])\.?[Mm]\b", r"<T_\1_\2__\3>"),
    (rf"{_HOUR}:([0-5]\d){_SECONDS}(?:\b|Z)", r"<T_\1_\2__>"),
    (rf"(?i){_HOUR} o['’]clock", r"<T_\1___>"),
)


class Moments(NamedTuple):
    """Dates and times. A field that the text leaves out is 0. Each field is [tokens, ...]."""

    is_date: tf.Tensor
    is_time: tf.Tensor
    # [tokens, 2 readings, 3]: the year's last two digits, the month and the day; or else the minute
    # of the day, counted from 1. "3/4/2025" and "3:30" each have two different readings.
    readings: tf.Tensor
    parts: tf.Tensor  # [tokens, 6]; the plain numbers that may stand for it, as "at 3" does


def as_tokens(texts: tf.Tensor) -> tf.Tensor:
    """Returns `texts` [batch], with each date and time as one `TOKEN`, in which no clause ends."""
    for pattern, rewrite in _FORMS:
        rewrite = rewrite.replace("<", MARK).replace(">", MARK)
        texts = tf.strings.regex_replace(texts, pattern, rewrite)
    return texts


def read(tokens: tf.Tensor) -> Moments:
    """Parses `tokens` [n]. One that is no `TOKEN` is neither a date nor a time."""

    def field(number: int) -> tf.Tensor:
        pattern = rf"^(?:{MARK}(.)_(.*)_(.*)_(.*)_(.*){MARK}$|\C*)"
        return tf.strings.lower(tf.strings.regex_replace(tokens, pattern, rf"\{number}"))

    kind, *fields, flag = map(field, range(1, 6))
    first, second, day = (
        tf.strings.to_number("0" + tf.strings.regex_replace(date_field, r"\D", ""), tf.int32)
        for date_field in fields
    )
    is_named = tf.strings.substr(fields[1], 0, 3)[:, None] == _MONTHS.split()
    year, month = first, second + tf.reduce_sum(tf.where(is_named, tf.range(1, 13), 0), axis=1)
    date = tf.stack([year % 100, month, day], axis=1)
    dates = tf.stack(
        [date, tf.where(flag[:, None] == "x", tf.gather(date, [0, 2, 1], axis=1), date)], 1
    )

    hour, minute = first % 12, second
    morning, is_late = 60 * hour + minute + 1, (flag == "p") | ((flag == "") & (first > 12))
    either = tf.stack([is_late, is_late | (flag == "")], axis=1)
    times = tf.where(either, morning[:, None] + 720, morning[:, None])[..., None] * [1, 0, 0]

    is_date = kind == "d"
    # "Three thirty" is read as 330, and "a quarter to four" names the next hour.
    nearest = hour + tf.cast(minute > 30, tf.int32)
    clock = [
        hour,
        hour + 12,
        nearest,
        tf.where(minute > 0, minute, hour),
        100 * hour + minute,
        100 * (hour + 12) + minute,
    ]
    parts = tf.where(is_date[:, None], tf.stack([year, month, day] * 2, 1), tf.stack(clock, 1))
    return Moments(is_date, kind == "t", tf.where(is_date[:, None, None], dates, times), parts)


def are_equal(ours: Moments, theirs: Moments) -> tf.Tensor:
    """Returns whether two are of one kind, and differ in no field that both give, as [ours,
    theirs].
    """
    left, right = ours.readings[:, None, :, None], theirs.readings[None, :, None]
    agrees = tf.reduce_all((left == right) | (left == 0) | (right == 0), axis=4)
    is_alike = (ours.is_date[:, None] & theirs.is_date) | (ours.is_time[:, None] & theirs.is_time)
    return is_alike & tf.reduce_any(agrees, axis=[2, 3])
