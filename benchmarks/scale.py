"""Time and peak memory of a short run on 100,000 pairs and on a million, of 200 and 20 words.

python -m benchmarks.scale
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks import workload

if __name__ == "__main__":
    for count in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            corpus = workload.write_corpus(Path(folder, "corpus"), count, article=200, summary=20)
            flags = [
                "--pretrain_steps=50",
                "--coverage_steps=0",
                "--notune_lengths",
                "--report_split=none",
            ]
            command = [
                sys.executable,
                "-m",
                "tfsumm.train",
                f"--source={corpus}",
                f"--run_dir={folder}/run",
            ]
            done = workload.measure([*command, *flags], Path(folder, "log"))
        print(
            json.dumps({"pairs": count, "seconds": done.seconds, "peak_gb": done.peak_gb}),
            flush=True,
        )
