"""docs/research.md: a researcher's own rewards, loop and layers, and paired tests."""

import csv
import json
import re
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from rouge_score import rouge_scorer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests import support, tiny_t5
from tfsumm import api
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.evaluation import paired
from tfsumm.experiments import comparison, own_systems, paper_tables
from tfsumm.model.compute import ComputeOptions
from tfsumm.model.pointer_generator import attention
from tfsumm.storage.opening import load_model

PAGE = (support.ROOT / "docs" / "research.md").read_text()
*_, REWARD_STUDY, OWN_LOOP = re.findall(r"```python\n(.*?)```", PAGE, re.S)
ARTICLES = [row["article"] for row in support.stories(20, seed=9)]
CRITIC = {"eta_start": 1, "eta_end": 1, "rl_samples": 4, "rl_baseline": "leave_one_out"}


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    shutil.copytree(support.RELEASED / "run", tmp_path / "runs" / "mine")
    support.write_rows(tmp_path / "mine.jsonl", support.stories(60, "target", seed=8))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def adapting(corpora, run_dir, **options):
    """Runs of these options share their traces."""
    given = {"init_from": support.RELEASED / "run", "target": corpora["target"], "run_dir": run_dir}
    return given | support.QUICK | {"transfer_steps": 3, "transfer_lr": 0.01} | options


@pytest.mark.release
def test_the_page_goes_from_a_reward_to_a_latex_table(workplace, monkeypatch, capsys):
    given, traces = api._given, support.traces()
    monkeypatch.setattr(
        api, "_given", lambda *each: given(*each) | support.QUICK | {"transfer_steps": 3}
    )
    monkeypatch.setattr(comparison.run, "Traces", lambda: traces)
    exec(REWARD_STUDY, {"__name__": "study"})
    assert re.search(
        r"\{brief\}( & \$-?\d+\.\d\d\$){7} & \$[01]\.\d{4}\$ \\\\", capsys.readouterr().out
    )

    folder = workplace / "runs" / "study"
    lines = list(csv.DictReader((folder / "results.csv").open(encoding="utf-8-sig")))
    (line,) = (each for each in lines if each["system"] == "brief")
    runs = [
        s
        for s in json.loads((folder / "results.json").read_text())["systems"]
        if s["name"] == "brief"
    ]
    assert [s["kept_steps"] for s in runs] == [{"transfer": 3}] * 2
    assert re.search(r"own_brief_\w{6}-seed=2", runs[1]["model"])
    rows = {row["id"]: row for row in support.stories(60, "target", seed=8)}
    scorer, means = rouge_scorer.RougeScorer(["rouge1"], use_stemmer=True), []
    for each in runs:
        kept = support.json_lines((folder / each["corpora"][0]["predictions"]).read_text())
        scores = [
            scorer.score(rows[p["id"]]["summary"], p["summary"])["rouge1"].fmeasure for p in kept
        ]
        means.append(100 * np.mean(scores))
    assert [float(line["rouge1"]), float(line["rouge1_sd"])] == pytest.approx(
        [np.mean(means), np.std(means, ddof=1)]
    )


def test_the_pages_own_loop_makes_the_trainers_update_and_can_be_saved(workplace):
    assert OWN_LOOP.count("\n") <= 40
    eight = support.stories(60, "target", seed=8)[:8]
    support.write_rows(workplace / "eight" / "train.jsonl", eight)
    support.write_rows(workplace / "eight" / "validation.jsonl", support.stories(4, "target", 5))
    plain = {
        "optimizer": "adagrad",
        "lr_schedule": "constant",
        "average_decay": 0,
        "style_lr_scale": 1,
    }
    plain |= dict.fromkeys(("eta_start", "eta_end", "dropout", "word_dropout", "weight_decay"), 0)
    plain |= {"transfer_steps": 1, "transfer_lr": 0.1, "transfer_batch_size": 8, "max_grad_norm": 2}
    support.train_here(adapting({"target": "eight"}, "theirs", **plain))

    names = {}
    with support.own_graphs():
        exec(OWN_LOOP, names)
    before, ours = (load_model(place).weights for place in ("runs/mine", "exports/own"))
    support.assert_same_arrays(ours, load_model("theirs/checkpoints/transfer-1.npz").weights, 1e-5)
    assert max(np.abs(ours[name] - before[name]).max() for name in ours) > 1e-3
    model, samples = names["model"], names["samples"]
    np.testing.assert_allclose(
        keras.models.load_model("own.keras")(samples), model.log_probs(samples), atol=1e-6
    )
    again = next(
        model.batches([{"article": eight[0]["article"], "summary": samples["summary"][0].numpy()}])
    )
    assert np.array_equal(
        again["summary_ids"][0], samples["summary_ids"][0, : samples["summary_lengths"][0]]
    )


