"""tfsumm's side of speed.py on real articles: the small T5, and an LSTM of a student's size.

python -m benchmarks.real_probes PROBE SCRATCH_FOLDER [CORPUS]
"""

import dataclasses
import functools
import json
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks import workload
from benchmarks.workload import REAL_SUMMARY
from tfsumm import files, runtime
from tfsumm.options import flagfiles
from tfsumm.options.reading import ReadOptions
from tfsumm.options.train_config import TRAIN_GROUPS, TrainConfig

runtime.start_tensorflow()

import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402

from tfsumm.data.corpus import Corpus, draw  # noqa: E402
from tfsumm.decoding.summarizer import Summarizer  # noqa: E402
from tfsumm.model.frozen_outputs import FrozenOutputs  # noqa: E402
from tfsumm.model.roles import with_deltas  # noqa: E402
from tfsumm.serving import checkpoint_exporter, fast_settings, validation_rows  # noqa: E402
from tfsumm.serving.exporter import export  # noqa: E402
from tfsumm.storage import opening  # noqa: E402
from tfsumm.storage.run_folder import RunFolder  # noqa: E402
from tfsumm.storage.trained import TrainedModel  # noqa: E402
from tfsumm.text.sentence_splitter import split_sentences  # noqa: E402
from tfsumm.training.cluster import Cluster  # noqa: E402
from tfsumm.training.phases import plan  # noqa: E402
from tfsumm.training.setup import inheritance, preparation  # noqa: E402
from tfsumm.training.trainer import (  # noqa: E402
    PhaseTrainer,
    TrainStepCache,
)

_VOCABULARY_ROWS = 3000  # enough to fill a student's vocabulary


def copy_rows(scratch: Path, corpus: str) -> dict[str, float]:
    """The rows that both sides read."""
    pairs = draw(Corpus(corpus, ReadOptions()).pairs("train"), _VOCABULARY_ROWS, 0)
    lines = [json.dumps({"article": row.article, "summary": row.summary}) for row in pairs]
    timed = workload.REAL_ARTICLES
    (scratch / "real").mkdir(exist_ok=True)
    for split, own in (
        ("test", lines[:timed]),
        ("train", lines[timed:]),
        ("validation", lines[:4]),
    ):
        files.write_text(scratch / "real" / f"{split}.jsonl", "\n".join(own))
    return {"words": float(np.mean([len(row.article.split()) for row in pairs[:timed]]))}


def untrained(scratch: Path, given: dict[str, Any]) -> tuple[TrainConfig, preparation.Prepared]:
    config, parent = TrainConfig.from_options(given), inheritance.open_parent(given)
    if parent:
        config = inheritance.inherit(config, given, parent)
    folder = RunFolder(scratch / "real_run")
    preparation.prepare(config, folder, parent)
    return config, preparation.load(folder)


def _t5(scratch: Path, flagfile: str = "t5_small.cfg") -> tuple[TrainConfig, preparation.Prepared]:
    """With every weight that a trained one has."""
    rows, pairs = workload.real_rows(scratch, "train")[: workload.REAL_PAIRS], scratch / "pairs"
    pairs.mkdir(exist_ok=True)
    files.write_text(pairs / "train.jsonl", "\n".join(map(json.dumps, rows)))
    files.write_text(pairs / "validation.jsonl", (scratch / "real/validation.jsonl").read_text())
    given = flagfiles.parse([f"--flagfile={flagfile}", f"--target={pairs}"], TRAIN_GROUPS)
    config, prepared = untrained(scratch, given)
    start = dataclasses.replace(prepared.start, weights=with_deltas(prepared.start.weights))
    return config, dataclasses.replace(prepared, start=start)


def _decode(scratch: Path, model: TrainedModel) -> dict[str, float]:
    model = model.with_overrides(dict.fromkeys(("min_dec_steps", "max_dec_steps"), REAL_SUMMARY))
    summarizer = Summarizer.of_style(model, model.style_named(None))  # as `export --style` has it
    return _exported_seconds(scratch, summarizer, workload.real_rows(scratch, "test"))


def _exported_seconds(
    scratch: Path, summarizer: Summarizer, timed: list[dict[str, str]]
) -> dict[str, float]:
    loaded = tf.saved_model.load(str(export(summarizer, scratch / "export")))
    return workload.decoding_seconds(
        timed,
        lambda rows: loaded.signatures["serving_default"](
            article=tf.constant([row["article"] for row in rows])
        ),
    )


def t5_decode(scratch: Path) -> dict[str, float]:
    return _decode(scratch, _t5(scratch)[1].start)


def student_decode(scratch: Path) -> dict[str, float]:
    """Random weights. Speed does not depend on them, as every summary is held to its length."""
    flags = ["--flagfile=distill.cfg", f"--source={scratch / 'real'}"]
    given = flagfiles.parse(flags, TRAIN_GROUPS)
    del given["distill_epochs"]
    return _decode(scratch, untrained(scratch, given)[1].start)


