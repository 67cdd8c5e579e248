"""Kills one run at random moments and while it saves, and compares it with an unbroken one.

python -m benchmarks.kills
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import workload

RANDOM_KILLS = 20
SAVING_KILLS = 5  # a save is so brief that a random kill seldom meets one
FLAGS = """
    --vocab_size=200 --emb_dim=16 --hidden_dim=16 --max_enc_steps=30 --max_dec_steps=8
    --batch_size=8 --transfer_batch_size=4 --word_dropout=0.1 --nojit_compile --report_split=none
    --pretrain_steps=90 --transfer_steps=50 --coverage_steps=30
    --eval_every=20 --transfer_eval_every=10 --checkpoint_every=1
"""


def checkpoints(run: Path) -> set[Path]:
    return set(run.glob("checkpoints/*.npz"))


def saving(run: Path) -> bool:
    return any(run.glob("checkpoints/.*.partial"))


def main(scratch: Path) -> bool:
    corpus = workload.write_corpus(scratch / "corpus", 100, article=30, summary=6)
    command = [
        sys.executable,
        "-m",
        "tfsumm.train",
        f"--source={corpus}",
        f"--target={corpus}",
        *FLAGS.split(),
    ]
    whole, broken = scratch / "whole", scratch / "broken"
    workload.measure([*command, f"--run_dir={whole}"], scratch / "log")

    dice, landed = random.Random(0), []
    aims = [False] * RANDOM_KILLS + [True] * SAVING_KILLS
    dice.shuffle(aims)
    for at_a_save in aims:
        seen, wanted = checkpoints(broken), dice.randint(1, 10)
        wanted += len(seen)
        with subprocess.Popen(
            [*command, f"--run_dir={broken}"], stderr=subprocess.DEVNULL
        ) as process:
            while len(seen) < wanted and process.poll() is None:
                seen |= checkpoints(broken)
                time.sleep(0.002)
            time.sleep(dice.uniform(0, 0.05))
            while at_a_save and not saving(broken) and process.poll() is None:
                pass
            process.kill()
        if process.returncode < 0:
            newest = max(checkpoints(broken), key=lambda path: path.stat().st_mtime_ns).stem
            landed.append(newest + " (saving)" * saving(broken))
    workload.measure([*command, f"--run_dir={broken}"], scratch / "log")

    same = True
    for path in [*whole.glob("best/*.npz"), whole / "checkpoints" / "coverage-30.npz"]:
        with np.load(path) as ours, np.load(broken / path.relative_to(whole)) as theirs:
            same &= all(np.array_equal(ours[name], theirs[name]) for name in ours)
    print(json.dumps({"kills": len(landed), "identical": same, "killed_after": landed}))
    return same and len(landed) == len(aims)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if main(Path(folder)) else 1)
