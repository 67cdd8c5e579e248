"""Making the network and the codec that a blueprint describes."""

import contextlib
import functools

import tensorflow as tf

from tfsumm.model import roles
from tfsumm.model.arithmetic import Arithmetic
from tfsumm.model.blueprint import Blueprint
from tfsumm.model.families import family_of
from tfsumm.model.layer import own_randomness
from tfsumm.model.pointer_generator.attention import CoverageAttention
from tfsumm.model.pointer_generator.copy_mixture import CopyMixture
from tfsumm.model.pointer_generator.original import read_checkpoint as read_original_checkpoint
from tfsumm.model.roles import Weights
from tfsumm.model.seam.codec import Codec
from tfsumm.model.seam.network import Network

__all__ = [
    "CopyMixture",
    "CoverageAttention",
    "codec_for",
    "network_for",
    "read_original_checkpoint",
]


@functools.lru_cache(maxsize=4)
def codec_for(blueprint: Blueprint) -> Codec:
    with tf.init_scope():
        return family_of(blueprint).codec(blueprint)


def network_for(
    blueprint: Blueprint,
    weights: Weights,
    arithmetic: Arithmetic | None = None,
    with_coverage: bool = False,
    strategy: tf.distribute.Strategy | None = None,
) -> Network:
    """The network that holds `weights`, mirrored by any `strategy`.

    `with_coverage` turns on a coverage weight still at 0.
    """
    styles = (roles.has_offsets(weights), roles.earlier_styles(weights))
    codec = codec_for(blueprint)
    with own_randomness(0), strategy.scope() if strategy else contextlib.nullcontext():
        network = family_of(blueprint).network(blueprint, codec, arithmetic, *styles)
    network.assign_weights(weights)
    network.use_coverage = with_coverage or roles.has_coverage(weights)
    return network
