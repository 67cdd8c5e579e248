"""Whole runs, in this process."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests import support
from tfsumm import api
from tfsumm.evaluation import scoring
from tfsumm.model.pointer_generator import starting_weights
from tfsumm.options import flagfiles
from tfsumm.options.train_config import TRAIN_GROUPS, TrainConfig
from tfsumm.storage import arrays, opening
from tfsumm.storage.run_folder import RunFolder
from tfsumm.training.cluster import Cluster
from tfsumm.training.phases import plan
from tfsumm.training.setup import preparation
from tfsumm.training.trainer import PhaseTrainer

PARENT = support.RELEASED / "run"


@pytest.fixture
def train(tmp_path, corpora):
    """Trains on the source, or with `init_from` on both corpora."""

    def train(**options):
        data = corpora if "init_from" in options else {"source": corpora["source"]}
        support.train_here(support.TINY | data | {"run_dir": tmp_path / "run"} | options)
        return opening.load_model(str(tmp_path / "run"))

    return train


def best_step(folder, phase):
    return arrays.load_metadata(RunFolder(folder).best(phase))["step"]


@pytest.mark.release
def test_the_papers_flagfile_runs_shrunk_on_two_devices(corpora, tmp_path):
    sizes = {name: value for name, value in support.TINY.items() if name != "attention_dim"}
    steps = {"pretrain_steps": 3, "transfer_steps": 3, "coverage_steps": 2, "min_dec_steps": 2}
    with support.two_devices():
        export = api.train("paper_transferrl.cfg", **sizes | steps, **corpora, run_dir=tmp_path)
    assert export == tmp_path / "export" / "1"
    assert api.load(export).summarize(["The fox went to the market."])[0].text
    assert {path.stem for path in (tmp_path / "best").iterdir()} == {
        "pretrain",
        "transfer",
        "coverage",
        "final",
    }

    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    by_corpus = (
        "self_critic",
        "sampled_reward",
        "greedy_reward",
        "validation_rouge1",
        "samples",
        "attention",
        "unknown_rate",
    )
    expected = {f"{name}/{role}" for name in by_corpus for role in corpora}
    expected |= {"cross_entropy/source", "coverage/source", "p_gen/source", "loss", "gradient_norm"}
    expected |= {
        "schedule/eta",
        "schedule/zeta",
        "schedule/learning_rate",
        "speed/examples_per_second",
    }
    assert expected | {"_hparams_/session_start_info"} <= set(events.Tags()["tensors"])


def test_the_papers_model_has_its_size_and_takes_a_step_of_each_phase(corpora, tmp_path):
    (tmp_path / "vocab").write_text("".join(f"w{n} 1\n" for n in range(50_000)))
    given = flagfiles.parse(["--flagfile=paper_transferrl.cfg"], TRAIN_GROUPS)
    config = TrainConfig.from_options(
        given | corpora | {"vocab_path": tmp_path / "vocab", "batch_size": 2}
    )
    preparation.prepare(config, RunFolder(tmp_path), None)
    prepared, strategy = preparation.load(RunFolder(tmp_path)), Cluster().strategy
    assert sum(weight.size for weight in prepared.start.weights.values()) == 21_501_265
    phases = plan(config, prepared.examples, prepared.start.model_config)
    assert [(p.name, p.steps) for p in phases] == [
        ("pretrain", 1500),
        ("transfer", 1000),
        ("coverage", 200),
    ]
    for phase in phases:
        trainer = PhaseTrainer(prepared.start, phase, strategy)
        assert np.isfinite(list(trainer.take_step(0).values())).all()
        assert np.any(trainer.weights()["output/bias"] != prepared.start.weights["output/bias"])


def test_transfer_learns_the_target_and_keeps_the_source(corpora, tmp_path):
    steps = {
        "pretrain_steps": 120,
        "transfer_steps": 80,
        "transfer_lr": 0.02,
        "report_split": "test",
    }
    report = support.train_here(
        support.TINY | corpora | steps | {"run_dir": tmp_path}, report=True
    ).report
    rows = [line.split("|")[1:-1] for line in report.splitlines() if line.startswith("|")][2:]
    rouge1 = {name.strip(): [float(cell.split("/")[0]) for cell in cells] for name, *cells in rows}
    assert rouge1["source only"][0] > 90 > rouge1["lead"][0]
    assert rouge1["adapted"][0] > 90
    assert rouge1["adapted"][1] > rouge1["source only"][1] + 30


def test_the_closing_table_is_that_of_a_new_search_without_its_cost(corpora, tmp_path):
    options = support.TINY | {"source": corpora["source"], "run_dir": tmp_path}
    options |= {"pretrain_steps": 20, "report_split": "validation"}
    with mock.patch.object(scoring, "model_outputs", wraps=scoring.model_outputs) as search:
        first = support.train_here(options, report=True).report
        assert not search.called
        again = support.train_here(options, report=True).report
        assert search.called and again == first


def test_with_the_shared_weights_held_only_the_targets_own_weights_move(train):
    options = {"shared_lr_scale": 0, "eta_start": 0, "eta_end": 0, "freeze": "encoder"}
    model = train(init_from=PARENT, transfer_steps=3, select_by="loss", **options)
    before = opening.load_model(str(PARENT)).weights
    moved = {name for name in before if not np.array_equal(model.weights[name], before[name])}
    assert {name.split("/")[0] for name in moved} == {"offset", "style"}
    assert "offset/decoder/lstm/kernel" in moved and "offset/encoder/forward/kernel" not in moved


def test_the_self_critic_phase_raises_the_reward_with_no_cross_entropy(train, tmp_path):
    critic = {
        "self_critic_steps": 60,
        "eta_start": 1,
        "eta_end": 1,
        "transfer_lr": 0.02,
        "filler_share": 0,
    }
    train(pretrain_steps=1, **critic, rl_samples=4, rl_baseline="leave_one_out")
    events = EventAccumulator(str(tmp_path / "run" / "tensorboard"), {"tensors": 0}).Reload()
    rewards = [tf.make_ndarray(e.tensor_proto) for e in events.Tensors("sampled_reward/source")]
    assert len(rewards) == 6 and rewards[-1] > rewards[0] + 0.1
    assert best_step(tmp_path / "run", "self_critic") > 0


def test_extending_the_vocabulary_keeps_old_rows_and_frozen_layers_stay(train, tmp_path):
    rows = [row | {"summary": "A QUOKKA"} for row in support.stories(3, "target")]
    support.write_rows(tmp_path / "few" / "train.jsonl", [*rows, {"article": "", "summary": "x"}])
    others = [row | {"summary": "A QUOKKA"} for row in support.stories(3, "target", 1)]
    support.write_rows(tmp_path / "few" / "dev.jsonl", others)
    options = {
        "extend_vocab": 5,
        "freeze": "embedding,encoder",
        "select_by": "loss",
        "transfer_lr": 0.01,
    }
    # Three rows are also fewer than a batch.
    model = train(
        init_from=PARENT,
        source="",
        target=tmp_path / "few",
        method="finetune",
        transfer_steps=4,
        **options,
    )
    parent = opening.load_model(str(PARENT))
    assert (
        model.vocabulary.words[:50] == parent.vocabulary.words
        and "quokka" in model.vocabulary.words[50:]
    )
    assert np.array_equal(model.weights["embedding/words"][:50], parent.weights["embedding/words"])
    for name, is_frozen in (("encoder/forward/kernel", True), ("decoder/lstm/kernel", False)):
        assert np.array_equal(model.weights[name], parent.weights[name]) == is_frozen


def test_joint_training_has_a_vocabulary_of_both_corpora(corpora, tmp_path):
    rows = [row | {"summary": "A QUOKKA"} for row in support.stories(50, "target")]
    data = {"target": support.write_rows(tmp_path / "few.jsonl", rows), "run_dir": tmp_path}
    prepared, (phase,) = support.prepare(support.TINY | corpora | data | {"method": "joint"})
    assert {"quokka", "visits"} <= set(prepared.start.vocabulary.words)
    assert phase.tasks[0].objective.roles == ("source", "target")


@pytest.mark.parametrize(
    ("cause", "message"),
    [
        ("failed to allocate memory", "Out of memory; raise --accumulate"),
        ("events.out; No space left on device", "No space left for"),
    ],
)
def test_memory_and_disk_are_told_apart(cause, message, train, monkeypatch):
    def fail(*_):
        raise tf.errors.ResourceExhaustedError(None, None, cause)

    monkeypatch.setattr(preparation, "prepare", fail)
    with pytest.raises(api.TrainingError, match=message):
        train()


def test_a_gpu_that_tensorflow_cannot_use_is_pointed_out(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("tfsumm.training.cluster._NVIDIA_GPUS", tmp_path)
    (tmp_path / "0000:01:00.0").mkdir()
    assert support.cluster(2).devices() == "CPU:0, CPU:1" and not caplog.text
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    Cluster()
    assert "NVIDIA GPU that TensorFlow cannot use" in caplog.text


def test_word_vectors(tmp_path):
    model = support.random_model([f"w{n}" for n in range(20)], emb_dim=3)
    table = model.weights["embedding/words"]
    (tmp_path / "glove").write_text(
        "".join(f"w{n} {' '.join(map(str, 2 * table[n + 4] + 1))}\n" for n in range(20))
    )
    vectors = starting_weights.read_vectors(str(tmp_path / "glove"), model.vocabulary)
    fresh = starting_weights.with_vectors(model.weights, vectors, 0)["embedding/words"]
    np.testing.assert_allclose(fresh[4:], 2 * table[4:] + 1, atol=1e-5)
    # New words of a trained model land where the old words say that they belong.
    blank = {"embedding/words": np.where(np.arange(24)[:, None] < 15, table, 0)}
    np.testing.assert_allclose(
        starting_weights.with_vectors(blank, vectors, 15)["embedding/words"], table, atol=1e-4
    )


def test_hua_and_wangs_flagfile_pretrains_on_articles_with_no_summaries(corpora, tmp_path, caplog):
    held = support.stories(3, seed=1) + support.stories(3, "target", 2)  # validation and test rows
    articles = support.write_rows(
        tmp_path / "raw.jsonl", [{"text": r["article"]} for r in support.stories(17) + held]
    )
    steps = {"extract_steps": 2, "pretrain_steps": 0, "transfer_steps": 2, "min_dec_steps": 1}
    paper = flagfiles.parse(["--flagfile=paper_hua_wang.cfg"], TRAIN_GROUPS)
    own = {"extracts": str(articles), "run_dir": tmp_path / "run"}
    for name, value in (support.TINY | steps | corpora | own).items():
        flagfiles.give(paper, name, value)
    support.train_here(paper)
    assert "extract: 17 examples" in caplog.text
    assert {path.stem for path in (tmp_path / "run" / "best").iterdir()} == {
        "extract",
        "transfer",
        "final",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden_dim": 32}, "--hidden_dim=32 contradicts the model, which has --hidden_dim=16"),
        ({"vocab_size": 60}, "--vocab_size=60 contradicts"),
        ({"method": "joint"}, "takes no --init_from"),
        ({"target_size": 500}, "has 40 training rows"),
    ],
)
def test_a_bad_start_is_refused(train, options, message):
    with pytest.raises(api.UserError, match=message):
        train(init_from=PARENT, **options)


def test_another_vocabulary_is_refused(train, tmp_path):
    (tmp_path / "vocab").write_text("other 3\nwords 2\n")
    with pytest.raises(api.UserError, match="is not the vocabulary of --init_from"):
        train(init_from=PARENT, vocab_path=tmp_path / "vocab")


def test_bad_rows_stop_a_run_before_it_begins_and_overlap_is_named(
    train, corpora, tmp_path, caplog
):
    folder = shutil.copytree(corpora["source"], tmp_path / "corpus")
    good = (folder / "train.jsonl").read_text()
    (folder / "train.jsonl").write_text(good + "{broken\n")
    with pytest.raises(api.UserError, match=r"train\.jsonl:201"):
        train(source=folder)
    leaked = (folder / "test.jsonl").read_text().splitlines()[0]
    (folder / "train.jsonl").write_text(
        f"{good}{leaked}\n{json.dumps({'article': 'x', 'summary': ' '})}\n"
    )
    train(source=folder, vocab_size=10, pretrain_steps=1)  # the failed start bound nothing
    assert "1 of 12 test articles of corpus are also in the training data" in caplog.text
    assert "skipped 1 train rows" in caplog.text
    assert "high unknown-word rate" in caplog.text


def test_resuming(train, tmp_path, caplog):
    options = {
        "lr_schedule": "constant",
        "checkpoint_every": 1,
        "keep_checkpoints": 2,
        "eval_every": 6,
    }
    checkpoints = tmp_path / "run" / "checkpoints"
    train(**options)
    assert sorted(path.name for path in checkpoints.iterdir()) == [
        "pretrain-5.npz",
        "pretrain-6.npz",
    ]
    with pytest.raises(api.UserError, match=r"--lr=0\.5 contradicts the run"):
        train(**options, lr=0.5)
    with pytest.raises(api.UserError, match="--pretrain_steps=3 contradicts the run"):
        train(**options, pretrain_steps=3)
    with (
        RunFolder(tmp_path / "run").locked(),
        pytest.raises(api.UserError, match="Another process"),
    ):
        train(**options)

    whole = support.arrays(checkpoints / "pretrain-6.npz")
    damaged = bytearray((checkpoints / "pretrain-6.npz").read_bytes())
    damaged[len(damaged) // 2 : len(damaged) // 2 + 400] = bytes(400)
    (checkpoints / "pretrain-6.npz").write_bytes(damaged)
    train(**options, pretrain_steps=7)
    assert (
        "pretrain-6.npz is damaged" in caplog.text and "Resuming pretrain at step 5" in caplog.text
    )
    support.assert_same_arrays(support.arrays(checkpoints / "pretrain-6.npz"), whole)
    assert (checkpoints / "pretrain-7.npz").is_file()


def test_a_non_finite_loss_never_reaches_a_checkpoint(train, tmp_path):
    with pytest.raises(api.TrainingError, match="finite"):
        train(lr=1e30, checkpoint_every=1, pretrain_steps=20)
    saved = [*(tmp_path / "run").glob("checkpoints/*"), *(tmp_path / "run").glob("best/*")]
    assert saved and all(
        np.isfinite(a).all() for path in saved for a in support.arrays(path).values()
    )
