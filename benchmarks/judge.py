"""The log-odds that each article entails its summary, by a model that nothing here trains on.

python judge.py FILE

It runs in the peers' environment. FILE lists [article, summary] pairs, as JSON.
"""

import json
import sys
from pathlib import Path

import torch
import transformers

JUDGE, MOST_TOKENS = "facebook/bart-large-mnli", 512


def main(pairs: list[list[str]]) -> list[float]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(JUDGE)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(JUDGE).eval()

    def entails(article: str, summary: str) -> float:
        limit = {"truncation": "only_first", "max_length": MOST_TOKENS}
        with torch.no_grad():
            logits = model(**tokenizer(article, summary, return_tensors="pt", **limit)).logits
        return float(
            torch.logit(logits.double().softmax(1)[0, model.config.label2id["entailment"]])
        )

    return [entails(*pair) for pair in pairs]


if __name__ == "__main__":
    torch.set_float32_matmul_precision("medium")  # bfloat16 inside products, if the processor can
    print(json.dumps(main(json.loads(Path(sys.argv[1]).read_text()))))
