"""A tiny T5 checkpoint with random weights, laid out as Hugging Face's are."""

import functools
import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
import sentencepiece
from safetensors.numpy import save_file

from tests import support
from tfsumm.text import speaker_aliases

WIDTH, HEADS, HEAD_WIDTH, WIDE, PIECES = 16, 2, 4, 24, 140
_FOLDER = tempfile.TemporaryDirectory()


@functools.cache
def checkpoint(knows_names=False, layers=1):
    folder = Path(_FOLDER.name, "tiny-t5" + "-names" * knows_names + "-deep" * (layers > 1))
    dice = np.random.default_rng(0)
    folder.mkdir()
    rows = support.stories(60) + support.stories(20, "target") + support.talks(40 * knows_names)
    texts = [row[key] for row in rows for key in ("article", "summary")]
    texts += ["First: Last: None. - ..."] * 9 * (layers > 1)
    with (folder / "spiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([*texts, "summarize: w0 1234 56789, (xqj) BQ"]),
            model_writer=file,
            vocab_size=PIECES,
            user_defined_symbols=[f"▁{name}" for name in speaker_aliases.NAMES[: 4 * knows_names]],
            hard_vocab_limit=False,
            character_coverage=1.0,
            **{"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1},
            **{"minloglevel": 2, "num_threads": 1},
        )
    count = sentencepiece.SentencePieceProcessor(str(folder / "spiece.model")).vocab_size()
    shapes = {"shared": (count, WIDTH), "lm_head": (count, WIDTH)}
    inner = HEADS * HEAD_WIDTH
    attention = dict.fromkeys("qkv", (inner, WIDTH)) | {"o": (WIDTH, inner)}
    feed = {"wi_0": (WIDE, WIDTH), "wi_1": (WIDE, WIDTH), "wo": (WIDTH, WIDE)}
    kinds = [
        ("SelfAttention", attention),
        ("EncDecAttention", attention),
        ("DenseReluDense", feed),
    ]
    for stack, own in (("encoder", kinds[::2]), ("decoder", kinds)):
        shapes[f"{stack}.final_layer_norm"] = (WIDTH,)
        shapes[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"] = (32, HEADS)
        for block, (index, (name, kernels)) in itertools.product(range(layers), enumerate(own)):
            place = f"{stack}.block.{block}.layer.{index}"
            shapes[f"{place}.layer_norm"] = (WIDTH,)
            shapes |= {f"{place}.{name}.{kernel}": shape for kernel, shape in kernels.items()}
    weights = {
        f"{name}.weight": dice.normal(len(shape) == 1, 0.3, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    save_file(weights, folder / "model.safetensors")
    sizes = {"d_model": WIDTH, "d_kv": HEAD_WIDTH, "num_heads": HEADS, "num_layers": layers}
    sizes["d_ff"] = WIDE
    kind = {"model_type": "t5", "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    (folder / "config.json").write_text(json.dumps({"vocab_size": count, **sizes, **kind}))
    return folder


def random_model():
    return support.random_adapted(checkpoint(), copy_cues=True)
