"""Lists the model families. A new one must also be added to tests/model/test_contract.py."""

import json

from tfsumm.errors import UserError
from tfsumm.model.family import Family
from tfsumm.model.model_config import ModelConfig
from tfsumm.model.pointer_generator.family import PointerGeneratorFamily
from tfsumm.model.pretrained.checkpoint import CONFIG_FILE, CheckpointFiles
from tfsumm.model.transformer.bart import BartFamily
from tfsumm.model.transformer.family import Opened, TransformerFamily
from tfsumm.model.transformer.t5 import MT5Family, T5Family

FROM_NOTHING: Family = PointerGeneratorFamily()  # what a run with no --init_from trains
_TRANSFORMERS = (T5Family(), MT5Family(), BartFamily())
PRETRAINED: dict[str, TransformerFamily] = {family.model_type: family for family in _TRANSFORMERS}
EXAMPLE, MULTILINGUAL = "hf:google/flan-t5-base", "hf:bigscience/mt0-base"
BEST_CHECKER = "hf:google/flan-t5-large"


def family_of(model_config: ModelConfig) -> Family:
    checkpoint = model_config.pretrained
    return PRETRAINED[checkpoint.architecture.model_type] if checkpoint else FROM_NOTHING


def poor_language_fit(model_config: ModelConfig, text: str) -> str:
    """Returns the warning for `text` that is in a language which the checkpoint's tokenizer fits
    badly.
    """
    name = model_config.pretrained.name if model_config.pretrained else "this model"
    return (
        f"{text} is in a language that {name} was not made for, so its words may come out wrong; "
        f"a better start is a checkpoint for that language, or train from {MULTILINGUAL}"
    )


def open_checkpoint(files: CheckpointFiles) -> Opened:
    try:
        config = json.loads(files.needed(CONFIG_FILE).read_bytes())
        kind = str(config.get("model_type"))
    except (json.JSONDecodeError, UnicodeError, AttributeError) as error:
        raise UserError(f"{files.name}: {CONFIG_FILE} is not a JSON object ({error})") from None
    if kind not in PRETRAINED:
        raise UserError(
            f"{files.name} is a model of type {kind}; tfsumm reads {', '.join(PRETRAINED)}, "
            f"such as {EXAMPLE}"
        )
    return PRETRAINED[kind].open(files, config)
