"""The reward, the loss, the schedules and the update."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from rouge_score import rouge_scorer

from tests import support
from tfsumm.data.pipeline.interleave import shards
from tfsumm.model import networks
from tfsumm.model.base.tokenizer import Words
from tfsumm.model.roles import with_deltas
from tfsumm.options.training import OptimizerOptions
from tfsumm.training import losses
from tfsumm.training.cluster import Cluster
from tfsumm.training.objective import Controls, CorpusStats, LossWeights
from tfsumm.training.optimizer import Optimizer, Rates, Update, UpdateRule
from tfsumm.training.rewards.rouge import rouge_rewards
from tfsumm.training.trainer import PhaseTrainer
from tfsumm.training.transfer_rl import Learner, StepConfig, TransferRL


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
    words = (Words(tf.constant(x), tf.constant(x != 1)) for x in (ids, reference[:, None]))
    np.testing.assert_allclose(rouge_rewards(*words, [kind])[0], expected, atol=1e-6)


def one_update(setup, devices=1, parts=1):
    # Five rows do not divide evenly, the norm is clipped, and every kind of noise is on.
    update = {"transfer_batch_size": 5, "max_grad_norm": 0.01, "optimizer": "adagrad"}
    streams = {"dropout": 0.3, "word_dropout": 0.2, "scheduled_sampling": True}
    critic = {"rl_samples": 2, "rl_baseline": "leave_one_out"}
    prepared, phases = setup(**update, **streams, **critic, transfer_lr=10, accumulate=parts)
    start = dataclasses.replace(prepared.start, weights=with_deltas(prepared.start.weights))
    trainer = PhaseTrainer(start, phases["transfer"], support.cluster(devices).strategy)
    measures = trainer.take_step(3) | {"waited": 0}
    for variable in trainer._variables().values():  # each device updates its own copy
        first, *others = support.cluster(devices).strategy.experimental_local_results(variable)
        assert len(others) == devices - 1 and all(np.array_equal(first, each) for each in others)
    return measures, trainer.weights()


def test_two_devices_and_accumulation_give_the_one_device_update_with_style_offsets(setup):
    measures, weights = one_update(setup)
    assert measures["gradient_norm"] > 0.01
    moved = weights["readout/kernel"] - setup()[0].start.weights["readout/kernel"]
    assert 2e-5 < np.abs(moved).max() < np.abs(weights["offset/readout/kernel"]).max()
    # Six shards for five rows: one is empty.
    split_measures, split_weights = one_update(setup, devices=2, parts=3)
    assert split_measures == pytest.approx(measures, abs=1e-5)
    support.assert_same_arrays(split_weights, weights, 2e-6)


def test_a_process_can_train_models_of_two_sizes_on_the_same_devices(setup):
    prepared, phases = setup()
    for start in (prepared.start, support.random_model(prepared.start.vocabulary.words[4:])):
        trainer = PhaseTrainer(start, phases["pretrain"], support.cluster(2).strategy)
        assert np.isfinite(trainer.take_step(0)["loss"])


def test_a_shared_trace_takes_each_runs_seed_rate_and_weights_and_a_new_optimizer(setup):
    def trained(pool, **options):
        prepared, phases = setup(**options)
        trainer = PhaseTrainer(prepared.start, phases["pretrain"], Cluster().strategy, pool)
        trainer.take_step(0)
        return trainer

    pool, other = support.traces().steps, {"seed": 7, "lr": 0.5, "max_grad_norm": 0.1}
    first, second = trained(pool), trained(pool, **other)
    assert first._step is second._step
    support.assert_same_arrays(second.state(), trained(None, **other).state())


@pytest.fixture
def critic(setup, monkeypatch):
    """Takes a batch's self-critic loss, and tells what was rolled out."""
    prepared = setup()[0]
    network = networks.network_for(prepared.start.model_config, prepared.start.weights)
    tokenizer = networks.tokenizer_for(prepared.start.model_config)
    rollouts, roll_out = [], losses.roll_out
    monkeypatch.setattr(
        losses, "roll_out", lambda *a: rollouts.append(roll_out(*a)) or rollouts[-1]
    )

    def take(seed, change=lambda batch: batch, rows=1, **options):
        task = setup(transfer_batch_size=rows, **options)[1]["transfer"].tasks[0]
        (batch,) = map(change, shards(task.order, range(seed, seed + 1), [0], 1))
        alone = dataclasses.replace(task.objective, cross_entropy=False)
        model = TransferRL(Learner(network, tokenizer, StepConfig((alone,), (), rows)))
        weights, stats = LossWeights(0.0, 1.0, 0.0, 0.0), CorpusStats(6, None, 0.0)
        controls = Controls(tf.constant([[seed, 0]], tf.int64), (weights,), (stats,))
        with tf.GradientTape() as tape:
            loss, logs = model.mixed_loss([batch], controls, tape)
        measures = {name.removesuffix("/source"): value for name, value in logs.items()}
        return batch, rollouts[-1], measures, tape.gradient(loss, network.named_variables())

    return network, take


