"""Decides what a new run inherits from the model that it starts from."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tfsumm.errors import UserError
from tfsumm.model import families
from tfsumm.options import flagfiles
from tfsumm.options.model import (
    DecodeOptions,
    LengthOptions,
    ModelOptions,
    refuse_minimum_above_maximum,
)
from tfsumm.options.train_config import TRAIN_GROUPS, TrainConfig
from tfsumm.options.training import NO_CHECKER_TRAINING, RunOptions
from tfsumm.storage import opening
from tfsumm.storage.trained import TrainedModel


def open_parent(given: Mapping[str, Any]) -> TrainedModel | None:
    """Returns the model that the run starts from. Options that cannot apply to it are refused."""
    run = RunOptions.pick(given)
    if run.extracts and run.init_from:
        raise UserError("--extracts cannot apply with --init_from, which skips pre-training")
    parent = opening.load_model(run.init_from) if run.init_from else None
    if parent and any(entry["method"] == "checker" for entry in parent.history):
        raise UserError(f"--init_from={run.init_from} is a checker. {NO_CHECKER_TRAINING}")
    (parent.family if parent else families.FROM_NOTHING).refuse_flags(given)
    return parent


def with_recipe(given: Mapping[str, Any], parent: TrainedModel) -> dict[str, Any]:
    """Adds the network's own flagfile beneath `given`, so that adapting a model needs none."""
    if parent.family.trains_from_nothing and not given.get("target"):
        return dict(given)
    path = flagfiles.SHIPPED / parent.family.recipe(parent.model_config)
    merged = flagfiles.parse([f"--flagfile={path}"], TRAIN_GROUPS)
    if parent.family.is_multilingual:
        del merged["checker"]
    if parent.weights:  # a trained model has settled these
        merged = {k: v for k, v in merged.items() if k not in ModelOptions.names()}
    for name in LengthOptions.only(merged):  # a small checkpoint may take less than the usual ones
        merged[name] = min(merged[name], parent.family.most_tokens(parent.model_config))
    for option, value in given.items():
        flagfiles.give(merged, option, value)
    return merged


def inherit(config: TrainConfig, given: Mapping[str, Any], parent: TrainedModel) -> TrainConfig:
    """Returns `config` with the sizes of the model that it starts from, and that model's search."""
    # Parts that start at zero may be added; nothing trained may be dropped.
    added = [name for name in ("style_vector", "coverage") if not getattr(parent.options, name)]
    if not parent.weights:
        added = ["rank", "pointer_gen", "copy_cues", "coverage"]
    free = ("max_enc_steps", "max_dec_steps", *added)
    parent.refuse_contradictions(given, free)
    changes = {name: given[name] for name in free if name in given}
    if not parent.weights:
        changes["frozen_layers"] = parent.family.layers_to_freeze(parent.model_config)
    if parent.family.has_vocabulary_to_extend:
        has_vector = parent.options.style_vector or config.model.style_vector
        changes.setdefault("style_vector", has_vector)
        limit = parent.vocab_limit or len(parent.vocabulary)
        changes["vocab_size"] = given.get("vocab_size", limit)
    decode = DecodeOptions(**(parent.decode.as_dict() | DecodeOptions.only(given)))
    options = dataclasses.replace(parent.options, **changes)
    refuse_minimum_above_maximum(decode.min_dec_steps, options.max_dec_steps)
    return dataclasses.replace(config, model=options, decode=decode)
