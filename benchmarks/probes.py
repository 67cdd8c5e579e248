"""tfsumm's side of speed.py at the paper's sizes. Each probe is a process, and prints JSON.

python -m benchmarks.probes PROBE SCRATCH_FOLDER [train's flags]
"""

import dataclasses
import itertools
import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import workload
from benchmarks.workload import BATCH, SUMMARY, VOCABULARY, seconds
from tfsumm import runtime
from tfsumm.options import flagfiles
from tfsumm.options.train_config import TRAIN_GROUPS, TrainConfig

runtime.start_tensorflow()

import tensorflow as tf  # noqa: E402

from tfsumm.decoding.summarizer import Summarizer  # noqa: E402
from tfsumm.model.pointer_generator.fused import energies, likelihood  # noqa: E402
from tfsumm.serving.exporter import export  # noqa: E402
from tfsumm.storage.run_folder import RunFolder  # noqa: E402
from tfsumm.training.cluster import Cluster  # noqa: E402
from tfsumm.training.phases import plan  # noqa: E402
from tfsumm.training.setup import preparation  # noqa: E402
from tfsumm.training.trainer import PhaseTrainer  # noqa: E402


def paper_sized(scratch: Path, flags: list[str]) -> tuple[TrainConfig, preparation.Prepared]:
    """Random weights. Speed does not depend on them, as every summary is held to its length."""
    vocab = scratch / "vocab"
    vocab.write_text("".join(f"w{n} 1\n" for n in range(VOCABULARY)))
    fixed = [f"--batch_size={BATCH}", f"--max_dec_steps={SUMMARY}", f"--min_dec_steps={SUMMARY}"]
    fixed.append("--coverage_steps=10")
    given = flagfiles.parse(["--flagfile=paper_transferrl.cfg", *fixed, *flags], TRAIN_GROUPS)
    corpus = str(workload.write_corpus(scratch / "corpus", 2 * BATCH, given["max_enc_steps"]))
    data = {"source": corpus, "target": corpus, "vocab_path": str(vocab)}
    config, folder = TrainConfig.from_options(given | data), RunFolder(scratch / "run")
    preparation.prepare(config, folder, None)
    prepared = preparation.load(folder)
    if "attention/coverage" in prepared.start.weights:
        prepared.start.weights["attention/coverage"][:] = 0.01  # as after the coverage phase
    return config, prepared


def train(scratch: Path, flags: list[str]) -> dict[str, float]:
    """A step of the coverage phase: cross-entropy with --transfer_steps=0, and else TransferRL."""
    config, prepared = paper_sized(scratch, flags)
    phase, strategy = (
        plan(config, prepared.examples, prepared.start.model_config)[-1],
        Cluster().strategy,
    )
    trainer, steps = PhaseTrainer(prepared.start, phase, strategy), itertools.count()
    repeats = 7 if len(phase.tasks) == 1 else 2
    step = seconds(lambda: trainer.take_step(next(steps)), repeats)
    return {"seconds": step, "documents": phase.batch_size * len(phase.tasks)}


def decode(scratch: Path, flags: list[str]) -> dict[str, float]:
    """Seconds a document through the export, exactly and with a shortlist."""
    start = paper_sized(scratch, flags)[1].start
    articles = tf.constant([article for article, _ in workload.pairs(BATCH)])
    results = {}
    for name, shortlist in (("", 0), ("_shortlist", 2000)):
        model = dataclasses.replace(
            start, decode=dataclasses.replace(start.decode, shortlist=shortlist)
        )
        loaded = tf.saved_model.load(str(export(Summarizer(model), scratch / "export")))
        call = loaded.signatures["serving_default"]
        results[f"single{name}"] = seconds(lambda call=call: call(article=articles[:1]))  # type: ignore[misc]
        results[f"batch{name}"] = seconds(lambda call=call: call(article=articles), 2) / BATCH  # type: ignore[misc]
    return results


