"""Made-up corpora, tiny models, and running the commands."""

import contextlib
import dataclasses
import functools
import io
import json
import logging
import os
import random
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
RELEASED = ROOT / "tests" / "released" / "format-1"
CHECKPOINTS = ROOT / "tests" / "checkpoints"
WORDS = [f"w{number}" for number in range(1500)]
SYLLABLES = ("ka", "lo", "mi", "zu", "ren", "tha", "vo", "pi")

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
    "long_documents": "truncate",
}


def stories(count, style="source", seed=0):
    """Each names an animal whose name no vocabulary holds. The two styles differ in every way."""
    dice = random.Random(f"{style}{seed}")
    rows = []
    for number in range(count):
        name = "".join(dice.choices(SYLLABLES, k=4)).title()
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


def talks(count, labels=("#Person1#", "#Person2#"), seed=0):
    """In each, one of the two speakers wants to go somewhere, and either may speak first."""
    dice, rows = random.Random(seed), []
    for number in range(count):
        asker, other = (labels[place] for place in dice.sample([0, 1], 2))
        place = dice.choice(["harbour", "orchard", "market", "bridge", "library"])
        turns = [f"{asker}: Where is the {place}?", f"{other}: Go left.", f"{asker}: Thanks."]
        turns = [f"{other}: It was cold."] * dice.randint(0, 1) + turns
        summary = f"{asker} asks {other} for the {place}."
        rows.append(
            {"id": f"talk-{seed}-{number}", "article": "\n".join(turns), "summary": summary}
        )
    return rows


def visits(count, labels=("Ann", "Bob"), seed=0):
    """Each has two facts with small talk between, and a summary with a heading for each."""
    dice, rows = random.Random(seed), []
    for number in range(count):
        animals = dice.sample(["fox", "owl", "goat", "heron", "otter"], 2)
        places = dice.sample(["harbour", "orchard", "market", "bridge", "library"], 2)
        facts = [f"The {a} went to the {p}." for a, p in zip(animals, places, strict=True)]
        chat = (
            f"{labels[1]}: The rain had stopped by noon. Few people saw it. It was cold, {number}."
        )
        article = "\n".join([f"{labels[0]}: {facts[0]}", chat, chat, f"{labels[0]}: {facts[1]}"])
        summary = f"FIRST\n{facts[0]}\n\nLAST\n- {facts[1]}"
        rows.append({"id": number, "article": article, "summary": summary})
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


def quick_command_line(name, **options):
    return [sys.executable, "-m", "tests.quick_command", name, *flags(**options)]


def run_here(name, *arguments, stdin="", status=0, **options):
    """As `run`, but in this process, which has imported TensorFlow already."""
    out, errors = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    streams = {
        "stdin": io.TextIOWrapper(io.BytesIO(stdin.encode())),
        "stdout": out,
        "stderr": errors,
    }
    argv, log, code = [name, *arguments, *flags(**options)], logging.getLogger("tfsumm"), 0
    with (
        mock.patch.multiple(sys, argv=argv, **streams),
        mock.patch.multiple(log, handlers=[], propagate=True),
        mock.patch("tfsumm.runtime.start_tensorflow"),
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),
    ):
        try:
            runpy.run_module(f"tfsumm.{name}", run_name="__main__")
        except SystemExit as stop:
            code = stop.code
    assert code == status, errors.getvalue()
    return subprocess.CompletedProcess(
        argv, code, out.buffer.getvalue().decode(), errors.getvalue()
    )


