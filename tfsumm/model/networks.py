"""Making the network and the codec that a blueprint describes."""

import functools

from tfsumm.config import RunOptions
from tfsumm.model import roles
from tfsumm.model.arithmetic import Arithmetic
from tfsumm.model.blueprint import Blueprint
from tfsumm.model.layer import own_randomness
from tfsumm.model.pointer_generator import starting_weights as lstm_weights
from tfsumm.model.pointer_generator.codec import WordCodec
from tfsumm.model.pointer_generator.network import PointerGenerator
from tfsumm.model.pointer_generator.original import read_checkpoint as read_original_checkpoint
from tfsumm.model.roles import Weights
from tfsumm.model.seam import Codec, Network

__all__ = ["codec_for", "network_for", "read_original_checkpoint", "starting_weights"]


@functools.lru_cache(maxsize=4)
def codec_for(blueprint: Blueprint) -> Codec:
    return WordCodec(blueprint.vocabulary, blueprint.options)


def network_for(
    blueprint: Blueprint,
    weights: Weights,
    arithmetic: Arithmetic | None = None,
    with_coverage: bool = False,
) -> Network:
    """The network that holds `weights`. `with_coverage` turns on a coverage weight still at 0."""
    with own_randomness(0):
        network = PointerGenerator(blueprint.options, arithmetic, roles.has_offsets(weights))
    network.assign_weights(weights)
    network.use_coverage = with_coverage or roles.has_coverage(weights)
    return network


def starting_weights(blueprint: Blueprint, run: RunOptions, parent: Weights | None) -> Weights:
    """The weights that a run starts from: new ones, or the `parent` model's with room for more."""
    return lstm_weights.for_run(blueprint, run, parent)
