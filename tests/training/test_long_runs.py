"""Real processes, real signals, a real full disk and real workers."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests import support
from tfsumm.storage.run_folder import RunFolder

OPTIONS = support.TINY | {
    "pretrain_steps": 40,
    "transfer_steps": 30,
    "eval_every": 20,
    "transfer_eval_every": 15,
    "checkpoint_every": 1,
}
LAST = "checkpoints/transfer-30.npz"


def wait_for(process, folder, phase, step):
    """Returns once a checkpoint at or past `step` is there, so the next is often being written."""
    deadline = time.monotonic() + 300
    while not any(
        int(path.stem.split("-")[1]) >= step for path in folder.glob(f"checkpoints/{phase}-*.npz")
    ):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="module")
def unbroken(corpora, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    support.train_here(OPTIONS | corpora | {"run_dir": folder})
    return folder


@pytest.mark.release
def test_a_run_stopped_by_any_signal_ends_in_the_same_weights(unbroken, corpora, tmp_path):
    stops = [
        ("pretrain", 5, signal.SIGINT),
        ("pretrain", 25, signal.SIGKILL),
        ("transfer", 8, signal.SIGTERM),
    ]
    for phase, step, number in stops:
        line = support.quick_command_line("train", **OPTIONS, **corpora, run_dir=tmp_path)
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, cwd=support.ROOT) as process:
            wait_for(process, tmp_path, phase, step)
            process.send_signal(number)
            errors = process.communicate(timeout=120)[1]
        if number != signal.SIGKILL:
            saved = RunFolder(tmp_path).newest_checkpoint()
            assert process.returncode == 128 + number
            assert errors.splitlines()[-1].startswith(
                f"Stopped at {phase} step {saved.step} and saved"
            )
    support.train_here(OPTIONS | corpora | {"run_dir": tmp_path})
    for name in (LAST, "best/transfer.npz"):
        support.assert_same_arrays(support.arrays(tmp_path / name), support.arrays(unbroken / name))


def in_namespace(*flags):
    line = ["unshare", "--map-root-user", *flags]
    if (
        not shutil.which("unshare")
        or subprocess.run([*line, "true"], capture_output=True).returncode
    ):
        pytest.skip("needs Linux namespaces")
    return line


@pytest.mark.release
def test_a_full_disk_leaves_the_last_checkpoint_whole(corpora, tmp_path):
    (tmp_path / "disk").mkdir()
    options = OPTIONS | {"keep_checkpoints": 99, "run_dir": tmp_path / "disk" / "run"}
    script = (
        'mount -t tmpfs -o size=1500k no disk || exit 77; "$@"; s=$?; cp -r disk/run .; exit $s'
    )
    line = [
        *in_namespace("--mount"),
        "sh",
        "-c",
        script,
        "sh",
        *support.command_line("train", **options, **corpora),
    ]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    if done.returncode == 77:
        pytest.skip("cannot mount a small file system")
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert "No space left" in done.stderr.splitlines()[-1]
    assert all(support.arrays(path) for path in (tmp_path / "run" / "checkpoints").iterdir())
    assert RunFolder(tmp_path / "run").newest_checkpoint().step > 0


@pytest.mark.release
def test_two_workers_one_of_them_killed_match_one_worker(unbroken, corpora, tmp_path):
    # TensorFlow's worker listens on every interface, so it gets a network with loopback alone.
    line = [*in_namespace("--net"), "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("ip"):
        pytest.skip("needs iproute2")
    arguments = json.dumps(OPTIONS | corpora | {"run_dir": str(tmp_path)})
    script = f"import sys; from {__name__} import run_workers; run_workers(sys.argv[1])"
    done = subprocess.run(
        [*line, sys.executable, "-c", script, arguments],
        cwd=support.ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    support.assert_same_arrays(
        support.arrays(tmp_path / LAST), support.arrays(unbroken / LAST), 2e-3
    )
    assert [path.name for path in (tmp_path / "export").iterdir()] == ["1"]


def run_workers(arguments):
    options = json.loads(arguments)
    cluster = {"worker": ["127.0.0.1:24001", "127.0.0.1:24002"]}
    started = []

    def start():
        for index in range(2):
            task = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            started.append(
                subprocess.Popen(
                    support.quick_command_line("train", **options),
                    env=os.environ | {"TF_CONFIG": task},
                )
            )
        return started[-2:]

    try:
        chief, other = start()
        wait_for(chief, RunFolder(options["run_dir"]).path, "pretrain", 10)
        other.kill()
        assert chief.wait(timeout=200) != 0
        assert [worker.wait(timeout=300) for worker in start()] == [0, 0]
    finally:
        for worker in started:
            worker.kill()
