"""Records what transformers makes of real text, for tests/test_t5_parity.py to hold tfsumm to.

python record_t5.py CORPORA > tests/recorded/t5.json

It runs in the peers' environment. The record holds figures and a digest, and none of the text.
"""

import gzip
import hashlib
import itertools
import json
import re
import sys
from pathlib import Path
from typing import Any

import torch
import transformers

CHECKPOINTS = ("google-t5/t5-small", "google/flan-t5-small")
CORPORA, ARTICLES, PAIRS, PIECES = ("reuters_headlines", "scitldr"), 500, 3, 400


def record(checkpoint: str, corpora: list[list[dict[str, Any]]]) -> dict[str, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.T5ForConditionalGeneration.from_pretrained(checkpoint).eval()

    def pieces(text: str) -> list[int]:
        return tokenizer(text, add_special_tokens=False).input_ids[:PIECES]

    def log_probs(row: dict[str, Any]) -> list[float]:
        ids = [*pieces("summarize:"), *pieces(row["article"]), tokenizer.eos_token_id]
        labels = torch.tensor([tokenizer(row["summary"]).input_ids])
        with torch.no_grad():
            logits = model(torch.tensor([ids]), labels=labels).logits
        chosen = logits.log_softmax(2).gather(2, labels[..., None])
        return [round(value, 5) for value in chosen.ravel().tolist()]

    # C CC and CC C score alike, and SentencePiece's own versions break that tie differently.
    every = [
        (sorted if re.search(r"([A-Z])\1\1", row["article"]) else list)(pieces(row["article"]))
        for rows in corpora
        for row in rows
    ]
    return {
        "pieces_sha256": hashlib.sha256(json.dumps(every).encode()).hexdigest(),
        "log_probs": [log_probs(row) for rows in corpora for row in rows[:PAIRS]],
    }


def first_rows(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path, "rt") as file:
        return list(map(json.loads, itertools.islice(file, ARTICLES)))


if __name__ == "__main__":
    rows = [first_rows(Path(sys.argv[1], name, "train.jsonl.gz")) for name in CORPORA]
    found = {checkpoint: record(checkpoint, rows) for checkpoint in CHECKPOINTS}
    print(json.dumps({"transformers": transformers.__version__, **found}))