def test_a_pre_trained_network_survives_a_keras_file_and_has_gradients(tmp_path):
    model = api.Model(Summarizer(support.random_adapted(support.CHECKPOINTS / "bart")))
    batch = next(model.batches(support.stories(2)))
    with tf.GradientTape() as tape:
        log_probs = model.log_probs(batch)
    assert all(np.any(each) for each in tape.gradient(log_probs, model.network.trainable_variables))
    model.network.save(tmp_path / "bart.keras")
    np.testing.assert_allclose(
        keras.models.load_model(tmp_path / "bart.keras")(batch), log_probs, atol=1e-6
    )
    scored = next(
        model._summarizer.score(
            [(r["article"], r["summary"]) for r in support.stories(1)], "target"
        )
    )
    np.testing.assert_allclose(log_probs[0, : len(scored.log_probs)], scored.log_probs, atol=1e-4)


def test_the_layers_work_in_another_model_and_compute_what_the_network_does(tmp_path):
    shapes = {"query": (3,), "memory": (5, 4), "coverage": (5,), "real": (5,), "ids": (5,)}
    kinds = {"real": "bool", "ids": "int32"}
    inputs = {n: keras.Input(shape, dtype=kinds.get(n), name=n) for n, shape in shapes.items()}
    layer = api.CoverageAttention(6)
    context, weights, _, overlap = layer(*list(inputs.values())[:4])
    listed, gate = (
        keras.layers.Dense(n, kind)(context) for n, kind in ((7, "softmax"), (1, "sigmoid"))
    )
    mixed = api.CopyMixture(extra_ids=2)(listed, weights, inputs["ids"], gate)
    dice = np.random.default_rng(0)
    layer.set_weights([dice.normal(size=each.shape) for each in layer.weights])
    keras.Model(inputs, [weights, overlap, listed, gate, mixed]).save(tmp_path / "theirs.keras")

    given = {n: dice.random((2, *shapes[n]), np.float32) for n in ("query", "memory", "coverage")}
    given |= {
        "real": np.arange(5) < [[5], [3]],
        "ids": np.int32([[1, 8, 1, 7, 2], [7, 7, 0, 0, 0]]),
    }
    weights, overlap, listed, gate, mixed = map(
        np.array, keras.models.load_model(tmp_path / "theirs.keras")(given)
    )
    own = (layer.query_kernel, layer.query_bias, layer.v, layer.coverage_kernel)
    memory = (
        given["memory"],
        given["memory"] @ layer.memory_kernel.numpy(),
        given["real"][:, None],
    )
    arguments = (
        attention.AttentionWeights(*map(tf.constant, map(np.array, own))),
        attention.Memory(*map(tf.constant, memory)),
    )
    expected = layer.step(
        *arguments, given["query"], tf.constant(given["coverage"]), 0.0, ComputeOptions()
    )[1]
    np.testing.assert_allclose(weights, expected, atol=1e-5)
    np.testing.assert_allclose(overlap, np.minimum(weights, given["coverage"]).sum(1), atol=1e-6)
    expected = np.pad(gate * listed, [(0, 0), (0, 2)])
    np.add.at(expected, (np.arange(2)[:, None], given["ids"]), (1 - gate) * weights)
    np.testing.assert_allclose(mixed, expected, atol=1e-6)


