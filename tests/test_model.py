"""The network's numbers: against the original program, and against automatic differentiation."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tfsumm import api
from tfsumm.data.vocabulary import START, UNK
from tfsumm.decoding.graph import SummaryGraph
from tfsumm.model import output
from tfsumm.model.attention import coverage_loss
from tfsumm.model.compute import Compute
from tfsumm.model.original import read_checkpoint
from tfsumm.model.pointer_generator import PointerGenerator

WORDS = ["the", "cat", "sat", "on", "mat", "."]
ARTICLES = ["The cat sat on Zork the mat . Zork sat on the cat", "mat Blip", "on on cat"]
SUMMARIES = ["Zork sat on the mat nowhere", "Blip Blip", "the cat ."]


def test_matches_the_original_program(shared, tmp_path):
    folder = shared / "original_checkpoint"
    lengths = {"max_enc_steps": 60, "max_dec_steps": 14}
    files = {"checkpoint": folder / "model.ckpt", "vocab_path": folder / "vocab"}
    support.run("import_checkpoint", run_dir=tmp_path / "run", **files, **lengths)
    done = support.run(
        "summarize", "--score_references", model=tmp_path / "run", input=folder / "expected.jsonl"
    )
    expected = support.json_lines((folder / "expected.jsonl").read_text())
    for ours, theirs in zip(support.json_lines(done.stdout), expected, strict=True):
        assert ours["id"] == theirs["id"]
        for key in ("reference_token_log_probs", "reference_coverage_loss"):
            np.testing.assert_allclose(ours[key], theirs[key], atol=1e-3)

    # It can be a source model.
    target = support.write_corpus(tmp_path / "target", "target", 8)
    steps = {"transfer_steps": 1, "coverage_steps": 0, "jit_compile": False, "tune_lengths": False}
    export = api.train(
        init_from=tmp_path / "run",
        target=target,
        method="finetune",
        run_dir=tmp_path / "next",
        **steps,
    )
    assert api.load(export).styles == ("source", "target")


def test_reads_tensorflow_1_0_names(shared, tmp_path):
    prefix = str(shared / "original_checkpoint" / "model.ckpt")
    reader = tf.train.load_checkpoint(prefix)
    names = list(reader.get_variable_to_shape_map())
    old = [
        n.replace("cell/kernel", "cell/weights").replace("cell/bias", "cell/biases") for n in names
    ]
    tensors = [reader.get_tensor(name) for name in names]
    tf.raw_ops.SaveV2(
        prefix=str(tmp_path / "old"),
        tensor_names=old,
        shape_and_slices=[""] * len(old),
        tensors=tensors,
    )
    support.assert_same_arrays(
        read_checkpoint(str(tmp_path / "old"))[1], read_checkpoint(prefix)[1]
    )


def batch_for(graph):
    articles, tokens = graph.text.articles(tf.constant(ARTICLES))
    summaries = graph.text.summaries(tf.constant(SUMMARIES), articles, tokens)
    # Two hypotheses an article, with weights of both signs, as self-critic training has.
    ids = tf.reshape(tf.stack([summaries.ids, tf.reverse(summaries.ids, [1])], 1), [6, -1])
    real = tf.sequence_mask(tf.repeat(summaries.lengths, 2), ids.shape[1], tf.float32)
    return articles, ids, real * tf.constant([1.0, -0.5, 0.3, 1.0, 0.7, -1.0])[:, None]


def product_loss(graph):
    articles, ids, weights = batch_for(graph)
    encoded = graph.model(articles, tf.constant([0, 1, 1]))
    forced = graph.model.teacher_force(encoded, ids, 2)
    overlap = tf.reduce_sum(tf.transpose(weights) * coverage_loss(forced.attention))
    return overlap - graph.model.likelihood(encoded, forced, ids, weights)[0]


def plain_loss(graph):
    """A step at a time, through the whole distribution, with nothing written by hand."""
    model = graph.model
    articles, ids, weights = batch_for(graph)
    encoded = model(articles, tf.constant([0, 1, 1]))
    state, previous, loss = encoded.start(2), tf.fill([6], START), 0.0
    holds = tf.one_hot(tf.repeat(articles.ids, 2, axis=0), 20)
    kernel, bias = model.vocabulary_layer()
    for t in range(ids.shape[1]):
        covered = state.coverage
        state, step = model.step(model.step_weights(), encoded, state, previous)
        p_gen = tf.sigmoid(step.gate)[:, None]
        generated = tf.pad(
            tf.nn.softmax(step.readout @ kernel + bias), [[0, 0], [0, 20 - len(bias)]]
        )
        whole = p_gen * generated + (1 - p_gen) * tf.einsum("rp,rpw->rw", step.attention, holds)
        previous = ids[:, t]
        log_probs = tf.math.log(tf.gather(whole, previous, batch_dims=1))
        overlap = tf.reduce_sum(tf.minimum(step.attention, covered), axis=1)
        loss += tf.reduce_sum(weights[:, t] * (overlap - log_probs))
    return loss


def loss_and_gradients(loss, trained, compute=None):
    graph = SummaryGraph(trained, compute)
    variables = graph.model.named_variables()

    def differentiate():
        with tf.GradientTape() as tape:
            value = loss(graph)
        return {"loss": value} | tape.gradient(value, variables)

    if compute and compute.jit:  # as in training, compiled kernels run inside a traced step
        differentiate = tf.function(differentiate, autograph=False)
    return {name: tf.convert_to_tensor(value).numpy() for name, value in differentiate().items()}


PAPER_LIKE = {"tie_embeddings": False, "copy_cues": False, "word_features": False}


@pytest.mark.parametrize(
    ("compute", "sizes"),
    [
        (Compute(), {}),
        (Compute(), {"attention_dim": 128}),
        (Compute(jit=True), PAPER_LIKE),
        (Compute(jit=True, gpu=True), {}),
        (Compute(jit=True), {"coverage": False}),
    ],
)
def test_written_gradients_equal_automatic_ones(compute, sizes, monkeypatch):
    monkeypatch.setattr(output, "_CHUNK_ELEMENTS", 70)  # several chunks
    trained = support.random_model(WORDS, **sizes)
    # The reference's encoder is Keras's own LSTM.
    expected = loss_and_gradients(plain_loss, trained, Compute(gpu=True))
    support.assert_same_arrays(loss_and_gradients(product_loss, trained, compute), expected, 2e-4)
    assert all(np.abs(gradient).max() > 0 for gradient in expected.values())


def test_bfloat16_is_close_to_float32():
    trained = support.random_model(WORDS)
    exact = loss_and_gradients(product_loss, trained)
    rough = loss_and_gradients(product_loss, trained, Compute(bfloat16=True))
    assert rough["loss"] != exact["loss"]
    for name, value in exact.items():
        assert np.linalg.norm(rough[name] - value) <= 0.05 * np.linalg.norm(value) + 0.01, name


@pytest.mark.parametrize("bias", [-100.0, 100.0])
def test_finite_with_a_saturated_gate_and_an_unknown_word(bias):
    trained = support.random_model(WORDS)
    trained.weights["gate/bias"][:] = bias
    assert UNK in batch_for(SummaryGraph(trained))[1].numpy()
    assert all(
        np.isfinite(value).all() for value in loss_and_gradients(product_loss, trained).values()
    )


def test_attention_sums_to_one_over_real_tokens_whatever_the_padding_scores():
    graph = SummaryGraph(support.random_model(WORDS))
    articles, ids, _ = batch_for(graph)
    encoded = graph.model(articles, tf.constant([0, 0, 0]))
    real = encoded.memory.real[:, 0]
    loud = tf.where(
        real[..., None], encoded.memory.features, 1e4 * tf.sign(graph.model.attention.v)
    )
    graph.model.attention.v.assign(graph.model.attention.v * 300)
    encoded = encoded._replace(memory=encoded.memory._replace(features=loud))
    attention = graph.model.teacher_force(encoded, ids[::2]).attention.numpy()
    np.testing.assert_allclose((attention * real.numpy()).sum(axis=2), 1, atol=1e-5)


def test_layers_round_trip_their_config_and_name_every_weight():
    options = dataclasses.replace(support.random_model(WORDS).options, tie_embeddings=False)
    copy = PointerGenerator.from_config(PointerGenerator(options).get_config())
    copy.build(None)
    assert copy.options == options
    assert len(copy.named_variables()) == len(copy.weights)
