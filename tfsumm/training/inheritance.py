"""What a new run takes over from the model that it starts from."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tfsumm import flagfiles
from tfsumm.applicability import refuse_inapplicable
from tfsumm.config import DecodeOptions, ModelOptions, RunOptions, refuse_minimum_above_maximum
from tfsumm.errors import UserError
from tfsumm.model import pretrained
from tfsumm.storage import opening
from tfsumm.storage.trained import TrainedModel
from tfsumm.train_config import TRAIN_GROUPS, TrainConfig

_WIDEST_SMALL_T5 = 512


def open_parent(given: Mapping[str, Any]) -> TrainedModel | None:
    """The model that the run starts from. Options that cannot apply to it are refused."""
    run = RunOptions.pick(given)
    if run.extracts and run.init_from:
        raise UserError("--extracts cannot apply with --init_from, which skips pre-training")
    parent = opening.load_model(run.init_from) if run.init_from else None
    refuse_inapplicable(given, is_t5=bool(parent and parent.pretrained))
    if not (parent and parent.pretrained and run.decoder_layers):
        return parent
    if others := set(parent.styles) - {"source", run.target_style}:
        raise UserError(f"--decoder_layers would spoil the style {min(others)} of --init_from")
    kept = pretrained.kept_layers(parent.pretrained, run.decoder_layers)
    frozen = pretrained.shallower(parent.pretrained, kept)
    weights = pretrained.with_layers(parent.weights, kept)
    return dataclasses.replace(parent, pretrained=frozen, weights=weights)


def with_recipe(given: Mapping[str, Any], parent: TrainedModel) -> dict[str, Any]:
    """Adapting a model needs no flagfile: the one for its network lies under `given`."""
    if parent.pretrained:
        name = "t5_base.cfg" if parent.pretrained.sizes.width > _WIDEST_SMALL_T5 else "t5_small.cfg"
    elif given.get("target"):
        name = "few_shot.cfg"
    else:
        return dict(given)
    merged = flagfiles.parse([f"--flagfile={flagfiles.SHIPPED / name}"], TRAIN_GROUPS)
    if parent.weights:  # a trained model has settled these
        merged = {k: v for k, v in merged.items() if k not in ModelOptions.names()}
    for option, value in given.items():
        flagfiles.give(merged, option, value)
    return merged


def inherit(config: TrainConfig, given: Mapping[str, Any], parent: TrainedModel) -> TrainConfig:
    """`config` with the sizes of the model that it starts from, and that model's search."""
    # Parts that start at zero may be added; nothing trained may be dropped.
    added = [name for name in ("style_vector", "coverage") if not getattr(parent.options, name)]
    if not parent.weights:
        added = ["rank", "pointer_gen", "copy_cues", "coverage"]
    free = ("max_enc_steps", "max_dec_steps", *added)
    parent.refuse_contradictions(given, free)
    changes = {name: given[name] for name in free if name in given}
    if not parent.pretrained:
        has_vector = parent.options.style_vector or config.model.style_vector
        changes.setdefault("style_vector", has_vector)
        limit = parent.vocab_limit or len(parent.vocabulary)
        changes["vocab_size"] = given.get("vocab_size", limit)
    decode = DecodeOptions(**(parent.decode.as_dict() | DecodeOptions.only(given)))
    options = dataclasses.replace(parent.options, **changes)
    refuse_minimum_above_maximum(decode.min_dec_steps, options.max_dec_steps)
    return dataclasses.replace(config, model=options, decode=decode)
