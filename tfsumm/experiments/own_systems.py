"""Parses the systems that a user adds to a comparison, each as changes to the common options."""

from collections.abc import Mapping
from typing import Any

from tfsumm.errors import UserError
from tfsumm.experiments.systems import CompareOptions
from tfsumm.options import flagfiles
from tfsumm.options.model import ModelOptions
from tfsumm.options.reading import PER_CORPUS, CorpusOptions
from tfsumm.options.train_config import TRAIN_GROUPS

# Every system has the same rows and seeds, or no difference would be the system's own.
COMMON = (
    *("source", "target", "target_style", "seed", "run_dir", "report_split"),
    *CorpusOptions.names(),
    *(f"{role}_{name}" for role in ("source", "target") for name in PER_CORPUS),
)
PRETRAINING = (
    *("lr", "eval_every", "pretrain_steps", "pretrain_epochs", "self_critic_steps", "initializer"),
    *("extracts", "extract_steps", "extract_sentences", "vocab_path", "embeddings_path"),
)
# A system that changes one of these, and starts from no given model, is pre-trained on its own.
OWN_PRETRAINING = (*PRETRAINING, "batch_size", *ModelOptions.names())


def taken_from(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Returns `given` without `system` and `sweep`, and the changes of each system
    that those name.
    """
    rest = dict(given)
    named = dict(rest.pop("system")) if isinstance(rest.get("system"), Mapping) else {}
    options = CompareOptions.pick(rest)
    system_flags = (
        dict(x) if isinstance(x, Mapping) else _from_flagfile(x) for x in named.values()
    )
    custom_systems = list(zip(named, system_flags, strict=True))
    for text in options.system:
        name, _, path = text.partition(":")
        if not (name and path):
            raise UserError(f"--system={text}: give NAME:FLAGFILE")
        custom_systems.append((name, _from_flagfile(path)))
    for text in options.sweep:
        flag, _, values = text.lstrip("-").partition("=")
        if not (flag and values):
            raise UserError(f"--sweep={text}: give FLAG=A,B,C")
        for value in values.split(","):
            custom_systems.append(
                (f"{flag}={value}", flagfiles.parse([f"--{flag}={value}"], TRAIN_GROUPS))
            )
    if len(dict(custom_systems)) < len(custom_systems):
        raise UserError("Two of --system and --sweep have the same name")
    for name, changes in custom_systems:
        if shared := [flag for flag in changes if flag in COMMON]:
            raise UserError(f"The system {name} sets --{shared[0]}, which all systems must share")
        idle = [flag for flag in changes if flag in PRETRAINING]
        if idle and changes.get("init_from", rest.get("init_from")):
            raise UserError(
                f"The system {name} sets --{idle[0]}, but --init_from skips pre-training"
            )
    if custom_systems:
        rest.setdefault("experiments", ())
    return {k: v for k, v in rest.items() if k not in ("system", "sweep")}, dict(custom_systems)


def _from_flagfile(path: Any) -> dict[str, Any]:
    return flagfiles.parse([f"--flagfile={path}"], TRAIN_GROUPS)
