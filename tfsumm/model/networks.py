"""Builds the network and the tokenizer that a model config describes."""

import contextlib
import functools

import tensorflow as tf

from tfsumm.model import roles
from tfsumm.model.base.network import Network
from tfsumm.model.base.tokenizer import Tokenizer
from tfsumm.model.compute import ComputeOptions
from tfsumm.model.families import family_of
from tfsumm.model.layer import own_randomness
from tfsumm.model.model_config import ModelConfig
from tfsumm.model.pointer_generator.attention import CoverageAttention
from tfsumm.model.pointer_generator.copy_mixture import CopyMixture
from tfsumm.model.pointer_generator.original import read_checkpoint as read_original_checkpoint
from tfsumm.model.roles import Weights

__all__ = [
    "CopyMixture",
    "CoverageAttention",
    "network_for",
    "read_original_checkpoint",
    "tokenizer_for",
]


@functools.lru_cache(maxsize=4)
def tokenizer_for(model_config: ModelConfig) -> Tokenizer:
    with tf.init_scope():
        return family_of(model_config).tokenizer(model_config)


def network_for(
    model_config: ModelConfig,
    weights: Weights,
    compute: ComputeOptions | None = None,
    with_coverage: bool = False,
    strategy: tf.distribute.Strategy | None = None,
) -> Network:
    """Builds the network that holds `weights`, mirrored by `strategy` if one is given.

    `with_coverage` turns on a coverage weight still at 0.
    """
    styles = (roles.has_deltas(weights), roles.earlier_styles(weights))
    tokenizer = tokenizer_for(model_config)
    with own_randomness(0), strategy.scope() if strategy else contextlib.nullcontext():
        network = family_of(model_config).network(model_config, tokenizer, compute, *styles)
    network.assign_weights(weights)
    network.use_coverage = with_coverage or roles.has_coverage(weights)
    return network