def fast_decode(scratch: Path, run: str, corpus: str) -> dict[str, Any]:
    """What `export --fast` makes of a trained run. The peer gets the same rows and weights."""
    model, pairs = opening.load_model(run), Corpus(corpus, ReadOptions())
    style, validation = (
        model.style_named(None),
        validation_rows.of_corpus(run, pairs, fast_settings.LEAST_ROWS),
    )
    test = draw(pairs.pairs("test"), workload.REAL_ARTICLES // 2, 0)
    for name, own in (("validation", validation), ("test", test)):
        lines = (json.dumps({"article": row.article, "summary": row.summary}) for row in own)
        files.write_text(scratch / f"fast_{name}.jsonl", "\n".join(lines))
    checkpoint_exporter.export(model, style, "", scratch / "checkpoint")
    flags = fast_settings.choose(model, style, validation)
    summarizer = Summarizer.of_style(model.with_overrides(flags), style)
    seconds = _exported_seconds(scratch, summarizer, [{"article": row.article} for row in test])
    return seconds | {"flags": flags, "most_read": model.options.max_enc_steps}


def t5_train(scratch: Path, flagfile: str) -> dict[str, float]:
    """Seconds a step, over as many passes as 200 pairs get. The first fills the frozen outputs."""
    (config, prepared), store = _t5(scratch, flagfile), FrozenOutputs()
    network = {"checkpoint": config.run.init_from.removeprefix("hf:")}
    files.write_json(
        scratch / "network.json", network | {"frozen_layers": config.model.frozen_layers}
    )
    (phase,) = plan(config, prepared.examples, prepared.start.model_config)
    step = PhaseTrainer(prepared.start, phase, Cluster().strategy, TrainStepCache(store)).take_step
    step(0)  # it traces, and the store is not yet open
    count = phase.steps * workload.REAL_PAIRS // 200
    with store.opened(scratch):
        began = time.perf_counter()
        for number in range(count):
            step(number)
        return {"seconds": (time.perf_counter() - began) / count}


def _joined(scratch: Path, words: str) -> list[str]:
    """Four documents of that many `words`, each made of real articles."""
    every = " ".join(row["article"] for row in workload.real_rows(scratch, "train")).split()
    return [" ".join(every[n * int(words) : (n + 1) * int(words)]) for n in range(4)]


def _long(scratch: Path, way: str, words: str) -> tuple[TrainConfig, preparation.Prepared]:
    """In windows, its batch is one of the four parts that the flagfile's is read in."""
    rows = [{"article": text, "summary": text[:100]} for text in _joined(scratch, words)]
    if way == "passages":  # a summary that grows with its document, so that every passage is read
        for row in rows:
            row["summary"] = "\n".join(split_sentences(row["article"])[::3])
    pairs = scratch / f"pairs-{way}-{words}"
    for split, own in (("train", rows[:2]), ("validation", rows[2:])):
        files.write_text(pairs / f"{split}.jsonl", "\n".join(map(json.dumps, own)))
    flags = ["--flagfile=t5_small.cfg", f"--long_documents={way}", f"--target={pairs}"]
    given = flagfiles.parse([*flags, "--batch_size=2", "--accumulate=1"], TRAIN_GROUPS)
    return untrained(scratch, given)


def long_train(scratch: Path, way: str, words: str) -> dict[str, float]:
    """Seconds for a pass over two documents."""
    config, prepared = _long(scratch, way, words)
    (phase,) = plan(config, prepared.examples, prepared.start.model_config)
    step = PhaseTrainer(prepared.start, phase, Cluster().strategy).take_step
    one_pass = range(phase.tasks[0].order.steps_per_epoch)
    return {"seconds": workload.seconds(lambda: list(map(step, one_pass)), 1)}


def long_export(scratch: Path, way: str, words: str) -> dict[str, str]:
    model = _long(scratch, way, words)[1].start
    lengths: Any = {"min_length": REAL_SUMMARY, "max_length": REAL_SUMMARY}
    styles = {"target": model.styles["target"].replace(**lengths)}
    summarizer = Summarizer(dataclasses.replace(model, styles=styles))
    return {"path": str(export(summarizer, scratch / "export"))}


def long_decode(scratch: Path, words: str, path: str) -> dict[str, float]:
    loaded, article = tf.saved_model.load(path), tf.constant(_joined(scratch, words)[:1])
    usual = {"min_length": tf.constant([0]), "max_length": tf.constant([0])}
    call = functools.partial(
        loaded.signatures["detailed"], article=article, style=tf.constant([""]), **usual
    )
    return {"seconds": workload.seconds(call, 1), "read_share": float(np.min(call()["read_share"]))}


if __name__ == "__main__":
    decoding = (t5_decode, student_decode, fast_decode, long_export, long_decode)
    probes: dict[str, Any] = {p.__name__: p for p in (copy_rows, t5_train, long_train, *decoding)}
    print(json.dumps(probes[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])))
