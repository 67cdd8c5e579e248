"""The peers, in an environment of their own. They are never dependencies."""

import datetime
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks import workload

_INSTALLS = (
    ["torch==2.13.0"],
    [
        "transformers",
        "peft",
        "ctranslate2",
        "rouge-score",
        "configargparse",
        "pyyaml",
        "pyonmttok",
        "sacrebleu",
        "rapidfuzz",
        "pyahocorasick",
    ],
    ["fasttext-wheel", "spacy", "six"],
    ["--no-deps", "OpenNMT-py==3.5.1"],
)
# tfsumm's commands set these for themselves.
_MALLOC = {
    "MMAP_THRESHOLD_": 1 << 30,
    "TRIM_THRESHOLD_": 1 << 30,
    "TOP_PAD_": 1 << 28,
    "ARENA_MAX": 1,
}
_OPENNMT_WARM_UP, _OPENNMT_STEPS = 2, 10


def environment() -> Path:
    """The peers' Python, installed at first use."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfsumm" / "peers"
    python, done = folder / "bin" / "python", folder / "installed.json"
    if not done.is_file() or done.read_text() != json.dumps(_INSTALLS):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in _INSTALLS:
            subprocess.run(
                [python, "-m", "pip", "install", "-q", *packages], check=True, stdout=sys.stderr
            )
        done.write_text(json.dumps(_INSTALLS))
    return python


def run(*arguments: object, log: Path) -> workload.Finished:
    """Runs the peers' Python."""
    malloc = {f"MALLOC_{name}": str(value) for name, value in _MALLOC.items()}
    return workload.measure([environment(), *arguments], log, malloc | dict(os.environ))


def opennmt(scratch: Path) -> dict[str, float]:
    """Training with copy attention and coverage. Its decoder has to be twice as wide as ours."""
    for name, texts in zip(("src", "tgt"), zip(*workload.pairs(128), strict=True), strict=True):
        (scratch / name).write_text("\n".join(texts) + "\n")
    (scratch / "words").write_text("".join(f"w{n}\t1\n" for n in range(workload.VOCABULARY)))
    settings = {
        "data": {"corpus": {"path_src": str(scratch / "src"), "path_tgt": str(scratch / "tgt")}},
        "src_vocab": str(scratch / "words"),
        "save_model": str(scratch / "onmt"),
        **dict.fromkeys(["share_vocab", "share_embeddings", "bridge"], True),
        **dict.fromkeys(["copy_attn", "reuse_copy_attn", "coverage_attn"], True),
        **{"src_vocab_size": workload.VOCABULARY, "tgt_vocab_size": workload.VOCABULARY},
        **{"encoder_type": "brnn", "layers": 1, "word_vec_size": 128, "hidden_size": 512},
        **{"global_attention": "mlp", "lambda_coverage": 1, "dropout": 0, "optim": "adagrad"},
        **{"learning_rate": 0.15, "adagrad_accumulator_init": 0.1, "max_grad_norm": 2},
        **{"batch_size": workload.BATCH, "bucket_size": 128, "num_workers": 0},
        **{"report_every": 1, "keep_checkpoint": 0},
        "train_steps": _OPENNMT_WARM_UP + _OPENNMT_STEPS,
    }
    (scratch / "onmt.yaml").write_text(json.dumps(settings))
    done = run("-m", "onmt.bin.train", "-config", scratch / "onmt.yaml", log=scratch / "onmt.log")
    stamps = re.findall(r"\[(\S+ \S+) INFO\] Step", done.errors)
    times = [datetime.datetime.fromisoformat(stamp).timestamp() for stamp in stamps]
    step = (times[-1] - times[-1 - _OPENNMT_STEPS]) / _OPENNMT_STEPS
    return {"documents_per_second": workload.BATCH / step, "peak_gb": done.peak_gb}
