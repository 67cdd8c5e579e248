"""The network's numbers: against the original program, and against automatic differentiation."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tfsumm import api
from tfsumm.model import cues, networks
from tfsumm.model.compute import ComputeOptions
from tfsumm.model.pointer_generator.fused import likelihood
from tfsumm.model.pointer_generator.original import read_checkpoint
from tfsumm.model.pointer_generator.tensors import Step
from tfsumm.text.vocabulary import START, UNK

WORDS = ["the", "cat", "sat", "on", "mat", "."]
ARTICLES = ["The cat sat on Zork the mat . Zork sat on the cat", "mat Blip", "on on cat"]
SUMMARIES = ["Zork sat on the mat nowhere", "Blip Blip", "the cat ."]


def test_matches_the_original_program(shared, tmp_path):
    folder = shared / "original_checkpoint"
    lengths = {"max_enc_steps": 60, "max_dec_steps": 14}
    files = {"checkpoint": folder / "model.ckpt", "vocab_path": folder / "vocab"}
    support.run_here("import_checkpoint", run_dir=tmp_path / "run", **files, **lengths)
    done = support.run_here(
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


def batch_for(trained):
    tokenizer = networks.tokenizer_for(trained.model_config)
    articles, tokens = tokenizer.articles(tf.constant(ARTICLES))
    summaries = tokenizer.summaries(
        tf.constant(SUMMARIES), articles, tokens, tf.zeros([3], tf.int32)
    )
    # Two hypotheses an article, with weights of both signs, as self-critic training has.
    ids = tf.stack([summaries.ids, tf.reverse(summaries.ids, [1])], 1)
    real = tf.sequence_mask(summaries.lengths, ids.shape[2], tf.float32)[:, None]
    return articles, ids, real * tf.constant([[1.0, -0.5], [0.3, 1.0], [0.7, -1.0]])[..., None]


def product_loss(bound, articles, ids, weights):
    scores = bound.score(bound.encode(articles), ids, weights)
    return tf.reduce_sum(weights * scores.coverage_loss()) - scores.likelihood


def plain_loss(bound, articles, ids, weights):
    """A step at a time, through the calls of the public layers and Keras's own LSTM cell."""
    network, encoded = bound._network, bound.encode(articles)
    rows = tf.nest.map_structure(
        lambda x: tf.repeat(x, 2, 0), (encoded.memory, encoded.style, encoded.words.ids)
    )
    (memory, _, mask), style, article_ids = rows
    cell, hidden, context, coverage, _ = bound.start(encoded, 2)
    kernel, width = network.decoder.lstm_kernel.value, network.options.emb_dim
    lstm = keras.layers.LSTMCell(network.options.hidden_dim)
    lstm.kernel, lstm.recurrent_kernel = kernel[:width], kernel[width:]
    lstm.bias, lstm.built = network.decoder.lstm_bias.value[:], True
    previous, loss, seen = tf.fill([6], START), 0.0, tf.zeros_like(coverage)
    for t in range(ids.shape[2]):
        embedded = network.embedding(previous)
        x = network.decoder(embedded, style) + context @ network.decoder.context_kernel
        hidden, (_, cell) = lstm.call(x, [hidden, cell])
        query, before = tf.concat([cell, hidden], 1), coverage
        context, attention, coverage, overlap = network.attention(query, memory, before, mask[:, 0])
        if network.options.copy_cues:  # a bias on the energies scales attention by its exponential
            seen = cues.advance(seen, previous, encoded.words.ids)
            attention *= tf.exp(network.cue_bias(seen, embedded, style))
            attention /= tf.reduce_sum(attention, axis=1, keepdims=True)
            context, coverage = tf.einsum("rp,rpw->rw", attention, memory), before + attention
            overlap = tf.reduce_sum(tf.minimum(attention, before), axis=1)
        readout, gate = network.head(Step(x, cell, hidden, context, attention), style)
        output_kernel, output_bias = network.vocabulary_layer()
        p_vocab, p_gen = tf.nn.softmax(readout @ output_kernel + output_bias), tf.sigmoid(gate)
        whole = network.copy_mixture(p_vocab, attention, article_ids, p_gen[:, None])
        previous = tf.reshape(ids[:, :, t], [-1])
        log_probs = tf.math.log(tf.gather(whole, previous, batch_dims=1))
        loss += tf.reduce_sum(tf.reshape(weights[:, :, t], [-1]) * (overlap - log_probs))
    return loss


