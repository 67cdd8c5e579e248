"""Which options each network has no use for."""

from collections.abc import Mapping
from typing import Any

from tfsumm.config import OptimizerOptions
from tfsumm.errors import UserError
from tfsumm.options import show

# Options that a pre-trained T5 has no use for, and what to say when one is set.
_NOT_FOR_T5 = {
    **dict.fromkeys(
        ("vocab_size", "emb_dim", "hidden_dim", "attention_dim", "tie_embeddings", "initializer"),
        "its sizes and weights are the checkpoint's",
    ),
    **dict.fromkeys(
        ("tokenizer", "tokenizer_version", "word_features"),
        "it reads and writes its own pieces",
    ),
    **dict.fromkeys(("vocab_path", "extend_vocab", "embeddings_path"), "its vocabulary is fixed"),
    **dict.fromkeys(("style_vector", "style_lr_scale"), "its styles differ in their factors"),
    **dict.fromkeys(
        ("extracts", "extract_steps", "extract_sentences", "pretrain_steps", "pretrain_epochs"),
        "it is pre-trained already",
    ),
    "lr": "it is pre-trained already; use --transfer_lr",
    "eval_every": "it is pre-trained already; use --transfer_eval_every",
}
_NOT_FOR_LSTM = {"rank": "it has no low-rank factors", "decoder_layers": "its decoder has one"}
_T5_LAYERS = ("embedding", "encoder", "decoder", "attention")


def refuse_inapplicable(given: Mapping[str, Any], is_t5: bool) -> None:
    """Refuses an option that the network would ignore."""
    network, reasons = ("a T5", _NOT_FOR_T5) if is_t5 else ("the LSTM", _NOT_FOR_LSTM)
    for name, value in given.items():
        if value and name in reasons:
            raise UserError(f"{show(name, value)} cannot apply to {network}: {reasons[name]}")
    if is_t5 and (unknown := set(OptimizerOptions.pick(given).freeze) - set(_T5_LAYERS)):
        raise UserError(f"--freeze={min(unknown)}: a T5's layers are {', '.join(_T5_LAYERS)}")
