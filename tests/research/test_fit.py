"""`api.TransferRL` under Keras's own `compile` and `fit`."""

import re
import shutil

import keras
import numpy as np
import pytest

from tests import support
from tfsumm import api
from tfsumm.storage.opening import load_model

T5 = support.RELEASED.parent / "format-4" / "run"


@pytest.fixture(autouse=True)
def private_networks():
    with support.own_graphs():
        yield


def test_fit_and_the_train_command_make_the_same_update_from_the_same_batch(corpora, tmp_path):
    # The model knows both corpora by heart, so they change places to give it a gradient.
    corpora = {"source": corpora["target"], "target": corpora["source"]}
    given = support.QUICK | corpora | {"transfer_steps": 1, "dropout": 0, "word_dropout": 0}
    given |= {"optimizer": "adagrad", "transfer_lr": 0.1, "lr_schedule": "constant"}
    given |= {"shared_lr_scale": 1, "style_lr_scale": 1, "average_decay": 0, "weight_decay": 0}
    given |= {"eta_start": 0.7, "eta_end": 0.7, "zeta_start": 0.2, "zeta_clipping": 0.2}
    given |= {"rl_samples": 1, "rl_baseline": "greedy", "max_grad_norm": 0.5, "select_by": "last"}
    support.train_here(given | {"init_from": support.RELEASED / "run", "run_dir": tmp_path})
    start, end = (support.arrays(tmp_path / "checkpoints" / f"transfer-{n}.npz") for n in (0, 1))

    model = api.load(tmp_path / "checkpoints" / "transfer-0.npz")
    trainer = api.TransferRL(model, eta=0.7, zeta=lambda step: 0.2 + step)
    trainer.compile(optimizer=keras.optimizers.Adagrad(0.1, epsilon=0, global_clipnorm=0.5))
    history = trainer.fit(model.dataset(**corpora, batch_size=4), steps_per_epoch=1, verbose=0)
    assert set(history.history) == {"loss", "cross_entropy", "self_critic", "reward"}
    assert history.history["self_critic"][0] != 0
    weights = trainer.network.read_weights()
    support.assert_same_arrays(weights, {name: end[name] for name in weights}, 1e-5)
    for name in ("readout/kernel", "offset/readout/kernel"):
        assert np.abs(weights[name] - start[name]).max() > 1e-4


def test_a_subclass_changes_the_loss_and_with_no_source_no_other_style_changes(tmp_path):
    class Doubled(api.TransferRL):
        def mixed_loss(self, batches, controls, tape):
            loss, logs = super().mixed_loss(batches, controls, tape)
            return 2 * loss, logs

    model = api.load(T5)
    before = model.network.inner.read_weights()
    data = model.dataset(target=support.write_rows(tmp_path / "a.jsonl", support.talks(8)))
    trainer = Doubled(model, eta=0)
    trainer.compile(optimizer=keras.optimizers.Adam(0.001))
    logs = trainer.fit(data, epochs=2, steps_per_epoch=2, verbose=0).history
    assert logs["loss"] == pytest.approx(2 * np.array(logs["cross_entropy"]))
    after = model.network.inner.read_weights()
    changed = {name for name in after if not np.array_equal(after[name], before[name])}
    assert changed and all(name.startswith("offset/") for name in changed)


@pytest.mark.parametrize(
    "run", [support.RELEASED / "run", pytest.param(T5, marks=pytest.mark.release)]
)
def test_the_manuals_example_runs_as_written(run, tmp_path, monkeypatch):
    page = (support.ROOT / "docs" / "research.md").read_text()
    shutil.copytree(run, tmp_path / "runs" / "mine")
    support.write_rows(tmp_path / "public.jsonl", support.stories(20, seed=7))
    support.write_rows(tmp_path / "mine.jsonl", support.stories(20, "target", seed=8))
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], names := {})
    assert len(names["history"].history["reward"]) == 2
    before, after = (load_model(place).weights for place in ("runs/mine", "exports/mine"))
    assert any(not np.array_equal(before[name], after[name]) for name in before)


def test_a_corpus_with_no_pairs_is_refused(model, tmp_path):
    path = support.write_rows(tmp_path / "a.jsonl", [{"article": "It was cold.", "summary": ""}])
    with pytest.raises(api.UserError, match="no train row with both"):
        model.dataset(target=path)
