"""When a phase validates, saves, keeps a model and stops."""

import dataclasses
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.fakes import FakeTrainer, scripted
from tfsumm.errors import Interrupted, TrainingError
from tfsumm.storage import arrays
from tfsumm.storage.run_folder import RunFolder
from tfsumm.training.cluster import Cluster
from tfsumm.training.loop import PhaseLoop
from tfsumm.training.progress.selection import Selector

PRETRAINED = {"step": 6}  # the facts of the phase before


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path)


@pytest.fixture
def run(setup, folder):
    """Runs or resumes a transfer phase, and returns the steps that were taken."""

    def run(scores=None, on_step=lambda step: None, before=PRETRAINED, **options):
        prepared, phases = setup(**{"transfer_eval_every": 1} | options)
        phase, trainer = phases["transfer"], FakeTrainer(on_step)
        validate = scripted(**scores or {"source": [0], "target": [0]})
        selector = Selector(phase, prepared.start, folder.best("transfer"), validate, before)
        lengths = {"transfer": phase.steps}
        loop = PhaseLoop(phase, trainer, Cluster(), folder, lengths, selector, None)
        loop.run(folder.newest_checkpoint())
        return trainer.taken

    return run


def best(folder):
    weights, facts = arrays.load(folder.best("transfer"))
    assert weights["count"] == facts["step"]
    return facts["step"]


def saved_steps(folder):
    return sorted(int(path.stem.split("-")[1]) for path in folder.path.glob("checkpoints/*"))


def test_step_0_stays_best_until_beaten_and_patience_ends_the_phase(run, folder):
    assert run({"target": [30, 29, 30]}, method="finetune", patience=2) == [0, 1]
    assert best(folder) == 0 and folder.newest_checkpoint().stopped_early


def test_a_stopped_run_of_format_4_is_judged_without_its_speaker_share(setup, folder):
    prepared, phases = setup(method="finetune")
    path, old = folder.best("transfer"), {"score": 30 + 10 * 0.9, "right_speaker": [0.8, 0.9]}
    arrays.save(path, {"count": np.float32([1])}, {"step": 1, **old})
    validate, kept = scripted(target=[29.5, 30.5]), []
    for step in (2, 3):
        selector = Selector(phases["transfer"], prepared.start, path, validate, PRETRAINED)
        selector.consider({"count": np.float32([step])}, step)
        kept.append(best(folder))
    assert kept == [1, 3]


@pytest.mark.parametrize("strategy, kept", [("truncate", 0), ("passages", 1)])
def test_by_passages_the_loss_is_weighed_beside_rouge(setup, folder, strategy, kept):
    prepared, phases = setup(method="finetune")
    style = prepared.start.styles["target"].replace(strategy=strategy)
    start = dataclasses.replace(prepared.start, styles={"target": style})

    def validate(weights, step):
        rouge, loss = [(45, 1.5), (44, 1.3), (40, 1.2)][step]
        rouges = dict.fromkeys(["rouge1", "rouge2", "rougeLsum"], rouge)
        return {"target": rouges | {"loss": loss, "length_ratio": 1}}

    selector = Selector(phases["transfer"], start, folder.best("transfer"), validate, PRETRAINED)
    for step in range(3):
        selector.consider({"count": np.float32([step])}, step)
    assert best(folder) == kept


def test_random_weights_never_stay_best(run, folder):
    run({"source": [0], "target": [9, 1]}, before={}, transfer_steps=2)
    assert best(folder) == 1


def test_patience_counts_from_the_best_step_and_once_zeta_has_risen(run, folder):
    scores = {"source": [0], "target": [1, 2, 1]}
    assert len(run(scores, patience=2, zeta_start=0, zeta_clipping=0.5)) == 5 + 2
    assert best(folder) == 1


def test_transfer_never_keeps_a_model_that_forgets_the_source(run, folder):
    run({"source": [40, 39.6, 39.4], "target": [10, 20, 30]})
    assert best(folder) == 1


def test_the_lowest_loss_is_best_when_it_selects(run, folder):
    run({"target": [3, 2, 1, 2]}, method="finetune", select_by="loss")
    assert best(folder) == 2


def test_a_loss_that_has_levelled_off_ends_the_phase_and_its_lowest_is_kept(run, folder):
    losses = {"target": [3, 2, 1.996, 1.992, 1]}
    assert run(losses, method="finetune", select_by="loss", patience=2) == [0, 1, 2]
    assert best(folder) == 3


def test_small_falls_of_the_loss_add_up_to_a_gain(run, folder):
    losses = {"target": [3, 2, 1.994, 1.988, 1.982, 1.976, 2]}
    assert len(run(losses, method="finetune", select_by="loss", patience=2)) == 7


@pytest.mark.parametrize(
    ("options", "measure", "every"),
    [({"method": "finetune"}, "loss", 2), ({"method": "transfer_rl"}, "rouge", 5)],
)
def test_auto_validates_plain_cross_entropy_by_its_loss_and_more_often(
    setup, options, measure, every
):
    _, phases = setup(select_by="auto", loss_eval_every=2, transfer_eval_every=5, **options)
    assert (phases["transfer"].select_by, phases["transfer"].eval_every) == (measure, every)


def test_the_last_step_is_always_validated_and_saved(run, folder):
    scores = {"source": [0], "target": [1, 2, 3, 4]}
    run(scores, transfer_eval_every=4, checkpoint_every=3, keep_checkpoints=3)
    assert best(folder) == 11 and saved_steps(folder) == [6, 9, 11]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_the_next_run_goes_on_from_there(run, folder, number):
    with pytest.raises(Interrupted, match="Stopped at transfer step 5") as caught:
        run(on_step=lambda step: step == 3 and signal.raise_signal(number))
    assert caught.value.signal_number == number
    assert run() == list(range(5, 11))
    assert folder.newest_checkpoint().arrays["count"] == 11


def test_a_resumed_phase_remembers_its_best_and_the_sources_starting_score(run, folder):
    with pytest.raises(Interrupted):
        run({"source": [40], "target": [10, 20]}, lambda step: {"stop": float(step == 1)})
    run({"source": [40, 39], "target": [15, 30]})
    assert best(folder) == 1


def test_a_non_finite_loss_stops_the_run_before_the_next_checkpoint(run, folder):
    with pytest.raises(TrainingError, match="not finite at transfer step 3"):
        run(on_step=lambda step: step == 2 and {"loss": np.nan}, checkpoint_every=1)
    assert saved_steps(folder) == [0, 1, 2]


def test_the_hosts_own_handler_hears_of_a_signal_once_the_run_is_saved(run, folder):
    heard = []
    usual = signal.signal(signal.SIGTERM, lambda *_: heard.append(folder.newest_checkpoint().step))
    try:
        with pytest.raises(Interrupted):
            run(on_step=lambda step: step == 3 and signal.raise_signal(signal.SIGTERM))
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, usual)
    assert heard == [5, 5]


def test_a_signal_inside_a_long_op_is_acknowledged_and_a_second_ends_the_command():
    script = """if True:
        import hashlib, signal
        from tfsumm import runtime
        signal.signal(signal.SIGTERM, lambda *_: None)
        with runtime.ending_at_second_signal():
            print(flush=True)
            hashlib.pbkdf2_hmac("sha256", b"", b"", 10**9)  # like an op, it runs no handler
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        try:
            process.stdout.readline()
            process.terminate()
            assert b"Stopping when" in process.stdout.readline() + process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.2)
            process.terminate()
            assert process.wait(10) == 128 + signal.SIGTERM
        finally:
            process.kill()
