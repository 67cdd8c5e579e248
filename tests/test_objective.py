"""The reward, the loss, the schedules and the update."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from rouge_score import rouge_scorer

from tests import support
from tfsumm.config import OptimizerOptions, TrainConfig
from tfsumm.data.batches import BatchStream, distribute
from tfsumm.model.noise import Noise
from tfsumm.training import objective, preparation
from tfsumm.training.cluster import Cluster
from tfsumm.training.optimizer import Optimizer
from tfsumm.training.phases import plan
from tfsumm.training.reward import rouge_reward
from tfsumm.training.run_folder import RunFolder
from tfsumm.training.step import Trainer


@pytest.mark.parametrize("kind", ["rouge1", "rouge2", "rougeL"])
def test_reward_equals_rouge_score(kind):
    dice = np.random.default_rng(0)
    ids, reference = (
        dice.integers(0, 7, (40, 3, 9), np.int32),
        dice.integers(0, 7, (40, 8), np.int32),
    )
    ids[0, 0], reference[1] = 1, 1  # an empty summary, and an empty reference

    def text(row, side):  # 0 is UNK, a different word each time, and 1 is a comma
        return " ".join([f"{side}{i}", ",", f"w{n}"][min(n, 2)] for i, n in enumerate(row))

    scorer = rouge_scorer.RougeScorer([kind], use_stemmer=False)
    expected = [
        [scorer.score(text(theirs, "r"), text(ours, "s"))[kind].fmeasure for ours in group]
        for group, theirs in zip(ids, reference, strict=True)
    ]
    tensors = map(tf.constant, (ids, ids != 1, reference, reference != 1))
    np.testing.assert_allclose(rouge_reward(*tensors, [kind]), expected, atol=1e-6)


@pytest.fixture(scope="module")
def setup(corpora, tmp_path_factory):
    """Makes the phases of a run with the given options, over examples that are prepared once."""
    folder = RunFolder(tmp_path_factory.mktemp("run"))
    base = support.TINY | corpora | {"transfer_steps": 11}
    preparation.prepare(TrainConfig.from_options(base), folder, None)
    prepared = preparation.load(folder)

    def make(**options):
        config = TrainConfig.from_options(base | options)
        return prepared, {
            p.name: p for p in plan(config, prepared.examples, prepared.start.options)
        }

    return make


def one_update(setup, devices=1, parts=1):
    # Five rows do not divide evenly, the norm is clipped, and every kind of noise is on.
    options = {
        "transfer_batch_size": 5,
        "max_grad_norm": 0.01,
        "optimizer": "adagrad",
        "transfer_lr": 10,
    }
    noise = {"dropout": 0.3, "word_dropout": 0.2, "scheduled_sampling": True}
    prepared, phases = setup(**options, **noise)
    phase, strategy = phases["transfer"], Cluster(devices).strategy
    trainer = Trainer(prepared.start, phase, phase.config, strategy)
    inputs = distribute([feed.stream for feed in phase.feeds], 3, strategy, parts)
    return trainer.run(next(inputs), inputs.element_spec, 3), trainer.weights()


def test_two_devices_and_accumulation_give_the_one_device_update(setup):
    measures, weights = one_update(setup)
    assert measures["gradient_norm"] > 0.01
    assert (
        np.abs(weights["readout/kernel"] - setup()[0].start.weights["readout/kernel"]).max() > 1e-4
    )
    # Six shards for five rows: one is empty.
    split_measures, split_weights = one_update(setup, devices=2, parts=3)
    assert split_measures == pytest.approx(measures, abs=1e-5)
    support.assert_same_arrays(split_weights, weights, 2e-6)


def test_a_process_can_train_models_of_two_sizes_on_the_same_devices(setup):
    prepared, phases = setup()
    phase = phases["pretrain"]
    for start in (prepared.start, support.random_model(prepared.start.vocabulary.words[4:])):
        strategy = Cluster(2).strategy
        inputs = distribute([feed.stream for feed in phase.feeds], 0, strategy, 1)
        trainer = Trainer(start, phase, phase.config, strategy)
        assert np.isfinite(trainer.run(next(inputs), inputs.element_spec, 0)["loss"])


@pytest.fixture
def critic(setup, monkeypatch):
    """Takes one row's self-critic loss, and tells what was rolled out and its reward."""
    prepared, phases = setup(transfer_batch_size=1, dropout=0.0)
    phase = phases["transfer"]
    trainer = Trainer(prepared.start, phase, phase.config, Cluster(1).strategy)
    rollouts, roll_out = [], objective.roll_out
    monkeypatch.setattr(
        objective, "roll_out", lambda *a: rollouts.append(roll_out(*a)) or rollouts[-1]
    )

    def take(seed, change=lambda batch: batch):
        batch = change(tf.nest.map_structure(tf.constant, phase.feeds[0].stream.shard(seed, 0, 1)))
        noise = Noise(tf.constant([seed, 0], tf.int64), batch.row, 1, 30)
        with tf.GradientTape() as tape:
            loss, measures = trainer._objectives[0].loss(
                batch, objective.Mix(0.0, 1.0, 0.0, 0.0), noise, tape
            )
        return batch, rollouts[-1], measures, tape.gradient(loss, trainer.model.named_variables())

    return trainer.model, take