def limits(scratch: Path, flags: list[str]) -> dict[str, float]:
    """The machine's limits, and the time of a step's parts when each runs alone."""
    from tfsumm.model.compute import ComputeOptions
    from tfsumm.model.pointer_generator.encoder import Encoder

    def timed(function: Callable, *shapes: list[int]) -> float:
        traced, inputs = tf.function(function), [0.1 * tf.random.normal(shape) for shape in shapes]
        return seconds(lambda: traced(*inputs), 7)

    def with_gradient(loss: Callable, *more: Any) -> Callable:
        def function(*inputs: tf.Tensor) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                value = loss(*inputs)
            return tape.gradient(value, [*inputs, *more])

        return function

    compute, tokens, positions = ComputeOptions(jit=True), BATCH * SUMMARY, workload.ARTICLE
    options = TrainConfig.from_options(
        flagfiles.parse(["--flagfile=paper_transferrl.cfg"], TRAIN_GROUPS)
    ).model
    encoder = Encoder(options, compute)
    encoder.build(None)

    def encode(embedded: tf.Tensor) -> tf.Tensor:
        return tf.add_n(
            [tf.reduce_sum(part) for part in encoder(embedded, tf.fill([BATCH], positions))]
        )

    def project(
        readout: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, log: tf.Tensor
    ) -> tf.Tensor:
        arguments = (tf.range(tokens), log, log, tf.ones([tokens]), compute)
        return likelihood.weighted_likelihood(readout, kernel, bias, *arguments)[0]

    def attend(features: Any, values: Any, query: Any, coverage: Any, v: Any) -> Any:
        energy = energies.forward(features, query, coverage, v, v, compute)
        context = tf.matmul(energy[:, None], values)
        d_energy = tf.matmul(context, values, transpose_b=True)[:, 0]
        return energies.backward(features, query, coverage, d_energy, v, v, compute)

    def sum_up(features: Any, queries: Any, coverages: Any, v: Any) -> Any:
        return energies.feature_gradient(features, queries, coverages, coverages, v, v, compute)

    memory, layer = [BATCH, positions, 512], [256, VOCABULARY]
    attention = SUMMARY * timed(attend, memory, memory, [BATCH, 512], [BATCH, positions], [512])
    attention += timed(sum_up, memory, [SUMMARY, BATCH, 512], [SUMMARY, BATCH, positions], [512])
    weights = [weight.value for weight in encoder.weights]
    return {
        "matmul_gflops": 2 * 2048**3 / 1e9 / timed(tf.matmul, [2048, 2048], [2048, 2048]),
        "step_encoder_seconds": timed(with_gradient(encode, *weights), [BATCH, positions, 128]),
        "step_vocabulary_seconds": timed(
            with_gradient(project), [tokens, 256], layer, [VOCABULARY], [tokens]
        ),
        "step_attention_seconds": attention,
        "decode_vocabulary_single_seconds": SUMMARY * timed(tf.matmul, [workload.BEAM, 256], layer),
        "decode_vocabulary_batch_seconds": SUMMARY
        * timed(tf.matmul, [workload.BEAM * BATCH, 256], layer)
        / BATCH,
    }


def input_wait(scratch: Path, flags: list[str]) -> dict[str, float]:
    """What a short cpu_short.cfg run logs to TensorBoard, past the steps that compile."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from tfsumm import api

    corpus = workload.write_corpus(scratch / "short", 2000, 160, 12)
    short = {"pretrain_steps": 120, "coverage_steps": 0, "tune_lengths": False}
    api.train("cpu_short.cfg", source=corpus, run_dir=scratch / "short_run", **short)
    events = EventAccumulator(str(scratch / "short_run" / "tensorboard"), {"tensors": 0}).Reload()
    shares = [
        float(tf.make_ndarray(e.tensor_proto)) for e in events.Tensors("speed/input_wait_share")
    ]
    return {"share": statistics.mean(shares[2:])}


if __name__ == "__main__":
    probe = {each.__name__: each for each in (train, decode, limits, input_wait)}[sys.argv[1]]
    print(json.dumps(probe(Path(sys.argv[2]), sys.argv[3:])))
