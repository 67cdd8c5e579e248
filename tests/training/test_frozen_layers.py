"""The encoder's lower layers have no adapters, and a run computes their output once."""

import collections

import keras
import numpy as np
import pytest

from tests import support, tiny_t5
from tfsumm import api
from tfsumm.model import frozen_outputs
from tfsumm.model.frozen_outputs import FrozenOutputs
from tfsumm.options.train_config import TrainConfig
from tfsumm.storage.opening import load_model
from tfsumm.training.setup import inheritance

IDS, OUTPUT = np.arange(4, dtype=np.int32), np.ones((4, 8), np.float32)


def test_the_store_is_bounded_has_no_name_and_forgets_when_it_is_closed(tmp_path, monkeypatch):
    monkeypatch.setattr(frozen_outputs, "MOST_BYTES", 2 * OUTPUT.nbytes)
    store = FrozenOutputs()
    with store.opened(tmp_path):
        for n in range(3):
            store.put("a", IDS + n, OUTPUT * n)
        assert [store.get("a", IDS + n).tolist() for n in range(3)] == [[0] * 32, [1] * 32, []]
        assert not store.get("b", IDS).size and not list(tmp_path.iterdir())
        store.make_room()
        store.put("a", IDS + 2, OUTPUT)
        assert store.get("a", IDS + 2).size and not store.get("a", IDS).size
    assert not store.get("a", IDS + 2).size


def test_each_window_is_computed_once_and_a_resumed_run_ends_alike(tmp_path, monkeypatch):
    target = support.write_corpus(tmp_path / "target", "target", 12)
    given = {
        "init_from": str(tiny_t5.checkpoint(layers=2)),
        "target": str(target),
        "checker": "none",
    }
    given |= support.QUICK | {"transfer_steps": 9, "accumulate": 1, "max_dec_steps": 12}
    given |= {"dropout": 0.1, "select_by": "last"}
    computed, key = collections.Counter(), frozen_outputs._key

    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            if batch == 4:
                raise KeyboardInterrupt

    def trained(name, **more):
        support.train_here(given | {"run_dir": str(tmp_path / name)} | more)
        return load_model(str(tmp_path / name))

    with monkeypatch.context() as patch:
        patch.setattr(frozen_outputs, "_key", lambda *x: computed.update([key(*x)]) or key(*x))
        writes, write = [], frozen_outputs.os.pwrite
        patch.setattr(frozen_outputs.os, "pwrite", lambda *x: writes.append(x) or write(*x))
        whole = trained("whole")
    assert len(writes) == len(computed) == 12 + 4 and min(computed.values()) > 3
    adapted = {name.split("/")[2] for name in whole.weights if name.startswith("offset/encoder/")}
    assert adapted == {"1"} and not any("line_start" in name for name in whole.weights)

    with pytest.raises(KeyboardInterrupt):
        trained("stopped", callbacks=[Stop()], checkpoint_every=4)
    support.assert_same_arrays(trained("stopped").weights, whole.weights)

    # An ordinary graph computes the frozen layers itself, in batches.
    articles = [row["article"] for row in support.stories(4, "target", 1)]
    with support.traces().frozen_outputs.opened(tmp_path):
        kept = list(support.traces().summarizers.get(whole).summarize(articles))
    plain = api.load(tmp_path / "whole").summarize(articles)
    assert [(s.text, pytest.approx(s.score, abs=1e-5)) for s in kept] == [
        (s.text, s.score) for s in plain
    ]


def test_a_run_keeps_the_adapted_layers_of_the_model_that_it_starts_from():
    every_layer = support.random_adapted(tiny_t5.checkpoint(layers=2))
    config = TrainConfig.from_options({"init_from": "parent", "target": "pairs"})
    assert inheritance.inherit(config, {}, every_layer).model.frozen_layers == 0
    untrained = load_model(str(tiny_t5.checkpoint(layers=2)))
    assert inheritance.inherit(config, {}, untrained).model.frozen_layers == 1
