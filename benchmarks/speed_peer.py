"""The peers' side of speed.py, but for OpenNMT-py. It runs in their environment, and prints JSON.

python speed_peer.py PROBE SCRATCH_FOLDER
"""

import itertools
import json
import sys
import time
from pathlib import Path

import lora_peer
import torch
import transformers
import workload
from workload import ARTICLE, BATCH, BEAM, SUMMARY, seconds

_SETTINGS = lora_peer.Settings(workload.CHECKPOINT)


def transformers_t5(_: Path) -> dict[str, float]:
    """Seconds a document at the paper's sizes, alone and in a batch."""
    model = transformers.T5ForConditionalGeneration.from_pretrained("google-t5/t5-small").eval()
    ids = torch.randint(5, 30000, (BATCH, ARTICLE))
    search = {"num_beams": BEAM, "min_new_tokens": SUMMARY, "max_new_tokens": SUMMARY}
    return {
        "single": seconds(lambda: model.generate(ids[:1], **search)),
        "batch": seconds(lambda: model.generate(ids, **search), 2) / BATCH,
    }


def ctranslate2(scratch: Path) -> dict[str, float]:
    """Seconds a real article, from text to text."""
    peer, rows = lora_peer.Peer(_SETTINGS), workload.real_rows(scratch, "test")
    lengths = dict.fromkeys(("min_decoding_length", "max_decoding_length"), workload.REAL_SUMMARY)

    def seconds(precision: str, lanes: int) -> dict[str, float]:
        own = peer.translator(precision, lanes)
        return workload.decoding_seconds(
            rows, lambda batch: peer.summarize(batch, own, -(-len(batch) // lanes), **lengths)
        )

    results: dict[str, float] = {}
    for precision, suffix in (("float32", ""), ("int8", "_int8")):
        # tfsumm searches a batch's halves side by side, so the peer may too.
        whole, halved = seconds(precision, 1), seconds(precision, 2)
        results |= {name + suffix: min(whole[name], halved[name]) for name in whole}
    return results


def peft(scratch: Path) -> dict[str, float]:
    """Seconds a step, over a whole pass, with the network that tfsumm's side has written down."""
    rows = workload.real_rows(scratch, "train")[: workload.REAL_PAIRS]
    settings = lora_peer.Settings(**json.loads((scratch / "network.json").read_text()))
    steps, began = lora_peer.Peer(settings).train(rows, 2e-3), 0.0
    for step in itertools.islice(steps, 1 + (count := len(rows) // settings.batch)):
        began = time.perf_counter() if step == 1 else began  # the first warms up
    return {"seconds": (time.perf_counter() - began) / count}


if __name__ == "__main__":
    probe = {each.__name__: each for each in (transformers_t5, ctranslate2, peft)}[sys.argv[1]]
    print(json.dumps(probe(Path(sys.argv[2]))))
