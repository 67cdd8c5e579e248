"""Reads a checkpoint of See et al.'s TensorFlow 1 program (abisee/pointer-generator)."""

import re
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfsumm import files
from tfsumm.errors import UserError
from tfsumm.model.roles import Weights
from tfsumm.options.model import ModelOptions

_DECODER = "decoder/attention_decoder/"
_COPIED = {
    "embedding/words": "embedding/embedding",
    "bridge/cell/kernel": "reduce_final_st/w_reduce_c",
    "bridge/cell/bias": "reduce_final_st/bias_reduce_c",
    "bridge/hidden/kernel": "reduce_final_st/w_reduce_h",
    "bridge/hidden/bias": "reduce_final_st/bias_reduce_h",
    "decoder/input/bias": _DECODER + "Linear/Bias",
    "attention/query/kernel": _DECODER + "Attention/Linear/Matrix",
    "attention/query/bias": _DECODER + "Attention/Linear/Bias",
    "attention/v": _DECODER + "v",
    "readout/kernel": _DECODER + "AttnOutputProjection/Linear/Matrix",
    "readout/bias": _DECODER + "AttnOutputProjection/Linear/Bias",
    "output/kernel": "output_projection/w",
    "output/bias": "output_projection/v",
}


def read_checkpoint(prefix: str) -> tuple[ModelOptions, Weights]:
    """Returns the checkpoint's sizes, and its weights under this program's names."""
    prefix = re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", prefix)
    try:
        path = Path(prefix).expanduser()
        with files.plain_path(path.parent) as folder:
            reader = tf.train.load_checkpoint(f"{folder}/{path.name}")
            names = [name for name in reader.get_variable_to_shape_map() if "Adagrad" not in name]
            tensors = {_current_name(name): reader.get_tensor(name) for name in names}
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError):
        raise UserError(f"--checkpoint={prefix}: no readable TensorFlow checkpoint there") from None
    try:
        weights = _convert(tensors)
    except KeyError as error:
        raise UserError(
            f"{prefix} is not a pointer-generator checkpoint: it lacks {error}"
        ) from None
    vocab_size, emb_dim = weights["embedding/words"].shape
    options = ModelOptions(
        vocab_size=vocab_size,
        emb_dim=emb_dim,
        hidden_dim=len(weights["bridge/cell/bias"]),
        attention_dim=0,
        pointer_gen="gate/bias" in weights,
        coverage="attention/coverage" in weights,
        tie_embeddings=False,
        word_features=False,
        copy_cues=False,
        style_vector=False,
    )
    return options, weights


def _current_name(name: str) -> str:
    """Maps TensorFlow 1.0's names, `weights` and `biases`, to an LSTM's kernel and bias."""
    name = name.removeprefix("seq2seq/")
    return name.replace("lstm_cell/weights", "lstm_cell/kernel").replace("cell/biases", "cell/bias")


def _convert(tensors: Weights) -> Weights:
    weights = {ours: tensors[theirs] for ours, theirs in _COPIED.items()}
    emb_dim = weights["embedding/words"].shape[1]
    for ours, theirs in (("forward", "fw"), ("backward", "bw")):
        scope = f"encoder/bidirectional_rnn/{theirs}/"
        kernel, weights[f"encoder/{ours}/bias"] = _lstm(tensors, scope)
        weights[f"encoder/{ours}/kernel"] = kernel[:emb_dim]
        weights[f"encoder/{ours}/recurrent_kernel"] = kernel[emb_dim:]
    weights["decoder/lstm/kernel"], weights["decoder/lstm/bias"] = _lstm(tensors, _DECODER)
    weights["decoder/input/word_kernel"] = tensors[_DECODER + "Linear/Matrix"][:emb_dim]
    weights["decoder/input/context_kernel"] = tensors[_DECODER + "Linear/Matrix"][emb_dim:]
    weights["attention/memory/kernel"] = tensors[_DECODER + "W_h"][0, 0]
    if _DECODER + "coverage/w_c" in tensors:
        weights["attention/coverage"] = tensors[_DECODER + "coverage/w_c"][0, 0, 0]
    if _DECODER + "calculate_pgen/Linear/Bias" in tensors:
        weights["gate/kernel"] = tensors[_DECODER + "calculate_pgen/Linear/Matrix"]
        weights["gate/bias"] = tensors[_DECODER + "calculate_pgen/Linear/Bias"]
    return weights


def _lstm(tensors: Weights, scope: str) -> tuple[np.ndarray, np.ndarray]:
    """Converts an LSTM's weights.

    TensorFlow 1 puts the candidate before the forget gate, and adds 1 to that gate.
    """

    def reorder(values: np.ndarray, forget_bias: float) -> np.ndarray:
        input_gate, candidate, forget_gate, output_gate = np.split(values, 4, axis=-1)
        return np.concatenate(
            [input_gate, forget_gate + forget_bias, candidate, output_gate], axis=-1
        )

    kernel, bias = tensors[scope + "lstm_cell/kernel"], tensors[scope + "lstm_cell/bias"]
    return reorder(kernel, 0), reorder(bias, 1)
