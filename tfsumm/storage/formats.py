"""Defines the format version, and reads what earlier versions wrote. docs/formats.md describes
them.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.errors import UserError

FORMAT_VERSION = 5

# For each format, the options that it added, with the values under which older runs and models
# behave as they did.
ADDED_OPTIONS: dict[int, dict[str, Any]] = {
    2: {
        "tokenizer_version": 1,
        "rank": 8,
        "prefer_supported": False,
        "stop_after": 0,
        "filler_share": 0.0,
        "id_field": "",
        "summary_list": "auto",
        "quotes": "auto",
        "target_style": "target",
        "teacher": "",
        "teacher_input": (),
        "decoder_layers": 0,
        "distill_steps": None,
        "distill_epochs": None,
        "max_chars": 0,
        "long_documents": "truncate",
        **dict.fromkeys(("source_encoding", "source_summary_list"), ""),
        **dict.fromkeys(("target_encoding", "target_summary_list"), ""),
    },
    3: {
        "shares_adapters": True,
        "pointer_dropout": 0.0,
        "weighs_tokens": False,
        "prompt": None,
        "checker": "",
        "ray_address": "",
        "unlabelled": (),
        "reward_weights": (),
    },
    5: {"loss_eval_every": 0, "speaker_field": ""},
}
# The run's starting model, in prepared/start.npz, records all that these decided.
_NO_LONGER_FLAGS = (
    *("decoder_layers", "cpu_devices", "id_field"),
    *("tokenizer_version", "shares_adapters", "pointer_dropout", "weighs_tokens"),
)


def read_versioned(path: Path) -> dict[str, Any]:
    """Returns a run folder's or an export's JSON file, if this version of tfsumm can read it."""
    contents = files.read_json(path)
    try:
        version = int(contents["format_version"])
    except (ValueError, KeyError, TypeError):
        raise files.DamagedFile(f"{path} is damaged") from None
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path.parent} has format version {version}, and this tfsumm reads up to "
            f"{FORMAT_VERSION}; upgrade tfsumm"
        )
    return contents


def with_added_options(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v for added in ADDED_OPTIONS.values() for k, v in added.items()} | dict(stored)


def run_options(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a stored run's options as they would be given today, for the same training."""
    options = with_added_options(stored)
    # Formats 1 and 2 took a start above its cap and a minimum above its maximum, and capped them.
    options["zeta_start"] = min(options["zeta_start"], options["zeta_clipping"])
    options["min_dec_steps"] = min(options["min_dec_steps"], options["max_dec_steps"])
    # Format 2's shallower decoder learned in its shared weights, having no source style to keep.
    if options["decoder_layers"] and not options["source"]:
        options["style_offsets"] = False
    return {name: value for name, value in options.items() if name not in _NO_LONGER_FLAGS}
