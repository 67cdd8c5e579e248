"""Formats a workbook's number or date as its cell shows it."""

import datetime
import decimal
import re
from typing import Any

_LITERAL = r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].'
_DIGITS = re.compile(r"([^#0?]*)([#0,]*[#0])(?:\.(0*)#*)?([^#0?,E/]*)")


def shown(value: Any, number_format: str) -> str:
    """Dates are written as ISO 8601 has them, which reads the same in every country."""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        has_clock = re.search("(?i)[hs]", re.sub(_LITERAL, "", number_format))
        return str(value if has_clock else value.date())
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if type(value) not in (int, float):
        return str(value)
    pattern = re.sub(_LITERAL, lambda m: "".join(filter(None, m.groups())), number_format)
    pattern = pattern.split(";")[0].strip()
    if re.fullmatch(r"0[0 ()./-]*00", pattern) and not re.fullmatch(r"0+\.0+", pattern):
        return _as_code(value, pattern)
    if not (parts := _DIGITS.fullmatch(pattern)):
        return str(value)
    before, whole, fixed, after = parts.groups("")
    exact = decimal.Decimal(str(value)) * (100 if "%" in pattern else 1)
    # A table is data, so a format may add zeros and never rounds.
    decimals = max(len(fixed), -int(exact.normalize().as_tuple().exponent))
    digits = f"{abs(exact):{',' * (',' in whole)}.{decimals}f}"
    return f"{'-' * (exact < 0)}{before}{digits}{after}"


def _as_code(value: float, pattern: str) -> str:
    """Applies the format of a postcode or a telephone number, such as 00000 or 000-0000."""
    count = pattern.count("0")
    if type(value) is not int or not 0 <= value < 10**count:
        return str(value)
    digits = iter(str(value).zfill(count))
    return "".join(next(digits) if mark == "0" else mark for mark in pattern)
