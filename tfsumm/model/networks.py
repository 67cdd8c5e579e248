"""Making the network and the codec that a blueprint describes."""

import contextlib
import functools

import tensorflow as tf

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
from tfsumm.model.t5 import network as t5
from tfsumm.model.t5.codec import PieceCodec

__all__ = ["codec_for", "network_for", "read_original_checkpoint", "starting_weights"]


@functools.lru_cache(maxsize=4)
def codec_for(blueprint: Blueprint) -> Codec:
    if blueprint.pretrained:
        return PieceCodec(blueprint.pretrained, blueprint.options)
    return WordCodec(blueprint.vocabulary, blueprint.options)


def network_for(
    blueprint: Blueprint,
    weights: Weights,
    arithmetic: Arithmetic | None = None,
    with_coverage: bool = False,
    strategy: tf.distribute.Strategy | None = None,
    seed: int = 0,
) -> Network:
    """The network that holds `weights`, mirrored by any `strategy`.

    With no weights it starts from `seed`. `with_coverage` turns on a coverage weight still at 0.
    """
    scope = strategy.scope if strategy else contextlib.nullcontext
    common = (
        blueprint.options,
        arithmetic,
        roles.has_offsets(weights),
        roles.earlier_styles(weights),
    )
    if pretrained := blueprint.pretrained:
        mirrored = strategy and strategy.num_replicas_in_sync > 1
        with scope() if mirrored else contextlib.nullcontext():
            frozen = (t5.frozen_weights if mirrored else t5.shared_frozen_weights)(pretrained)
        own = (pretrained.sizes, frozen, codec_for(blueprint).prefix)
    with own_randomness(seed), scope():
        network = t5.PointerT5(*common, *own) if pretrained else PointerGenerator(*common)
    network.assign_weights(weights)
    network.use_coverage = with_coverage or roles.has_coverage(weights)
    return network


def starting_weights(blueprint: Blueprint, run: RunOptions, parent: Weights | None) -> Weights:
    """The weights that a run starts from: new ones, or the `parent` model's with room for more."""
    if blueprint.pretrained:
        return network_for(blueprint, {}, seed=run.seed).read_weights() | (parent or {})
    return lstm_weights.for_run(blueprint, run, parent)
