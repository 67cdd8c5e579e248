"""A `--format=transformers` export under CTranslate2. It runs in the peers' environment.

python exported_peer.py CHECKPOINT VALIDATION.jsonl TEST.jsonl MOST_PIECES_READ
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import ctranslate2
import torch
import transformers
import workload
from rouge_score import rouge_scorer

Rows = list[dict[str, str]]
_MOST_COST = 0.5  # that of `export --fast`


class Exported:
    def __init__(self, checkpoint: str, precision: str, lanes: int = 1) -> None:
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
        self._search, self._lanes = transformers.GenerationConfig.from_pretrained(checkpoint), lanes
        config = json.loads(Path(checkpoint, "config.json").read_text())
        self._prefix = config["task_specific_params"]["summarization"]["prefix"]
        with tempfile.TemporaryDirectory() as folder:
            converter = ctranslate2.converters.TransformersConverter(checkpoint)
            converter.convert(folder, quantization=precision, force=True)
            threads = {
                "inter_threads": lanes,
                "intra_threads": max(torch.get_num_threads() // lanes, 1),
            }
            self._translator = ctranslate2.Translator(folder, compute_type=precision, **threads)

    def summarize(self, rows: Rows, most_read: int, **search: Any) -> list[str]:
        tokenizer, own = self._tokenizer, self._search
        texts = [self._prefix + row["article"] for row in rows]
        ids = tokenizer(texts, truncation=True, max_length=most_read).input_ids
        found = self._translator.translate_batch(
            list(map(tokenizer.convert_ids_to_tokens, ids)),
            max_batch_size=min(-(-len(rows) // self._lanes), 32),
            no_repeat_ngram_size=own.no_repeat_ngram_size,
            min_decoding_length=own.min_new_tokens,
            max_decoding_length=own.max_new_tokens,
            **{"beam_size": own.num_beams, "length_penalty": own.length_penalty} | search,
        )
        best = [tokenizer.convert_tokens_to_ids(each.hypotheses[0]) for each in found]
        return tokenizer.batch_decode(best, skip_special_tokens=True)


def speed(checkpoint: str, validation: str, test: str, most_read: str) -> dict[str, Any]:
    """Seconds a document as it was exported, and at its own fastest settings in each precision."""
    usual, rows = {"most_read": int(most_read)}, _read(test)
    results = {}
    for precision in ("float32", "int8"):
        whole, halved = (Exported(checkpoint, precision, lanes) for lanes in (1, 2))
        settings = {"fastest": _fastest(halved, _read(validation), usual)}
        for name, own in (settings | ({"usual": usual} if precision == "float32" else {})).items():
            times = [
                workload.decoding_seconds(rows, lambda b, p=peer, o=own: p.summarize(b, **o))
                for peer in (whole, halved)
            ]
            results[f"{name}_{precision}"] = own | {k: min(t[k] for t in times) for k in times[0]}
    return results


def _fastest(peer: Exported, rows: Rows, usual: dict[str, int]) -> dict[str, int]:
    """It takes the steps that `export --fast` takes, but for a shortlist."""
    scorer = rouge_scorer.RougeScorer(["rouge1"], use_stemmer=True)

    def rouge(settings: dict[str, int]) -> float:
        pairs = zip(rows, peer.summarize(rows, **settings), strict=True)
        return 100 * statistics.mean(
            scorer.score(r["summary"], t)["rouge1"].fmeasure for r, t in pairs
        )

    best, least, most_read = usual, rouge(usual) - _MOST_COST, usual["most_read"]
    for name, values in (("most_read", (most_read // 2, most_read // 4)), ("beam_size", (2, 1))):
        for value in values:
            if rouge(best | {name: value}) <= least:
                break
            best = best | {name: value}
    return best


def _read(path: str) -> Rows:
    return list(map(json.loads, Path(path).read_text().splitlines()))


if __name__ == "__main__":
    print(json.dumps(speed(*sys.argv[1:])))
