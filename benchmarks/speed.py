"""Training and decoding speed at the paper's sizes, beside the machine's limit and two peers.

python benchmarks/speed.py [--json] [--no-peers]

It takes about ten minutes and needs a quiet machine. The first run installs the peers.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks import peers, workload
from benchmarks.workload import ARTICLE, BATCH, SUMMARY, VOCABULARY


def step_gflop(embedding: int = 128, hidden: int = 256) -> float:
    """A cross-entropy step's matrix products: one forward, and two of that size backward."""
    wide = 2 * hidden
    position = 2 * (embedding + hidden) * 4 * hidden + wide * wide
    token = (embedding + wide) * embedding + (embedding + hidden) * 4 * hidden + wide * wide
    token += 2 * ARTICLE * wide + 3 * hidden * hidden + hidden * VOCABULARY
    return 3 * 2 * BATCH * (ARTICLE * position + SUMMARY * token) / 1e9


def run(scratch: Path, with_peers: bool) -> dict[str, float]:
    def probe(name: str, *flags: str) -> dict[str, Any]:
        print(name, *flags, file=sys.stderr)
        done = workload.measure(
            [sys.executable, "-m", "benchmarks.probes", name, scratch, *flags], scratch / "log"
        )
        return json.loads(done.output) | {"peak_gb": done.peak_gb}

    limits, plain = probe("limits"), probe("train", "--transfer_steps=0")
    critic = probe("train", "--ce_corpus=both", "--noscheduled_sampling")
    longer = probe("train", "--transfer_steps=0", f"--max_enc_steps={10 * ARTICLE}")
    decode = probe("decode")
    del limits["peak_gb"], decode["peak_gb"]
    results = {
        **limits,
        "step_gflop": step_gflop(),
        "step_seconds": plain["seconds"],
        "train_documents_per_second": BATCH / plain["seconds"],
        "train_share_of_limit": step_gflop() / plain["seconds"] / limits["matmul_gflops"],
        "train_peak_gb": plain["peak_gb"],
        "rl_step_over_ce_step": critic["seconds"]
        / critic["documents"]
        / (plain["seconds"] / BATCH),
        "time_at_ten_times_the_length": longer["seconds"] / plain["seconds"],
        "memory_at_ten_times_the_length": longer["peak_gb"] / plain["peak_gb"],
        "input_wait_share": probe("input_wait")["share"],
        **{f"decode_seconds_{name}": value for name, value in decode.items()},
    }
    if with_peers:
        t5, opennmt = peers.t5_small(scratch), peers.opennmt(scratch)
        results |= {f"t5_seconds_{name}": value for name, value in t5.items()}
        results |= {f"opennmt_{name}": value for name, value in opennmt.items()}
        results |= {
            f"decode_speedup_{name}": t5[name.split("_")[0]] / value
            for name, value in decode.items()
        }
        results["train_speedup_over_opennmt"] = (
            BATCH / plain["seconds"] / opennmt["documents_per_second"]
        )
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--no-peers", action="store_true", help="measure tfsumm alone")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        found = run(Path(folder), not arguments.no_peers)
    print(
        json.dumps(found)
        if arguments.json
        else "\n".join(f"{k:36}{v:10.3f}" for k, v in found.items())
    )