@pytest.mark.parametrize(("network", "ending"), [("lstm", r"\bthe\b"), ("t5", "[1-4]")])
@pytest.mark.release
def test_a_reward_teaches_a_made_up_habit(network, ending, corpora, tmp_path):
    def habit(articles, summaries, references):
        """The ending earns a little wherever it stands, or too few samples would earn anything."""
        patterns = [f"(?i){ending}", rf"(?i){ending}\W*$"]
        return [sum(bool(re.search(each, text)) for each in patterns) for text in summaries]

    given = support.TINY | corpora | {"pretrain_steps": 1, "self_critic_steps": 40, "target": ""}
    if network == "t5":
        given = {"init_from": tiny_t5.checkpoint(), "target": corpora["source"], "checker": "none"}
        given |= support.QUICK | {
            "transfer_steps": 40,
            "transfer_eval_every": 40,
            "max_dec_steps": 6,
            "accumulate": 1,
        }
    given |= CRITIC | {"transfer_lr": 0.03, "transfer_batch_size": 8, "select_by": "last"}
    support.train_here(given | {"reward": habit, "run_dir": tmp_path})

    def share(file):
        texts = [
            s.text
            for s in support.traces()
            .summarizers.get(
                load_model(str(tmp_path / file)).with_overrides({"beam_size": 1, "block_ngram": 0})
            )
            .summarize(ARTICLES)
        ]
        return np.mean(np.equal(habit(ARTICLES, texts, None), 2))

    assert share("best/pretrain.npz" if network == "lstm" else "best/initial.npz") < 0.2
    assert share("") > 0.8
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    tags = events.Tags()["tensors"]
    shown = {
        "reward_habit",
        "entropy",
        "advantage_spread",
        "beats_baseline",
        "rewarded_samples",
    }
    assert shown | {"kept_rouge1"} <= {tag.partition("/")[0] for tag in tags}
    (tag,) = (tag for tag in tags if tag.startswith("entropy/"))
    entropies = [tf.make_ndarray(event.tensor_proto) for event in events.Tensors(tag)]
    assert min(entropies) > 0  # even once every sample earns the same, and none has an advantage


def rouge1(articles, summaries, references):
    scorer = rouge_scorer.RougeScorer(["rouge1"])
    return [
        scorer.score(r, s)["rouge1"].fmeasure for s, r in zip(summaries, references, strict=True)
    ]


@pytest.mark.release
def test_rouge_as_a_function_gives_the_built_in_update_on_two_devices_and_resumes(
    corpora, tmp_path
):
    calls = []

    def failing(*texts):
        calls.append(1)
        return [float("nan")] * len(texts[0]) if len(calls) == 3 else rouge1(*texts)

    given = support.TINY | CRITIC | {"source": corpora["source"], "filler_share": 0}
    given |= {
        "pretrain_steps": 30,
        "self_critic_steps": 3,
        "optimizer": "adagrad",
        "transfer_lr": 0.5,
    }
    given |= {"lr": 0.5}
    support.train_here(given | {"reward": "rouge1", "run_dir": tmp_path / "graph"})
    given |= {"reward": failing, "run_dir": tmp_path / "python"}
    with support.two_devices():
        with pytest.raises(
            api.TrainingError, match=r"test_research:failing gave nan. Step 1 is saved"
        ):
            support.train_here(given)
        with pytest.raises(api.UserError, match="give that again"):  # and nothing is imported
            support.train_here({"run_dir": tmp_path / "python"})
        support.train_here(given)
    start, theirs, ours = (
        support.arrays(tmp_path / name / "checkpoints" / f"self_critic-{step}.npz")
        for name, step in (("graph", 0), ("graph", 3), ("python", 3))
    )
    support.assert_same_arrays(ours, theirs, 1e-5)
    assert np.abs(ours["readout/kernel"] - start["readout/kernel"]).max() > 1e-3


