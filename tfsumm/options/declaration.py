"""Provides what every group of options shares: declaration, validation, and picking
from a mapping.
"""

import csv
import dataclasses
import difflib
import math
import types
import typing
from collections.abc import Mapping
from typing import Any, Self

from tfsumm.errors import UserError


def option(
    default: Any,
    help: str,
    *,
    choices: tuple[str, ...] = (),
    low: float | None = None,
    high: float | None = None,
) -> Any:
    """Declares a field that is also a flag. `low` and `high` are inclusive."""
    metadata = {"help": help, "choices": choices, "low": low, "high": high}
    return dataclasses.field(default=default, metadata=metadata)


def repeated(help: str) -> Any:
    """Declares a flag that is given once for each of its values, which may hold commas."""
    return dataclasses.field(default=(), metadata={**option((), help).metadata, "repeats": True})


def stored(default: Any) -> Any:
    """Declares a field that a model records and that no flag sets."""
    field = option(default, "")
    return dataclasses.field(default=default, metadata={**field.metadata, "is_flag": False})


def flag_fields(group: type["Options"]) -> list[dataclasses.Field]:
    return [field for field in dataclasses.fields(group) if field.metadata.get("is_flag", True)]


def value_type(field: dataclasses.Field) -> type:
    """Returns the type of a field's values, without `None`; `tuple` stands for a
    tuple of strings.
    """
    declared: Any = field.type
    if isinstance(declared, types.UnionType):
        declared = typing.get_args(declared)[0]
    return typing.get_origin(declared) or declared


@dataclasses.dataclass(frozen=True)
class Options:
    """A frozen group of options, each checked against its declaration."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                object.__setattr__(self, field.name, _checked(field, value))

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def only(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the entries of `values` that belong to this group."""
        return {name: values[name] for name in cls.names() if name in values}

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        return cls(**cls.only(values))

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def refuse_unknown(values: Mapping[str, Any], *groups: type[Options]) -> None:
    known = [field.name for group in groups for field in flag_fields(group)]
    for name in values:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"; did you mean --{close[0]}?" if close else ""
            raise UserError(f"Unknown option --{name}{hint}")


def show(name: str, value: Any) -> str:
    """Formats an option as it is typed on a command line."""
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no{name}"
    if value is None:
        return f"no --{name}"
    return f"--{name}={','.join(value) if isinstance(value, tuple | list) else value}"


def _checked(field: dataclasses.Field, value: Any) -> Any:
    kind, rules = value_type(field), field.metadata
    if rules.get("repeats") and isinstance(value, str):
        value = (value,)
    elif kind is tuple and isinstance(value, str):  # an item with a comma in it goes in quotes
        listed = next(csv.reader([" ".join(value.splitlines())]), [])
        value = tuple(filter(None, map(str.strip, listed)))
    elif kind is tuple and isinstance(value, list | tuple):
        value = tuple(map(str, value))
    elif kind is str and hasattr(value, "__fspath__"):
        value = str(value)
    elif kind is float and type(value) is int:
        value = float(value)
    if not isinstance(value, kind):
        raise UserError(f"--{field.name} must be of type {kind.__name__}, not {value!r}")

    shown = show(field.name, value)
    items: Any = value if kind is tuple else [value]
    if rules["choices"] and not set(items) <= set(rules["choices"]):
        raise UserError(f"{shown}: choose from {', '.join(rules['choices'])}")
    if isinstance(value, float) and not math.isfinite(value):
        raise UserError(f"{shown}: must be a finite number")
    if rules["low"] is not None and value < rules["low"]:
        raise UserError(f"{shown}: must be at least {rules['low']}")
    if rules["high"] is not None and value > rules["high"]:
        raise UserError(f"{shown}: must be at most {rules['high']}")
    return value