def run(name, *arguments, stdin=None, status=0, **options):
    line = command_line(name, *arguments, **options)
    done = subprocess.run(line, input=stdin, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr
    return done


# For a run that starts from a model.
QUICK = {"jit_compile": False, "tune_lengths": False, "eval_size": 4, "coverage_steps": 0}
QUICK |= {"transfer_batch_size": 4, "report_split": "none", "long_documents": "truncate"}


@functools.cache
def traces():
    from tfsumm.training import run

    return run.Traces()


def train_here(options, report=False):
    """Trains in this process, with no export. Runs share their traces, to save time."""
    from tfsumm.training import run

    return run.train(options, traces(), report, export=False)


def own_graphs():
    """For a test that changes a loaded model's weights, which other tests would share."""
    from tfsumm.decoding.graph import SummaryGraph

    return mock.patch("tfsumm.decoding.summarizer.SummaryGraph", SummaryGraph)


def two_devices():
    return mock.patch.dict(os.environ, TFSUMM_TEST_CPU_DEVICES="2")


def cluster(devices):
    from tfsumm.training.cluster import Cluster

    with two_devices() if devices == 2 else contextlib.nullcontext():
        return Cluster()


def prepare(given):
    """What a run has before its first step, and its phases."""
    from tfsumm.options.train_config import TrainConfig
    from tfsumm.storage.opening import load_model
    from tfsumm.storage.run_folder import RunFolder
    from tfsumm.training.phases import plan
    from tfsumm.training.setup import inheritance, preparation

    config, folder = TrainConfig.from_options(given), RunFolder(given["run_dir"])
    parent = load_model(config.run.init_from) if config.run.init_from else None
    config = inheritance.inherit(config, given, parent) if parent else config
    preparation.prepare(config, folder, parent)
    folder.record(config.as_dict())
    prepared = preparation.load(folder)
    return prepared, plan(config, prepared.examples, prepared.start.model_config)


def flagfile(name):
    from tfsumm.options import flagfiles
    from tfsumm.options.train_config import TRAIN_GROUPS

    return flagfiles.parse([f"--flagfile={name}"], TRAIN_GROUPS)


def random_articles(seed, count):
    dice = np.random.default_rng(seed)
    pool = [*WORDS[::50], "Zork", "Blip", "Quux"]
    return [" ".join(dice.choice(pool, dice.integers(1, 25))) for _ in range(count)]


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def random_model(words, seed=0, scale=0.4, decode=None, deltas=False, **sizes):
    """A model whose every weight, the coverage and style ones too, is random."""
    from tfsumm.model.pointer_generator.starting_weights import random_weights
    from tfsumm.model.roles import with_deltas
    from tfsumm.options.model import DecodeOptions, ModelOptions
    from tfsumm.storage.trained import TrainedModel
    from tfsumm.text.vocabulary import Vocabulary

    vocabulary = Vocabulary.of(words)
    small = {"emb_dim": 6, "hidden_dim": 5, "attention_dim": 7, "max_dec_steps": 12}
    options = ModelOptions(vocab_size=len(vocabulary), **small | sizes)
    dice = np.random.default_rng(seed)
    weights = random_weights(options, "glorot", seed)
    weights = {
        name: dice.normal(0, scale, value.shape).astype(np.float32)
        for name, value in (with_deltas(weights) if deltas else weights).items()
    }
    styles = dict.fromkeys(("source", "target"), style("plain", 0, options.max_dec_steps, 1.0))
    return TrainedModel(options, decode or DecodeOptions(), styles, vocabulary, weights)


def random_adapted(checkpoint, **options):
    """The checkpoint with two styles, and every weight that learns random."""
    from tfsumm.model import roles
    from tfsumm.options.training import RunOptions
    from tfsumm.storage.opening import load_model

    model = load_model(str(checkpoint)).with_overrides({"max_enc_steps": 60, "max_dec_steps": 10})
    model = dataclasses.replace(model, options=dataclasses.replace(model.options, **options))
    weights = roles.with_deltas(
        model.family.starting_weights(model.model_config, RunOptions(), None)
    )
    dice = np.random.default_rng(1)
    weights = {name: dice.normal(0, 0.1, w.shape).astype(np.float32) for name, w in weights.items()}
    styles = dict.fromkeys(("source", "target"), model.styles["source"])
    return dataclasses.replace(model, weights=weights, styles=styles)


def through(tokenizer, article, summary, casing="sentence"):
    """`summary` as it is written out, once it has been encoded as a reference of a new style."""
    import tensorflow as tf

    from tfsumm.text import layout
    from tfsumm.text.casing import CASINGS

    symbols = tf.constant([layout.all_slots(tokenizer.symbols_for([summary], ()))])
    read = tokenizer.articles(tf.constant([article]))
    form = (tf.constant([CASINGS.index(casing)]), symbols)
    ids, _, lengths = tokenizer.summaries(tf.constant([summary]), *read, *form)
    written = tokenizer.write(ids[:, None], lengths[:, None] - 1, ids[:, None], *read, *form)
    return written.text.numpy()[0, 0].decode()


def arrays(path):
    with np.load(path) as archive:
        return {name: archive[name] for name in archive if name != "__facts__"}


def assert_same_arrays(ours, theirs, tolerance=0.0):
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=tolerance, err_msg=name)


