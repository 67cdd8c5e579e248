"""Handles a network's learned weights as plain arrays. Each one's name gives it a role.

A style may have an offset for every shared weight (after Daumé 2007). Its rows run on
weight + offset, and source rows on the weight alone. It can then move as far as fine-tuning would
take it, while the shared weights hardly move.

To a network, the style that was trained last is `target`. Each earlier one keeps its own weights
under a prefix, and that prefix is its name there.
"""

import enum
from collections.abc import Iterable, Mapping

import numpy as np

Weights = dict[str, np.ndarray]

DELTA = "offset/"
COVERAGE = "attention/coverage"


class Role(enum.Enum):
    FROZEN = "pretrained/"
    DELTA = DELTA  # the target style's own
    STYLE_VECTOR = "style/"  # the target style's own too
    EARLIER = "earlier/"  # then a style's name, and one of the two above
    SHARED = ""


def role_of(name: str) -> Role:
    return next(role for role in Role if name.startswith(role.value))


def shared_name(name: str) -> str:
    """Returns the name of the weight that `name` is a delta of, or else `name`."""
    return name.removeprefix(DELTA)


def has_deltas(weights: Mapping[str, np.ndarray]) -> bool:
    return any(role_of(name) is Role.DELTA for name in weights)


def with_deltas(weights: Mapping[str, np.ndarray]) -> Weights:
    """Returns `weights` with deltas of zero, if it has none."""
    shared = [name for name in weights if role_of(name) is Role.SHARED]
    return {DELTA + name: np.zeros_like(weights[name]) for name in shared} | dict(weights)


def has_coverage(weights: Mapping[str, np.ndarray]) -> bool:
    """Returns whether the coverage weight has been trained, in any style."""
    return any(np.any(values) for name, values in weights.items() if name.endswith(COVERAGE))


def earlier(style: str) -> str:
    return f"{Role.EARLIER.value}{style}/"


def earlier_styles(names: Iterable[str]) -> tuple[str, ...]:
    """Returns the prefix of each earlier style that has weights among `names`."""
    earlier_names = (name for name in names if role_of(name) is Role.EARLIER)
    return tuple(sorted({earlier(name.split("/")[1]) for name in earlier_names}))


def exchanged(weights: Weights, leaving: str | None, coming: str) -> Weights:
    """Returns `weights` with the style `coming` as the one that learns.

    A new style starts as the source.
    """
    result = with_deltas(weights)
    for name in [n for n in result if role_of(n) in (Role.DELTA, Role.STYLE_VECTOR)]:
        if leaving:
            result[earlier(leaving) + name] = result[name]
        result[name] = result.pop(earlier(coming) + name, np.zeros_like(result[name]))
    return result


def keeping(weights: Weights, before: Weights, prefixes: Iterable[str]) -> Weights:
    """Returns `weights` with deltas under `prefixes` that undo how the shared
    weights have moved.
    """
    shared = [name for name in weights if role_of(name) is Role.SHARED]
    deltas = [(prefix + DELTA + name, name) for prefix in prefixes for name in shared]
    return weights | {
        style_name: before[style_name] + (before[n] - weights[n]) for style_name, n in deltas
    }


def of_style(weights: Weights, network_name: str) -> Weights:
    """Returns the shared weights with one style's deltas added."""
    prefix = {"source": None, "target": ""}.get(network_name, network_name)
    shared = {name: values for name, values in weights.items() if role_of(name) is Role.SHARED}
    if prefix is None:
        return shared
    return {n: values + weights.get(prefix + DELTA + n, 0) for n, values in shared.items()}