def test_schedules_and_callbacks_are_followed(corpora, tmp_path):
    class Watcher(keras.callbacks.Callback):
        def on_train_batch_end(self, step, logs):
            seen.append((step, "loss" in logs))
            self.model.stop_training = step == 1

        def on_test_end(self, logs):
            seen.append(("validation", logs["step"], "val_rouge1/target" in logs))

    seen, given = [], adapting(corpora, tmp_path, log_every=1)
    support.train_here(given | {"eta": lambda progress: 1 - progress, "callbacks": [Watcher()]})
    assert seen == [("validation", 0, True), (0, True), (1, True), ("validation", 2, True)]
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tensors("schedule/eta")
    assert [float(tf.make_ndarray(each.tensor_proto)) for each in events] == [1, 0.5]
    with pytest.raises(api.UserError, match="another schedule for eta"):
        support.train_here(given | {"eta": lambda progress: progress})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward": "nowhere:f"}, "cannot be imported"),
        ({"reward": "bleu"}, "choose from rouge1"),
        ({"reward": rouge1, "eta_start": 0, "eta_end": 0}, "would not be used"),
        ({"reward": "rouge1,rouge2", "reward_weights": "1"}, "a number for each"),
        ({"zeta": lambda progress: 2 * progress}, "to a weight, 0 to 1"),
        ({"reward": "support"}, "needs a --checker"),
        ({"unlabelled": "a.csv"}, "no references for ROUGE"),
    ],
)
def test_a_reward_or_a_schedule_that_cannot_work_is_refused(options, message, corpora, tmp_path):
    with pytest.raises(api.UserError, match=message):
        support.train_here(adapting(corpora, tmp_path, **options))


def test_systems_that_differ_by_chance_are_called_different_one_time_in_twenty():
    dice, found = np.random.default_rng(0), []
    for _ in range(1000):
        hardness = dice.gamma(4, 8, 30)  # it is the same for both, which is why the test is paired
        found.append(paired.difference(*(hardness + dice.normal(0, 5, (2, 30))), resamples=199))
    assert 0.03 <= np.mean([each["p_value"] < 0.05 for each in found]) <= 0.07
    better = paired.difference(hardness + dice.normal(1, 1, 30), hardness)
    assert better["p_value"] < 0.01 and 0 < better["interval"][0] < 1 < better["interval"][1]


def test_evaluate_against_a_file_gives_the_difference_of_the_two_scores(corpora, tmp_path):
    rows = support.stories(12, "target", 2)
    theirs = support.write_rows(
        tmp_path / "p.jsonl", [r | {"summary": "on Friday"} for r in rows[::-1]]
    )
    (ours,) = api.evaluate(corpora["target"], model=support.RELEASED / "run", against=theirs)[
        "corpora"
    ]
    (alone,) = api.evaluate(corpora["target"], predictions=theirs)["corpora"]
    gap = ours["difference"]["rouge1"]
    assert gap["mean"] == pytest.approx(ours["rouge1"] - alone["rouge1"]) and gap["p_value"] < 0.01
    assert "rouge-score:" in ours["signature"] and "stem:porter" in alone["signature"]


def test_sweeps_and_flagfiles_become_systems_and_latex_keeps_a_name_as_text(tmp_path):
    (tmp_path / "mine.cfg").write_text("--dropout=0.3\n")
    given = {"system": [f"a:{tmp_path / 'mine.cfg'}"], "sweep": ["rl_samples=1,4"]}
    expected = {
        "a": {"dropout": 0.3},
        "rl_samples=1": {"rl_samples": 1},
        "rl_samples=4": {"rl_samples": 4},
    }
    assert own_systems.taken_from(given) == ({"experiments": ()}, expected)
    with pytest.raises(api.UserError, match="which all systems must share"):
        own_systems.taken_from({"sweep": "seed=1,2"})
    assert paper_tables._escaped(r"5% \input{x}_") == r"5\% \textbackslash{}input\{x\}\_"