def shared_folder():
    return Path(os.environ["TFSUMM_SHARED"]) if os.environ.get("TFSUMM_SHARED") else None


def meta_graph(export):
    from tensorflow.core.protobuf import saved_model_pb2

    saved = saved_model_pb2.SavedModel.FromString((export / "saved_model.pb").read_bytes())
    return saved.meta_graphs[0]


def nodes_of(export):
    graph = meta_graph(export).graph_def
    return [*graph.node, *(node for each in graph.library.function for node in each.node_def)]


def assert_stock_ops(export, form=b"NFC"):
    """Every op is one that TF-Serving links, and can run."""
    import tensorflow as tf

    nodes, functions = nodes_of(export), meta_graph(export).graph_def.library.function
    ops = {node.op for node in nodes} - {function.signature.name for function in functions}
    # The server links TensorFlow's own ops, and these through tensorflow_text:ops_lib.
    linked = {"RegexSplitWithOffsets", "NormalizeUTF8"}
    linked |= {"SentencepieceOp", "SentencepieceTokenizeWithOffsetsOp"}
    assert ops - set(dir(tf.raw_ops)) <= linked
    assert not [op for op in ops if any(part in op for part in ("Xla", "Cudnn", "PyFunc", "Mkl"))]
    assert not any(each.attr["_XlaMustCompile"].b for each in (*functions, *nodes))
    assert not any("GPU" in node.device for node in nodes)
    assert normalization_forms(export) <= {form}


def normalization_forms(export):
    return {n.attr["normalization_form"].s for n in nodes_of(export) if n.op == "NormalizeUTF8"}


def run_in_c(export, articles, python=sys.executable):
    """The summaries of a moved export, from the C++ loader of `python`'s TensorFlow.

    It calls every signature, and they must agree. So the default style's prompt may have no field.
    """
    if sys.platform != "linux":
        pytest.skip("loads Linux shared libraries by name")
    calls, usual = {}, {"min_length": 0, "max_length": 0}
    for name, signature in meta_graph(export).signature_def.items():
        if signature.inputs:
            inputs = {
                tensor.name: articles if key == "article" else [usual.get(key, "")] * len(articles)
                for key, tensor in signature.inputs.items()
            }
            keys = sorted(signature.outputs, key=lambda key: key != "summary")
            calls[name] = {"inputs": inputs, "outputs": [signature.outputs[k].name for k in keys]}
    with tempfile.TemporaryDirectory() as folder:
        request = {"export": str(shutil.copytree(export, Path(folder, "moved"))), "calls": calls}
        line = [python, ROOT / "tests" / "c_api_client.py"]
        done = subprocess.run(line, input=json.dumps(request), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    summaries = json.loads(done.stdout)
    assert len(summaries) > 1 and summaries == dict.fromkeys(calls, summaries["serving_default"])
    return summaries["serving_default"]


def cases(name):
    """The rows of a file in tests/cases."""
    return json_lines((ROOT / "tests" / "cases" / name).read_text())


def style(casing, min_length, max_length, length_penalty, **more):
    from tfsumm.storage.style import GenerationConfig, Style

    generation = GenerationConfig(min_length, max_length, length_penalty)
    more |= {"strategy": "passages"} if more.get("passage_bytes") else {}
    return Style(generation).replace(casing=casing, **more)


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not come about in time"
        time.sleep(0.05)