def log_probability(network, articles, ids):
    bound, ids = network.bind_style("source"), tf.constant(ids)[None, None]
    return float(bound.score(bound.encode(articles), ids, tf.ones(ids.shape)).likelihood)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_step_raises_a_sample_that_beat_greedy_and_lowers_one_that_lost(critic, sign):
    network, take = critic
    tries = (take(seed) for seed in range(40))
    batch, rollouts, _, gradients = next(
        t for t in tries if sign * (t[2]["sampled_reward"] - t[2]["greedy_reward"]) > 0
    )
    sample = rollouts.ids[0, 1, : rollouts.lengths[0, 1]]
    before = log_probability(network, batch.articles, sample)
    for name, variable in network.named_variables().items():
        if gradients[name] is not None:
            variable.assign_sub(0.1 * tf.convert_to_tensor(gradients[name]))
    assert sign * (log_probability(network, batch.articles, sample) - before) > 0


def test_leave_one_out_equals_a_hand_computation(critic, monkeypatch):
    network, take = critic
    rewards = [[0.9, 0.1, 0.4, 0.7], [0.0, 0.5, 0.5, 0.2]]  # the greedy summary's come first
    advantages = [[0.1 - 0.55, 0.4 - 0.4, 0.7 - 0.25], [0.5 - 0.35, 0.5 - 0.35, 0.2 - 0.5]]
    monkeypatch.setattr(losses, "rouge_rewards", lambda *_: [tf.constant(rewards)] * 2)
    batch, rollouts, measures, _ = take(1, rows=2, rl_samples=3, rl_baseline="leave_one_out")
    expected = 0
    for row, sample in np.ndindex(2, 3):
        article = tf.nest.map_structure(lambda x, row=row: x[row : row + 1], batch.articles)
        ids = rollouts.ids[row, sample + 1, : rollouts.lengths[row, sample + 1]]
        gain = advantages[row][sample] * log_probability(network, article, ids)
        expected -= gain / int(batch.summaries.lengths[row]) / 3 / 2
    assert abs(expected) > 0.01
    assert float(measures["self_critic"]) == pytest.approx(expected, abs=1e-5)
    assert [float(measures[f"{kind}_reward"]) for kind in ("sampled", "greedy")] == pytest.approx(
        [0.4, 0.45]
    )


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
    strategy = Cluster().strategy
    with strategy.scope():
        variables = {"decoder/x": tf.Variable([1.0, 2.0]), "style/x": tf.Variable([1.0, 2.0])}
        optimizer = Optimizer(variables, UpdateRule.of(OptimizerOptions(optimizer=name)))
    gradient = np.float32([0.5, -2.0])
    gradients = dict.fromkeys(variables, tf.constant(gradient))
    strategy.run(lambda: optimizer.apply(gradients, {}, Update(0, Rates(0.01, 0, 0.1), 10.0, 0.0)))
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
    np.testing.assert_allclose(transfer.loss_weights(5), [[0.3, 0.35, 1, 0.5], [0, 0.35, 0, 0.5]])
    assert transfer.patience_starts() == 8
    assert [phases["pretrain"].learning_rate(step) for step in (0, 24, 25)] == [0.02, 0.02, 0.01]
    assert coverage.steps == 2 * 200 // 4
    assert (coverage.eta(0), coverage.zeta(0)) == (0.9, 0.8)
    assert coverage.tasks[0].objective == dataclasses.replace(
        transfer.tasks[0].objective, coverage=True
    )