@pytest.mark.parametrize("sign", [1, -1])
def test_a_step_raises_a_sample_that_beat_greedy_and_lowers_one_that_lost(critic, sign):
    model, take = critic
    tries = (take(seed) for seed in range(40))
    batch, rollouts, _, gradients = next(
        t for t in tries if sign * (t[2]["sampled_reward"] - t[2]["greedy_reward"]) > 0
    )
    sample = rollouts.ids[:, 1, : rollouts.lengths[0, 1]]

    def log_probability():
        encoded = model(batch.articles, batch.style)
        return model.likelihood(
            encoded, model.teacher_force(encoded, sample), sample, tf.ones(sample.shape)
        )[0]

    before = log_probability()
    for name, variable in model.named_variables().items():
        if gradients[name] is not None:
            variable.assign_sub(0.1 * tf.convert_to_tensor(gradients[name]))
    assert sign * (log_probability() - before) > 0


def test_the_reference_changes_the_reward_and_not_the_rollout(critic):
    _, take = critic
    _, first, rewards, _ = take(1)

    def copy_the_sample(batch):
        ids = first.ids[:, 1]
        return batch._replace(summaries=type(batch.summaries)(ids, ids > 3, first.lengths[:, 1]))

    _, second, new_rewards, _ = take(1, copy_the_sample)
    assert np.array_equal(first.ids, second.ids)
    assert new_rewards["sampled_reward"] > rewards["sampled_reward"]


@pytest.mark.parametrize("name", ["adam", "adagrad"])
def test_optimizers_follow_their_formulas(name):
    strategy = Cluster(1).strategy
    with strategy.scope():
        variables = {"decoder/x": tf.Variable([1.0, 2.0]), "style/x": tf.Variable([1.0, 2.0])}
        optimizer = Optimizer(variables, OptimizerOptions(optimizer=name, style_lr_scale=10))
    gradient = np.float32([0.5, -2.0])
    optimizer.apply(strategy, dict.fromkeys(variables, tf.constant(gradient)), 0.01, 0)
    change = 0.01 * (np.sign(gradient) if name == "adam" else gradient / np.sqrt(0.1 + gradient**2))
    np.testing.assert_allclose(variables["decoder/x"].numpy(), [1, 2] - change, atol=1e-5)
    np.testing.assert_allclose(variables["style/x"].numpy(), [1, 2] - 10 * change, atol=1e-5)


def test_the_papers_schedules(setup):
    paper = {
        "eta_start": 0.5,
        "eta_end": 0.9,
        "zeta_start": 0,
        "zeta_clipping": 0.8,
        "ce_corpus": "source",
    }
    _, phases = setup(**paper, lr_schedule="inverse_epoch", coverage_steps=None, coverage_epochs=2)
    transfer, coverage = phases["transfer"], phases["coverage"]
    assert [transfer.zeta(step) for step in (0, 5, 10)] == [0, 0.5, 0.8]
    np.testing.assert_allclose(transfer.mixes(5), [[0.3, 0.35, 1, 0.5], [0, 0.35, 0, 0.5]])
    assert transfer.patience_starts() == 8
    assert [phases["pretrain"].learning_rate(step) for step in (0, 24, 25)] == [0.02, 0.02, 0.01]
    assert coverage.steps == 2 * 200 // 4
    assert (coverage.eta(0), coverage.zeta(0)) == (0.9, 0.8)
    assert coverage.feeds[0].terms == dataclasses.replace(transfer.feeds[0].terms, coverage=True)


def test_a_batch_depends_on_its_step_alone_and_an_epoch_holds_every_example(setup):
    examples = setup()[0].examples["source"]
    first, second = (BatchStream([(examples, 0)], 8, (1, 2), 30) for _ in range(2))
    in_order = [first.examples_at(step).tolist() for step in range(50)]
    assert [second.examples_at(step).tolist() for step in (49, 3)] == [in_order[49], in_order[3]]
    assert sorted(np.ravel(in_order[:25])) == list(range(200))
    assert in_order[:25] != in_order[25:]
