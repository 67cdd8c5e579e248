"""Records what transformers makes of checkpoints, for tests/model/test_parity.py to hold tfsumm to.

python benchmarks/record_parity.py CORPORA

It runs in the peers' environment. It saves the tiny random checkpoints of tests/checkpoints, and
writes tests/recorded/transformers.json, which holds figures and digests and none of the corpora.
"""

import gzip
import hashlib
import io
import itertools
import json
import re
import sys
from pathlib import Path
from typing import Any

import sentencepiece
import tokenizers
import torch
import transformers

TESTS = Path(__file__).parent.parent / "tests"
TEXTS = json.loads((TESTS / "recorded" / "texts.json").read_text())
ON_THE_HUB = (
    *("google-t5/t5-small", "google/flan-t5-small", "google/flan-t5-large"),
    *("facebook/bart-base", "facebook/bart-large-cnn"),
)
CORPORA, ARTICLES, PIECES = ("reuters_headlines", "scitldr"), 500, 400
_TRAINING_TEXT = [*itertools.chain(*TEXTS["pairs"]), "summarize: The owl went to the market."] * 3


def save_tiny_checkpoints(folder: Path) -> list[Path]:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_TRAINING_TEXT),
        model_writer=model,
        vocab_size=90,
        hard_vocab_limit=False,
        normalization_rule_name="identity",
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    scores = [(pieces.id_to_piece(n), pieces.get_score(n)) for n in range(len(pieces))]
    unigram = transformers.T5Tokenizer(vocab=scores, extra_ids=2)
    trainer = tokenizers.ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    trainer.train_from_iterator(_TRAINING_TEXT, 330, special_tokens=special, show_progress=False)
    trained = json.loads(trainer.to_str())["model"]
    merges = list(map(tuple, trained["merges"]))
    byte_level = transformers.BartTokenizer(vocab=trained["vocab"], merges=merges)

    t5 = {"vocab_size": len(unigram), "d_model": 16, "d_kv": 4, "d_ff": 24, "num_heads": 2}
    t5 |= {"num_layers": 1, "decoder_start_token_id": 0}
    bart = {"vocab_size": len(byte_level), "d_model": 16, "max_position_embeddings": 128}
    for stack in ("encoder", "decoder"):
        bart |= {f"{stack}_layers": 1, f"{stack}_attention_heads": 2, f"{stack}_ffn_dim": 24}
    kinds = {
        "t5": (transformers.T5Config(**t5), unigram),
        "t5-in-shards": (transformers.T5Config(**t5 | {"num_layers": 2}), unigram),
        "t5-own-head": (transformers.T5Config(**t5 | {"decoder_start_token_id": 7}), unigram),
        "mt5": (transformers.MT5Config(**t5), unigram),
        "bart": (transformers.BartConfig(**bart, scale_embedding=True), byte_level),
    }
    torch.manual_seed(0)
    for name, (config, tokenizer) in kinds.items():
        network = transformers.AutoModelForSeq2SeqLM.from_config(config)
        if name == "t5-own-head":
            network.lm_head.weight = torch.nn.Parameter(network.lm_head.weight.clone())
        if name == "bart":
            network.generation_config.forced_bos_token_id = 0
        for key, values in network.state_dict().items():  # or biases and norms would test nothing
            values.normal_(float("norm" in key and "weight" in key), 0.3)
        network.save_pretrained(folder / name, max_shard_size="9KB" if "shards" in name else "1GB")
        tokenizer.save_pretrained(folder / name)
    return [folder / name for name in kinds]


def record(checkpoint: str, articles: list[str]) -> dict[str, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoint).eval()
    family = model.config.model_type

    def pieces(text: str) -> list[int]:
        return tokenizer(text, add_special_tokens=False).input_ids[:PIECES]

    def log_probs(article: str, summary: str) -> list[float]:
        ids = tokenizer("summarize: " * (family == "t5") + article, return_tensors="pt").input_ids
        labels = tokenizer(summary, return_tensors="pt").input_ids
        with torch.no_grad():
            logits = model(ids, labels=labels).logits
        chosen = logits.log_softmax(2).gather(2, labels[..., None]).ravel().tolist()
        return [round(value, 5) for value in chosen[family == "bart" :]]  # its <s> is forced

    found: dict[str, Any] = {"log_probs": list(itertools.starmap(log_probs, TEXTS["pairs"]))}
    if family == "bart":
        found["scripts"] = list(map(pieces, TEXTS["scripts"]))
    if articles:
        # C CC and CC C score alike, and SentencePiece's own versions break that tie differently.
        ties = [family != "bart" and re.search(r"([A-Z])\1\1", text) for text in articles]
        every = [
            (sorted if tie else list)(pieces(t)) for t, tie in zip(articles, ties, strict=True)
        ]
        found["pieces_sha256"] = hashlib.sha256(json.dumps(every).encode()).hexdigest()
    return found


def first_articles(path: Path) -> list[str]:
    with gzip.open(path, "rt") as file:
        return [json.loads(line)["article"] for line in itertools.islice(file, ARTICLES)]


if __name__ == "__main__":
    paths = (Path(sys.argv[1], name, "train.jsonl.gz") for name in CORPORA)
    real = list(itertools.chain(*map(first_articles, paths)))
    found = {p.name: record(str(p), []) for p in save_tiny_checkpoints(TESTS / "checkpoints")}
    found |= {name: record(name, real) for name in ON_THE_HUB}
    contents = json.dumps({"transformers": transformers.__version__, **found})
    (TESTS / "recorded" / "transformers.json").write_text(contents + "\n")
