"""Training and decoding speed, beside the machine's limit and the peers.

python benchmarks/speed.py [--json] [--no-peers] [--articles=CORPUS] [--only=PART,...]
    [--run=RUN --run_corpus=CORPUS]

It takes about twenty minutes and needs a quiet machine. The first run installs the peers.
The parts are paper, search, training, windows, passages and fast, which needs a t5_small.cfg run.
"""

import argparse
import functools
import itertools
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks import peers, workload
from benchmarks.workload import ARTICLE, BATCH, SUMMARY, VOCABULARY

_HOW = ("single", "batch")


def step_gflop(embedding: int = 128, hidden: int = 256) -> float:
    """A cross-entropy step's matrix products: one forward, and two of that size backward."""
    wide = 2 * hidden
    position = 2 * (embedding + hidden) * 4 * hidden + wide * wide
    token = (embedding + wide) * embedding + (embedding + hidden) * 4 * hidden + wide * wide
    token += 2 * ARTICLE * wide + 3 * hidden * hidden + hidden * VOCABULARY
    return 3 * 2 * BATCH * (ARTICLE * position + SUMMARY * token) / 1e9


def measured(module: str, scratch: Path, name: str, *more: str) -> dict[str, Any]:
    print(name, *more, file=sys.stderr)
    command = [sys.executable, "-m", f"benchmarks.{module}", name, scratch, *more]
    done = workload.measure(command, scratch / "log")
    return json.loads(done.output) | {"peak_gb": done.peak_gb}


def peer(scratch: Path, name: str) -> dict[str, float]:
    print(name, file=sys.stderr)
    script = Path(__file__).with_name("speed_peer.py").absolute()
    return json.loads(peers.run(script, name, scratch, log=scratch / "log").output)


def at_the_papers_sizes(scratch: Path, with_peers: bool) -> dict[str, float]:
    probe = functools.partial(measured, "probes", scratch)
    limits, plain = probe("limits"), probe("train", "--transfer_steps=0")

    def over_plain(*flags: str) -> float:
        critic = probe("train", "--ce_corpus=both", "--noscheduled_sampling", *flags)
        return critic["seconds"] / critic["documents"] / (plain["seconds"] / BATCH)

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
        "rl_step_over_ce_step": over_plain(),
        "rl_step_over_ce_step_four_samples": over_plain(
            "--rl_samples=4", "--rl_baseline=leave_one_out"
        ),
        "time_at_ten_times_the_length": longer["seconds"] / plain["seconds"],
        "memory_at_ten_times_the_length": longer["peak_gb"] / plain["peak_gb"],
        "input_wait_share": probe("input_wait")["share"],
        **{f"decode_seconds_{name}": value for name, value in decode.items()},
    }
    if with_peers:
        t5, opennmt = peer(scratch, "transformers_t5"), peers.opennmt(scratch)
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


def searching(scratch: Path, with_peers: bool) -> dict[str, float]:
    ours = {name: measured("real_probes", scratch, f"{name}_decode") for name in ("t5", "student")}
    timings = list(itertools.product(ours, _HOW))
    results = {f"export_seconds_{network}_{how}": ours[network][how] for network, how in timings}
    if with_peers:
        theirs = peer(scratch, "ctranslate2")
        results |= {f"ctranslate2_seconds_{name}": value for name, value in theirs.items()}
        for (network, how), end in itertools.product(timings, ("", "_int8")):
            ratio = theirs[how + end] / ours[network][how]
            results[f"{network}_over_ctranslate2_{how}{end}"] = ratio
    return results


def training(scratch: Path, with_peers: bool, flagfile: str) -> dict[str, float]:
    ours = measured("real_probes", scratch, "t5_train", flagfile)["seconds"]
    results = {"t5_step_seconds": ours}
    if with_peers:
        results["t5_train_over_peft"] = peer(scratch, "peft")["seconds"] / ours
    return results


def long_documents(scratch: Path, way: str) -> dict[str, Any]:
    """A document that about fills one window, and one that is ten times as long."""
    probe, sizes = functools.partial(measured, "real_probes", scratch), ("260", "2600")  # words
    path = probe("long_export", way, sizes[1])["path"]
    found = {
        "train": [probe("long_train", way, words) for words in sizes],
        "decode": [probe("long_decode", words, path) for words in sizes],
    }
    results = {}
    for name, (short, long) in found.items():
        growth = {key: long[key] / short[key] for key in ("seconds", "peak_gb")}
        results[f"{way}_{name}"] = {"short": short, "long": long, "growth": growth}
    return results


def fast_export(scratch: Path, with_peers: bool, run: str, corpus: str) -> dict[str, Any]:
    ours = measured("real_probes", scratch, "fast_decode", run, corpus)
    results = {"fast_flags": ours["flags"]} | {f"fast_seconds_{how}": ours[how] for how in _HOW}
    if with_peers:
        rows = (scratch / f"fast_{split}.jsonl" for split in ("validation", "test"))
        script = Path(__file__).with_name("exported_peer.py").absolute()
        arguments = (scratch / "checkpoint", *rows, ours["most_read"])
        theirs = json.loads(peers.run(script, *arguments, log=scratch / "log").output)
        results["fast_peer"] = theirs
        ends = {"usual_float32": "", "fastest_float32": "_fastest", "fastest_int8": "_fastest_int8"}
        for (name, end), how in itertools.product(ends.items(), _HOW):
            results[f"fast_over_ctranslate2_{how}{end}"] = theirs[name][how] / ours[how]
    return results


def usual_articles() -> str:
    shared = Path(os.environ.get("TFSUMM_SHARED") or workload.ROOT.absolute().parent / "shared")
    abstracts = shared / "corpora" / "acl_titles"
    return str(abstracts) if abstracts.is_dir() else "demo:tensorflow"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--no-peers", action="store_true", help="measure tfsumm alone")
    parser.add_argument("--articles", default=usual_articles(), help="a corpus of real pairs")
    parser.add_argument(
        "--only", default="paper,search,training,windows,passages,fast", help="the parts to measure"
    )
    parser.add_argument("--network", default="t5_small.cfg", help="the flagfile for `training`")
    parser.add_argument("--run", default="", help="without one, `fast` is left out")
    parser.add_argument("--run_corpus", default="", help="the corpus that it was trained on")
    arguments = parser.parse_args()
    parts, found = arguments.only.split(","), dict[str, Any]()
    with tempfile.TemporaryDirectory() as folder:
        common = (Path(folder), not arguments.no_peers)
        if "paper" in parts:
            found |= at_the_papers_sizes(*common)
        if {"search", "training", "windows", "passages"} & set(parts):
            copied = measured("real_probes", Path(folder), "copy_rows", arguments.articles)
            found["article_words"] = copied["words"]
        found |= searching(*common) if "search" in parts else {}
        found |= training(*common, arguments.network) if "training" in parts else {}
        for way in sorted({"windows", "passages"} & set(parts)):
            found |= long_documents(Path(folder), way)
        if "fast" in parts and arguments.run:
            found |= fast_export(*common, arguments.run, arguments.run_corpus)
    print(json.dumps(found, indent=None if arguments.json else 1))
