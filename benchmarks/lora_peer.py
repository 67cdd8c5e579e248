"""The peer of the T5 flagfiles: transformers with PEFT's LoRA. It runs in the peers' environment.

python lora_peer.py FOLDER

FOLDER holds train, validation and test rows as JSON Lines, and `Settings` as settings.json. The
rate and the stopping point are tuned on the validation rows. It prints its choice and its beam's
summaries of each test row, best first, as JSON.
CTranslate2 searches, in float32: transformers' own search takes several times as long.
"""

import copy
import itertools
import json
import random
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fast_peer
import peft
import torch
import transformers
from rouge_score import rouge_scorer

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Settings:
    """matched_peer.py fills these from the flags that tfsumm's own run has."""

    checkpoint: str
    seed: int = 1
    rates: tuple[float, ...] = (2e-3,)
    steps: int = 100
    eval_every: int = 25
    batch: int = 8
    rank: int = 8
    dropout: float = 0.0
    input_length: int = 400
    output_length: int = 80
    beam: int = 4
    frozen_layers: int = 0  # the encoder's lowest, which get no adapters


class Peer:
    def __init__(self, settings: Settings) -> None:
        torch.manual_seed(settings.seed)
        self.settings, self._dice, rank = settings, random.Random(settings.seed), settings.rank
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(settings.checkpoint)
        base = transformers.T5ForConditionalGeneration.from_pretrained(
            settings.checkpoint, dropout_rate=settings.dropout
        )
        frozen = ("lm_head", *(f"encoder.block.{n}." for n in range(settings.frozen_layers)))
        linear = (name for name, each in base.named_modules() if isinstance(each, torch.nn.Linear))
        adapted = [name for name in linear if not name.startswith(frozen)]
        lora = peft.LoraConfig(
            task_type="SEQ_2_SEQ_LM", r=rank, lora_alpha=rank, target_modules=adapted
        )
        self.model = peft.get_peft_model(base, lora)

    def _encode(self, texts: list[str]) -> Any:
        limit = {"truncation": True, "max_length": self.settings.input_length}
        return self._tokenizer(texts, padding=True, return_tensors="pt", **limit)

    def _batches(self, rows: Rows) -> Any:
        """Rows of like length go together, as tfsumm's do."""
        size = self.settings.batch
        while True:
            shuffled, pool = self._dice.sample(rows, len(rows)), 7 * size
            pools = (shuffled[start : start + pool] for start in range(0, len(rows), pool))
            ordered = [row for each in pools for row in sorted(each, key=_length)]
            batches = [ordered[start : start + size] for start in range(0, len(rows), size)]
            yield from self._dice.sample(batches, len(batches))

    def train(self, rows: Rows, rate: float) -> Any:
        """Yields the number of each step, after taking it."""
        steps = self.settings.steps
        learned = [weight for weight in self.model.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(learned, rate, weight_decay=0)
        schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 20, steps)
        for step, batch in enumerate(itertools.islice(self._batches(rows), steps), 1):
            self.model.train()
            labels = self._encode([row["summary"] for row in batch]).input_ids
            labels[labels == self._tokenizer.pad_token_id] = -100
            articles = self._encode([_prompt(row) for row in batch])
            self.model(**articles, labels=labels).loss.backward()
            torch.nn.utils.clip_grad_norm_(learned, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            yield step

    def summarize(
        self, rows: Rows, translator: Any = None, batch: int = 16, **lengths: int
    ) -> list[list[str]]:
        tokenizer, texts = self._tokenizer, [_prompt(row) for row in rows]
        ids = tokenizer(texts, truncation=True, max_length=self.settings.input_length).input_ids
        found = (translator or self.translator()).translate_batch(
            [tokenizer.convert_ids_to_tokens(each) for each in ids],
            max_batch_size=batch,
            beam_size=self.settings.beam,
            no_repeat_ngram_size=3,
            # The speed benchmark fixes the lengths, and wants one summary.
            **lengths
            or {
                "max_decoding_length": self.settings.output_length,
                "num_hypotheses": self.settings.beam,
            },
        )
        beams = (list(map(tokenizer.convert_tokens_to_ids, each.hypotheses)) for each in found)
        return [tokenizer.batch_decode(beam, skip_special_tokens=True) for beam in beams]

    def translator(self, precision: str = "float32", lanes: int = 1) -> Any:
        merged = copy.deepcopy(self.model).merge_and_unload()
        return fast_peer.translator(self.settings.checkpoint, merged, precision, lanes)


def _prompt(row: dict[str, Any]) -> str:
    return f"{row.get('prompt') or 'summarize:'} {row['article']}"


def _length(row: dict[str, Any]) -> int:
    return len(row["article"])


def mean_rouge(rows: Rows, texts: list[str]) -> float:
    scorer = rouge_scorer.RougeScorer(["rouge1", "rouge2", "rougeLsum"], use_stemmer=True)
    scores = (scorer.score_multi(r["references"], t) for r, t in zip(rows, texts, strict=True))
    return 100 * statistics.mean(each.fmeasure for row in scores for each in row.values())


def main(folder: Path) -> dict[str, Any]:
    settings = Settings(**json.loads((folder / "settings.json").read_text()))
    train, validation, test = (
        [json.loads(line) for line in (folder / f"{split}.jsonl").open()]
        for split in ("train", "validation", "test")
    )
    began, best = time.perf_counter(), {"score": -1.0}
    for rate in settings.rates:
        peer = Peer(settings)
        for step in (step for step in peer.train(train, rate) if step % settings.eval_every == 0):
            score = mean_rouge(validation, [beam[0] for beam in peer.summarize(validation)])
            print(f"rate {rate}, step {step}: {score:.2f}", file=sys.stderr)
            if score > best["score"]:
                best = {"score": score, "rate": rate, "step": step}
                kept = {k: v.clone() for k, v in peft.get_peft_model_state_dict(peer.model).items()}
    minutes = (time.perf_counter() - began) / 60
    peft.set_peft_model_state_dict(peer.model, kept)
    return {**best, "minutes": minutes, "beams": peer.summarize(test)}


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]))))