def loss_and_gradients(loss, trained, compute=None):
    network = networks.network_for(trained.model_config, trained.weights, compute)
    batch = batch_for(trained)

    def differentiate():
        with tf.GradientTape() as tape:
            value = loss(network.bind_style(tf.constant(["source", "target", "target"])), *batch)
        return {"loss": value} | tape.gradient(value, network.named_variables())

    if compute and compute.jit:  # as in training, compiled kernels run inside a traced step
        differentiate = tf.function(differentiate, autograph=False)
    return {name: tf.convert_to_tensor(value).numpy() for name, value in differentiate().items()}


PAPER_LIKE = {"tie_embeddings": False, "copy_cues": False, "word_features": False}


@pytest.mark.parametrize(
    ("compute", "sizes"),
    [
        (ComputeOptions(), {}),
        (ComputeOptions(), {"attention_dim": 128}),
        (ComputeOptions(jit=True), PAPER_LIKE),
        (ComputeOptions(jit=True, gpu=True), {}),
        (ComputeOptions(jit=True), {"coverage": False}),
    ],
)
def test_written_gradients_equal_automatic_ones(compute, sizes, monkeypatch):
    monkeypatch.setattr(likelihood, "_CHUNK_ELEMENTS", 70)  # several chunks
    trained = support.random_model(WORDS, **sizes)
    # The reference's encoder is Keras's own LSTM.
    expected = loss_and_gradients(plain_loss, trained, ComputeOptions(gpu=True))
    support.assert_same_arrays(loss_and_gradients(product_loss, trained, compute), expected, 2e-4)
    assert all(np.abs(gradient).max() > 0 for gradient in expected.values())


def test_bfloat16_is_close_to_float32():
    trained = support.random_model(WORDS)
    exact = loss_and_gradients(product_loss, trained)
    rough = loss_and_gradients(product_loss, trained, ComputeOptions(bfloat16=True))
    assert rough["loss"] != exact["loss"]
    for name, value in exact.items():
        assert np.linalg.norm(rough[name] - value) <= 0.05 * np.linalg.norm(value) + 0.01, name


@pytest.mark.parametrize("bias", [-100.0, 100.0])
def test_finite_with_a_saturated_gate_and_an_unknown_word(bias):
    trained = support.random_model(WORDS)
    trained.weights["gate/bias"][:] = bias
    assert UNK in batch_for(trained)[1].numpy()
    assert all(
        np.isfinite(value).all() for value in loss_and_gradients(product_loss, trained).values()
    )


def test_attention_sums_to_one_over_real_tokens_whatever_the_padding_scores():
    trained = support.random_model(WORDS)
    trained.weights["attention/v"] *= 300
    articles, ids, weights = batch_for(trained)
    bound = networks.network_for(trained.model_config, trained.weights).bind_style("source")
    encoded = bound.encode(articles)
    real, loudest = encoded.memory.mask[:, 0], 1e4 * np.sign(trained.weights["attention/v"])
    loud = tf.where(real[..., None], encoded.memory.features, loudest)
    encoded = encoded._replace(memory=encoded.memory._replace(features=loud))
    attention = bound.score(encoded, ids, weights).attention.numpy()
    np.testing.assert_allclose((attention * real.numpy()[:, None, None]).sum(axis=3), 1, atol=1e-5)
