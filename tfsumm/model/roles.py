"""A network's learned weights as plain arrays, and the role that each one's name gives it.

The target style may have an offset for every shared weight (after Daumé 2007). Target rows run on
weight + offset, and source rows on the weight alone. The target can then move as far as
fine-tuning would take it, while the shared weights hardly move.
"""

import enum
from collections.abc import Mapping

import numpy as np

Weights = dict[str, np.ndarray]

OFFSET = "offset/"
COVERAGE = "attention/coverage"


class Role(enum.Enum):
    FROZEN = "pretrained/"
    OFFSET = OFFSET  # the target style's own
    STYLE_VECTOR = "style/"  # the target style's own too
    SHARED = ""


def role_of(name: str) -> Role:
    return next(role for role in Role if name.startswith(role.value))


def shared_name(name: str) -> str:
    """The weight that `name` is an offset of, or else `name`."""
    return name.removeprefix(OFFSET)


def has_offsets(weights: Mapping[str, np.ndarray]) -> bool:
    return any(role_of(name) is Role.OFFSET for name in weights)


def with_offsets(weights: Mapping[str, np.ndarray]) -> Weights:
    """`weights` with offsets of zero, if it has none."""
    shared = [name for name in weights if role_of(name) is Role.SHARED]
    return {OFFSET + name: np.zeros_like(weights[name]) for name in shared} | dict(weights)


def has_coverage(weights: Mapping[str, np.ndarray]) -> bool:
    """Whether the coverage weight has been trained."""
    return any(np.any(weights.get(name, 0)) for name in (COVERAGE, OFFSET + COVERAGE))


def keeping_target(weights: Weights, before: Weights) -> Weights:
    """`weights`, with offsets that undo for the target style how the shared ones have moved."""
    shared = [name for name in weights if role_of(name) is Role.SHARED]
    return weights | {OFFSET + n: before[OFFSET + n] + (before[n] - weights[n]) for n in shared}
