"""The training input, against the rows that it was made from."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework import graph_pb2

from tests import support
from tfsumm.data.pipeline import interleave
from tfsumm.data.pipeline.order import BatchOrder
from tfsumm.data.pipeline.prepared import PreparedExamples
from tfsumm.model import networks
from tfsumm.training import trainer
from tfsumm.training.cluster import Cluster


def test_a_batch_depends_on_its_step_alone_and_an_epoch_holds_every_example(setup):
    order = BatchOrder([setup()[0].examples["source"]], 8, (1, 2), 6)
    in_order = order.examples_in(range(50)).tolist()
    assert order.examples_in(range(23, 49)).tolist() == in_order[23:49]
    assert sorted(np.ravel(in_order[:25])) == list(range(200))
    assert in_order[:25] != in_order[25:]


def test_shards_of_two_merged_corpora_hold_their_rows_padded(setup):
    prepared = setup()[0]
    rows = support.stories(200, "source") + support.stories(40, "target")
    order = BatchOrder([prepared.examples[role] for role in ("source", "target")], 5, (1,), 6)
    tokenizer, seen = networks.tokenizer_for(prepared.start.model_config), set()
    shards = iter(interleave.shards(order, range(7, 17), [0, 1], 2))
    for numbers in order.examples_in(range(7, 17)):
        for places, weights in (([0, 2, 4], [0.2] * 3), ([1, 3, 0], [0.2, 0.2, 0])):
            batch, wanted = next(shards), [rows[number] for number in numbers[places]]
            articles, tokens = tokenizer.articles(tf.constant([row["article"] for row in wanted]))
            texts = tf.constant([row["summary"] for row in wanted])
            summaries = tokenizer.summaries(texts, articles, tokens, tf.zeros([3], tf.int32))
            width = articles.ids.shape[1]
            assert batch.articles.ids.shape == (3, -(-width // 6) * 6)
            cut = [part[:, :width] for part in batch.articles[:2]]
            found = [*cut, batch.articles.lengths, *batch.summaries]
            assert all(map(np.array_equal, found, [*articles, *summaries]))
            assert batch.corpus.numpy().tolist() == (numbers[places] >= 200).tolist()
            assert batch.row.numpy().tolist() == places
            assert batch.weight.numpy() == pytest.approx(weights)
            seen |= set(batch.corpus.numpy())
    assert seen == {0, 1}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_reading_a_few_examples_takes_no_memory_for_the_rest(setup, tmp_path):
    def peak_kb():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    folder = shutil.copytree(setup()[0].examples["source"]._tokens.parent, tmp_path / "source")
    os.truncate(folder / "tokens", 2**30)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = peak_kb()
    assert len(list(PreparedExamples(folder).read(np.array([7, 3, 7])))) == 3
    assert peak_kb() - before < 300_000


def test_tf_data_combines_the_corpora_with_no_python(setup):
    orders = [task.order for task in setup()[1]["transfer"].tasks]
    dataset = interleave.interleaved(orders, range(3), range(1), 1, 1)
    graph = graph_pb2.GraphDef.FromString(dataset._as_serialized_graph().numpy())
    ops = [n.op for n in graph.node] + [n.op for f in graph.library.function for n in f.node_def]
    assert ops.count("PaddedBatchDatasetV2") == 2 and "ZipDataset" in ops
    assert not [op for op in ops if "PyFunc" in op or "Generator" in op]


def test_the_input_goes_on_from_one_stretch_of_steps_to_the_next(setup, monkeypatch):
    prepared, phases = setup()

    def losses():
        own = trainer.PhaseTrainer(
            prepared.start, phases["pretrain"], Cluster().strategy, support.traces().steps
        )
        return [own.take_step(step)["loss"] for step in range(5)]

    expected = losses()
    monkeypatch.setattr(trainer, "STRETCH_ROWS", 16)
    assert losses() == expected and len(set(expected)) == 5
