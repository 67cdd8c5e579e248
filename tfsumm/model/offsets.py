"""The target style's own offset for every weight (after Daumé 2007).

Target rows run on weight + offset, and source rows on the weight alone. The target can then move
as far as fine-tuning would take it, while the shared weights hardly move.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfsumm.model.layer import Part

PREFIX = "offset/"


def has_offsets(weights: Mapping[str, np.ndarray]) -> bool:
    return any(name.startswith(PREFIX) for name in weights)


def with_offsets(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """`weights` with offsets of zero, if it has none. The style vector is the target's already."""
    shared = [name for name in weights if not name.startswith((PREFIX, "style/"))]
    return {PREFIX + name: np.zeros_like(weights[name]) for name in shared} | dict(weights)


class Offsets(Part):
    """Holds the offsets. `PointerGenerator.in_style` applies them."""

    def build(self, shapes: Any) -> None:
        """`shapes` maps each offset's name to its shape."""
        for name, shape in shapes.items():
            self.weight(name, *shape, initializer="zeros")
