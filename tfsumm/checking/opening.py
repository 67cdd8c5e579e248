"""Chooses the checker that a command uses, and opens it."""

import copy
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfsumm.errors import UserError
from tfsumm.model import families
from tfsumm.options.chat import is_chat
from tfsumm.options.checking import USUAL_THRESHOLD, CheckerOptions, VerdictOptions
from tfsumm.storage import exports, hub, opening
from tfsumm.storage.style import Style
from tfsumm.storage.trained import TrainedModel

if TYPE_CHECKING:
    from tfsumm.checking.checker import Checker

_ANY_STYLE = Style().replace(casing="sentence", reads_aliases=True)
# The checker that was opened last. A run may use it in several places, and a trace is never freed.
_opened: dict[tuple[str, str], "Checker"] = {}


def name_for(given: Mapping[str, Any], model: str = "") -> str:
    """Returns --checker if it is given, or else the checker of the run or export in `model`, or
    else `none`.
    """
    if (name := CheckerOptions.pick(given).checker) or not model:
        return name or "none"
    if is_chat(model) or hub.is_checkpoint(model):
        return "none"
    if (run := opening.run_of(model)).has_begun:
        return (run.read_record()["options"] or {}).get("checker") or "none"
    folder = opening.locate(model).absolute() / exports.CHECKER
    return str(folder) if folder.is_dir() else "none"


def checker_for(
    given: Mapping[str, Any], model: str = "", beside: TrainedModel | None = None
) -> "Checker | None":
    """Opens the checker that `name_for` names, with --support_threshold or else the export's."""
    checker = open_checker(name_for(given, model), beside)
    threshold = VerdictOptions.pick(given).support_threshold
    if not checker:
        if "support_threshold" in given:
            raise UserError("--support_threshold needs a --checker")
        return None
    if "support_threshold" not in given and Path(checker.name).match(exports.CHECKER):
        metadata = exports.read_metadata(Path(checker.name).parent.parent)
        threshold = metadata.get("support_threshold", USUAL_THRESHOLD)
    checker = copy.copy(checker)  # other users share the opened one, and its traces
    checker.threshold = threshold
    return checker


def checkpoint_name(name: str) -> str:
    return families.BEST_CHECKER if name == "default" else name


def open_checker(name: str, beside: TrainedModel | None = None) -> "Checker | None":
    """Opens a checker.

    If it is the checkpoint that the model `beside` began as, that model's weights are reused.
    """
    if name in ("", "none"):
        return None
    if is_chat(name):
        from tfsumm.checking.chat_checker import ChatChecker

        return ChatChecker(name)
    name = checkpoint_name(name)
    if beside and beside.pretrained and beside.pretrained.name == name:
        model = dataclasses.replace(beside, weights={}, styles={"source": _ANY_STYLE})
    else:
        model = _load(name)
    key = (name, model.fingerprint())
    if key not in _opened:
        from tfsumm.checking.network_checker import NetworkChecker

        _opened.clear()
        _opened[key] = NetworkChecker(name, model)
    return _opened[key]


def _load(name: str) -> TrainedModel:
    try:
        return opening.load_model(name)
    except hub.Offline as error:
        raise hub.Offline(f"The checker {error}, or pass --checker=none") from None
    except UserError as error:
        raise UserError(f"--checker: {error}") from None
