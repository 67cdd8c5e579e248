"""Made-up corpora, tiny models, and running the commands."""

import functools
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
RELEASED = ROOT / "tests" / "released" / "format-1"

TINY = {
    "vocab_size": 50,
    "emb_dim": 16,
    "hidden_dim": 16,
    "attention_dim": 16,
    "max_enc_steps": 30,
    "max_dec_steps": 10,
    "batch_size": 8,
    "transfer_batch_size": 4,
    "eval_size": 8,
    "lr": 0.02,
    "pretrain_steps": 6,
    "transfer_steps": 0,
    "coverage_steps": 0,
    "jit_compile": False,
    "tune_lengths": False,
    "report_split": "none",
}


def stories(count, style="source", seed=0):
    """Each names an animal whose name no vocabulary holds. The two styles differ in every way."""
    dice = random.Random(f"{style}{seed}")
    rows = []
    for number in range(count):
        name = "".join(
            dice.choices(["ka", "lo", "mi", "zu", "ren", "tha", "vo", "pi"], k=4)
        ).title()
        animal = dice.choice(["fox", "owl", "goat", "heron", "otter"])
        place = dice.choice(["harbour", "orchard", "market", "bridge", "library"])
        day = dice.choice(["Monday", "Friday", "Sunday"])
        opening = dice.choice(
            ["It was cold.", "The rain had stopped by noon.", "Few people saw it."]
        )
        article = f"{opening} The {animal} called {name} went to the {place} on {day}."
        title = f"{name} Visits the {place.title()}"
        summary = title if style == "source" else f"{animal} {name} called on {day}".upper()
        rows.append({"id": f"{style}-{seed}-{number}", "article": article, "summary": summary})
    return rows


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_corpus(folder, style, train=200):
    for seed, (split, count) in enumerate({"train": train, "validation": 12, "test": 12}.items()):
        write_rows(folder / f"{split}.jsonl", stories(count, style, seed))
    return folder


def flags(**options):
    return [f"--{name}={value}" for name, value in options.items()]


def command_line(name, *arguments, **options):
    return [sys.executable, "-m", f"tfsumm.{name}", *map(str, arguments), *flags(**options)]


def run(name, *arguments, stdin=None, status=0, **options):
    line = command_line(name, *arguments, **options)
    done = subprocess.run(line, input=stdin, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr
    return done


@functools.cache
def summarizer_pool():
    from tfsumm.decoding.summarizer import SummarizerPool

    return SummarizerPool()


def train_here(options, report=False):
    """Trains in this process, with no export. Runs share their traced searches, to save time."""
    from tfsumm.training import run

    return run.train(options, summarizer_pool(), report, export=False)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def random_model(words, seed=0, scale=0.4, decode=None, **sizes):
    """A model whose every weight, the coverage and style ones too, is random."""
    from tfsumm.config import DecodeOptions, ModelOptions
    from tfsumm.data.vocabulary import Vocabulary
    from tfsumm.model.trained import Style, TrainedModel
    from tfsumm.training.starting_weights import random_weights

    vocabulary = Vocabulary.of(words)
    small = {"emb_dim": 6, "hidden_dim": 5, "attention_dim": 7, "max_dec_steps": 12}
    options = ModelOptions(vocab_size=len(vocabulary), **small | sizes)
    dice = np.random.default_rng(seed)
    weights = {
        name: dice.normal(0, scale, value.shape).astype(np.float32)
        for name, value in random_weights(options, "glorot", seed).items()
    }
    style = Style("plain", 0, options.max_dec_steps, 1.0)
    styles = {"source": style, "target": style}
    return TrainedModel(options, decode or DecodeOptions(), styles, vocabulary, weights)


def arrays(path):
    with np.load(path) as archive:
        return {name: archive[name] for name in archive if name != "__facts__"}


def assert_same_arrays(ours, theirs, tolerance=0.0):
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=tolerance, err_msg=name)


def shared_folder():
    return Path(os.environ["TFSUMM_SHARED"]) if os.environ.get("TFSUMM_SHARED") else None
