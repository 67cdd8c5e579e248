"""Defines the base class of every network, which manages its named weights and each
style's deltas.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfsumm.model import roles
from tfsumm.model.base.bound_network import BoundNetwork
from tfsumm.model.compute import ComputeOptions
from tfsumm.model.layer import NamedLayer, read
from tfsumm.model.roles import Role, Weights
from tfsumm.options.model import ModelOptions


class StyleWeights(NamedLayer):
    """The styles' own weights that no other layer holds. `Network.style_scope` applies them."""

    def build(self, shapes: Any) -> None:
        """`shapes` maps each weight's name to its shape."""
        for name, shape in shapes.items():
            self.weight(name, *shape, initializer="zeros")


class Network(keras.Model):
    """The base class of every network.

    Calling it encodes articles, and `bind_style` provides decoding.
    """

    # Until its phase, the coverage weight is zero and its arithmetic is skipped.
    use_coverage = False
    searches_halves = False  # whether it pays to search a batch as two, side by side
    deltas: StyleWeights | None = None
    usual_ids: Mapping[str, tuple[int, ...]] = MappingProxyType({})  # each style's; see `Style`

    def __init__(
        self, options: ModelOptions, compute: ComputeOptions | None = None, **kwargs: Any
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.options, self.compute = options, compute or ComputeOptions()

    def bind_style(self, style: str | tf.Tensor, shortlist: int = 0) -> BoundNetwork:
        """Binds the network to a style. This reads the weights, so call it outside any loop.

        With no deltas, `style` may hold a name for each article. A `shortlist` limits `step` to
        that many ids and the article's own: the style's `usual_ids`, and then the most frequent.
        """
        raise NotImplementedError

    def build_layers(self, deltas: bool, earlier: tuple[str, ...]) -> None:
        """Makes every weight, as a constructor's last act. No size depends on the input.

        `earlier` are the earlier styles, as `roles.earlier_styles` gives them.
        """
        for layer in self.layers:
            if isinstance(layer, NamedLayer):
                layer.build(None)
        self._earlier = earlier
        if deltas:
            delta_shapes = {roles.DELTA + n: w.shape for n, w in self._in_role(Role.SHARED).items()}
            vectors = {n: w.shape for n, w in self._in_role(Role.STYLE_VECTOR).items()}
            others = {
                p + name: shape for p in earlier for name, shape in (delta_shapes | vectors).items()
            }
            self.deltas = StyleWeights(self.options, name="target_offsets")
            self.deltas.build(delta_shapes | others)
        self.built = True

    def style_scope(self, style: str | tf.Tensor) -> keras.StatelessScope:
        """Returns a scope in which each shared weight and style vector has that style's value."""
        named, mapping = self.weights_by_name(), []
        prefixes = {"target": ""} | {prefix: prefix for prefix in self._earlier}
        gains = {
            prefix: tf.cast(style == name, tf.float32)
            for name, prefix in prefixes.items()
            if tf.is_tensor(style) or style == name
        }

        def style_value(name: str) -> tf.Tensor:
            return tf.add_n([gain * read(named[prefix + name]) for prefix, gain in gains.items()])

        if self.deltas is not None and gains:
            shared, vectors = self._in_role(Role.SHARED), self._in_role(Role.STYLE_VECTOR)
            mapping += [
                (w, read(w) + style_value(roles.DELTA + name)) for name, w in shared.items()
            ]
            mapping += [(w, style_value(name)) for name, w in vectors.items() if self._earlier]
        return keras.StatelessScope(mapping, initialize_variables=False)

    def _in_role(self, role: Role) -> dict[str, keras.Variable]:
        return {n: w for n, w in self.weights_by_name().items() if roles.role_of(n) is role}

    def learned_names(self, style: str, with_shared: bool = False) -> tuple[str, ...]:
        """Names the weights that train `style`: its own if it has any, or else the shared ones."""
        prefixes: tuple[str, ...] = (style,)
        if style == "source" or self.deltas is None:
            prefixes, with_shared = (Role.STYLE_VECTOR.value,) * (style == "target"), True
        elif style == "target":
            prefixes = (roles.DELTA, Role.STYLE_VECTOR.value)
        return tuple(
            name
            for name in self.named_variables()
            if name.startswith(prefixes) or (with_shared and roles.role_of(name) is Role.SHARED)
            if self.use_coverage or not name.endswith(roles.COVERAGE)
        )

    def weights_by_name(self) -> dict[str, keras.Variable]:
        """Returns every weight, under the name that checkpoints store it by."""
        named = (
            item for layer in self.layers if layer.weights for item in layer.named_weights().items()
        )
        return dict(sorted(named))

    def named_variables(self, frozen: bool = False) -> dict[str, tf.Variable]:
        """Returns the learned variables, or the frozen ones. `roles.role_of` gives each one's role.

        They are TensorFlow's own, as its checkpoints and its C++ loader both mislay Keras's.
        """
        named = self.weights_by_name().items()
        return {n: w.value for n, w in named if (roles.role_of(n) is Role.FROZEN) == frozen}

    def read_weights(self) -> Weights:
        return {name: variable.numpy() for name, variable in self.named_variables().items()}

    def assign_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """Assigns the learned weights. A checkpoint that has learned nothing has none to assign."""
        for name, variable in self.named_variables().items() if weights else ():
            variable.assign(weights[name])
